"""`pointkan functions`."""

from pathlib import Path
from typing import Annotated

import typer

import keras_pointkan

from .. import options
from ..session import Session


def run_functions(
    context: typer.Context,
    model: options.Model,
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A PNG, SVG or PDF file.")],
    layer: Annotated[int, typer.Option(min=1, help="Which of the KAN layers, from 1.")] = 1,
    backend: options.BackendOption = None,
) -> None:
    """Plot the one-dimensional functions that a KAN layer has learned."""
    with Session(context, backend) as session:
        session.start_keras()
        count = keras_pointkan.plots.kan_functions(model, out, layer)
        session.progress.note(f"Plotted KAN layer {layer} of {count} in {out}")
