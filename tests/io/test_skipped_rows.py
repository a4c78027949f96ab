"""Invalid depth pixels and transparent splats are skipped, unlike true points at the origin."""

import numpy as np
import pytest
import trimesh
from numpy.testing import assert_allclose, assert_array_equal

from keras_pointkan import io
from keras_pointkan.transforms.sampling import sample_points
from tests.io.support import XYZ, assert_rejected, format_rows, write_and_read

SIZE = 30  # pixels per side of a depth frame
ROWS, COLUMNS = np.indices((SIZE, SIZE)).reshape(2, -1)
INVALID_PIXELS = {
    "scattered": np.arange(SIZE * SIZE) % 37 == 0,
    "background": np.hypot(ROWS - 15, COLUMNS - 15) > 6,
    "hole": (abs(ROWS - 9) < 2) & (abs(COLUMNS - 9) < 2),
    "border": COLUMNS == 0,
}


def make_depth_mesh(is_invalid):
    vertices = np.c_[ROWS / SIZE, COLUMNS / SIZE, 2 + np.sin(ROWS / 9) / 4]
    vertices[is_invalid] = 0
    corners = np.flatnonzero((ROWS < SIZE - 1) & (COLUMNS < SIZE - 1))[:, None]
    faces = corners + np.array([0, 1, SIZE, 1, SIZE + 1, SIZE])
    return trimesh.Trimesh(vertices, faces.reshape(-1, 3), process=False)


@pytest.mark.parametrize(
    ("pattern", "suffix"),
    [
        *((pattern, "ply") for pattern in INVALID_PIXELS),
        *(("scattered", suffix) for suffix in ("obj", "off", "glb", "stl")),
        ("background", "stl"),
    ],
)
def test_invalid_depth_vertices_are_skipped_with_their_faces(tmp_path, pattern, suffix):
    is_invalid = INVALID_PIXELS[pattern]
    mesh = make_depth_mesh(is_invalid)
    mesh.export(tmp_path / f"a.{suffix}")
    cloud = io.read(tmp_path / f"a.{suffix}")
    assert_array_equal(cloud.finite, cloud.xyz.any(axis=1))
    assert cloud.summarize()["faces"] == (~is_invalid[mesh.faces].any(axis=1)).sum()
    assert sample_points(cloud, 512).xyz[:, 2].min() > 1.9


def make_meshes_with_vertex_at_origin():
    cone = trimesh.creation.cone(0.1, 1, sections=64).apply_translation((0, 0, -1))
    sphere = trimesh.creation.icosphere(3)
    box = trimesh.creation.box(bounds=[(0, 0, 0), (1, 2, 3)])
    detail = sphere.copy().apply_translation((5, 5, 5))
    return {
        "box": box,
        "box and detail": box + detail,
        "cone": cone,
        "cone and detail": cone + detail,
        "hourglass": cone + cone.copy().apply_scale(-1),
        "sphere": sphere.apply_translation(-sphere.vertices[0]),
    }


@pytest.mark.parametrize("suffix", ["stl", "ply"])
def test_true_vertex_at_origin_stays(tmp_path, suffix):
    for name, mesh in make_meshes_with_vertex_at_origin().items():
        mesh.export(tmp_path / f"a.{suffix}")
        cloud = io.read(tmp_path / f"a.{suffix}")
        assert not cloud.xyz.any(axis=1).all(), name
        assert cloud.skipped == 0, name


def test_repeated_points_at_origin_are_skipped(tmp_path):
    points = np.vstack([np.zeros((3, 3)), XYZ + 9])
    for cloud in (io.read(points), write_and_read(tmp_path / "a.xyz", format_rows(points))):
        assert (cloud.count, cloud.skipped) == (40, 3)
        assert_allclose(cloud.xyz, points)
        assert_allclose(cloud.extent, np.ptp(XYZ, axis=0))


@pytest.mark.parametrize("repeats", [1, 3])
def test_true_point_at_origin_stays(repeats):
    assert io.read(np.tile(XYZ - XYZ[0], (repeats, 1))).skipped == 0


def make_splat_lines(opacities):
    names = ["x", "y", "z", "f_dc_0", "f_dc_1", "f_dc_2", "opacity"]
    header = ["ply", "format ascii 1.0", "element vertex 40"]
    header += [*(f"property float {name}" for name in names), "end_header"]
    return header + format_rows(np.c_[XYZ, np.tile([0, 1, -9], (40, 1)), np.resize(opacities, 40)])


@pytest.mark.parametrize("opacities", [(-6, 4, 0, -1), (0.002, 0.98, 0.5, 0.27)])
def test_transparent_splats_are_skipped_and_harmonics_are_colours(tmp_path, opacities):
    cloud = write_and_read(tmp_path / "a.ply", make_splat_lines(opacities))
    assert_array_equal(cloud.finite, np.arange(40) % 4 > 0)
    assert_allclose(cloud.xyz, XYZ)
    colour = [cloud.columns[name][1] for name in ("red", "green", "blue")]
    assert_allclose(colour, [0.5, 0.7821, 0], atol=1e-4)


def test_only_transparent_splats_are_refused(tmp_path):
    assert_rejected(tmp_path / "a.ply", make_splat_lines([-6]), "splats with an opacity below 0.1")
