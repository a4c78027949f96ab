"""The plot of a labelled scene: a plan, and a profile along a line across it."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..utils.filesystem import PathLike
from .canvas import create_figure
from .clouds import add_legend, get_part_colours

MAX_PIXELS = 900  # along the longer side of the plan
POINTS_PER_PIXEL = 2.5
PROFILE_PIXELS = 5  # the width of the profile's strip
MAX_PROFILE_POINTS = 100_000
OUTLIER_MARGIN = 0.2  # of the extent of the central 99% of the points
MAX_PLAN_WIDTH = 8  # inches
MAX_PLAN_HEIGHT = 5.5
CLASS_COLOURS = {
    "other": (140, 140, 150),
    "ground": (205, 175, 130),
    "vegetation": (60, 150, 70),
    "building": (210, 70, 55),
    "water": (60, 120, 210),
}


def get_class_colours(names: dict[int, str]) -> np.ndarray:
    """Return uint8 RGB `(classes, 3)`: conventional colours if all `names` have one."""
    if all(name.lower() in CLASS_COLOURS for name in names.values()):
        return np.array([CLASS_COLOURS[name.lower()] for name in names.values()], np.uint8)
    return get_part_colours(len(names))


class _Views:
    """Accumulates the highest point of each pixel, and the points near the plan's centre line."""

    def __init__(self, sample: np.ndarray, density: float) -> None:
        xy = sample[:, :2] if len(sample) else np.zeros((1, 2))
        lower, upper = np.quantile(xy, (0.005, 0.995), axis=0)
        margin = OUTLIER_MARGIN * (upper - lower)
        self.origin = np.maximum(xy.min(axis=0), lower - margin)
        extent = np.minimum(xy.max(axis=0), upper + margin) - self.origin
        self.pixel_size = max(
            math.sqrt(POINTS_PER_PIXEL / (density or 1)), extent.max() / MAX_PIXELS
        )
        self.shape = (extent // self.pixel_size).astype(int) + 1
        self.heights = np.full(self.shape.prod(), -np.inf)
        self.classes = np.zeros(self.shape.prod(), int)
        self.axis = int(extent.argmax())
        self.line = float(np.median(xy[:, 1 - self.axis]) - self.origin[1 - self.axis])
        self.profile = np.empty((0, 3))  # the distance, the height and the class

    def add(self, xyz: np.ndarray, classes: np.ndarray) -> None:
        xy = xyz[:, :2] - self.origin
        is_inside = ((xy >= 0) & (xy < self.shape * self.pixel_size)).all(axis=1)
        xy, z, classes = xy[is_inside], xyz[is_inside, 2], classes[is_inside]
        pixels = np.ravel_multi_index(
            tuple((xy / self.pixel_size).astype(int).T), tuple(self.shape), mode="clip"
        )
        np.maximum.at(self.heights, pixels, z)
        is_highest = z == self.heights[pixels]
        self.classes[pixels[is_highest]] = classes[is_highest]
        is_near = np.abs(xy[:, 1 - self.axis] - self.line) <= PROFILE_PIXELS * self.pixel_size / 2
        added = np.column_stack([xy[is_near, self.axis], z[is_near], classes[is_near]])
        self.profile = np.concatenate([self.profile, added])

    def render_plan(self, colours: np.ndarray) -> np.ndarray:
        """Return an RGBA image `(y, x, 4)`, lit from the north-west."""
        from scipy import ndimage

        is_empty = np.isinf(self.heights).reshape(self.shape)
        if is_empty.all():
            return np.zeros((*self.shape[::-1], 4))
        distances, nearest = ndimage.distance_transform_edt(is_empty, return_indices=True)
        heights = self.heights.reshape(self.shape)[tuple(nearest)]
        slope = (ndimage.sobel(heights, 0) - ndimage.sobel(heights, 1)) / (8 * self.pixel_size)
        shade = 0.95 + 0.25 * np.tanh(slope)
        rgb = colours[self.classes.reshape(self.shape)[tuple(nearest)]] / 255 * shade[..., None]
        return np.dstack([rgb.clip(0, 1), distances < 2]).swapaxes(0, 1)


def plot_scene(
    blocks: Iterable[tuple[np.ndarray, np.ndarray]],
    sample: np.ndarray,
    density: float,
    names: dict[int, str],
    title: str,
    path: PathLike,
) -> None:
    """Plot a scene from above and in profile, with a legend of the classes that occur.

    Args:
        blocks: The `(points, 3)` coordinates in metres and the labels of each part of the scene.
            A point with a negative label is not drawn.
        sample: A random subset of the coordinates, which sets the view.
        density: The points per square metre, which sets the resolution.
        names: The name of each label, in ascending order.
        title: The title of the figure.
        path: The file to write.
    """
    views = _Views(sample, density)
    counts = np.zeros(len(names), int)
    for xyz, labels in blocks:
        classes = np.searchsorted(list(names), labels[labels >= 0])
        views.add(xyz[labels >= 0], classes)
        counts += np.bincount(classes, minlength=len(names))
    colours = get_class_colours(names)
    present = np.flatnonzero(counts)
    width, depth = views.shape * views.pixel_size
    plan_height = float(np.clip(MAX_PLAN_WIDTH * depth / width, 1.5, MAX_PLAN_HEIGHT))
    plan_width = float(np.clip(plan_height * width / depth, 4.8, MAX_PLAN_WIDTH))
    texts = [title, *names.values()]
    size = plan_width + 0.8, plan_height + 3.1
    with create_figure(path, *size, texts) as (figure, (title, *shown)):
        plan, profile = figure.subplots(2, 1, height_ratios=(plan_height, 1.4))
        image = views.render_plan(colours)
        plan.imshow(image, origin="lower", extent=(0, width, 0, depth), interpolation="nearest")
        draw_line = plan.axvline if views.axis else plan.axhline
        draw_line(views.line, color="black", linestyle="--", linewidth=0.8)
        plan.set(xlabel="x (m)", ylabel="y (m)")
        _draw_profile(profile, views, colours)
        legend = [f"{shown[index]} {counts[index] / counts.sum():.1%}" for index in present]
        add_legend(
            figure,
            legend,
            colours[present],
            loc="outside lower center",
            ncols=4,
            columnspacing=1,
            handletextpad=0,
        )
        figure.suptitle(title)


def _draw_profile(axes: Any, views: _Views, colours: np.ndarray) -> None:
    distances, heights, classes = views.profile[:: len(views.profile) // MAX_PROFILE_POINTS + 1].T
    shades = colours[classes.astype(int)] / 255
    axes.scatter(distances, heights, c=shades, s=2, linewidths=0, rasterized=True)
    axes.set(xlabel=f"{'xy'[views.axis]} (m), along the dashed line", ylabel="z (m)")
    axes.set_xlim(0, views.shape[views.axis] * views.pixel_size)
