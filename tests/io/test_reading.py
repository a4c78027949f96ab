"""File discovery, in-memory sources, error attribution, and the libraries that are imported."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
import trimesh
from numpy.testing import assert_array_equal

from keras_pointkan import PointKANError, inference, io
from keras_pointkan.io.formats import stl
from tests.io.support import XYZ, assert_rejected, write_las
from tests.support import run_process

SLOW_IMPORTS = {"filelock", "h5py", "keras", "matplotlib", "pooch", "pyarrow", "scipy", "trimesh"}


def test_find_files_skips_hidden_files_documentation_and_link_cycles(tmp_path):
    expected = ["a.PLY", "deep/b.xyz"]
    for name in [*expected, "README.txt", "._a.ply", ".git/c.ply", "__MACOSX/a.ply", "photo.png"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "deep/loop").symlink_to(tmp_path)
    assert io.find_files(tmp_path) == [tmp_path / name for name in expected]


def test_find_files_distinguishes_scans_from_other_bin_files(tmp_path, rng):
    scan = np.c_[XYZ, rng.random(40)].astype("<f4").tobytes()
    contents = {
        "scan.bin": scan,
        "a.gltf": json.dumps({"buffers": [{"uri": "data/my%20buffer.bin"}]}).encode(),
        "data/my buffer.bin": scan,
        "firmware.bin": rng.bytes(4096),
        "weights.bin": rng.normal(size=1024).astype("<f4").tobytes(),
        "indices.bin": np.arange(1024, dtype="<u4").tobytes(),
        "zeros.bin": bytes(4096),
        "empty.bin": b"",
    }
    (tmp_path / "data").mkdir()
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    assert io.find_files(tmp_path) == [tmp_path / "a.gltf", tmp_path / "scan.bin"]
    assert_array_equal(io.read(tmp_path / "scan.bin").xyz, XYZ.astype("<f4"))


def test_find_files_keeps_truncated_scan_in_directory_of_scans(tmp_path):
    (tmp_path / "a.bin").write_bytes(bytes(17))
    assert io.find_files(tmp_path) == [tmp_path / "a.bin"]


def test_read_rejects_buffer_of_gltf_file(tmp_path):
    (tmp_path / "a.gltf").write_text(json.dumps({"buffers": [{"uri": "a.bin"}]}))
    assert_rejected(tmp_path / "a.bin", XYZ.astype("<f4").tobytes(), r"a buffer of a\.gltf")


@pytest.mark.parametrize("source", [XYZ.tolist(), tuple(map(tuple, XYZ)), list(XYZ)])
def test_read_accepts_nested_lists(source):
    assert_array_equal(io.read(source).xyz, XYZ)


@pytest.mark.parametrize(
    "source",
    ["a.ply", Path("a.ply"), [], ["a.ply"], [XYZ, XYZ], [XYZ.tolist()], [[1, 2, 3], [1, 2]], None],
)
def test_as_array_returns_none_unless_source_is_one_cloud(source):
    assert io.as_array(source) is None


def test_read_rejects_ragged_list():
    with pytest.raises(PointKANError, match="equally long rows of numbers"):
        io.read([[1, 2, 3], [1, 2]])


def test_as_array_keeps_mask():
    masked = np.ma.masked_greater(XYZ, 1)
    for source in (masked, list(masked)):
        assert_array_equal(io.as_array(source).mask, masked.mask)


def test_as_array_detaches_tensor_that_requires_gradients():
    class Tensor:
        """The part of `torch.Tensor` that `as_array` uses."""

        def __init__(self, requires_grad):
            self.requires_grad = requires_grad

        def __array__(self, dtype=None, copy=None):
            assert not self.requires_grad
            return XYZ

        def detach(self):
            return Tensor(False)

        def cpu(self):
            return self

        def is_floating_point(self):
            return True

        def element_size(self):
            return 8

    assert_array_equal(io.read(Tensor(True)).xyz, XYZ)


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "expression",
    [
        "torch.tensor(xyz, dtype=torch.{}, requires_grad=True)",
        "jax.numpy.array(xyz, '{}')",
        "tensorflow.Variable(xyz, dtype='{}')",
    ],
)
def test_read_accepts_framework_tensors(expression):
    program = f"""
import {expression.partition(".")[0]}
from keras_pointkan import io

xyz = [[1.0, 2.0, 3.0], [4.0, 5.0, 7.0]]
for tensor in ({expression.format("float32")}, {expression.format("bfloat16")}):
    assert io.read(tensor).xyz.tolist() == xyz
"""
    result = run_process(sys.executable, "-c", program)
    assert result.returncode == 0, result.stderr


class PanicException(BaseException):
    """What PyO3 raises for a panic in Rust."""


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (PanicException("no chunk table"), "PanicException: no chunk table"),
        (OverflowError("too large"), "OverflowError: too large"),
        (MemoryError(), "does not fit in memory"),
    ],
)
def test_failure_in_decoder_does_not_end_batch(monkeypatch, error, cause):
    def raise_error(path):
        raise error

    monkeypatch.setattr(stl, "read", raise_error)
    Path("a.stl").write_text("solid")
    errors = []
    summaries = inference.inspect(["a.stl", write_las(Path("b.las"))], on_error=errors.append)
    assert [summary["file"] for summary in summaries] == ["b.las"]
    assert str(errors[0]).startswith("Cannot use a.stl") and cause in str(errors[0])


@pytest.mark.parametrize("error_type", [KeyboardInterrupt, SystemExit])
def test_attribute_errors_passes_interrupts(error_type):
    with pytest.raises(error_type), io.attribute_errors("a.ply"):
        raise error_type


def test_importing_and_reading_binary_files_avoid_slow_imports():
    trimesh.creation.box().export("a.ply")
    trimesh.creation.box().export("a.stl")
    np.save("a.npy", XYZ)
    Path("a.pcd").write_bytes(b"FIELDS x y z\nPOINTS 40\nDATA binary\n" + XYZ.astype("<f4").data)
    program = """
import sys
from keras_pointkan import data, io
from keras_pointkan.io import writers
from keras_pointkan.transforms import channels, corruptions, sampling

for path in sys.argv[1:]:
    io.read(path)
print(*sys.modules)
"""
    result = run_process(sys.executable, "-c", program, "a.ply", "a.stl", "a.npy", "a.pcd")
    assert result.returncode == 0, result.stderr
    assert not SLOW_IMPORTS & set(result.stdout.split())
