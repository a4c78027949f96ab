"""A table's rows are read with their correct values, counted in `skipped`, or rejected."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from keras_pointkan import PointKANError, io
from keras_pointkan.io.formats import text
from tests.io.support import GEOREFERENCED, NORMALS, RGB, XYZ, format_rows, write_and_read

AMBIGUOUS_MARK = "may be a thousands separator or a decimal mark"
INDICES = np.arange(40)
MILLIMETRES = (XYZ * 500).round().astype(int)
SPACE_ROWS = format_rows(XYZ)
COMMA_ROWS = format_rows(XYZ, ",")


def format_number(value, decimals, decimal_mark=".", group_mark=""):
    marks = str.maketrans({".": decimal_mark, ",": group_mark})
    return f"{value:,.{decimals}f}".translate(marks)


def format_table(values, separator, *number_format):
    rows = ([format_number(value, *number_format) for value in row] for row in values)
    return [
        separator.join(f'"{cell}"' if separator in cell else cell for cell in row) for row in rows
    ]


@pytest.mark.parametrize(("separator", "mark"), [",,", ";,", ";.", "\t,", "\t.", " ,"])
def test_read_rejects_ambiguous_thousands_separator(tmp_path, separator, mark):
    rows = format_table(np.abs(MILLIMETRES) + 500, separator, 0, "", mark)
    with pytest.raises(PointKANError, match=rf"'1\{mark}\d{{3}}'.*{AMBIGUOUS_MARK}"):
        write_and_read(tmp_path / "a.csv", [separator.join("xyz"), *rows])


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("marks", [".,", ",.", ".'", ", ", ",\xa0"])
@pytest.mark.parametrize(("decimals", "scale"), [(2, 1), (0, 1500)])
def test_read_resolves_thousands_separator(tmp_path, separator, marks, decimals, scale):
    if separator == "," and marks == ", " and not decimals:
        separator = "|"  # unquoted, such a row also splits at its spaces
    expected = MILLIMETRES * scale + 700
    rows = format_table(expected, separator, decimals, *marks)
    assert_array_equal(write_and_read(tmp_path / "a.csv", rows).xyz, expected)


@pytest.mark.parametrize(("separator", "mark"), [" .", ",.", ";.", ";,", "\t,"])
def test_three_fixed_decimals_are_not_thousands(tmp_path, separator, mark):
    rows = format_table(XYZ + 200, separator, 3, mark)
    assert_allclose(write_and_read(tmp_path / "a.txt", rows).xyz, XYZ + 200)


def test_read_accepts_integer_raster_with_three_decimal_heights(tmp_path):
    rows = [f"{100 + i // 8} {100 + i % 8} {50 + z:.3f}" for i, z in enumerate(XYZ[:, 2])]
    assert_allclose(write_and_read(tmp_path / "a.xyz", rows).xyz[:, 2], XYZ[:, 2] + 50)


@pytest.mark.parametrize("block_bytes", [200, text.BLOCK_BYTES])
@pytest.mark.parametrize("first_decimals", [0, 2])
def test_read_accepts_late_decimal_comma(tmp_path, monkeypatch, block_bytes, first_decimals):
    monkeypatch.setattr(text, "BLOCK_BYTES", block_bytes)
    first = np.tile(MILLIMETRES, (3, 1))
    rows = [*format_table(first, ";", first_decimals), *format_table(MILLIMETRES / 4, ";", 2, ",")]
    cloud = write_and_read(tmp_path / "a.csv", ["x;y;z", *rows])
    assert_array_equal(cloud.xyz, np.r_[first, MILLIMETRES / 4])


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([*SPACE_ROWS, "1,205 2 3"], AMBIGUOUS_MARK),
        (["x,y,z", *COMMA_ROWS, "1,5,2,5,3,5"], "line 42 has 6 values"),
        (["x,y,z", *(row.replace(".", ",") for row in COMMA_ROWS)], "3 names, but its rows have 6"),
        (["x,y,z", *COMMA_ROWS, "1.5;2.5;3.5"], "line 42 has 1 values"),
        (["x,y,z", *COMMA_ROWS, "1.5m,2.5m,3.5m"], "line 42 has '1.5m'"),
        (["x,y,z", "failed,1,2", *COMMA_ROWS], "line 2 has 'failed'"),
        (["x,y,z", *COMMA_ROWS, "z,y,x", *COMMA_ROWS], "line 42 is a header that differs"),
        ([*(f"P {row}" for row in SPACE_ROWS), "the last one 1 2 3"], "line 41 has 6 values"),
        ([*SPACE_ROWS[:20], *(f"{row} 1" for row in SPACE_ROWS)], "line 9 has 3 values"),
    ],
)
def test_read_rejects_malformed_row(tmp_path, rows, cause):
    with pytest.raises(PointKANError, match=cause):
        write_and_read(tmp_path / "a.txt", rows)


@pytest.mark.parametrize("separator", [",", " "])
@pytest.mark.parametrize("marker", ["#", "%", "//"])
@pytest.mark.parametrize("period", [1, 3])
@pytest.mark.parametrize("header", [[], ["id x y z"]])
def test_id_with_comment_marker_is_data(tmp_path, separator, marker, period, header):
    rows = [f"{'P' if i % period else marker}{i} {row}" for i, row in enumerate(SPACE_ROWS)]
    lines = [line.replace(" ", separator) for line in [*header, *rows]]
    assert_array_equal(write_and_read(tmp_path / "a.csv", lines).xyz, XYZ)


@pytest.mark.parametrize(
    ("rows", "line"),
    [
        (SPACE_ROWS, "#1.5 2.5 3.5"),
        (SPACE_ROWS, "# 1.5 2.5 3.5"),
        (SPACE_ROWS, "*** *** ***"),
        (COMMA_ROWS, "no,return,here"),
        (COMMA_ROWS, "7,,"),
        ([f"P,{row}" for row in COMMA_ROWS], "#7,error,error,error"),
        ([f"P,{row}" for row in COMMA_ROWS], "leg,,,"),
        ([f"P,{row}" for row in COMMA_ROWS], "Total,10.5,20.5,30.5"),
    ],
)
def test_row_without_position_is_counted_in_skipped(tmp_path, rows, line):
    cloud = write_and_read(tmp_path / "a.txt", [*rows[:9], line, *rows[9:]])
    assert np.flatnonzero(~cloud.finite).tolist() == [9]
    assert_array_equal(cloud.xyz[cloud.finite], XYZ)


@pytest.mark.parametrize("block_bytes", [100, text.BLOCK_BYTES])
@pytest.mark.parametrize(
    ("counts", "cause"),
    [
        ((10, 20, 25), r"declares 25 points, but contains 10 \(the count on line 33\)"),
        ((10, 21, 9), r"declares 21 points, but contains 20 \(the count on line 12\)"),
        ((9, 20, 10), "line 1 declares 9 points, but 10 follow"),
    ],
)
def test_read_checks_every_count_line(tmp_path, monkeypatch, block_bytes, counts, cause):
    monkeypatch.setattr(text, "BLOCK_BYTES", block_bytes)
    scans = (SPACE_ROWS[:10], SPACE_ROWS[10:30], SPACE_ROWS[30:])
    lines = [line for n, scan in zip(counts, scans, strict=True) for line in (str(n), *scan)]
    with pytest.raises(PointKANError, match=cause):
        write_and_read(tmp_path / "a.pts", lines)


@pytest.mark.parametrize(
    ("columns", "expected_names"),
    [
        ([INDICES // 8, INDICES % 8, XYZ, RGB], "row,column,x,y,z,_,_,_"),
        ([INDICES // 8, INDICES % 8, XYZ % 1, XYZ[:, 0] % 1], "row,column,x,y,z,_"),
        ([INDICES // 8, INDICES % 8, MILLIMETRES], "row,column,x,y,z"),
        ([RGB[:, :2], XYZ], "row,column,x,y,z"),
        ([INDICES * 3, MILLIMETRES], "id,x,y,z"),
        ([INDICES / 100, XYZ], "time,x,y,z"),
        ([INDICES / 100, MILLIMETRES], "time,x,y,z"),
        ([345_600.5 + INDICES // 4, XYZ, NORMALS], "time,x,y,z,_,_,_"),
        ([1.7e9 + XYZ[:, 0], XYZ], "time,x,y,z"),
    ],
)
def test_unnamed_leading_columns_require_names(tmp_path, columns, expected_names):
    values = np.column_stack(columns)
    for suffix in ("", " ;"):
        rows = [row + suffix for row in format_rows(values, ";")]
        with pytest.raises(PointKANError, match=f'are unnamed.*`columns="{expected_names}'):
            write_and_read(tmp_path / "a.xyz", rows)
    with pytest.raises(PointKANError, match="are unnamed"):
        io.read(values)
    start = expected_names.split(",").index("x")
    cloud = write_and_read(tmp_path / "a.xyz", format_rows(values), columns=expected_names)
    assert_array_equal(cloud.xyz, values[:, start : start + 3])


def test_time_column_after_row_index_requires_names():
    with pytest.raises(PointKANError, match=r'timestamp.*`columns="_,time,x,y,z"`'):
        io.read(np.c_[INDICES, INDICES / 100, XYZ])


@pytest.mark.parametrize(
    ("name", "xyz", "extra"),
    [
        ("a.xyz", np.sort(XYZ, axis=0), NORMALS),
        ("a.xyz", np.sort(XYZ, axis=0), RGB / 255),
        ("a.xyz", np.sort(XYZ, axis=0), RGB[:, :1]),
        ("a.pts", np.sort(XYZ, axis=0), RGB[:, :1] / 255),
        ("a.xyz", MILLIMETRES, NORMALS),
        ("a.xyz", np.c_[INDICES // 8, INDICES % 8, XYZ[:, 2]], RGB),
        ("a.xyz", np.c_[INDICES // 8, INDICES % 8, XYZ[:, 2]], NORMALS),
    ],
)
def test_sorted_or_integer_coordinates_need_no_names(tmp_path, name, xyz, extra):
    assert_array_equal(write_and_read(tmp_path / name, format_rows(np.c_[xyz, extra])).xyz, xyz)


@pytest.mark.parametrize(
    ("header", "z_scale"),
    [
        (["X (ft),Y (ft),Z (m)"], 1 / 0.3048),
        (["X (ft) Y (ft) Z (m)"], 1 / 0.3048),
        (["x_feet,y_feet,z_meters"], 1 / 0.3048),
        (["x_in,y_in,z_mm"], 1 / 25.4),
        (["X/m,Y/m,Z/cm"], 0.01),
        (["Easting [m],Northing [m],Elevation [US survey feet]"], 1200 / 3937),
        (["x in m,y in m,z in mm"], 0.001),
        (["a (km),b (km),c (m)"], 0.001),
        (["x,y,z", "m,m,mm"], 0.001),
        (["x,y,z (ft)"], 1),
        (["x (mm),y (mm),z (mm)"], 1),
    ],
)
@pytest.mark.parametrize("columns", [None, "x,y,z"])
def test_read_converts_to_unit_of_x(tmp_path, header, z_scale, columns):
    rows = COMMA_ROWS if "," in header[0] else SPACE_ROWS
    cloud = write_and_read(tmp_path / "a.csv", [*header, *rows], columns=columns)
    assert_allclose(cloud.xyz, XYZ * (1, 1, z_scale))


@pytest.mark.parametrize("header", ["lat,lon,z", "X (deg),Y (deg),Z (m)", "x,y,z\n°,°,m"])
@pytest.mark.parametrize("columns", [None, "x,y,z"])
def test_read_rejects_header_in_degrees(tmp_path, header, columns):
    with pytest.raises(PointKANError, match=r"are in degrees.*Project them"):
        write_and_read(tmp_path / "a.csv", [header, *COMMA_ROWS], columns=columns)


def test_read_rejects_values_in_degrees(tmp_path):
    rows = format_rows(XYZ * (1e-5, 1e-5, 1) + (8.54, 47.37, 400), ",")
    with pytest.raises(PointKANError, match="x and y appear to be in degrees"):
        write_and_read(tmp_path / "a.csv", ["X,Y,Z", *rows])


def test_degrees_beside_projected_coordinates_are_ignored(tmp_path):
    rows = format_rows(np.c_[XYZ[:, :2], GEOREFERENCED], ",")
    assert_array_equal(
        write_and_read(tmp_path / "a.csv", ["lon,lat,x,y,z", *rows]).xyz, GEOREFERENCED
    )


@settings(
    max_examples=200,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
@given(
    seed=st.integers(0, 1000),
    scale=st.sampled_from([1, 300, 2000, 3e6]),
    decimals=st.sampled_from([0, 2, 3, 6]),
    marks=st.sampled_from(
        [(".", ""), (",", ""), (".", ","), (",", "."), (".", "'"), (",", "\xa0")]
    ),
    separator=st.sampled_from([",", ";", "\t", "|", " "]),
    leading=st.sampled_from(["", "index", "id", "time", "row column"]),
    features=st.sets(
        st.sampled_from(
            [
                "header",
                "title",
                "counts",
                "comment",
                "blank",
                "missing",
                "colours",
                "late",
                "trailing",
            ]
        )
    ),
    newline=st.sampled_from(["\n", "\r\n"]),
)
def test_any_dialect_is_read_completely_or_rejected(
    tmp_path, seed, scale, decimals, marks, separator, leading, features, newline
):
    rng = np.random.default_rng(seed)
    expected = (rng.uniform(-2, 3, (100, 3)) * scale).round(decimals)
    rows = [[format_number(value, decimals, *marks) for value in row] for row in expected]
    if "late" in features:  # the first rows do not show the decimal mark
        expected[:70] = expected[:70].round()
        rows[:70] = [[format_number(value, 0, *marks) for value in row] for row in expected[:70]]
    if "missing" in features:
        expected[80] = np.nan
        rows[80] = ["NA"] * 3
    for index, row in enumerate(rows):
        row[:0] = {
            "": [],
            "index": [str(index)],
            "id": [f"{'#P%'[index % 3]}{index}"],
            "time": [format_number(index / 64, 6, *marks)],
            "row column": [str(index // 10), str(index % 10)],
        }[leading]
        row += map(str, rng.integers(256, size=3 if "colours" in features else 0))
    header = [*leading.split(), *"xyz", *("rgb" if "colours" in features else "")]
    lines = [
        separator.join(f'"{cell}"' if separator in cell else cell for cell in row)
        + (separator if "trailing" in features else "")
        for row in [header, *rows]
    ]
    for feature, line in (("comment", "# scan 2"), ("blank", ""), ("counts", "50")):
        if feature in features:
            lines.insert(51, line)
    if "counts" in features:
        lines.insert(1, "50")
    lines = lines if "header" in features else lines[1:]
    lines = ["Site 4, scan 12", *lines] if "title" in features else lines
    has_clear_numbers = not marks[1] and (decimals, scale) != (3, 300)  # unlike 123.456
    has_clear_columns = "header" in features or leading in ("", "index", "id")
    try:
        cloud = write_and_read(tmp_path / "a.txt", newline.join(lines))
    except PointKANError as error:
        assert not (has_clear_numbers and has_clear_columns), error
    else:
        assert_allclose(cloud.xyz, expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        ("jittered time", "timestamp"),
        ("shuffled time", "timestamp"),
        ("shuffled id", "an ID"),
        ("label", "a label"),
    ],
)
def test_unsorted_leading_column_requires_names(rng, kind, cause):
    millimetres = rng.integers(900, size=(500, 3))
    leading = {
        "jittered time": np.arange(500) / 100 + rng.normal(0, 0.02, 500),
        "shuffled time": 345_600 + rng.random(500),
        "shuffled id": rng.permutation(500),
        "label": rng.integers(4, size=500),
    }
    with pytest.raises(PointKANError, match=cause):
        io.read(np.c_[leading[kind], millimetres])
    assert_array_equal(io.read(np.c_[millimetres, leading[kind]]).xyz, millimetres)


def test_read_rejects_unquoted_decimal_commas(tmp_path, rng):
    rows = [",".join(format_number(v, 4, ",") for v in row) for row in rng.uniform(0, 5, (500, 3))]
    (tmp_path / "a.csv").write_text("\n".join(rows))
    with pytest.raises(PointKANError, match="unquoted comma"):
        io.read(tmp_path / "a.csv")


def test_read_converts_camel_case_units_and_rejects_an_unknown_one(tmp_path):
    path = tmp_path / "a.csv"
    np.savetxt(
        path, XYZ / (1, 1, 0.3048), delimiter=",", header="XMeters,YMeters,ZFeet", comments=""
    )
    assert_allclose(io.read(path).xyz, XYZ, atol=1e-6)
    np.savetxt(path, XYZ, delimiter=",", header="X (m),Y (m),Z (Fuss)", comments="")
    with pytest.raises(PointKANError, match=r"unit of its column 'Z \(Fuss\)' is unknown"):
        io.read(path)
