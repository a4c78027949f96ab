import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from keras_pointkan import PointKANError
from keras_pointkan.transforms.geometry import UP_AXES
from keras_pointkan.transforms.up import UpDirection, parse_up


@pytest.mark.parametrize(
    "up",
    ["0,-3,4", " (0, -0.6, 0.8) ", "[0 -6e200 8e200]", (0, -3, 4), np.float32([0, -5.886, 7.848])],
)
def test_parse_up_normalizes_a_vector(up):
    direction = parse_up(up)
    assert (direction.axis, direction.as_json()) == ("z", [0, -0.6, 0.8])


@pytest.mark.parametrize(
    "up", ["", "w", "0,0,0", "1,2", "0,1,nan", "0,5,0,5,0,7", (1, "a", 2), [[0, 1, 0]], None, 1]
)
def test_parse_up_rejects_other_values(up):
    with pytest.raises(PointKANError, match="`up` must be auto, an axis"):
        parse_up(up)


@pytest.mark.parametrize("axis", UP_AXES)
def test_an_axis_has_an_exact_matrix(axis):
    direction = parse_up(axis.upper())
    assert direction.axis == axis
    np.testing.assert_array_equal(direction.matrix, UP_AXES[axis])


def test_matrix_takes_the_shortest_path_to_the_nearest_axis(rng):
    for vector in rng.normal(size=(50, 3)):
        direction = UpDirection.from_vector(vector)
        levelling = Rotation.align_vectors(UP_AXES[direction.axis][:, 1], vector)[0]
        expected = levelling.as_matrix().T @ UP_AXES[direction.axis]
        np.testing.assert_allclose(direction.matrix, expected, atol=1e-9)
