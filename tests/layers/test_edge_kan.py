"""EdgeKAN's properties beyond the contract, and the training techniques of its recipe."""

import itertools

import keras
import numpy as np
import pytest
from scipy.spatial import distance

from keras_pointkan import PointKANError, data, evaluate, export, load_predictor, models, train
from keras_pointkan.evaluation.metrics import score_dataset
from keras_pointkan.inference.orientation import UpEstimator
from keras_pointkan.layers.common_yaw import CommonYaw
from keras_pointkan.layers.moments import LocalMoments
from keras_pointkan.layers.sampling import FarthestPoints
from keras_pointkan.progress import SILENT
from keras_pointkan.training.calibration import calibrate_logits
from keras_pointkan.training.losses import compute_cross_entropy
from keras_pointkan.training.optimizers import Muon
from keras_pointkan.transforms import corruptions, geometry
from keras_pointkan.transforms.batch import UNIFORM_LABEL, CloudBatch
from keras_pointkan.zoo.recipes import Recipe
from tests.support import CHAIR, TABLE

SMALL_SETTINGS = {"centres": 32, "widths": (16, 32), "blocks": 1, "width": 32}


def sample_centres(points, count):
    centres, spacing = FarthestPoints(count)(np.float32(points)[None])
    return keras.ops.convert_to_numpy(centres)[0], float(spacing[0, 0, 0])


def rotate_about_y(clouds, angles):
    batch = CloudBatch(np.float32(clouds), np.zeros(len(clouds)))
    return geometry.apply_matrices(batch, geometry.make_yaw_matrices(angles), normals=False).points


def test_farthest_points_selects_farthest_point_at_each_step(rng):
    points = rng.normal(40, 5, (300, 3))
    centres, spacing = sample_centres(points, 20)
    expected = [distance.cdist(points, centres[:n]).min(1).max() for n in range(1, 20)]
    actual = [distance.cdist(centres[n : n + 1], centres[:n]).min() for n in range(1, 20)]
    np.testing.assert_allclose(actual, expected, rtol=2e-3)
    assert spacing == pytest.approx(expected[4] / 2, rel=0.01)


@pytest.mark.parametrize("count", [30, 200])
def test_farthest_points_is_permutation_invariant_on_grid(count):
    grid = np.array(list(itertools.product(range(5), repeat=3)))
    first, second = (
        sample_centres(np.random.default_rng(seed).permutation(grid), count)[0] for seed in (0, 1)
    )
    np.testing.assert_array_equal(first, second)
    assert len(np.unique(first, axis=0)) == min(count, len(grid))


@pytest.mark.parametrize("grid_size", [41, 201])
def test_local_moments_of_plane_match_disc_at_any_density(grid_size):
    x, z = np.meshgrid(*[np.linspace(-2, 2, grid_size)] * 2)
    plane = np.float32([np.column_stack([x.ravel(), 0 * x.ravel(), z.ravel()])])
    moments = LocalMoments([1.0])(plane, np.zeros((1, 1, 3), "f"), np.ones((1, 1, 1), "f"))
    trace = 1 / 3  # the mean of r² under the weight 1 - r²
    variance = trace / 2 / (trace + 0.02)  # along x and along z, normalised
    expected = [0, 0, 0, 0, variance, 0, 0, 0, 0, variance, trace, variance**2, 0.01]
    np.testing.assert_allclose(moments[0, 0, 4:], expected, atol=2e-3)


def test_classifier_has_under_one_million_parameters():
    assert models.build("edge-kan", 40).card.parameters < 1e6


def test_mlp_variant_has_same_multiplication_count():
    def count_multiplications(model):
        kernels = [weight for weight in model.weights if weight.name == "kernel"]
        return sum(np.prod(k.shape if len(k.shape) == 2 else k[1:].shape) for k in kernels)

    kan_count, mlp_count = (
        count_multiplications(models.build("edge-kan", 40, kan=kan)) for kan in (True, False)
    )
    assert mlp_count == pytest.approx(kan_count, rel=0.001)


@pytest.fixture(scope="module")
def trained_run(tmp_path_factory):
    run_directory = tmp_path_factory.mktemp("edge_kan") / "run"
    return train("edge-kan", "shapes", out=run_directory, epochs=6, points=128, **SMALL_SETTINGS)


def test_accuracy_holds_at_ten_times_the_point_count(trained_run):
    sparse = trained_run.scores.metrics["overall_accuracy"]
    dense = evaluate(trained_run.model, "shapes", points=1280).metrics["overall_accuracy"]
    assert min(sparse, dense) > 0.7


