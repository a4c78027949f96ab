"""Reference implementations of the architectures in PyTorch, as their papers define them.

They are the baseline of the speed benchmarks and the oracle of the tests, so they share no code
with the package. Each module registers its weights in the same order as the Keras model.

A model constructor is named for its architecture, as in torchvision. `classes` is the number of
logits, `part_counts` the number of parts per category, and `width` the size of the global feature.
A classifier maps `(batch, points, channels)` to logits `(batch, classes)`. A `*_parts` model also
takes category indices `(batch,)`, and returns logits `(batch, points, classes)`.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .reference_layers import (
    EdgeConv,
    Jacobi,
    MaxPool,
    PatchTransformer,
    Perceptron,
    SpatialTransformer,
    UnitSphere,
    build_head,
    build_mlp,
)

PATCH_WIDTH = 32
DGCNN_NEGATIVE_SLOPE = 0.2


def get_orthogonality_loss(model: nn.Module) -> Any:
    """Return the total orthogonality loss of the last forward pass of `model`, or 0."""
    return sum(
        module.orthogonality_loss
        for module in model.modules()
        if isinstance(module, SpatialTransformer)
    )


class Segmenter(nn.Module):
    """`head([point features, global feature, one-hot category])`, with category masking.

    Args:
        backbone: Maps normalised points to features `(batch, points, channels)`.
        pool: Maps those to the global feature.
        head: Maps the concatenation to logits.
        part_counts: Number of parts per category; empty for a model without a category input.
    """

    def __init__(
        self, backbone: nn.Module, pool: nn.Module, head: nn.Module, part_counts: Sequence[int]
    ) -> None:
        super().__init__()
        self.unit_sphere = UnitSphere()
        self.backbone = backbone
        self.pool = pool
        self.head = head
        self.category_count = len(part_counts)
        part_categories = [index for index, count in enumerate(part_counts) for _ in range(count)]
        self.register_buffer("part_categories", torch.tensor(part_categories))

    def forward(self, points: Tensor, category: Tensor | None = None) -> Tensor:
        features = self.backbone(self.unit_sphere(points))
        context = self.pool(features)
        if category is not None:
            one_hot = nn.functional.one_hot(category.long(), self.category_count)
            context = torch.cat([context, one_hot], -1)
        context = context[:, None].expand(-1, features.shape[1], -1)
        logits = self.head(torch.cat([features, context], -1))
        if category is None:
            return logits
        return logits.masked_fill(self.part_categories != category[:, None, None], -1e4)


def _build_pooled_perceptron(*arguments: Any, **options: Any) -> nn.Module:
    return nn.Sequential(Perceptron(*arguments, **options), MaxPool())


def pointnet_kan(
    classes: int,
    width: int = 3072,
    jacobi: Jacobi = (4, 1, 1),
    channels: int = 3,
    mlp: bool = False,
    dropout: float = 0.3,
) -> nn.Module:
    """Return the PointNet-KAN classifier. With `mlp`, its head is an MLP with `dropout`."""
    head = (
        build_head((width, 512, 256, classes), dropout)
        if mlp
        else build_head((width, classes), 0, jacobi=jacobi)
    )
    return nn.Sequential(UnitSphere(), _build_pooled_perceptron(channels, width, jacobi), head)


def pointnet_kan_parts(
    classes: int, part_counts: Sequence[int], widths: Sequence[int], mlp: bool = False
) -> nn.Module:
    """Return the PointNet-KAN segmenter with three hidden `widths`, and with `mlp` an MLP head."""
    local_width, global_width, head_width = widths
    jacobi = (2, -0.5, -0.5)
    head = nn.Sequential(
        Perceptron(local_width + global_width + len(part_counts), head_width, jacobi),
        build_head((head_width, 128, classes), 0)
        if mlp
        else build_head((head_width, classes), 0, jacobi=jacobi),
    )
    backbone = Perceptron(3, local_width, jacobi)
    pool = _build_pooled_perceptron(local_width, global_width, jacobi)
    return Segmenter(backbone, pool, head, part_counts)


class DFTBackbone(nn.Module):
    """DFT-Net's stem and edge layers. It concatenates the outputs of all edge perceptrons.

    Args:
        groups: The widths of each edge layer's perceptrons.
        k: Number of neighbours.
        channels: Number of input channels.
        normals: Whether the input transformer also transforms channels 3 to 5.
        radius: If given, graphs are built from the positions and limited to this distance.
        patches: Whether the stem also receives the output of a `PatchTransformer`.
    """

    def __init__(
        self,
        groups: Sequence[Sequence[int]],
        k: int,
        channels: int = 3,
        normals: bool = False,
        radius: float | None = None,
        patches: bool = False,
    ) -> None:
        super().__init__()
        self.radius = radius
        self.input_transformer = SpatialTransformer(3, vectors=2 if normals else 1)
        self.patches = PatchTransformer(PATCH_WIDTH, k, radius) if patches else None
        stem_inputs = channels + PATCH_WIDTH if patches else channels
        self.stem = nn.Sequential(
            *build_mlp((stem_inputs, 64, 64)), SpatialTransformer(64, orthogonality=0.001)
        )
        self.layers = nn.ModuleList(EdgeConv((64, *widths), k, radius) for widths in groups)

    def forward(self, points: Tensor) -> Tensor:
        x = self.input_transformer(points)
        outputs = [self.stem(torch.cat([x, self.patches(x)], -1) if self.patches else x)]
        for layer in self.layers:
            outputs += layer(outputs[-1], points if self.radius else None)
        return torch.cat(outputs[1:], -1)


def dft_net(classes: int, k: int = 20, width: int = 1024, dropout: float = 0.5) -> nn.Module:
    """Return the DFT-Net classifier, with `k` neighbours."""
    return nn.Sequential(
        UnitSphere(),
        DFTBackbone([(64, 64, 64), (64, 64, 64), (128,)], k),
        _build_pooled_perceptron(512, width),
        build_head((width, 512, 256, classes), dropout),
    )


def dft_net_parts(
    classes: int,
    part_counts: Sequence[int],
    k: int = 25,
    width: int = 1024,
    dropout: float = 0.5,
    **backbone_options: Any,
) -> nn.Module:
    """Return the DFT-Net segmenter. `backbone_options` are arguments of `DFTBackbone`."""
    head = build_head((576 + width + len(part_counts), 256, 256, 128, 128, classes), dropout)
    backbone = DFTBackbone([(64, 64, 64)] * 3, k, **backbone_options)
    return Segmenter(backbone, _build_pooled_perceptron(576, width), head, part_counts)


def pointnet(classes: int, width: int, dropout: float, jacobi: Jacobi | None = None) -> nn.Module:
    """Return the PointNet classifier. With `jacobi`, every layer is a KAN."""
    return nn.Sequential(
        UnitSphere(),
        SpatialTransformer(3, jacobi=jacobi),
        *build_mlp((3, 64, 64), jacobi),
        SpatialTransformer(64, orthogonality=0.001, jacobi=jacobi),
        *build_mlp((64, 64, 128, width), jacobi),
        MaxPool(),
        build_head((width, 512, 256, classes), dropout, jacobi=jacobi),
    )


class SkipConnections(nn.Sequential):
    """Apply layers in sequence, and concatenate the outputs of all but the transformers."""

    def forward(self, x: Tensor) -> Tensor:
        outputs = []
        for layer in self:
            x = layer(x)[0] if isinstance(layer, EdgeConv) else layer(x)
            if not isinstance(layer, SpatialTransformer):
                outputs.append(x)
        return torch.cat(outputs, -1)


class TrailingChannelMaxPool(nn.Module):
    """The max over points of the last `channels` channels: the result is `(batch, channels)`."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.channels = channels

    def forward(self, x: Tensor) -> Tensor:
        return x[..., -self.channels :].max(1).values


