"""Run an experiment or its first training step, and return its rows of `results.csv`."""

import contextlib
import functools
import itertools
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import keras
import numpy as np

import keras_pointkan
from keras_pointkan import zoo
from keras_pointkan.evaluation.metrics import score_dataset
from keras_pointkan.evaluation.splits import check_classes, load_split
from keras_pointkan.progress import SILENT, Progress
from keras_pointkan.tasks import Scores
from keras_pointkan.training.resolution import make_config
from keras_pointkan.training.run_directory import SETTINGS_FILE
from keras_pointkan.transforms.corruptions import iter_corruptions

from ..measure import time_step
from .copies import COPIES, list_shape_presets
from .experiments import (
    ACCURACY,
    CATEGORY_PREFIX,
    POINT_COUNT_PREFIX,
    Experiment,
    get_main_metrics,
    get_paper_recipe,
)
from .results import STATUS_NOT_RUN, STATUS_RUN, STATUS_STARTS, Row

SPEEDS = "speeds"  # one experiment for all presets, because rates compare only within a run
SPEED_BATCH_SIZE = 32
RATE_PREFIX = "clouds_per_second/"


class _StderrProgress(Progress):
    def note(self, text: str) -> None:
        print(text, file=sys.stderr, flush=True)


class _FirstStepFinished(Exception):
    pass


class _StopAfterFirstStep(Progress):
    is_training = False

    def start(self, title: str, total: int, unit: str, done: int = 0) -> None:
        self.is_training = title == "Training"

    def advance(self, count: int, detail: str = "") -> None:
        if self.is_training:
            raise _FirstStepFinished


def run_experiment(experiment: Experiment, data_dir: Path, runs_directory: Path) -> list[Row]:
    """Train or load the model of `experiment`, and score it on the test split.

    Args:
        experiment: The experiment.
        data_dir: The directory of its copy of the data.
        runs_directory: The parent of its run directory. An existing run is resumed.

    Returns:
        A row for each metric.
    """
    if experiment.trains:
        out = runs_directory / experiment.name
        predictor: keras_pointkan.Predictor = keras_pointkan.train(
            experiment.model,
            experiment.dataset,
            data_dir,
            out=out,
            resume=(out / SETTINGS_FILE).exists(),
            progress=_StderrProgress(),
            **experiment.overrides,
        ).model.build_predictor()
    else:
        predictor = keras_pointkan.load_predictor(experiment.model)
    card = predictor.card
    dataset = load_split(
        experiment.dataset,
        "test",
        data_dir,
        task=card.get_task(),
        settings=card.settings,
        points=card.point_count,
        requires_all_points=False,
        category=None,
        progress=SILENT,
    )
    check_classes(card, dataset, experiment.dataset)
    metrics = _collect_metrics(score_dataset(predictor, dataset))
    if experiment.drops_points:
        corruptions = iter_corruptions(dataset, card.has_normals)
        for _, count, subsampled in itertools.takewhile(lambda c: c[0] == "points", corruptions):
            accuracy = score_dataset(predictor, subsampled).metrics[ACCURACY]
            metrics[f"{POINT_COUNT_PREFIX}{count}"] = accuracy
    keras.backend.clear_session()
    return make_rows(experiment, STATUS_RUN, metrics, dataset.compute_fingerprint())


def run_first_step(experiment: Experiment, data_dir: Path) -> list[Row]:
    """Run one training step of `experiment` at its full size, and return rows without values."""
    with tempfile.TemporaryDirectory() as out, contextlib.suppress(_FirstStepFinished):
        keras_pointkan.train(
            experiment.model,
            experiment.dataset,
            data_dir,
            out=out,
            progress=_StopAfterFirstStep(),
            **experiment.overrides,
        )
    keras.backend.clear_session()
    return make_rows(experiment, STATUS_STARTS)


def _collect_metrics(scores: Scores) -> dict[str, float]:
    by_category = {
        CATEGORY_PREFIX + row["name"]: row["miou"] for row in scores.by_class if "miou" in row
    }
    return get_main_metrics(scores.metrics) | by_category


def make_rows(
    experiment: Experiment,
    status: str = STATUS_NOT_RUN,
    metrics: dict[str, float] | None = None,
    fingerprint: str | None = None,
) -> list[Row]:
    """Return a row for each of `metrics`, and for each other metric that the paper reports.

    Args:
        experiment: The experiment.
        status: One of the `STATUS_` constants of `results`.
        metrics: The measured values, as fractions of 1.
        fingerprint: The fingerprint of the test split that they were measured on.
    """
    # Four decimals, so that the tables do not round twice.
    measured = {metric: f"{100 * value:.4f}" for metric, value in (metrics or {}).items()}
    differences = "; ".join(_iter_differences(experiment, fingerprint))
    return [
        Row(
            experiment=experiment.name,
            metric=metric,
            measured=measured.get(metric, ""),
            paper=str(experiment.paper.get(metric, "")),
            status=status,
            differences=differences,
            command=experiment.command,
        )
        for metric in measured | experiment.paper
    ]


def _describe_recipe(experiment: Experiment) -> str:
    if experiment.trains:
        recipe = make_config(experiment.model, experiment.dataset, experiment.overrides).recipe
        return f"our recipe, {recipe.epochs} {'epoch' if recipe.epochs == 1 else 'epochs'}"
    card = zoo.card(experiment.model)
    values = card.settings | (card.recipe or {})
    paper = get_paper_recipe(card.architecture, card.task)
    is_paper_recipe = paper and all(values.get(k) == paper[k] for k in paper.keys() - {"epochs"})
    assert card.training is not None
    name = "the paper's recipe" if is_paper_recipe else "our recipe"
    teachers = ", ".join(values.get("teacher", ()))
    suffix = f", distilled from {teachers}" if teachers else ""
    return f"{name}, {card.training['epochs']} epochs{suffix}"


def _iter_differences(experiment: Experiment, fingerprint: str | None) -> Iterator[str]:
    yield from experiment.differences
    yield _describe_recipe(experiment)
    copy = COPIES[experiment.copy]
    is_known = fingerprint is None or fingerprint in copy.fingerprints
    yield from copy.caveats if is_known else [f"data with fingerprint {fingerprint}"]


def measure_speeds(seconds: float = 3) -> list[Row]:
    """Time `predict_on_batch` of each preset for `seconds`, at the preset's own point count."""
    command = f"python -m benchmarks.accuracy run {SPEEDS}"
    rows = []
    for name in list_shape_presets():
        model = zoo.load(name)
        shape = SPEED_BATCH_SIZE, model.card.point_count, len(model.card.channels)
        points = np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)
        inputs = model.pack_inputs(points, np.zeros(SPEED_BATCH_SIZE, np.int32))
        _, duration = time_step(functools.partial(model.predict_on_batch, inputs), seconds)
        rate = f"{SPEED_BATCH_SIZE / duration:.1f}"
        rows.append(Row(SPEEDS, RATE_PREFIX + name, rate, "", STATUS_RUN, "", command))
    return rows
