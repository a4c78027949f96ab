"""`segment` with a scene model: its outputs, its warnings, and the wrong kind of model or file."""

import csv
from pathlib import Path

import laspy
import numpy as np
import pytest
from matplotlib.image import imread
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

from keras_pointkan import PointKANError, embed, io, predict, prepare, segment
from keras_pointkan.inference.survey_tiles import is_survey_tile
from keras_pointkan.progress import Progress
from tests.inference.scene_support import ProjectionPredictor, make_terrain, write_tile
from tests.support import (
    CHAIR,
    EXAMPLES,
    SURVEY_OFFSET,
    TABLE,
    RecordingProgress,
    invoke_pointkan,
    parse_json_lines,
    rotate_to_z_up,
    sample_boxes,
    save_rows,
)

VILLAGE = EXAMPLES / "village.laz"
XYZ = make_terrain()


@pytest.fixture
def predictor():
    return ProjectionPredictor()


@pytest.mark.parametrize("name", ["a.laz", "a.npy"])
def test_every_output_format_has_the_labels(name, predictor):
    source = (write_tile if name == "a.laz" else save_rows)(Path(name), XYZ)
    (result,) = segment(source, predictor, out="b.ply", confidence=True)
    cloud = io.read("b.ply")
    assert_allclose(cloud.xyz, XYZ, rtol=0, atol=1e-6)
    assert_array_equal(cloud.columns["label"], result.labels)
    assert_array_equal(cloud.columns["confidence"], result.confidence)
    segment(source, predictor, out="b.csv")
    rows = list(csv.DictReader(Path("b.csv").read_text().splitlines()))
    assert [row["class"] for row in rows] == [result.names[label] for label in result.labels]
    segment(source, predictor, out="b.LAZ")
    output = laspy.read("b.LAZ")
    assert output.header.are_points_compressed
    assert_allclose(output.xyz, XYZ, rtol=0, atol=1e-6)
    assert_array_equal(output.classification, result.labels)
    counts = {name: (result.labels == code).sum() for code, name in result.names.items()}
    assert result.as_json()["classes"] == counts
    assert sorted(path.name for path in Path().iterdir()) == [name, "b.LAZ", "b.csv", "b.ply"]


def test_plot_has_plan_profile_and_legend(predictor):
    predictor.card.class_names[0] = "$x^$ <b>"
    segment(XYZ, predictor, out="a.svg")
    text = Path("a.svg").read_text()
    for expected in ("y (m)", "z (m)", "building", "$x^$ &lt;b&gt;"):
        assert expected in text
    segment(XYZ, predictor, out="a.png")
    assert imread("a.png").std() > 0.05


def test_units_and_up_axis_are_undone(predictor):
    (expected,) = segment(XYZ + 0.003, predictor)
    (in_feet,) = segment((XYZ + 0.003) / 0.3048, predictor, units="ft")
    assert (in_feet.labels == expected.labels).mean() > 0.99
    assert in_feet.density == pytest.approx(4, rel=0.25)
    (y_up,) = segment((XYZ + 0.003)[:, [0, 2, 1]] * (1, 1, -1), predictor, up="y")
    assert_array_equal(y_up.labels, expected.labels)
    tilt = Rotation.from_euler("x", 0.4)
    (tilted,) = segment(tilt.apply(XYZ + 0.003), predictor, up=tilt.apply((0, 0, 1)))
    assert (tilted.labels == expected.labels).mean() > 0.99


@pytest.mark.parametrize(
    ("units", "reason"),
    [
        (None, None),
        ("10", "sparser than the model's training data"),
        ("0.1", "denser than the model's training data"),
    ],
)
def test_density_outside_training_range_is_unsure(units, reason, predictor):
    (result,) = segment(XYZ, predictor, units=units)
    assert (result.unsure, result.reason) == (bool(reason), reason)


def test_rows_without_position_keep_their_index(predictor):
    rows = np.insert(XYZ, [0, 700], np.nan, axis=0)
    (result,) = segment(rows, predictor, out="a.las")
    assert np.flatnonzero(result.labels == -1).tolist() == [0, 701]
    assert_array_equal(np.delete(result.labels, [0, 701]), segment(XYZ, predictor)[0].labels)
    assert_array_equal(laspy.read("a.las").withheld, result.labels == -1)


