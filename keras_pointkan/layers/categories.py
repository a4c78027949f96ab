"""Layers that condition a part segmenter on the object category."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops

from ..data.labels import get_part_categories
from ..ops.backend import Tensor
from .base import Layer, Shape, register

MASKED_LOGIT = -1e4  # its probability is exactly 0; an infinity would make losses NaN


@register
class CategoryCode(Layer):
    """One-hot encoding of the category: `y[b, c] = 1 if inputs[b] == c else 0`.

    Args:
        count: Number of categories.

    Shapes:
        int32 category indices `(batch,)` -> float32 `(batch, count)`.
    """

    def __init__(self, count: int, **kwargs: Any) -> None:
        super().__init__({"count": count}, **kwargs)
        self.count = count

    def call(self, inputs: Tensor) -> Tensor:
        return ops.cast(
            ops.equal(inputs[:, None], ops.arange(self.count, dtype="int32")), "float32"
        )

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], self.count)


@register
class OwnParts(Layer):
    """Category masking of part logits.

        y[b, i, p] = logits[b, i, p] if part p belongs to category[b] else MASKED_LOGIT

    All outputs of a cloud whose category is out of range are NaN.

    Args:
        part_counts: Number of parts of each category. Parts are numbered consecutively.

    Shapes:
        `logits` `(batch, points, parts)` and `category` `(batch,)` -> `(batch, points, parts)`.
    """

    def __init__(self, part_counts: Sequence[int], **kwargs: Any) -> None:
        super().__init__({"part_counts": list(part_counts)}, **kwargs)
        self.part_categories = get_part_categories(part_counts)

    def call(self, logits: Tensor, category: Tensor) -> Tensor:
        is_in_category = ops.equal(category[:, None, None], self.part_categories)
        is_valid_category = ops.any(is_in_category, axis=-1, keepdims=True)
        return ops.where(is_in_category, logits, ops.where(is_valid_category, MASKED_LOGIT, np.nan))

    def compute_output_shape(self, logits_shape: Shape, category_shape: Shape) -> Shape:
        return logits_shape
