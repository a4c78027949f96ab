"""Lines of numbers, parsed by Arrow one block at a time and without the GIL."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import webencodings

from ..point_cloud import check_count, make_truncation_error

BLOCK_BYTES = 1 << 22
MAX_LINE_LENGTH = 50_000_000


def iter_blocks(path: Path) -> Iterator[pa.Array]:
    """Yield the lines of `path` in string arrays of about `BLOCK_BYTES` each.

    The encoding is UTF-8, unless a byte order mark specifies another.

    Raises:
        ValueError: If a line is longer than `MAX_LINE_LENGTH`.
    """
    with path.open("rb") as file:
        raw_chunks = iter(lambda: file.read(BLOCK_BYTES), b"")
        chunks, _ = webencodings.iter_decode(raw_chunks, "utf-8", errors="backslashreplace")
        partial_line = ""
        for chunk in itertools.chain(chunks, ["\n"]):
            chunk = chunk.replace("\r\n", "\n").replace("\r", "\n") if "\r" in chunk else chunk
            text, _, partial_line = (partial_line + chunk).rpartition("\n")
            if len(partial_line) > MAX_LINE_LENGTH:
                raise ValueError(
                    f"it is not text, or has a line of over {MAX_LINE_LENGTH:,} characters"
                )
            if text:
                yield pc.split_pattern(pa.array([text]), "\n").values


def may_contain(strings: pa.Array, substring: bytes) -> bool:
    """Return `False` only if none of `strings` contains `substring`.

    One search of the shared buffer is much faster than a search of each string.
    """
    return substring in get_bytes(strings)


def get_bytes(strings: pa.Array) -> bytes:
    """Return the concatenation of `strings`, copied from their shared buffer."""
    _, offsets, data = strings.buffers()
    if not len(strings) or data is None:
        return b""
    start, end = np.frombuffer(offsets, np.int32)[[strings.offset, strings.offset + len(strings)]]
    return data[start:end].to_pybytes()


def match_pattern(strings: pa.Array, pattern: str) -> np.ndarray:
    """Return a boolean mask of the `strings` that contain a match of `pattern` and are not null."""
    matches = pc.match_substring_regex(strings, pattern)
    return matches.fill_null(False).to_numpy(zero_copy_only=False)


class LineReader:
    """Reads a file's lines in order, trimmed, without `#` comments and blank lines.

    Args:
        path: The text file.
    """

    def __init__(self, path: Path) -> None:
        self._blocks = iter_blocks(path)
        self._buffer = pa.array([], pa.string())

    def _fill_buffer(self) -> bool:
        while not len(self._buffer):
            if (lines := next(self._blocks, None)) is None:
                return False
            if may_contain(lines, b"#"):
                lines = pc.list_element(pc.split_pattern(lines, "#", max_splits=1), 0)
            lines = pc.utf8_trim_whitespace(lines)
            self._buffer = lines.filter(pc.binary_length(lines).cast(pa.bool_()))
        return True

    def has_next(self) -> bool:
        """Return whether a line remains."""
        return self._fill_buffer()

    def read_header_line(self) -> str:
        """Return the next line.

        Raises:
            ValueError: At the end of the file.
        """
        if not self._fill_buffer():
            raise ValueError("it is truncated, or has no header: it ends before its data begins")
        line = self._buffer[0].as_py()
        self._buffer = self._buffer[1:]
        return line

    def iter_next(self, count: int, unit: str = "points") -> Iterator[pa.Array]:
        """Yield the next `count` lines, in blocks. `unit` names them in messages.

        Raises:
            ValueError: If `count` is out of range or the file has fewer lines.
        """
        remaining = check_count(count, unit)
        while remaining:
            if not self._fill_buffer():
                raise make_truncation_error(count - remaining, count, unit)
            lines = self._buffer[:remaining]
            self._buffer = self._buffer[remaining:]
            remaining -= len(lines)
            yield lines

    def iter_remaining(self) -> Iterator[pa.Array]:
        """Yield all remaining lines, in blocks."""
        while self._fill_buffer():
            lines = self._buffer
            self._buffer = self._buffer[:0]
            yield lines


def make_line_error(lines: pa.Array, index: int, problem: str) -> ValueError:
    """Return the error that quotes `lines[index]`, followed by the phrase `problem`."""
    line = lines[index].as_py()
    return ValueError(f"it is truncated or corrupt: the line {line[:60]!r} {problem}")


def parse_numbers(lines: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Parse whitespace-separated numbers.

    Args:
        lines: Trimmed lines.

    Returns:
        All values as one float64 array, and offsets of shape `(len(lines) + 1,)`: line `i` has
        `values[offsets[i] : offsets[i + 1]]`.

    Raises:
        ValueError: If a token is not a number.
    """
    if may_contain(lines, b","):  # written under a locale with decimal commas
        lines = pc.replace_substring(lines, ",", ".")
    tokens = pc.ascii_split_whitespace(lines)
    try:
        return tokens.values.cast(pa.float64()).to_numpy(), tokens.offsets.to_numpy()
    except pa.ArrowInvalid as error:
        token = str(error).partition(": ")[2].rpartition(" as a scalar")[0]
        raise ValueError(f"it is truncated or corrupt: {token[:40]} is not a number") from None


def parse_matrix(lines: pa.Array, width: int, min_width: int | None = None) -> np.ndarray:
    """Parse the first `width` numbers of each line.

    Args:
        lines: Trimmed lines.
        width: The number of columns to return.
        min_width: The number of values that each line must have. Defaults to `width`.

    Returns:
        float64 of shape `(len(lines), width)`. Short lines are padded with NaN.

    Raises:
        ValueError: If a token is not a number, or a line has fewer than `min_width`.
    """
    values, offsets = parse_numbers(lines)
    counts = np.diff(offsets)
    min_width = width if min_width is None else min_width
    if (counts == width).all():
        return values.reshape(-1, width)
    if (is_short := counts < min_width).any():
        raise make_line_error(lines, int(is_short.argmax()), f"needs {min_width} numbers")
    indices = offsets[:-1, None] + np.arange(width)
    return np.where(np.arange(width) < counts[:, None], values.take(indices, mode="clip"), np.nan)
