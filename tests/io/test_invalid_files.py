"""An invalid file raises an error with its name and the cause."""

import json
import struct
import zipfile

import numpy as np
import pytest
import trimesh

from keras_pointkan import PointKANError, io
from tests.io.support import L_SHAPE, NORMALS, XYZ, assert_rejected, format_rows, write_las

HUGE_COUNT = 4_000_000_000
OVER_LIMIT = "declares 4,000,000,000 .*, and the limit is 100,000,000"
PCD_HEADER = "FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nPOINTS {}\nDATA {}\n"
OBJ_TRIANGLE = ["v 0 0 1", "v 1 0 0", "v 0 1 0", "f 1 2 3"]
# The cause that each reader reports for content that is not in its format.
WRONG_FORMAT_CAUSES = {
    ".off": "does not start with the header of a three-dimensional text OFF file",
    ".ply": "does not start with the signature 'ply'",
    ".obj": "no line starts with 'v'",
    ".stl": "triangles, and the limit is 100,000,000",  # binary STL has no signature
    ".pcd": "has no header",
    ".npy": "does not start with the NPY signature",
    ".npz": "not a zip file",
    ".e57": "does not start with the signature 'ASTM-E57'",
    ".ptx": "does not start with the column and row counts",
    ".bin": "not a KITTI-style point cloud",
    **dict.fromkeys((".gltf", ".glb"), "not glTF: it contains no valid JSON"),
    **dict.fromkeys((".las", ".laz"), r"not LAS \(Invalid file signature"),
    **dict.fromkeys(
        (".xyz", ".xyzn", ".xyzrgb", ".pts", ".csv", ".txt", ".asc"), "no rows with three numbers"
    ),
}


def make_npy_bytes(shape, descr="<f8"):
    header = repr({"descr": descr, "fortran_order": False, "shape": shape}).encode() + b"\n"
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header + bytes(96)


@pytest.mark.parametrize("suffix", io.SUFFIXES)
def test_read_rejects_empty_file(tmp_path, suffix):
    assert_rejected(tmp_path / f"a{suffix}", "", "it is empty")


@pytest.mark.parametrize("suffix", io.SUFFIXES)
def test_read_rejects_unrelated_text(tmp_path, suffix):
    assert_rejected(tmp_path / f"a{suffix}", "Hello, world.\n" * 40, WRONG_FORMAT_CAUSES[suffix])


@pytest.mark.parametrize("suffix", io.SUFFIXES)
def test_read_rejects_random_bytes(tmp_path, rng, suffix):
    assert_rejected(tmp_path / f"a{suffix}", rng.bytes(900), WRONG_FORMAT_CAUSES[suffix])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.doc", "1 2 3", r"suffix '\.doc' is not one of"),
        ("a.xyz", "nan nan nan\n" * 9, "none of its 9 rows has finite coordinates"),
        ("a.xyz", "1 2 3\n" * 9, "all 9 points are identical"),
        ("a.xyz", "1 2\n" * 9, "three numbers"),
        ("a.xyz", [*format_rows(XYZ), "1 2"], "line 41 has 2 values"),
        ("a.xyz", [*format_rows(XYZ), "1 2 3e"], "line 41 has '3e'"),
        ("a.xyz", ["1 2 3e", *format_rows(XYZ)], "line 1 has '3e'"),
        (
            "a.csv",
            ["time,u,v,w", *format_rows(np.c_[NORMALS[:, 0], XYZ], ",")],
            'does not identify x, y and z.*`columns="_,x,y,z"`',
        ),
        ("a.txt", format_rows(np.c_[1.7e9 + np.arange(40) / 10, XYZ]), '`columns="time,x,y,z"`'),
        ("a.csv", ["longitude,latitude,altitude", *format_rows(XYZ, ",")], "degrees"),
        (
            "a.obj",
            [*(f"v {row}" for row in format_rows(L_SHAPE)), "f 1 2 3", "f "],
            "truncated: its last line is 'f'",
        ),
        ("a.ply", "version https://git-lfs.github.com/spec/v1", "Git LFS"),
        ("a.pts", ["41", *format_rows(XYZ)], "declares 41 points, but contains 40"),
        ("a.off", ["OFF", "6 1 0", *format_rows(L_SHAPE), "3 0 1 6"], "out of range for 6 vert"),
        ("a.off", f"OFF\n{HUGE_COUNT} 0 0\n1 2 3\n", OVER_LIMIT),
        ("a.ply", f"ply\nformat ascii 1.0\nelement vertex {HUGE_COUNT}\n", OVER_LIMIT),
        ("a.pcd", PCD_HEADER.format(HUGE_COUNT, "binary"), OVER_LIMIT),
        ("a.pcd", PCD_HEADER.format(9_000_000, "binary_compressed"), "truncated.*9,000,000 points"),
        ("a.stl", bytes(80) + struct.pack("<I", HUGE_COUNT) + bytes(50), OVER_LIMIT),
        ("a.obj", [*OBJ_TRIANGLE, "cstype bezier", "surf 0 1 0 1 1 2 3"], "free-form.*'surf'"),
        ("a.obj", [*OBJ_TRIANGLE[:3], "curv 0 1 1 2 3", "end"], "free-form.*'curv'"),
        ("a.obj", [*OBJ_TRIANGLE, "p 1 2 3"], "both points .* and faces"),
        ("a.off", ["OFF", "6 2 0", *format_rows(L_SHAPE), "3 0 1", "2 3 1"], "too few vertex ind"),
        ("a.gltf", json.dumps({"extensionsUsed": ["EXT_meshopt_compression"]}), "not supported"),
        ("a.npy", make_npy_bytes((HUGE_COUNT, 3)), OVER_LIMIT),
        ("a.npy", make_npy_bytes((9_000_000, 3)), "truncated: it is too short"),
        ("a.npy", make_npy_bytes((2, 2, 3)), "one cloud"),
        ("a.npy", make_npy_bytes((4, 3), "|O"), "pickled"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_read_reports_file_name_and_cause(tmp_path, name, content, cause):
    assert_rejected(tmp_path / name, content, cause)


def test_npz_header_is_validated_before_loading(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("points.npy", make_npy_bytes((HUGE_COUNT, 3)))
    with pytest.raises(PointKANError, match=OVER_LIMIT):
        io.read(tmp_path / "a.npz")


def test_npz_rejects_ambiguous_arrays(tmp_path):
    np.savez(tmp_path / "a.npz", before=XYZ, after=XYZ)
    with pytest.raises(PointKANError, match=r"before, after.*the key 'points'"):
        io.read(tmp_path / "a.npz")


# A file that ends inside its header may be reported as having an invalid header.
@pytest.mark.parametrize(
    ("file_type", "cause"),
    [
        *((name, "it is truncated") for name in ("off", "stl", "stl_ascii", "glb", "las")),
        ("ply", "it is truncated|header has an invalid line|does not start with the signature"),
        ("laz", "it is truncated"),
    ],
)
def test_read_rejects_truncation_at_any_offset(tmp_path, file_type, cause):
    path = tmp_path / f"a.{file_type[:3]}"
    if file_type in ("las", "laz"):
        content = write_las(path).read_bytes()
    else:
        content = trimesh.creation.box().export(file_type=file_type)
    for size in np.linspace(1, len(content) - 30, 25).astype(int):
        assert_rejected(path, content[:size], cause)
