"""glTF and GLB: the visible geometry of the default scene, in its default pose."""

import collections
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from trimesh import transform_points

from ..columns import normalize_colours
from ..point_cloud import COLOURS, PointCloud, check_count
from .gltf_document import STRUCTURE_ERRORS, Document, Json
from .gltf_primitive import DRACO_EXTENSION, LINE_MODES, POINTS, Primitive, count_elements
from .gltf_scene import VISIBILITY_EXTENSION, SceneNode, traverse_scene

SUPPORTED_EXTENSIONS = (DRACO_EXTENSION, VISIBILITY_EXTENSION, "KHR_mesh_quantization")
# Prefixes of the extensions that cannot change geometry or vertex colours.
APPEARANCE_EXTENSIONS = (
    *("KHR_materials_", "KHR_texture_", "EXT_texture_", "MSFT_texture_"),
    *("KHR_lights_", "EXT_lights_", "KHR_techniques_webgl"),
)
# These change the geometry, even where the file does not list them as required.
UNSUPPORTED_EXTENSIONS = (
    "EXT_meshopt_compression",
    "KHR_meshopt_compression",
    "EXT_mesh_gpu_instancing",
    "KHR_gaussian_splatting",
)
# A scene's size is its vertices plus its triangles, after instancing. It may be the larger of
# `BASE_SCENE_SIZE`, which is read and sampled in under 1 GB, and a multiple of the stored bytes.
BASE_SCENE_SIZE = 8_000_000
SCENE_SIZE_PER_BYTE = 2
PRIMITIVE_OVERHEAD = 100  # added to the size per instance of a primitive, to bound the time
DEFAULT_COLOUR = 102  # of a triangle primitive without vertex colours, beside one that has them


def read(path: Path) -> PointCloud:
    """Return every visible instance of the scene's meshes or points, in world coordinates.

    Raises:
        ValueError: If `path` is malformed or too large, has no geometry, has both points and
            triangles, or uses an unsupported extension.
    """
    try:
        document = Document(path)
        _check_extensions(document.header)
        return _read_scene(document)
    except STRUCTURE_ERRORS as error:
        raise ValueError(f"it is corrupt, or not glTF 2 ({error!r})") from None


def _check_extensions(header: Json) -> None:
    unsupported = [
        name
        for name in header.get("extensionsRequired", [])
        if name not in SUPPORTED_EXTENSIONS and not name.startswith(APPEARANCE_EXTENSIONS)
    ]
    used = header.get("extensionsUsed", [])
    if unsupported := unsupported + [name for name in UNSUPPORTED_EXTENSIONS if name in used]:
        raise ValueError(
            f"it uses {unsupported[0]}, which is not supported. "
            "Export it without that extension, or as PLY"
        )


def _list_primitives(mesh: Json) -> list[Json]:
    """Return the primitives that have positions, except lines, which have no surface."""
    return [
        primitive
        for primitive in mesh["primitives"]
        if "POSITION" in primitive["attributes"] and primitive.get("mode") not in LINE_MODES
    ]


def _check_scene_size(document: Document, counts: Iterable[tuple[int, int, int]]) -> None:
    """Check the totals of `counts`: the instances, vertices and triangles of each primitive."""
    instance_count = vertex_count = triangle_count = 0
    for instances, vertices, triangles in counts:
        instance_count += instances
        vertex_count += instances * vertices
        triangle_count += instances * triangles
    check_count(triangle_count, "triangles")
    check_count(vertex_count, "vertices")
    stored_size = document.get_stored_size()
    limit = max(BASE_SCENE_SIZE, SCENE_SIZE_PER_BYTE * stored_size)
    if vertex_count + triangle_count + PRIMITIVE_OVERHEAD * instance_count > limit:
        raise ValueError(
            f"its scene expands to {vertex_count:,} vertices and {triangle_count:,} triangles in "
            f"{instance_count:,} instances, and the limit for {stored_size:,} stored bytes is "
            f"{limit:,} in total. Export fewer instances, or export it as PLY"
        )


