"""Reading of raw bytes and fixed-size records."""

import io
from pathlib import Path

import numpy as np

from ..point_cloud import check_count, make_truncation_error

HEAD_BYTES = 1 << 12
MAX_HEADER_LINES = 10_000
MAX_HEADER_LINE_BYTES = 1 << 16


def read_head(path: Path) -> bytes:
    """Return the first `HEAD_BYTES` bytes of `path`."""
    with path.open("rb") as file:
        return file.read(HEAD_BYTES)


def has_binary_encoding(path: Path, keyword: bytes) -> bool:
    """Return whether the first header line that starts with `keyword` declares binary data.

    Args:
        path: A file with a text header.
        keyword: The first token of the line that names the encoding, in lower case.
    """
    with path.open("rb") as file:
        for _ in range(MAX_HEADER_LINES):
            if not (line := file.readline(MAX_HEADER_LINE_BYTES)):
                break
            tokens = line.lower().split(maxsplit=2)
            if len(tokens) > 1 and tokens[0] == keyword:
                return tokens[1].startswith(b"binary")
    return False


def read_records(file: io.BufferedReader, dtype: np.dtype, count: int, unit: str) -> np.ndarray:
    """Read records from the current position, after checking that the file is long enough.

    Args:
        file: The open file.
        dtype: The layout of one record.
        count: The number of records.
        unit: The plural name of the records, for messages.

    Returns:
        An array of shape `(count,)`.

    Raises:
        ValueError: If `count` is out of range or the file is truncated.
    """
    position = file.tell()
    available = (file.seek(0, io.SEEK_END) - position) // max(dtype.itemsize, 1)
    file.seek(position)
    if available < check_count(count, unit):
        raise make_truncation_error(available, count, unit)
    return np.fromfile(file, dtype, count)
