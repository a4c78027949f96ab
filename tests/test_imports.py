"""What importing and using the package loads and changes. Each check needs a new interpreter."""

import shutil
import sys
from pathlib import Path

import pytest

from keras_pointkan import zoo
from tests.data.test_shapenet import write_shapenet
from tests.support import EXAMPLES, FORMAT_1, run_process, run_python, write_z_up_furniture

RUN_COMMANDS = """
import sys
import keras_pointkan
from pointkan_cli.main import app

def assert_no_framework(step):
    imported = {"keras", "tensorflow", "jax", "torch"} & sys.modules.keys()
    assert not imported, f"{step} imported {imported}"

classifier, segmenter = sys.argv[1:]
for command in (
    "list",
    "inspect examples",
    f"predict examples --model {classifier}",
    f"predict examples/chair.ply --model {classifier} --plot chair.png",
    f"segment examples --model {segmenter} --out parts",
    f"embed examples --model {classifier} --out vectors.npz",
    f"evaluate {classifier} --dataset furniture",
    f"evaluate {segmenter} --dataset shapenet-part --data-dir shapenet",
):
    assert not app(command.split(), standalone_mode=False), command
    assert_no_framework(command)
for model in (classifier, segmenter):
    assert keras_pointkan.prepare("examples/table.stl", model)[1] == "z"
    assert_no_framework("prepare")
"""
COMPARE_ENVIRONMENT = """
import importlib, os, sys

# Inherited values would hide a call of `os.environ.setdefault`.
for name in list(os.environ):
    if name.startswith(("TF_", "XLA_", "JAX_", "NVIDIA_", "HF_")):
        del os.environ[name]
for name in sys.argv[1].split():
    importlib.import_module(name)
before = dict(os.environ)
import keras_pointkan
for name in sys.argv[2].split():
    importlib.import_module(f"keras_pointkan.{name}")
assert dict(os.environ) == before, set(os.environ.items()) ^ set(before.items())
assert ("keras" in sys.modules) == bool(sys.argv[1])
"""


@pytest.mark.parametrize("is_export", [False, True], ids=["presets", "exports"])
def test_inference_commands_import_no_framework(is_export):
    shutil.copytree(EXAMPLES, "examples")
    write_z_up_furniture(Path("furniture"))
    write_shapenet(Path("shapenet"), "hdf5")
    models = ["edge_kan", "edge_kan_parts"]
    if is_export:
        models = [
            shutil.copy(zoo.locate(name).with_suffix(".onnx"), f"{index}.onnx")
            for index, name in enumerate(models)
        ]
    assert "chair" in run_python(RUN_COMMANDS, *models)


@pytest.mark.parametrize(
    "arguments", ["--help", "train --help", "train x --dataset y --set z", "predict x --model y"]
)
def test_help_and_usage_errors_do_not_import_keras(arguments):
    result = run_process(
        sys.executable, "-X", "importtime", "-m", "pointkan_cli", *arguments.split()
    )
    lines = (line for line in result.stderr.splitlines() if line.startswith("import time:"))
    packages = {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}
    assert "typer" in packages
    assert "keras" not in packages


@pytest.mark.parametrize(
    ("dependencies", "subpackages"),
    [
        ("", "io transforms data tasks zoo plots inference evaluation"),
        ("keras", "ops layers models exporting training"),  # the backend sets variables itself
    ],
    ids=["core", "keras"],
)
def test_import_changes_no_environment_variable(dependencies, subpackages):
    run_python(COMPARE_ENVIRONMENT, dependencies, subpackages)


@pytest.mark.parametrize(
    "imports",
    [
        pytest.param("keras, keras_pointkan", marks=pytest.mark.exhaustive),
        "keras_pointkan, keras",
        pytest.param("keras_pointkan.layers, keras", marks=pytest.mark.exhaustive),
        pytest.param("keras_pointkan.ops.device, keras", marks=pytest.mark.exhaustive),
    ],
)
def test_keras_loads_model_in_any_import_order(imports):
    code = f"import sys, {imports}; print(keras.saving.load_model(sys.argv[1]).card.architecture)"
    # The order does not depend on the backend, and JAX imports fastest.
    output = run_python(code, FORMAT_1 / "finished/model.keras", KERAS_BACKEND="jax")
    assert output.strip() == "pointnet-kan"
