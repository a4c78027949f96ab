"""`timings.csv`: a row for each measurement of the speed benchmark on each machine."""

import csv
import dataclasses
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from keras_pointkan.utils.filesystem import atomic_write

TIMINGS_FILE = Path(__file__).with_name("timings.csv")
COMMAND_MODE = "command"
BUSY_MODE = "busy"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Timing:
    """One measurement. A field that does not apply is empty.

    Attributes:
        machine: The name of the hardware.
        case: A key of `CASES`, or for a whole command, of `COMMANDS`.
        runner: One of `RUNNERS`, or `matmul` for the rate that the matrix product alone allows.
        mode: `train` or `infer` for one step, `fit`, `predict`, an export format or `command`.
            On a GPU: `epoch`, `evaluate`, or `busy`, whose `ratio` is the GPU's utilization.
        batch_size: The number of clouds per step.
        point_count: The number of points per cloud.
        clouds_per_second: The median rate.
        seconds: The duration of the first call, which compiles, or the median of a whole command.
        peak_gb: The peak resident memory of the process.
        baseline: The measurement of the same run that `ratio` refers to.
        ratio: The rate, or a command's duration, divided by that of `baseline`. It is stored
            because rows of different runs are not comparable.
    """

    machine: str = ""
    case: str
    runner: str = ""
    mode: str
    batch_size: int | None = None
    point_count: int | None = None
    clouds_per_second: float | None = None
    seconds: float | None = None
    peak_gb: float | None = None
    baseline: str = ""
    ratio: float | None = None

    @property
    def key(self) -> tuple[object, ...]:
        """The fields that identify the row."""
        return self.machine, self.case, self.runner, self.mode, self.batch_size, self.point_count


COLUMNS = tuple(field.name for field in dataclasses.fields(Timing))
_PARSERS: dict[str, Any] = {
    **dict.fromkeys(("batch_size", "point_count"), int),
    **dict.fromkeys(("clouds_per_second", "seconds", "peak_gb", "ratio"), float),
}


def format_cells(timing: Timing) -> list[str]:
    """Return the CSV cells of `timing`, with measurements rounded to five significant digits."""

    def format_cell(value: object) -> str:
        if value is None:
            return ""
        return f"{value:.5g}" if isinstance(value, float) else str(value)

    return list(map(format_cell, dataclasses.astuple(timing)))


def read_timings(path: Path) -> list[Timing]:
    """Return the rows of the CSV file `path`, or none if it does not exist."""
    if not path.exists():
        return []
    with path.open(newline="", encoding="utf-8") as file:
        return [
            Timing(**{name: _PARSERS.get(name, str)(text) for name, text in row.items() if text})
            for row in csv.DictReader(file)
        ]


def store_timings(path: Path, timings: Iterable[Timing]) -> None:
    """Add `timings` to the CSV file `path`. Each replaces any row with the same `key`."""
    rows = {timing.key: timing for timing in (*read_timings(path), *timings)}
    with (
        atomic_write(path) as temporary_path,
        temporary_path.open("w", newline="", encoding="utf-8") as file,
    ):
        writer = csv.writer(file, lineterminator="\n")
        writer.writerows([COLUMNS, *map(format_cells, rows.values())])
