"""The `export` workflow: write to a temporary path, verify, and then rename."""

import dataclasses
import importlib
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import keras

from .. import zoo
from ..models import PointCloudModel
from ..models.predictor import KerasPredictor
from ..models.wrapping import wrap_model
from ..ops.backend import full_precision_matmuls
from ..utils.errors import PointKANError, check_positive_int, make_unknown_error
from ..utils.filesystem import PathLike, atomic_write, is_absent_or_empty
from ..zoo.registry import CATEGORIES_DIRECTORY, MODEL_FILE
from .job import ExportJob
from .verification import compare_predictors

# Each format is a module here with `write_model` and `load_export`, and needs these packages.
FORMATS = {"savedmodel": (), "onnx": ("tf2onnx",), "litert": ("ai_edge_litert",)}
OUTPUTS = ("probabilities", "raw")
SUFFIXES = {".onnx": "onnx", ".tflite": "litert"}


@dataclasses.dataclass(frozen=True)
class Export:
    """A finished export.

    Attributes:
        path: The file or directory that was written.
        format: `savedmodel`, `onnx` or `litert`.
        points: The number of points per cloud, if the export fixes it.
        difference: The largest difference between an output of the export and the model's.
    """

    path: str
    format: str
    points: int | None
    difference: float


def export(
    model: keras.Model | PathLike,
    out: PathLike,
    format: str | None = None,
    *,
    points: int | None = None,
    outputs: str | None = None,
) -> Export:
    """Export a model, and verify the result in its own runtime.

    Args:
        model: A Keras model, also your own, or a name for `zoo.load`.
        out: A path that does not exist yet.
        format: `savedmodel`, `onnx` or `litert`. By default, that of the suffix of `out`, or else
            `savedmodel`.
        points: For LiteRT, which fixes it: the number of points per cloud. By default, the
            model's own.
        outputs: `probabilities`, or `raw` for the values before the final activation. It is
            required for a model without one, unless that was compiled with a loss on logits.

    Returns:
        An `Export` that describes the result.

    Raises:
        PointKANError: If an argument is invalid, `out` exists, a converter is not installed, or
            the export differs from the model. Nothing is written then.
    """
    path = Path(out).expanduser().absolute()
    if not str(out):
        raise PointKANError("The path to export to is empty.")
    format = _choose_format(format, path)
    if points is not None and format != "litert":
        raise PointKANError(f"Only LiteRT fixes the points per cloud; {format} takes any number.")
    is_available = is_absent_or_empty(path) if format == "savedmodel" else not path.exists()
    if path.is_symlink() or not is_available:
        raise PointKANError(f"{path} already exists. Remove it, or export to another path.")
    source = None
    if isinstance(model, str | os.PathLike):
        source = zoo.storage.resolve_model(model)[0]
        model = zoo.load(source)
    model = wrap_model(model)
    outputs = _choose_outputs(outputs, model)
    if format == "litert" and model.card.get_task().is_scene:
        raise PointKANError(
            "LiteRT fixes the sizes of the inputs, which differ between scenes. Export a scene "
            "model to onnx or savedmodel."
        )
    if format == "litert":
        points = check_positive_int("points", model.card.point_count if points is None else points)
    if count := model.fixed_point_count:
        if points not in (None, count):
            raise PointKANError(
                f"The model takes exactly {count} points. Received: points={points}."
            )
        points = count
    is_tensorflow = keras.backend.backend() == "tensorflow"
    write = _write_and_verify if is_tensorflow else _export_in_subprocess
    with atomic_write(path) as temporary_path:
        difference = write(model, source, temporary_path, format, points, outputs)
    return Export(str(out), format, points, difference)


def _choose_format(requested: str | None, path: Path) -> str:
    if path.suffix.lower() == ".keras":
        raise PointKANError("A .keras file is not an export. For one, copy the run's model.keras.")
    implied = SUFFIXES.get(path.suffix.lower())
    format = (requested or implied or "savedmodel").lower()
    if format not in FORMATS:
        raise make_unknown_error("format", requested, FORMATS)
    if implied not in (None, format):
        raise PointKANError(f"{path.name} is a name for {implied}, but the format is {format}.")
    if not importlib.util.find_spec("tensorflow"):
        raise PointKANError("Every export is converted by TensorFlow. Run: pip install tensorflow")
    if not all(map(importlib.util.find_spec, FORMATS[format])):
        raise PointKANError(
            f'Exporting to {format} needs an extra. Run: pip install "keras-pointkan[{format}]"'
        )
    return format


def _choose_outputs(requested: str | None, model: PointCloudModel) -> str:
    """Return `requested`, or the default where that loses nothing that `model` computes."""
    if requested not in (None, *OUTPUTS):
        raise make_unknown_error("choice of outputs", requested, OUTPUTS)
    if model.outputs_logits and requested != "raw":
        if model.card.num_classes == 1:
            raise PointKANError(
                "The model has one output and no final activation, so its probability would be "
                'the constant 1. Export its values with `outputs="raw"`.'
            )
        if requested is None and not getattr(getattr(model, "loss", None), "from_logits", False):
            raise PointKANError(
                "The model has no final activation. If it outputs logits, add a softmax with "
                '`outputs="probabilities"`. To export its values as they are, set `outputs="raw"`.'
            )
    return requested or "probabilities"


def _write_and_verify(
    model: PointCloudModel,
    source: Path | None,
    path: Path,
    format: str,
    points: int | None,
    outputs: str,
) -> float:
    is_raw = outputs == "raw"
    job = ExportJob(model.build_logits_model() if is_raw else model, points, is_raw)
    if source and model.card.auxiliary_classifier == CATEGORIES_DIRECTORY:
        categories = source.parent / CATEGORIES_DIRECTORY / MODEL_FILE
        job = dataclasses.replace(job, categories=categories if categories.exists() else None)
    module = importlib.import_module(f"{__package__}.{format}")
    module.write_model(job, path)
    # On a GPU, TF32 alone would move the model's outputs by more than the tolerance.
    with full_precision_matmuls():
        reference = KerasPredictor(job.model, raw=is_raw)
        return compare_predictors(module.load_export(path, model.card), reference, points)


def _export_in_subprocess(
    model: PointCloudModel,
    source: Path | None,
    path: Path,
    format: str,
    points: int | None,
    outputs: str,
) -> float:
    """Export under TensorFlow. Weights are portable, but a process has only one backend."""
    if source is None:
        source = path.with_name(f"{path.name}.keras")
        model.save(source)
    points = points if format == "litert" else None
    code = (
        "import sys; from keras_pointkan import export; "
        f"print(export(*sys.argv[1:], points={points}, outputs={outputs!r}).difference)"
    )
    result = subprocess.run(
        [sys.executable, "-P", "-c", code, source.absolute(), path, format],
        env=os.environ | {"KERAS_BACKEND": "tensorflow"},
        capture_output=True,
        text=True,
    )
    if result.returncode:
        cause = (result.stderr.splitlines() or [f"exit status {result.returncode}"])[-1]
        raise PointKANError(f"The export, which runs under TensorFlow, failed: {cause}")
    return float(result.stdout.split()[-1])
