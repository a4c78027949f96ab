"""`pointkan list`."""

import typer

import keras_pointkan

from .. import options
from ..formatters import tables
from ..session import Session


def run_list(
    context: typer.Context,
    as_json: options.Json = False,
    backend: options.UnusedBackendOption = None,
) -> None:
    """Show the presets, architectures and datasets."""
    with Session(context, backend):
        tables.print_catalog(keras_pointkan.catalog(), as_json)
