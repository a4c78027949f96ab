"""Column semantics, inferred from names or else from values, and assembly of a `PointCloud`."""

import collections
import re
from collections.abc import Iterable, Sequence

import numpy as np

from .point_cloud import COLOURS, NORMALS, XYZ, Columns, PointCloud, check_count

# Compared without letter case, units, punctuation or CloudCompare's `scalar_` prefix.
ALIASES = {
    **{a: f"{a} pos{a} position{a} point{a} {a}pos coord{a} {a}coord {a}coordinate" for a in XYZ},
    **{f"n{a}": f"n{a} normal{a} normals{a} {a}normal normals{i}" for i, a in enumerate(XYZ)},
    **{c: f"{c} {c[0]} {c[0]}f diffuse{c} color{c[0]} colour{c[0]}" for c in COLOURS},
    "intensity": "intensity i reflectance reflectivity remission",
}
ALIASES["x"] += " easting east points0"
ALIASES["y"] += " northing north points1"
ALIASES["z"] += " points2"
STANDARD_NAMES = {alias: name for name, aliases in ALIASES.items() for alias in aliases.split()}
HEIGHT_ALIASES = ("elevation", "elev", "height", "altitude")  # z, if no other column is
IGNORED = "_"
CAMEL_CASE_AXIS = r"^([XYZxyz])(?=[A-Z][a-z])"  # as in ZFeet
MIN_TIMESTAMP = 1e8  # below Unix and GPS times in seconds, above map coordinates in metres
MIN_OFFSET = 1e3  # a map usually has a large offset in both x and y, or in neither
MAX_LABEL_COUNT = 32
INFERENCE_ROW_COUNT = 2000  # the rows from which unnamed columns are identified
MIN_ORDERED_ROW_COUNT = 16  # fewer rows may be in order by chance
# By length in metres. Compared without letter case, spaces and punctuation.
UNIT_ALIASES = {
    1e-9: "nm nanometre nanometer",
    1e-6: "um \u00b5m \u03bcm micron micrometre micrometer",
    1e-3: "mm millimetre millimeter",
    1e-2: "cm centimetre centimeter",
    1e-1: "dm decimetre decimeter",
    1.0: "m metre meter mtr",
    1e3: "km kilometre kilometer",
    0.0254: "in inch inches",
    0.3048: "ft foot feet ift intlft internationalfoot internationalfeet",
    1200 / 3937: "ftus usft sft usfoot usfeet footus surveyfeet ussurveyfoot ussurveyfeet",
    0.9144: "yd yard",
    1.8288: "fathom",
    1609.344: "mi mile",
}
METRES_PER_UNIT = {
    name: length
    for length, aliases in UNIT_ALIASES.items()
    for alias in aliases.split()
    for name in ((alias, f"{alias}s") if len(alias) > 3 else (alias,))
}


def format_columns_hint(example: str) -> str:
    """Return the sentence that tells the user to pass `columns`, with the value `example`."""
    return f'Name every column, as in `columns="{example}"`'


def parse_unit(name: str) -> float | None:
    """Return the length in metres of the unit in a column's `name`, or `None` if it has none.

    The unit follows the first word, as in `X (ft)`, `z_mm` or `Height [m above sea level]`.
    """
    words = re.findall(r"[^\W_]+", re.sub(CAMEL_CASE_AXIS, r"\1_", name).lower())[1:]
    for word_count in (3, 2, 1):
        for start in reversed(range(len(words))):
            unit = "".join(words[start : start + word_count])
            is_preposition = unit == "in" and start < len(words) - 1
            if start + word_count <= len(words) and unit in METRES_PER_UNIT and not is_preposition:
                return METRES_PER_UNIT[unit]
    return None


def _normalize_name(name: str) -> str:
    name = re.sub(CAMEL_CASE_AXIS, r"\1_", name)
    name = re.sub(r"^scalar_|\(.*|\[.*", "", name.strip().lower())
    stem, unit = re.sub(r"[ /]", "_", name).rpartition("_")[::2]
    has_unit = stem and unit in METRES_PER_UNIT and unit != "in"  # x_in may be the input's x
    return re.sub(r"[\W_]", "", stem.removesuffix("_in") if has_unit else name)


