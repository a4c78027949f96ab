"""Writers of labelled points (PLY or a table) and of result rows (CSV)."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from ..utils.filesystem import atomic_write
from .ply_properties import declare_properties, encode_columns, escape_text, pack_records
from .point_cloud import COLOURS, XYZ, Columns, PointCloud

SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": " ", ".xyz": " "}


def escape_formula(cell: str) -> str:
    """Return `cell`, prefixed with an apostrophe if a spreadsheet would evaluate it."""
    return f"'{cell}" if re.match(r"\s*[=+@-](?!\d+$)", cell) else cell


def write_rows(file: TextIO, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write `header` and then `rows` to `file` as CSV, with LF line endings."""
    csv.writer(file, lineterminator="\n").writerows([header, *rows])


def write_ply(
    path: Path,
    cloud: PointCloud,
    labels: np.ndarray,
    colours: np.ndarray,
    names: dict[int, str],
    confidence: np.ndarray | None = None,
) -> None:
    """Write a labelled cloud or mesh atomically, as binary PLY.

    Args:
        path: The output file.
        cloud: Supplies the coordinates and columns of every row, and any faces with their columns.
            Its own colours and `label` are written as `input_red`, `input_label` and so on.
        labels: Integers of shape `(rows,)`.
        colours: RGB values from 0 to 255, of shape `(rows, 3)`.
        names: The name of each label, written as header comments.
        confidence: Probabilities of shape `(rows,)`, for the property `confidence`.

    Raises:
        OSError: If `path` cannot be written.
    """
    coordinate_dtype = np.float64 if cloud.xyz.itemsize == 8 else np.float32
    vertices: Columns = {
        **dict(zip(XYZ, cloud.xyz.astype(coordinate_dtype, copy=False).T, strict=True)),
        **dict(zip(COLOURS, colours.astype(np.uint8).T, strict=True)),
        "label": labels.astype(np.int32),
    }
    if confidence is not None:
        vertices["confidence"] = confidence.astype(np.float32)
    reserved = [*vertices, "vertex_indices"]
    comments = [f"comment label {label} {escape_text(name)}" for label, name in names.items()]
    elements = {"vertex": vertices | encode_columns(cloud.columns, reserved, comments)}
    if cloud.faces is not None:
        indices = {"vertex_indices": cloud.faces.astype(np.int32, copy=False)}
        elements["face"] = indices | encode_columns(cloud.face_columns, reserved, comments)
    header = ["ply", "format binary_little_endian 1.0", *comments]
    for name, properties in elements.items():
        header += declare_properties(name, properties)
    with atomic_write(path) as temporary_path, temporary_path.open("wb") as file:
        file.write("\n".join([*header, "end_header\n"]).encode())
        for properties in elements.values():
            pack_records(properties).tofile(file)


def write_table(
    path: Path,
    cloud: PointCloud,
    labels: np.ndarray,
    names: dict[int, str],
    confidence: np.ndarray | None = None,
    name_column: str = "part",
) -> None:
    """Write x, y, z and the label of each row atomically, as delimited text.

    A comma- or tab-separated file also gets a header, and a column with the label's name.

    Args:
        path: The output file. Its suffix must be a key of `SEPARATORS`.
        cloud: Supplies the coordinates of every row.
        labels: Integers of shape `(rows,)`.
        names: The name of each label.
        confidence: Probabilities of shape `(rows,)`, for a last column.
        name_column: The header of the column of names.

    Raises:
        OSError: If `path` cannot be written.
    """
    import pyarrow as pa
    import pyarrow.compute
    import pyarrow.csv

    separator = SEPARATORS[path.suffix.lower()]
    columns = {**dict(zip(XYZ, cloud.xyz.T, strict=True)), "label": labels}
    if separator != " ":
        name_indices = pa.compute.index_in(labels, pa.array(list(names), pa.int32()))
        escaped_names = pa.array(map(escape_formula, names.values()), pa.string())
        columns[name_column] = escaped_names.take(name_indices)
    if confidence is not None:
        columns["confidence"] = confidence.astype(np.float32)
    with atomic_write(path) as temporary_path, temporary_path.open("wb") as file:
        if separator != " ":
            file.write(f"{separator.join(columns)}\n".encode())
        options = pyarrow.csv.WriteOptions(include_header=False, delimiter=separator)
        pyarrow.csv.write_csv(pa.table(columns), file, options)
