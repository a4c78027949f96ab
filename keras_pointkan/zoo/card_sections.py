"""The nested sections of a model card. They are plain dictionaries at run time."""

from typing import Literal

import pydantic
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

# Keys that a later release adds survive loading and saving.
_section = pydantic.with_config(pydantic.ConfigDict(extra="allow"))


@_section
class DataSection(TypedDict, total=False):
    """The training data.

    Attributes:
        name: The name of the dataset, or of the user's directory.
        terms: The terms of use of this data, and of the data of any base model.
        trained_on: For a directory: the content digests of the training files, space-separated.
        train_fingerprint: A hash of the training arrays.
        scored_fingerprint: A hash of the arrays that `scores` was measured on.
    """

    name: str
    terms: list[str]
    trained_on: str
    train_fingerprint: str
    scored_fingerprint: str


@_section
class EmbeddingSection(TypedDict):
    """Where the training shapes lie in the space of the classifier's features.

    Attributes:
        centroids: The unit-length mean of each class, as little-endian float16 in base64.
        max_distance: A shape is marked unsure if its cosine distance to all of them is larger.
    """

    centroids: str
    max_distance: float


@_section
class TrainingSection(TypedDict, total=False):
    """How the model was trained.

    Attributes:
        command: The command that repeats the run, with placeholders for local paths.
        seed: The random seed.
        epochs: The number of epochs.
        best_epoch: If the run kept the epoch with the best validation score: its number.
        seconds: The total duration of the epochs.
        backend: The Keras backend.
        device: The device type, such as `cpu` or `gpu`.
        accelerator: The model name of the GPU, if any.
        devices: The number of devices.
        cpu_cores: The number of cores available to the process.
    """

    command: str
    seed: int
    epochs: int
    best_epoch: int
    seconds: int
    backend: str
    device: str
    accelerator: str | None
    devices: int
    cpu_cores: int | None


@_section
class ScoresSection(TypedDict, total=False):
    """The scores of the final weights, as fractions of 1.

    Attributes:
        samples: The number of shapes scored, or for a scene model, of points.
        overall_accuracy: The fraction of correct shapes, or for a scene model, of points.
        mean_class_accuracy: For a classifier: the mean of each class's recall.
        calibration_error: For a classifier: the expected calibration error.
        instance_miou: For a segmenter: the mean of each shape's IoU.
        class_miou: For a segmenter: the mean of each category's mean IoU.
        miou: For a scene model: the mean IoU of the classes in the split.
        split: The split that was scored.
    """

    samples: int
    overall_accuracy: float
    mean_class_accuracy: float
    calibration_error: float
    instance_miou: float
    class_miou: float
    miou: float
    split: Literal["test", "validation"]


@_section
class PaperSection(TypedDict, total=False):
    """The published scores that a preset reproduces.

    Attributes:
        overall_accuracy: As in `scores`.
        mean_class_accuracy: As in `scores`.
        instance_miou: As in `scores`.
        source: The paper and table.
    """

    overall_accuracy: float
    mean_class_accuracy: float
    instance_miou: float
    source: str
