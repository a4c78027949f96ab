"""NumPy arrays, in memory or as NPY and NPZ files. Nothing is unpickled."""

import dataclasses
import io
import math
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from ..columns import (
    INFERENCE_ROW_COUNT,
    infer_names,
    make_point_cloud,
    split_records,
    standardize_names,
    standardize_user_names,
)
from ..point_cloud import COLOURS, NORMALS, XYZ, Columns, PointCloud, check_count
from .polygons import add_faces

POSITION_KEYS = ("points", "xyz", "pos", "positions", "coord", "coords", "vertices", "verts", "pc")
VECTOR_KEYS = {"normal": NORMALS, "color": COLOURS, "colour": COLOURS, "rgb": COLOURS}
FACE_KEYS = ("faces", "triangles")
MAX_COLUMNS = 64
MAX_HEADER_BYTES = 1 << 14  # NumPy itself refuses a header of over 10,000
# The arrays that are read from an NPZ file may take the larger of these two amounts of memory.
MAX_INFLATED_BYTES = 128 << 20
MAX_INFLATION_RATIO = 50  # times the size of the file
MAX_ITEM_BYTES = 1024  # a per-point array of larger items is not a column


@dataclasses.dataclass
class _Header:
    """The shape and dtype of a stored array, and the number of bytes after its header."""

    shape: tuple[int, ...]
    dtype: np.dtype
    data_size: int


def convert_array(array: np.ndarray, names: Sequence[str] | None = None) -> PointCloud:
    """Convert an array to a point cloud.

    Args:
        array: Numbers of shape `(points, columns)` or its transpose, optionally with a first or
            last axis of size 1; or a structured array. Masked values become NaN.
        names: A name for every column. If `None`, they are inferred from the values.

    Returns:
        A cloud without faces.

    Raises:
        ValueError: If the shape or dtype is invalid, or x, y and z cannot be identified.
    """
    if array.dtype.names:
        columns = split_records(array.ravel())
        return make_point_cloud({name: _fill_masked(column) for name, column in columns.items()})
    array = _fill_masked(array)
    shape = array.shape
    if array.ndim == 3 and (shape[0] == 1 or shape[2] == 1):
        array = array[0] if shape[0] == 1 else array[..., 0]
    height, width = array.shape if array.ndim == 2 else (0, 0)
    if height == 3 < width or 3 <= height <= MAX_COLUMNS < width:
        array = array.T
    if array.ndim != 2 or not 3 <= array.shape[1] <= MAX_COLUMNS or array.dtype.kind not in "fiu":
        message = (
            f"it must contain one cloud as numbers of shape (points, 3 to {MAX_COLUMNS}), "
            f"not {array.dtype} of shape {shape}"
        )
        if array.ndim == 3:
            message += ". Save a batch as one file per cloud, and a grid as .reshape(-1, 3)"
        raise ValueError(message)
    check_count(len(array))
    if names:
        names = standardize_user_names(names, array.shape[1])
    else:
        names = infer_names(list(array[:INFERENCE_ROW_COUNT].T))
    return make_point_cloud(dict(zip(names, array.T, strict=True)))


def _fill_masked(array: np.ndarray) -> np.ndarray:
    """Return `array` as a plain array, with NaN for any masked numbers."""
    if np.any(mask := getattr(array, "mask", False)) and array.dtype.kind in "fiu":
        return np.where(mask, np.nan, np.asarray(array))
    return np.asarray(array)


def _read_header(file: IO[bytes], size: int) -> _Header:
    """Parse the header of an NPY stream of `size` bytes, reading at most `MAX_HEADER_BYTES`."""
    head = io.BytesIO(file.read(MAX_HEADER_BYTES))
    if not head.getvalue().startswith(npy.MAGIC_PREFIX):
        raise ValueError("it does not start with the NPY signature that numpy.save writes")
    is_version_1 = npy.read_magic(head) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
    shape, _, dtype = read_header(head)
    return _Header(shape, dtype, size - head.tell())


