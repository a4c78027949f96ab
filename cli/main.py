"""The application and its global options."""

import io
import sys
from typing import Annotated

import typer

from .commands import embed, evaluate, export, functions, inspect, listing, predict, segment, train
from .options import BackendOption

app = typer.Typer(
    help="Classify 3D point clouds and label their parts.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("predict")(predict.run_predict)
app.command("segment")(segment.run_segment)
app.command("embed")(embed.run_embed)
app.command("inspect")(inspect.run_inspect)
app.command("train")(train.run_train)
app.command("evaluate")(evaluate.run_evaluate)
app.command("export")(export.run_export)
app.command("functions")(functions.run_functions)
app.command("list")(listing.run_list)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        import keras_pointkan

        print(keras_pointkan.__version__)
        raise typer.Exit


@app.callback()
def _store_global_options(
    context: typer.Context,
    backend: BackendOption = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    context.obj = backend


def main() -> None:
    """Run the `pointkan` command."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may be outside the stream's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.exit(app(prog_name="pointkan"))