def pointnet_parts(
    classes: int, part_counts: Sequence[int], width: int, dropout: float, transformers: bool = True
) -> nn.Module:
    """Return the PointNet segmenter, with its two T-Nets if `transformers` is true."""
    layers = build_mlp((3, 64, 128, 128))
    if transformers:
        layers = [SpatialTransformer(3), *layers, SpatialTransformer(128, orthogonality=0.001)]
    head = build_head((832 + 2 * width + len(part_counts), 256, 256, 128, classes), dropout)
    backbone = SkipConnections(*layers, *build_mlp((128, 512, width)))
    return Segmenter(backbone, TrailingChannelMaxPool(width), head, part_counts)


class MaxAndMeanPool(nn.Module):
    """The max and the mean over points: `(batch, points, c)` -> `(batch, 2 * c)`."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x.max(1).values, x.mean(1)], -1)


def _build_dgcnn_layers(k: int, *groups: Sequence[int]) -> list[nn.Module]:
    return [
        EdgeConv(widths, k, single_max=True, negative_slope=DGCNN_NEGATIVE_SLOPE)
        for widths in groups
    ]


def dgcnn(classes: int, k: int, width: int, dropout: float) -> nn.Module:
    """Return the DGCNN classifier, with `k` neighbours."""
    return nn.Sequential(
        UnitSphere(),
        SkipConnections(*_build_dgcnn_layers(k, (3, 64), (64, 64), (64, 128), (128, 256))),
        Perceptron(512, width, negative_slope=DGCNN_NEGATIVE_SLOPE),
        MaxAndMeanPool(),
        build_head((2 * width, 512, 256, classes), dropout, negative_slope=DGCNN_NEGATIVE_SLOPE),
    )


def dgcnn_parts(
    classes: int, part_counts: Sequence[int], k: int, width: int, dropout: float
) -> nn.Module:
    """Return the DGCNN segmenter, with `k` neighbours."""
    backbone = SkipConnections(
        SpatialTransformer(3), *_build_dgcnn_layers(k, (3, 64, 64), (64, 64, 64), (64, 64))
    )
    head_widths = (192 + width + len(part_counts), 256, 256, 128, classes)
    head = build_head(head_widths, dropout, negative_slope=DGCNN_NEGATIVE_SLOPE)
    pool = _build_pooled_perceptron(192, width, negative_slope=DGCNN_NEGATIVE_SLOPE)
    return Segmenter(backbone, pool, head, part_counts)
