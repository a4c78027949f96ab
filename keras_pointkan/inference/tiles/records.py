"""The records that tell a finished output from a stale or a foreign file, so that a run resumes.

Each is a JSON file in a hidden directory beside its output.
"""

import contextlib
import hashlib
import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...io.scene import COORDINATES_FILE
from ...utils.filesystem import atomic_write, write_json

RECORDS_DIRECTORY = ".pointkan"


def get_record_path(output: Path) -> Path:
    """Return the path of the record of `output`."""
    return output.parent / RECORDS_DIRECTORY / f"{output.name}.json"


def compute_digest(path: Path) -> str:
    """Return the SHA-256 of the file `path`."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _get_data_path(path: Path) -> Path:
    return path / COORDINATES_FILE if path.is_dir() else path


def describe_file(path: Path) -> dict[str, Any]:
    """Return the size, the times of change and the digest of a file or a scene directory."""
    path = _get_data_path(path)
    return _get_status(path) | {"sha256": compute_digest(path)}


def _get_status(path: Path) -> dict[str, Any]:
    status = path.stat()
    return {"size": status.st_size, "times": [status.st_mtime_ns, status.st_ctime_ns]}


def _is_unchanged(path: Path, description: dict[str, Any]) -> bool:
    """Read the file only if its times differ, as they do after a copy."""
    status = _get_status(path := _get_data_path(path))
    return status["size"] == description["size"] and (
        status["times"] == description["times"] or compute_digest(path) == description["sha256"]
    )


def find_summary(source: Path, output: Path, settings: dict[str, Any]) -> dict[str, Any] | None:
    """Return the summary of `output`, if it is intact and was made from `source` by `settings`."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        record = json.loads(get_record_path(output).read_bytes())
        if (
            record["settings"] == settings
            and _is_unchanged(source, record["input"])
            and _is_unchanged(output, record["output"])
        ):
            return dict(record["summary"])
    return None


@contextlib.contextmanager
def write_with_record(output: Path, record: dict[str, Any]) -> Iterator[Path]:
    """Yield a temporary path that becomes `output`, and store `record`, which the block fills.

    The record is stored first, so no output exists without one. The temporary path is fixed, so
    that what a killed process has left there is removed by the next one.
    """
    staging = get_record_path(output).with_suffix(".partial")
    shutil.rmtree(staging, ignore_errors=True)
    try:
        with atomic_write(staging / output.name) as temporary_path:
            yield temporary_path
        record["output"] = describe_file(staging / output.name)
        write_json(get_record_path(output), record)
        (staging / output.name).replace(output)
        record["output"] |= _get_status(output)  # the rename has changed a time
        write_json(get_record_path(output), record)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
