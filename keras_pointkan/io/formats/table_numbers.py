"""Numbers in the cells of a table, with either decimal mark and with thousands separators."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .text import get_bytes, match_pattern, may_contain

NUMBER_PATTERN = r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan(\(\w*\))?|inf|infinity)"
MISSING_PATTERN = r"|na|n/a|#(N/A|[A-Z/0]+[!?])|null|none|-|\?|-?1\.#\w+"
# In these patterns, M is a point or a comma, and O is the other one.
AMBIGUOUS_PATTERN = r"^[+-]?[1-9]\d{0,2}M\d{3}$"
DECIMAL_PATTERN = r"^[+-]?[^M]*M\d+([eE][+-]?\d+)?$"
GROUPED_PATTERN = r"^[+-]?[1-9]\d{0,2}((M\d{3})+O\d*|(M\d{3}){2,})$"
OTHER_MARK = {".": ",", ",": "."}
SPACE_PATTERN = r"[ '\x{2019}\x{a0}\x{202f}]"  # thousands separators that are never decimal marks
_DIGIT_SEPARATOR = re.compile(r"(?<=\d)[,.'\u2019\xa0\u202f ](?=\d{3})|(?<=\d),(?=\d)")
_NUMBER = re.compile(NUMBER_PATTERN, re.I)
_MISSING = re.compile(MISSING_PATTERN, re.I)


def is_number(cell: str) -> bool:
    """Return whether `cell` is a number with any decimal mark and thousands separator."""
    return bool(
        _NUMBER.fullmatch(cell)
        or _NUMBER.fullmatch(_DIGIT_SEPARATOR.sub("", cell).replace("\u2212", "-"))
    )


def is_value(cell: str) -> bool:
    """Return whether `cell` is a number, empty, or a missing-value marker such as `NA`."""
    return is_number(cell) or bool(_MISSING.fullmatch(cell))


def _match_mark(cells: pa.Array, pattern: str, mark: str) -> np.ndarray:
    return match_pattern(cells, pattern.replace("M", f"\\{mark}").replace("O", "[.,]"))


class NumberParser:
    """Parses the cells of one file.

    Only a number like `1,205` or `1.205` has two readings. The file's other coordinates decide
    between them.

    Args:
        separator: The file's column separator.
    """

    def __init__(self, separator: str) -> None:
        self._separator = separator
        self._is_decimal: dict[str, bool] = {}  # by mark, once it is decided

    @property
    def has_decimal_mark(self) -> bool:
        """Whether `decide_marks` has found a decimal mark."""
        return any(self._is_decimal.values())

    def decide_marks(self, axes: list[pa.Array]) -> None:
        """Decide from the trimmed cells of x, y and z whether points and commas are decimal marks.

        Raises:
            ValueError: If a mark may equally be a thousands separator.
        """
        for mark in OTHER_MARK:
            if mark not in self._is_decimal and any(may_contain(a, mark.encode()) for a in axes):
                self._decide_mark(mark, axes)

    def _decide_mark(self, mark: str, axes: list[pa.Array]) -> None:
        is_in_all_cells = all(get_bytes(axis).count(mark.encode()) == len(axis) for axis in axes)
        # The first rows usually suffice.
        for stop in (100,) if is_in_all_cells and mark != self._separator else (100, None):
            cells = pa.concat_arrays([axis[:stop] for axis in axes])
            is_ambiguous = _match_mark(cells, AMBIGUOUS_PATTERN, mark)
            others = cells.filter(~is_ambiguous)
            is_decimal = bool(_match_mark(others, DECIMAL_PATTERN, mark).any())
            if is_decimal or _match_mark(others, GROUPED_PATTERN, mark).any():
                self._is_decimal[mark] = is_decimal
                return
        if not is_ambiguous.any():
            return
        # Three fixed decimals put the mark in every coordinate; grouping omits it below 1,000.
        if mark == "." and self._separator != ";":  # a raster may have integers for x and y only
            has_mark = (
                is_ambiguous.reshape(len(axes), -1).any(axis=1).repeat(len(cells) // len(axes))
            )
            is_mixed = match_pattern(cells.filter(has_mark & ~is_ambiguous), r"^[+-]?\d{3}$").any()
        else:
            is_mixed = match_pattern(others, r"^[+-]?[1-9]\d{0,2}$").any()
        other = OTHER_MARK[mark]
        has_other = self._is_decimal.get(other) or may_contain(cells, other.encode())
        may_be_grouped = is_mixed or has_other or mark == self._separator
        if may_be_grouped and not match_pattern(others, r"^[+-]?\d{4,}$").any():
            raise ValueError(
                f"in the coordinate {cells[int(is_ambiguous.argmax())].as_py()!r}, {mark!r} may be "
                "a thousands separator or a decimal mark. Save the file without thousands "
                "separators, and with the same decimal mark in every coordinate"
            )
        self._is_decimal[mark] = True

    def parse_plain(self, cells: pa.Array) -> np.ndarray | None:
        """Return trimmed `cells` as float64, or `None` unless all are ungrouped numbers or null."""
        if self._is_thousands(".") and may_contain(cells, b"."):
            return None
        if self._is_decimal.get(",") and len(cells):  # faster than `pc.replace_substring`
            validity, offsets, data = cells.buffers()
            buffers = [validity, offsets, pa.py_buffer(data.to_pybytes().replace(b",", b"."))]
            cells = pa.Array.from_buffers(cells.type, len(cells), buffers, offset=cells.offset)
        try:
            return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            return None

    def parse(self, cells: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        """Return trimmed `cells` as float64, and a mask of those that are NaN for being text."""
        if (values := self.parse_plain(cells)) is not None:
            return values, np.zeros(len(cells), bool)
        cells = pc.replace_substring(cells.fill_null(""), "\u2212", "-")
        if (is_spaced := match_pattern(cells, rf"^[+-]?\d+({SPACE_PATTERN}\d{{3}})+\b")).any():
            cells = pc.if_else(
                is_spaced, pc.replace_substring_regex(cells, SPACE_PATTERN, ""), cells
            )
        original = cells
        for mark in OTHER_MARK if may_contain(cells, b",") or self._is_thousands(".") else ():
            pattern = GROUPED_PATTERN
            if self._is_thousands(mark):
                pattern += f"|{AMBIGUOUS_PATTERN}"
            ungrouped = pc.replace_substring(original, mark, "")
            cells = pc.if_else(_match_mark(original, pattern, mark), ungrouped, cells)
        cells = pc.replace_substring(cells, ",", ".")
        is_valid = match_pattern(cells, f"(?i)^({NUMBER_PATTERN})$")
        values = pc.if_else(is_valid, cells, "nan").cast(pa.float64()).to_numpy()
        return values, ~is_valid & ~match_pattern(cells, f"(?i)^({MISSING_PATTERN})$")

    def _is_thousands(self, mark: str) -> bool:
        """An undecided mark is in no coordinate, and is the opposite of the other mark."""
        return not self._is_decimal.get(mark, not self._is_decimal.get(OTHER_MARK[mark]))
