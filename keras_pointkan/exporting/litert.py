"""Export to one file for LiteRT, with built-in operations only."""

import zipfile
from pathlib import Path

import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from ..utils.concurrency import get_cpu_count
from ..zoo.model_card import ModelCard
from ..zoo.registry import CARD_FILE
from .job import ExportJob
from .runtime import SignaturePredictor
from .signature import make_serving_function


def write_model(job: ExportJob, path: Path) -> None:
    """Write the model of `job` to `path`."""
    module = tf.Module()
    module.weights = [variable.value for variable in job.model.variables]
    function = make_serving_function(job).get_concrete_function()
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function], module)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
    path.write_bytes(converter.convert())
    with zipfile.ZipFile(path, "a") as archive:  # as LiteRT's own tools attach files
        archive.writestr(CARD_FILE, job.model.card.to_json())


def load_export(path: Path, card: ModelCard) -> SignaturePredictor:
    """Open the export at `path`, of the model of `card`, in its own runtime."""
    interpreter = Interpreter(str(path), num_threads=get_cpu_count())
    return SignaturePredictor(interpreter.get_signature_runner(), card)
