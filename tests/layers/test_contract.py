"""The contract of every layer and architecture, on every backend.

Each case is saved here, loaded in a new process under each backend, and compared with its PyTorch
reference in float64.
"""

import functools
import itertools
import pickle
import sys

import keras
import numpy as np
import pytest
import torch

from benchmarks.reference_models import get_orthogonality_loss
from keras_pointkan import layers
from keras_pointkan.layers.categories import MASKED_LOGIT
from keras_pointkan.scenes.pyramid import build_inputs, get_input_specs, pad_inputs
from keras_pointkan.zoo.architectures import ARCHITECTURES
from tests.layers.contract import is_architecture
from tests.layers.contract_cases import CASES
from tests.support import run_process

BACKENDS = ("tensorflow", "jax", "torch")
# The architectures that run without `-m exhaustive`. They are slow to compile, and consist of
# layers that every backend checks.
DEFAULT_ARCHITECTURE_CASES = {
    "tensorflow": ("edge-kan-parts", "pointnet-kan", "edge-kan-scene"),
    "jax": ("edge-kan",),
    "torch": CASES,
}
BATCH_SIZE = 12
POINT_COUNT = 12
# Seed 0 puts a ReLU's input within rounding of 0, where either subgradient is correct.
SEEDS = {"edge-kan": 4}


def randomize_weights(model, rng):
    """Replace the initial values, which hide defects: zero matrices, and no negative scale."""
    for weight in model.weights:
        shape = tuple(weight.shape)
        if weight.name == "kernel":
            weight.assign(rng.normal(size=shape) / np.sqrt(np.prod(shape[:-1])) / 2)
        elif weight.name == "gamma":
            weight.assign(rng.uniform(0.5, 1.5, shape) * rng.choice((-1, 1, 1), shape))
        elif weight.name == "moving_variance":
            weight.assign(rng.uniform(0.1, 0.5, shape))
        elif weight.name != "momentum":
            weight.assign(rng.normal(size=shape) * 0.1)
    # Trained transformers stay near the identity. Far from it, they amplify rounding errors.
    for layer in model.layers:
        if isinstance(layer, layers.SpatialTransformer):
            for weight in layer.to_matrix.weights:
                weight.assign(weight * (0.3 / layer.size))


def copy_weights(model, reference):
    moving_statistics = [weight for weight in model.weights if weight.name.startswith("moving")]
    running_statistics = [value for name, value in reference.named_buffers() if "running" in name]
    for source, target in (
        *zip(model.trainable_weights, reference.parameters(), strict=True),
        *zip(moving_statistics, running_statistics, strict=True),
    ):
        assert target.shape == tuple(source.shape)
        target.data = torch.tensor(source.numpy(), dtype=torch.float64)


def run_reference_training_step(reference, inputs, loss_weights):
    def track_biased_variance(norm, arguments):
        """Keras tracks the variance that it normalises by; PyTorch, n / (n - 1) times that."""
        batch_variance = arguments[0].detach().flatten(0, -2).var(0, correction=0)
        norm.biased_variance = 0.9 * norm.running_var + 0.1 * batch_variance

    norms = [module for module in reference.modules() if isinstance(module, torch.nn.BatchNorm1d)]
    for norm in norms:
        norm.register_forward_pre_hook(track_biased_variance)
    outputs = reference.train()(*inputs)
    loss = (outputs.tanh() * torch.tensor(loss_weights)).sum() + get_orthogonality_loss(reference)
    if list(reference.parameters()):
        loss.backward()
    return {
        "loss": loss.item(),
        "gradients": [weight.grad.numpy() for weight in reference.parameters()],
        "moving_statistics": [
            value.numpy() for norm in norms for value in (norm.running_mean, norm.biased_variance)
        ],
    }


def make_pyramids(clouds):
    """Return the inputs of the scene case for `clouds`, with each level padded to their size."""
    specs = get_input_specs(2, 4)
    pyramids = [build_inputs(4 * cloud, None, 1, 2, 4) for cloud in clouds]
    rows = [pad_inputs(pyramid, specs, [clouds.shape[1]] * 3) for pyramid in pyramids]
    return {name: np.stack([row[name] for row in rows]) for name in specs}


def convert_to_torch(array):
    return torch.tensor(array, dtype=torch.float64 if array.dtype.kind == "f" else torch.int64)


