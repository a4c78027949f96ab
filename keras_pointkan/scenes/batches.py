"""Training batches of scene crops, as padded pyramids of fixed sizes."""

import dataclasses
import itertools
import math
from collections.abc import Iterator

import numpy as np

from ..transforms.batch import IGNORED_LABEL
from ..utils.concurrency import map_ordered
from .classes import ClassMap
from .crops import CropSampler
from .pyramid import (
    LEVEL_RATIO,
    POINT_FEATURES,
    Inputs,
    Level,
    build_inputs,
    get_input_specs,
    iter_levels,
    pad_inputs,
)

SCORED_POINTS_PER_VOXEL = 1.5  # the loss takes a sample of a crop's points
SIZING_CROP_COUNT = 32
SIZING_QUANTILE = 0.8
MAX_CROPS_PER_ROW = 8
MIN_FILL = 0.7  # a row with a smaller fraction of its voxels gets another crop


@dataclasses.dataclass
class SceneBatches:
    """The trainer's `BatchSource` for scenes. Each row holds one crop, or several small ones.

    Attributes:
        sampler: Draws the crops.
        classes: Gives the targets.
        level_count: The number of levels of the network.
        k: Its number of neighbours.
        batch_size: The number of rows per batch.
        steps_per_epoch: The number of batches per epoch.
        seed: With the epoch, determines the batches.
        sizes: The padded number of scored points in a row, and then of voxels in each level.
    """

    sampler: CropSampler
    classes: ClassMap
    level_count: int
    k: int
    batch_size: int
    steps_per_epoch: int
    seed: int
    sizes: list[int] = dataclasses.field(init=False)

    def __post_init__(self) -> None:
        voxels = self.sampler.options.voxels
        rng = np.random.default_rng(self.seed)
        crops = (self._sample_crops(rng)["xyz"] for _ in range(SIZING_CROP_COUNT))
        counts = np.array([[len(level.groups) for level in self._iter_levels(c)] for c in crops])
        ratios = np.quantile(counts / counts[:, :1], SIZING_QUANTILE, axis=0)
        ratios[2:] *= 1.2  # these levels are cheap, so they should seldom limit a crop
        self.sizes = [math.ceil(voxels * ratio) for ratio in (SCORED_POINTS_PER_VOXEL, *ratios)]

    def _iter_levels(self, xyz: np.ndarray) -> Iterator[Level]:
        return iter_levels(xyz, self.sampler.options.voxel_size, self.level_count)

    def _sample_crops(self, rng: np.random.Generator) -> np.ndarray:
        """Return crops side by side, each sorted by the distance from its centre."""
        options = self.sampler.options
        # No neighbourhood and no terrain filter spans this gap.
        gap = options.voxel_size * max(80, 4 * LEVEL_RATIO ** (self.level_count - 1))
        crops: list[np.ndarray] = []
        missing = options.voxels
        edge = 0.0
        while len(crops) < MAX_CROPS_PER_ROW and missing > (1 - MIN_FILL) * options.voxels:
            crop = self.sampler.sample(rng, round(1.1 * missing))
            squares = np.einsum("ni,ni->n", crop["xyz"][:, :2], crop["xyz"][:, :2])
            crop = crop.take(np.argsort(squares))
            radius = math.sqrt(squares.max())
            crop["xyz"] += rng.uniform(0, gap / 4, 3) + np.array([edge + radius, 0, 0])
            edge += 2 * radius + 1.25 * gap
            crops.append(crop)
            missing -= len(next(self._iter_levels(crop["xyz"])).groups)
        return np.concatenate(crops)

    def _count_fitting_points(self, xyz: np.ndarray) -> int:
        """Estimate how many leading rows of `xyz` fit `sizes`. It is exact if they all do."""
        limit = len(xyz)
        first_rows = np.arange(len(xyz))
        for level, size in zip(self._iter_levels(xyz), self.sizes[1:], strict=True):
            first_rows = np.minimum.reduceat(first_rows[level.groups.order], level.groups.starts)
            if len(first_rows) > size:
                # The margin allows for centroids that the cut moves into other voxels.
                rank = max(1, math.floor(0.99 * size) - 1)
                limit = min(limit, int(np.partition(first_rows, rank)[rank]))
        return limit

    def make_row(self, rng: np.random.Generator) -> Inputs:
        """Return the padded inputs and the `targets` of one row."""
        points = self._sample_crops(rng)
        while (count := self._count_fitting_points(points["xyz"])) < len(points):
            points = points[:count]
        voxel_size = self.sampler.options.voxel_size
        inputs = build_inputs(
            points["xyz"], points["returns"], voxel_size, self.level_count, self.k
        )
        labels = self.classes.encode(points["code"])
        labelled = np.flatnonzero(labels != IGNORED_LABEL)
        rows = np.resize(rng.permutation(labelled) if len(labelled) else [0], self.sizes[0])
        for name in POINT_FEATURES, "parents_0":
            inputs[name] = inputs[name].take(rows, axis=0)
        padded = pad_inputs(inputs, get_input_specs(self.level_count, self.k), self.sizes)
        return padded | {"targets": labels[rows].astype(np.int32)}

    def iter_batches(self, epoch: int) -> Iterator[Inputs]:
        """Yield the batches of `epoch`, which threads prepare ahead."""
        indices = range(self.steps_per_epoch * self.batch_size)
        generators = (np.random.default_rng([self.seed, epoch, index]) for index in indices)
        futures = map_ordered(self.make_row, generators)
        for _ in range(self.steps_per_epoch):
            rows = [future.result() for future in itertools.islice(futures, self.batch_size)]
            yield {name: np.stack([row[name] for row in rows]) for name in rows[0]}
