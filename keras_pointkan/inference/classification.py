"""Classifying files."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .. import plots
from ..progress import SILENT, Progress
from ..tasks import CLASSIFICATION
from ..transforms.sampling import PointSample
from ..transforms.up import Up, UpDirection
from ..utils.errors import PointKANError, check_positive_int
from ..utils.filesystem import PathLike
from ..zoo.registry import DEFAULT_CLASSIFIER
from .classifier import ClassificationResult, OrientedClassifier, build_input
from .inputs import ErrorHandler, InputSet, Sources, collect_inputs
from .loading import Model, load_predictor
from .orientation import note_heading
from .predictor import Predictor, reject_scene_model
from .preprocessing import read_sample
from .saliency import find_salient_points
from .survey_tiles import is_survey_tile
from .uncertainty import REASON_SURVEY_TILE

PROBABILITY_DIGITS = 4  # the later digits depend on the runtime
FILES_PER_CHUNK = 48  # classified together, so that batches are full


@dataclasses.dataclass(frozen=True)
class Prediction:
    """The class of one file.

    Attributes:
        file: The path, or `array0`, `array1` and so on.
        label: The most probable class.
        probability: Its probability.
        up: The axis that is nearest to `up_vector`.
        up_source: `found` by a model, `given` by you, `assumed` from the model's training data,
            or `unused` by a model that takes any axis.
        top: The most probable classes, as `{"label", "probability"}`.
        unsure: Whether `label` is unreliable.
        reason: Why it is unreliable, or `None`.
        skipped: The number of rows without a valid position.
        up_vector: The up direction that was used, as a unit vector in the file's axes.
    """

    file: str
    label: str
    probability: float
    up: str
    up_source: str
    top: list[dict[str, Any]]
    unsure: bool
    reason: str | None
    skipped: int
    up_vector: list[float]

    def as_json(self) -> dict[str, Any]:
        """Return the JSON object that `pointkan predict --json` prints."""
        return dataclasses.asdict(self)


class ClassifiedInput(NamedTuple):
    """An input's index, its count of skipped rows, its sample, and its result."""

    input_index: int
    skipped: int
    sample: PointSample
    result: ClassificationResult


def classify_inputs(
    predictor: Predictor, inputs: InputSet, up: Up, columns: Sequence[str] | str | None, title: str
) -> Iterator[ClassifiedInput]:
    """Read and classify each valid input, as the job `title`. See `predict` for the arguments."""
    classifier = OrientedClassifier(predictor, up, inputs.progress)
    note_heading(predictor.card, inputs.progress)

    def read(source: Path | np.ndarray) -> tuple[int, bool, PointSample]:
        cloud, sample = read_sample(source, predictor.card, columns)
        return cloud.skipped, is_survey_tile(cloud), sample

    loaded = inputs.map(title, read)
    while chunk := list(itertools.islice(loaded, FILES_PER_CHUNK)):
        results = classifier.classify([sample for _, (*_, sample) in chunk])
        for (index, (skipped, is_tile, sample)), result in zip(chunk, results, strict=True):
            if is_tile:
                result = dataclasses.replace(result, uncertainty_reason=REASON_SURVEY_TILE)
            yield ClassifiedInput(index, skipped, sample, result)


def predict(
    sources: Sources,
    model: Model = DEFAULT_CLASSIFIER,
    *,
    up: Up = "auto",
    top: int = 3,
    columns: Sequence[str] | str | None = None,
    plot: PathLike | None = None,
    overwrite: bool = False,
    on_error: ErrorHandler = None,
    progress: Progress = SILENT,
) -> list[Prediction]:
    """Classify the shape in each file.

    Args:
        sources: A file, a directory, a cloud, or a list of those. A cloud is an array, a tensor
            or a nested list, with a row per point.
        model: A classifier; see `load_predictor`.
        up: `"auto"`, the up axis of the files, such as `"z"` or `"-y"`, or a vector that points
            against gravity, such as `(0, 0.3, 0.95)`.
        top: The number of classes to list.
        columns: As for `io.read`.
        plot: An image to write. For several files, a directory or a path with `{name}` in it.
        overwrite: Replace existing files in a directory or at a pattern. A file that is named in
            full is always replaced, and an input never is.
        on_error: Receives the error of each bad file, and the other files are still processed.
            By default, the first error is raised.
        progress: Receives progress and notes.

    Returns:
        A `Prediction` for each valid file, in order.

    Raises:
        PointKANError: If an argument is invalid, or a file is and `on_error` is `None`.
    """
    top = check_positive_int("top", top)
    predictor = load_predictor(model)
    card = predictor.card
    reject_scene_model(card, "predict")
    card.require_task(CLASSIFICATION, "predict")
    if card.num_classes < 2:
        raise PointKANError("This model has one output, so it has no classes to choose from.")
    inputs = collect_inputs(sources, on_error, progress)
    plot_paths = inputs.resolve_output_paths(plot, plots.SUFFIXES, overwrite) if plot else None
    names = card.class_names or list(map(str, range(card.num_classes)))

    predictions = []
    for index, skipped, sample, result in classify_inputs(
        predictor, inputs, up, columns, "Predicting"
    ):
        order = np.argsort(-result.probabilities)[:top]
        ranked = [
            (names[label], round(float(result.probabilities[label]), PROBABILITY_DIGITS))
            for label in order
        ]
        prediction = Prediction(
            inputs.get_display_name(index),
            *ranked[0],
            up=result.up.axis,
            up_source=result.up_source,
            top=[{"label": name, "probability": value} for name, value in ranked],
            unsure=bool(result.uncertainty_reason),
            reason=result.uncertainty_reason,
            skipped=skipped,
            up_vector=result.up.as_json(),
        )
        predictions.append(prediction)
        if plot_paths:
            points = build_input(card, sample, result.up)
            is_salient = find_salient_points(predictor, points, int(order[0]))
            is_axis = result.up == UpDirection.from_axis(result.up.axis)
            direction = result.up.axis if is_axis else np.round(result.up.vector, 2).tolist()
            title = f"{inputs.names[index].name}, {direction} up"
            title += ", unsure" if prediction.unsure else ""
            plots.plot_prediction(points[:, :3], is_salient, ranked, title, plot_paths[index])
    return predictions
