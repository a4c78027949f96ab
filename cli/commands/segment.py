"""`pointkan segment`."""

from pathlib import Path
from typing import Annotated

import typer

import keras_pointkan

from .. import options
from ..formatters import files
from ..session import Session


def run_segment(
    context: typer.Context,
    paths: options.Paths,
    model: options.ModelOption = "edge_kan_parts",
    category: Annotated[
        str | None, typer.Option(metavar="NAME", help="The kind of object. By default, inferred.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            help="A LAS or LAZ file, a coloured PLY, a table (CSV, TSV, TXT, XYZ) or a plot "
            "(PNG, SVG, PDF). " + options.MULTIPLE_OUTPUTS_HELP
        ),
    ] = None,
    confidence: Annotated[
        bool, typer.Option("--confidence", help="Write the probability of each label too.")
    ] = False,
    units: Annotated[
        str | None,
        typer.Option(
            metavar="UNIT[,UNIT]",
            help="A scene's unit, such as m, ft or us-ft, or its horizontal and vertical units. "
            "By default, those of its CRS, or else metres.",
        ),
    ] = None,
    threads: Annotated[
        int | None,
        typer.Option(
            min=1, help="Chunks of a scene to label at once. The default of 2 fits in 1.5 GB."
        ),
    ] = None,
    scheduler: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS",
            help="Run a scene model's tiles on the workers of this Dask scheduler.",
        ),
    ] = None,
    up: options.Up = "auto",
    overwrite: options.Overwrite = False,
    columns: options.Columns = None,
    as_json: options.Json = False,
    backend: options.BackendOption = None,
) -> None:
    """Label every point of files with a part, or with a scene model, with a class."""
    with Session(context, backend) as session:
        results = keras_pointkan.segment(
            paths,
            session.load_predictor(model, paths),
            category=category,
            out=out,
            overwrite=overwrite,
            confidence=confidence,
            units=units,
            threads=threads,
            scheduler=scheduler,
            keep_labels=False,
            up=up,
            columns=columns,
            on_error=session.report_file_error,
            progress=session.progress,
        )
        files.print_segmentations([result.as_json() for result in results], as_json)
