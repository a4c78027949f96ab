"""Files written by other libraries, or byte by byte from the formats' specifications."""

import struct
import textwrap

import lzf
import numpy as np
import pytest
import trimesh
from numpy.testing import assert_allclose, assert_array_equal

from keras_pointkan import io
from keras_pointkan.io.formats import polygons, text
from tests.io.support import (
    GEOREFERENCED,
    L_SHAPE,
    NORMALS,
    RGB,
    XYZ,
    assert_rejected,
    format_rows,
    write_and_read,
    write_las,
)

PLY_HEADER = (
    "ply\nformat {} 1.0\n"
    "element vertex 6\nproperty float x\nproperty float y\nproperty float z\n"
    "element face 2\nproperty list uchar int vertex_indices\nproperty uchar label\nend_header\n"
)
L_SHAPE_LINES = format_rows(L_SHAPE)


def convert_to_trimesh(cloud):
    return trimesh.Trimesh(cloud.xyz, cloud.faces, process=False)


def stack_columns(cloud, *names):
    return np.stack([cloud.columns[name] for name in names], axis=1)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((f"a.{suffix}", {}) for suffix in ("off", "obj", "ply", "STL", "glb")),
        ("a.ply", {"encoding": "ascii"}),
        ("a.stl", {"file_type": "stl_ascii"}),
        ("a.gltf", {}),
    ],
)
def test_read_mesh_preserves_area_volume_and_extent(tmp_path, monkeypatch, name, options):
    monkeypatch.setattr(text, "BLOCK_BYTES", 500)
    expected = trimesh.creation.annulus(1, 2, 3).apply_translation((5, 6, 7))
    expected.export(tmp_path / name, **options)
    cloud = io.read(tmp_path / name)
    actual = convert_to_trimesh(cloud)
    assert len(cloud.faces) == len(expected.faces)
    assert_allclose([actual.area, actual.volume], [expected.area, expected.volume], rtol=1e-5)
    assert_allclose(cloud.extent, expected.extents, rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.off", ["# note", "OFF6 2 0", *L_SHAPE_LINES, "", "6 0 1 2 3 4 5 255 0 0", "3 0 0 0"]),
        (
            "a.obj",
            [*(f"v {row}" for row in L_SHAPE_LINES), "f 1/1/1 2//1 \\", "3 -3 -2 -1", "f 1 1 1"],
        ),
        ("a.ply", [PLY_HEADER.format("ascii"), *L_SHAPE_LINES, "6 0 1 2 3 4 5 7", "3 0 0 0 9"]),
        (
            "a.ply",
            PLY_HEADER.format("binary_big_endian").encode()
            + L_SHAPE.astype(">f4").tobytes()
            + struct.pack(">B6iBB3iB", 6, *range(6), 7, 3, 0, 0, 0, 9),
        ),
    ],
    ids=["off", "obj", "text ply", "binary ply"],
)
def test_triangulation_preserves_concave_area_and_winding(tmp_path, name, content):
    cloud = write_and_read(tmp_path / name, content)
    mesh = convert_to_trimesh(cloud)
    assert len(cloud.faces) == 5
    assert_allclose([mesh.area, mesh.area_faces @ mesh.face_normals[:, 2]], 3)
    if name == "a.ply":
        assert cloud.face_columns["label"].tolist() == [7, 7, 7, 7, 9]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "latin-1", "utf-16"])
def test_obj_negative_indices_are_relative_to_preceding_vertices(tmp_path, encoding):
    squares = [
        f"o Tür\nv 0 0 {n}\nv {n} 0 {n}\nv {n} {n} {n}\nv 0 {n} {n}\nf -4 -3 -2 -1\n"
        for n in (1, 2)
    ]
    cloud = write_and_read(tmp_path / "a.obj", "".join(squares).encode(encoding))
    assert convert_to_trimesh(cloud).area == 5


def test_ply_triangle_strips(tmp_path):
    header = PLY_HEADER.format("ascii").split("element face")[0]
    header += "element tristrips 1\nproperty list int int vertex_indices\nend_header"
    cloud = write_and_read(tmp_path / "a.ply", [header, *L_SHAPE_LINES, "8 4 5 1 0 -1 1 2 3"])
    mesh = convert_to_trimesh(cloud)
    assert mesh.area_faces.tolist() == [1, 0.5, 0.5]
    assert (mesh.face_normals[:, 2] == 1).all()


