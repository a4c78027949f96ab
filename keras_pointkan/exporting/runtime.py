"""The `Predictor` through which the export check runs a SavedModel or a LiteRT model."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..inference import Outputs, Predictor
from ..zoo.model_card import ModelCard
from .job import FEATURES


class SignaturePredictor(Predictor):
    """Runs a serving signature.

    Args:
        signature: Takes the inputs as keywords, and returns the outputs by name.
        card: The card of the exported model.
    """

    def __init__(self, signature: Callable[..., dict[str, Any]], card: ModelCard) -> None:
        self._signature = signature
        self._card = card

    @property
    def card(self) -> ModelCard:
        return self._card

    def run_batch(self, inputs: dict[str, np.ndarray]) -> Outputs:
        outputs = self._signature(**inputs)
        names = sorted(outputs, key=lambda name: name == FEATURES)
        return Outputs(*(np.asarray(outputs[name]) for name in names))
