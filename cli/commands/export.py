"""`pointkan export`."""

import dataclasses
from pathlib import Path
from typing import Annotated

import typer

import keras_pointkan

from .. import options
from ..backend import capture_native_output
from ..formatters import tables
from ..session import Session


def run_export(
    context: typer.Context,
    model: options.Model,
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A new file or directory.")],
    format: Annotated[
        str | None,
        typer.Option(
            metavar="savedmodel|onnx|litert",
            help="By default, onnx for OUT.onnx, litert for OUT.tflite, and else savedmodel.",
        ),
    ] = None,
    points: Annotated[
        int | None, typer.Option(min=1, help="For litert: points per cloud, if not the model's.")
    ] = None,
    outputs: Annotated[
        str | None,
        typer.Option(
            metavar="probabilities|raw",
            help="raw is the values before the final activation. Required if there is none.",
        ),
    ] = None,
    as_json: options.Json = False,
    backend: options.BackendOption = None,
) -> None:
    """Export a model for serving: raw points in, probabilities out."""
    with Session(context, backend) as session:
        session.start_keras(announce=True)
        with capture_native_output():
            result = keras_pointkan.export(model, out, format, points=points, outputs=outputs)
        tables.print_export(dataclasses.asdict(result), as_json)
