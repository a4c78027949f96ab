"""One network under one runner, for `benchmarks.gpu`."""

import contextlib
import dataclasses
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

import keras_pointkan
from keras_pointkan.data import ArrayDataset

from .cases import CASES, Case
from .gpu import PEER_RUNNERS, READY
from .measure import time_step
from .steps import ReferenceSteps, make_batch
from .timings import BUSY_MODE, Timing

STEPS_PER_EPOCH = 300
TEST_CLOUDS = 2432  # about ModelNet40's test split
EVALUATION_POINTS_PER_BATCH = 128 * 1024
MAX_EPOCHS = 10_000


def get_batch_size(case: Case) -> int:
    """Return the batch size of `case` on a GPU."""
    return 16 if case.is_segmenter else max(32, case.batch_size)


def wait_for_turn() -> None:
    """Report that compilation has finished, and block until no other process is being timed."""
    print(READY, flush=True)
    input()


@contextlib.contextmanager
def sample_utilization(samples: list[float]) -> Iterator[None]:
    """Add to `samples` the fractions of time in which the GPU ran a kernel, during the block."""
    if not shutil.which("nvidia-smi"):
        yield
        return
    query = [
        "--query-gpu=utilization.gpu",
        "--format=csv,noheader,nounits",
        "--id=0",
        "-lms",
        "100",
    ]
    with subprocess.Popen(["nvidia-smi", *query], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield
        finally:
            process.terminate()
            percentages = process.communicate()[0].split()
            samples += [int(value) / 100 for value in percentages[len(percentages) // 5 :]]


def make_dataset(case: Case, cloud_count: int) -> ArrayDataset:
    """Return random clouds and labels for `case`."""
    inputs, labels = make_batch(case, cloud_count, case.point_count)
    if not case.is_segmenter:
        names = tuple(map(str, range(case.class_count)))
        return ArrayDataset(inputs["points"], labels, class_names=names, source="random")
    part_names = tuple(tuple(map(str, range(count))) for count in case.settings["part_counts"])
    return ArrayDataset(
        inputs["points"],
        inputs["category"],
        labels,
        class_names=tuple(map(str, range(len(part_names)))),
        part_names=part_names,
        source="random",
    )


def time_keras(case: Case, seconds: float) -> dict[str, float]:
    """Return the seconds of an epoch of `train` and of `evaluate`, and the GPU's busy fraction."""
    import keras

    epoch_ends: list[float] = []
    utilization: list[float] = []
    stack = contextlib.ExitStack()
    test_data = make_dataset(case, TEST_CLOUDS)

    class EpochTimer(keras.callbacks.Callback):
        def on_epoch_end(self, epoch: int, logs: Any) -> None:
            if epoch == 0:
                wait_for_turn()
                stack.enter_context(sample_utilization(utilization))
            epoch_ends.append(time.perf_counter())
            if epoch_ends[-1] - epoch_ends[0] > seconds:
                stack.close()
                self.model.stop_training = True

    batch_size = get_batch_size(case)
    settings = {key: value for key, value in case.settings.items() if key != "part_counts"}
    with tempfile.TemporaryDirectory() as out:
        run = keras_pointkan.train(
            case.architecture,
            make_dataset(case, STEPS_PER_EPOCH * batch_size),
            test_data=test_data,
            out=out,
            callbacks=[EpochTimer()],
            epochs=MAX_EPOCHS,
            batch_size=batch_size,
            all_points_share=1,
            **settings,
        )
    return {
        "epoch": (epoch_ends[-1] - epoch_ends[0]) / (len(epoch_ends) - 1),
        "evaluate": time_step(lambda: keras_pointkan.evaluate(run.model, test_data), seconds / 3)[
            1
        ],
        **({BUSY_MODE: statistics.mean(utilization)} if utilization else {}),
    }


def time_peer(case: Case, runner: str, seconds: float) -> dict[str, float]:
    """Return the seconds of an epoch and an evaluation of the reference, with no augmentation."""
    import torch

    from .reference_models import get_orthogonality_loss

    reference = ReferenceSteps(case, "eager")
    model = reference.model
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    compile_function = torch.compile(mode=None if runner == "compile" else runner, dynamic=False)
    batch_size = get_batch_size(case)
    arrays, label_array = make_batch(case, STEPS_PER_EPOCH * batch_size, case.point_count)
    inputs = [torch.from_numpy(array).to(reference.device) for array in arrays.values()]
    labels = torch.from_numpy(label_array.astype(np.int64)).to(reference.device)

    @compile_function
    def compute_loss(targets: Any, *batch: Any) -> Any:
        loss = torch.nn.functional.cross_entropy(model(*batch).flatten(0, -2), targets.flatten())
        return loss + get_orthogonality_loss(model)

    @compile_function
    def count_correct(targets: Any, *batch: Any) -> Any:
        return (model(*batch).argmax(-1) == targets).sum()

    def run_steps(step_count: int) -> float:
        model.train()
        order = torch.randperm(len(labels), device=reference.device)
        for rows in order.view(-1, batch_size)[:step_count]:
            torch.compiler.cudagraph_mark_step_begin()
            optimizer.zero_grad()
            loss = compute_loss(labels[rows], *(x[rows] for x in inputs))
            loss.backward()
            optimizer.step()
        return loss.item()

    @torch.no_grad()
    def evaluate() -> int:
        model.eval()
        size = EVALUATION_POINTS_PER_BATCH // case.point_count
        batches = zip(*(x[:TEST_CLOUDS].split(size) for x in (labels, *inputs)), strict=True)
        return int(sum(count_correct(*batch).clone() for batch in batches))

    run_steps(5)
    evaluate()
    wait_for_turn()
    step_count = STEPS_PER_EPOCH // 10  # no step waits for another, so the rate is an epoch's
    return {
        "epoch": 10 * time_step(lambda: run_steps(step_count), seconds / 3)[1],
        "evaluate": time_step(evaluate, seconds / 3)[1],
    }


def main(name: str, runner: str, seconds: float) -> None:
    """Time the case `name` under `runner`, and print the rows as JSON."""
    case = CASES[name]
    is_peer = runner in PEER_RUNNERS
    values = time_peer(case, runner, seconds) if is_peer else time_keras(case, seconds)
    batch_size = get_batch_size(case)
    cloud_counts = {"epoch": STEPS_PER_EPOCH * batch_size, "evaluate": TEST_CLOUDS}
    timings = [
        Timing(
            case=name,
            runner=runner,
            mode=mode,
            batch_size=batch_size,
            point_count=case.point_count,
            clouds_per_second=None if mode == BUSY_MODE else cloud_counts[mode] / value,
            ratio=value if mode == BUSY_MODE else None,
        )
        for mode, value in values.items()
    ]
    print(json.dumps(list(map(dataclasses.asdict, timings))))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], float(sys.argv[3]))
