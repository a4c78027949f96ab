"""Random crops of training tiles, and their augmentation."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from . import synthesis
from .classes import BUILDING, ClassMap
from .grid import group_points
from .store import Tile
from .synthesis import sample_log_uniform

ANCHORS_PER_CLASS = 512  # in each tile
MAX_POINTS_PER_VOXEL = 8  # denser tiles are thinned, which changes few voxels
MIN_KEPT_FRACTION = 0.5  # without `min_density`
OCCUPANCY_SAMPLE_SIZE = 50_000
THINNING_RATE = 0.6
HIDDEN_RETURNS_RATE = 0.35
DONOR_RADIUS = 25.0  # metres


@dataclasses.dataclass(frozen=True)
class CropOptions:
    """The size and the augmentation of crops. `docs/scene-training.md` describes them."""

    voxel_size: float
    voxels: int
    stretch: float = 0.0
    jitter: float = 0.0
    min_density: float | None = None
    synthesis: float = 0.0


@dataclasses.dataclass(frozen=True)
class _Stratum:
    """The points of one class in one tile: their number, and the xy of a sample."""

    tile: Tile
    label: int
    count: int
    anchors: np.ndarray


def _list_strata(tile: Tile, classes: ClassMap) -> list[_Stratum]:
    counts = classes.count(tile.code_counts)
    anchors: dict[int, list[np.ndarray]] = {i: [] for i, count in enumerate(counts) if count}
    for chunk in tile.iter_chunks():
        points = chunk.read()
        labels = classes.encode(points["code"])
        for label, samples in anchors.items():
            stride = math.ceil(counts[label] / ANCHORS_PER_CLASS)
            samples.append(points["xyz"][np.flatnonzero(labels == label)[::stride], :2])
    return [_Stratum(tile, i, counts[i], np.concatenate(found)) for i, found in anchors.items()]


class CropSampler:
    """Draws vertical cylinders from `tiles`, with rare classes at their centres more often.

    A class in a tile is chosen in proportion to the square root of its number of points.
    """

    def __init__(self, tiles: Sequence[Tile], classes: ClassMap, options: CropOptions) -> None:
        self.options = options
        self._strata = [stratum for tile in tiles for stratum in _list_strata(tile, classes)]
        building = classes.indices.get(BUILDING)
        self._donors = [stratum for stratum in self._strata if stratum.label == building]
        self._points_per_voxel = {}
        for tile in tiles:
            xyz = tile.read_sample(OCCUPANCY_SAMPLE_SIZE)
            self._points_per_voxel[tile] = len(xyz) / len(group_points(xyz, options.voxel_size))

    @property
    def voxel_count(self) -> float:
        """An estimate of the number of occupied voxels in all tiles."""
        return sum(tile.point_count / count for tile, count in self._points_per_voxel.items())

    def sample(self, rng: np.random.Generator, voxel_count: int) -> np.ndarray:
        """Return an augmented crop of about `voxel_count` voxels or fewer, centred on x = y = 0."""
        options = self.options
        tile, centre = _choose_anchor(self._strata, rng)
        occupancy = self._points_per_voxel[tile]
        fraction = min(1, MAX_POINTS_PER_VOXEL / occupancy)
        if rng.random() < THINNING_RATE:
            lowest = options.min_density / tile.density if options.min_density else None
            lowest = min(fraction, lowest or MIN_KEPT_FRACTION * fraction)
            fraction = sample_log_uniform(rng, lowest, fraction)
        count = round(voxel_count * (1 / fraction + occupancy - 1))
        points = _read_crop(tile, centre, count, 2 * math.sqrt(voxel_count) * options.voxel_size)
        is_kept = rng.random(len(points)) < fraction
        hides_returns = rng.random() < HIDDEN_RETURNS_RATE
        if hides_returns and rng.random() < 0.5:  # many files hold last returns only
            is_kept &= points["returns"][:, 0] >= points["returns"][:, 1]
        points = points.compress(is_kept) if is_kept.any() else points
        if rng.random() < options.synthesis:
            points = self._synthesize(points, tile.density * fraction, rng)
        if hides_returns:
            points["returns"] = 0
        xyz = points["xyz"]
        xyz[:, :2] = synthesis.rotate_randomly(xyz[:, :2] * (rng.choice([-1, 1]), 1), rng).T
        xyz *= 1 + rng.uniform(-options.stretch, options.stretch, 2)[[0, 0, 1]]
        # Sparse scans without return numbers tend to be older, and noisier.
        if options.jitter and rng.random() < (0.7 if hides_returns else 0.1):
            spacing = min(1, (tile.density * fraction) ** -0.5 / options.voxel_size)
            xyz[:, 2] += rng.normal(0, options.jitter * spacing * rng.random(), len(xyz))
        return points

    def _synthesize(
        self, points: np.ndarray, density: float, rng: np.random.Generator
    ) -> np.ndarray:
        donors = [stratum for stratum in self._donors if stratum.tile.density >= density]
        if donors and rng.random() < 0.4:
            tile, centre = _choose_anchor(donors, rng)
            donor = _read_crop(tile, centre, 30_000, DONOR_RADIUS)
            points = synthesis.paste_buildings(points, donor, density / tile.density, rng)
        if self._donors and rng.random() < 0.5:
            for _ in range(rng.integers(1, 4)):
                points = synthesis.add_building(points, rng)
        if rng.random() < 0.7:
            synthesis.add_relief(points, rng)
        return synthesis.add_low_outliers(points, rng) if rng.random() < 0.4 else points


def _choose_anchor(strata: list[_Stratum], rng: np.random.Generator) -> tuple[Tile, np.ndarray]:
    weights = np.sqrt([stratum.count for stratum in strata])
    stratum = strata[rng.choice(len(strata), p=weights / weights.sum())]
    return stratum.tile, rng.choice(stratum.anchors)


def _read_crop(tile: Tile, centre: np.ndarray, count: int, max_radius: float) -> np.ndarray:
    points = tile.read_nearest(centre, count, max_radius)
    points["xyz"][:, :2] -= centre
    return points
