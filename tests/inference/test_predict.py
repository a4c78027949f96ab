"""`predict`, `prepare` and `embed` with the shipped presets."""

import types
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from keras_pointkan import PointKANError, embed, predict, prepare
from keras_pointkan.inference import Outputs, uncertainty
from keras_pointkan.inference.saliency import find_salient_points
from tests.support import (
    CHAIR,
    EXAMPLES,
    SURVEY_OFFSET,
    TABLE,
    invoke_pointkan,
    make_chair,
    rotate_to_z_up,
    save_rows,
)


def test_predict_finds_any_up_axis_at_any_yaw():
    axes = {"x": (1, 0, 0), "y": (0, 1, 0), "z": (0, 0, 1)}
    axes |= {f"-{name}": np.negative(axis) for name, axis in axes.items()}
    yawed = Rotation.from_euler("y", 1.0).apply(CHAIR)
    clouds = [Rotation.align_vectors(axis, (0, 1, 0))[0].apply(yawed) for axis in axes.values()]
    results = predict([*clouds, TABLE])
    assert [(r.label, r.up, r.unsure) for r in results[:6]] == [("chair", up, False) for up in axes]
    assert predict(clouds[2], up="z")[0].up_source == "given"
    assert predict(clouds[2], up="y")[0].unsure


def test_predict_finds_the_up_vector_under_any_rotation():
    rotations = Rotation.concatenate(
        [Rotation.from_euler("x", 20, True), Rotation.random(8, rng=0)]
    )
    expected = rotations.apply((0, 1, 0))
    results = predict([rotation.apply(CHAIR) for rotation in rotations])
    assert {(result.label, result.unsure) for result in results} == {("chair", False)}
    np.testing.assert_allclose([result.up_vector for result in results], expected, atol=0.09)
    assert results[0].up == "y"
    assert predict(CHAIR)[0].up_vector == [0, 1, 0]


def test_predict_takes_a_gravity_vector():
    rotation = Rotation.from_rotvec((0.9, 0, 0.3))
    (result,) = predict(rotation.apply(CHAIR), up=rotation.apply((0, 9.81, 0)))
    assert (result.label, result.up, result.up_source) == ("chair", "z", "given")
    assert result.up_vector == pytest.approx(rotation.apply((0, 1, 0)), abs=1e-4)


def test_predict_is_invariant_to_units_offset_order_density_and_outliers(rng):
    transformed = save_rows(Path("a.xyz"), rng.permutation(CHAIR) * 0.3048 + SURVEY_OFFSET)
    outliers = rng.uniform(-20, 20, (2000, 3))
    dense = np.vstack([make_chair(200_000), outliers, np.full((5, 3), np.nan)])
    expected, transformed_result, dense_result = predict([CHAIR, transformed, dense])
    assert transformed_result.probability == pytest.approx(expected.probability, abs=1e-3)
    for result in (transformed_result, dense_result):
        assert (result.label, result.unsure) == ("chair", False)
    assert dense_result.skipped == 5


def test_predict_marks_unknown_shapes_and_sparse_clouds_unsure(rng):
    noise = rng.normal(size=(2000, 3))
    sphere = noise / np.linalg.norm(noise, axis=1, keepdims=True)
    assert [result.reason for result in predict([noise, sphere, CHAIR[:20]]) if result.unsure] == [
        uncertainty.REASON_UNKNOWN_CLASS,
        uncertainty.REASON_UNKNOWN_CLASS,
        uncertainty.REASON_TOO_FEW_POINTS,
    ]


def test_predict_uses_auxiliary_classifier_for_up_axis():
    (result,) = predict(rotate_to_z_up(TABLE), "pointnet_kan_n4")
    assert (result.label, result.up, result.up_source) == ("table", "z", "found")
    assert not result.unsure


def test_predict_raises_on_invalid_file_by_default():
    Path("bad.ply").write_text("ply\n")
    with pytest.raises(PointKANError, match=r"bad\.ply"):
        predict([EXAMPLES, "bad.ply"])


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (CHAIR, {"model": "edge_kan_parts"}, "this model is for segmentation.*use segment"),
        (CHAIR, {"up": "w"}, "`up` must be auto, an axis"),
        (CHAIR, {"plot": "a.jpg"}, r"end in \.png"),
        (".", {}, "holds no files"),
        ("missing.ply", {}, r"missing\.ply: No such file"),
    ],
)
def test_predict_reports_invalid_argument(source, options, message):
    with pytest.raises(PointKANError, match=message):
        predict(source, **options)


def test_prepare_returns_upright_model_input():
    points, up = prepare(rotate_to_z_up(make_chair(5000)) + SURVEY_OFFSET)
    assert (points.shape, points.dtype, up) == ((1024, 3), np.float32, "z")
    proportions = np.ptp(points, axis=0) / np.ptp(points[:, 1])
    assert_allclose(proportions, (0.44 / 0.95, 1, 0.44 / 0.95), rtol=0.02)


def test_find_salient_points_selects_points_that_affect_output():
    def predict_from_top_points(clouds):
        probability = (clouds[..., 1] > 0.8).mean(axis=1) + 0.1
        return Outputs(np.c_[1 - probability, probability])

    predictor = types.SimpleNamespace(predict=predict_from_top_points)
    is_salient = find_salient_points(predictor, CHAIR, 1)
    assert is_salient[CHAIR[:, 1] > 0.8].mean() > 0.95
    assert not is_salient[CHAIR[:, 1] < 0.5].any()


def test_embed_gives_similar_unit_vectors_within_class():
    tall_chair = rotate_to_z_up(make_chair(3000) * (1, 1.2, 1))
    shapes = {"chair": CHAIR, "table": TABLE, "tall chair": tall_chair}
    files = [str(save_rows(Path(f"{name}.npy"), points)) for name, points in shapes.items()]
    vectors = embed(files, out="a.npz").vectors
    assert vectors[0] @ vectors[2] > vectors[0] @ vectors[1] + 0.2
    assert_allclose(np.linalg.norm(vectors, axis=1), 1, rtol=1e-5)
    assert np.load("a.npz")["files"].tolist() == files
    assert invoke_pointkan("embed", *files, "--out", "a.csv").exit_code == 0
    written = np.loadtxt("a.csv", delimiter=",", skiprows=1, usecols=range(1, 257))
    assert_allclose(written, vectors, atol=1e-4)
