"""Plots of the one-dimensional functions that a KAN layer has learned."""

import math
import os
from typing import TYPE_CHECKING

import numpy as np

from .. import zoo
from ..utils.errors import PointKANError
from ..utils.filesystem import PathLike
from .canvas import check_path, create_figure

if TYPE_CHECKING:
    from ..models import PointCloudModel

MAX_INPUTS = 12
MAX_UNITS = 6
COLUMN_COUNT = 4


def kan_functions(model: "PointCloudModel | PathLike", path: PathLike, layer: int = 1) -> int:
    """Plot the functions of a KAN layer.

    Each panel is one input, with its contributions to the units where they vary the most.

    Args:
        model: A Keras model, or a name for `zoo.load`.
        path: A PNG, SVG or PDF file to write.
        layer: The number of the KAN layer, from 1.

    Returns:
        The number of KAN layers in the model.

    Raises:
        PointKANError: If the model has no such layer, or `path` has another suffix.
    """
    check_path(path)
    model = zoo.load(model) if isinstance(model, str | os.PathLike) else model
    kans = model.get_kan_layers()
    if not kans:
        raise PointKANError(f"This {model.card.architecture} model has no KAN layers.")
    if not 1 <= layer <= len(kans):
        raise PointKANError(f"The model's KAN layers are 1 to {len(kans)}, not {layer}.")
    kan = kans[layer - 1]
    kernel = kan.kernel.numpy()
    x = np.linspace(-2.5, 2.5, 101)
    basis = kan.evaluate_basis(x)
    variances = np.einsum("niu,nm,miu->iu", kernel, np.cov(basis), kernel)
    inputs = np.sort(np.argsort(-variances.sum(axis=1))[:MAX_INPUTS])
    grid = math.ceil(len(inputs) / COLUMN_COUNT), min(len(inputs), COLUMN_COUNT)
    with create_figure(path, 10, 0.8 + 2.2 * grid[0]) as (figure, _):
        for panel, row in enumerate(inputs, 1):
            axes = figure.add_subplot(*grid, panel)
            units = np.argsort(-variances[row])[:MAX_UNITS]
            axes.plot(x, basis.T @ kernel[:, row, units])
            axes.set_title(f"input {row}", size=10)
            axes.tick_params(labelsize=8)
            axes.grid(alpha=0.3)
        figure.suptitle(
            f"{model.card.architecture}, KAN layer {layer} of {len(kans)}: "
            f"{kernel.shape[1]:,} inputs, {kan.units:,} units, degree {kan.degree}"
        )
        figure.supxlabel("value of the input", size=10)
        figure.supylabel("added to a unit", size=10)
    return len(kans)
