"""`pointkan evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

import keras_pointkan

from .. import options
from ..errors import EXIT_USAGE, exit_with_error
from ..formatters import tables
from ..session import Session


def run_evaluate(
    context: typer.Context,
    model: options.InferenceModel,
    dataset: options.Dataset,
    data_dir: options.DataDir = None,
    points: options.Points = None,
    confusion: Annotated[
        Path | None, typer.Option(help="Plot the confusion matrix in this PNG, SVG or PDF file.")
    ] = None,
    robustness: Annotated[
        bool,
        typer.Option(
            "--robustness",
            help="Also score under dropped points, noise, outliers, rotation and simulated scans.",
        ),
    ] = False,
    plot: Annotated[
        Path | None, typer.Option(help="Plot the robustness scores in this PNG, SVG or PDF file.")
    ] = None,
    retrieval: Annotated[
        bool, typer.Option("--retrieval", help="Also score a search by the shapes' embeddings.")
    ] = False,
    up: options.Up = "auto",
    columns: options.Columns = None,
    units: options.Units = None,
    as_json: options.Json = False,
    backend: options.BackendOption = None,
) -> None:
    """Score a model on a dataset's test split."""
    if plot and not robustness:
        message = "--plot shows the results of --robustness; add that, or use --confusion."
        exit_with_error(message, EXIT_USAGE)
    if plot and plot == confusion:
        exit_with_error("--plot and --confusion need a file each.", EXIT_USAGE)
    with Session(context, backend) as session:
        from keras_pointkan import plots

        requested = ((confusion, plots.confusion_matrix), (plot, plots.plot_robustness))
        plotters = {plots.check_path(path): plotter for path, plotter in requested if path}
        scores = keras_pointkan.evaluate(
            session.load_predictor(model),
            dataset,
            data_dir,
            points=points,
            robustness=robustness,
            retrieval=retrieval,
            up=up,
            columns=columns,
            units=units,
            progress=session.progress,
        )
        tables.print_scores(scores.as_json(), as_json)
        for path, plotter in plotters.items():
            plotter(scores, path)
            session.progress.note(f"Wrote {path}")
