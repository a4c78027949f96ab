"""Temperature scaling that compensates for label smoothing."""

import math

from ..models import PointCloudModel
from ..models.model import HEAD_LAYER
from ..zoo.recipes import Recipe


def calibrate_logits(model: PointCloudModel, recipe: Recipe, invert: bool = False) -> None:
    """Scale the output layer so that a perfect fit of the smoothed targets has `confidence`.

    Args:
        model: The classifier, whose weights are changed in place.
        recipe: Gives `label_smoothing` and `confidence`. If either is unset, nothing changes.
        invert: Undo an earlier call with the same `recipe`.
    """
    smoothing = recipe.label_smoothing
    confidence = recipe.confidence
    class_count = model.card.num_classes
    if smoothing and confidence and class_count > 1:
        trained_margin = math.log(1 + class_count * (1 - smoothing) / smoothing)
        target_margin = math.log((class_count - 1) * confidence / (1 - confidence))
        scale = trained_margin / target_margin if invert else target_margin / trained_margin
        for weight in model.get_layer(HEAD_LAYER).weights:
            weight.assign(weight * scale)