def _check_header(header: _Header) -> None:
    """Raise `ValueError` if the array is pickled, too large or truncated."""
    if header.dtype.hasobject:
        raise ValueError(
            "it contains pickled objects, which are never loaded. Save a numeric array"
        )
    check_count(min((*header.shape, 0)))
    check_count(max(*header.shape, math.prod(header.shape) // MAX_COLUMNS, 0))
    if math.prod(header.shape) * header.dtype.itemsize > header.data_size:
        raise ValueError(f"it is truncated: it is too short for an array of shape {header.shape}")


def load_array(path: Path) -> np.ndarray:
    """Return the array in the NPY file `path`. Raise `ValueError` if it is malformed or pickled."""
    with path.open("rb") as file:
        _check_header(_read_header(file, path.stat().st_size))
        file.seek(0)
        return npy.read_array(file, allow_pickle=False)


def read_npy(path: Path, names: Sequence[str] | None) -> PointCloud:
    """Read the NPY file `path`, with the `names` and the errors of `convert_array`."""
    return convert_array(load_array(path), names)


def read_npz(path: Path, names: Sequence[str] | None) -> PointCloud:
    """Read an NPZ archive: its array of points, plus any per-point arrays and faces.

    The members are selected from their headers, and the others are never decompressed.

    Args:
        path: The file.
        names: A name for every column of the array of points, or `None` to infer them.

    Returns:
        A cloud, which is a mesh if the archive has a `faces` or `triangles` array.

    Raises:
        ValueError: If an array is malformed or too large, or the array of points is ambiguous.
        zipfile.BadZipFile: If the file is not a zip archive.
    """
    with zipfile.ZipFile(path) as archive:
        members = {
            member.filename.removesuffix(".npy").lower(): member
            for member in archive.infolist()
            if member.filename.endswith(".npy") and not member.filename.startswith("__MACOSX")
        }
        headers = {key: _read_member_header(archive, member) for key, member in members.items()}
        memory_size = 0

        def load_member(key: str) -> np.ndarray:
            nonlocal memory_size
            header = headers.pop(key)
            _check_header(header)
            # Small integers are converted to 8 bytes each.
            item_size = max(header.dtype.itemsize, 8 * len(header.dtype.names or "x"))
            memory_size += math.prod(header.shape) * item_size
            _check_inflation(memory_size, path.stat().st_size, key)
            with archive.open(members[key]) as file:
                return npy.read_array(file, allow_pickle=False)

        points_key = _find_points_key(headers)
        cloud = convert_array(load_member(points_key), names) if points_key else None
        row_count = len(cloud.xyz) if cloud else headers["x"].shape[0]
        face_keys = [key for key in FACE_KEYS if key in headers and len(headers[key].shape) == 2]
        faces = load_member(face_keys[0]) if face_keys else None
        columns: Columns = {}
        for name, (key, header) in zip(
            standardize_names(list(headers)), list(headers.items()), strict=True
        ):
            if header.dtype.hasobject or header.dtype.itemsize > MAX_ITEM_BYTES:
                continue
            if header.shape == (row_count, 3) and name.rstrip("s") in VECTOR_KEYS:
                columns |= dict(zip(VECTOR_KEYS[name.rstrip("s")], load_member(key).T, strict=True))
            elif header.shape in ((row_count,), (row_count, 1)) and key not in FACE_KEYS:
                columns[name] = load_member(key).ravel()
    if cloud:
        columns |= cloud.columns | dict(zip(XYZ, cloud.xyz.T, strict=True))
    cloud = make_point_cloud(columns)
    if faces is None:
        return cloud
    return add_faces(cloud, faces.ravel(), np.full(len(faces), faces.shape[1]))


def _read_member_header(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> _Header:
    # With any other method, `zipfile` does not bound the output of a read.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(
            f"its member {member.filename!r} is neither stored nor deflated. "
            "Save it with numpy.savez or numpy.savez_compressed"
        )
    with archive.open(member) as file:
        return _read_header(file, member.file_size)


def _check_inflation(memory_size: int, file_size: int, key: str) -> None:
    limit = max(MAX_INFLATED_BYTES, MAX_INFLATION_RATIO * file_size)
    if memory_size > limit:
        raise ValueError(
            f"its array {key!r} would inflate it to {memory_size >> 20:,} MiB, and the limit for a "
            f"file of {file_size:,} bytes is {limit >> 20:,} MiB. Save it uncompressed, with "
            "numpy.savez"
        )


def _find_points_key(headers: dict[str, _Header]) -> str | None:
    """Return the key of the array of points, or `None` if x, y and z are separate arrays."""
    tables = [key for key, header in headers.items() if len(header.shape) > 1 or header.dtype.names]
    if known_keys := [key for key in POSITION_KEYS if key in tables]:
        return known_keys[0]
    if all(axis in headers and math.prod(headers[axis].shape) > 1 for axis in XYZ):
        return None
    if len(tables) > 1:
        tables = [
            key for key in tables if key.rstrip("s") not in (*VECTOR_KEYS, "face", "triangle")
        ]
    if len(tables) == 1:
        return tables[0]
    for key in headers:
        if not tables and headers[key].dtype.hasobject:
            _check_header(headers[key])
    raise ValueError(
        f"it is ambiguous which of its arrays ({', '.join(headers)}) contains the points. "
        "Save that array under the key 'points'"
    )