def standardize_names(names: Sequence[str]) -> list[str]:
    """Map a file's column names to standard ones.

    Args:
        names: The names as stored.

    Returns:
        One name per column: the standard name for a known alias, and otherwise the stored name in
        lower case. An empty or duplicate name becomes `column<n>`, counting from 1.
    """
    normalized = [_normalize_name(name) for name in names]
    matches = [STANDARD_NAMES.get(name) for name in normalized]
    if "z" not in matches:
        matches = [
            "z" if name in HEIGHT_ALIASES else match
            for name, match in zip(normalized, matches, strict=True)
        ]
    if not set(XYZ) & set(matches):
        # Accept the only triple of unknown names that differ in just the axis, such as px, py, pz.
        unknown = ["" if match else name for name, match in zip(normalized, matches, strict=True)]
        candidates = [
            [axis.join(name.rsplit("x", 1)) for axis in XYZ] for name in unknown if "x" in name
        ]
        triples = [triple for triple in candidates if set(triple) <= set(unknown)]
        if len(triples) == 1:
            for axis, name in zip(XYZ, triples[0], strict=True):
                matches[unknown.index(name)] = axis
    result: list[str] = []
    for number, (name, match) in enumerate(zip(names, matches, strict=True), 1):
        name = match or name.strip().lower().removeprefix("scalar_")
        is_available = name and (name == IGNORED or name not in result)
        result.append(name if is_available else f"column{number}")
    return result


def standardize_user_names(names: Sequence[str], column_count: int) -> list[str]:
    """Return `standardize_names(names)` for the user's `columns` argument.

    Raises:
        ValueError: If the number of `names` is not `column_count`.
    """
    if len(names) != column_count:
        raise ValueError(
            f"`columns` has {len(names)} names, but the data has {column_count} columns"
        )
    return standardize_names(names)


def infer_names(columns: Sequence[np.ndarray], fourth_name: str | None = None) -> list[str]:
    """Identify unnamed columns from their values.

    Args:
        columns: The first rows of each column, each of shape `(rows,)`.
        fourth_name: The column that the format stores directly after x, y, z, if any.

    Returns:
        One name per column. A column with no unambiguous meaning is `column<n>`, counting from 1.

    Raises:
        ValueError: If fewer than three columns are numeric, or the first may not be x.
    """
    names = [f"column{number}" for number in range(1, len(columns) + 1)]
    unassigned = [index for index, column in enumerate(columns) if column.dtype.kind in "fiu"]
    if len(unassigned) < 3:
        raise ValueError(f"it needs three numeric columns for x, y, z, but has {len(unassigned)}")
    values = np.full((len(columns[0]), len(columns)), np.nan)
    values[:, unassigned] = np.stack([columns[index] for index in unassigned], axis=1)
    has_values = np.isfinite(values).any(axis=0)
    finite_rows = values[np.isfinite(values[:, has_values]).all(axis=1)]
    if len(unassigned) > 3 and _is_row_index(values[:, unassigned[0]]):
        unassigned = unassigned[1:]
    if len(unassigned) > 3 and len(finite_rows) > 2:
        has_fourth = fourth_name is not None and len(unassigned) in (4, 7, 10)
        if ambiguity := _find_leading_columns(finite_rows[:, unassigned], has_fourth):
            cause, leading = ambiguity
            example = dict(zip(unassigned, (*leading, *XYZ), strict=False))
            hint = ",".join(example.get(index, IGNORED) for index in range(len(columns)))
            raise ValueError(f"its columns are unnamed, and {cause}. {format_columns_hint(hint)}")

    def assign_names(group: Sequence[str], start: int) -> None:
        for name in group:
            names[unassigned.pop(start)] = name

    assign_names(XYZ, 0)
    if fourth_name and len(unassigned) in (1, 4, 7):
        assign_names([fourth_name], 0)
    for group, predicate in ((NORMALS, _are_normals), (COLOURS, _are_colours)):
        starts = [
            start
            for start in range(len(unassigned) - 2)
            if predicate(finite_rows[:, unassigned[start : start + 3]])
        ]
        if len(starts) == 1 and len(finite_rows):
            assign_names(group, starts[0])
    return names


