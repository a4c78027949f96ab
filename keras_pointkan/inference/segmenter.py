"""Part segmentation of sampled files: the category, the up direction and a label per row."""

import dataclasses

import numpy as np

from ..data.labels import get_name_index, get_part_slice
from ..io import PointCloud
from ..progress import Progress
from ..transforms.sampling import PointSample
from ..transforms.up import Up, UpDirection, parse_up
from ..utils.errors import PointKANError
from ..zoo.model_card import ModelCard
from ..zoo.registry import CATEGORIES_DIRECTORY
from . import uncertainty
from .classifier import OrientedClassifier, build_input
from .orientation import UpEstimator, note_heading
from .predictor import Predictor
from .survey_tiles import is_survey_tile

# The default classifier's classes that a ShapeNet category covers, or may be confused with.
SHAPENET_LIKE_CLASSES = """
    airplane bench car chair cup desk dresser guitar lamp laptop night_stand sofa stool table
    tv_stand
"""


@dataclasses.dataclass(frozen=True)
class SegmentationResult:
    """The result for one file.

    Attributes:
        category: The name of the category.
        labels: The label of each row of the file, as `Segmentation.labels`.
        confidence: The probability of each row's label, or 0 for a skipped row.
        sample_labels: The label of each point of the sample.
        names: The part name of each label of the category.
        up, up_source, uncertainty_reason: As in `ClassificationResult`.
    """

    category: str
    labels: np.ndarray
    confidence: np.ndarray
    sample_labels: np.ndarray
    names: dict[int, str]
    up: UpDirection
    up_source: str
    uncertainty_reason: str | None


class PartSegmenter:
    """Labels the rows of files.

    Args:
        predictor: A segmenter.
        category: The category of all files, or `None` to infer each file's.
        up: `auto`, or the up direction of all files.
        progress: Receives notes.

    Raises:
        PointKANError: If `category` or `up` is unknown, or the category cannot be inferred.
    """

    def __init__(
        self, predictor: Predictor, category: str | None, up: Up, progress: Progress
    ) -> None:
        card = predictor.card
        self.predictor = predictor
        self.categories = card.class_names or list(map(str, range(len(card.part_counts or [1]))))
        self.category = None if len(self.categories) > 1 else 0
        if category is not None:
            self.category = get_name_index(self.categories, category)

        self._classifier: OrientedClassifier | None = None
        self._open_set_classifier: OrientedClassifier | None = None
        needs_classifier = self.category is None or not parse_up(up)
        if needs_classifier and (auxiliary := predictor.auxiliary):
            self._classifier = OrientedClassifier(auxiliary, up, progress)
            self._estimator = self._classifier.estimator
            known = auxiliary.card.class_names or ()
            self._category_labels = [get_name_index(known, name) for name in self.categories]
        elif self.category is None:
            raise PointKANError(
                "This model cannot infer the category without its run's "
                f"{CATEGORIES_DIRECTORY}/ directory. Set `category` to one of: "
                f"{', '.join(map(str.lower, self.categories))}."
            )
        else:
            self._estimator = UpEstimator(predictor, up, progress)
        if self.category is None and predictor.open_set_classifier:
            self._open_set_classifier = OrientedClassifier(
                predictor.open_set_classifier, up, progress
            )
        note_heading(card, progress)

    def segment(self, cloud: PointCloud, sample: PointSample) -> SegmentationResult:
        """Label `sample`, a whole number of model inputs, and propagate the labels to `cloud`."""
        card = self.predictor.card
        category, up, reason = self._classify(sample)
        reason = uncertainty.check_size(card, sample.xyz) or reason
        reason = uncertainty.check_point_count(card, sample.distinct_count) or reason
        if is_survey_tile(cloud):
            reason = uncertainty.REASON_SURVEY_TILE
        passes = build_input(card, sample, up).reshape(-1, card.point_count, len(card.channels))
        outputs = self.predictor.predict(passes, np.full(len(passes), category))
        label_values, names = _map_labels(card, category)
        sample_labels = label_values[outputs.probabilities.argmax(axis=-1).ravel()]
        skipped_label = min(names) - 1 if -1 in names else -1
        labels = np.full(len(cloud.xyz), skipped_label, np.int32)
        nearest = _find_nearest(sample, cloud)
        labels[cloud.finite] = sample_labels[nearest]
        confidence = np.zeros(len(labels), np.float32)
        confidence[cloud.finite] = outputs.probabilities.max(axis=-1).ravel()[nearest]
        source = self._estimator.source
        return SegmentationResult(
            self.categories[category], labels, confidence, sample_labels, names, up, source, reason
        )

    def _classify(self, sample: PointSample) -> tuple[int, UpDirection, str | None]:
        """Return the category, the up direction and the uncertainty reason."""
        if not self._classifier:
            return self.category or 0, self._estimator.direction, None
        if self.category is not None:
            (result,) = self._classifier.classify([sample], self._category_labels[self.category])
            return self.category, result.up, result.uncertainty_reason
        (result,) = self._classifier.classify([sample])
        reason = result.uncertainty_reason
        if self._open_set_classifier and not reason:
            (other,) = self._open_set_classifier.classify([sample])
            classes = self._open_set_classifier.predictor.card.class_names or []
            is_foreign = ~np.isin(classes, SHAPENET_LIKE_CLASSES.split())
            if other.probabilities[is_foreign].max() > result.probabilities.max():
                reason = uncertainty.REASON_UNKNOWN_CLASS
        return int(result.probabilities[self._category_labels].argmax()), result.up, reason


def _find_nearest(sample: PointSample, cloud: PointCloud) -> np.ndarray:
    """Return the index of the nearest point of `sample` for each finite row of `cloud`."""
    from scipy.spatial import cKDTree

    xyz = cloud.xyz[cloud.finite] if cloud.skipped else cloud.xyz
    return cKDTree(sample.xyz[: sample.distinct_count]).query(xyz, workers=-1)[1]


def _map_labels(card: ModelCard, category: int) -> tuple[np.ndarray, dict[int, str]]:
    """Return the label of each model output, and the names of the labels of `category`.

    Where all part names are integers, they are the training files' labels, and are used as such.
    """
    parts = get_part_slice(card.part_counts or [card.num_classes], category)
    values = np.arange(card.num_classes)
    names = card.part_names[category] if card.part_names else list(map(str, values[parts]))
    if all(name.removeprefix("-").isdecimal() and abs(int(name)) < 2**31 for name in names):
        values[parts] = list(map(int, names))
    return values, dict(zip(values[parts].tolist(), names, strict=True))
