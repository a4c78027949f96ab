"""Dispatch to a reader by suffix, and errors that name their file."""

import contextlib
import csv
import importlib
import os
import reprlib
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ..utils.errors import PointKANError
from .formats import arrays
from .formats.gltf_document import find_buffer_paths
from .invalid_pixels import find_invalid_pixels
from .point_cloud import PointCloud
from .sources import Source, as_array
from .splats import decode_splats

# Readers in `formats`, imported on first use: a process loads only the libraries its files need.
READERS = {
    **{f".{name}": f"{name}.read" for name in ("off", "ply", "obj", "stl", "gltf", "pcd", "las")},
    ".glb": "gltf.read",
    ".laz": "las.read",
    **dict.fromkeys((".xyz", ".xyzn", ".xyzrgb", ".pts", ".csv", ".txt", ".asc"), "table.read"),
    ".npy": "arrays.read_npy",
    ".npz": "arrays.read_npz",
    ".e57": "e57.read",
    ".ptx": "ptx.read",
    ".bin": "kitti.read",
}
READERS_WITH_NAMES = ("table", "arrays", "kitti")  # the modules that take the user's `columns`
SUFFIXES = tuple(READERS)
# Geometry formats that a directory search skips.
UNSUPPORTED_SUFFIXES = (".fbx", ".dae", ".3mf", ".usdz", ".step", ".stp", ".vtk", ".vtp", ".tsv")
LABELS_SUFFIX = ".seg"
LAS_SUFFIXES = (".las", ".laz")
MAX_FILE_BYTES = 16 << 30


@contextlib.contextmanager
def attribute_errors(source: Source, is_writing: bool = False) -> Iterator[None]:
    """Re-raise any failure with the name of `source`, so that one input cannot end a batch.

    Args:
        source: The path or array that the block processes.
        is_writing: Let an `OSError` pass, because it is likely the output's.

    Raises:
        PointKANError: With the message "Cannot use `source`: cause". One that the block raises
            passes through unchanged, as do `KeyboardInterrupt` and `SystemExit`.
    """
    name = source if isinstance(source, str | os.PathLike) else "the array"
    try:
        yield
    except (PointKANError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except (ValueError, OSError, EOFError, csv.Error, zipfile.BadZipFile, zlib.error) as error:
        if is_writing and isinstance(error, OSError):
            raise
        cause = getattr(error, "strerror", None) or str(error)
        if isinstance(error, zipfile.BadZipFile | zlib.error):
            cause = f"it is truncated or corrupt ({cause})"
        raise PointKANError(f"Cannot use {name}: {cause.rstrip('.')}.") from None
    except MemoryError:
        raise PointKANError(f"Cannot use {name}: it does not fit in memory.") from None
    except BaseException as error:  # a Rust decoder's panic is not an `Exception`
        detail = str(error).strip().partition("\n")[0].rstrip(".")
        raise PointKANError(
            f"Cannot use {name}: decoding it failed ({type(error).__name__}: {detail})."
        ) from error


def read(source: Source, columns: Sequence[str] | str | None = None) -> PointCloud:
    """Read a point cloud or a mesh.

    Args:
        source: The path of a file with one of `SUFFIXES`, or an array, a tensor or a nested list
            of shape `(points, columns)`.
        columns: A name for every column of a table or an array, such as `"id,x,y,z,label"`. The
            name `_` drops a column. Other formats name their own columns and ignore this.

    Returns:
        The content, in the order, units and axes of `source`. Rows that are not part of the shape
        are kept, and counted in `skipped`.

    Raises:
        PointKANError: If `source` is missing, malformed, too large or of an unsupported format,
            or has fewer than two distinct finite points.
    """
    names = columns.split(",") if isinstance(columns, str) else columns
    with attribute_errors(source):
        if isinstance(source, str | os.PathLike):
            cloud = _read_file(Path(source).expanduser(), names)
        elif (array := as_array(source)) is not None:
            cloud = arrays.convert_array(array, names)
        else:
            raise ValueError(
                "`source` must be a path, an array, a tensor or a list of equally long rows of "
                f"numbers. Received: {reprlib.repr(source)}"
            )
        if not len(cloud.xyz):
            raise ValueError("it has no points")
        decode_splats(cloud)
        cloud.exclude_rows(find_invalid_pixels(cloud.xyz, cloud.faces), "at 0, 0, 0")
        if not cloud.count:
            condition = "" if cloud.excluded is None else " and is part of the shape"
            raise ValueError(
                f"none of its {len(cloud.xyz):,} rows has finite coordinates{condition}"
            )
        if not any(cloud.extent):
            raise ValueError(
                f"all {cloud.count:,} points are identical; "
                "at least one axis must have a nonzero extent"
            )
        return cloud


def check_content(path: Path) -> None:
    """Raise `ValueError` if the file `path` is empty or a Git LFS pointer."""
    if not (size := path.stat().st_size):
        raise ValueError("it is empty")
    if size < 200 and path.read_bytes().startswith(b"version https://git-lfs"):
        raise ValueError("it is a Git LFS pointer. Fetch the file with 'git lfs pull'")


def _read_file(path: Path, names: Sequence[str] | None) -> PointCloud:
    size = path.stat().st_size
    suffix = path.suffix.lower().replace(".tsv", ".csv")
    if suffix not in READERS:
        raise ValueError(f"its suffix {path.suffix!r} is not one of {' '.join(SUFFIXES)}")
    check_content(path)
    if size > MAX_FILE_BYTES:
        raise ValueError(
            f"its size is {size / 2**30:.0f} GiB, and the limit is {MAX_FILE_BYTES >> 30} GiB"
        )
    if suffix == ".bin" and path in find_buffer_paths(gltf_path := path.with_suffix(".gltf")):
        raise ValueError(f"it is a buffer of {gltf_path.name}. Give that file instead")
    module, function = READERS[suffix].split(".")
    reader = getattr(importlib.import_module(f".formats.{module}", __package__), function)
    return reader(path, names) if module in READERS_WITH_NAMES else reader(path)


def read_labels(path: Path) -> np.ndarray:
    """Read a `.seg` file, which has one label per line.

    Args:
        path: The file.

    Returns:
        float64 labels of shape `(rows,)`.

    Raises:
        PointKANError: If the file is missing, empty or not numeric.
    """
    from .formats import text

    with attribute_errors(path):
        reader = text.LineReader(path)
        blocks = [text.parse_matrix(lines, 1)[:, 0] for lines in reader.iter_remaining()]
        if not blocks:
            raise ValueError("it is empty")
        return np.concatenate(blocks)
