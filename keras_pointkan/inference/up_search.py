"""The search for the up direction of a cloud.

A classifier trained with outlier exposure gives uniform probabilities for a shape that is not
upright, so the up direction is the candidate that leaves the least probability outside the two
likeliest classes. It tolerates a small tilt, so the geometry decides between close candidates.
"""

import numpy as np

from ..transforms import frames
from ..transforms.geometry import rotate_points
from ..transforms.up import AXIS_VECTORS, UpDirection, make_upright_matrices
from .predictor import Outputs, Predictor

# A candidate's cost is the square root of a probability, plus these penalties. They were chosen on
# rotated and partial training shapes of ModelNet40 and ShapeNet, and on KITTI's training scans.
AXIS_PENALTIES = np.array([0.0, 0.007, 0.27, 0.27, 0.27, 0.27])  # most programs have y or z up
OBLIQUE_PENALTIES = np.array([0.43, 0.44, 0.47, 0.47, 0.47, 0.47])  # by the nearest axis
PRINCIPAL_AXIS_PENALTY = 0.1
ROTATED_SHAPE_PENALTY = 0.7  # on the file's axes, times the alignment that they lack
MISALIGNMENT_PENALTY = 1.3  # times the alignment that a close candidate has more
CLOSE_ANGLE = np.radians(35)
DUPLICATE_ANGLE = np.radians(5)
CANDIDATES_PER_ROUND = 2


def propose_directions(xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the candidates for the up direction of clouds `(clouds, points, 3)`.

    Returns:
        Unit vectors `(clouds, 18, 3)`: both directions of the file's axes, of the dominant frame
        and of the principal axes. And their penalties `(clouds, 18)`, infinite for a duplicate.
    """
    covariances = frames.compute_patch_covariances(xyz)
    own_axes = frames.find_dominant_frames(covariances), frames.find_principal_frames(xyz)
    file_axes = np.broadcast_to(AXIS_VECTORS, (len(xyz), *AXIS_VECTORS.shape))
    vectors = np.hstack([file_axes, *(sign * axes for axes in own_axes for sign in (1, -1))])
    alignments = frames.compute_alignments(covariances, vectors)
    count = len(AXIS_VECTORS)

    penalties = OBLIQUE_PENALTIES[(vectors @ AXIS_VECTORS.T).argmax(axis=-1)]
    penalties[:, -count:] += PRINCIPAL_AXIS_PENALTY
    deficits = 1 - alignments[:, :count].max(axis=1) / alignments.max(axis=1)
    penalties[:, :count] = AXIS_PENALTIES + ROTATED_SHAPE_PENALTY * deficits[:, None]
    cosines = vectors @ vectors.swapaxes(1, 2)
    close_alignments = np.where(cosines > np.cos(CLOSE_ANGLE), alignments[:, None], 0)
    penalties += MISALIGNMENT_PENALTY * (close_alignments.max(axis=-1) - alignments)
    is_duplicate = np.tril(cosines > np.cos(DUPLICATE_ANGLE), -1).any(axis=-1)
    return vectors, np.where(is_duplicate, np.inf, penalties)


def search_up_directions(
    classifier: Predictor,
    clouds: np.ndarray,
    label: int | None = None,
    batch_size: int | None = None,
) -> tuple[list[UpDirection], list[Outputs]]:
    """Find the up direction of each cloud.

    Args:
        classifier: A model trained with outlier exposure.
        clouds: Its inputs, `(clouds, points, channels)`.
        label: The known class of the clouds. If given, the probability of all others is minimized.
        batch_size: As for `Predictor.predict`.

    Returns:
        For each cloud, the candidate of lowest cost, and the outputs with that direction up.
    """
    vectors, penalties = propose_directions(clouds[..., :3])
    order = penalties.argsort(axis=1, kind="stable")
    best_costs = np.full(len(clouds), np.inf)
    best: dict[int, tuple[UpDirection, Outputs]] = {}
    for candidates in np.hsplit(order, order.shape[1] // CANDIDATES_PER_ROUND):
        # A cost is at least its penalty, so skipping the other candidates changes no result.
        rows, ranks = np.nonzero(np.take_along_axis(penalties, candidates, 1) < best_costs[:, None])
        if not len(rows):
            break
        columns = candidates[rows, ranks]
        matrices = make_upright_matrices(vectors[rows, columns])
        rotated = rotate_points(clouds[rows], matrices, classifier.card.has_normals)
        outputs = classifier.predict(rotated, batch_size=batch_size)
        costs = penalties[rows, columns] + _compute_costs(outputs.probabilities, label)
        for index, (row, column) in enumerate(zip(rows.tolist(), columns, strict=True)):
            if costs[index] < best_costs[row]:
                best_costs[row] = costs[index]
                best[row] = UpDirection.from_vector(vectors[row, column]), outputs.take(index)
    results = [best[row] for row in range(len(clouds))]
    return [direction for direction, _ in results], [outputs for _, outputs in results]


def _compute_costs(probabilities: np.ndarray, label: int | None) -> np.ndarray:
    if label is not None:
        return np.sqrt(np.delete(probabilities, label, axis=1).sum(axis=1))
    # Unlike the entropy, this does not penalize a tie between two similar classes.
    tail_count = max(1, probabilities.shape[1] - 2)
    return np.sqrt(np.sort(probabilities)[:, :tail_count].sum(axis=1))