def test_gltf_transforms_each_instance_and_decodes_draco(tmp_path):
    scene = trimesh.Scene()
    scene.add_geometry(trimesh.creation.box(), geom_name="box")
    reflection = np.diag([-2.0, 1, 1, 1]) + np.eye(4, k=3) * 10
    scene.graph.update("instance", matrix=reflection, geometry="box")
    for options in ({}, {"extension_draco": True}):
        cloud = write_and_read(tmp_path / "a.glb", scene.export(file_type="glb", **options))
        volume = convert_to_trimesh(cloud).volume
        assert_allclose([*cloud.extent, volume], [11.5, 1, 1, 3], rtol=1e-3)
    assert b"DRACO" in (tmp_path / "a.glb").read_bytes()


def test_ply_without_faces_is_a_cloud_with_channels(tmp_path):
    names = ["x", "y", "z", "nx", "ny", "nz", "red", "green", "blue", "scalar_Intensity"]
    properties = [f"property double {name}" for name in names]
    header = ["ply", "format ascii 1.0", "element vertex 40", *properties, "element face 0"]
    rows = format_rows(np.c_[GEOREFERENCED, NORMALS, RGB, RGB[:, 0]])
    cloud = write_and_read(tmp_path / "a.ply", [*header, "end_header", *rows])
    assert cloud.summarize()["channels"] == ["normals", "colours", "intensity"]
    assert_array_equal(cloud.xyz, GEOREFERENCED)
    expected = np.c_[NORMALS, RGB[:, 0] / 255]
    assert_allclose(stack_columns(cloud, "nx", "ny", "nz", "red"), expected, 1e-6)


def test_obj_without_faces_is_a_cloud_with_normals(tmp_path):
    pairs = zip(format_rows(XYZ), format_rows(NORMALS), strict=True)
    lines = [f"vn {normal}\nv {position}" for position, normal in pairs]
    cloud = write_and_read(tmp_path / "a.obj", lines)
    assert (cloud.faces, cloud.summarize()["channels"]) == (None, ["normals"])


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
def test_pcd_with_packed_colours_padding_and_nan_rows(tmp_path, encoding):
    xyz = np.where(np.arange(40)[:, None] % 10, XYZ, np.nan).astype("<f4")
    rgb = (RGB @ [65536, 256, 1]).astype("<u4").view("<f4")
    header = "VERSION .5\nFIELDS x y z _ rgb\nSIZE 4 4 4 1 4\nTYPE F F F U F\nCOUNT 1 1 1 4 1\n"
    header += f"WIDTH 8\nHEIGHT 5\nDATA {encoding}\n"
    fields = [*xyz.T, np.zeros(40, "<f4"), rgb]
    if encoding == "ascii":
        body = "\n".join(format_rows(np.c_[xyz, np.zeros((40, 4)), rgb])).encode()
    elif encoding == "binary":
        body = np.stack(fields, axis=1).tobytes()
    else:
        compressed = lzf.compress(np.stack(fields).tobytes())
        body = struct.pack("<II", len(compressed), 800) + compressed
    cloud = write_and_read(tmp_path / "a.pcd", header.encode() + body)
    assert (cloud.count, cloud.skipped) == (36, 4)
    assert_array_equal(cloud.xyz, xyz)
    assert_allclose(255 * stack_columns(cloud, "red", "green", "blue"), RGB, atol=1e-3)


@pytest.mark.parametrize("name", ["a.las", "a.laz"])
def test_las_preserves_precision_of_georeferenced_coordinates(tmp_path, name):
    cloud = io.read(write_las(tmp_path / name))
    assert_allclose(cloud.xyz, GEOREFERENCED, rtol=0, atol=1e-6)
    assert cloud.summarize()["channels"] == ["intensity"]
    assert_array_equal(cloud.columns["classification"], np.arange(40) % 3)


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
def test_pcd_with_padding_of_count_zero(tmp_path, encoding):
    values = np.c_[XYZ, RGB[:, 0]].astype("<f4")
    header = "# was DATA binary\nFIELDS x y z _ intensity _\nSIZE 4 4 4 1 4 1\n"
    header += f"TYPE F F F U F U\nCOUNT 1 1 1 0 1 0\nPOINTS 40\nDATA {encoding}\n"
    compressed = lzf.compress(values.T.tobytes(), 2000)
    bodies = {
        "ascii": "\n".join(format_rows(values)).encode(),
        "binary": values.tobytes(),
        "binary_compressed": struct.pack("<II", len(compressed), values.nbytes) + compressed,
    }
    cloud = write_and_read(tmp_path / "a.pcd", header.encode() + bodies[encoding])
    assert_array_equal(np.c_[cloud.xyz, cloud.columns["intensity"]], values)


