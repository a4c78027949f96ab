"""The TensorFlow function from which every format is converted."""

import contextlib
from typing import Any

import tensorflow as tf

from ..ops import device
from ..scenes.labelling import get_model_input_specs
from ..zoo.model_card import ModelCard
from .job import PROBABILITIES, ExportJob


def make_input_signature(card: ModelCard, points: int | None = None) -> list[tf.TensorSpec]:
    """Return the input specs of the model of `card`, for `points` points per cloud or for any."""
    if card.get_task().is_scene:
        return [
            tf.TensorSpec((None, None, *spec.trailing_shape), spec.dtype, name=name)
            for name, spec in get_model_input_specs(card).items()
        ]
    specs = [tf.TensorSpec((None, points, len(card.channels)), "float32", name="points")]
    if card.part_counts:
        specs.append(tf.TensorSpec((None,), "int32", name="category"))
    return specs


def make_serving_function(job: ExportJob, jit_compile: bool = False) -> Any:
    """Wrap the model of `job` in a `tf.function` with named inputs and outputs.

    Args:
        job: The model and the options of the export.
        jit_compile: Trace for XLA. Otherwise, trace for a runtime of single operations.
    """
    model = job.model
    network = model.build_features_model()
    signature = make_input_signature(model.card, job.points)

    def serve(*inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        named = {spec.name: tensor for spec, tensor in zip(signature, inputs, strict=True)}
        with contextlib.nullcontext() if jit_compile else device.portable_tracing():
            tensors = network(model.select_inputs(named), training=False)
        outputs = dict(zip(job.output_names, tf.nest.flatten(tensors), strict=False))
        if model.outputs_logits and not job.raw:
            outputs[PROBABILITIES] = tf.nn.softmax(outputs[PROBABILITIES])
        return outputs

    return tf.function(serve, signature, autograph=False, jit_compile=jit_compile or None)
