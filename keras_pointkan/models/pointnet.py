"""PointNet (Qi et al., 2017), and the deep variant in which every MLP is a KAN."""

from ..layers.max_pool import MaxOverPoints
from ..layers.perceptron import Perceptron
from ..layers.pooling import PooledPerceptron
from ..ops.backend import Tensor
from ..zoo.settings import PointNetSettings
from .blocks import align_features, align_points, apply_head, concatenate


def _apply_backbone(
    points: Tensor, before: tuple[int, ...], after: tuple[int, ...], settings: PointNetSettings
) -> list[Tensor]:
    """Return the output of each shared layer, `before` and `after` the feature transformer."""
    kan = settings.perceptron_arguments["kan"]
    outputs = []
    x = align_points(points, settings, kan) if settings.transformers else points
    for index, width in enumerate(before + after):
        if index == len(before) and settings.transformers:
            x = align_features(x, settings, kan)
        x = Perceptron(width, **settings.perceptron_arguments)(x)
        outputs.append(x)
    return outputs


def build_classifier(points: Tensor, num_classes: int, settings: PointNetSettings) -> Tensor:
    """Return class logits `(batch, num_classes)` for `points` `(batch, points, channels)`."""
    x = _apply_backbone(points, (64, 64), (64, 128), settings)[-1]
    x = PooledPerceptron(settings.width, **settings.perceptron_arguments)(x)
    return apply_head(x, (512, 256), settings.dropout, num_classes, **settings.perceptron_arguments)


def build_segmenter(
    points: Tensor, num_classes: int, settings: PointNetSettings, category: Tensor | None = None
) -> Tensor:
    """Return part logits `(batch, points, num_classes)`. `category` is one-hot, if given."""
    features = _apply_backbone(points, (64, 128, 128), (512, settings.width), settings)
    context = concatenate(MaxOverPoints()(features[-1]), category)
    return apply_head(
        concatenate(*features),
        (256, 256, 128),
        settings.dropout,
        num_classes,
        context=context,
        **settings.perceptron_arguments,
    )
