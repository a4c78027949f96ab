"""Classification of sampled files: the up direction, the probabilities and the uncertainty."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from ..data.labels import find_name
from ..progress import SILENT, Progress
from ..transforms.channels import build_model_input
from ..transforms.geometry import rotate_points
from ..transforms.sampling import PointSample
from ..transforms.up import Y_UP, Up, UpDirection
from ..zoo.model_card import ModelCard
from . import uncertainty
from .orientation import UpEstimator
from .predictor import Predictor
from .up_search import search_up_directions


@dataclasses.dataclass(frozen=True)
class ClassificationResult:
    """The result for one sample.

    Attributes:
        up: The up direction that was used.
        up_source: As `UpEstimator.source`.
        probabilities: `(classes,)`.
        features: The input of the last layer, `(size,)`, if the model outputs it.
        uncertainty_reason: Why the result is unsure, or `None`.
    """

    up: UpDirection
    up_source: str
    probabilities: np.ndarray
    features: np.ndarray | None
    uncertainty_reason: str | None


def build_input(card: ModelCard, sample: PointSample, up: UpDirection = Y_UP) -> np.ndarray:
    """Return `sample` as float32 `(points, channels)` for the model, rotated from `up` to y.

    Raises:
        ValueError: If `sample` lacks a channel of `card`.
    """
    points = build_model_input(sample, card.channels, card.ignores_size)
    return points if up == Y_UP else rotate_points(points, up.matrix, card.has_normals)


class OrientedClassifier:
    """Classifies samples under their given, estimated or assumed up direction.

    Args:
        predictor: A classifier.
        up: `auto`, or the up direction of all samples.
        progress: Receives a note if the axis is assumed.
    """

    def __init__(self, predictor: Predictor, up: Up, progress: Progress) -> None:
        self.predictor = predictor
        self.estimator = UpEstimator(predictor, up, progress)
        searcher = self.estimator.classifier
        self._auxiliary: OrientedClassifier | None = None
        if searcher and searcher is not predictor:
            self._auxiliary = OrientedClassifier(searcher, up, progress)

    def classify(
        self, samples: Sequence[PointSample], label: int | None = None
    ) -> list[ClassificationResult]:
        """Return a result for each of `samples`. `label` is their class, if the user gave it."""
        card = self.predictor.card
        estimates = self._auxiliary.classify(samples) if self._auxiliary else []
        directions = [x.up for x in estimates] or [self.estimator.direction] * len(samples)
        pairs = zip(samples, directions, strict=True)
        clouds = np.stack([build_input(card, *pair)[: card.point_count] for pair in pairs])
        if self.estimator.classifier is self.predictor:
            directions, outputs = search_up_directions(self.predictor, clouds, label)
        else:
            outputs = list(map(self.predictor.predict(clouds).take, range(len(samples))))

        results = []
        source = self.estimator.source
        for index, (probabilities, features) in enumerate(outputs):
            sample = samples[index]
            estimate = estimates[index] if estimates else None
            reason = (
                self._check_density(sample, int(probabilities.argmax()), estimate)
                or uncertainty.check_size(card, sample.xyz)
                or (estimate.uncertainty_reason if estimate else None)
                or uncertainty.check_features(card, features)
                or uncertainty.check_probabilities(
                    card, probabilities, sample.distinct_count, label
                )
            )
            if reason == uncertainty.REASON_UNKNOWN_CLASS and source == "given":
                reason += ", with that axis up"
            results.append(
                ClassificationResult(directions[index], source, probabilities, features, reason)
            )
        return results

    def _check_density(
        self, sample: PointSample, predicted: int, estimate: ClassificationResult | None
    ) -> str | None:
        """Return the reason to be unsure of a sparse `sample`, if any.

        The class `predicted` stands if the auxiliary classifier is sure of the same one. `estimate`
        is that classifier's result, if the search for the up axis has already computed it.
        """
        card = self.predictor.card
        reason = uncertainty.check_point_count(card, sample.distinct_count)
        if reason != uncertainty.REASON_SPARSE or not (auxiliary := self.predictor.auxiliary):
            return reason
        if estimate is None:
            classifier = OrientedClassifier(auxiliary, self.estimator.direction.vector, SILENT)
            (estimate,) = classifier.classify([sample])
        name = card.class_names[predicted] if card.class_names else None
        agrees = (
            find_name(auxiliary.card.class_names or (), name) == estimate.probabilities.argmax()
        )
        return None if agrees and not estimate.uncertainty_reason else reason
