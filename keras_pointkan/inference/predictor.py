"""The interface through which prediction, evaluation and the export check run a model."""

import abc
import functools
import reprlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from .. import scenes
from ..data.labels import find_name
from ..io import PointCloud
from ..tasks import SEMANTIC
from ..transforms.geometry import UP_AXES
from ..transforms.sampling import sample_points
from ..utils.errors import PointKANError
from ..zoo.model_card import ModelCard
from ..zoo.registry import DEFAULT_CLASSIFIER, ONNX_PRESETS

BULK_POINTS_PER_BATCH = 32 * 1024
# A segmenter labels `card.points` more points in each; other rows take their nearest one's label.
MAX_PASSES = 8


class Outputs(NamedTuple):
    """A model's outputs for a batch of clouds.

    Attributes:
        probabilities: `(batch, classes)`, or for a segmenter `(batch, points, parts)`.
        features: A classifier's input to its last layer, `(batch, size)`. `None` for a segmenter.
    """

    probabilities: np.ndarray
    features: np.ndarray | None = None

    def take(self, rows: Any) -> "Outputs":
        """Return the outputs of the clouds at the NumPy index `rows`."""
        return Outputs(*(array[rows] for array in self if array is not None))


def concatenate_outputs(batches: list[Outputs]) -> Outputs:
    """Concatenate `batches` along the batch axis."""
    columns = zip(*batches, strict=True)
    return Outputs(*(np.concatenate(arrays) for arrays in columns if arrays[0] is not None))


def iter_padded_batches(count: int, batch_size: int) -> Iterator[np.ndarray]:
    """Yield `batch_size` row indices at a time. The last batch wraps around to row 0."""
    for start in range(0, count, batch_size):
        yield np.arange(start, start + batch_size) % count


