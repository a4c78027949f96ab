"""The generated `shapes` dataset."""

from keras_pointkan import data


def test_shapes_is_deterministic_and_splits_are_disjoint():
    train = data.load("shapes", "train", points=16)
    test = data.load("shapes", "test", points=16)
    repeated = data.load("shapes", "test", points=16)
    assert test.compute_fingerprint() == repeated.compute_fingerprint()
    training_clouds = {cloud.tobytes() for cloud in train.points}
    assert training_clouds.isdisjoint(cloud.tobytes() for cloud in test.points)
