"""`pointkan embed`."""

from pathlib import Path
from typing import Annotated

import typer

import keras_pointkan

from .. import options
from ..formatters import files
from ..session import Session


def run_embed(
    context: typer.Context,
    paths: options.Paths,
    out: Annotated[Path, typer.Option(help="An NPZ or CSV file for the vectors and file names.")],
    model: options.ModelOption = "edge_kan",
    up: options.Up = "auto",
    columns: options.Columns = None,
    as_json: options.Json = False,
    backend: options.BackendOption = None,
) -> None:
    """Write an embedding vector for each shape, for search and clustering."""
    with Session(context, backend) as session:
        result = keras_pointkan.embed(
            paths,
            session.load_predictor(model, paths),
            out=out,
            up=up,
            columns=columns,
            on_error=session.report_file_error,
            progress=session.progress,
        )
        shapes, size = result.vectors.shape
        files.print_embedding_summary({"out": str(out), "shapes": shapes, "size": size}, as_json)
