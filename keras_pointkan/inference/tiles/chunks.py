"""Partitioning the plan of a scene into rectangles that fit in memory together with their halo."""

import dataclasses
import functools
import math
from collections.abc import Iterator

import numpy as np

# The peak memory of labelling a chunk in ONNX Runtime, as measured: that of the pyramid, plus that
# of the network's larger stage. A voxel's is for `REFERENCE_WIDTH` channels at the finest level.
PYRAMID_BYTES = np.array([250, 450])  # per point and per voxel
NETWORK_BYTES = np.array([430, 1000])  # per point of the core and per voxel
REFERENCE_WIDTH = 32
TARGET_FILL = 0.92  # of the budget, on average, so that few chunks need a second split
# The outer part of a halo acts through its voxels, so a dense one is thinned to this many points
# per voxel. Otherwise, the halo would leave a dense chunk no memory for its core.
OUTER_POINTS_PER_VOXEL = 16
INNER_HALO_FRACTION = 0.35
MIN_PARALLEL_FILL = 0.1  # of the budget: a smaller scene takes less time than starting a thread
MAX_PARALLEL_LOAD = 0.8  # of a scene's load, in each of its halves
EXTENT_QUANTILES = (0.01, 0.99)


@dataclasses.dataclass(frozen=True)
class LoadSample:
    """A weighted sample of a scene, from which the memory of a chunk is estimated.

    Attributes:
        xy: `(2, samples)` positions in metres.
        weights: `(2, samples)`: the numbers of points and of voxels that each sample represents.
    """

    xy: np.ndarray
    weights: np.ndarray

    def select(self, mask: np.ndarray) -> "LoadSample":
        """Return the samples where `mask` is true."""
        return LoadSample(self.xy.compress(mask, axis=1), self.weights.compress(mask, axis=1))


def estimate_load(point_count: float, core_count: float, voxel_count: float) -> float:
    """Return the bytes that labelling takes, for the result of `Chunk.count_elements`."""
    network = NETWORK_BYTES * (core_count, voxel_count)
    return float((PYRAMID_BYTES * (point_count, voxel_count)).sum() + network.max())