def _is_row_index(column: np.ndarray) -> bool:
    column = column[np.isfinite(column)]
    return len(column) > 2 and column[0] % 1 == 0 and bool((np.diff(column) == 1).all())


def _find_leading_columns(values: np.ndarray, is_x_first: bool) -> tuple[str, list[str]] | None:
    """Test whether x, y and z may start after the first of four or more unnamed columns.

    Args:
        values: Rows of shape `(rows, columns)`. A column is either finite or entirely NaN.
        is_x_first: Whether the format rules out a leading timestamp.

    Returns:
        The reason and likely names for the columns before x, or `None` if the first column is x.
    """
    column_count = values.shape[1]
    if column_count >= 6 and _are_normals(values[:, 3:6]):
        return None
    is_integer = (values == np.round(values)).all(axis=0)
    has_colours = column_count == 6 and _are_colours(values[:, 3:]) and values[:, 3:].max() <= 255
    steps = np.diff(values[:, :2], axis=0)
    is_long = len(values) >= MIN_ORDERED_ROW_COUNT
    is_sorted = (steps[:, 0] >= 0).all() or _follows_row_order(values[:, 0])
    first_count, second_count = (len(np.unique(column)) for column in values[:, :2].T)
    # The index of the first three consecutive columns with fractions, or 0 if there are none.
    offset = next((i for i in range(column_count - 2) if not is_integer[i : i + 3].any()), 0)
    is_raster = is_long and is_integer[:2].all() and (np.abs(steps) == 1).mean(axis=0).max() > 0.5
    if values[0, 0] > MIN_TIMESTAMP and (is_sorted or abs(values[0, 1]) < MIN_TIMESTAMP / 100):
        return "the first may be x or a timestamp", ["time"]
    is_offset = np.abs(values[:, 0]).min() > max(MIN_OFFSET, 100 * np.abs(values[:, 1]).max())
    if is_offset and not is_x_first:
        return "the first is far larger than the second, so it may be x or a timestamp", ["time"]
    if offset and is_integer[:offset].all() and (offset < 3 or is_raster):
        leading = ["row", "column"] if offset == 2 else ["id", *[IGNORED] * (offset - 1)]
        return "the first contains integers, so it may be x, an ID, a label or a scan row", leading
    if is_integer[0] and first_count <= MAX_LABEL_COUNT and second_count > 8 * max(first_count, 2):
        return (
            "the first has only a few integer values, so it may be x, a label, or the start of a "
            "number that contains an unquoted comma"
        ), ["label"]
    if has_colours or not is_long:
        return None
    if is_raster and column_count >= 5:
        return "the first two may be x and y, or a scan's row and column", ["row", "column"]
    if is_integer[0] and (steps[:, 0] > 0).all():
        return "the first is increasing, so it may be x or an ID", ["id"]
    # By the birthday bound, so many coordinates in that range would repeat a value.
    if is_integer[0] and first_count == len(values) and first_count**2 > 20 * np.ptp(values[:, 0]):
        return "the first has no repeated value, so it may be x or an ID", ["id"]
    may_be_z = is_integer[1] or not is_integer[3]  # an integer after fractions is a label
    if is_sorted and may_be_z and not is_integer[0] and not is_x_first:
        return "the first is sorted, so it may be x or a timestamp", ["time"]
    return None


def _follows_row_order(column: np.ndarray) -> bool:
    """Return whether `column` rises linearly with the row index, as a clock with jitter does."""
    return bool(np.ptp(column) and np.corrcoef(column, np.arange(len(column)))[0, 1] > 0.999)


