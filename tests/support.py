"""Small datasets, generated shapes and subprocess helpers. This module does not import Keras."""

import contextlib
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import h5py
import numpy as np

from keras_pointkan.progress import Progress

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"
FORMAT_1 = ROOT / "tests/fixtures/format_1"
POINTKAN = [sys.executable, "-m", "pointkan_cli"]
CLASSES = ("rod", "plate", "ball")
SURVEY_OFFSET = np.array([665_187, 5_648_349, 241])  # too large for float32 coordinates
TIMEOUT_SECONDS = 600


class RecordingProgress(Progress):
    """Collects the notes in `text`."""

    text = ""

    def note(self, text):
        self.text += text + "\n"


def make_environment(**overrides):
    return os.environ | {"PYTHONPATH": str(ROOT)} | overrides


def run_process(*command, **overrides):
    return subprocess.run(
        list(map(str, command)),
        env=make_environment(**overrides),
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
    )


@contextlib.contextmanager
def start_process(*command, environment=None, **options):
    """Start `command` with piped standard error. Kill it on exit, or after `TIMEOUT_SECONDS`."""
    with subprocess.Popen(
        list(map(str, command)),
        env=make_environment(**(environment or {})),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    ) as process:
        watchdog = threading.Timer(TIMEOUT_SECONDS, process.kill)
        watchdog.start()
        try:
            yield process
        finally:
            watchdog.cancel()
            process.kill()


def run_python(code, *arguments, **overrides):
    """Run `code` in a new interpreter, assert that it succeeds, and return its standard output."""
    result = run_process(sys.executable, "-c", code, *arguments, **overrides)
    assert result.returncode == 0, result.stderr
    return result.stdout


def run_pointkan(*arguments, **overrides):
    return run_process(*POINTKAN, *arguments, **overrides)


def invoke_pointkan(*arguments):
    """Run a command in this process, which avoids importing Keras again."""
    from pointkan_cli.main import app
    from typer.testing import CliRunner

    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def parse_json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def write_modelnet(directory, point_count=48):
    """Write 33 training shapes in two shards, and 37 test shapes: no batch size divides them."""
    directory.mkdir(parents=True)
    rng = np.random.default_rng(0)
    extents = np.array([(0.1, 1, 0.1), (1, 0.1, 1), (1, 1, 1)])
    for split, sizes in {"train": (20, 13), "test": (37,)}.items():
        for index, size in enumerate(sizes):
            labels = np.arange(size) % 3
            normals = rng.normal(size=(size, point_count, 3))
            normals /= np.linalg.norm(normals, axis=-1, keepdims=True)
            with h5py.File(directory / f"ply_data_{split}{index}.h5", "w") as file:
                file["data"] = (normals * extents[labels, None]).astype("float32")
                file["normal"] = normals.astype("float32")
                file["label"] = labels[:, None].astype("uint8")
        names = [f"data/{directory.name}/ply_data_{split}{i}.h5\n" for i in range(len(sizes))]
        (directory / f"{split}_files.txt").write_text("".join(names))
    (directory / "shape_names.txt").write_text("\n".join(CLASSES) + "\n")
    return directory


def assert_same_weights(actual, expected):
    for first, second in zip(actual.get_weights(), expected.get_weights(), strict=True):
        np.testing.assert_array_equal(first, second)


def sample_boxes(*boxes, count=1024):
    """Sample points on the faces of `boxes`, each a pair of a centre and half extents."""
    rng = np.random.default_rng(0)
    centres, half_extents = np.array(boxes).swapaxes(0, 1)
    areas = (half_extents.prod(1, keepdims=True) / half_extents).ravel()
    box, axis = np.divmod(rng.choice(len(areas), count, p=areas / areas.sum()), 3)
    unit = rng.uniform(-1, 1, (count, 3))
    unit[np.arange(count), axis] = rng.choice((-1, 1), count)
    return centres[box] + unit * half_extents[box]


def make_legs(x, z, height):
    return [
        ((i * x, height / 2, j * z), (0.02, height / 2, 0.02)) for i in (-1, 1) for j in (-1, 1)
    ]


def make_table(count=1024):
    top = (0, 0.75, 0), (0.8, 0.02, 0.45)
    return sample_boxes(top, *make_legs(0.75, 0.4, 0.75), count=count)


def make_chair(count=1024):
    seat = (0, 0.45, 0), (0.22, 0.02, 0.22)
    back = (0, 0.7, 0.2), (0.22, 0.25, 0.02)
    return sample_boxes(seat, back, *make_legs(0.2, 0.2, 0.45), count=count)


def rotate_to_z_up(points):
    return points[:, [0, 2, 1]] * (1, -1, 1)


def save_rows(path, rows, header=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".npy":
        np.save(path, rows)
    else:
        np.savetxt(path, rows, "%.12g", header=header, comments="")
    return path


def write_z_up_furniture(directory):
    """Write a dataset of one table and one chair, with z up."""
    for name, points in {"table": TABLE, "chair": CHAIR}.items():
        save_rows(directory / name / "0.npy", rotate_to_z_up(points))
    return directory


TABLE = make_table()
CHAIR = make_chair()