def prepare_case(name, directory):
    """Write the model and inputs of the case `name` to `directory`. Return the expected results."""
    case = CASES[name]
    rng = np.random.default_rng(SEEDS.get(name, 0))
    model = case.build_model()
    reference = case.build_reference().double().eval()
    randomize_weights(model, rng)
    copy_weights(model, reference)
    model.save(directory / f"{name}.keras")

    def make_clouds(batch_size, point_count):
        # Each cloud has its own scales, or batch normalisation would amplify rounding errors.
        scales = rng.uniform(0.2, 1.5, (batch_size, 1, case.channels))
        clouds = rng.normal(size=(batch_size, point_count, case.channels)) * scales + 0.3
        return clouds.astype("float32")

    batch = make_clouds(BATCH_SIZE, POINT_COUNT)
    permutation = rng.permutation(POINT_COUNT)
    inputs = {
        "batch": batch,
        "shuffled": batch[:, permutation],
        "single_cloud": batch[:1],
        "other_shape": make_clouds(2, 37),
    }
    categories = {key: np.arange(len(x), dtype="int32") % 2 for key, x in inputs.items()}
    reference_inputs = {key: [torch.tensor(x).double()] for key, x in inputs.items()}
    if case.is_scene:
        inputs = {key: make_pyramids(x) for key, x in inputs.items()}
        reference_inputs = {
            key: [keras.tree.map_structure(convert_to_torch, x)] for key, x in inputs.items()
        }
    elif len(model.inputs) == 2:
        inputs = {key: model.pack_inputs(x, categories[key]) for key, x in inputs.items()}
        for key, tensors in reference_inputs.items():
            tensors.append(torch.tensor(categories[key]))
    with torch.no_grad():
        outputs = {key: reference(*x).numpy() for key, x in reference_inputs.items()}
    loss_weights = rng.normal(size=outputs["batch"].shape).astype("float32")
    job = {"inputs": inputs, "loss_weights": loss_weights}
    (directory / f"{name}.job").write_bytes(pickle.dumps(job))
    training = run_reference_training_step(reference, reference_inputs["batch"], loss_weights)
    return training | {"outputs": outputs, "permutation": permutation}


def iter_parameters():
    for backend, name in itertools.product(BACKENDS, CASES):
        is_exhaustive = is_architecture(name) and name not in DEFAULT_ARCHITECTURE_CASES[backend]
        yield pytest.param(backend, name, marks=[pytest.mark.exhaustive] if is_exhaustive else [])


@pytest.fixture(scope="module")
def case_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("contract")


@pytest.fixture(scope="module")
def expected_results(case_directory):
    return {name: prepare_case(name, case_directory) for name in CASES}


@pytest.fixture(scope="module")
def get_results(case_directory, expected_results, request):
    """A function that returns a backend's results for all its selected cases, from one process."""
    selected = [
        item.callspec.params
        for item in request.session.items
        if item.originalname == "test_contract"
    ]

    @functools.cache
    def run_backend(backend):
        names = [case["name"] for case in selected if case["backend"] == backend]
        command = (sys.executable, "-m", "tests.layers.contract", case_directory, *names)
        return run_process(*command, KERAS_BACKEND=backend)

    @functools.cache
    def load_results(backend):
        process = run_backend(backend)
        assert process.returncode == 0, process.stderr
        return pickle.loads((case_directory / f"{backend}.results").read_bytes())

    return load_results


def assert_close(actual, expected, tolerance=1e-4, min_scale=1e-3):
    """Allow an error of `tolerance` times the largest unmasked expected value."""
    scale = max(np.abs(np.where(expected == MASKED_LOGIT, 0, expected)).max(), min_scale)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale)


def test_every_layer_and_architecture_has_a_case():
    # The augmentations are random, so `test_augmentation.py` checks their properties instead.
    names = [x for x in layers.__all__ if not issubclass(getattr(layers, x), layers.Augmentation)]
    assert {*names, *ARCHITECTURES} <= set(CASES)


@pytest.mark.parametrize(("backend", "name"), list(iter_parameters()))
def test_contract(backend, name, case_directory, expected_results, get_results):
    actual = get_results(backend)[name]
    expected = expected_results[name]
    assert isinstance(actual, dict), actual

    assert actual["same_config"]
    if is_architecture(name):
        assert actual["xla_by_default"] == (backend != "torch")

    outputs = actual["outputs"]
    for key, output in outputs.items():
        assert_close(output, expected["outputs"][key])
    batch = outputs["batch"]
    permuted = batch[:, expected["permutation"]] if batch.ndim == 3 else batch
    assert_close(outputs["shuffled"], permuted)
    if "single_cloud" in outputs:
        assert_close(outputs["single_cloud"], batch[:1])

    if expected["gradients"]:
        assert_close(actual["loss"], expected["loss"], min_scale=10)
        max_gradient = max(np.abs(gradient).max() for gradient in expected["gradients"])
        for pair in zip(actual["gradients"], expected["gradients"], strict=True):
            assert_close(*pair, tolerance=2e-3, min_scale=max_gradient / 100)
    for pair in zip(actual["moving_statistics"], expected["moving_statistics"], strict=True):
        assert_close(*pair)

    reloaded = keras.saving.load_model(case_directory / f"{name}.{backend}.keras", compile=False)
    for pair in zip(reloaded.get_weights(), actual["weights"], strict=True):
        np.testing.assert_array_equal(*pair)
