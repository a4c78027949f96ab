"""Time the networks' steps and exports, with a new process for each runner."""

import dataclasses
import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from . import ROOT
from .cases import CASES, EXPORT_FORMATS, REFERENCE_RUNNERS, RUNNERS, Case
from .timings import Timing

INFERENCE_POINT_COUNTS = (256, 1024, 8192, 100_000)
TRAINING_SHAPES = {  # batch size, point count
    "edge-kan": [(2, 8192)],
    "pointnet-kan": [(2, 8192)],
    "dft-net": [(2, 8192), (32, 1024)],
}
MATMUL_SIZE = 2048
POINTNET_KAN_FLOPS_PER_CLOUD = 2 * 1024 * 12 * 3072  # points x basis functions x width
MAX_ERROR_CHARACTERS = 2000


def _run_module(module: str, argument: str) -> Any:
    """Run `benchmarks.module` in a new process, and return the JSON on its last line of output."""
    command = [sys.executable, "-m", f"{__package__}.{module}", argument]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if result.returncode:
        error = result.stderr[-MAX_ERROR_CHARACTERS:]
        sys.exit(f"{module} {argument} exited with status {result.returncode}:\n{error}")
    return json.loads(result.stdout.splitlines()[-1])


def _measure_tasks(
    name: str, runner: str, seconds: float, tasks: Sequence[tuple[str, int, int]]
) -> list[Timing]:
    job = {"name": name, "runner": runner, "seconds": seconds, "tasks": tasks}
    return [Timing(**fields) for fields in _run_module("measure", json.dumps(job))]


def _add_ratio(timing: Timing, baseline: Timing | None, baseline_name: str) -> Timing:
    if not (baseline and baseline.clouds_per_second and timing.clouds_per_second):
        return timing
    ratio = timing.clouds_per_second / baseline.clouds_per_second
    return dataclasses.replace(timing, baseline=baseline_name, ratio=ratio)


def _supports_runner(case: Case, runner: str) -> bool:
    if runner == "geometric":
        return case.reference == "dgcnn"
    return case.reference is not None or runner not in REFERENCE_RUNNERS


def measure_matmul_limit(seconds: float) -> Timing:
    """Return PointNet-KAN's inference rate if it ran only its matrix product, at the peak rate."""
    job = {"runner": "matmul", "size": MATMUL_SIZE, "seconds": seconds}
    rate = _run_module("measure", json.dumps(job)) / POINTNET_KAN_FLOPS_PER_CLOUD
    return Timing(case="pointnet-kan", runner="matmul", mode="infer", clouds_per_second=rate)


def measure_network(name: str, runners: Sequence[str], seconds: float) -> Iterator[Timing]:
    """Time a training and an inference step, and under TensorFlow, `fit`, `predict` and exports.

    Args:
        name: A key of `CASES`.
        runners: Entries of `RUNNERS`. Those that do not apply to the case are skipped.
        seconds: The minimum duration of each measurement.
    """
    case = CASES[name]
    if name == "pointnet-kan":
        yield measure_matmul_limit(seconds)
    compiled: dict[str, Timing] = {}
    for runner in RUNNERS:  # in this order, so that the baseline runs first
        if runner not in runners or not _supports_runner(case, runner):
            continue
        modes = ["train", "infer"]
        if runner == "tensorflow":
            modes += ["fit", "predict", *EXPORT_FORMATS]
        tasks = [(mode, case.batch_size, case.point_count) for mode in modes]
        timings = dict(zip(modes, _measure_tasks(name, runner, seconds, tasks), strict=True))
        for mode, timing in timings.items():
            if mode in EXPORT_FORMATS:
                yield _add_ratio(timing, timings["predict"], "predict")
            else:
                yield _add_ratio(timing, compiled.get(mode), "compile")
        if runner == "compile":
            compiled = timings


def measure_sizes(name: str, seconds: float) -> Iterator[Timing]:
    """Time the case `name` on other input shapes, for at least `seconds` each."""
    # In ascending order, so that the process's peak memory is that of the current size.
    tasks = [("infer", 1, point_count) for point_count in INFERENCE_POINT_COUNTS]
    yield from _measure_tasks(name, "tensorflow", seconds, tasks)
    for shape in TRAINING_SHAPES.get(name, ()):
        yield from _measure_tasks(name, "tensorflow", seconds, [("train", *shape)])
