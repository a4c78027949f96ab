"""`results.csv`: a row for each metric of each experiment."""

import csv
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import filelock

from keras_pointkan.utils.filesystem import atomic_write

RESULTS_FILE = Path(__file__).with_name("results.csv")
STATUS_RUN = "run"
STATUS_STARTS = "not run; starts"
STATUS_NOT_RUN = "not run"


class Row(NamedTuple):
    """One metric of one experiment.

    Attributes:
        experiment: The name of the experiment.
        metric: The name of the metric.
        measured: Its value, in percent for a score. Empty unless `status` is `STATUS_RUN`.
        paper: The paper's value, or empty.
        status: One of the `STATUS_` constants.
        differences: The differences from the paper's protocol, separated by semicolons.
        command: The command that reproduces the value.
    """

    experiment: str
    metric: str
    measured: str
    paper: str
    status: str
    differences: str
    command: str


Results = dict[str, list[Row]]


def read_results(path: Path) -> Results:
    """Return the rows of the CSV file `path` by experiment, or none if it does not exist."""
    results: Results = {}
    if path.exists():
        with path.open(newline="", encoding="utf-8") as file:
            reader = csv.reader(file)
            next(reader, None)  # the header
            for row in map(Row._make, filter(None, reader)):
                results.setdefault(row.experiment, []).append(row)
    return results


def format_comparison(row: Row, published: Results) -> str:
    """Return a line with the value of `row`, its value in `published`, and the paper's."""
    previous = {old.metric: old.measured for old in published.get(row.experiment, [])}
    values = {
        row.metric: row.measured,
        "published": previous.get(row.metric),
        "the paper's": row.paper,
    }
    listed = ", ".join(f"{name} {float(value):.2f}" for name, value in values.items() if value)
    return f"{row.experiment}: {listed} ({row.differences})"


def store_results(path: Path, rows: Iterable[Row]) -> None:
    """Replace the experiments of `rows` in the CSV file `path`, under a lock between processes."""
    rows = list(rows)
    names = {row.experiment for row in rows}
    with filelock.FileLock(path.with_name(f"{path.name}.lock")):
        for name, stored_rows in read_results(path).items():
            if name not in names:
                rows += stored_rows
        rows.sort(key=lambda row: row.experiment)
        with (
            atomic_write(path) as temporary_path,
            temporary_path.open("w", newline="", encoding="utf-8") as file,
        ):
            csv.writer(file, lineterminator="\n").writerows([Row._fields, *rows])
