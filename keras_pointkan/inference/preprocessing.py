"""The preprocessing that is not part of a model's graph."""

import dataclasses
import math
import os
from collections.abc import Sequence

import numpy as np

from .. import io
from ..progress import SILENT, Progress
from ..transforms.sampling import PointSample, sample_points
from ..transforms.up import Up
from ..zoo.exports import read_export_card
from ..zoo.model_card import ModelCard, find_auxiliary_preset
from ..zoo.registry import DEFAULT_CLASSIFIER, ONNX_PRESETS
from .classifier import OrientedClassifier, build_input
from .loading import Model, load_predictor, load_preset
from .orientation import OrientedModel, UpEstimator
from .predictor import Predictor, reject_scene_model


@dataclasses.dataclass(frozen=True)
class _ForeignExport:
    """A SavedModel or a LiteRT file, of which only the card is read."""

    card: ModelCard

    @property
    def up_axis_classifier(self) -> Predictor | None:
        name = self.card.auxiliary_classifier
        if self.card.has_outlier_exposure and not self.card.up:  # it would search by itself
            name = find_auxiliary_preset(self.card.class_names)
        return load_preset(name) if name in ONNX_PRESETS else None


def read_sample(
    source: io.Source, card: ModelCard, columns: Sequence[str] | str | None, max_passes: int = 1
) -> tuple[io.PointCloud, PointSample]:
    """Read `source`, and sample the points for up to `max_passes` runs of a model.

    Raises:
        PointKANError: If `source` is unreadable, or lacks a channel of `card`.
    """
    cloud = io.read(source, columns)
    passes = max_passes
    if cloud.faces is None:
        passes = min(passes, math.ceil(cloud.count / card.point_count))
    with io.attribute_errors(source):
        sample = sample_points(cloud, passes * card.point_count)
        build_input(card, sample)  # so that a missing channel is an error of this file
    return cloud, sample


def prepare(
    source: io.Source,
    model: Model = DEFAULT_CLASSIFIER,
    *,
    up: Up = "auto",
    columns: Sequence[str] | str | None = None,
    progress: Progress = SILENT,
) -> tuple[np.ndarray, str]:
    """Preprocess a file or an array for `model.predict` or an export.

    The points are centred in float64, cleared of outliers, resampled to the model's point count,
    and rotated so that y is up.

    Args:
        source: A file, or an array with a row per point.
        model: The model that will take the points: anything that `load_predictor` takes, or an
            export in any format. The point count, channels and up axis come from its card.
        up: As for `predict`.
        columns: As for `io.read`.
        progress: Receives notes.

    Returns:
        The points as float32 `(card.points, channels)`, and the axis that was nearest to up. The
        `up_vector` of `predict` has the exact direction.

    Raises:
        PointKANError: If `source`, `model` or `up` is invalid.
    """
    card = read_export_card(model) if isinstance(model, str | os.PathLike) else None
    target: OrientedModel = _ForeignExport(card) if card else load_predictor(model)
    reject_scene_model(target.card, "prepare")
    estimator = UpEstimator(target, up, progress)
    sample = read_sample(source, target.card, columns)[1]
    direction = estimator.direction
    if estimator.classifier:
        direction = OrientedClassifier(estimator.classifier, up, progress).classify([sample])[0].up
    return build_input(target.card, sample, direction), direction.axis
