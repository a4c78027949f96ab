"""The comparison of an export with its model."""

import numpy as np

from ..inference import Predictor
from ..scenes.pyramid import build_inputs
from ..utils.errors import PointKANError

CHECKED_SHAPES = ((3, 1024), (1, 333))  # batch, points
TOLERANCE = 1e-3
SCENE_EXTENT = (30, 30, 5)  # in voxels


def _run_clouds(predictor: Predictor, clouds: np.ndarray, categories: np.ndarray) -> np.ndarray:
    card = predictor.card
    if not card.get_task().is_scene:
        return predictor.predict(clouds, categories, len(clouds)).probabilities
    xyz = clouds[0, :, :3] * SCENE_EXTENT
    inputs = build_inputs(xyz, None, 1.0, len(card.settings["widths"]), card.settings["k"])
    batch = {name: np.stack([array] * len(clouds)) for name, array in inputs.items()}
    return predictor.run_batch(batch).probabilities


def compare_predictors(exported: Predictor, reference: Predictor, points: int | None) -> float:
    """Run an export and its model on random clouds.

    Args:
        exported: The export, in its own runtime.
        reference: The Keras model.
        points: The number of points per cloud, if the export fixes it.

    Returns:
        The largest absolute difference between their outputs. For raw outputs beyond 1, it is
        relative to the largest.

    Raises:
        PointKANError: If a cloud's mean difference exceeds `TOLERANCE`.
    """
    card = reference.card
    rng = np.random.default_rng(0)
    max_difference = 0.0
    for batch, point_count in CHECKED_SHAPES:
        # Elongated and skewed, as real shapes are, so that the canonical heading has no tie.
        clouds = rng.beta(2, 3, (batch, points or point_count, len(card.channels)))
        clouds[..., :3] *= (1.6, 1.2, 0.8)
        categories = rng.integers(len(card.part_counts or [0]), size=batch)
        expected, actual = (_run_clouds(x, clouds, categories) for x in (reference, exported))
        differences = np.abs(actual - expected).max(axis=-1) / max(1, np.abs(expected).max())
        # A mean over each cloud, because a near-tie of two neighbours can change single points.
        if (difference := differences.reshape(batch, -1).mean(axis=1).max()) > TOLERANCE:
            raise PointKANError(
                f"The export differs from the model by {difference:.2g}, over the limit of "
                f"{TOLERANCE}, so nothing was written."
            )
        max_difference = max(max_difference, float(differences.max()))
    return max_difference
