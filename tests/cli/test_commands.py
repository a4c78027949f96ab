"""The commands that read files or list the zoo."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from keras_pointkan import predict
from keras_pointkan.inference.onnx_predictor import OnnxPredictor
from tests.support import (
    CHAIR,
    EXAMPLES,
    invoke_pointkan,
    parse_json_lines,
    run_pointkan,
    save_rows,
)


def test_list_prints_every_row_as_json_and_text():
    catalog = json.loads(invoke_pointkan("list", "--json").stdout)
    for preset in catalog["presets"]:
        assert preset.keys() >= {"name", "architecture", "task", "dataset", "parameters", "scores"}
    text = invoke_pointkan("list").stdout
    assert all(row["name"] in text for rows in catalog.values() for row in rows)


def test_predict_takes_and_reports_an_up_vector():
    save_rows(Path("a.xyz"), Rotation.from_euler("z", 30, degrees=True).apply(CHAIR))
    assert (
        "y up, tilted by 30 degrees"
        in invoke_pointkan("predict", "a.xyz", "--up", "-5,8.66,0").stdout
    )
    row = json.loads(invoke_pointkan("predict", "a.xyz", "--json").stdout)
    assert (row["label"], row["up"], row["up_source"]) == ("chair", "y", "found")
    assert row["up_vector"] == pytest.approx([-0.5, 0.866, 0], abs=0.05)


def test_inspect_summarizes_meshes_and_label_files():
    save_rows(Path("a.seg"), np.arange(7))
    result = invoke_pointkan("inspect", EXAMPLES / "table.stl", ".", "--json")
    rows = parse_json_lines(result.stdout)
    assert [(row["kind"], row["count"], row["faces"], row["extent"]) for row in rows] == [
        ("mesh", 180, 60, [1600, 900, 760]),
        ("labels", 7, 0, None),
    ]


@pytest.mark.parametrize(
    "options",
    [[], pytest.param(["--backend", "tensorflow"], marks=pytest.mark.exhaustive)],
    ids=["onnx", "keras"],
)
def test_predict_continues_after_invalid_file(options):
    Path("bad.ply").write_text("ply\n")
    result = run_pointkan("predict", "bad.ply", EXAMPLES, "--json", "--top", 2, *options)
    *rows, village = parse_json_lines(result.stdout)
    assert "edge_kan_aerial" in village["reason"]
    assert [(Path(row["file"]).stem, row["label"], row["up"], len(row["top"])) for row in rows] == [
        ("chair", "chair", "y", 2),
        ("lamp", "lamp", "z", 2),
        ("table", "table", "z", 2),
    ]
    assert result.returncode == 1
    assert result.stderr.startswith("Error: Cannot use bad.ply")
    assert result.stderr.count("\n") == 1
    expected = [prediction.probability for prediction in predict([EXAMPLES] * 3)[:3]]
    np.testing.assert_allclose([row["probability"] for row in rows], expected, atol=1e-3)


def test_predict_escapes_file_names_in_csv_plots_and_text():
    path = save_rows(Path("=$a_$,\x1b.npy"), CHAIR)
    result = invoke_pointkan("predict", path, "--csv", "--plot", "a.svg")
    (row,) = csv.DictReader(result.stdout.splitlines())
    assert row["file"] == f"'{path}"
    assert (row["label"], row["up"], row["unsure"]) == ("chair", "y", "false")
    assert "=$a_$" in Path("a.svg").read_text()
    assert "\x1b" not in invoke_pointkan("predict", path).stdout


@pytest.mark.parametrize(
    "arguments",
    ["--backend tensorflow predict a.npy", "segment a.npy --backend tensorflow"],
    ids=["global_option", "command_option"],
)
def test_backend_option_runs_presets_and_auxiliary_classifiers_in_keras(arguments, monkeypatch):
    save_rows(Path("a.npy"), CHAIR)
    monkeypatch.setattr(OnnxPredictor, "run_batch", lambda *_: pytest.fail("ran ONNX Runtime"))
    result = invoke_pointkan(*arguments.split())
    assert result.exit_code == 0, result.stderr
    assert "chair" in result.stdout.lower()
