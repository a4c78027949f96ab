"""The `Predictor` that runs an ONNX export in ONNX Runtime."""

import base64
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..utils.concurrency import map_ordered
from ..utils.errors import PointKANError
from ..zoo.model_card import ModelCard, parse_card
from .predictor import Outputs, Predictor

# The keys of an export's metadata: the card as JSON, and a category classifier as base64 ONNX.
CARD_KEY = "card"
CATEGORIES_KEY = "categories"
RAW_OUTPUT = "raw"
POINTS_PER_BATCH = 8 * 1024  # larger batches exceed the processor's cache
LOG_LEVEL_FATAL = 4


class OnnxPredictor(Predictor):
    """Runs an ONNX export on the CPU, with one batch per thread.

    Args:
        source: The path or the content of a file that `export` wrote.
        allow_raw: Run an export with raw outputs too. Otherwise, running one raises an error.

    Raises:
        PointKANError: If `source` is not an ONNX model with a valid card.
    """

    def __init__(self, source: Path | bytes, allow_raw: bool = False) -> None:
        import onnxruntime

        self.path = source if isinstance(source, Path) else None
        name = self.path or "the embedded classifier"
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # these operations are too small to split over threads
        options.log_severity_level = LOG_LEVEL_FATAL
        content = source.read_bytes() if isinstance(source, Path) else source
        try:
            self._session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's exceptions have no other common base
            cause = str(error).splitlines()[0].rpartition(" : ")[2]
            raise PointKANError(f"Cannot load {name} as an ONNX model: {cause}") from None
        self._metadata = self._session.get_modelmeta().custom_metadata_map
        self._card = parse_card(self._metadata.get(CARD_KEY, {}), name)
        self._is_refused = self._session.get_outputs()[0].name == RAW_OUTPUT and not allow_raw

    @property
    def card(self) -> ModelCard:
        return self._card

    @property
    def batch_size(self) -> int:
        return max(1, POINTS_PER_BATCH // self.card.point_count)

    @property
    def is_serial(self) -> bool:
        return True

    def get_bulk_batch_size(self, cloud_count: int, point_count: int) -> int:
        return max(1, POINTS_PER_BATCH // point_count)

    def load_embedded_classifier(self) -> "OnnxPredictor | None":
        """Return the classifier of categories that is stored in this export, if any."""
        encoded = self._metadata.get(CATEGORIES_KEY)
        return OnnxPredictor(base64.b64decode(encoded)) if encoded else None

    def run_batch(self, inputs: dict[str, np.ndarray]) -> Outputs:
        if self._is_refused:
            raise PointKANError(
                f"{self.path} was exported with raw outputs, not probabilities. Run it in ONNX "
                "Runtime on the points from `prepare`, or export probabilities."
            )
        return Outputs(*self._session.run(None, inputs))

    def _map_batches(self, batches: Iterator[dict[str, np.ndarray]]) -> Iterator[Outputs]:
        return (future.result() for future in map_ordered(self.run_batch, batches))
