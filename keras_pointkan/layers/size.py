"""The metric size of a cloud as input channels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops

from ..ops.backend import Tensor
from ..transforms.size import SIZE_NAMES, compute_log_sizes
from .base import Layer, Shape, register


@register
class AppendSize(Layer):
    """Give every point its cloud's eight sizes, as standardized logarithms.

        y_i = [points_i, (log(sizes) - means) / scales]

    The sizes are the radius; the height, length and width; the standard deviations along those
    three axes; and the height of the top above the centroid.

    Args:
        means, scales: The statistics of the logarithms in the training data: one value, or eight.

    Shapes:
        `points` `(batch, points, channels)`, and `raw_points` of that shape, in their own units ->
        `(batch, points, channels + 8)`.
    """

    def __init__(self, means: Sequence[float], scales: Sequence[float], **kwargs: Any) -> None:
        super().__init__({"means": list(means), "scales": list(scales)}, **kwargs)
        self.means = np.array(means, np.float32)
        self.scales = np.array(scales, np.float32)

    def call(self, points: Tensor, raw_points: Tensor) -> Tensor:
        sizes = (compute_log_sizes(ops, raw_points[..., :3]) - self.means) / self.scales
        return ops.concatenate([points, ops.ones_like(points[..., :1]) * sizes[:, None]], axis=-1)

    def compute_output_shape(self, points_shape: Shape, raw_points_shape: Shape) -> Shape:
        return (*points_shape[:2], points_shape[2] + len(SIZE_NAMES))
