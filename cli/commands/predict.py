"""`pointkan predict`."""

from pathlib import Path
from typing import Annotated

import typer

import keras_pointkan

from .. import options
from ..errors import EXIT_USAGE, exit_with_error
from ..formatters import files
from ..session import Session


def run_predict(
    context: typer.Context,
    paths: options.Paths,
    model: options.ModelOption = "edge_kan",
    up: options.Up = "auto",
    top: Annotated[int, typer.Option(min=1, help="How many classes to list.")] = 3,
    plot: Annotated[
        Path | None,
        typer.Option(
            help=f"Plot the shape in this PNG, SVG or PDF file. {options.MULTIPLE_OUTPUTS_HELP}"
        ),
    ] = None,
    overwrite: options.Overwrite = False,
    columns: options.Columns = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print the results as CSV.")] = False,
    as_json: options.Json = False,
    backend: options.BackendOption = None,
) -> None:
    """Classify the shapes in files."""
    if as_csv and as_json:
        exit_with_error("Choose one of --csv and --json.", EXIT_USAGE)
    with Session(context, backend) as session:
        results = keras_pointkan.predict(
            paths,
            session.load_predictor(model, paths),
            up=up,
            top=top,
            plot=plot,
            overwrite=overwrite,
            columns=columns,
            on_error=session.report_file_error,
            progress=session.progress,
        )
        rows = [result.as_json() for result in results]
        if as_csv:
            files.print_predictions_csv(rows)
        else:
            files.print_predictions(rows, as_json)
