"""Plots of shapes, with y up."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..transforms.geometry import make_yaw_matrices
from ..utils.filesystem import PathLike
from .canvas import create_figure

YAWS = (-0.6, 2.0)  # of the two views, which see opposite sides
PITCH = 0.35
DEFAULT_COLOUR = (150, 160, 175)
SALIENT_COLOUR = (225, 60, 40)
MAX_BARS = 10
# matplotlib's "tab10", without its import, which would delay a command that writes a PLY file.
PALETTE = (
    *("1f77b4", "ff7f0e", "2ca02c", "d62728", "9467bd"),
    *("8c564b", "e377c2", "7f7f7f", "bcbd22", "17becf"),
)


def get_part_colours(count: int) -> np.ndarray:
    """Return `count` distinct RGB colours, as uint8 `(count, 3)`."""
    if count <= len(PALETTE):
        return np.array([list(bytes.fromhex(colour)) for colour in PALETTE[:count]], np.uint8)
    from matplotlib import colormaps

    colours = colormaps["turbo"].resampled(count)(range(count))
    return (255 * colours[:, :3]).round().astype(np.uint8)


def _draw_views(panels: Sequence[Any], xyz: np.ndarray, colours: np.ndarray) -> None:
    """Near points are drawn last and darkest, which shows depth."""
    xyz = xyz - (xyz.min(axis=0) + xyz.max(axis=0)) / 2
    xyz = xyz / (np.linalg.norm(xyz, axis=1).max() or 1)
    cos, sin = np.cos(PITCH), np.sin(PITCH)
    for axes, yaw in zip(panels, YAWS, strict=True):
        projected = (
            xyz @ make_yaw_matrices(yaw) @ np.array([[1, 0, 0], [0, cos, sin], [0, -sin, cos]])
        )
        order = projected[:, 2].argsort()
        fade = 0.25 * (1 - projected[order, 2:])
        shades = (colours[order] / 255 * (1 - fade) + fade).clip(0, 1)
        size = np.clip(14_000 / len(xyz), 3, 14)
        axes.scatter(*projected[order, :2].T, c=shades, s=size, linewidths=0, rasterized=True)
        axes.set(xlim=(-1, 1), ylim=(-1, 1), aspect="equal")
        axes.axis("off")


def add_legend(figure: Any, names: Sequence[str], colours: Any, **layout: Any) -> None:
    """Add a legend of `names` and their RGB `colours`, from 0 to 255, to `figure`."""
    from matplotlib.lines import Line2D

    handles = [Line2D([], [], marker="o", linestyle="", color=np.divide(c, 255)) for c in colours]
    figure.legend(handles, names, frameon=False, **layout)


def plot_prediction(
    xyz: np.ndarray,
    is_salient: np.ndarray,
    top: Sequence[tuple[str, float]],
    title: str,
    path: PathLike,
) -> None:
    """Plot a shape with its salient points, beside its most probable classes.

    Args:
        xyz: `(points, 3)`.
        is_salient: A boolean mask `(points,)`.
        top: The names and probabilities of the classes.
        title: The title of the figure.
        path: The file to write.
    """
    classes, probabilities = zip(*top[:MAX_BARS], strict=True)
    with create_figure(path, 9, 3.6, [title, *classes]) as (figure, (title, *names)):
        *views, chart = figure.subplots(1, 3, width_ratios=(1, 1, 0.7))
        _draw_views(views, xyz, np.where(is_salient[:, None], SALIENT_COLOUR, DEFAULT_COLOUR))
        bars = chart.barh(
            range(len(names)), probabilities, color=np.divide(DEFAULT_COLOUR, 255), height=0.6
        )
        chart.bar_label(bars, [f" {value:.1%}" for value in probabilities])
        chart.set_yticks(range(len(names)), names)
        chart.set(xlim=(0, 1.35), xticks=[], ylim=(len(names) / 2 + 4.5, len(names) / 2 - 5.5))
        chart.tick_params(length=0)
        chart.spines[:].set_visible(False)
        add_legend(
            figure, ["points that decided the answer"], [SALIENT_COLOUR], loc="outside lower left"
        )
        figure.suptitle(title)


def plot_parts(
    xyz: np.ndarray, labels: np.ndarray, names: Sequence[str], title: str, path: PathLike
) -> None:
    """Plot a shape coloured by part, with a legend of the parts that occur.

    Args:
        xyz: `(points, 3)`.
        labels: `(points,)` indices into `names`.
        names: The names of the parts.
        title: The title of the figure.
        path: The file to write.
    """
    colours = get_part_colours(len(names))
    present = np.unique(labels)
    with create_figure(path, 9, 4.2, [title, *names]) as (figure, (title, *names)):
        _draw_views(figure.subplots(1, 2), xyz, colours[labels])
        layout = {"loc": "outside right center", "ncols": math.ceil(len(present) / 16)}
        add_legend(figure, [names[label] for label in present], colours[present], **layout)
        figure.suptitle(title)
