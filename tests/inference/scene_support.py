"""A scene model without weights, and tiles for it. Worker processes import this module."""

import laspy
import numpy as np

from keras_pointkan import scenes
from keras_pointkan.inference import Outputs, Predictor
from keras_pointkan.zoo import ModelCard
from tests.support import SURVEY_OFFSET

CODES = np.array([1, 2, 5, 6])


class ProjectionPredictor(Predictor):
    """Projects the features of a point and of its voxels at every level onto four classes.

    Its labels therefore depend on the same surroundings as a network's inputs.
    """

    def __init__(self, path=None, codes=CODES):
        self.path = path
        self.input_sizes = []
        self._card = ModelCard(
            architecture="edge-kan",
            task="semantic",
            num_classes=4,
            parameters=0,
            channels=["x", "y", "z"],
            settings={"widths": [32, 32], "blocks": 1, "k": 6},
            class_names=["other", "ground", "vegetation", "building"],
            scene={"voxel_size": 0.25, "class_codes": list(codes), "density_range": [1, 10]},
        )

    @property
    def card(self):
        return self._card

    @property
    def is_serial(self):
        return True

    def run_batch(self, inputs):
        def project(name):
            features = inputs[name][0]
            weights = np.random.default_rng(0).normal(size=(features.shape[1], 4))
            return np.sin(np.einsum("nf,fc->nc", features, weights))

        self.input_sizes.append(inputs["features_0"].shape[1])
        voxels = project("features_0") + project("features_1")[inputs["parents_1"][0]]
        scores = np.exp(project("point_features") + voxels[inputs["parents_0"][0]])
        return Outputs((scores / scores.sum(axis=1, keepdims=True))[None])


def compute_whole_probabilities(predictor, xyz, returns=None):
    """Run `predictor` on all of `xyz` at once."""

    def run(inputs):
        return predictor.run_batch(inputs).probabilities

    return scenes.compute_probabilities(run, predictor.card, xyz, returns)


def make_terrain(count=2000, size=(25, 20), seed=0):
    """Return rough terrain in map coordinates, in random order."""
    xyz = np.random.default_rng(seed).random((count, 3)) * (*size, 0.6)
    xyz[:, 2] += 2 * np.sin(xyz[:, 0] / 5) + (xyz[:, 1] % 15 < 4) * 5
    return (xyz + SURVEY_OFFSET).round(2)


def write_tile(path, xyz, **dimensions):
    header = laspy.LasHeader(version="1.4", point_format=6)
    header.offsets = xyz[0].round()
    tile = laspy.LasData(header)
    tile.xyz = xyz
    for name, values in dimensions.items():
        tile[name] = values
    path.parent.mkdir(parents=True, exist_ok=True)
    tile.write(path)
    return path
