"""A run on a directory is scored only on unseen shapes, and takes only its own columns."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest

from keras_pointkan import PointKANError, evaluate, predict, train, zoo
from tests.support import save_rows

SMALL = {"width": 4, "epochs": 1, "least_steps": 1, "points": 64, "up": "y"}


def test_leaked_files_are_counted_and_channels_are_named(rng):
    # A class name that is not valid UTF-8 must survive the card, the plots and the settings.
    names = ["a", os.fsdecode(b"caf\xe9") if sys.platform == "linux" else "café"]
    for name in names:
        for path in ("train/{}/0", "train/{}/1", "test/{}/new"):
            rows = rng.normal(size=(100, 4))
            save_rows(Path("d", path.format(name) + ".txt"), rows, "x y z intensity")
            if path.endswith("0"):
                save_rows(Path(f"d/test/{name}/leak.csv"), rows.round(4), "x y z intensity")
    run = train("pointnet-kan", "d", out="run", extra_channels=1, **SMALL)
    assert (run.scores.samples, run.scores.excluded_files) == (2, 2)
    assert len(json.loads(Path("run/split.json").read_text())["test"]) == 2
    scores = evaluate(run.model, "d").as_json()
    assert (scores["samples"], scores["excluded_files"]) == (2, 2)

    card = zoo.card("run")
    assert (card.class_names, card.channels) == (names, ["x", "y", "z", "intensity"])
    other = save_rows(Path("other.txt"), np.c_[rows], "x y z curvature")
    with pytest.raises(PointKANError, match="needs the channels intensity"):
        predict(other, run.model)


@pytest.mark.parametrize(
    ("header", "channel"), [("x y z classification", "classification"), ("", "column4")]
)
def test_label_column_is_refused_as_an_input(rng, header, channel):
    for index in range(3):
        rows = np.c_[rng.normal(size=(100, 3)), rng.integers(3, size=100)]
        save_rows(Path(f"d/{index}.txt"), rows, header)
    with pytest.raises(PointKANError, match="labels, so it cannot be an input"):
        train("edge-kan", "d", channels=channel, **SMALL)


def test_copy_of_the_class_under_another_name_is_refused_as_an_input(rng):
    for index in range(6):
        rows = np.c_[rng.normal(size=(100, 3)), np.full(100, 7 * (index % 2))]
        save_rows(Path(f"d/{index % 2}/{index}.txt"), rows, "x y z kind")
    with pytest.raises(PointKANError, match="'kind' is a copy of the labels"):
        train("pointnet-kan", "d", channels="kind", **SMALL)
