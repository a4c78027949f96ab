"""Export to one file for ONNX Runtime."""

import base64
from pathlib import Path

import onnx
import tf2onnx

from .. import zoo
from ..inference.onnx_predictor import CARD_KEY, CATEGORIES_KEY, OnnxPredictor
from ..scenes.labelling import get_model_input_specs
from ..zoo.model_card import ModelCard
from .job import FEATURES, ExportJob
from .signature import make_serving_function

OPSET = 18


def write_model(job: ExportJob, path: Path) -> None:
    """Write the model of `job` to `path`, with any classifier of categories in the metadata."""
    metadata = {}
    if job.categories:
        classifier = _convert(ExportJob(zoo.load(job.categories)), {})
        metadata[CATEGORIES_KEY] = base64.b64encode(classifier).decode()
    path.write_bytes(_convert(job, metadata))


def _convert(job: ExportJob, metadata: dict[str, str]) -> bytes:
    serve = make_serving_function(job)
    proto, _ = tf2onnx.convert.from_function(serve, serve.input_signature, opset=OPSET)
    graph = proto.graph
    graph.output.sort(key=lambda value: value.name == FEATURES)
    axis_names = {"points": ("batch", "point_count"), "category": ("batch",), FEATURES: ("batch",)}
    is_per_point = job.model.card.get_task().is_per_point
    axis_names[job.output_names[0]] = axis_names["points" if is_per_point else "category"]
    if job.model.card.get_task().is_scene:
        for name, spec in get_model_input_specs(job.model.card).items():
            axis_names[name] = "batch", f"voxels_{spec.axis - 1}" if spec.axis else "point_count"
    for value in (*graph.input, *graph.output):
        axes = value.type.tensor_type.shape.dim
        for axis, name in zip(axes, axis_names[value.name], strict=False):
            axis.dim_param = name
    onnx.helper.set_model_props(proto, {CARD_KEY: job.model.card.to_json(), **metadata})
    return proto.SerializeToString()


def load_export(path: Path, card: ModelCard) -> OnnxPredictor:
    """Open the export at `path` in its own runtime."""
    return OnnxPredictor(path, allow_raw=True)
