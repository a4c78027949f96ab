"""The search of a directory for point cloud and mesh files."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from .formats.binary import read_head
from .formats.gltf_document import find_buffer_paths
from .reading import SUFFIXES

DOCUMENTATION_STEMS = ("readme", "license", "licence")
GLTF_SUFFIXES = (".gltf", ".glb")
RAW_SUFFIX = ".bin"
RAW_ROW_BYTES = 16  # float32 x, y, z and intensity
MIN_RAW_ROWS = 16
# A scan has no nonzero value outside this range, unlike other data interpreted as float32.
MIN_RAW_MAGNITUDE = 1e-20
MAX_RAW_MAGNITUDE = 1e7


def find_files(directory: Path, suffixes: Sequence[str] = SUFFIXES) -> list[Path]:
    """Search `directory` recursively, following symbolic links.

    Args:
        directory: The root of the search.
        suffixes: The suffixes to accept, in lower case. File names match in any case.

    Returns:
        The sorted paths, without hidden files, READMEs, licences and the buffers of glTF files.
        Where there are files of other formats, a `.bin` file must also look like a KITTI scan.

    Raises:
        OSError: If a directory cannot be listed.
    """
    paths = _list_files(directory)
    matches = [path for path in paths if path.suffix.lower() in suffixes]
    raw_paths = [path for path in matches if path.suffix.lower() == RAW_SUFFIX]
    if not raw_paths:
        return sorted(matches)
    others = [path for path in matches if path.suffix.lower() != RAW_SUFFIX]
    gltf_paths = (path for path in paths if path.suffix.lower() in GLTF_SUFFIXES)
    buffers = {buffer for path in gltf_paths for buffer in find_buffer_paths(path)}
    scans = [path for path in raw_paths if path not in buffers and (not others or _is_scan(path))]
    return sorted(others + scans)


def _list_files(directory: Path) -> list[Path]:
    files = []
    for root, subdirectories, names in os.walk(directory, followlinks=True, onerror=_raise_error):
        resolved_root = Path(root).resolve()
        subdirectories[:] = [
            name
            for name in subdirectories
            if not name.startswith((".", "__MACOSX"))
            and not resolved_root.is_relative_to(Path(root, name).resolve())  # a link cycle
        ]
        paths = (Path(root, name) for name in names if not name.startswith("."))
        files += [path for path in paths if path.stem.lower() not in DOCUMENTATION_STEMS]
    return files


def _raise_error(error: OSError) -> None:
    raise error


def _is_scan(path: Path) -> bool:
    """Return whether `path` starts with plausible rows of x, y, z and intensity."""
    try:
        if not path.is_file() or path.stat().st_size % RAW_ROW_BYTES:
            return False
        rows = np.frombuffer(read_head(path), "<f4").reshape(-1, 4)
    except OSError:
        return False
    is_finite = np.isfinite(rows).all(axis=1)
    magnitudes = np.abs(rows[is_finite])
    is_in_range = (magnitudes > MIN_RAW_MAGNITUDE) & (magnitudes < MAX_RAW_MAGNITUDE)
    return bool(
        np.count_nonzero(magnitudes.any(axis=1)) >= MIN_RAW_ROWS
        and (is_in_range | (magnitudes == 0)).all()
        and (rows[is_finite, 3] >= 0).all()
    )