def test_directory_with_coord_npy_is_one_scene(predictor):
    save_rows(Path("rooms/first/coord.npy"), XYZ)
    save_rows(Path("rooms/first/color.npy"), XYZ * 0)
    save_rows(Path("rooms/first/segment.npy"), np.zeros(len(XYZ), int))
    for source in ("rooms", "rooms/first"):
        (result,) = segment(source, predictor, out=f"out-{len(source)}")
        assert Path(result.out).name == "first.ply"


def test_progress_counts_all_points_in_each_stage(predictor):
    class CountingProgress(Progress):
        def start(self, title, total, unit, done=0):
            jobs.append([title, total, done])

        def advance(self, count, detail=""):
            jobs[-1][2] += count

    jobs = []
    segment(write_tile(Path("a.laz"), XYZ), predictor, out="b.laz", progress=CountingProgress())
    assert jobs == [[title, 2000, 2000] for title in ("Reading", "Labelling", "Writing")]


def test_failure_keeps_input_and_previous_output(predictor):
    source = write_tile(Path("a.laz"), XYZ)
    content = source.read_bytes()
    Path("link.laz").symlink_to(source)
    for out in ("a.laz", "link.laz", "."):
        with pytest.raises(PointKANError, match="an input, which is never overwritten"):
            segment(source, predictor, out=out, overwrite=True)
    Path("cut.laz").write_bytes(content[:-2000])
    with pytest.raises(PointKANError, match=r"Cannot use cut\.laz: it is truncated"):
        segment("cut.laz", predictor, out="a.laz")
    assert source.read_bytes() == content
    assert sorted(path.name for path in Path().iterdir()) == ["a.laz", "cut.laz", "link.laz"]


def test_part_model_writes_las():
    source = write_tile(Path("a.las"), CHAIR * 10 + SURVEY_OFFSET, intensity=np.arange(1024))
    (result,) = segment(source, out="b.laz", confidence=True)
    output = laspy.read("b.laz")
    assert (result.category, result.unsure) == ("Chair", False)
    assert_array_equal(output.classification, result.labels)
    assert_array_equal(output.intensity, np.arange(1024))
    assert 0.25 < output["confidence"].min() < output["confidence"].max() <= 1


def test_object_models_name_scene_preset_for_survey_tile():
    for command in ("predict", "segment"):
        (row,) = parse_json_lines(invoke_pointkan(command, VILLAGE, "--json").stdout)
        assert row["unsure"]
        assert "edge_kan_aerial" in row["reason"]
    progress = RecordingProgress()
    embed(VILLAGE, progress=progress)
    assert "edge_kan_aerial" in progress.text


def test_survey_tile_is_recognized_without_metadata_and_objects_are_not():
    xyz = io.read(VILLAGE).xyz
    assert is_survey_tile(io.read(xyz))
    assert is_survey_tile(io.read(xyz - xyz.min(axis=0)))
    keyboard = sample_boxes(((0, 0, 0), (0.22, 0.01, 0.07)), count=30_000)
    for shape in (CHAIR, TABLE, keyboard):
        for scale in (1, 100, 1000):
            assert not is_survey_tile(io.read(rotate_to_z_up(shape) * scale))
    for shape in (CHAIR, TABLE):
        assert not is_survey_tile(io.read(write_tile(Path("a.las"), rotate_to_z_up(shape) * 100)))


@pytest.mark.parametrize("function", [predict, embed, prepare])
def test_object_workflows_reject_scene_model(function, predictor):
    with pytest.raises(PointKANError, match=r"this is a scene model.*use segment"):
        function(XYZ, predictor)


@pytest.mark.parametrize(
    ("is_scene_model", "options", "message"),
    [
        (True, {"category": "chair"}, "`category` needs a part model"),
        (True, {"threads": 0}, "`threads` must be"),
        (True, {"units": "parsec"}, "`units` must be"),
        (True, {"out": "a.obj"}, r"end in \.ply, \.las, \.laz"),
        (False, {"units": "ft"}, "`units` needs a scene model"),
    ],
)
def test_invalid_arguments(is_scene_model, options, message, predictor):
    with pytest.raises(PointKANError, match=message):
        segment(XYZ, predictor if is_scene_model else "edge_kan_parts", **options)
