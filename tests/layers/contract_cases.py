"""A small instance of every layer and architecture, paired with its PyTorch reference."""

import dataclasses
from collections.abc import Callable

import keras
from torch import nn

from benchmarks import reference_layers, reference_models
from keras_pointkan import layers, models
from tests.layers import reference_edge_kan, reference_edge_kan_scene

KAN = {"degree": 3, "alpha": 1.0, "beta": 2.0}
JACOBI = (3, 1.0, 2.0)
TRANSFORMER_WIDTHS = (8, 8, 16, 8, 8)
PART_COUNTS = (2, 3)
SMALL_HEAD = {"width": 32, "dropout": 0}
KAN_WIDTHS = (8, 24, 8)


@dataclasses.dataclass
class Case:
    build_model: Callable
    build_reference: Callable
    channels: int = 3
    is_scene: bool = False


def make_layer_case(build_layer, build_reference, channels=5):
    def build_model():
        points = keras.Input((None, channels))
        return keras.Model(points, build_layer()(points))

    return Case(build_model, build_reference, channels)


def make_model_case(name, build_reference, channels=3, **settings):
    return Case(
        lambda: models.build(name, 5, activation=None, **settings), build_reference, channels
    )


def make_segmenter_case(name, build_reference, channels=3, part_counts=PART_COUNTS, **settings):
    return make_model_case(
        name, build_reference, channels, task="segmentation", part_counts=part_counts, **settings
    )


class LastOutput(nn.Module):
    def forward(self, x):
        return x[-1]


class NormAfterPooling(reference_layers.Perceptron):
    def forward(self, x):
        sign = self.norm.weight.sign()
        return self.norm((self.map(x) * sign).max(1).values * sign)


CASES = {
    "JacobiKAN": make_layer_case(
        lambda: layers.JacobiKAN(7, **KAN), lambda: reference_layers.KAN(5, 7, JACOBI)
    ),
    "UnitSphere": make_layer_case(layers.UnitSphere, reference_layers.UnitSphere),
    "Perceptron": make_layer_case(
        lambda: layers.Perceptron(7), lambda: reference_layers.Perceptron(5, 7)
    ),
    "Perceptron-wide-kan": make_layer_case(
        lambda: layers.Perceptron(32, None, KAN), lambda: reference_layers.Perceptron(5, 32, JACOBI)
    ),
    "PooledPerceptron": make_layer_case(
        lambda: layers.PooledPerceptron(9),
        lambda: nn.Sequential(reference_layers.Perceptron(5, 9), reference_layers.MaxPool()),
    ),
    "PooledPerceptron-pooled-statistics": make_layer_case(
        lambda: layers.PooledPerceptron(9, None, KAN, pooled_statistics=True),
        lambda: NormAfterPooling(5, 9, JACOBI),
    ),
    "EdgeConvFTL": make_layer_case(
        lambda: layers.EdgeConvFTL((8, 6), k=5),
        lambda: nn.Sequential(reference_layers.EdgeConv((5, 8, 6), k=5), LastOutput()),
    ),
    "SpatialTransformer": make_layer_case(
        lambda: layers.SpatialTransformer(
            3, vectors=2, orthogonality=0.1, widths=TRANSFORMER_WIDTHS, damped=True
        ),
        lambda: reference_layers.SpatialTransformer(3, 2, 0.1, TRANSFORMER_WIDTHS, gain=1 / 12),
        channels=8,
    ),
    "pointnet-kan": make_model_case(
        "pointnet-kan",
        lambda: reference_models.pointnet_kan(5, 24, JACOBI, channels=6),
        channels=6,
        width=24,
        normals=True,
        **KAN,
    ),
    "dft-net": make_model_case(
        "dft-net",
        lambda: reference_models.dft_net(5, k=3, width=32, dropout=0),
        k=3,
        width=32,
        dropout=0,
    ),
    "edge-kan": make_model_case(
        "edge-kan",
        lambda: reference_edge_kan.Classifier(5, 16, (8, 12), **SMALL_HEAD, channels=4),
        channels=4,
        centres=16,
        widths=(8, 12),
        **SMALL_HEAD,
        extra_channels=1,
    ),
    "edge-kan-parts": make_segmenter_case(
        "edge-kan",
        lambda: reference_edge_kan.Segmenter(5, PART_COUNTS, 8, (8, 12), 16),
        centres=8,
        widths=(8, 12),
        width=16,
    ),
    "edge-kan-scene": Case(
        lambda: models.build("edge-kan", 5, "semantic", None, widths=(6, 8), k=4),
        lambda: reference_edge_kan_scene.Segmenter(5, (9, 37, 22), (6, 8)),
        is_scene=True,
    ),
    "PatchTransformer": make_layer_case(
        lambda: layers.PatchTransformer(6, k=4, radius=1.0),
        lambda: reference_layers.PatchTransformer(6, 4, 1.0),
    ),
    "pointnet-kan-mlp": make_model_case(
        "pointnet-kan",
        lambda: reference_models.pointnet_kan(5, 24, mlp=True, dropout=0),
        width=24,
        head="mlp",
        dropout=0,
    ),
    "pointnet-kan-parts": make_segmenter_case(
        "pointnet-kan",
        lambda: reference_models.pointnet_kan_parts(5, PART_COUNTS, KAN_WIDTHS),
        widths=KAN_WIDTHS,
    ),
    "pointnet-kan-parts-mlp-no-category": make_segmenter_case(
        "pointnet-kan",
        lambda: reference_models.pointnet_kan_parts(5, (), KAN_WIDTHS, mlp=True),
        part_counts=None,
        widths=KAN_WIDTHS,
        head="mlp",
    ),
    "dft-net-parts-with-every-extension": make_segmenter_case(
        "dft-net",
        lambda: reference_models.dft_net_parts(
            5, PART_COUNTS, 3, **SMALL_HEAD, channels=7, normals=True, radius=0.4, patches=True
        ),
        channels=7,
        k=3,
        **SMALL_HEAD,
        normals=True,
        extra_channels=1,
        radius=0.4,
        patch_transformer=True,
    ),
    "pointnet": make_model_case(
        "pointnet", lambda: reference_models.pointnet(5, **SMALL_HEAD), **SMALL_HEAD
    ),
    "pointnet-deep-kan": make_model_case(
        "pointnet",
        lambda: reference_models.pointnet(5, **SMALL_HEAD, jacobi=(2, 1, 1)),
        **SMALL_HEAD,
        kan=True,
    ),
    "pointnet-parts-no-transformers": make_segmenter_case(
        "pointnet",
        lambda: reference_models.pointnet_parts(5, PART_COUNTS, **SMALL_HEAD, transformers=False),
        **SMALL_HEAD,
        transformers=False,
    ),
    "dgcnn": make_model_case(
        "dgcnn", lambda: reference_models.dgcnn(5, 3, **SMALL_HEAD), k=3, **SMALL_HEAD
    ),
    "dgcnn-parts": make_segmenter_case(
        "dgcnn",
        lambda: reference_models.dgcnn_parts(5, PART_COUNTS, 3, **SMALL_HEAD),
        k=3,
        **SMALL_HEAD,
    ),
}