class Predictor(abc.ABC):
    """A loaded model: arrays in, probabilities and features out, on any runtime.

    `load_predictor` returns one. Pass it as `model=` to `predict`, `segment`, `embed`, `prepare`
    or `evaluate`, which add the preprocessing.

    Attributes:
        path: The model's file, if it has one.
        load_classifier: Loads a classifier that this model depends on, by its name on the card.
    """

    path: Path | None = None
    load_classifier: Callable[[str], "Predictor | None"] | None = None

    @property
    @abc.abstractmethod
    def card(self) -> ModelCard:
        """The model card."""

    @functools.cached_property
    def auxiliary(self) -> "Predictor | None":
        """The card's `auxiliary_classifier`, if it is available and has this model's classes."""
        name = self.card.auxiliary_classifier
        classifier = self.load_classifier(name) if name and self.load_classifier else None
        known = (classifier and classifier.card.class_names) or ()
        has_classes = all(find_name(known, own) is not None for own in self.card.class_names or ())
        return classifier if has_classes else None

    @property
    def up_axis_classifier(self) -> "Predictor | None":
        """This model or its auxiliary classifier, if that was trained to estimate the up axis."""
        candidate = self if self.card.has_outlier_exposure else self.auxiliary
        return candidate if candidate and candidate.card.has_outlier_exposure else None

    @functools.cached_property
    def open_set_classifier(self) -> "Predictor | None":
        """For a segmenter of ShapeNet categories: the classifier that knows other objects too."""
        uses_preset = self.card.auxiliary_classifier in ONNX_PRESETS
        if self.load_classifier and uses_preset and len(self.card.part_counts or ()) > 1:
            return self.load_classifier(DEFAULT_CLASSIFIER)
        return None

    @property
    def batch_size(self) -> int:
        """The default number of clouds per batch: those that one file needs."""
        return len(UP_AXES) if self.card.has_outlier_exposure else 1

    def get_bulk_batch_size(self, cloud_count: int, point_count: int) -> int:
        """Return the fastest batch size for `cloud_count` clouds of `point_count` points."""
        return min(cloud_count, max(1, BULK_POINTS_PER_BATCH // point_count))

    @property
    def pads_batches(self) -> bool:
        """Whether the last batch is padded, because each new input shape would compile."""
        return False

    @property
    def is_serial(self) -> bool:
        """Whether `run_batch` uses one core, so that several threads should call it at once."""
        return False

    @abc.abstractmethod
    def run_batch(self, inputs: dict[str, np.ndarray]) -> Outputs:
        """Run the model once, without checks, on `inputs`: `points`, and any `category`."""

    def predict(
        self,
        points: np.ndarray,
        categories: np.ndarray | None = None,
        batch_size: int | None = None,
    ) -> Outputs:
        """Run the model on clouds that are already preprocessed, as by `prepare`.

        Args:
            points: `(clouds, points, channels)`, with y up.
            categories: `(clouds,)` indices into `card.class_names`, for a segmenter of several
                categories. Other models ignore it.
            batch_size: The number of clouds per run of the model. By default, `self.batch_size`.

        Returns:
            The `probabilities`, and a classifier's `features`, with a row per cloud.

        Raises:
            PointKANError: If a shape or a value is invalid, or the output is NaN.
        """
        reject_scene_model(self.card, "Predictor.predict")
        points = np.asarray(points, np.float32)
        categories = check_inputs(self.card, points, categories)
        return concatenate_outputs(list(self.iter_outputs(points, categories, batch_size)))

    def iter_outputs(
        self, points: np.ndarray, categories: np.ndarray | None, batch_size: int | None = None
    ) -> Iterator[Outputs]:
        """Yield the outputs of `predict` for `batch_size` clouds at a time, without checks."""
        batch_size = batch_size or self.batch_size
        count = len(points)

        def iter_inputs() -> Iterator[dict[str, np.ndarray]]:
            for index, rows in enumerate(iter_padded_batches(count, batch_size)):
                rows = rows if self.pads_batches else rows[: count - index * batch_size]
                inputs = {"points": np.asarray(points[rows], np.float32)}
                if self.card.part_counts:
                    inputs["category"] = np.asarray(categories, np.int32)[rows]
                yield inputs

        for index, outputs in enumerate(self._map_batches(iter_inputs())):
            if np.isnan(outputs.probabilities).any():
                raise PointKANError("The model's output is NaN: its weights have diverged.")
            yield outputs.take(slice(count - index * batch_size))

    def _map_batches(self, batches: Iterator[dict[str, np.ndarray]]) -> Iterator[Outputs]:
        return map(self.run_batch, batches)

    def warm_up(self) -> Self:
        """Run the model and its auxiliary classifiers once, so that later calls do not compile.

        Returns:
            This predictor.
        """
        xyz = np.random.default_rng(0).random((64, 3))
        if self.card.get_task() is SEMANTIC:
            self.run_batch(scenes.make_inputs(self.card, xyz, pad=self.pads_batches))
            return self
        sample_points(PointCloud(xyz), 64)  # imports SciPy
        self._warm_up(self.card.point_count)
        return self

    def _warm_up(self, point_count: int) -> None:
        point_count = min(point_count, self.card.point_count)
        shape = 1, point_count, len(self.card.channels)
        self.predict(np.random.default_rng(0).random(shape), np.zeros(1, int))
        # A segmenter's classifiers take the points of all its passes, up to their own point count.
        max_passes = MAX_PASSES if self.card.get_task().is_per_point else 1
        counts = [passes * point_count for passes in range(1, max_passes + 1)]
        for classifier in filter(None, (self.auxiliary, self.open_set_classifier)):
            for count in sorted({min(count, classifier.card.point_count) for count in counts}):
                classifier._warm_up(count)


def reject_scene_model(card: ModelCard, subject: str) -> None:
    """Raise `PointKANError` if `card` is a scene model's, since `subject` is for single objects."""
    if card.get_task() is SEMANTIC:
        raise PointKANError(
            f"{subject} needs a model of single objects, but this is a scene model. To run it on "
            "files or arrays, use segment."
        )


def check_inputs(card: ModelCard, points: np.ndarray, categories: Any) -> np.ndarray | None:
    """Check the arguments of `Predictor.predict` against `card`.

    Returns:
        `categories` as int32, or `None` if the model takes none.

    Raises:
        PointKANError: If a shape is wrong, a point is not finite, or a category is out of range.
    """
    if points.ndim != 3 or points.shape[2] != len(card.channels) or not points.size:
        hint = " For a single cloud, pass points[None]." if points.ndim == 2 else ""
        raise PointKANError(
            f"The points must have shape (batch, points, {len(card.channels)}), with channels "
            f"{', '.join(card.channels)} and no empty axis. Received: {points.shape}.{hint}"
        )
    for index, cloud in enumerate(points):
        if not np.isfinite(cloud).all():
            raise PointKANError(
                f"Cloud {index} holds a NaN or an infinity. Drop those points first: "
                "cloud[np.isfinite(cloud).all(axis=1)]"
            )
    if not card.part_counts:
        return None
    categories = np.asarray(categories)
    count = len(card.part_counts)
    if categories.shape != (len(points),) or not np.isin(categories, range(count)).all():
        raise PointKANError(
            f"This segmenter needs a category for each of the {len(points)} clouds: an index into "
            f"`card.class_names`, from 0 to {count - 1}. "
            f"Received: {reprlib.repr(categories.tolist())}."
        )
    return categories.astype(np.int32)
