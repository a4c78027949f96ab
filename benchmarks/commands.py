"""Time whole commands, each in a new process.

A child's peak memory starts at its parent's, so this module imports no large package.
"""

import dataclasses
import os
import resource
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from . import ROOT
from .timings import COMMAND_MODE, Timing

BASELINE = "import-keras"
CHAIR = shlex.quote(str(ROOT / "examples/chair.ply"))
GENERATED_INPUTS = ("many", "classes", "1M.ply", "10M.ply", "10M.laz", "10M.csv")
MAX_ERROR_CHARACTERS = 2000


@dataclasses.dataclass(frozen=True)
class Command:
    """A row of the whole-command table.

    Attributes:
        title: Its label in the table.
        line: The arguments of `program`, as a shell would take them.
        is_repeated: False for a long command, or one that changes the state that it is timed in.
        prerequisite: The command that must run before this one, if any.
        program: The arguments of the Python interpreter.
    """

    title: str
    line: str
    is_repeated: bool = True
    prerequisite: str | None = None
    program: tuple[str, ...] = ("-m", "pointkan_cli")

    @property
    def arguments(self) -> list[str]:
        """The complete argument list."""
        return [sys.executable, *self.program, *shlex.split(self.line)]


# They run in this order, with one compilation cache that starts empty.
COMMANDS = {
    BASELINE: Command('`python -c "import keras"`', "'import keras'", program=("-c",)),
    "list": Command("`list`", "list"),
    "inspect": Command("`inspect`, one file", f"inspect {CHAIR}"),
    "predict": Command("`predict`, one file", f"predict {CHAIR}"),
    "predict-many": Command("`predict`, 1,000 small files in five formats", "predict many"),
    "predict-ply": Command("`predict`, 10 million points as PLY", "predict 10M.ply"),
    "predict-laz": Command("`predict`, 10 million points as LAZ", "predict 10M.laz"),
    "predict-csv": Command("`predict`, 10 million points as CSV", "predict 10M.csv"),
    "embed": Command("`embed`, 1,000 files", "embed many --out embeddings.npz"),
    "segment": Command("`segment`, one file", f"segment {CHAIR} --out parts.ply"),
    "segment-large": Command("`segment`, a million points", "segment 1M.ply --out parts.ply"),
    "predict-keras": Command(
        "`predict --backend tensorflow`, one file", f"predict {CHAIR} --backend tensorflow"
    ),
    "predict-keras-many": Command(
        "`predict --backend tensorflow`, 1,000 files, empty compilation cache",
        "predict many --backend tensorflow",
        is_repeated=False,
    ),
    "predict-keras-cached": Command(
        "`predict --backend tensorflow`, 1,000 files, cached compilation",
        "predict many --backend tensorflow",
        is_repeated=False,
        prerequisite="predict-keras-many",
    ),
    "train": Command(
        "`train`, fine-tuning `edge_kan` on 80 files",
        "train edge_kan --dataset classes --out run",
        is_repeated=False,
    ),
    "evaluate": Command(
        "`evaluate`, that run",
        "evaluate run --dataset classes",
        is_repeated=False,
        prerequisite="train",
    ),
    "export": Command(
        "`export`, `edge_kan` to ONNX", "export edge_kan model.onnx", is_repeated=False
    ),
}


def get_peak_gb(usage: resource.struct_rusage) -> float:
    """Return the peak resident memory in `usage`, which macOS gives in bytes and Linux in KiB."""
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def time_process(arguments: list[str], directory: Path) -> tuple[float, float]:
    """Run a process with its working and cache directories in `directory`. Exit if it fails.

    Returns:
        Its duration in seconds, and its peak memory in GB.
    """
    environment = os.environ | {"POINTKAN_HOME": str(directory / "home")}
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        process = subprocess.Popen(
            arguments, cwd=directory, env=environment, stdout=subprocess.DEVNULL, stderr=log
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            log.seek(0)
            error = log.read()[-MAX_ERROR_CHARACTERS:]
            sys.exit(f"{shlex.join(arguments)} exited with status {process.returncode}:\n{error}")
    return seconds, get_peak_gb(usage)


def select_commands(names: Sequence[str]) -> dict[str, Command]:
    """Return the commands `names`, their prerequisites and the baseline, in the order to run."""
    selected = {BASELINE, *names, *(COMMANDS[name].prerequisite for name in names)}
    return {name: command for name, command in COMMANDS.items() if name in selected}


def measure_commands(names: Sequence[str], repeat_count: int) -> Iterator[Timing]:
    """Yield the median duration and the peak memory of each command of `select_commands(names)`.

    Args:
        names: Keys of `COMMANDS`.
        repeat_count: The number of runs of each command that has `is_repeated`.
    """
    commands = select_commands(names)
    arguments = {argument for command in commands.values() for argument in command.arguments}
    durations: dict[str, float] = {}
    with tempfile.TemporaryDirectory() as directory:
        if inputs := [name for name in GENERATED_INPUTS if name in arguments]:
            writer = [sys.executable, "-m", f"{__package__}.input_files", directory, *inputs]
            subprocess.run(writer, cwd=ROOT, check=True)
        for name, command in commands.items():
            run_count = repeat_count if command.is_repeated else 1
            runs = [time_process(command.arguments, Path(directory)) for _ in range(run_count)]
            durations[name] = statistics.median(seconds for seconds, _ in runs)
            yield Timing(
                case=name,
                mode=COMMAND_MODE,
                seconds=durations[name],
                peak_gb=max(peak_gb for _, peak_gb in runs),
                baseline=BASELINE,
                ratio=durations[name] / durations[BASELINE],
            )
