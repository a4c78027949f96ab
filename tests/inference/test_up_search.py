import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from scipy.special import softmax

from keras_pointkan import Predictor, zoo
from keras_pointkan.inference import Outputs
from keras_pointkan.inference.up_search import propose_directions, search_up_directions
from keras_pointkan.transforms.up import Y_UP, make_upright_matrices
from tests.support import CHAIR, TABLE


class FirstPointClassifier(Predictor):
    """Uses the first point of a cloud as three logits, and counts the clouds that it runs on."""

    card = zoo.card("edge_kan")
    cloud_count = 0

    def run_batch(self, inputs):
        logits = inputs["points"][:, 0]
        self.cloud_count += len(logits)
        return Outputs(softmax(logits, axis=-1), logits)


@pytest.mark.parametrize("label", [None, 1])
@pytest.mark.parametrize("batch_size", [None, 7])
def test_search_equals_exhaustive_search(label, batch_size, rng):
    # The scales give costs on both sides of the threshold for skipping a candidate.
    clouds = (rng.normal(size=(100, 30, 3)) * rng.uniform(0, 8, (100, 1, 1))).astype("float32")
    vectors, penalties = propose_directions(clouds)
    matrices = make_upright_matrices(vectors.reshape(-1, 3)).reshape(*vectors.shape, 3)
    logits = np.einsum("cx,ckxy->cky", clouds[:, 0], matrices)
    probabilities = softmax(logits, axis=-1)
    costs = np.sqrt(probabilities.min(-1) if label is None else 1 - probabilities[..., label])
    best = np.arange(len(clouds)), (costs + penalties).argmin(axis=1)

    classifier = FirstPointClassifier()
    directions, outputs = search_up_directions(classifier, clouds, label, batch_size)
    np.testing.assert_allclose([x.vector for x in directions], vectors[best], atol=1e-9)
    assert len(set(best[1])) > 5
    np.testing.assert_allclose([row.features for row in outputs], logits[best], atol=1e-4)
    assert classifier.cloud_count < np.isfinite(penalties).sum()


def test_search_skips_rare_directions_if_the_classifier_is_confident():
    classifier = FirstPointClassifier()
    cloud = np.float32(np.vstack([(20, 0, 0), 100 * TABLE]))
    assert search_up_directions(classifier, cloud[None])[0] == [Y_UP]
    assert classifier.cloud_count == 2


@pytest.mark.parametrize("shape", [CHAIR, TABLE], ids=["chair", "table"])
def test_candidates_include_the_up_direction_under_any_rotation(shape):
    rotations = Rotation.random(20, rng=0)
    vectors, penalties = propose_directions(np.float32([x.apply(shape) for x in rotations]))
    cosines = np.einsum("ckx,cx->ck", vectors, rotations.apply((0, 1, 0)))
    assert (np.where(np.isfinite(penalties), cosines, 0).max(axis=1) > np.cos(np.radians(5))).all()


def test_candidates_are_finite_for_degenerate_clouds():
    clouds = np.zeros((3, 50, 3), "float32")  # coincident points, a line and a tiny line
    clouds[1:, :, 0] = np.arange(50)
    clouds[2] *= 1e-20
    vectors, penalties = propose_directions(clouds)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=-1), 1)
    assert np.isfinite(penalties[:, :6]).all()
