"""`pointkan inspect`."""

import typer

import keras_pointkan

from .. import options
from ..formatters import files
from ..session import Session


def run_inspect(
    context: typer.Context,
    paths: options.Paths,
    columns: options.Columns = None,
    as_json: options.Json = False,
    backend: options.UnusedBackendOption = None,
) -> None:
    """Show what is read from files."""
    with Session(context, backend) as session:
        rows = keras_pointkan.inspect(
            paths, columns=columns, on_error=session.report_file_error, progress=session.progress
        )
        files.print_summaries(rows, as_json)
