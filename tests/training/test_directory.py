"""Training on a user's directory."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from keras_pointkan import PointKANError, evaluate, predict, segment, train
from keras_pointkan.inference.uncertainty import REASON_UNKNOWN_CLASS
from tests.support import (
    CHAIR,
    EXAMPLES,
    RecordingProgress,
    make_chair,
    make_table,
    rotate_to_z_up,
    save_rows,
)

SMALL_RUN = {"epochs": 2, "least_steps": 30, "points": 64, "up": "y", "learning_rate": 1e-2}


def write_clouds(rng, *paths):
    for path in paths:
        save_rows(Path(path), rng.normal(size=(70, 3)))


@pytest.mark.parametrize(
    ("paths", "source", "message"),
    [
        (["d/0.xyz", "d/1.xyz"], "edge_kan", "a subdirectory for each of at least two classes"),
        (["d/0.xyz", "d/1.xyz"], "edge-kan", r"0\.xyz: .* needs a 'label' column or a \.seg"),
        (["d/train/a/0.xyz", "d/b/0.xyz"], "edge_kan", "not in a train, val or test directory"),
        (["d/train/a/0.xyz", "d/test/b/0.xyz"], "edge_kan", "no training files for 'b'"),
        (["d/a/0.xyz", "d/b/0.xyz"], "edge_kan", "too few files"),
        (["e/a/0.xyz"], "edge_kan", "Unknown dataset 'd'.*d does not exist"),
    ],
)
def test_train_reports_invalid_layout_and_creates_no_run(paths, source, message, rng):
    write_clouds(rng, *paths)
    with pytest.raises(PointKANError, match=message):
        train(source, "d")
    assert not Path("runs").exists()


def test_train_reports_all_invalid_files(rng):
    write_clouds(rng, "d/a/0.xyz", "d/b/0.xyz")
    Path("d/a/empty.ply").touch()
    Path("d/b/0.seg").write_text("1\n2\n")
    with pytest.raises(PointKANError, match=r"(?s)2 files.*empty\.ply.*70 points.*has 2 labels"):
        train("edge_kan", "d")


def test_train_rejects_directory_with_name_of_dataset(rng):
    write_clouds(rng, "shapes/a/0.xyz")
    with pytest.raises(PointKANError, match=r"Write \./shapes"):
        train("edge-kan", "shapes")


def test_fine_tuning_preset_on_z_up_files_of_mixed_formats(rng):
    factories = {
        "cone": lambda: trimesh.creation.cone(0.5, 1.2),
        "ring": lambda: trimesh.creation.annulus(0.3, 0.5, 0.2),
        "chair": lambda: trimesh.PointCloud(rotate_to_z_up(make_chair(rng.integers(500, 3000)))),
        "table": lambda: trimesh.PointCloud(rotate_to_z_up(make_table(rng.integers(500, 3000)))),
    }
    for name, make_shape in factories.items():
        Path("d", name).mkdir(parents=True)
        for index in range(10):
            shape = make_shape().apply_scale(rng.uniform(0.8, 1.2, 3) * 10.0 ** (index % 4))
            shape.vertices = Rotation.from_euler("z", index).apply(np.array(shape.vertices))
            shape.export(f"d/{name}/{index}.{('ply', 'obj', 'glb')[index % 3]}")
    run = train("edge_kan", "d", out="run", epochs=2, least_steps=10)
    assert (run.model.card.up, run.scores.samples) == ("z", 8)
    assert run.scores.metrics["overall_accuracy"] == 1
    assert str(Path.cwd()) not in Path("run/card.json").read_text()

    test_files = json.loads(Path("run/split.json").read_text())["test"]
    progress = RecordingProgress()
    results = predict([Path("d", name) for name in test_files[::2]], "run", progress=progress)
    assert [(result.label, result.up, result.up_source) for result in results] == [
        (name, "z", "assumed") for name in sorted(factories)
    ]
    assert "cannot estimate the up axis" in progress.text
    assert not any(result.unsure for result in results)
    foreign = predict([EXAMPLES / "lamp.csv", trimesh.creation.icosphere().vertices], "run")
    assert [result.reason for result in foreign] == [REASON_UNKNOWN_CLASS] * 2
    # Renaming or adding files does not move a training file into the test split.
    Path("d/cone").rename("d/CONE")
    save_rows(Path("d/chair/new.npy"), rotate_to_z_up(CHAIR))
    assert evaluate(run.model, "d").samples == 9


def test_train_separates_classes_by_extra_channel(rng):
    def make_cloud(intensity):
        return np.c_[rng.normal(size=(90, 3)), rng.normal(intensity, 300, 90).round()]

    for index in range(10):
        save_rows(Path(f"d/dull/{index}.txt"), make_cloud(30_000), "X Y Z Intensity")
        save_rows(Path(f"d/shiny/{index}.pts"), make_cloud(34_000), "90")
    run = train("pointnet-kan", "d", out="run", width=16, channels="intensity", **SMALL_RUN)
    assert run.model.card.channels == ["x", "y", "z", "intensity"]
    results = predict(["d/dull/0.txt", "d/shiny/0.pts"], "run")
    assert [result.label for result in results] == ["dull", "shiny"]
    with pytest.raises(PointKANError, match=r"channels intensity.* only x, y, z"):
        predict(CHAIR, "run")
    assert train("pointnet-kan", "d", out="run", resume=True).scores.metrics == run.scores.metrics
    write_clouds(rng, "d/dull/more.xyz")
    with pytest.raises(PointKANError, match=r"more\.xyz"):
        train("pointnet-kan", "d", out="run", resume=True)


@pytest.mark.exhaustive
def test_segmenter_keeps_file_labels_and_infers_category(rng):
    chair = make_chair(300)
    table = make_table(300)
    for index in range(6):
        scale = rng.uniform(0.9, 1.1, 3)
        save_rows(Path(f"d/seat/points/{index}.pts"), chair * scale)
        save_rows(Path(f"d/seat/points_label/{index}.seg"), np.where(chair[:, 1] > 0.5, 40, 7))
        table_labels = np.where(table[:, 1] > 0.7, 100, -3)
        save_rows(Path(f"d/desk/{index}.txt"), np.c_[table * scale, table_labels])
    # The category classifier inherits `least_steps`, and not `epochs`.
    options = SMALL_RUN | {"points": 256, "epochs": 20, "least_steps": 3}
    run = train("pointnet-kan", "d", out="run", widths=(16, 16, 16), **options)
    assert run.model.card.part_names == [["-3", "100"], ["7", "40"]]
    (result,) = segment(CHAIR, "run")
    assert result.category == "seat"
    assert (result.labels == np.where(CHAIR[:, 1] > 0.5, 40, 7)).mean() > 0.9
    shutil.copy("run/model.keras", "copy.keras")
    with pytest.raises(PointKANError, match="Set `category` to one of: desk, seat"):
        segment(CHAIR, "copy.keras")
