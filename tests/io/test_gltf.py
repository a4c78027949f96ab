"""glTF features that change the geometry are applied or refused."""

import base64
import json
import tracemalloc

import DracoPy
import numpy as np
import pytest
import trimesh
from numpy.testing import assert_allclose, assert_array_equal

from keras_pointkan import io
from tests.io.support import assert_rejected, write_and_read

TRIANGLE = np.array([(1, 0, 0), (0, 2, 0), (0, 0, 3)], "<f4")
COMPONENT_TYPES = {"u1": 5121, "i2": 5122, "u2": 5123, "u4": 5125, "f4": 5126}
ACCESSOR_TYPES = {1: "SCALAR", 3: "VEC3", 4: "VEC4", 16: "MAT4"}


class Builder:
    """A glTF document whose scene is node 0, with a mesh of one primitive."""

    def __init__(self, positions=TRIANGLE, **primitive):
        self.data = b""
        self.header = {"asset": {"version": "2.0"}, "accessors": [], "bufferViews": []}
        self.primitive = {"attributes": {"POSITION": self.add_accessor(positions)}, **primitive}
        self.header["meshes"] = [{"primitives": [self.primitive]}]
        self.set_nodes({"mesh": 0})

    def set_nodes(self, *nodes, roots=(0,)):
        self.header |= {"nodes": list(nodes), "scenes": [{"nodes": list(roots)}]}

    def add_view(self, data):
        view = {"buffer": 0, "byteOffset": len(self.data), "byteLength": len(data)}
        self.header["bufferViews"].append(view)
        self.data += data + bytes(-len(data) % 4)
        return len(self.header["bufferViews"]) - 1

    def add_accessor(self, values, dtype="f4", **fields):
        values = np.asarray(values, dtype).reshape(len(values), -1)
        accessor = {
            "bufferView": self.add_view(values.tobytes()),
            "componentType": COMPONENT_TYPES[dtype],
            "type": ACCESSOR_TYPES[values.shape[1]],
            "count": len(values),
        }
        self.header["accessors"].append(accessor | fields)
        return len(self.header["accessors"]) - 1

    def serialize(self, uri=None):
        uri = uri or "data:application/octet-stream;base64," + base64.b64encode(self.data).decode()
        return json.dumps(self.header | {"buffers": [{"byteLength": len(self.data), "uri": uri}]})


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.gltf"


def test_mesh_under_camera_node_is_transformed(path):
    builder = Builder()
    builder.header["cameras"] = [{"type": "perspective", "perspective": {"yfov": 1, "znear": 1}}]
    camera = {"camera": 0, "children": [1], "translation": [5, 0, 0]}
    builder.set_nodes(camera, {"mesh": 0, "scale": [2, 2, 2], "rotation": [0, 0, 1, 0]})
    expected = TRIANGLE * (-2, -2, 2) + (5, 0, 0)
    assert_allclose(write_and_read(path, builder.serialize()).xyz, expected, atol=1e-12)


def test_hidden_node_hides_its_descendants(path):
    builder = Builder()
    builder.header["extensionsRequired"] = ["KHR_node_visibility", "KHR_texture_basisu"]
    hidden = {"mesh": 0, "children": [2], "extensions": {"KHR_node_visibility": {"visible": False}}}
    builder.set_nodes({"mesh": 0}, hidden, {"mesh": 0}, roots=(0, 1))
    assert_array_equal(write_and_read(path, builder.serialize()).xyz, TRIANGLE)


def test_unknown_extension_is_refused_only_if_required(path):
    builder = Builder()
    builder.header["extensionsUsed"] = ["EXT_unknown"]
    assert write_and_read(path, builder.serialize()).count == 3
    builder.header["extensionsRequired"] = ["EXT_unknown"]
    assert_rejected(path, builder.serialize(), "EXT_unknown, which is not supported")


def test_node_weights_override_mesh_weights_of_sparse_morph_target(path):
    builder = Builder()
    sparse = {
        "count": 1,
        "indices": {"bufferView": builder.add_view(b"\2"), "componentType": 5121},
        "values": {"bufferView": builder.add_view(np.array([0, 0, 4], "<f4").tobytes())},
    }
    target = builder.add_accessor(TRIANGLE, sparse=sparse)
    del builder.header["accessors"][target]["bufferView"]
    builder.primitive["targets"] = [{"POSITION": target}]
    builder.header["meshes"][0]["weights"] = [0.5]
    builder.set_nodes({"mesh": 0, "weights": [1]}, {"mesh": 0}, roots=(0, 1))
    assert write_and_read(path, builder.serialize()).xyz[:, 2].tolist() == [0, 0, 5, 0, 0, 7]


def test_skin_replaces_node_transform(path):
    builder = Builder()
    weights = [(255, 0, 0, 0), (0, 255, 0, 0), (51, 204, 0, 0)]
    builder.primitive["attributes"] |= {
        "JOINTS_0": builder.add_accessor([(0, 1, 0, 0)] * 3, "u1"),
        "WEIGHTS_0": builder.add_accessor(weights, "u1", normalized=True),
    }
    inverse_bind = trimesh.transformations.translation_matrix((-1, 0, 0))
    inverse_binds = builder.add_accessor([np.eye(4), inverse_bind.T])
    builder.header["skins"] = [{"joints": [1, 2], "inverseBindMatrices": inverse_binds}]
    joints = {"children": [2], "translation": [0, 10, 0]}, {"scale": [5, 1, 1]}
    builder.set_nodes({"mesh": 0, "skin": 0, "scale": [9, 9, 9]}, *joints, roots=(0, 1))
    expected = [(1, 10, 0), (-5, 12, 0), (-4, 10, 3)]
    assert_allclose(write_and_read(path, builder.serialize()).xyz, expected)
    builder.header["skins"][0]["joints"] = [1]
    assert_rejected(path, builder.serialize(), "a joint that is not in its skin")