def _are_normals(values: np.ndarray) -> bool:
    """Return whether the rows are unit vectors. Some may be zero, which marks a missing normal."""
    lengths = np.linalg.norm(values, axis=1)
    is_unit = np.abs(lengths - 1) < 0.02
    return bool(is_unit.sum() > len(is_unit) / 2 and (is_unit | (lengths == 0)).mean() > 0.98)


def _are_colours(values: np.ndarray) -> bool:
    maximum = 65535 if (values == np.round(values)).all() else 1
    return bool(((values >= 0) & (values <= maximum)).all())


def downcast_column(name: str, column: np.ndarray) -> np.ndarray:
    """Return a float64 `column` as float32, unless it is a coordinate or has large values."""
    if name in XYZ or column.dtype != np.float64:
        return column
    is_exact = np.fmax.reduce(np.abs(column), initial=0) < 2**24  # integer labels must stay exact
    return column.astype(np.float32) if is_exact else column


def split_columns(names: Sequence[str], values: np.ndarray) -> Columns:
    """Split `values`, of shape `(rows, len(names))`, into downcast columns, dropping `IGNORED`."""
    pairs = zip(names, values.T, strict=True)
    return {name: downcast_column(name, column.copy()) for name, column in pairs if name != IGNORED}


def concatenate_columns(blocks: Iterable[Columns]) -> Columns:
    """Concatenate `blocks` along their rows, with only one column in memory twice at a time.

    Raises:
        ValueError: If the total row count exceeds `MAX_COUNT`.
    """
    chunks: dict[str, list[np.ndarray]] = collections.defaultdict(list)
    row_count = 0
    for block in blocks:
        row_count = check_count(row_count + len(next(iter(block.values()), ())))
        for name, column in block.items():
            chunks[name].append(column)
    return {name: np.concatenate(chunks.pop(name)) for name in list(chunks)}


def normalize_colours(columns: Columns) -> Columns:
    """Return `columns` with red, green and blue scaled to [0, 1].

    The range comes from the values, because 16-bit colour fields often hold 8-bit values. If such
    fields are all zero, they are unused and are dropped.
    """
    if not all(name in columns and columns[name].dtype.kind in "fiu" for name in COLOURS):
        return columns
    maximum = max(float(np.fmax.reduce(columns[name], initial=0)) for name in COLOURS)
    if not maximum and columns["red"].itemsize == 2:
        return {name: column for name, column in columns.items() if name not in COLOURS}
    is_fraction = maximum <= 1 and columns["red"].dtype.kind == "f"
    scale = 1 if is_fraction else 255 if maximum <= 255 else 65535
    return columns | {name: np.divide(columns[name], scale, dtype=np.float32) for name in COLOURS}


def make_point_cloud(columns: Columns) -> PointCloud:
    """Build a point cloud from columns with standard names.

    Args:
        columns: Arrays of shape `(rows,)`. x, y and z are removed from this dict as they are
            copied, which lowers the peak memory.

    Returns:
        A cloud without faces. Its coordinates are float32 unless the columns are more precise.

    Raises:
        ValueError: If x, y or z is missing or not numeric.
    """
    if not set(XYZ) <= set(columns):
        raise ValueError(
            f"it needs the columns x, y and z, but has: {', '.join(columns) or 'none'}"
        )
    if non_numeric := [name for name in XYZ if columns[name].dtype.kind not in "fiu"]:
        raise ValueError(f"its {non_numeric[0]} column is not numeric")
    fits_float32 = all(columns[name].dtype.str[1:] in ("f2", "f4") for name in XYZ)
    axes = np.empty((3, len(columns["x"])), np.float32 if fits_float32 else np.float64)
    for index, name in enumerate(XYZ):
        axes[index] = columns.pop(name)
    columns.pop(IGNORED, None)
    return PointCloud(axes.T, normalize_colours(columns))


def split_records(records: np.ndarray) -> Columns:
    """Return the scalar fields of the structured array `records`, by standard name."""
    fields = records.dtype.names or ()
    pairs = zip(standardize_names(fields), fields, strict=True)
    return {name: records[field] for name, field in pairs if records[field].ndim == 1}
