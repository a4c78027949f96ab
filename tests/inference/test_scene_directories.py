"""A directory of tiles can be stopped and continued, and run on an executor or a Dask cluster."""

import contextlib
import multiprocessing
import os
import shutil
import socket
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import laspy
import pytest
from numpy.testing import assert_array_equal

from keras_pointkan import PointKANError, segment
from keras_pointkan.inference.tiles import cluster
from keras_pointkan.progress import Progress
from tests.inference.scene_support import ProjectionPredictor, make_terrain, write_tile
from tests.support import invoke_pointkan, parse_json_lines

NAMES = ["a.laz", "b.las", "north/c.laz"]


@pytest.fixture(autouse=True)
def tiles():
    for seed, name in enumerate(NAMES):
        write_tile(Path("tiles", name), make_terrain(500, (12, 10), seed))
    Path("weights").write_text("first")


def segment_tiles(source="tiles", out="out", **options):
    """Return the results, and the number of tiles that the model has processed."""
    predictor = ProjectionPredictor(Path("weights"))
    return segment(source, predictor, out=out, **options), len(predictor.input_sizes)


def list_visible_files(directory):
    paths = (path.relative_to(directory) for path in Path(directory).rglob("*") if path.is_file())
    return sorted(str(path) for path in paths if ".pointkan" not in path.parts)


def test_interrupted_directory_continues():
    class InterruptingProgress(Progress):
        def start(self, title, total, unit, done=0):
            self.title = title

        def advance(self, count, detail=""):
            if self.title == "Tile 2 of 3. Writing":
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        segment_tiles(progress=InterruptingProgress())
    assert list_visible_files("out") == ["a.laz"]
    leftover = Path("out/.pointkan/b.las.partial/b.las")  # as after a kill
    leftover.parent.mkdir()
    leftover.write_bytes(b"LASF")
    results, processed_count = segment_tiles()
    assert ([result.resumed for result in results], processed_count) == ([True, False, False], 2)
    assert not leftover.parent.exists()
    expected, _ = segment_tiles(out="uninterrupted")
    assert [result.classes for result in results] == [result.classes for result in expected]
    assert list_visible_files("out") == NAMES
    for name in NAMES:
        assert Path("out", name).read_bytes() == Path("uninterrupted", name).read_bytes()


def flip_last_bit(path):
    """Change the content of `path`, but not its size or its time of modification."""
    status = path.stat()
    content = path.read_bytes()
    path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize(
    ("change", "options", "stale_count"),
    [
        (lambda: flip_last_bit(Path("tiles/b.las")), {}, 1),
        (lambda: os.truncate("out/a.laz", 1000), {}, 1),
        (lambda: Path("out/.pointkan/a.laz.json").write_text("{"), {}, 1),
        (lambda: Path("weights").write_text("other"), {}, 3),
        (lambda: None, {"units": "ft"}, 3),
        (lambda: None, {"confidence": True}, 3),
    ],
    ids=["input", "output", "record", "model", "units", "confidence"],
)
def test_stale_output_is_replaced_only_with_overwrite(change, options, stale_count):
    segment_tiles()
    change()
    with pytest.raises(PointKANError, match=r"already exists.*not the finished result.*overwrite"):
        segment_tiles(**options)
    assert segment_tiles(overwrite=True, **options)[1] == stale_count
    assert segment_tiles(**options)[1] == 0


def test_copied_directories_stay_finished_and_deleted_output_is_redone():
    segment_tiles()
    shutil.copytree("tiles", "moved/tiles", copy_function=shutil.copyfile)
    shutil.copytree("out", "moved/out", copy_function=shutil.copyfile)
    Path("moved/out/b.las").unlink()
    assert segment_tiles("moved/tiles", "moved/out")[1] == 1


@pytest.mark.parametrize("out", ["tiles/classified", "tiles/{name}-classified.laz"])
def test_outputs_below_input_directory_are_not_inputs(out):
    segment_tiles(out=out)
    results, processed_count = segment_tiles(out=out)
    assert (len(results), processed_count) == (3, 0)


@pytest.mark.parametrize(
    "make_executor",
    [
        contextlib.nullcontext,
        ThreadPoolExecutor,
        pytest.param(
            lambda: ProcessPoolExecutor(2, multiprocessing.get_context("spawn")),
            marks=pytest.mark.exhaustive,
        ),
    ],
    ids=["none", "threads", "processes"],
)
def test_executor_gives_same_results_and_reports_bad_tile(make_executor):
    expected = segment("tiles", ProjectionPredictor())
    Path("tiles/bad.laz").write_bytes(b"LASF")
    errors = []
    with make_executor() as executor:
        results = segment(
            "tiles", ProjectionPredictor(), out="out", executor=executor, on_error=errors.append
        )
    assert [result.classes for result in results] == [result.classes for result in expected]
    assert [result.labels for result in results] == [None] * 3
    for name, result in zip(NAMES, expected, strict=True):
        assert_array_equal(laspy.read(Path("out", name)).classification, result.labels)
    (error,) = errors
    assert "bad.laz" in str(error)


def test_command_runs_tiles_on_dask_cluster():
    distributed = pytest.importorskip("distributed")
    command = ["segment", "tiles", "--model", "edge_kan_aerial", "--json", "--out"]
    expected = parse_json_lines(invoke_pointkan(*command, "local").stdout)
    with (
        distributed.LocalCluster(
            n_workers=1,
            threads_per_worker=1,
            host="127.0.0.1",
            protocol="tcp://",
            dashboard_address=None,
            worker_dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory="dask",
        ) as local_cluster,
        distributed.Client(local_cluster) as client,
        distributed.get_task_stream(client) as tasks,
    ):
        result = invoke_pointkan(*command, "out", "--scheduler", local_cluster.scheduler_address)
    assert result.exit_code == 0, result.stderr
    assert len(tasks.data) == 3
    rows = parse_json_lines(result.stdout)
    assert [row["classes"] for row in rows] == [row["classes"] for row in expected]
    for name in NAMES:
        assert Path("out", name).read_bytes() == Path("local", name).read_bytes()
    assert invoke_pointkan(*command[:-2], "--out", "out").stdout.count("already finished") == 3


def test_unreachable_scheduler_is_reported(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(cluster, "CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))  # which reserves a port that does not listen
        with pytest.raises(PointKANError, match="Cannot connect to the Dask scheduler"):
            segment_tiles(scheduler=f"tcp://127.0.0.1:{unused.getsockname()[1]}")
