"""Detection of a table's separator, column types, header and first row."""

import collections
import csv
import dataclasses
import re

import numpy as np
import pyarrow as pa

from ..columns import METRES_PER_UNIT
from .table_header import has_xyz
from .table_numbers import is_number, is_value
from .text import match_pattern

SEPARATORS = (";", "\t", "|", ",", " ")  # in order of priority; a space matches any whitespace run
COMMENT_PATTERN = r"^\s*(#|//|%)+"
COUNT_PATTERN = r'[\s"]*(\d+)[\s",;|]*'
THREE_NUMBERS_PATTERN = r'(^|[\s,;|"#%/])([+-]?[\d.]*\d[\d.eE+-]*([\s,;|"]+|$)){3}'
SAMPLE_LINE_COUNT = 60
MAX_PREAMBLE_LINE_COUNT = 3000
MAX_NUMERIC_PREAMBLE_LINE_COUNT = 8  # room for a scanner's position, axes and transform


@dataclasses.dataclass
class Layout:
    """The detected structure of a table.

    Attributes:
        separator: One of `SEPARATORS`.
        is_numeric: For each column, whether it contains numbers.
        header: The stored column names. It may be empty or too short.
        units: The row of units below `header`, or an empty list.
        preamble: The lines above the data.
    """

    separator: str
    is_numeric: list[bool]
    header: list[str]
    units: list[str]
    preamble: list[str]


def split_line(line: str, separator: str) -> list[str]:
    """Return the trimmed, unquoted cells of `line`."""
    if separator == " ":
        line = re.sub(r"[ \t]+", " ", line.strip())
    if '"' in line:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    else:
        cells = line.split(separator)
    return [cell.strip() for cell in cells]


def detect_layout(lines: pa.Array) -> Layout:
    """Detect the layout of a table from `lines`, its first block.

    Raises:
        ValueError: If no separator yields rows with three numbers.
    """
    head = lines[:MAX_PREAMBLE_LINE_COUNT]
    indices = np.flatnonzero(
        match_pattern(head, r"\d|(?i)nan") & ~match_pattern(head, rf"{COMMENT_PATTERN}\s")
    )
    sample = head.take(indices[:: len(indices) // SAMPLE_LINE_COUNT + 1]).to_pylist()
    candidates = {separator: _select_rows(sample, separator) for separator in SEPARATORS}
    separator = max(candidates, key=lambda key: candidates[key][0])
    if not (rows := candidates[separator][1]):
        raise ValueError("it has no rows with three numbers for x, y and z")
    is_numeric = [
        2 * sum(map(is_value, column)) > len(column)
        or any(is_number(cell) and not cell.isdecimal() for cell in column)
        for column in zip(*rows, strict=True)
    ]
    preamble: list[str] = []
    numeric_line_count = 0
    for line in (scalar.as_py() for scalar in head):
        if not re.match(COMMENT_PATTERN, line) and re.search(THREE_NUMBERS_PATTERN, line):
            numeric_line_count += 1  # too many are rows of another width, which are an error
        if numeric_line_count > MAX_NUMERIC_PREAMBLE_LINE_COUNT or _is_first_row(
            line, separator, is_numeric
        ):
            break
        preamble.append(line)
    header, units, start = _find_header(preamble, separator, len(is_numeric))
    return Layout(separator, is_numeric, header, units, preamble[:start])


def _select_rows(lines: list[str], separator: str) -> tuple[int, list[list[str]]]:
    """Return the length of the numbers in the rows of the width with the most, and those rows."""
    scores = collections.Counter[int]()
    rows = []
    for line in lines:
        cells = split_line(line, separator) if separator in line or separator == " " else []
        # Split at its commas, "1,5 200,5" would appear to contain the number "5 200".
        numbers = [
            cell for cell in cells if not (separator == "," and " " in cell) and is_number(cell)
        ]
        if len(numbers) >= 3:
            scores[len(cells)] += sum(map(len, numbers))
            rows.append(cells)
    width, score = scores.most_common(1)[0] if scores else (0, 0)
    return score, [cells for cells in rows if len(cells) == width]


def _is_first_row(line: str, separator: str, is_numeric: list[bool]) -> bool:
    """Return whether `line` has the data's columns, allowing for one malformed number."""
    cells = split_line(line, separator)
    indices = [str(index) for index in range(len(cells))]
    is_pandas_header = cells in (indices, ["", *indices[:-1]])
    if len(cells) != len(is_numeric) or not any(cells[1:]) or is_pandas_header:
        return False
    if re.fullmatch(COMMENT_PATTERN, cells[0]) and separator == " ":
        return False
    pairs = zip(cells, is_numeric, strict=True)
    invalid = [cell for cell, is_expected in pairs if is_expected and not is_value(cell)]
    return not invalid or (len(invalid) == 1 and any(map(str.isdigit, invalid[0])))


def _find_header(
    preamble: list[str], separator: str, width: int
) -> tuple[list[str], list[str], int]:
    """Return the header, the row of units below it, and the index of the first data line.

    The header is the last line with x, y and z, or else the last with a name per column. The data
    begins directly below x, y and z, unless they are in a comment.
    """
    rows = [_split_names(line, separator, width) for line in preamble]
    indices = [index for index, row in enumerate(rows) if len(row) <= width and has_xyz(row)]
    is_data_below = bool(indices) and not re.match(COMMENT_PATTERN, preamble[indices[-1]])
    indices = indices or [
        index
        for index, row in enumerate(rows)
        if len(row) == width and all(row) and not any(map(is_number, row)) and not _are_units(row)
    ]
    if not indices:
        return [], [], len(preamble)
    header = rows[indices[-1]]
    units = []
    start = indices[-1] + 1
    if start < len(rows) and len(rows[start]) == len(header) and _are_units(rows[start]):
        units = rows[start]
        start += 1
    return header, units, start if is_data_below else len(preamble)


def _split_names(line: str, separator: str, width: int) -> list[str]:
    """Split a possible header, whose separator may differ from the data's."""
    line = re.sub(COMMENT_PATTERN, "", line)
    cells = split_line(line, separator)
    if len(cells) == width and separator != " ":
        return cells
    words = re.findall(r'"[^"]*"|[^\s,;|"]+?(?:\s*[(\[].*?[)\]]|(?![^\s,;|"]))', line[:10_000])
    return [word.strip('"') for word in words]


def _are_units(cells: list[str]) -> bool:
    names = (re.sub(r"[\W_]", "", cell.lower().replace("°", "deg")) for cell in cells)
    return sum(name in METRES_PER_UNIT or name.startswith("deg") for name in names) >= 2
