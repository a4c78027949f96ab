"""Validation of the arrays that users pass to a model, before Keras splits them into batches."""

from typing import Any

import numpy as np

from ..inference.predictor import check_inputs
from ..utils.errors import PointKANError
from ..zoo.model_card import ModelCard


def validate_inputs(inputs: Any, card: ModelCard) -> Any:
    """Validate the `x` argument of `fit`, `evaluate` or `predict`.

    Tensors and data pipelines pass unchecked; in the graph, invalid values give NaN.

    Args:
        inputs: Points, or a dictionary with `points` and `category`.
        card: The card of the model.

    Returns:
        `inputs` in the model's structure.

    Raises:
        PointKANError: If the structure, a shape or a value is invalid.
    """
    if card.get_task().is_scene and isinstance(inputs, list | np.ndarray):
        raise PointKANError(
            "A scene model takes the dictionary from `scenes.make_inputs(model.card, xyz)`. "
            f"Received: a {type(inputs).__name__}."
        )
    if card.part_counts and isinstance(inputs, list | tuple | np.ndarray):
        raise PointKANError(
            'This segmenter takes {"points": ..., "category": ...}, with an index into '
            f"`card.class_names` for each cloud. Received: a {type(inputs).__name__}."
        )
    named = inputs if isinstance(inputs, dict) else {"points": inputs}
    if "category" in named and not card.part_counts:
        raise PointKANError("This model takes the points alone, with no category.")
    if not isinstance(points := named.get("points"), np.ndarray):
        return inputs
    categories = check_inputs(card, points, named.get("category"))
    return points if categories is None else {"points": points, "category": categories}
