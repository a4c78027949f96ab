"""Time whole epochs and evaluations on a GPU, beside PyTorch with its data on the device."""

import contextlib
import dataclasses
import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence

from . import ROOT
from .cases import CASES
from .timings import Timing

PEER_RUNNERS = ("compile", "reduce-overhead")  # the modes of `torch.compile`
READY = "ready"


def measure_gpu(names: Sequence[str], backend: str, seconds: float, jobs: int) -> Iterator[Timing]:
    """Time the cases `names`. Each ratio is over the faster mode of `torch.compile`.

    Args:
        names: Keys of `CASES`.
        backend: The Keras backend.
        seconds: The minimum duration of each measurement.
        jobs: The number of cases that compile at once. Only one process is timed at a time.
    """
    for start in range(0, len(names), jobs):
        with contextlib.ExitStack() as stack:
            workers = {
                (name, runner): stack.enter_context(_start_worker(name, runner, seconds))
                for name in names[start : start + jobs]
                for runner in (*(PEER_RUNNERS if CASES[name].reference else ()), backend)
            }
            for worker in workers.values():
                assert worker.stdout is not None
                any(line.strip() == READY for line in worker.stdout)
            best_rates: dict[tuple[str, str], float] = {}
            for (name, runner), worker in workers.items():
                output = worker.communicate("\n")[0]
                if worker.returncode:
                    print(f"{name} failed under {runner}.", file=sys.stderr)
                    continue
                for timing in (Timing(**fields) for fields in json.loads(output.splitlines()[-1])):
                    rate = timing.clouds_per_second or 0
                    best_rate = best_rates.get((name, timing.mode), 0)
                    if runner in PEER_RUNNERS:
                        best_rates[name, timing.mode] = max(rate, best_rate)
                    elif best_rate:
                        timing = dataclasses.replace(
                            timing, baseline="compile", ratio=rate / best_rate
                        )
                    yield timing


def _start_worker(name: str, runner: str, seconds: float) -> subprocess.Popen[str]:
    """Start a process that compiles, prints `READY`, and is timed after a line on its input."""
    environment = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    if runner not in PEER_RUNNERS:
        environment["KERAS_BACKEND"] = runner
    command = [sys.executable, "-m", f"{__package__}.gpu_worker", name, runner, str(seconds)]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, cwd=ROOT, env=environment, text=True)
