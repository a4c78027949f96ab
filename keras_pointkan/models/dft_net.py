"""DFT-Net ("Deep Feature Transformation Based Network"): aligned features, then edge layers."""

from ..layers.edge_conv import EdgeConvFTL
from ..layers.perceptron import Perceptron
from ..layers.pooling import PooledPerceptron
from ..ops.backend import Tensor
from ..zoo.settings import GraphSettings
from .blocks import align_features, align_points, append_patch_features, apply_head, concatenate


def _apply_backbone(
    points: Tensor, groups: list[tuple[int, ...]], settings: GraphSettings
) -> Tensor:
    """Apply the stem and the edge layers, and concatenate every edge perceptron's output."""
    x = append_patch_features(align_points(points, settings), settings)
    outputs = [align_features(Perceptron(64)(Perceptron(64)(x)), settings)]
    for widths in groups:
        layer = EdgeConvFTL(widths, settings.k, return_all=True, radius=settings.radius)
        outputs += layer(outputs[-1], positions=points if settings.radius else None)
    return concatenate(*outputs[1:])


def build_classifier(points: Tensor, num_classes: int, settings: GraphSettings) -> Tensor:
    """Return class logits `(batch, num_classes)` for `points` `(batch, points, channels)`."""
    features = _apply_backbone(points, [(64, 64, 64), (64, 64, 64), (128,)], settings)
    return apply_head(
        PooledPerceptron(settings.width)(features), (512, 256), settings.dropout, num_classes
    )


def build_segmenter(
    points: Tensor, num_classes: int, settings: GraphSettings, category: Tensor | None = None
) -> Tensor:
    """Return part logits `(batch, points, num_classes)`. `category` is one-hot, if given."""
    features = _apply_backbone(points, [(64, 64, 64)] * 3, settings)
    context = concatenate(PooledPerceptron(settings.width)(features), category)
    return apply_head(
        features, (256, 256, 128, 128), settings.dropout, num_classes, context=context
    )