@pytest.mark.parametrize(("mode", "order"), [(5, [0, 1, 3, 2]), (6, [0, 1, 2, 3])])
def test_strips_and_fans_preserve_area_and_winding(path, mode, order):
    builder = Builder([(0, 0, 1), (2, 0, 1), (2, 1, 1), (0, 1, 1)], mode=mode)
    builder.primitive["indices"] = builder.add_accessor(order, "u2")
    cloud = write_and_read(path, builder.serialize())
    mesh = trimesh.Trimesh(cloud.xyz, cloud.faces, process=False)
    assert (mesh.area_faces * mesh.face_normals[:, 2]).tolist() == [1, 1]


def test_points_with_quantized_interleaved_positions_and_colours(path):
    builder = Builder(mode=0)
    positions = builder.add_accessor(np.eye(3, 4) * 32767, "i2", normalized=True, type="VEC3")
    builder.header["bufferViews"][-1]["byteStride"] = 8
    colours = builder.add_accessor(np.eye(3))
    builder.primitive["attributes"] = {"POSITION": positions, "COLOR_0": colours}
    cloud = write_and_read(path, builder.serialize())
    assert cloud.faces is None
    assert_array_equal([cloud.xyz, list(cloud.columns.values())], [np.eye(3)] * 2)


def test_invalid_pixels_are_found_before_transform(path):
    builder = Builder(np.vstack([TRIANGLE, np.zeros((5, 3))]), mode=0)
    builder.set_nodes({"mesh": 0, "translation": [1, 1, 1]})
    assert write_and_read(path, builder.serialize()).skipped == 5


def test_points_beside_triangles_are_refused(path):
    builder = Builder()
    builder.header["meshes"].append({"primitives": [builder.primitive | {"mode": 0}]})
    builder.set_nodes({"mesh": 0}, {"mesh": 1}, roots=(0, 1))
    assert_rejected(path, builder.serialize(), "both points and triangles")


@pytest.mark.parametrize(("uri", "name"), [("my%20table.bin", "my table.bin"), ("5%25.bin",) * 2])
def test_buffer_uri_is_percent_decoded(path, uri, name):
    builder = Builder()
    assert_rejected(path, builder.serialize(uri), "a file that it references is missing")
    path.with_name(name).write_bytes(builder.data)
    assert_array_equal(io.read(path).xyz, TRIANGLE)


@pytest.mark.parametrize("uri", ["../a.bin", "%2e%2e%2fa.bin", "..\\a.bin", "{}", "file://{}"])
def test_buffer_uri_may_not_leave_directory(tmp_path, uri):
    builder = Builder()
    (tmp_path / "a.bin").write_bytes(builder.data)
    (tmp_path / "model").mkdir()
    content = builder.serialize(uri.format(tmp_path / "a.bin"))
    assert_rejected(tmp_path / "model/a.gltf", content, "is outside its directory")


def test_primitive_that_fails_to_decode_is_refused(path, capfd):
    builder = Builder()
    data = DracoPy.encode(TRIANGLE, np.array([[0, 1, 2]]))
    extension = {"bufferView": builder.add_view(data[:20]), "attributes": {"POSITION": 0}}
    builder.header["accessors"].append({"componentType": 5126, "type": "VEC3", "count": 3})
    primitive = {"attributes": {"POSITION": 1}}
    builder.header["meshes"][0]["primitives"].append(primitive)
    assert_rejected(path, builder.serialize(), r"accessors\[1\] has no data")
    primitive["extensions"] = {"KHR_draco_mesh_compression": extension}
    assert_rejected(path, builder.serialize(), "Draco data .* fails to decode")
    assert capfd.readouterr().err == ""


def test_corrupt_references_are_refused(path):
    builder = Builder()
    builder.set_nodes({"mesh": 0, "children": [0]})
    assert_rejected(path, builder.serialize(), r"nodes\[0\] has two parents or is in a cycle")
    builder.set_nodes({"mesh": -1})
    assert_rejected(path, builder.serialize(), r"meshes\[-1\], which does not exist")
    builder.set_nodes({"mesh": 0})
    builder.primitive["indices"] = builder.add_accessor([0, 1, 3], "u1")
    assert_rejected(path, builder.serialize(), "out of range for 3 vertices")
    builder.header["accessors"][0]["count"] = 4
    assert_rejected(path, builder.serialize(), "an accessor does not fit")


@pytest.mark.parametrize(
    ("node_count", "cause"),
    [
        (2000, "200,000,000 triangles, and the limit is 100,000,000"),
        (900, "expands to 2,700 vertices and 90,000,000 triangles"),
    ],
)
def test_instanced_size_is_checked_before_instancing(path, node_count, cause):
    builder = Builder()
    builder.primitive["indices"] = builder.add_accessor(np.tile([0, 1, 2], 100_000), "u1")
    builder.set_nodes(*[{"mesh": 0}] * node_count, roots=range(node_count))
    tracemalloc.start()
    try:
        assert_rejected(path, builder.serialize(), cause)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()
