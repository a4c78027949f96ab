"""The scene preset on the example scene, through the command."""

import json
import runpy

import laspy
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from keras_pointkan import load_predictor, segment
from keras_pointkan.inference.tiles import segmenter
from tests.inference.scene_support import CODES, compute_whole_probabilities
from tests.support import EXAMPLES, run_python

VILLAGE = EXAMPLES / "village.laz"
RUN_COMMAND = """
import sys
from pointkan_cli.main import app

assert not app(sys.argv[1:], standalone_mode=False)
assert not {"keras", "tensorflow", "jax", "torch", "distributed"} & sys.modules.keys()
"""


def test_command_classifies_example_without_keras():
    village, expected = runpy.run_path(str(EXAMPLES / "make.py"))["make_village"]()
    arguments = "--model edge_kan_aerial --out classified.laz --json"
    row = json.loads(run_python(RUN_COMMAND, "segment", VILLAGE, *arguments.split()))
    assert (row["points"], row["unsure"]) == (len(expected), False)
    output = laspy.read("classified.laz")
    assert_array_equal(output.xyz, village.xyz)
    assert output.header.parse_crs().to_epsg() == 25832
    for code in (2, 5, 6):
        assert np.mean(output.classification[expected == code] == code) > 0.9


def test_chunk_borders_change_few_labels(monkeypatch):
    village = laspy.read(VILLAGE)
    xyz = np.concatenate([village.xyz + np.array([100, 0, 4]) * index for index in range(4)])
    predictor = load_predictor("edge_kan_aerial")
    expected = CODES[compute_whole_probabilities(predictor, xyz).argmax(axis=1)]
    monkeypatch.setattr(segmenter, "CHUNK_BYTES", 65e6)
    assert np.mean(segment(xyz, predictor)[0].labels != expected) < 0.001


@pytest.mark.exhaustive
def test_keras_runtime_gives_same_labels():
    (expected,) = segment(VILLAGE, "edge_kan_aerial")
    (actual,) = segment(VILLAGE, load_predictor("edge_kan_aerial", "keras").warm_up())
    assert np.mean(actual.labels != expected.labels) < 0.001
