"""EdgeKAN: KAN layers on a few centres, which exchange features along soft edges."""

import keras

from ..layers.common_yaw import CommonYaw
from ..layers.max_pool import MaxOverPoints
from ..layers.moments import LocalMoments
from ..layers.normalization import BatchNorm
from ..layers.perceptron import Perceptron
from ..layers.sampling import FarthestPoints
from ..layers.soft_edges import EdgeSoftMax, Extrapolate, Interpolate
from ..ops.backend import Tensor
from ..zoo.settings import EdgeKANSettings
from .blocks import apply_dropout, apply_head, concatenate

DOWNSAMPLING_FACTOR = 4  # a quarter of the centres on a surface have twice the spacing
POINT_WIDTH = 32  # channels per point in the segmenter's decoder


class Backbone:
    """The encoder of EdgeKAN, applied to symbolic tensors.

    Args:
        points: `(batch, points, channels)`.
        settings: The architecture's settings.
        category: The one-hot category `(batch, categories)`, if any.

    Attributes:
        points: The points after yaw canonicalization.
        centres: The farthest-point sample, `(batch, centres, 3)`.
        spacing: The spacing of the centres, `(batch, 1, 1)`.
        levels: The features of the centres at each level, from fine to coarse.
    """

    def __init__(
        self, points: Tensor, settings: EdgeKANSettings, category: Tensor | None = None
    ) -> None:
        self.settings = settings
        centres, self.spacing = FarthestPoints(settings.centres)(points)
        if settings.common_yaw:
            points, centres = CommonYaw(settings.normals)(points, centres, self.spacing)
        self.points = points
        self.centres = centres
        x = BatchNorm()(LocalMoments(settings.patches)(points, centres, self.spacing))
        x = self._apply_kan(x, settings.widths[0], degree=3, context=category)
        self.levels = [self.apply_block(x, 0)]
        for level, width in enumerate(settings.widths[1:], 1):
            x = self._downsample(self.levels[-1], width, level)
            for _ in range(settings.blocks):
                x = self.apply_block(x, level)
            self.levels.append(x)

    def apply_block(self, x: Tensor, level: int) -> Tensor:
        """Apply a residual edge layer and a residual KAN to the features `x` of `level`."""
        width = x.shape[-1]
        radius = self.settings.radius * 2**level
        x = self._add_residual(x, EdgeSoftMax(width, radius)(x, self.centres, self.spacing))
        return self._add_residual(x, self._apply_kan(Perceptron(width, None)(x), width))

    def pool_features(self) -> Tensor:
        """Return the global feature `(batch, channels)`: the max and mean of the last level."""
        x = self.levels[-1]
        # With so few centres, the full product is cheaper than `PooledPerceptron`'s argmax.
        maxima = MaxOverPoints()(keras.layers.Dense(self.settings.width, use_bias=False)(x))
        return BatchNorm()(concatenate(maxima, keras.layers.GlobalAveragePooling1D()(x)))

    def _apply_kan(
        self, x: Tensor, width: int, degree: int = 2, context: Tensor | None = None
    ) -> Tensor:
        """Apply a KAN layer, or with `kan=False`, a two-layer MLP of as many multiplications."""
        if self.settings.kan:
            kan = {"degree": degree, "alpha": -0.5, "beta": -0.5}
            return Perceptron(width, None, kan)(x, context=context)
        hidden_width = round(degree * x.shape[-1] * width / (x.shape[-1] + width))
        return Perceptron(width, None)(Perceptron(hidden_width)(x, context=context))

    def _downsample(self, x: Tensor, width: int, level: int) -> Tensor:
        count = max(1, x.shape[1] // DOWNSAMPLING_FACTOR)
        radius = 0.7 * self.settings.radius * 2**level
        shortcut = Perceptron(width, None)(keras.layers.Cropping1D((0, x.shape[1] - count))(x))
        aggregated = EdgeSoftMax(width, radius, count)(x, self.centres, self.spacing)
        return keras.layers.Add()([shortcut, aggregated])

    def _add_residual(self, x: Tensor, branch: Tensor) -> Tensor:
        return keras.layers.Add()([x, apply_dropout(branch, self.settings.drop_path, (None, 1, 1))])


def build_classifier(points: Tensor, num_classes: int, settings: EdgeKANSettings) -> Tensor:
    """Return class logits `(batch, num_classes)` for `points` `(batch, points, channels)`."""
    features = Backbone(points, settings).pool_features()
    return apply_head(features, (256,), settings.dropout, num_classes)


def build_segmenter(
    points: Tensor, num_classes: int, settings: EdgeKANSettings, category: Tensor | None = None
) -> Tensor:
    """Return part logits `(batch, points, num_classes)`. `category` is one-hot, if given."""
    backbone = Backbone(points, settings, category)
    context = concatenate(backbone.pool_features(), category)
    geometry = backbone.centres, backbone.spacing
    x = backbone.levels[-1]
    for level, skip in reversed(list(enumerate(backbone.levels[:-1]))):
        positions = keras.layers.Cropping1D((0, settings.centres - skip.shape[1]))(backbone.centres)
        x = concatenate(skip, Interpolate(2.0 ** (level + 1))(x, positions, *geometry))
        x = backbone.apply_block(Perceptron(skip.shape[-1], None)(x, context=context), level)
    coefficients = Perceptron(4 * POINT_WIDTH, None)(x, context=context)
    x = Extrapolate()(coefficients, backbone.points, *geometry)
    x = keras.layers.Add()([x, Perceptron(POINT_WIDTH, None)(backbone.points)])
    return apply_head(apply_dropout(keras.layers.ReLU()(x), settings.dropout), (), 0, num_classes)
