"""The results of `segment`."""

import dataclasses
from typing import Any

import numpy as np

ARRAY_FIELDS = ("labels", "confidence", "names")


@dataclasses.dataclass(frozen=True)
class Segmentation:
    """The parts of one file.

    Attributes:
        file, up, up_vector, up_source, unsure, reason, skipped: As in `Prediction`.
        category: The given or inferred category.
        labels: int32, one per row of the file or vertex of the mesh; -1 for a skipped row. They
            are the training files' own numbers, or else indices into the model's parts.
        names: The part name of each label of this category.
        out: The file that was written, if any.
        confidence: With `confidence=True`, the probability of each row's label.
    """

    file: str
    category: str
    labels: np.ndarray
    names: dict[int, str]
    up: str
    up_source: str
    unsure: bool
    reason: str | None
    skipped: int
    out: str | None
    up_vector: list[float]
    confidence: np.ndarray | None = None

    def as_json(self) -> dict[str, Any]:
        """Return the JSON object that `pointkan segment --json` prints."""
        fields = {k: v for k, v in vars(self).items() if k not in ARRAY_FIELDS}
        parts = {name: int((self.labels == label).sum()) for label, name in self.names.items()}
        return fields | {"points": len(self.labels) - self.skipped, "parts": parts}


@dataclasses.dataclass(frozen=True, kw_only=True)
class SceneSegmentation(Segmentation):
    """The classes of one scene. It has the attributes of `Segmentation`, with `category="scene"`.

    Attributes:
        labels: The class code of each row, or -1 for a skipped row, in the smallest signed
            dtype that fits. `None` if the tile was `resumed`, or by `keep_labels`.
        names: The class name of each code.
        classes: The number of points of each class, by name.
        density: The points per square metre of the occupied area.
        resumed: Whether an earlier call had finished `out`, so that the tile was not processed.
    """

    labels: np.ndarray | None  # type: ignore[assignment]
    classes: dict[str, int]
    density: float
    resumed: bool

    def as_json(self) -> dict[str, Any]:
        """Return the JSON object that `pointkan segment --json` prints."""
        fields = {k: v for k, v in vars(self).items() if k not in ARRAY_FIELDS}
        return fields | {"points": sum(self.classes.values())}
