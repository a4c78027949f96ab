import numpy as np
import pytest
from scipy.spatial.distance import cdist

from keras_pointkan.inference.features import (
    compute_centroid_distances,
    fit_centroids,
    normalize_features,
)


def sample_features(centres, count, rng):
    labels = np.arange(len(centres)).repeat(count)
    features = centres[labels] + rng.normal(0, 0.4, (len(labels), centres.shape[1]))
    return normalize_features(features), labels


@pytest.mark.parametrize("count", [3, 100])
def test_threshold_accepts_own_classes_and_rejects_others(count, rng):
    own, foreign = rng.normal(size=(2, 4, 64))
    section = fit_centroids(*sample_features(own, count, rng))
    for centres, expected in ((own, False), (foreign, True)):
        distances = compute_centroid_distances(section, sample_features(centres, 50, rng)[0])
        assert ((distances > section["max_distance"]) == expected).all()


def test_distances_are_cosine_distances_to_the_nearest_centroid(rng):
    features, queries = rng.normal(size=(2, 5, 16))
    section = fit_centroids(normalize_features(features), np.array([0, 2, 3, 5, 9]))
    expected = cdist(queries, features, "cosine").min(axis=1)
    np.testing.assert_allclose(compute_centroid_distances(section, queries), expected, atol=1e-3)