@dataclasses.dataclass(eq=False)
class Chunk:
    """A node of a k-d tree over x and y. The leaves are the chunks that are labelled.

    Attributes:
        lower, upper: The `(2,)` bounds of its core. The outer ones are infinite, and `upper` is
            exclusive, so every point is in the core of exactly one leaf.
        halo: The width of the context around its core, in metres.
        sample: The samples in its core and its halo.
        axis: The axis along which `children` divide it.
        children: The lower and the upper part, or none.
    """

    lower: np.ndarray
    upper: np.ndarray
    halo: float
    sample: LoadSample
    axis: int = 0
    children: tuple["Chunk", ...] = ()

    def contains(self, x: np.ndarray, y: np.ndarray, margin: float = 0) -> np.ndarray:
        """Return a mask of the positions that are in the core, or within `margin` of it."""
        lower, upper = self.lower - margin, self.upper + margin
        return (x >= lower[0]) & (x < upper[0]) & (y >= lower[1]) & (y < upper[1])

    def is_near(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return a mask of the positions that are in the core or the inner part of the halo."""
        return self.contains(x, y, INNER_HALO_FRACTION * self.halo)

    @functools.cached_property
    def outer_fraction(self) -> float:
        """The fraction of the points in the outer part of the halo that the network sees."""
        point_count, voxel_count = self.sample.weights.sum(axis=1)
        return min(1, OUTER_POINTS_PER_VOXEL * voxel_count / point_count) if point_count else 1

    def count_elements(self) -> tuple[float, float, float]:
        """Return the estimated numbers of points seen, of points in the core, and of voxels."""
        points, voxels = self.sample.weights
        near_count = points.compress(self.is_near(*self.sample.xy)).sum()
        seen_count = near_count + self.outer_fraction * (points.sum() - near_count)
        return seen_count, points.compress(self.contains(*self.sample.xy)).sum(), voxels.sum()

    @functools.cached_property
    def load(self) -> float:
        """The estimated memory of labelling it, in bytes."""
        return estimate_load(*self.count_elements())

    def iter_leaves(self) -> Iterator["Chunk"]:
        """Yield the leaves of this subtree."""
        if not self.children:
            yield self
        for child in self.children:
            yield from child.iter_leaves()

    def route(
        self, xy: np.ndarray, indices: np.ndarray | None = None
    ) -> Iterator[tuple["Chunk", np.ndarray]]:
        """Yield each leaf with the indices of the columns of `xy` `(2, n)` in its core or halo."""
        indices = np.arange(xy.shape[1]) if indices is None else indices
        if not self.children:
            yield self, indices
            return
        masks = self._mask_sides(xy[self.axis].take(indices), self.children[1].lower)
        for child, mask in zip(self.children, masks, strict=True):
            if mask.any():
                yield from child.route(xy, indices.compress(mask))

    def _mask_sides(self, values: np.ndarray, border: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return values <= border[self.axis] + self.halo, values >= border[self.axis] - self.halo

    def split(self, count: int) -> None:
        """Replace the children by `count` nearly square leaves of equal load, or by fewer."""
        self.children = ()
        if count < 2 or not (core := self.sample.select(self.contains(*self.sample.xy))).xy.size:
            return
        extents = np.diff(np.quantile(core.xy, EXTENT_QUANTILES, axis=1), axis=0)[0]
        if extents.max() < self.halo:  # a dense spot may have a sparse surrounding
            extents = np.ptp(core.xy, axis=1)
        if extents.max() < self.halo:  # splitting would save little memory
            return
        self.axis = int(extents.argmax())
        strips = max(2, round(math.sqrt(count * extents.max() / max(extents.min(), self.halo))))
        strips = min(strips, count)
        lower_count = round(count * (strips // 2) / strips)
        values = core.xy[self.axis]
        weights = ((PYRAMID_BYTES + NETWORK_BYTES)[:, None] * core.weights).sum(axis=0)
        border = np.quantile(values, lower_count / count, weights=weights, method="inverted_cdf")
        upper, lower = self.upper.copy(), self.lower.copy()
        upper[self.axis] = lower[self.axis] = np.clip(
            border, values.min() + self.halo / 2, values.max() - self.halo / 2
        )
        below, above = self._mask_sides(self.sample.xy[self.axis], lower)
        self.children = (
            Chunk(self.lower, upper, self.halo, self.sample.select(below)),
            Chunk(lower, self.upper, self.halo, self.sample.select(above)),
        )
        self.children[0].split(lower_count)
        self.children[1].split(count - lower_count)


def plan_chunks(sample: LoadSample, halo: float, budget: float) -> Chunk:
    """Return a tree whose leaves have a load of at most `budget`, unless they are too dense.

    The plan depends only on the scene, so the labels do not depend on the number of threads.

    Args:
        sample: A sample of the whole scene.
        halo: The width of the context around a core, in metres.
        budget: The bytes that labelling one chunk may take.
    """
    root = Chunk(np.full(2, -np.inf), np.full(2, np.inf), halo, sample)
    if root.load > budget:
        _subdivide(root, budget)
    elif root.load > MIN_PARALLEL_FILL * budget:
        root.split(2)
        if any(leaf.load > MAX_PARALLEL_LOAD * root.load for leaf in root.children):
            root.children = ()
    return root


def _subdivide(root: Chunk, budget: float) -> None:
    pending = [root]
    while pending:
        chunk = pending.pop()
        count = leaf_count = 0
        load = chunk.load
        # Each split adds halo, so the count is raised until the total load fits.
        while count == leaf_count and load > count * TARGET_FILL * budget:
            count = 2 * math.ceil(load / (2 * TARGET_FILL * budget))  # even, for two threads
            chunk.split(count)
            leaves = list(chunk.iter_leaves())
            leaf_count = len(leaves)
            load = sum(leaf.load for leaf in leaves)
        if chunk.children:
            pending += [leaf for leaf in leaves if leaf.load > budget]
