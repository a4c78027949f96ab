"""Occlusion saliency, which works for any architecture and runtime."""

import numpy as np

from .predictor import Predictor

OCCLUSION_COUNT = 48
OCCLUDED_FRACTION = 0.15  # of the points, in each occlusion
SALIENT_FRACTION = 0.2
MIN_WEIGHT = 0.01  # gives a point that is never occluded the mean cost


def find_salient_points(predictor: Predictor, points: np.ndarray, label: int) -> np.ndarray:
    """Find the points whose neighbourhoods, when removed, lower a class's log-odds the most.

    Args:
        predictor: A classifier.
        points: Its input, `(points, channels)`.
        label: The index of the class.

    Returns:
        A boolean mask `(points,)` that selects `SALIENT_FRACTION` of the points.
    """
    xyz = points[:, :3]
    rng = np.random.default_rng(0)
    centres = xyz[rng.permutation(len(xyz))[np.arange(OCCLUSION_COUNT) % len(xyz)]]
    distances = np.linalg.norm(xyz - centres[:, None], axis=-1)
    order = distances.argsort(axis=1)
    removed_count = int(OCCLUDED_FRACTION * len(xyz))
    kept = [np.resize(rng.permutation(rows[removed_count:]), len(xyz)) for rows in order]
    probabilities = predictor.predict(points[np.stack(kept)]).probabilities
    probability = probabilities[:, label].astype(float).clip(1e-9, 1 - 1e-7)
    costs = np.log((1 - probability) / probability)
    # An occlusion's weight falls from 1 at its centre to 0 at its radius.
    radii = np.take_along_axis(distances, order[:, removed_count : removed_count + 1], axis=1)
    weights = np.maximum(1 - np.square(distances / np.maximum(radii, 1e-12)), MIN_WEIGHT)
    saliency = costs @ weights / weights.sum(axis=0)
    return saliency > np.quantile(saliency, 1 - SALIENT_FRACTION)