def _read_scene(document: Document) -> PointCloud:
    nodes = traverse_scene(document)
    mesh_nodes = [node for node in nodes.values() if node.is_visible and "mesh" in node.definition]
    uses = collections.Counter(node.definition["mesh"] for node in mesh_nodes)
    definitions = {index: _list_primitives(document.get_item("meshes", index)) for index in uses}
    pairs = [(index, item) for index, items in definitions.items() for item in items]
    if not pairs:
        raise ValueError("its scene has no visible triangles or points")
    if len({item.get("mode") == POINTS for _, item in pairs}) > 1:
        raise ValueError(
            "its scene has both points and triangles, so it is ambiguous which are the shape. "
            "Export only one of them"
        )
    _check_scene_size(
        document, ((uses[index], *count_elements(document, item)) for index, item in pairs)
    )
    meshes = {
        index: [Primitive(document, item) for item in items] for index, items in definitions.items()
    }
    # Draco data has its own counts, which may exceed the declared ones.
    _check_scene_size(
        document,
        (
            (uses[index], len(item.positions), 0 if item.faces is None else len(item.faces))
            for index, items in meshes.items()
            for item in items
        ),
    )
    instances = [(node, item) for node in mesh_nodes for item in meshes[node.definition["mesh"]]]
    cloud = _merge_instances(document, nodes, instances)
    has_normals = any("NORMAL" in item["attributes"] for _, item in pairs)
    cloud.has_normals = has_normals and cloud.faces is not None
    return cloud


def _merge_instances(
    document: Document, nodes: dict[int, SceneNode], instances: list[tuple[SceneNode, Primitive]]
) -> PointCloud:
    primitives = [primitive for _, primitive in instances]
    xyz = np.empty((sum(len(primitive.positions) for primitive in primitives), 3))
    is_invalid = np.zeros(len(xyz), bool)
    face_blocks = []
    skins: dict[int, np.ndarray] = {}
    start = 0
    for node, primitive in instances:
        rows = slice(start, start + len(primitive.positions))
        mesh = document.get_item("meshes", node.definition["mesh"])
        weights = node.definition.get("weights") or mesh.get("weights", [])
        positions = primitive.apply_morph_targets(weights)
        matrix = node.matrix
        if (skin := node.definition.get("skin")) is not None and primitive.is_skinned:
            if skin not in skins:
                skins[skin] = _compute_joint_matrices(document, nodes, skin)
            xyz[rows] = primitive.apply_skin(positions, skins[skin])
            matrix = skins[skin][0]  # the joints replace the node's own transform
        else:
            xyz[rows] = transform_points(positions, matrix)
        if primitive.invalid_rows is not None:
            is_invalid[rows] = primitive.invalid_rows
        if (faces := primitive.faces) is not None:
            # A reflection reverses the winding order.
            face_blocks.append((faces if np.linalg.det(matrix) > 0 else faces[:, ::-1]) + start)
        start = rows.stop
    cloud = PointCloud(xyz, faces=np.concatenate(face_blocks) if face_blocks else None)
    has_colours = [primitive.colours is not None for primitive in primitives]
    if all(has_colours) or (face_blocks and any(has_colours)):
        colours = np.concatenate([_get_colours(primitive) for primitive in primitives])
        cloud.columns = normalize_colours(dict(zip(COLOURS, colours.T, strict=True)))
    cloud.exclude_rows(is_invalid, "invalid depth pixels at 0, 0, 0")
    return cloud


def _get_colours(primitive: Primitive) -> np.ndarray:
    if primitive.colours is None:
        return np.full(primitive.positions.shape, DEFAULT_COLOUR, np.uint8)
    return primitive.colours


def _compute_joint_matrices(
    document: Document, nodes: dict[int, SceneNode], skin_index: int
) -> np.ndarray:
    skin = document.get_item("skins", skin_index)
    if not skin["joints"] or not all(joint in nodes for joint in skin["joints"]):
        raise ValueError(f"it is corrupt: a joint of skins[{skin_index}] is not in the scene")
    matrices = np.stack([nodes[joint].matrix for joint in skin["joints"]])
    if "inverseBindMatrices" not in skin:
        return matrices
    inverse_binds = document.read_accessor(skin["inverseBindMatrices"])[: len(matrices)]
    if inverse_binds.shape != (len(matrices), 16):
        raise ValueError(f"it is corrupt: skins[{skin_index}] has too few inverse bind matrices")
    return matrices @ inverse_binds.reshape(-1, 4, 4).swapaxes(1, 2)
