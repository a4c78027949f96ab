"""The worker process of the speed benchmark, which isolates the backend and the peak memory."""

import dataclasses
import json
import os
import resource
import statistics
import sys
import time
from collections.abc import Iterator

from .cases import CASES, REFERENCE_RUNNERS
from .commands import get_peak_gb
from .steps import KerasSteps, ReferenceSteps, Step, make_matmul_steps
from .timings import Timing

SLOW_CALL_SECONDS = 10  # a call that takes this long is timed once after the first


def time_step(step: Step, seconds: float) -> tuple[float, float]:
    """Call `step` once, and then repeatedly for at least `seconds`.

    Returns:
        The duration of the first call, which compiles, and the median duration of the others.
    """

    def time_call() -> float:
        start = time.perf_counter()
        step()
        return time.perf_counter() - start

    first_duration = time_call()
    durations = [time_call()]
    while sum(durations) < (seconds if len(durations) > 1 else SLOW_CALL_SECONDS):
        durations.append(time_call())
    return first_duration, statistics.median(durations)


def measure_flops(size: int, seconds: float) -> float:
    """Return the highest FLOP/s of a product of two square matrices with `size` rows."""
    return 2 * size**3 / min(time_step(step, seconds)[1] for step in make_matmul_steps(size))


def measure_tasks(
    name: str, runner: str, seconds: float, tasks: list[tuple[str, int, int]]
) -> Iterator[Timing]:
    """Time each of `tasks` on one model. A task's memory is the process's peak so far.

    Args:
        name: A key of `CASES`.
        runner: One of `RUNNERS`.
        seconds: The minimum duration of each measurement.
        tasks: The mode, batch size and point count of each measurement.
    """
    steps: ReferenceSteps | KerasSteps
    if runner in REFERENCE_RUNNERS:
        steps = ReferenceSteps(CASES[name], runner)
    else:
        os.environ["KERAS_BACKEND"] = runner
        steps = KerasSteps(CASES[name])
    for mode, batch_size, point_count in tasks:
        step, cloud_count = steps.make_step(mode, batch_size, point_count)
        first_duration, median_duration = time_step(step, seconds)
        yield Timing(
            case=name,
            runner=runner,
            mode=mode,
            batch_size=batch_size,
            point_count=point_count,
            clouds_per_second=cloud_count / median_duration,
            seconds=first_duration,
            peak_gb=get_peak_gb(resource.getrusage(resource.RUSAGE_SELF)),
        )


def main() -> None:
    """Run the job in the first argument, and print its result. Both are JSON."""
    job = json.loads(sys.argv[1])
    if job["runner"] == "matmul":
        print(json.dumps(measure_flops(job["size"], job["seconds"])))
    else:
        print(json.dumps(list(map(dataclasses.asdict, measure_tasks(**job)))))


if __name__ == "__main__":
    main()
