"""Crops, their augmentation, and the padded batches."""

from pathlib import Path

import numpy as np
import pytest

from keras_pointkan.scenes import synthesis
from keras_pointkan.scenes.batches import SceneBatches
from keras_pointkan.scenes.classes import ClassMap
from keras_pointkan.scenes.crops import CropOptions, CropSampler
from keras_pointkan.scenes.pyramid import get_input_specs
from keras_pointkan.scenes.store import RECORD
from tests.scenes.support import load_tile, make_village

CLASSES = ClassMap(("ground", "tree", "roof"), ((2,), (5,), (6,)))


def make_batches(tile, seed=0, **options):
    sampler = CropSampler([tile], CLASSES, CropOptions(1.0, 400, **options))
    return SceneBatches(sampler, CLASSES, 3, 5, batch_size=2, steps_per_epoch=6, seed=seed)


def make_plane(rng):
    points = np.zeros(8000, RECORD)
    points["xyz"][:, :2] = rng.uniform(-60, 60, (8000, 2))
    points["code"] = 2
    return points


def test_batches_have_fixed_shapes_valid_indices_and_depend_only_on_seed_and_epoch():
    tile = load_tile(Path("a.las"), make_village())
    options = {"stretch": 0.2, "jitter": 0.1, "min_density": 0.1, "synthesis": 1}
    source = make_batches(tile, **options)
    batches = list(source.iter_batches(1))
    assert len(batches) == 6
    for batch in batches:
        for name, spec in get_input_specs(3, 5).items():
            assert batch[name].shape == (2, source.sizes[spec.axis], *spec.trailing_shape)
            assert np.isfinite(batch[name]).all()
        for level in range(3):
            indices = np.r_[batch[f"parents_{level}"].flat, batch[f"neighbors_{level}"].flat]
            assert 0 <= indices.min() <= indices.max() < source.sizes[level + 1]
    np.testing.assert_equal(list(make_batches(tile, **options).iter_batches(1)), batches)
    assert (next(source.iter_batches(2))["targets"] != batches[0]["targets"]).any()


def test_targets_belong_to_their_points_and_favour_rare_classes():
    scene = make_village(side=120)
    scene.classes[::2] = -1
    batches = list(make_batches(load_tile(Path("a.las"), scene)).iter_batches(1))
    targets = np.concatenate([batch["targets"] for batch in batches])
    has_later_return = np.concatenate([batch["point_features"][..., -1] for batch in batches]) > 0
    assert set(targets.flat) == {0, 1, 2}
    assert set(targets[has_later_return]) == {1}

    scene.classes[:] = 2
    scene.classes[(scene.xyz[:, :2] < scene.xyz[:, :2].min(axis=0) + 12).all(axis=1)] = 6
    sampler = CropSampler([load_tile(Path("b.las"), scene)], CLASSES, CropOptions(1.0, 50))
    rng = np.random.default_rng(0)
    roof_fraction = np.mean([(sampler.sample(rng, 50)["code"] == 6).mean() for _ in range(200)])
    assert roof_fraction > 3 * (scene.classes == 6).mean()


@pytest.mark.parametrize("seed", range(5))
def test_synthetic_objects_have_the_labels_of_their_geometry(seed):
    rng = np.random.default_rng(seed)
    donor = make_plane(rng)[:4000]
    donor["xyz"] *= 0.2
    donor["code"][donor["xyz"][:, 0] > 0] = 6
    donor["xyz"][:, 2] = np.where(donor["code"] == 6, 107, 100)
    pasted = synthesis.paste_buildings(make_plane(rng), donor, 0.5, rng)
    assert set(pasted["xyz"][pasted["code"] == 6, 2]) == {7}
    assert (pasted["code"] == 2).sum() < 8000

    points = synthesis.add_low_outliers(synthesis.add_building(make_plane(rng), rng), rng)
    heights = points["xyz"][:, 2]
    np.testing.assert_array_equal(points["code"], np.select([heights > 2, heights < 0], [6, 1], 2))
    assert set(points["code"]) == {1, 2, 6}


def test_relief_moves_ground_and_keeps_roofs_nearly_flat(rng):
    for _ in range(10):
        points = make_plane(rng)
        is_roof = (np.abs(points["xyz"][:, :2]) < 12).all(axis=1)
        points["code"][is_roof] = 6
        synthesis.add_relief(points, rng)
        assert np.ptp(points["xyz"][is_roof, 2]) <= 2 + 1e-4
        assert np.ptp(points["xyz"][~is_roof, 2]) > 0
