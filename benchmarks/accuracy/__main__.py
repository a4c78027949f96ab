"""Rerun the papers' tables, check the presets' model cards, and write the results into the docs."""

import argparse
import fnmatch
import sys
from pathlib import Path

import keras_pointkan
from keras_pointkan import PointKANError

from .. import ROOT
from ..markdown import replace_sections
from . import plots, runner, tables
from .cards import check_cards
from .copies import COPIES, check_copy_directory
from .experiments import EXPERIMENTS, Experiment
from .results import (
    RESULTS_FILE,
    STATUS_RUN,
    Results,
    format_comparison,
    read_results,
    store_results,
)


def parse_arguments() -> argparse.Namespace:
    """Return the command-line options."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    actions = parser.add_subparsers(dest="action", required=True)
    run = actions.add_parser("run", help="run the experiments without a result that suit a CPU")
    start = actions.add_parser("start", help="run one step of each experiment without a result")
    cards = actions.add_parser("cards", help="recompute the scores on each preset's model card")
    report = actions.add_parser("report", help="write the tables and plots into the docs")
    for action in (run, start):
        action.add_argument(
            "names", nargs="*", help="experiments to run even if they have results; * is a wildcard"
        )
    run.add_argument("--all", action="store_true", help="include the experiments that need a GPU")
    run.add_argument(
        "--runs", type=Path, default=Path("runs/accuracy"), help="the parent of the run directories"
    )
    for action in (run, start, report):
        action.add_argument("--results", type=Path, default=RESULTS_FILE, metavar="CSV")
    for action in (run, start, cards):
        for name, copy in COPIES.items():
            flags = (f"--{flag}" for flag in (name, *copy.aliases))
            action.add_argument(*flags, type=Path, metavar="DIR", help=copy.title)
    return parser.parse_args()


def select_experiments(options: argparse.Namespace, finished: set[str]) -> list[Experiment]:
    """Return the experiments that `options` names, or else those that are not in `finished`.

    Raises:
        PointKANError: If a name matches no experiment.
    """
    known = [*EXPERIMENTS, runner.SPEEDS]
    names = []
    for pattern in options.names:
        if not fnmatch.filter(known, pattern):
            raise PointKANError(f"No experiment matches {pattern}. Choose from: {' '.join(known)}")
        names += fnmatch.filter(EXPERIMENTS, pattern)
    if options.names:
        return [EXPERIMENTS[name] for name in dict.fromkeys(names)]
    includes_expensive = options.action == "start" or options.all
    return [
        experiment
        for name, experiment in EXPERIMENTS.items()
        if name not in finished and (includes_expensive or not experiment.is_expensive)
    ]


def run_experiments(options: argparse.Namespace, directories: dict[str, Path]) -> bool:
    """Run the `run` or `start` action, with the data `directories` by copy name.

    Returns:
        False if an experiment was skipped because its data was not given.
    """
    stored = read_results(options.results)
    published = read_results(RESULTS_FILE)
    finished = {name for name, rows in stored.items() if rows[0].status == STATUS_RUN}
    selected = select_experiments(options, finished)
    if not selected and not options.names:
        print("No experiment is pending. Name an experiment to run it again.")
    for copy in directories.keys() & {experiment.copy for experiment in selected}:
        check_copy_directory(copy, directories[copy])
    unlisted = (experiment for name, experiment in EXPERIMENTS.items() if name not in stored)
    store_results(options.results, (row for e in unlisted for row in runner.make_rows(e)))
    if options.action == "run" and runner.SPEEDS in options.names:
        store_results(options.results, runner.measure_speeds())
    for experiment in selected:
        if experiment.copy not in directories:
            print(f"{experiment.name}: skipped, because --{experiment.copy} DIR is not given")
        elif options.action == "run":
            rows = runner.run_experiment(experiment, directories[experiment.copy], options.runs)
            store_results(options.results, rows)
            print(format_comparison(rows[0], published), flush=True)
        elif experiment.trains:
            rows = runner.run_first_step(experiment, directories[experiment.copy])
            if experiment.name not in finished:
                store_results(options.results, rows)
            print(f"{experiment.name}: starts", flush=True)
    return all(experiment.copy in directories for experiment in selected)


def write_report(results: Results) -> None:
    """Write the generated sections and the plots of the README and the results page.

    Raises:
        PointKANError: If `results` lacks an experiment.
    """
    if missing := [name for name in EXPERIMENTS if name not in results]:
        raise PointKANError(
            f"The results lack {', '.join(missing)}. Run those, or start from a copy of "
            f"{RESULTS_FILE}."
        )
    sections = tables.format_sections(results)
    for page in (ROOT / name for name in tables.PAGES):
        page.write_text(replace_sections(page.read_text("utf-8"), sections), "utf-8")
    plots.plot_dropped_points(results, ROOT / "docs/images/dropped-points.png")
    plots.plot_accuracy_and_speed(results, ROOT / "docs/images/accuracy-and-speed.png")


def main() -> bool:
    """Run the action on the command line, and return whether it succeeded."""
    options = parse_arguments()
    if options.action == "report":
        write_report(read_results(options.results))
        return True
    keras_pointkan.configure_allocator()
    directories = {name: getattr(options, name) for name in COPIES if getattr(options, name)}
    if options.action == "cards":
        return check_cards(directories)
    return run_experiments(options, directories)


if __name__ == "__main__":
    try:
        sys.exit(0 if main() else 1)
    except PointKANError as error:
        sys.exit(str(error))
