"""The schedules, the loss and the optimizer, against their references."""

import keras
import numpy as np
import pytest
import torch

from keras_pointkan.training.losses import Loss, compute_cross_entropy
from keras_pointkan.training.optimizers import Muon
from keras_pointkan.training.resolution import make_config
from keras_pointkan.training.schedules import Schedule
from keras_pointkan.transforms.batch import IGNORED_LABEL
from keras_pointkan.zoo.recipes import Recipe
from tests.support import run_python

FIT_WITH_MUON = """
import keras, numpy as np
from keras_pointkan import models
from keras_pointkan.training.optimizers import Muon

keras.utils.set_random_seed(0)
labels = np.arange(16) % 2
extents = np.array([(1, 0.1, 1), (0.1, 1, 0.1)])[labels, None]
clouds = (np.random.default_rng(0).normal(size=(16, 20, 3)) * extents).astype("float32")
model = models.build("pointnet-kan", 2, width=8)
before = [weight.numpy() for weight in model.trainable_weights]
model.compile(Muon(0.02), "sparse_categorical_crossentropy")
losses = model.fit(clouds, labels, batch_size=16, epochs=20, verbose=0).history["loss"]
assert losses[-1] < losses[0] / 4, losses
for initial, weight in zip(before, model.trainable_weights, strict=True):
    assert initial.ndim < 2 or not np.allclose(initial, weight.numpy()), weight.path
"""


def test_paper_recipe_halves_learning_rate_and_raises_momentum():
    schedule = Schedule(make_config("dft-net", "modelnet40", {"recipe": "paper"}).recipe, 3)
    steps = [3 * epoch for epoch in (1, 19, 20, 40, 200)]
    rates = [float(schedule(step)) for step in steps[:4]]
    assert rates == pytest.approx([1e-3, 1e-3, 5e-4, 2.5e-4])
    momenta = [float(schedule.compute_norm_momentum(step)) for step in steps]
    assert momenta == pytest.approx([0.5, 0.5, 0.75, 0.875, 0.99])


def test_cosine_schedule_matches_keras_after_warmup():
    schedule = Schedule(Recipe(epochs=10, learning_rate=0.1), 100)
    reference = keras.optimizers.schedules.CosineDecay(0.1, 1000)
    for step in (30, 500, 900):
        assert float(schedule(step)) == pytest.approx(float(reference(step + 0.5)), rel=1e-4)
    assert float(schedule(0)) == pytest.approx(0.1 * 0.5 / 30, rel=1e-3)


def test_distillation_loss_matches_pytorch_and_skips_ignored_labels(rng):
    logits, teacher = torch.tensor(rng.normal(size=(2, 6, 5)) * 3, dtype=torch.float32)
    labels = torch.tensor([0, 4, 2, 2, IGNORED_LABEL, IGNORED_LABEL])
    functional = torch.nn.functional
    probabilities = (teacher / 3).softmax(-1)
    soft = functional.kl_div(
        (logits[:4] / 3).log_softmax(-1), probabilities[:4], reduction="batchmean"
    )
    expected = 0.75 * functional.cross_entropy(logits[:4], labels[:4]) + 0.25 * 9 * soft
    loss = Loss(Recipe(epochs=1, distillation=0.25, temperature=3), np.ones(5))
    tensors = (keras.ops.convert_to_tensor(x.numpy()) for x in (labels, logits, probabilities))
    assert float(loss(*tensors)) == pytest.approx(float(expected), rel=1e-5)


def test_cross_entropy_matches_pytorch(rng):
    logits = rng.normal(size=(4, 5)) * 30
    labels = np.array([0, 4, 2, 2])
    expected = torch.nn.functional.cross_entropy(
        torch.tensor(logits), torch.tensor(labels), label_smoothing=0.2, reduction="none"
    )
    actual = compute_cross_entropy(labels, keras.ops.convert_to_tensor(logits, "float32"), 0.2)
    np.testing.assert_allclose(keras.ops.convert_to_numpy(actual), expected, rtol=1e-5)


def apply_gradients(optimizer, initial, gradients, name):
    variable = keras.Variable(initial, dtype="float32", name=name)
    for gradient in gradients:
        optimizer.apply([keras.ops.convert_to_tensor(gradient, "float32")], [variable])
    return variable.numpy()


@pytest.mark.parametrize(
    ("name", "shape", "reference_shape"),
    [
        ("wide", (4, 9), (4, 9)),
        ("tall", (9, 4), (9, 4)),
        ("vector", (7,), (7,)),
        ("head", (9, 4), (9, 4)),
        ("kan", (3, 2, 5), (6, 5)),
    ],
)
def test_muon_matches_keras_muon(name, shape, reference_shape, rng):
    initial = rng.normal(size=shape)
    gradients = rng.normal(size=(5, *shape))
    reference = keras.optimizers.Muon(
        0.05,
        momentum=0.9,
        adam_beta_2=0.99,
        weight_decay=0.1,
        adam_weight_decay=0.1,
        exclude_layers=["head"],
    )
    expected = apply_gradients(
        reference, initial.reshape(reference_shape), gradients.reshape(-1, *reference_shape), name
    )
    actual = apply_gradients(Muon(0.05, weight_decay=0.1), initial, gradients, name)
    np.testing.assert_allclose(actual.reshape(reference_shape), expected, atol=1e-5)


@pytest.mark.exhaustive
@pytest.mark.parametrize("backend", ["jax", "torch"])
def test_muon_trains_on_other_backend(backend):
    run_python(FIT_WITH_MUON, KERAS_BACKEND=backend)
