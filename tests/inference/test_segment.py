"""`segment` with the shipped presets, and its output files."""

import csv
from pathlib import Path

import numpy as np
import pytest
import trimesh
from matplotlib.image import imread
from numpy.testing import assert_array_equal
from scipy.spatial.transform import Rotation

from keras_pointkan import PointKANError, embed, segment
from tests.support import (
    CHAIR,
    EXAMPLES,
    SURVEY_OFFSET,
    TABLE,
    invoke_pointkan,
    make_table,
    rotate_to_z_up,
    sample_boxes,
    save_rows,
)


def test_segment_labels_every_row_in_order():
    upright = make_table(100_000)
    rows = rotate_to_z_up(upright) + SURVEY_OFFSET
    rows[7] = np.nan
    (result,) = segment(save_rows(Path("a.npy"), rows), out="a.ply")
    assert (result.category, result.up, result.unsure) == ("Table", "z", False)
    names = np.array([result.names.get(label, "") for label in result.labels])
    assert (names == np.where(upright[:, 1] > 0.725, "top", "leg")).mean() > 0.97
    assert result.labels[7] == -1
    assert sum(result.as_json()["parts"].values()) == 99_999
    with Path("a.ply").open("rb") as file:
        written = trimesh.exchange.ply.load_ply(file)["metadata"]["_ply_raw"]["vertex"]["data"]
    assert_array_equal(np.c_[written["x"], written["y"], written["z"]], rows)
    assert_array_equal(written["label"], result.labels)
    assert len(np.unique(written[["label", "red", "green", "blue"]])) == len(set(result.labels))


def test_segment_gives_the_same_parts_under_any_rotation():
    rotations = Rotation.random(4, rng=0)
    expected, *results = segment([CHAIR, *(rotation.apply(CHAIR) for rotation in rotations)])
    for result, up in zip(results, rotations.apply((0, 1, 0)), strict=True):
        assert (result.labels == expected.labels).mean() > 0.95
        assert result.as_json()["up_vector"] == pytest.approx(up, abs=0.09)


def test_segment_writes_tables_meshes_and_plots():
    points = CHAIR + SURVEY_OFFSET
    source = save_rows(Path("a.npy"), points)
    (result,) = segment(source, category="CHAIR", out="a.csv")
    rows = list(csv.DictReader(Path("a.csv").read_text().splitlines()))
    assert [row["part"] for row in rows] == [result.names[label] for label in result.labels]
    assert_array_equal([[float(row[axis]) for axis in "xyz"] for row in rows], points)
    assert invoke_pointkan("segment", EXAMPLES, "--out", "out").exit_code == 0
    expected_area = trimesh.load(EXAMPLES / "table.stl").area
    assert trimesh.load("out/table.ply").area == pytest.approx(expected_area)
    segment(source, out="{name}.png")
    assert imread("a.png").std() > 0.05


def test_segment_marks_wrong_category_and_unknown_shapes_unsure(rng):
    assert segment(CHAIR, category="airplane")[0].unsure
    stairs = sample_boxes(*(((0, step / 5, step / 4), (0.5, 0.02, 0.12)) for step in range(8)))
    assert all(result.unsure for result in segment([rng.normal(size=(900, 3)), stairs]))


def test_outputs_never_overwrite_inputs():
    chair_path = save_rows(Path("in/a.csv"), CHAIR)
    table_path = save_rows(Path("in/b.csv"), TABLE)
    Path("link.csv").hardlink_to(table_path)
    expected = table_path.read_bytes()
    for function, source, out in (
        (segment, table_path, "link.csv"),
        (segment, "in", "in/{name}.csv"),
        (embed, "in", table_path),
    ):
        with pytest.raises(PointKANError, match="an input, which is never overwritten"):
            function(source, out=out)
    with pytest.raises(PointKANError, match="2 files cannot share"):
        segment([chair_path, table_path], out="both.ply")
    assert table_path.read_bytes() == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "edge_kan"}, "this model is for classification.*use predict"),
        ({"category": "chiar"}, "Did you mean 'chair'"),
    ],
)
def test_segment_reports_invalid_argument(options, message):
    with pytest.raises(PointKANError, match=message):
        segment(CHAIR, **options)
