"""The container of a glTF or GLB file: its JSON, its buffers and its accessors."""

import base64
import json
import re
import struct
import urllib.parse
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from ..point_cloud import check_count

Json = dict[str, Any]
COMPONENT_DTYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
COMPONENT_COUNTS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
GLB_JSON_OFFSET = 20
CHUNK_HEADER_BYTES = 8
# What a lookup in JSON of the wrong structure raises.
STRUCTURE_ERRORS = (LookupError, TypeError, AttributeError, struct.error)


class Document:
    """A glTF file, whose buffers are loaded on first use.

    Args:
        path: The glTF or GLB file.

    Attributes:
        header: The parsed JSON.

    Raises:
        ValueError: If the file is truncated or has no valid JSON.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._buffers: dict[int, memoryview] = {}
        self._binary_offset: int | None = None
        with path.open("rb") as file:
            if file.read(4) == b"glTF":
                _, size, json_size, _ = struct.unpack("<4I", file.read(16))
                if path.stat().st_size < max(size, json_size):
                    raise ValueError(f"it is truncated: its header declares {size:,} bytes")
                self._binary_offset = GLB_JSON_OFFSET + json_size + CHUNK_HEADER_BYTES
            else:
                file.seek(0)
                json_size = -1  # the entire file
            try:
                self.header: Json = json.loads(file.read(json_size))
            except (ValueError, RecursionError):
                raise ValueError(
                    "it is truncated, or not glTF: it contains no valid JSON"
                ) from None

    def get_item(self, kind: str, index: int) -> Json:
        """Return element `index` of the top-level array `kind`, such as `"nodes"`.

        Raises:
            ValueError: If there is no such element.
        """
        items = self.header.get(kind, [])
        if not 0 <= index < len(items):
            raise ValueError(f"it is corrupt: it refers to {kind}[{index}], which does not exist")
        return items[index]

    def list_buffer_paths(self) -> list[Path]:
        """Return the external buffer files.

        Raises:
            ValueError: If a URI is not a path inside the file's directory.
        """
        uris = [buffer["uri"] for buffer in self.header.get("buffers", []) if "uri" in buffer]
        return [self._resolve_uri(uri) for uri in uris if not uri.startswith("data:")]

    def get_stored_size(self) -> int:
        """Return the total size in bytes of the file and its external buffers."""
        paths = {self._path, *self.list_buffer_paths()}
        return sum(path.stat().st_size for path in paths if path.is_file())

    def read_view(self, index: int) -> memoryview:
        """Return the bytes of the buffer view `index`.

        Raises:
            ValueError: If its buffer is missing or too short.
        """
        view = self.get_item("bufferViews", index)
        if view["buffer"] not in self._buffers:
            self._buffers[view["buffer"]] = memoryview(self._load_buffer(view["buffer"]))
        start = view.get("byteOffset", 0)
        data = self._buffers[view["buffer"]][start : start + view["byteLength"]]
        if start < 0 or len(data) != view["byteLength"]:
            raise ValueError(f"it is truncated: bufferViews[{index}] is outside its buffer")
        return data

    def read_accessor(self, index: int) -> np.ndarray:
        """Return the values of the accessor `index`, of shape `(count, components)`, as stored.

        Raises:
            ValueError: If its data is missing or too short.
        """
        accessor = self.get_item("accessors", index)
        dtype = COMPONENT_DTYPES[accessor["componentType"]]
        shape = (accessor["count"], COMPONENT_COUNTS[accessor["type"]])
        if "bufferView" in accessor:
            values = self._read_array(accessor, dtype, shape)
        else:
            check_count(shape[0], "accessor elements")
            values = np.zeros(shape, dtype)
        if sparse := accessor.get("sparse"):
            index_dtype = COMPONENT_DTYPES[sparse["indices"]["componentType"]]
            rows = self._read_array(sparse["indices"], index_dtype, (sparse["count"], 1))[:, 0]
            values = values.copy()
            values[rows] = self._read_array(sparse["values"], dtype, (len(rows), shape[1]))
        return values

    def dequantize(self, index: int, values: np.ndarray) -> np.ndarray:
        """Return `values` of the accessor `index`, as fractions if they are normalized integers."""
        if self.get_item("accessors", index).get("normalized") and values.dtype.kind in "iu":
            return np.maximum(values / np.iinfo(values.dtype).max, -1.0)
        return values

    def _read_array(self, reference: Json, dtype: str, shape: tuple[int, int]) -> np.ndarray:
        index = reference["bufferView"]
        data = self.read_view(index)
        item_size = np.dtype(dtype).itemsize
        row_size = item_size * shape[1]
        stride = self.get_item("bufferViews", index).get("byteStride") or row_size
        offset = reference.get("byteOffset", 0)
        end = offset + (shape[0] - 1) * stride + row_size
        if min(offset, shape[0]) < 0 or stride < row_size or end > len(data):
            raise ValueError(f"it is corrupt: an accessor does not fit in bufferViews[{index}]")
        return np.ndarray(shape, dtype, data, offset, (stride, item_size))

    def _load_buffer(self, index: int) -> bytes:
        uri = self.get_item("buffers", index).get("uri")
        if uri is None:
            if index or self._binary_offset is None:
                raise ValueError(f"it is corrupt: buffers[{index}] has no URI")
            with self._path.open("rb") as file:
                file.seek(self._binary_offset)
                return file.read()
        if uri.startswith("data:"):
            media_type, _, payload = uri.partition(",")
            data = urllib.parse.unquote_to_bytes(payload)
            try:
                return base64.b64decode(data) if media_type.endswith("base64") else data
            except ValueError:
                raise ValueError(f"it is corrupt: buffers[{index}] is not valid base64") from None
        path = self._resolve_uri(uri)
        if not path.is_file():
            raise ValueError(f"a file that it references is missing: {path}")
        return path.read_bytes()

    def _resolve_uri(self, uri: str) -> Path:
        """Percent-decode `uri`, unless only its literal name exists: some writers do not encode."""
        paths = []
        for name in (urllib.parse.unquote(uri), uri):
            relative = PureWindowsPath(name)  # accepts both separators
            if relative.anchor or ".." in relative.parts or re.match(r"\w+://", name):
                raise ValueError(
                    f"its buffer URI {uri[:80]!r} is outside its directory. "
                    "Move the buffer beside the file and correct the URI, or export it as GLB"
                )
            paths.append(self._path.parent.joinpath(*relative.parts))
        return next((path for path in paths if path.is_file()), paths[0])


def find_buffer_paths(path: Path) -> list[Path]:
    """Return the external buffers of the glTF file `path`, or their usual name if it is invalid."""
    try:
        return Document(path).list_buffer_paths() if path.is_file() else []
    except (ValueError, OSError, *STRUCTURE_ERRORS):
        return [path.with_suffix(".bin")]
