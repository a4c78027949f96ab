"""Several devices and hosts, as virtual CPU devices and processes on the loopback interface."""

import contextlib
import json
import socket
import time
from pathlib import Path

import keras
import numpy as np
import pytest

from keras_pointkan import PointKANError, train, zoo
from keras_pointkan.training import Hosts
from keras_pointkan.training.distribution import DistributionContext
from tests.support import POINTKAN, TIMEOUT_SECONDS, run_python, start_process

# SGD, because Adam amplifies the rounding error of a zero gradient to a full step.
RECIPE = "width=16 head=mlp optimizer=sgd batch_size=8 epochs=3 least_steps=30 learning_rate=1e-4"
LIST_COLLECTIVES = """
import json, re, jax, keras, numpy as np
from keras_pointkan import layers
from keras_pointkan.layers.moments import LocalMoments
from keras_pointkan.layers.sampling import FarthestPoints

def compute_gradients(model, points):
    def compute_loss(weights, points):
        outputs, state = model.stateless_call(weights, statistics, points, training=True)
        return (outputs * np.cos(np.arange(outputs.size)).reshape(outputs.shape)).mean(), state
    weights = [variable.value for variable in model.trainable_variables]
    statistics = [variable.value for variable in model.non_trainable_variables]
    compiled = jax.jit(jax.grad(compute_loss, has_aux=True)).lower(weights, points).compile()
    return compiled.as_text(), jax.tree.leaves(compiled(weights, points))

def build_model():
    keras.utils.set_random_seed(0)
    points = keras.Input((None, 3))
    x = layers.EdgeConvFTL(64, k=3, radius=2.0)(points)
    parts = [layers.PooledPerceptron(8)(x), layers.PooledPerceptron(8, None, {"degree": 2})(points)]
    moments = LocalMoments([2.0])(points, *FarthestPoints(4)(points))
    return keras.Model(points, keras.layers.Concatenate()([*parts, moments[:, 0]]))

clouds = np.random.default_rng(0).normal(size=(4, 40, 3)).astype("float32")
clouds[:2] *= 3  # so that one device's statistics are not the batch's
expected = compute_gradients(build_model(), clouds)[1]
keras.distribution.set_distribution(distribution := keras.distribution.DataParallel())
layout = distribution.get_data_layout(clouds.shape).backend_layout
text, actual = compute_gradients(build_model(), jax.device_put(clouds, layout))
for pair in zip(expected, actual, strict=True):
    np.testing.assert_allclose(*pair, rtol=1e-3, atol=1e-5)
print(json.dumps(sorted(set(re.findall(r" (all-[a-z-]+|collective-[a-z]+)\\(", text)))))
"""


@pytest.fixture
def start_training(modelnet):
    """Return a function that starts `pointkan train`. The processes end with the test."""
    settings = [word for pair in RECIPE.split() for word in ("--set", pair)]
    command = [*POINTKAN, "train", "pointnet-kan", "--dataset", "modelnet40", "--backend", "jax"]
    command += ["--data-dir", modelnet, *settings]
    with contextlib.ExitStack() as stack:

        def start_command(out, *options, device_count=1):
            environment = {"JAX_NUM_CPU_DEVICES": str(device_count), "no_proxy": "127.0.0.1"}
            process = start_process(*command, "--out", out, *options, environment=environment)
            return stack.enter_context(process)

        yield start_command


def start_hosts(start_training, *options_by_host):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        cluster = ["--coordinator", f"127.0.0.1:{probe.getsockname()[1]}", "--hosts", 2]
    return [
        start_training("hosts", *cluster, "--host-index", index, *options)
        for index, options in enumerate(options_by_host)
    ]


def assert_exits_with(process, status, message):
    log = process.communicate(timeout=TIMEOUT_SECONDS)[1]
    assert process.returncode == status, log
    assert message in log


@pytest.mark.exhaustive
def test_devices_and_resumed_hosts_give_weights_of_single_device(start_training):
    single_device = start_training("single")
    two_devices = start_training("devices", "--devices", "all", device_count=2)
    assert_exits_with(single_device, 0, "Epoch 3/3")
    assert_exits_with(two_devices, 0, "Devices: 2")

    primary, secondary = start_hosts(start_training, [], [])
    while not Path("hosts/checkpoint.keras").exists() and primary.poll() is None:
        time.sleep(0.005)
    secondary.kill()
    assert_exits_with(primary, 1, "--resume on every host")
    for process in start_hosts(start_training, ["--resume"], ["--resume"]):
        assert_exits_with(process, 0, "after epoch")

    assert keras.backend.backend() == "tensorflow"
    expected_weights = zoo.load("single").get_weights()
    assert np.abs(expected_weights[1] - 1).max() > 1e-4  # training has changed the first gamma
    for directory in ("devices", "hosts"):
        model = zoo.load(directory)
        assert model.card.training["devices"] == 2
        for actual, expected in zip(model.get_weights(), expected_weights, strict=True):
            np.testing.assert_allclose(actual, expected, rtol=5e-3, atol=5e-4)


def test_hosts_with_different_settings_do_not_train(start_training):
    for process in start_hosts(start_training, [], ["--seed", "1"]):
        assert_exits_with(process, 1, "The hosts differ in their settings")
    assert not Path("hosts").exists()


@pytest.mark.exhaustive
def test_tiled_layers_shard_batch_and_all_reduce_statistics():
    output = run_python(LIST_COLLECTIVES, KERAS_BACKEND="jax", JAX_NUM_CPU_DEVICES="2")
    assert json.loads(output) == ["all-reduce"]


def test_distribution_reports_invalid_arguments(monkeypatch):
    with pytest.raises(PointKANError, match="needs the jax backend"):
        train("pointnet-kan", "shapes", devices="all")
    with pytest.raises(PointKANError, match="HOST:PORT"):
        Hosts("node", 2, 0)
    with pytest.raises(PointKANError, match="from 0 to 1"):
        Hosts("node:1234", 2, 2)
    monkeypatch.setattr(DistributionContext, "device_count", 4)
    with pytest.raises(PointKANError, match="`batch_size=28`"):
        DistributionContext().check_batch_size(30)
