"""The cache directory, and atomic writes."""

import atexit
import contextlib
import functools
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import platformdirs

PathLike = str | os.PathLike[str]
TEMPORARY_PREFIX = ".partial-"


def get_cache_directory() -> Path:
    """Return `POINTKAN_HOME`, or else the platform's cache directory for this package."""
    directory = os.environ.get("POINTKAN_HOME") or platformdirs.user_cache_dir("pointkan")
    return Path(directory).expanduser()


def has_free_space(directory: Path, byte_count: int) -> bool:
    """Create `directory` if possible, and return whether it can take `byte_count` more bytes."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(buffering=0, dir=directory) as probe:  # a quota fails only here
            probe.write(bytes(1))
        return shutil.disk_usage(directory).free >= byte_count
    except OSError:
        return False


@functools.cache
def _get_process_directory() -> Path:
    directory = tempfile.mkdtemp(prefix="pointkan-")
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    return Path(directory)


def find_writable_cache(relative_path: PathLike, byte_count: int) -> Path:
    """Return a directory with room for `byte_count` bytes.

    That is `relative_path` in the cache directory, or if that is full or read-only, in a temporary
    directory that is deleted when the process exits.
    """
    directory = get_cache_directory() / relative_path
    if has_free_space(directory, byte_count):
        return directory
    return _get_process_directory() / relative_path


@contextlib.contextmanager
def atomic_write(target: Path, durable: bool = True) -> Iterator[Path]:
    """Yield a temporary path that is renamed to `target` if the block succeeds.

    Args:
        target: The final path of a file or directory. Missing parents are created.
        durable: Flush a file to disk before the rename, so that it survives a power failure.

    Raises:
        OSError: If the parent of `target` is not a writable directory.
    """
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        staging = tempfile.TemporaryDirectory(prefix=TEMPORARY_PREFIX, dir=target.parent)
    except OSError as error:
        cause = "it is not a directory" if isinstance(error, FileExistsError) else error.strerror
        raise type(error)(f"Cannot write {target.name} in {target.parent}: {cause}.") from None
    with staging as directory:
        temporary_path = Path(directory, target.name)
        yield temporary_path
        if durable and temporary_path.is_file():
            with temporary_path.open("r+b") as file:
                os.fsync(file.fileno())
        temporary_path.replace(target)


def is_absent_or_empty(path: Path) -> bool:
    """Return whether a directory can be created at `path` without replacing anything."""
    return not path.exists() or (path.is_dir() and not any(path.iterdir()))


def write_json(path: Path, value: Any) -> None:
    """Write `value` to `path` atomically, as indented JSON."""
    with atomic_write(path) as temporary_path:
        temporary_path.write_text(json.dumps(value, indent=2) + "\n", encoding="utf-8")
