"""DGCNN (Wang et al., 2019), the baseline that DFT-Net extends."""

import keras

from ..layers.edge_conv import EdgeConvFTL
from ..layers.max_pool import MaxOverPoints
from ..layers.perceptron import Perceptron
from ..layers.pooling import PooledPerceptron
from ..ops.backend import Tensor
from ..zoo.settings import GraphSettings
from .blocks import align_points, append_patch_features, apply_head, concatenate

ACTIVATION = "leaky_relu"  # Keras' default slope is the paper's 0.2


def _apply_backbone(
    points: Tensor, x: Tensor, groups: list[tuple[int, ...]], settings: GraphSettings
) -> Tensor:
    """Concatenate each edge layer's output. The first graph uses only the coordinates of `x`."""
    outputs = [append_patch_features(x, settings)]
    for index, widths in enumerate(groups):
        layer = EdgeConvFTL(widths, settings.k, ACTIVATION, radius=settings.radius, single_max=True)
        positions = points if settings.radius else None if index else x
        outputs.append(layer(outputs[-1], positions=positions))
    return concatenate(*outputs[1:])


def build_classifier(points: Tensor, num_classes: int, settings: GraphSettings) -> Tensor:
    """Return class logits `(batch, num_classes)` for `points` `(batch, points, channels)`."""
    features = _apply_backbone(points, points, [(64,), (64,), (128,), (256,)], settings)
    x = Perceptron(settings.width, ACTIVATION)(features)
    x = concatenate(MaxOverPoints()(x), keras.layers.GlobalAveragePooling1D("channels_last")(x))
    return apply_head(x, (512, 256), settings.dropout, num_classes, activation=ACTIVATION)


def build_segmenter(
    points: Tensor, num_classes: int, settings: GraphSettings, category: Tensor | None = None
) -> Tensor:
    """Return part logits `(batch, points, num_classes)`. `category` is one-hot, if given."""
    aligned = align_points(points, settings)
    features = _apply_backbone(points, aligned, [(64, 64), (64, 64), (64,)], settings)
    context = concatenate(PooledPerceptron(settings.width, ACTIVATION)(features), category)
    return apply_head(
        features,
        (256, 256, 128),
        settings.dropout,
        num_classes,
        context=context,
        activation=ACTIVATION,
    )
