"""PointNet-KAN (Kashefi, "PointNet with KAN versus PointNet with MLP")."""

from ..layers.perceptron import Perceptron
from ..layers.pooling import PooledPerceptron
from ..ops.backend import Tensor
from ..zoo.settings import PointNetKANSegmenterSettings, PointNetKANSettings
from .blocks import apply_head, concatenate


def build_classifier(points: Tensor, num_classes: int, settings: PointNetKANSettings) -> Tensor:
    """Return class logits `(batch, num_classes)` for `points` `(batch, points, channels)`."""
    x = PooledPerceptron(settings.width, None, settings.jacobi, settings.pooled_statistics)(points)
    if settings.head == "mlp":
        return apply_head(x, (512, 256), settings.dropout, num_classes)
    return apply_head(x, (), 0, num_classes, kan=settings.jacobi)


def build_segmenter(
    points: Tensor,
    num_classes: int,
    settings: PointNetKANSegmenterSettings,
    category: Tensor | None = None,
) -> Tensor:
    """Return part logits `(batch, points, num_classes)`. `category` is one-hot, if given."""
    local_width, global_width, decoder_width = settings.widths
    kan = settings.jacobi
    features = Perceptron(local_width, None, kan)(points)
    context = concatenate(
        PooledPerceptron(global_width, None, kan, settings.pooled_statistics)(features), category
    )
    x = Perceptron(decoder_width, None, kan)(features, context=context)
    if settings.head == "mlp":
        return apply_head(x, (128,), 0, num_classes)
    return apply_head(x, (), 0, num_classes, kan=kan)
