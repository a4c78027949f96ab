import numpy as np
import pytest

from keras_pointkan import models, zoo
from keras_pointkan.models import transfer
from tests.support import CHAIR


@pytest.mark.parametrize("preset", ["edge_kan", "edge_kan_parts", "pointnet_kan_n4"])
def test_copy_weights_gives_added_channels_no_effect(preset, rng):
    base = zoo.load(preset)
    card = base.card
    settings = card.settings | {"normals": True, "extra_channels": 1}
    model = models.build(
        card.architecture, card.num_classes, card.task, "softmax", card.part_counts, **settings
    )
    transfer.copy_weights(base, model, include_head=True)
    points = np.c_[CHAIR[:200], rng.normal(size=(200, 4))][None].astype("float32")
    category = np.int32([4])
    expected = base(base.pack_inputs(points[..., :3], category))
    np.testing.assert_allclose(model(model.pack_inputs(points, category)), expected, atol=1e-4)
    assert model.card.channels[3:] == ["nx", "ny", "nz", "extra0"]


@pytest.mark.parametrize(
    ("architecture", "settings"),
    [("pointnet-kan", {"widths": (8, 8, 8)}), ("edge-kan", {"centres": 8, "widths": (8, 8)})],
)
def test_copy_category_preserves_outputs_of_that_category(architecture, settings, rng):
    base = models.build(architecture, 5, "segmentation", part_counts=(2, 3), **settings)
    model = models.build(architecture, 3, "segmentation", **settings)
    transfer.copy_category(base, model, 1)
    points = rng.normal(size=(2, 20, 3)).astype("float32")
    base.run_eagerly = True  # faster than one compilation
    expected = base.predict({"points": points, "category": [1, 1]}, verbose=0)[..., 2:]
    np.testing.assert_allclose(model(points), expected, atol=1e-5)
