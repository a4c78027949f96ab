"""Delimited text: detection of the layout, and identification of the columns."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from keras_pointkan import PointKANError
from keras_pointkan.io.formats import text
from tests.io.support import GEOREFERENCED, NORMALS, RGB, XYZ, format_rows, write_and_read

SPACE_ROWS = format_rows(GEOREFERENCED)
COMMA_ROWS = format_rows(GEOREFERENCED, ",")
DECIMAL_COMMA_ROWS = [line.replace(".", ",") for line in format_rows(GEOREFERENCED, ";")]
TABLES = {
    "spaces": [f"  {line}\t" for line in format_rows(GEOREFERENCED, "   ")],
    "tabs and header": ["X (m)\tY (m)\tZ (m)", *format_rows(GEOREFERENCED, "\t")],
    "count line": ["40", *SPACE_ROWS],
    "two scans": ["25", *SPACE_ROWS[:25], "15", *SPACE_ROWS[25:]],
    "CloudCompare": ["//X,Y,Z", "40", *format_rows(GEOREFERENCED, ", ")],
    "title and blank rows": ["Site 4, scan 12 of 2026,,", ",,", "x,y,z", "", *COMMA_ROWS, ",,"],
    "decimal commas": ["x;y;z", *DECIMAL_COMMA_ROWS],
    "decimal commas and spaces": [line.replace(";", " ") for line in DECIMAL_COMMA_ROWS],
    "quoted decimal commas": ['"' + line.replace(";", '","') + '"' for line in DECIMAL_COMMA_ROWS],
    "thousands separators": [";".join(f"{value:,.3f}" for value in row) for row in GEOREFERENCED],
    "trailing separators": [f"{line};" for line in DECIMAL_COMMA_ROWS],
    "reordered columns": [
        "name,Z,Northing,Easting",
        *(f"P 1,{line}" for line in format_rows(GEOREFERENCED[:, ::-1], ",")),
    ],
    "prefixed names": ["time,field.x,field.y,field.z", *(f"0.5,{line}" for line in COMMA_ROWS)],
    "row index": [f"{index} {line}" for index, line in enumerate(SPACE_ROWS)],
    "pandas": [",0,1,2", *(f"{index},{line}" for index, line in enumerate(COMMA_ROWS))],
    "units in a header with spaces": ["X (m) Y (m) Z (m)", *SPACE_ROWS],
    "row of units": ["x,y,z", "m,m,m", *COMMA_ROWS],
    "repeated header": ["x,y,z", *COMMA_ROWS[:9], "x,y,z", *COMMA_ROWS[9:]],
    "R row names": ['"x" "y" "z"', *(f'"{3 * i}" {line}' for i, line in enumerate(SPACE_ROWS))],
    "short header": ["# x y z", *(f"{line} 7" for line in SPACE_ROWS)],
    "comments of three words": ["25", *SPACE_ROWS[:25], "# scan 2", "15", *SPACE_ROWS[25:]],
    "padded count lines": ["25,,", *COMMA_ROWS[:25], "15,,", *COMMA_ROWS[25:]],
    "comments and footer": [
        "# 1 2 3",
        *SPACE_ROWS[:9],
        "# more",
        *SPACE_ROWS[9:],
        "End of the 40 points",
    ],
}


@pytest.mark.parametrize("name", TABLES)
def test_table_dialects_give_equal_coordinates(tmp_path, name):
    for newline, encoding in (("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r", "utf-16")):
        cloud = write_and_read(tmp_path / "a.CSV", newline.join(TABLES[name]).encode(encoding))
        assert_allclose(cloud.xyz, GEOREFERENCED, rtol=0, atol=1e-8)


def test_non_finite_rows_keep_their_index(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 300)
    rows = [f"{line},leg" for line in format_rows(XYZ, ",")]
    rows[0] = "nan,nan,nan,top"
    rows[20] = "1,,3,top"
    rows[39] = "1,NA,inf,top"
    cloud = write_and_read(tmp_path / "a.txt", ["x,y,z,part", *rows])
    assert np.flatnonzero(~cloud.finite).tolist() == [0, 20, 39]
    assert_array_equal(cloud.xyz[cloud.finite], XYZ[cloud.finite])
    assert_array_equal(cloud.columns["part"] == "leg", cloud.finite)


@pytest.mark.parametrize(
    "first_row", ["nan,nan,nan,-1,", ",,,-1,", "NA,NA,NA,NA,NA", "#DIV/0!,1,2,1,leg"]
)
def test_leading_non_finite_rows_are_data(tmp_path, first_row):
    rows = [f"{line},1,leg" for line in format_rows(XYZ, ",")]
    lines = ["x,y,z,label,part", first_row, "", first_row, *rows]
    assert write_and_read(tmp_path / "a.csv", lines).finite.tolist() == [False] * 2 + [True] * 40


@pytest.mark.parametrize(
    ("name", "extra", "expected"),
    [
        ("a.xyz", [NORMALS], ["nx", "ny", "nz"]),
        ("a.xyz", [RGB], ["red", "green", "blue"]),
        ("a.xyz", [RGB / 255, NORMALS], ["red", "green", "blue", "nx", "ny", "nz"]),
        ("a.pts", [RGB[:, :1], RGB], ["intensity", "red", "green", "blue"]),
        ("a.txt", [NORMALS, RGB[:, :1]], ["nx", "ny", "nz", "column7"]),
        ("a.txt", [RGB, RGB[:, :1]], ["column4", "column5", "column6", "column7"]),
    ],
)
def test_unnamed_columns_are_identified_only_if_unambiguous(tmp_path, name, extra, expected):
    cloud = write_and_read(tmp_path / name, format_rows(np.hstack([XYZ, *extra])))
    assert list(cloud.columns) == expected


def test_ambiguous_first_column_requires_names(tmp_path):
    path = tmp_path / "a.txt"
    rows = format_rows(np.c_[RGB[:, 0], XYZ])
    with pytest.raises(PointKANError, match=r'a\.txt.*`columns="id,x,y,z"`'):
        write_and_read(path, rows)
    cloud = write_and_read(path, rows, columns="_,x,y,z")
    assert cloud.xyz.tolist() == XYZ.tolist()
    assert not cloud.columns
    with pytest.raises(PointKANError, match="`columns` has 3 names, but the data has 4 columns"):
        write_and_read(path, rows, columns="x,y,z")


def test_columns_argument_does_not_move_header_coordinates(tmp_path):
    path = tmp_path / "a.csv"
    rows = ["x,y,z,kind", *(f"{line},1" for line in format_rows(XYZ, ","))]
    assert_array_equal(write_and_read(path, rows, columns="id,x,y,z").xyz, XYZ)
    assert list(write_and_read(path, rows, columns="x,y,z,label").columns) == ["label"]
