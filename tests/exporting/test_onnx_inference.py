"""ONNX exports of runs on z-up directories, as the model of each workflow and command."""

import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from keras_pointkan import (
    PointKANError,
    embed,
    evaluate,
    export,
    load_predictor,
    predict,
    prepare,
    segment,
    train,
)
from keras_pointkan.inference.uncertainty import REASON_UNKNOWN_CLASS
from keras_pointkan.training import workflow
from tests.support import (
    FORMAT_1,
    invoke_pointkan,
    parse_json_lines,
    rotate_to_z_up,
    run_python,
    save_rows,
)


@dataclasses.dataclass(frozen=True)
class ExportedRun:
    run: Path
    onnx: Path


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """Plates and rods with z up, whose upper and lower halves have different labels."""
    directory = tmp_path_factory.mktemp("dataset")
    rng = np.random.default_rng(0)
    for name, extents, part_labels in (
        ("plate", (1, 0.2, 1), (7, 40)),
        ("rod", (0.2, 1, 0.2), (8, 41)),
    ):
        for index in range(10):
            points = rng.uniform(-1, 1, (100, 3)) * extents
            labels = np.where(points[:, 1] > 0, *part_labels)
            save_rows(directory / name / f"{index}.npy", np.c_[rotate_to_z_up(points), labels])
    return directory


def export_run(run, tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "model.onnx"
    export(run, path)
    return ExportedRun(run, path)


@pytest.fixture(scope="module")
def segmenter(dataset, tmp_path_factory):
    options = {"points": 64, "least_steps": 30, "epochs": 2, "up": "z", "learning_rate": 0.02}
    out = tmp_path_factory.mktemp("run")
    with pytest.MonkeyPatch.context() as monkeypatch:
        # The category classifier starts from a small model, in place of the preset.
        monkeypatch.setattr(workflow, "DEFAULT_CLASSIFIER", FORMAT_1 / "finished/categories")
        train("pointnet-kan", dataset, out=out, widths=(8, 8, 8), **options)
    return export_run(out, tmp_path_factory)


@pytest.fixture(scope="module")
def classifier(segmenter, tmp_path_factory):
    return export_run(segmenter.run / "categories", tmp_path_factory)


def test_export_has_probabilities_as_first_output(classifier, segmenter):
    for model, expected in (
        (classifier, [("probabilities", ["batch", 2]), ("features", ["batch", 8])]),
        (segmenter, [("probabilities", ["batch", "point_count", 4])]),
    ):
        outputs = onnxruntime.InferenceSession(model.onnx).get_outputs()
        assert [(output.name, output.shape) for output in outputs] == expected
        assert load_predictor(model.onnx).card == load_predictor(model.run).card


@pytest.mark.parametrize(("up", "up_source"), [("auto", "assumed"), ("z", "given")])
def test_predict_with_export_matches_keras(classifier, dataset, up, up_source):
    results = predict(dataset, classifier.onnx, up=up)
    assert [result.label for result in results] == ["plate"] * 10 + ["rod"] * 10
    for actual, expected in zip(results, predict(dataset, classifier.run, up=up), strict=True):
        assert (actual.label, actual.reason) == (expected.label, expected.reason)
        assert (
            (actual.up, actual.up_source) == (expected.up, expected.up_source) == ("z", up_source)
        )
        assert actual.probability == pytest.approx(expected.probability, abs=2e-4)


def test_export_rejects_the_same_unknown_shapes_as_keras(classifier, rng):
    clouds = [rng.uniform(-1, 1, (100, 3)) * extents for extents in rng.uniform(0, 1, (30, 3))]
    actual, expected = (
        [result.reason == REASON_UNKNOWN_CLASS for result in predict(clouds, model)]
        for model in (classifier.onnx, classifier.run)
    )
    assert actual == expected
    assert any(actual)


def test_embed_with_export_matches_keras(classifier, dataset):
    actual = embed(dataset, classifier.onnx)
    expected = embed(dataset, classifier.run)
    assert actual.files == expected.files
    np.testing.assert_allclose(actual.vectors, expected.vectors, atol=1e-5)


def test_prepare_with_export_matches_keras(classifier, segmenter, dataset):
    for model in (classifier, segmenter):
        points, up = prepare(dataset / "rod/0.npy", model.onnx)
        assert up == "z"
        assert np.ptp(points, axis=0).argmax() == 1
        np.testing.assert_array_equal(points, prepare(dataset / "rod/0.npy", model.run)[0])


def test_evaluate_with_export_matches_keras(classifier, segmenter, dataset):
    for model, options in ((classifier, {"retrieval": True}), (segmenter, {})):
        actual = evaluate(model.onnx, dataset, **options)
        expected = evaluate(model.run, dataset, **options)
        assert actual.samples == expected.samples == 4
        assert actual.metrics == pytest.approx(expected.metrics, abs=1e-4)
        assert next(iter(actual.metrics.values())) > 0.8


def test_segment_with_export_uses_embedded_category_classifier(segmenter, dataset):
    assert list(segmenter.onnx.parent.iterdir()) == [segmenter.onnx]
    results = segment(dataset, segmenter.onnx)
    assert [result.category for result in results] == ["plate"] * 10 + ["rod"] * 10
    for actual, expected in zip(results, segment(dataset, segmenter.run), strict=True):
        assert actual.as_json() == expected.as_json()
        assert actual.up == "z"
        np.testing.assert_array_equal(actual.labels, expected.labels)
        assert (actual.labels == np.load(actual.file)[:, 3]).mean() > 0.8


def test_segment_needs_category_without_category_classifier(segmenter, dataset):
    shutil.copy(segmenter.run / "model.keras", "copy.keras")
    with pytest.raises(PointKANError, match="Set `category` to one of: plate, rod"):
        segment(dataset, "copy.keras")


def test_commands_with_export_match_keras(classifier, segmenter, dataset):
    def run_command(*arguments):
        result = invoke_pointkan(*arguments, "--json")
        assert result.exit_code == 0, result.stderr
        return parse_json_lines(result.stdout)

    def run_commands(classifier_path, segmenter_path):
        predictions = run_command("predict", dataset, "--model", classifier_path)
        return [
            [(row["file"], row["label"], row["up"]) for row in predictions],
            run_command("segment", dataset, "--model", segmenter_path),
            run_command("embed", dataset, "--model", classifier_path, "--out", "vectors.npz"),
            run_command("evaluate", classifier_path, "--dataset", dataset)[0]["by_class"],
            run_command("evaluate", segmenter_path, "--dataset", dataset),
        ]

    expected = run_commands(classifier.run, segmenter.run)
    assert run_commands(classifier.onnx, segmenter.onnx) == expected


def test_embedded_category_classifier_needs_no_keras(segmenter, dataset):
    code = "import sys; sys.modules['keras'] = None; import pointkan_cli.__main__"
    output = run_python(code, "segment", dataset / "rod/0.npy", "--model", segmenter.onnx, "--json")
    assert json.loads(output)["category"] == "rod"
