"""Loading ONNX files that are old or invalid."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from keras_pointkan import PointKANError, embed, evaluate, load_predictor, predict, prepare
from tests.support import CHAIR, EXAMPLES, FORMAT_1, invoke_pointkan, save_rows

RELEASED_EXPORT = FORMAT_1 / "classifier.onnx"


def test_released_export_gives_recorded_outputs():
    recorded = np.load(FORMAT_1 / "expected.npz")
    outputs = load_predictor(RELEASED_EXPORT).predict(recorded["points"][..., :3])
    np.testing.assert_allclose(outputs.probabilities, recorded["interrupted_adam"], atol=1e-4)
    assert outputs.features is None


def test_released_export_classifies_files_with_up_axis_of_its_card():
    results = predict(FORMAT_1 / "meshes", RELEASED_EXPORT)
    assert len(results) == 8
    assert {(result.up, result.up_source) for result in results} == {("z", "assumed")}
    assert {result.label for result in results} <= {"box", "cone"}
    assert prepare(CHAIR, RELEASED_EXPORT)[0].shape == (64, 3)


def test_released_export_cannot_embed(rng):
    with pytest.raises(PointKANError, match=r"no features output\. Export the model again"):
        embed(CHAIR, RELEASED_EXPORT, out="a.npz")
    assert not Path("a.npz").exists()
    for index in range(2):
        save_rows(Path(f"dataset/box/{index}.npy"), rng.normal(size=(70, 3)))
    with pytest.raises(PointKANError, match="no features output"):
        evaluate(RELEASED_EXPORT, "dataset", retrieval=True)


def serialize_with_metadata(metadata):
    graph = onnx.load(RELEASED_EXPORT)
    onnx.helper.set_model_props(graph, metadata)
    return graph.SerializeToString()


@pytest.mark.parametrize(
    ("make_content", "message"),
    [
        pytest.param(None, "no such file", id="missing"),
        pytest.param(lambda: b"", "as an ONNX model", id="empty"),
        pytest.param(lambda: b"not a model", "as an ONNX model", id="text"),
        pytest.param(lambda: RELEASED_EXPORT.read_bytes()[:3000], "as an ONNX", id="truncated"),
        pytest.param(lambda: serialize_with_metadata({}), "no valid card", id="no_card"),
        pytest.param(lambda: serialize_with_metadata({"card": "{"}), "no valid", id="bad_card"),
    ],
)
def test_invalid_onnx_file_gives_one_error_message(make_content, message, capfd):
    if make_content:
        Path("bad.onnx").write_bytes(make_content())
    with pytest.raises(PointKANError, match=rf"bad\.onnx.*{message}"):
        load_predictor("bad.onnx")
    result = invoke_pointkan("predict", EXAMPLES, "--model", "bad.onnx")
    assert (result.exit_code, result.stdout) == (1, "")
    assert result.stderr.startswith("Error: ")
    assert result.stderr.count("\n") == 1
    assert capfd.readouterr().err == ""  # ONNX Runtime logs to the file descriptor