def test_classifier_is_yaw_invariant(trained_run):
    clouds = rotate_about_y([CHAIR[:128]] * 8, np.arange(8) * 0.9)
    probabilities = trained_run.model.predict_on_batch(clouds)
    np.testing.assert_allclose(probabilities, probabilities[[0] * 8], atol=0.02)


def test_common_yaw_aligns_table_with_x_and_rotates_normals():
    points = rotate_about_y([np.hstack([TABLE, TABLE])], np.array([1.0]))
    points[..., 3:] = points[..., :3] - points[..., :3].mean(1)
    aligned, _ = CommonYaw(normals=True)(points, *FarthestPoints(128)(points))
    xyz, normals = np.hsplit(keras.ops.convert_to_numpy(aligned)[0], 2)
    np.testing.assert_allclose(np.ptp(xyz, axis=0), np.ptp(TABLE, axis=0), atol=0.06)
    np.testing.assert_allclose(normals, xyz - xyz.mean(0), atol=1e-5)


def test_classifier_accepts_degenerate_clouds_and_propagates_nan(trained_run):
    clouds = np.zeros((3, 128, 3), "float32")  # coincident points, a line, and a line with a NaN
    clouds[1:, :, 0] = np.arange(128)
    clouds[2, 5] = np.nan
    totals = trained_run.model.predict_on_batch(clouds).sum(1)
    np.testing.assert_allclose(totals, [1, 1, np.nan], atol=1e-5)


def test_outlier_exposure_enables_up_axis_estimation(trained_run):
    predictor = load_predictor(trained_run.model)
    dataset = data.load("shapes", "test", points=128)
    rotated = corruptions.randomize_up_axis(dataset, normals=False)
    canonicalized = UpEstimator(predictor, "auto", SILENT).canonicalize(rotated, False, SILENT)
    rotated_accuracy, canonicalized_accuracy = (
        score_dataset(predictor, x).metrics["overall_accuracy"] for x in (rotated, canonicalized)
    )
    upright_accuracy = trained_run.scores.metrics["overall_accuracy"]
    assert trained_run.model.card.has_outlier_exposure
    assert canonicalized_accuracy > max(rotated_accuracy, upright_accuracy - 0.1)


@pytest.mark.exhaustive
def test_export_matches_trained_model(trained_run):
    assert export(trained_run.model, "exported").difference < 1e-3


def test_cross_entropy_uses_uniform_target_for_uniform_label():
    logits = np.log(np.float32([[0.5, 0.25, 0.25]] * 2))
    losses = compute_cross_entropy(np.array([UNIFORM_LABEL, 0]), logits, 0.3)
    expected = [-logits[0].mean(), -logits[1] @ [0.8, 0.1, 0.1]]
    np.testing.assert_allclose(losses, expected, rtol=1e-6)


def test_train_rejects_outlier_exposure_for_segmentation():
    with pytest.raises(PointKANError, match=r"`unsure` does not apply.*segmentation"):
        train("edge-kan", "shapenet-part", unsure=0.1)


def test_up_axis_matrices_are_rotations_to_y():
    for name, matrix in geometry.UP_AXES.items():
        axis = np.eye(3)["xyz".index(name[-1])] * (-1 if name[0] == "-" else 1)
        assert (axis @ matrix).tolist() == [0, 1, 0]
        assert np.linalg.det(matrix) == pytest.approx(1)


def test_calibration_maps_smoothed_target_to_confidence():
    model = models.build("pointnet-kan", 10, width=4, head="mlp")
    kernel, bias = model.get_layer("head").weights
    kernel.assign(0 * kernel)
    bias.assign(np.log([0.82] + [0.02] * 9))
    dataset = data.load("shapes", "test", points=8)
    recipe = Recipe(epochs=1, label_smoothing=0.2, confidence=0.97)
    calibrate_logits(model, recipe)
    assert model.predict_on_batch(dataset.points[:1]).max() == pytest.approx(0.97, abs=1e-5)


def test_muon_orthogonalizes_kan_kernel_as_one_matrix(rng):
    kernel = keras.Variable(np.zeros((3, 8, 6), "f"), name="kernel")
    gradient = rng.normal(size=(24, 6)) * np.geomspace(1, 0.05, 6)
    optimizer = Muon(1.0)
    optimizer.apply([keras.ops.convert_to_tensor(gradient.reshape(3, 8, 6), "float32")], [kernel])
    left, _, right = np.linalg.svd(gradient, full_matrices=False)
    update = -left.T @ kernel.numpy().reshape(24, 6) @ right.T / (0.2 * 24**0.5)
    np.testing.assert_allclose(update, np.eye(6), atol=0.35)
