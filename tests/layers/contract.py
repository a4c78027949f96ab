"""Run contract cases on one backend: `python -m tests.layers.contract DIRECTORY CASE...`.

A process has one Keras backend, so test_contract.py starts one per backend and checks the results.
"""

import json
import pickle
import sys
import traceback
from pathlib import Path

import keras
from keras import ops

import keras_pointkan  # noqa: F401  (registers the layers)

USE_XLA = keras.backend.backend() != "torch"


def compute_gradients(model, inputs, loss_weights):
    """Run `train_on_batch`. With SGD at a learning rate of 1, the update is the gradient."""
    before = [weight.numpy().copy() for weight in model.trainable_weights]
    model.compile(
        keras.optimizers.SGD(1.0),
        lambda weights, outputs: ops.sum(weights * ops.tanh(outputs)),
        jit_compile=USE_XLA,
    )
    model.optimizer.build(model.trainable_weights)
    loss = model.train_on_batch(inputs, loss_weights)
    pairs = zip(before, model.trainable_weights, strict=True)
    return loss, [old - new.numpy() for old, new in pairs]


def is_architecture(case_name):
    return case_name.islower()


def run_case(directory, name):
    job = pickle.loads((directory / f"{name}.job").read_bytes())
    model = keras.saving.load_model(directory / f"{name}.keras")
    config = json.dumps(keras.saving.serialize_keras_object(model))
    rebuilt = keras.saving.deserialize_keras_object(json.loads(config))
    rebuilt.set_weights(model.get_weights())
    result = {
        "same_config": json.dumps(keras.saving.serialize_keras_object(rebuilt)) == config,
        "xla_by_default": model.jit_compile,
    }
    rebuilt.jit_compile = USE_XLA
    # Each shape is a compilation. The export tests run architectures on other shapes under XLA.
    keys = ("batch", "shuffled") if USE_XLA and is_architecture(name) else job["inputs"]
    result["outputs"] = {key: rebuilt.predict_on_batch(job["inputs"][key]) for key in keys}
    if model.trainable_weights:
        result["loss"], result["gradients"] = compute_gradients(
            model, job["inputs"]["batch"], job["loss_weights"]
        )
    result["moving_statistics"] = [
        weight.numpy() for weight in model.weights if weight.name.startswith("moving")
    ]
    model.save(directory / f"{name}.{keras.backend.backend()}.keras")
    result["weights"] = model.get_weights()
    return result


if __name__ == "__main__":
    directory = Path(sys.argv[1])
    results = {}
    for name in sys.argv[2:]:
        try:
            results[name] = run_case(directory, name)
        except Exception:
            results[name] = traceback.format_exc()
    (directory / f"{keras.backend.backend()}.results").write_bytes(pickle.dumps(results))
