"""What the converters take."""

import dataclasses
from pathlib import Path

from ..inference import Outputs
from ..inference.onnx_predictor import RAW_OUTPUT
from ..models import PointCloudModel

PROBABILITIES, FEATURES = Outputs._fields


@dataclasses.dataclass(frozen=True)
class ExportJob:
    """A model, and the options of its export.

    Attributes:
        model: The model. Unless `raw` is set, a softmax is added if it has no final activation.
        points: The number of points per cloud, if the format fixes it.
        raw: Export the outputs of `model` as they are.
        categories: The `.keras` file of a segmenter's classifier of categories, if any.
    """

    model: PointCloudModel
    points: int | None = None
    raw: bool = False
    categories: Path | None = None

    @property
    def output_names(self) -> tuple[str, str]:
        """The names of the outputs, in order. A segmenter has the first only."""
        return RAW_OUTPUT if self.raw else PROBABILITIES, FEATURES
