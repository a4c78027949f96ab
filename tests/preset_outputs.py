"""Print each preset's outputs for a generated table and chair, or village, on the current backend.

To record a new preset: `python -m tests.preset_outputs > tests/preset_outputs.json`.
"""

import json

import keras
import numpy as np

from keras_pointkan import scenes, zoo
from tests.scenes.support import make_village
from tests.support import CHAIR, TABLE


def compute_outputs(name):
    """Return the probabilities above 0.01 by class index. A segmenter's are means over points."""
    model = zoo.load(name)
    model.run_eagerly = keras.backend.backend() == "tensorflow"  # faster than one compilation
    model.jit_compile = keras.backend.backend() == "jax"
    if model.card.scene:
        village = make_village(side=30)
        inputs = scenes.make_inputs(model.card, village.xyz, village.returns)
        return summarize(model.predict_on_batch(inputs).mean(axis=1))
    categories = [model.card.find_category(category) or 0 for category in ("table", "chair")]
    clouds = np.float32([TABLE, CHAIR])
    if model.card.has_normals:  # any fixed unit vectors serve
        clouds = np.dstack([clouds, clouds / np.linalg.norm(clouds, axis=-1, keepdims=True)])
    inputs = model.pack_inputs(clouds, np.int32(categories))
    means = model.predict_on_batch(inputs).reshape(2, -1, model.card.num_classes).mean(axis=1)
    return summarize(means)


def summarize(means):
    return [
        {index: round(value, 4) for index, value in enumerate(row) if value > 0.01}
        for row in means.tolist()
    ]


if __name__ == "__main__":
    lines = (f' "{name}": {json.dumps(compute_outputs(name))}' for name in zoo.list_presets())
    print("{", ",\n".join(lines), "}", sep="\n")
