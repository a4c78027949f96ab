"""XYZ, PTS, CSV and TXT: delimited text with one row per point.

Once the data has begun, a line with the data's columns is a point, a skipped row or an error.
"""

import contextlib
import itertools
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..columns import (
    IGNORED,
    INFERENCE_ROW_COUNT,
    concatenate_columns,
    downcast_column,
    make_point_cloud,
    split_columns,
)
from ..point_cloud import XYZ, Columns, PointCloud, make_truncation_error
from . import text
from .table_header import align_header, convert_units, has_xyz, resolve_names
from .table_layout import (
    COMMENT_PATTERN,
    COUNT_PATTERN,
    THREE_NUMBERS_PATTERN,
    Layout,
    detect_layout,
    split_line,
)
from .table_numbers import NumberParser, is_number

BLANK_PATTERN = r'^[\s",;|]*$'
TOTAL_PATTERN = r'(?i)^\W*(totals?|sum)\b[:"]*[\s,;|]'


def read(path: Path, names: Sequence[str] | None) -> PointCloud:
    """Read a table, detecting its separator, decimal mark and header.

    Args:
        path: The file.
        names: A name for every column. They are ignored if the header has x, y and z in other
            columns. If `None`, they come from the header or are inferred from the values.

    Returns:
        A cloud without faces, in the unit of x.

    Raises:
        ValueError: If a row is malformed, a number is ambiguous, a count line is wrong, or x, y
            and z cannot be identified or are in degrees.
    """
    blocks = text.iter_blocks(path)
    # The second block may be only the last line, if that has no line ending.
    first_block = pa.concat_arrays([pa.array([], pa.string()), *itertools.islice(blocks, 2)])
    layout = detect_layout(first_block)
    first_block = first_block[len(layout.preamble) :]
    sample = _parse_sample(first_block[:INFERENCE_ROW_COUNT], layout)
    header = align_header(layout.header, sample, layout.separator)
    names = resolve_names(header, sample, names, path.suffix.lower())
    parser = _RowParser(layout, names)
    columns = concatenate_columns(map(parser.parse, itertools.chain([first_block], blocks)))
    parser.check_counts()
    last = names[-1]
    if layout.is_numeric[-1] and last.startswith("column") and np.isnan(columns[last]).all():
        del columns[last]  # every line has a trailing separator
    cloud = make_point_cloud(columns)
    if units := align_header(layout.units, sample, layout.separator):
        header = [f"{name} {unit}" for name, unit in zip(header, units, strict=True)]
    axis_names = [header[index] for index in parser.axes] if header else []
    cloud.metres_per_unit = convert_units(cloud.xyz, axis_names)
    return cloud


def _split_lines(lines: pa.Array, separator: str) -> pa.ListArray:
    if text.may_contain(lines, b'"'):
        rows = [split_line(line, separator) for line in lines.to_pylist()]
        return pa.array(rows, pa.list_(pa.utf8()))
    if separator == " ":
        return pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines))
    return pc.split_pattern(lines, separator)


def _transpose(rows: pa.ListArray, width: int) -> tuple[list[pa.Array], np.ndarray]:
    """Return each column's trimmed cells, and a mask of the rows of another width (null cells)."""
    offsets = rows.offsets.to_numpy()
    cell_counts = np.diff(offsets)
    is_ragged = cell_counts != width
    for index in np.flatnonzero(cell_counts > width).tolist():
        is_ragged[index] = any(map(str.strip, rows[index].as_py()[width:]))
    indices = (pa.array(offsets[:-1] + index, mask=is_ragged) for index in range(width))
    return [pc.utf8_trim_whitespace(rows.values.take(index)) for index in indices], is_ragged


def _parse_sample(lines: pa.Array, layout: Layout) -> list[np.ndarray]:
    """Return each column's values, for identifying it. Those of a text column are left out."""
    columns, _ = _transpose(_split_lines(lines, layout.separator), len(layout.is_numeric))
    numbers = NumberParser(layout.separator)
    with contextlib.suppress(ValueError):  # reported later, if it concerns a coordinate
        numbers.decide_marks(list(itertools.compress(columns, layout.is_numeric)))
    return [
        numbers.parse(cells)[0] if is_numeric else np.empty(len(cells), object)
        for cells, is_numeric in zip(columns, layout.is_numeric, strict=True)
    ]


