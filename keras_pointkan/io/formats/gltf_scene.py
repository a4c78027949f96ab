"""The node hierarchy of a glTF scene: world transforms and visibility."""

import dataclasses
import functools

import numpy as np
from trimesh import transformations

from .gltf_document import Document, Json

VISIBILITY_EXTENSION = "KHR_node_visibility"
IDENTITY = np.eye(4)
IDENTITY_TOLERANCE = 1e-8
MAX_CHAIN_LENGTH = 32  # a longer chain of transforms is multiplied out, to bound the cost per node


@dataclasses.dataclass(frozen=True)
class SceneNode:
    """A node of the scene.

    Attributes:
        definition: Its JSON object.
        matrix: Its world transform, of shape `(4, 4)`.
        is_visible: Whether it and all of its ancestors are visible.
    """

    definition: Json
    matrix: np.ndarray
    is_visible: bool


def traverse_scene(document: Document) -> dict[int, SceneNode]:
    """Return the nodes of the default scene by index, depth first and last child first.

    Seeded samples depend on this order, and on the order of the matrix products.

    Raises:
        ValueError: If the nodes do not form trees.
    """
    if not document.header.get("scenes"):
        return {}
    roots = document.get_item("scenes", document.header.get("scene", 0)).get("nodes", [])
    stack: list[tuple[int, list[np.ndarray], bool]] = [
        (index, [], True) for index in dict.fromkeys(roots)
    ]
    nodes = {}
    while stack:
        index, chain, is_visible = stack.pop()
        if index in nodes:
            raise ValueError(f"it is corrupt: nodes[{index}] has two parents or is in a cycle")
        node = document.get_item("nodes", index)
        local = _compute_local_matrix(node)
        if not np.isfinite(local).all():
            raise ValueError(f"it is corrupt: the transform of nodes[{index}] is not finite")
        if np.abs(local - IDENTITY).max() > IDENTITY_TOLERANCE:
            chain = [*chain, local]
        matrix = functools.reduce(lambda product, parent: parent @ product, chain[::-1], IDENTITY)
        if len(chain) > MAX_CHAIN_LENGTH:
            chain = [matrix]
        visibility = node.get("extensions", {}).get(VISIBILITY_EXTENSION, {})
        is_visible = is_visible and visibility.get("visible", True)
        nodes[index] = SceneNode(node, transformations.fix_rigid(matrix), is_visible)
        stack += [(child, chain, is_visible) for child in dict.fromkeys(node.get("children", []))]
    return nodes


def _compute_local_matrix(node: Json) -> np.ndarray:
    matrix = np.array(node["matrix"], np.float64).reshape(4, 4).T if "matrix" in node else IDENTITY
    if "translation" in node:
        matrix = matrix @ transformations.translation_matrix(node["translation"])
    if "rotation" in node:
        x, y, z, w = node["rotation"]
        matrix = matrix @ transformations.quaternion_matrix([w, x, y, z])
    if "scale" in node:
        matrix = matrix @ np.diag([*node["scale"], 1.0])
    return matrix
