"""`KerasPredictor`."""

import numpy as np
import pytest

from keras_pointkan import load_predictor, models, predict, segment
from keras_pointkan.layers.finite import NaNUnlessFinite
from keras_pointkan.models.predictor import KerasPredictor
from tests.support import FORMAT_1


@pytest.fixture
def compilations(monkeypatch):
    """Record each trace of a model, and the first use of each input shape, which XLA compiles."""
    events = []
    call = NaNUnlessFinite.call
    run_batch = KerasPredictor.run_batch

    def record_trace(self, logits, points):
        events.append("trace")
        return call(self, logits, points)

    def record_shape(self, inputs):
        if (event := (id(self), inputs["points"].shape)) not in events:
            events.append(event)
        return run_batch(self, inputs)

    monkeypatch.setattr(NaNUnlessFinite, "call", record_trace)
    monkeypatch.setattr(KerasPredictor, "run_batch", record_shape)
    return events


@pytest.mark.parametrize("outlier_exposure_rate", [0.0, 0.2])
def test_predict_compiles_nothing_after_warm_up(outlier_exposure_rate, compilations, rng):
    model = models.build("pointnet-kan", 3, width=8)
    model.card.points = 64
    model.card.recipe = {"epochs": 1, "unsure": outlier_exposure_rate}
    compilations.clear()
    predictor = load_predictor(model).warm_up()
    expected = list(compilations)
    assert "trace" in expected
    for file_count in (1, 1, 2, 7, 50, 1):
        clouds = [rng.normal(size=(rng.integers(20, 200), 3)) for _ in range(file_count)]
        for up in ("auto", "z"):
            assert len(predict(clouds, predictor, up=up)) == file_count
    assert compilations == expected


def test_segment_compiles_nothing_after_warm_up(compilations, rng):
    predictor = load_predictor(FORMAT_1 / "finished").warm_up()
    expected = list(compilations)
    segment([rng.normal(size=(point_count, 3)) for point_count in (30, 200, 5000)], predictor)
    assert compilations == expected


def test_eager_and_compiled_predictors_agree(rng):
    clouds = rng.normal(size=(5, 30, 3))
    path = FORMAT_1 / "finished/categories"
    actual = load_predictor(path, eager=True).predict(clouds)
    expected = load_predictor(path).predict(clouds, batch_size=3)
    np.testing.assert_allclose(actual.probabilities, expected.probabilities, atol=1e-5)
    np.testing.assert_allclose(actual.features, expected.features, atol=1e-4)
