"""EdgeKAN for scenes: its blocks on a voxel pyramid, as an encoder and a decoder."""

from collections.abc import Mapping

import keras

from ..layers.normalization import BatchNorm
from ..layers.voxel_graph import EdgeMax, GatherParents, MaxOverChildren, VoxelPerceptron
from ..ops.backend import Tensor
from ..scenes.pyramid import POINT_FEATURES
from ..zoo.settings import EdgeKANSceneSettings
from .blocks import apply_head

POINT_WIDTH = 32  # channels per point in the head


def _add(*tensors: Tensor) -> Tensor:
    return keras.layers.Add()(list(tensors))


def _apply_kan(x: Tensor, width: int) -> Tensor:
    return VoxelPerceptron(width, None, {"degree": 2, "alpha": -0.5, "beta": -0.5})(x)


def _apply_block(x: Tensor, inputs: Mapping[str, Tensor], level: int) -> Tensor:
    """Apply a residual edge layer and a residual KAN to the features `x` of `level`."""
    width = x.shape[-1]
    x = _add(x, EdgeMax(width)(x, inputs[f"positions_{level}"], inputs[f"neighbors_{level}"]))
    return _add(x, _apply_kan(VoxelPerceptron(width, None)(x), width))


def build_segmenter(
    inputs: Mapping[str, Tensor], num_classes: int, settings: EdgeKANSceneSettings
) -> Tensor:
    """Return logits `(batch, points, num_classes)` for the inputs of `scenes.get_input_specs`."""
    levels: list[Tensor] = []
    for level, width in enumerate(settings.widths):
        x = _apply_kan(BatchNorm()(inputs[f"features_{level}"]), width)
        if level:
            pooled = MaxOverChildren()(levels[-1], inputs[f"children_{level}"])
            x = _add(x, VoxelPerceptron(width, None)(pooled))
        # The two finest levels have most of the voxels, so they get no block and one block.
        for _ in range(settings.blocks if level > 1 else level):
            x = _apply_block(x, inputs, level)
        levels.append(x)
    for level, skip in reversed(list(enumerate(levels[:-1]))):
        projected = VoxelPerceptron(skip.shape[-1], None)(x)
        x = _add(skip, GatherParents()(projected, inputs[f"parents_{level + 1}"]))
        x = _apply_block(x, inputs, level)
    x = GatherParents()(VoxelPerceptron(POINT_WIDTH, None)(x), inputs["parents_0"])
    x = _add(x, keras.layers.Dense(POINT_WIDTH, use_bias=False)(inputs[POINT_FEATURES]))
    return apply_head(keras.layers.ReLU()(x), (), 0, num_classes)
