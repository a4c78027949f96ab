"""Labelling in chunks gives the labels of the whole scene, within a bounded chunk size."""

from pathlib import Path

import laspy
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import KDTree

from keras_pointkan import scenes, segment
from keras_pointkan.inference.tiles import segmenter, spool
from keras_pointkan.inference.tiles.chunks import LoadSample, estimate_load, plan_chunks
from keras_pointkan.io import scene as scene_io
from tests.inference.scene_support import (
    CODES,
    ProjectionPredictor,
    compute_whole_probabilities,
    make_terrain,
    write_tile,
)

LAYOUTS = {
    "uniform": lambda rng: rng.random((2, 20_000)) * 500,
    "corridor": lambda rng: rng.random(20_000) * 5000 + rng.normal(0, 5, (2, 20_000)),
    "outliers": lambda rng: np.hstack([rng.random((2, 20_000)) * 500, [[-1e9, 1e12], [0, 1e12]]]),
    "clusters": lambda rng: rng.random((2, 20_000)) * 150 + rng.integers(3, size=(2, 20_000)) * 1e5,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_plan_covers_each_point_once_with_its_halo(layout, rng):
    xy = LAYOUTS[layout](rng)
    root = plan_chunks(
        LoadSample(xy, np.ones_like(xy)), halo=10, budget=estimate_load(1500, 1500, 1500)
    )
    core_counts = np.zeros(xy.shape[1], int)
    total = 0
    for chunk, indices in root.route(xy):
        is_near = ((chunk.lower - 10 <= xy.T) & (chunk.upper + 10 >= xy.T)).all(axis=1)
        assert_array_equal(indices, np.flatnonzero(is_near))
        assert len(indices) <= 1500
        core_counts += chunk.contains(*xy)
        total += len(indices)
    assert (core_counts == 1).all()
    assert total < 1.5 * xy.shape[1]


def test_chunks_on_disk_match_whole_scene(monkeypatch, rng):
    monkeypatch.setattr(segmenter, "CHUNK_BYTES", 19e6)
    monkeypatch.setattr(spool, "MAX_MEMORY_BYTES", 0)
    monkeypatch.setattr(scene_io, "BLOCK_SIZE", 7000)
    xyz = make_terrain(30_000, (100, 80))
    xyz[5] += (3e6, -4e6, 0)
    returns = np.sort(rng.integers(1, 4, (len(xyz), 2)))
    predictor = ProjectionPredictor()
    expected = compute_whole_probabilities(predictor, xyz, returns)
    whole_size = predictor.input_sizes.pop()
    columns = "x,y,z,return_number,number_of_returns"
    (result,) = segment(
        np.hstack([xyz, returns]), predictor, columns=columns, confidence=True, threads=3
    )
    assert len(predictor.input_sizes) >= 4
    assert max(predictor.input_sizes) < whole_size / 2
    assert (result.labels != CODES[expected.argmax(axis=1)]).mean() < 0.001
    assert np.quantile(np.abs(result.confidence - expected.max(axis=1)), 0.999) < 0.002

    monkeypatch.setattr(scenes, "get_halo", lambda card: 0.01)
    (without_halo,) = segment(np.hstack([xyz, returns]), predictor, columns=columns)
    assert (without_halo.labels != result.labels).mean() > 0.01


def test_dense_scene_thins_only_outer_halo(monkeypatch):
    monkeypatch.setattr(segmenter, "CHUNK_BYTES", 40e6)
    xyz = make_terrain(150_000, (40, 1.5)) * (1, 1, 0)
    seen = []
    make_inputs = scenes.labelling.make_inputs
    monkeypatch.setattr(
        scenes.labelling, "make_inputs", lambda *args: seen.append(args[1]) or make_inputs(*args)
    )
    (result,) = segment(xyz, ProjectionPredictor())
    assert np.isin(result.labels, CODES).all()
    assert len(np.unique(np.concatenate(seen), axis=0)) == len(np.unique(xyz, axis=0))
    for points in seen:
        lowest, highest = points[:, 0].min(), points[:, 0].max()
        assert len(points) < 0.9 * ((xyz[:, 0] >= lowest) & (xyz[:, 0] <= highest)).sum()


def test_chunk_too_dense_to_split_is_thinned(monkeypatch):
    monkeypatch.setattr(segmenter, "CHUNK_BYTES", 1.9e6)
    predictor = ProjectionPredictor()
    (result,) = segment(make_terrain(20_000, (6, 6)), predictor)
    assert np.isin(result.labels, CODES).all()
    assert sum(result.classes.values()) == 20_000
    assert 500 < max(predictor.input_sizes) < 1200
    assert result.reason == "denser than the model's training data"


def test_noise_keeps_its_class_and_withheld_points_take_nearest_label():
    xyz = make_terrain()
    classes = np.resize([0, 7, 18, 2, 9, 0, 0, 0], len(xyz))
    is_noise = np.isin(classes, (7, 18))
    is_withheld = np.arange(len(xyz)) % 5 == 0
    source = write_tile(Path("a.laz"), xyz, classification=classes, withheld=is_withheld)
    xyz = laspy.read(source).xyz
    predictor = ProjectionPredictor()
    (result,) = segment(source, predictor, out="b.laz", confidence=True)
    visible = xyz[~is_noise & ~is_withheld]
    expected = compute_whole_probabilities(predictor, visible)[KDTree(visible).query(xyz)[1]]
    output = laspy.read("b.laz")
    assert_array_equal(
        output.classification, np.where(is_noise, classes, CODES[expected.argmax(1)])
    )
    assert_allclose(output["confidence"], np.where(is_noise, 0, expected.max(axis=1)), atol=1e-3)
    assert_array_equal(output.withheld, is_withheld)
    assert_array_equal(result.labels == -1, is_noise)
    assert result.skipped == is_noise.sum()
    assert not segment(source, ProjectionPredictor(codes=[1, 2, 7, 18]))[0].skipped


@pytest.mark.parametrize(
    ("count", "dimensions", "skipped"),
    [(1, {}, 0), (100, {"withheld": [1] * 100}, 0), (100, {"classification": [7] * 100}, 100)],
    ids=["one_point", "all_withheld", "all_noise"],
)
def test_degenerate_tile_is_written_and_unsure(count, dimensions, skipped):
    source = write_tile(Path("a.las"), make_terrain(count), **dimensions)
    (result,) = segment(source, ProjectionPredictor(), out="b.las")
    assert (result.skipped, result.unsure) == (skipped, True)
    assert np.isin(laspy.read("b.las").classification, [*CODES, 7]).all()
    assert segment(source, ProjectionPredictor(), out="b.png")[0].out == "b.png"
