"""One primitive of a glTF mesh: decoding, morph targets and skinning."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np

from ..invalid_pixels import find_invalid_pixels
from .gltf_document import Document, Json

DRACO_EXTENSION = "KHR_draco_mesh_compression"
POINTS = 0
LINE_MODES = (1, 2, 3)
TRIANGLES = 4
TRIANGLE_STRIP = 5
TRIANGLE_FAN = 6
SKIN_BLOCK_SIZE = 1 << 16


def count_elements(document: Document, definition: Json) -> tuple[int, int]:
    """Return the vertex and triangle counts that a primitive declares, without decoding it."""
    position_index = definition["attributes"]["POSITION"]
    vertex_count, index_count = (
        max(document.get_item("accessors", index)["count"], 0)
        for index in (position_index, definition.get("indices", position_index))
    )
    mode = definition.get("mode", TRIANGLES)
    if mode == POINTS:
        return max(vertex_count, index_count), 0
    return vertex_count, index_count // 3 if mode == TRIANGLES else max(index_count - 2, 0)


class Primitive:
    """A decoded primitive of points or triangles, which all instances of its mesh share.

    Args:
        document: The file.
        definition: The primitive's JSON object.

    Attributes:
        positions: Local coordinates of shape `(rows, 3)`, with indexed points expanded.
        faces: Row indices of shape `(triangles, 3)`, or `None` for points.
        invalid_rows: The result of `find_invalid_pixels` in local coordinates.

    Raises:
        ValueError: If its data is missing, corrupt or fails to decode.
    """

    def __init__(self, document: Document, definition: Json) -> None:
        self._document = document
        self._attributes: dict[str, int] = definition["attributes"]
        self._targets: list[Json] = definition.get("targets", [])
        self._decoded: dict[int, np.ndarray] = {}
        self._rows: np.ndarray | slice = slice(None)
        mode = definition.get("mode", TRIANGLES)
        indices = None
        if draco := definition.get("extensions", {}).get(DRACO_EXTENSION):
            indices = self._decode_draco(draco)
        if indices is not None:
            mode = mode if mode == POINTS else TRIANGLES
        elif "indices" in definition:
            indices = self._read_stored(definition["indices"]).ravel()
        position_index = self._attributes["POSITION"]
        positions = document.dequantize(position_index, self._read_stored(position_index))
        self._vertex_count = len(positions)
        if positions.shape[1:] != (3,):
            raise ValueError(f"it is corrupt: the positions accessors[{position_index}] are not 3D")
        if indices is not None and ((indices < 0) | (indices >= len(positions))).any():
            raise ValueError(
                f"it is corrupt: an index is out of range for {len(positions):,} vertices"
            )
        self.faces = None
        if mode != POINTS:
            self.faces = _triangulate(
                np.arange(len(positions)) if indices is None else indices, mode
            )
        elif indices is not None:
            self._rows = indices
        self.positions = positions[self._rows]
        self.invalid_rows = find_invalid_pixels(self.positions, self.faces)

    @functools.cached_property
    def colours(self) -> np.ndarray | None:
        """8-bit RGB of shape `(rows, 3)`, or `None` if the primitive has no vertex colours."""
        from trimesh.visual.color import to_rgba

        if "COLOR_0" not in self._attributes:
            return None
        return to_rgba(self._read_vertex_values(self._attributes["COLOR_0"]))[:, :3]

    def apply_morph_targets(self, weights: Sequence[float]) -> np.ndarray:
        """Return `positions` plus the displacement of each morph target times its weight."""
        positions = self.positions
        for weight, target in zip(weights, self._targets, strict=False):
            if weight and "POSITION" in target:
                positions = positions + np.float64(weight) * self._read_floats(target["POSITION"])
        return positions

    @property
    def is_skinned(self) -> bool:
        """Whether the vertices have joints."""
        return "JOINTS_0" in self._attributes

    def apply_skin(self, positions: np.ndarray, joint_matrices: np.ndarray) -> np.ndarray:
        """Apply linear blend skinning.

        Args:
            positions: Local coordinates of shape `(rows, 3)`.
            joint_matrices: Each joint's world transform times its inverse bind matrix, of shape
                `(joints, 4, 4)`.

        Returns:
            World coordinates of shape `(rows, 3)`.

        Raises:
            ValueError: If a vertex has no weight, or its joint is not in the skin.
        """
        result = np.zeros(positions.shape)
        totals = np.zeros(len(positions))
        for number in itertools.count():
            if f"JOINTS_{number}" not in self._attributes:
                break
            weights = self._read_floats(self._attributes[f"WEIGHTS_{number}"])
            joints = self._read_vertex_values(self._attributes[f"JOINTS_{number}"])
            joints = np.where(weights == 0, 0, joints)
            if (joints >= len(joint_matrices)).any():
                raise ValueError("it is corrupt: a vertex has a joint that is not in its skin")
            totals += weights.sum(axis=1)
            for start in range(0, len(positions), SKIN_BLOCK_SIZE):
                block = slice(start, start + SKIN_BLOCK_SIZE)
                blend = np.einsum("vj,vjab->vab", weights[block], joint_matrices[joints[block], :3])
                result[block] += np.einsum("vab,vb->va", blend[..., :3], positions[block])
                result[block] += blend[..., 3]
        if not (totals > 0).all():
            raise ValueError("it is corrupt: the skin weights of a vertex sum to zero")
        return result / totals[:, None]

    def _read_floats(self, index: int) -> np.ndarray:
        return self._document.dequantize(index, self._read_vertex_values(index))

    def _read_vertex_values(self, index: int) -> np.ndarray:
        values = self._decoded.get(index)
        accessor = self._document.get_item("accessors", index)
        count = accessor["count"] if values is None else len(values)
        if count != self._vertex_count:
            raise ValueError(
                f"it is corrupt: accessors[{index}] has {count:,} values "
                f"for {self._vertex_count:,} vertices"
            )
        return (self._document.read_accessor(index) if values is None else values)[self._rows]

    def _read_stored(self, index: int) -> np.ndarray:
        """Read positions or indices, for which an accessor's default of zeros is not geometry."""
        if index in self._decoded:
            return self._decoded[index]
        if self._document.get_item("accessors", index).keys().isdisjoint(("bufferView", "sparse")):
            raise ValueError(
                f"its accessors[{index}] has no data: it is corrupt, or compressed by an "
                "unsupported extension. Export it without compression"
            )
        return self._document.read_accessor(index)

    def _decode_draco(self, extension: Json) -> np.ndarray | None:
        """Store the decoded attributes, and return the vertex indices of any triangles."""
        import DracoPy

        view_index = extension["bufferView"]
        data = bytes(self._document.read_view(view_index))
        try:
            decoded = DracoPy.decode(data)
            arrays = {item["unique_id"]: item["data"] for item in decoded.attributes}
            for name, unique_id in extension["attributes"].items():
                if name in self._attributes and arrays.get(unique_id) is not None:
                    self._decoded[self._attributes[name]] = np.asarray(arrays[unique_id])
        except Exception as error:  # DracoPy's exceptions have no common base class
            raise ValueError(
                f"it is corrupt: the Draco data in bufferViews[{view_index}] fails to decode "
                f"({error})"
            ) from None
        return np.ravel(decoded.faces) if hasattr(decoded, "faces") else None


def _triangulate(indices: np.ndarray, mode: int) -> np.ndarray:
    indices = indices.astype(np.int32)
    if mode == TRIANGLES:
        if len(indices) % 3:
            raise ValueError(f"it is corrupt: a list of triangles has {len(indices):,} indices")
        return indices.reshape(-1, 3)
    faces = np.stack([indices[:-2], indices[1:-1], indices[2:]], axis=1)
    if mode == TRIANGLE_STRIP:
        faces[1::2] = faces[1::2, ::-1]
    elif mode == TRIANGLE_FAN:
        faces[:, 0] = indices[:1]
    else:
        raise ValueError(f"it is corrupt: a primitive has the unknown mode {mode!r}")
    return faces
