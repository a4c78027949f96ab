"""Plots of a model's KAN functions."""

import numpy as np
import pytest
from matplotlib.axes import Axes

from keras_pointkan import PointKANError, models, plots


def test_kan_functions_sum_to_layer_output(monkeypatch):
    model = models.build("pointnet-kan", 2, width=1)
    curves = []
    monkeypatch.setattr(Axes, "plot", lambda self, x, y: curves.append((x, y)))
    assert plots.kan_functions(model, "a.png") == 2
    inputs = np.stack([x for x, _ in curves], axis=1).astype("float32")
    np.testing.assert_allclose(sum(y for _, y in curves), model.layers[2].map(inputs), atol=1e-5)


def test_kan_functions_rejects_layer_out_of_range():
    with pytest.raises(PointKANError, match="1 to 4, not 9"):
        plots.kan_functions("edge_kan", "a.png", 9)
