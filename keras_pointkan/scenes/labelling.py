"""Running a scene model on points that fit in memory."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from ..utils.errors import PointKANError
from .pyramid import (
    LEVEL_RATIO,
    Inputs,
    InputSpec,
    build_inputs,
    count_elements,
    get_input_specs,
    pad_inputs,
)
from .terrain import COLUMN_SIZE, REACH

if TYPE_CHECKING:
    from ..zoo.model_card import ModelCard

HALO_VOXELS = 2.5  # of the coarsest level
MIN_PADDED_SIZE = 256


def get_model_input_specs(card: "ModelCard") -> dict[str, InputSpec]:
    """Return the inputs, by name, of the scene model of `card`."""
    return get_input_specs(len(card.settings["widths"]), card.settings["k"])


def _get_voxel_size(card: "ModelCard") -> float:
    if card.scene is None:
        raise PointKANError(
            "This model's card has no `scene` section, which gives the voxel size. Train the model "
            "on tiles first, or set `card.scene`."
        )
    return card.scene["voxel_size"]


def get_halo(card: "ModelCard") -> float:
    """Return the context in metres that a chunk needs, so that under 0.1% of its labels change."""
    coarsest = LEVEL_RATIO ** (len(card.settings["widths"]) - 1)
    return _get_voxel_size(card) * max(HALO_VOXELS * coarsest, (REACH + 1) * COLUMN_SIZE)


def make_inputs(
    card: "ModelCard", xyz: np.ndarray, returns: np.ndarray | None = None, pad: bool = False
) -> Inputs:
    """Compute the named inputs of a scene model, or of its export, for one scene.

    Args:
        card: The card of the model.
        xyz: `(n, 3)` coordinates in metres, with z up.
        returns: `(n, 2)` return numbers and numbers of returns, if known.
        pad: Round each size up to a power of two, for a runtime that compiles each shape. The
            first `n` rows of the output are then those of `xyz`.

    Returns:
        Arrays with a batch axis of size 1.

    Raises:
        PointKANError: If a shape is wrong, a coordinate is not finite, or the model is untrained.
    """
    xyz = np.asarray(xyz)
    if xyz.ndim != 2 or xyz.shape[1] != 3 or not len(xyz):
        raise PointKANError(f"`xyz` must have shape (n, 3) with n > 0. Received: {xyz.shape}.")
    if not np.isfinite(xyz).all():
        raise PointKANError("`xyz` holds a NaN or an infinity. Drop those points first.")
    if returns is not None and (returns := np.asarray(returns)).shape != (len(xyz), 2):
        raise PointKANError(f"`returns` must have shape {len(xyz), 2}. Received: {returns.shape}.")
    level_count = len(card.settings["widths"])
    inputs = build_inputs(xyz, returns, _get_voxel_size(card), level_count, card.settings["k"])
    if pad:
        specs = get_model_input_specs(card)
        counts = count_elements(inputs, specs)
        sizes = [max(MIN_PADDED_SIZE, 2 ** math.ceil(math.log2(count))) for count in counts]
        inputs = pad_inputs(inputs, specs, sizes)
    return {name: array[None] for name, array in inputs.items()}


def compute_probabilities(
    run: Callable[[Inputs], np.ndarray],
    card: "ModelCard",
    xyz: np.ndarray,
    returns: np.ndarray | None = None,
    *,
    pad: bool = False,
) -> np.ndarray:
    """Return the class probabilities, float32 `(n, classes)`, of the points of one chunk.

    Args:
        run: Runs the network once, on the result of `make_inputs`.
        card: The card of the model.
        xyz: `(n, 3)` absolute coordinates in metres, with z up.
        returns: `(n, 2)` return numbers and numbers of returns, if known.
        pad: As for `make_inputs`.

    Raises:
        PointKANError: As for `make_inputs`, or if the output is NaN.
    """
    if not len(xyz):
        return np.empty((0, card.num_classes), np.float32)
    probabilities = np.asarray(run(make_inputs(card, xyz, returns, pad)), np.float32)[0, : len(xyz)]
    if np.isnan(probabilities.sum()):
        raise PointKANError("The model's output is NaN: its weights have diverged.")
    return probabilities
