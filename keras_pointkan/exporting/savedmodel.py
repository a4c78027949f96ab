"""Export to a directory for TensorFlow and TensorFlow Serving."""

import shutil
import tempfile
from pathlib import Path

import tensorflow as tf

from ..utils.filesystem import write_json
from ..zoo.model_card import ModelCard
from ..zoo.registry import SAVEDMODEL_CARD_FILE
from .job import ExportJob
from .runtime import SignaturePredictor
from .signature import make_serving_function

FEATURES_SIGNATURE = "with_features"


def write_model(job: ExportJob, path: Path) -> None:
    """Write the model of `job` to `path`."""
    output_name = job.output_names[0]
    is_scene = job.model.card.get_task().is_scene  # XLA would compile for every scene's sizes
    compiled = make_serving_function(job, jit_compile=not is_scene)
    wrap = tf.function(input_signature=compiled.input_signature, autograph=False)

    def serve_shapes(points: tf.Tensor, category: tf.Tensor | None = None) -> tf.Tensor:
        return compiled(points, *([] if category is None else [category]))[output_name]

    serve = wrap((lambda *inputs: compiled(*inputs)[output_name]) if is_scene else serve_shapes)
    # TensorFlow Serving changes the layout of its JSON response for a second output, so the
    # default signature has one.
    default = wrap(lambda *inputs: {output_name: serve(*inputs)})
    with_features = wrap(lambda *inputs: compiled(*inputs))
    signatures = {"serve": default, "serving_default": default, FEATURES_SIGNATURE: with_features}
    module = tf.Module()
    module.serve = serve
    module.weights = [variable.value for variable in job.model.variables]
    # TensorFlow treats a path as a glob pattern, so one with brackets would match nothing.
    with tempfile.TemporaryDirectory() as directory:
        tf.saved_model.save(module, f"{directory}/model", signatures=signatures)
        shutil.copytree(f"{directory}/model", path)
    write_json(path / SAVEDMODEL_CARD_FILE, job.model.card.model_dump(mode="json"))


def load_export(path: Path, card: ModelCard) -> SignaturePredictor:
    """Open the export at `path`, of the model of `card`, in its own runtime."""
    with tempfile.TemporaryDirectory() as directory:
        module = tf.saved_model.load(str(shutil.copytree(path, Path(directory, "model"))))
    # The closure keeps `module`, which owns the variables, alive.
    return SignaturePredictor(lambda **x: module.signatures[FEATURES_SIGNATURE](**x), card)
