"""A persistent cache of XLA's machine code. It must be enabled before the backend starts."""

import atexit
import contextlib
import hashlib
import os
import platform
import time
import zlib
from importlib import metadata
from pathlib import Path

from keras_pointkan.utils.filesystem import get_cache_directory, has_free_space

from .gpu import list_nvidia_gpus

MAX_CACHE_BYTES = 512 << 20
MARKER_SUFFIX = ".whole"
MAX_WRITE_SECONDS = 60  # a younger file without a marker may belong to a running command


def enable_compile_cache() -> None:
    """Enable the cache, unless the user has configured one, or it is full or read-only."""
    root = get_cache_directory().absolute() / "compiled"
    directory = root / _compute_machine_key()
    try:
        directory.mkdir(parents=True, exist_ok=True)
        _prune(root)
        _remove_corrupt(directory)
    except OSError:
        return
    if not has_free_space(directory, MAX_CACHE_BYTES):  # a failed write would fail the compilation
        return
    atexit.register(_write_markers, directory)
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(directory))
    flags = os.environ.get("TF_XLA_FLAGS", "")
    if "persistent_cache" not in flags and "'" not in str(directory):
        os.environ["TF_XLA_FLAGS"] = f"{flags} --tf_xla_persistent_cache_directory='{directory}'"


def _compute_machine_key() -> str:
    """TensorFlow's key omits its version, the processor and the GPU, and caches can be shared."""
    properties = [platform.node(), platform.machine(), os.environ.get("XLA_FLAGS", "")]
    properties += [package.version for package in metadata.distributions(name="tensorflow")]
    properties += [os.environ.get("CUDA_VISIBLE_DEVICES", ""), *list_nvidia_gpus()]
    if (processors := Path("/proc/cpuinfo")).exists():
        lines = processors.read_text().splitlines()
        properties += sorted({line for line in lines if line.startswith(("flags", "Features"))})
    return hashlib.sha256(repr(properties).encode()).hexdigest()[:16]


def _prune(root: Path) -> None:
    """Delete the oldest files that exceed `MAX_CACHE_BYTES`."""
    total = 0
    for path in sorted(root.glob("*/*"), key=lambda path: -path.stat().st_mtime):
        if (total := total + path.stat().st_size) > MAX_CACHE_BYTES:
            path.unlink(missing_ok=True)


def _list_entries(directory: Path) -> list[tuple[Path, Path]]:
    """Return each entry, with the marker file that records its checksum."""
    paths = (path for path in directory.iterdir() if path.suffix != MARKER_SUFFIX)
    return [(path, path.with_name(path.name + MARKER_SUFFIX)) for path in paths]


def _compute_checksum(path: Path) -> bytes:
    return b"%d" % zlib.crc32(path.read_bytes())


def _write_markers(directory: Path) -> None:
    with contextlib.suppress(OSError):
        for path, marker in _list_entries(directory):
            if not marker.exists():
                marker.write_bytes(_compute_checksum(path))


def _remove_corrupt(directory: Path) -> None:
    """TensorFlow fails on a truncated or corrupt entry, and neither backend replaces it."""
    for path, marker in _list_entries(directory):
        if marker.exists():
            is_suspect = marker.read_bytes() != _compute_checksum(path)
        else:
            is_suspect = time.time() - path.stat().st_mtime > MAX_WRITE_SECONDS
        if is_suspect:
            path.unlink(missing_ok=True)
            marker.unlink(missing_ok=True)
