"""Inputs outside what a model was trained on are marked unsure or refused."""

from pathlib import Path

import numpy as np
import pytest

from keras_pointkan import PointKANError, load_predictor, predict, segment, zoo
from keras_pointkan.inference import Outputs, Predictor
from keras_pointkan.inference.uncertainty import REASON_SPARSE
from tests.support import CHAIR, save_rows


class ConstantPredictor(Predictor):
    """Has the card of a model for dense clouds, and is sure of one class whatever the input."""

    card = None

    def __init__(self, label):
        self.card = zoo.card("edge_kan_aligned")
        self.card.min_points = 614
        self.label = self.card.class_names.index(label)
        self.load_classifier = load_predictor

    def run_batch(self, inputs):
        return Outputs(np.eye(40)[[self.label] * len(inputs["points"])])


@pytest.mark.parametrize("up", ["auto", "y"])
def test_sparse_cloud_is_unsure_unless_the_auxiliary_classifier_agrees(up):
    sparse, dense = predict([CHAIR[:256], CHAIR], ConstantPredictor("plant"), up=up)
    assert (sparse.reason, dense.reason) == (REASON_SPARSE, None)
    assert not predict(CHAIR[:256], ConstantPredictor("chair"), up=up)[0].unsure


def test_sparse_cloud_is_unsure_without_an_auxiliary_classifier():
    predictor = ConstantPredictor("chair")
    predictor.card.auxiliary_classifier = None
    assert predict(CHAIR[:256], predictor)[0].reason == REASON_SPARSE


def test_segmenter_is_unsure_below_its_point_count():
    assert [result.reason for result in segment([CHAIR[:200], CHAIR])] == [REASON_SPARSE, None]


def test_positional_channel_does_not_take_part_of_a_colour(rng):
    predictor = ConstantPredictor("chair")
    predictor.card.channels.append("extra0")
    colours = rng.integers(256, size=(len(CHAIR), 3))
    path = save_rows(Path("a.txt"), np.c_[CHAIR, colours], "x y z r g b")
    with pytest.raises(PointKANError, match="red, which is part of a colour"):
        predict(path, predictor)
    assert predict(np.c_[CHAIR, colours[:, 0] + 0.5], predictor)[0].label == "chair"


def test_predict_takes_nested_lists_as_clouds():
    assert [result.label for result in predict(CHAIR.tolist())] == ["chair"]
    assert [result.label for result in predict([CHAIR.tolist(), CHAIR])] == ["chair"] * 2
    errors = []
    assert len(predict([None, CHAIR], on_error=errors.append)) == len(errors) == 1