@pytest.mark.parametrize("encoding", ["ascii", "binary_little_endian"])
def test_ply_encoding_comes_from_format_line(tmp_path, encoding):
    comments = "comment was format binary_big_endian, then format ascii\n" * 100
    header = f"ply\n{comments}format  {encoding} 1.0\nelement vertex 40\n"
    header += "".join(f"property double {axis}\n" for axis in "xyz") + "end_header\n"
    body = "\n".join(format_rows(XYZ)).encode() if encoding == "ascii" else XYZ.tobytes()
    assert_array_equal(write_and_read(tmp_path / "a.ply", header.encode() + body).xyz, XYZ)


@pytest.mark.parametrize("layout", ["index per line", "fixed width", "one line", "colours"])
def test_off_faces_may_wrap_over_lines(tmp_path, layout):
    box = trimesh.creation.box()
    stream = " ".join(f"3 {a} {b} {c}" for a, b, c in box.faces)
    faces = {
        "index per line": [f"3 {a} \n{b} \n{c} " for a, b, c in box.faces],
        "fixed width": textwrap.wrap(stream, 13),
        "one line": [stream],
        "colours": [f"3 {a} {b}\n{c} 255 0 0" for a, b, c in box.faces],
    }
    lines = ["OFF", "8 12 0", *format_rows(box.vertices), *faces[layout]]
    cloud = write_and_read(tmp_path / "a.off", lines)
    assert_array_equal(cloud.faces, box.faces)
    assert cloud.summarize()["channels"] == (["colours"] if layout == "colours" else [])


@pytest.mark.parametrize("token", ["nan", "-nan(ind)", "-1.#IND00", "1.#QNAN0"])
def test_obj_normals_may_be_nan(tmp_path, token):
    lines = ["vn 0 0 1", f"vn {token} {token} {token}", "v 1 2 3", "v 4 5 6"]
    cloud = write_and_read(tmp_path / "a.obj", lines)
    assert_array_equal(cloud.columns["nz"], [1, np.nan])
    assert len(write_and_read(tmp_path / "a.obj", [*lines, "v 1 0 0", "f 1 2 3"]).faces) == 1


def make_polygon(radii):
    angles = np.linspace(0, 2 * np.pi, len(radii), endpoint=False)
    return np.c_[radii * np.cos(angles), radii * np.sin(angles), np.ones(len(radii))]


def test_triangulation_bounds_size_of_concave_polygons(tmp_path, monkeypatch):
    monkeypatch.setattr(polygons, "MAX_CONCAVE_SIZE", 3000)
    vertices = format_rows(make_polygon(np.tile([1, 0.5], 1000)))
    face = " ".join(map(str, [2000, *range(2000)]))
    cloud = write_and_read(tmp_path / "a.off", ["OFF 2000 1 0", *vertices, face])
    assert_allclose(convert_to_trimesh(cloud).area, np.pi / 2, rtol=1e-3)
    lines = ["OFF 2000 3 0", *vertices, face, face, face]
    assert_rejected(tmp_path / "a.off", lines, "too large to triangulate: 3 of up to 2,000")


def test_polygon_of_200000_vertices_is_never_ear_clipped(monkeypatch):
    monkeypatch.delattr(polygons, "_clip_ears")
    face = np.arange(200_000), np.array([200_000])
    convex = polygons.add_faces(io.PointCloud(make_polygon(np.ones(200_000))), *face)
    assert len(convex.faces) == 199_998
    with pytest.raises(ValueError, match="too large to triangulate"):
        polygons.add_faces(io.PointCloud(make_polygon(np.tile([1, 0.5], 100_000))), *face)


def test_npy_layouts(tmp_path):
    records = np.rec.fromarrays(XYZ.T, names="X,Y,Z")
    for array in (XYZ, XYZ.T, XYZ[None], np.asfortranarray(XYZ), XYZ.astype(">f8"), records):
        np.save(tmp_path / "a.npy", array)
        assert_array_equal(io.read(tmp_path / "a.npy").xyz, XYZ)


def test_npz_with_per_point_arrays(tmp_path):
    np.savez_compressed(tmp_path / "a.npz", normals=NORMALS, cloud=XYZ, labels=RGB[:, 0], scale=2.0)
    cloud = io.read(tmp_path / "a.npz")
    actual = np.c_[cloud.xyz, stack_columns(cloud, "nz", "labels")]
    assert_array_equal(actual, np.c_[XYZ, NORMALS[:, 2], RGB[:, 0]])
