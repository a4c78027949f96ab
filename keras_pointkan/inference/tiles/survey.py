"""The first pass over a scene, which stores its points and samples them for the chunk plan."""

import dataclasses
import math

import numpy as np

from ... import scenes
from ...io.point_cloud import NOISE_CLASSES
from ...progress import Progress
from ...utils.concurrency import prefetch
from ...zoo.model_card import ModelCard
from .chunks import REFERENCE_WIDTH, LoadSample
from .source import SceneSource
from .spool import POINT, PointSpool

RANK_COUNT = 65535  # a random rank is below this, and a withheld point's equals it
SAMPLE_SIZE = 50_000
MIN_SAMPLE_FRACTION = 1 / 256
HASH_MULTIPLIERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9], np.uint64)


@dataclasses.dataclass
class Survey:
    """What the first pass has found.

    Attributes:
        sample: `(samples, 3)`, a uniform random subset of the points that the network sees.
        sample_fraction: The probability that a point, or a voxel, is sampled.
        voxels: `(samples, 2)`, the x and y of a uniform random subset of the occupied voxels.
    """

    sample: np.ndarray
    sample_fraction: float
    voxels: np.ndarray

    @property
    def density(self) -> float:
        """The points per square metre."""
        return scenes.estimate_density(self.sample) / self.sample_fraction

    def make_load_sample(self, width: int) -> LoadSample:
        """Return the sample for a model with `width` channels. Its voxels count more if wider."""
        xy = np.concatenate([self.sample[:, :2], self.voxels]).T.copy()
        weights = np.zeros_like(xy)
        weights[0, : len(self.sample)] = 1 / self.sample_fraction
        weights[1, len(self.sample) :] = max(1, width / REFERENCE_WIDTH) / self.sample_fraction
        return LoadSample(xy, weights)


def survey_scene(
    source: SceneSource, card: ModelCard, spool: PointSpool, progress: Progress
) -> Survey:
    """Append the points to be labelled to `spool`, under the key `None`, and sample them.

    A LAS point in a noise class that the model of `card` cannot give is left out.
    """
    assert card.scene
    noise_classes = [code for code in NOISE_CLASSES if code not in card.scene["class_codes"]]
    fraction = min(1, max(SAMPLE_SIZE / source.row_count, MIN_SAMPLE_FRACTION))
    rank_limit = math.ceil(fraction * RANK_COUNT)
    rng = np.random.default_rng(0)
    samples, voxel_hashes, voxel_positions = [], [], []
    for rows, block in prefetch(source.iter_blocks()):
        points = np.zeros(len(rows), POINT)
        points["xyz"] = block.xyz
        points["row"] = rows
        points["rank"] = rng.integers(RANK_COUNT, size=len(rows), dtype=np.uint16)
        if block.returns is not None:
            points["returns"] = block.returns
        if block.withheld is not None:
            points["rank"][block.withheld] = RANK_COUNT
        if source.cloud is None and block.classes is not None:
            is_noise = np.isin(block.classes, noise_classes, kind="sort")
            points = points.compress(~is_noise) if is_noise.any() else points
        spool.append(None, points)
        samples.append(points.compress(points["rank"] < rank_limit)["xyz"])
        # Selection by a hash picks the same voxels in every block, whatever the point order.
        hashes = _hash_voxels(points["xyz"], card.scene["voxel_size"])
        indices = np.flatnonzero(hashes >> np.uint64(48) < rank_limit)
        hashes, first = np.unique(hashes.take(indices), return_index=True)
        voxel_hashes.append(hashes)
        voxel_positions.append(points.take(indices.take(first))["xyz"][:, :2])
        progress.advance(len(rows))
    first = np.unique(np.concatenate(voxel_hashes), return_index=True)[1]
    voxels = np.concatenate(voxel_positions)[first]
    return Survey(np.concatenate(samples), rank_limit / RANK_COUNT, voxels)


def _hash_voxels(xyz: np.ndarray, voxel_size: float) -> np.ndarray:
    hashes = np.zeros(len(xyz), np.uint64)
    for values, multiplier in zip(xyz.T, HASH_MULTIPLIERS, strict=True):
        hashes += np.floor(values / voxel_size).view(np.uint64)
        hashes ^= hashes >> np.uint64(32)
        hashes *= multiplier
    return hashes