class _RowParser:
    """Parses the blocks of lines below the preamble, in order."""

    def __init__(self, layout: Layout, names: Sequence[str]) -> None:
        if not set(XYZ) <= set(names):
            raise ValueError(f"it needs the columns x, y and z, but has: {', '.join(names)}")
        self.axes = [names.index(axis) for axis in XYZ]
        self._layout = layout
        self._names = names
        self._numbers = NumberParser(layout.separator)
        self._line_count = len(layout.preamble)
        self._row_count = 0
        # For each count line: its line number, its value and the number of rows above it.
        self._counts = [
            (number, int(match[1]), 0)
            for number, line in enumerate(layout.preamble, 1)
            if (match := re.fullmatch(COUNT_PATTERN, re.sub(COMMENT_PATTERN, "", line)))
        ][-1:]

    def parse(self, lines: pa.Array) -> Columns:
        """Return the rows in the next block, `lines`."""
        rows = _split_lines(lines, self._layout.separator)
        columns = self._parse_plain(lines, rows) or self._parse_mixed(lines, rows)
        self._line_count += len(lines)
        self._row_count += len(columns["x"])
        return columns

    def check_counts(self) -> None:
        """Raise `ValueError` unless each count line matches the rows up to the next one."""
        ends = [*(start for _, _, start in self._counts[1:]), self._row_count]
        for (number, declared, start), end in zip(self._counts, ends, strict=False):
            is_only_scan = end - start == self._row_count  # surplus rows lose no data
            if end - start < declared:
                error = make_truncation_error(end - start, declared)
                raise ValueError(f"{error} (the count on line {number:,})")
            if end - start > declared and not is_only_scan:
                raise ValueError(
                    f"it is corrupt: line {number:,} declares {declared:,} points, but "
                    f"{end - start:,} follow. Correct or remove that line"
                )

    def _parse_plain(self, lines: pa.Array, rows: pa.ListArray) -> Columns | None:
        """The fast path, for a block of nothing but complete rows of numbers."""
        width = len(self._names)
        if not all(self._layout.is_numeric) or (np.diff(rows.offsets.to_numpy()) != width).any():
            return None
        cells = rows.values
        if self._layout.separator != " " and text.may_contain(lines, b" "):
            cells = pc.ascii_trim_whitespace(cells)
        undecided = b"" if self._numbers.has_decimal_mark else text.get_bytes(cells)
        if b"." in undecided or b"," in undecided:
            axes = [cells.take(np.arange(index, len(cells), width)) for index in self.axes]
            self._numbers.decide_marks(axes)
        values = self._numbers.parse_plain(cells)
        return None if values is None else split_columns(self._names, values.reshape(-1, width))

    def _parse_mixed(self, lines: pa.Array, rows: pa.ListArray) -> Columns:
        cells, is_irregular = _transpose(rows, len(self._names))
        self._numbers.decide_marks([cells[index] for index in self.axes])
        columns: Columns = {}
        for name, column, is_numeric in zip(
            self._names, cells, self._layout.is_numeric, strict=True
        ):
            if name in XYZ:
                columns[name], is_text = self._numbers.parse(column)
                is_irregular |= is_text
            elif name != IGNORED and is_numeric:
                columns[name] = downcast_column(name, self._numbers.parse(column)[0])
            elif name != IGNORED:
                encoded = column.fill_null("").dictionary_encode()
                dictionary = np.array(encoded.dictionary.to_pylist(), object)
                columns[name] = dictionary[encoded.indices.to_numpy()]
        is_irregular |= text.match_pattern(lines, TOTAL_PATTERN)
        if self._counts:  # a spreadsheet pads count lines with separators
            is_irregular |= text.match_pattern(lines, f"^{COUNT_PATTERN}$")
        is_row = ~text.match_pattern(lines, BLANK_PATTERN)
        for index in np.flatnonzero(is_irregular & is_row).tolist():
            line = lines[index].as_py()
            number = self._line_count + index + 1
            if match := re.fullmatch(COUNT_PATTERN, line):
                start = self._row_count + int(np.count_nonzero(is_row[:index]))
                self._counts.append((number, int(match[1]), start))
            is_row[index] = not match and self._is_skipped_row(line, number)
        for axis in XYZ:
            columns[axis] = np.where(is_irregular, np.nan, columns[axis])
        return {name: column[is_row] for name, column in columns.items()}

    def _is_skipped_row(self, line: str, number: int) -> bool:
        """Return whether `line`, which has no position, counts as a row or is an annotation.

        Raises:
            ValueError: If it is a malformed row, or a different header.
        """
        if line in self._layout.preamble and not re.search(THREE_NUMBERS_PATTERN, line):
            return False  # concatenated files repeat their header
        width = len(self._names)
        cells = split_line(line, self._layout.separator)
        has_width = len(cells) >= width and not any(cells[width:])
        has_numbers = bool(re.search(THREE_NUMBERS_PATTERN, line)) or any(
            map(is_number, cells[: self._layout.is_numeric.index(True) + 1])
        )
        if re.match(COMMENT_PATTERN, line):  # the word count of prose may match by chance
            is_delimited = self._layout.separator != " "
            return (has_width and is_delimited) or (has_numbers and len(cells) <= width + 1)
        if has_xyz(cells):
            raise ValueError(
                f"line {number:,} is a header that differs from the lines above the data. "
                "Save each table as its own file"
            )
        if not has_width and has_numbers:
            raise ValueError(
                f"it is truncated or corrupt: line {number:,} has {len(cells)} values, and the "
                f"other lines have {width}. If that line is complete, quote its text, or give "
                "every line the same columns"
            )
        position = [cells[index] for index in self.axes if has_width]
        if sum(any(map(str.isdigit, cell)) for cell in position) >= 2 and not re.match(
            TOTAL_PATTERN, line
        ):
            is_text = self._numbers.parse(pa.array(position))[1]
            cell = position[int(is_text.argmax())]
            raise ValueError(f"line {number:,} has {cell[:40]!r} instead of a coordinate")
        return has_width
