"""Augmentation for airborne scans: buildings, relief and low outliers that tiles seldom have.

Each function takes points as `store.RECORD`, centred on x = y = 0, with LAS class codes.
"""

import numpy as np

from .classes import BUILDING, GROUND, UNCLASSIFIED

BUILDING_CELL_SIZE = 2.0  # metres: building points in adjacent cells belong to one building


def sample_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """Return a number between `low` and `high` whose logarithm is uniform."""
    return float(low * (high / low) ** rng.random())


def rotate_randomly(xy: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return `xy` `(n, 2)`, rotated about the origin by a uniform angle, as `(2, n)`."""
    angle = rng.uniform(0, 2 * np.pi)
    x, y = xy.T
    return np.stack([np.cos(angle) * x - np.sin(angle) * y, np.sin(angle) * x + np.cos(angle) * y])


def _find_ground_height(points: np.ndarray, is_nearby: np.ndarray) -> float | None:
    heights = points["xyz"][is_nearby & (points["code"] == GROUND), 2]
    return float(np.quantile(heights, 0.9)) if len(heights) else None


def add_building(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Raise the points of a random footprint onto roofs, which keeps the pattern of the scan."""
    xyz = points["xyz"]
    length = sample_log_uniform(rng, 6, 110)
    u, v = rotate_randomly(xyz[:, :2] - xyz[rng.integers(len(xyz)), :2], rng)
    storeys = sample_log_uniform(rng, 2.5, 8 + length / 4)
    roof = np.full(len(xyz), -np.inf)
    for _ in range(rng.integers(1, 5)):
        half_length = length / 2 * rng.uniform(0.4, 1)
        half_width = max(2.0, half_length * rng.uniform(0.25, 1))
        shift = rng.uniform(-0.3, 0.3, 2) * length
        along, across = rng.permutation([u, v]) - shift[:, None]
        depth = half_width - np.abs(across)
        is_inside = (depth > 0) & (np.abs(along) < half_length)
        # A gable, a hipped roof, parallel ridges, or a flat roof.
        hipped = np.minimum(depth, half_length - np.abs(along))
        profile = (depth, hipped, np.abs(across % 10 - 5), 0)[rng.integers(4)]
        pitch = rng.uniform(0.1, 1) * min(1, 6 / half_width)
        height = max(2.3, storeys * rng.uniform(0.6, 1.2)) + pitch * profile
        roof = np.where(is_inside, np.maximum(roof, height), roof)
    is_covered = np.isfinite(roof)
    if rng.random() < 0.3:  # a courtyard
        is_covered &= np.maximum(np.abs(u), np.abs(v)) > length * rng.uniform(0.05, 0.2)
    base = _find_ground_height(points, is_covered)
    # A roof that fills the crop cannot be told from the ground.
    if base is None or is_covered.mean() > 0.6:
        return points
    number, count = points["returns"].T
    is_raised = is_covered & (number >= count)  # one return of each pulse
    raised = points[is_raised]
    clutter = (rng.random(len(raised)) < 0.02) * rng.uniform(0, 2, len(raised))
    noise = rng.normal(0, rng.uniform(0.01, 0.05), len(raised))
    raised["xyz"][:, 2] = base + roof[is_raised] + clutter + noise
    raised["code"] = BUILDING
    raised["returns"] = 1
    return np.concatenate([points.compress(~is_covered), raised])


def paste_buildings(
    points: np.ndarray, donor: np.ndarray, fraction: float, rng: np.random.Generator
) -> np.ndarray:
    """Replace part of `points` by the buildings of the crop `donor`, thinned to `fraction`."""
    from scipy.spatial import KDTree

    buildings = donor.compress(donor["code"] == BUILDING)
    donor_base = _find_ground_height(donor, np.ones(len(donor), bool))
    if donor_base is None or not len(buildings):
        return points
    xy = points["xyz"][:, :2]
    pasted = buildings["xyz"]
    pasted[:, :2] = rotate_randomly(pasted[:, :2], rng).T + xy[rng.integers(len(xy))]
    tree = KDTree(pasted[:, :2], balanced_tree=False, compact_nodes=False)
    is_covered = np.isfinite(tree.query(xy, distance_upper_bound=0.5)[0])
    if (base := _find_ground_height(points, is_covered)) is None:
        return points
    pasted[:, 2] += base - donor_base
    is_kept = rng.random(len(buildings)) < fraction
    return np.concatenate([points.compress(~is_covered), buildings.compress(is_kept)])


def add_relief(points: np.ndarray, rng: np.random.Generator) -> None:
    """Displace `points` vertically by a slope, hills, terraces and embankments.

    Each building moves as a whole, so that its roof keeps its shape.
    """
    xyz = points["xyz"]
    xy = xyz[:, :2].astype(np.float32)

    def sample_wave(min_length: float, max_length: float, max_slope: float) -> np.ndarray:
        frequency = 2 * np.pi / sample_log_uniform(rng, min_length, max_length)
        phase = frequency * rotate_randomly(xy, rng)[0] + rng.uniform(0, 2 * np.pi)
        return np.sin(phase.astype(np.float32)) * rng.uniform(0, max_slope) / frequency

    steepness = rng.random()
    relief = rotate_randomly(xy, rng)[0] * 0.7 * steepness * rng.random()
    for _ in range(3):
        relief += sample_wave(15, 200, 0.35 * steepness)
    for _ in range(rng.integers(4)):
        distance = rotate_randomly(xy - xy[rng.integers(len(xy))], rng)[0]
        distance += sample_wave(20, 150, 0.8)
        height = sample_log_uniform(rng, 0.7, 14)
        if rng.random() < 0.3:  # an embankment, or a cutting, with sloping sides
            distance = rng.uniform(2, 12) - np.abs(distance)
            relief += rng.choice([-1, 1]) * np.clip(
                distance * rng.uniform(0.5, 1.2), -height / 2, 0
            )
        else:
            relief += np.clip(distance * sample_log_uniform(rng, 0.7, 15), 0, height)
    if (is_building := points["code"] == BUILDING).any():
        relief[is_building] = _level_buildings(xy[is_building], relief[is_building])
    xyz[:, 2] += relief


def _level_buildings(xy: np.ndarray, relief: np.ndarray) -> np.ndarray:
    """Return one value of `relief` per building, high enough that the ground does not bury it."""
    from scipy import ndimage

    cells = tuple(((xy - xy.min(axis=0)) / BUILDING_CELL_SIZE).astype(int).T)
    is_occupied = np.zeros([axis.max() + 1 for axis in cells], bool)
    is_occupied[cells] = True
    labels, count = ndimage.label(ndimage.binary_dilation(is_occupied), np.ones((3, 3)))
    highest = np.full(count + 1, -np.inf)
    np.maximum.at(highest, labels[cells], relief)
    return np.maximum(relief, highest[labels[cells]] - 2)


def add_low_outliers(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Append unclassified points below the ground, alone and in small clusters."""
    ground = np.flatnonzero(points["code"] == GROUND)
    if not len(ground):
        return points
    seeds = points[rng.choice(ground, rng.integers(1, 6))]
    seeds["xyz"][:, 2] -= [sample_log_uniform(rng, 1.5, 40) for _ in seeds]
    sizes = np.where(rng.random(len(seeds)) < 0.7, 1, rng.integers(2, 12, len(seeds)))
    outliers = np.repeat(seeds, sizes)
    outliers["xyz"] += rng.normal(0, (1.5, 1.5, 0.3), (len(outliers), 3))
    outliers["code"] = UNCLASSIFIED
    return np.concatenate([points, outliers])
