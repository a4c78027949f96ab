"""The units of a LAS file's coordinate reference system (CRS), from WKT or GeoTIFF keys."""

import contextlib
import dataclasses
import functools
import math
import re
import struct
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import laspy
    import pyproj

PROJECTION_USER_ID = "LASF_Projection"
WKT_RECORD = 2112
GEO_KEYS_RECORD = 34735
GEO_DOUBLES_RECORD = 34736
EVLR_HEADER = struct.Struct("<2x16sHQ32x")  # user ID, record ID, payload size
MAX_EVLR_COUNT = 10_000
MAX_RECORD_BYTES = 1 << 20

MODEL_TYPE_KEY = 1024
GEODETIC_CRS_KEY = 2048
PROJECTED_CRS_KEY = 3072
LINEAR_UNIT_KEY = 3076
LINEAR_UNIT_SIZE_KEY = 3077
VERTICAL_CRS_KEY = 4096
VERTICAL_UNIT_KEY = 4099
GEOGRAPHIC_MODEL = 2
GEOCENTRIC_MODEL = 3
USER_DEFINED = 32767
REPROJECTION_HINT = "Reproject it to a projected CRS, such as its UTM zone"

WKT_UNIT = re.compile(r'UNIT\s*\[\s*"([^"]*)"\s*,\s*(\d*\.?\d+(?:e[+-]?\d+)?)', re.IGNORECASE)
WEB_MERCATOR_NAME = re.compile(r"(pseudo|web)[ _-]mercator", re.IGNORECASE)
WKT_VERTICAL = re.compile(r"VERT_?CS\s*\[", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class Units:
    """What a CRS says about its axes.

    Attributes:
        horizontal: Metres per unit of x and y, or `None` if that is not given.
        vertical: The same for z.
        is_geographic: Whether x and y are angles.
        is_geocentric: Whether the axes are Earth-centred, so that z is not up.
        is_web_mercator: Whether x and y are Web Mercator, whose scale depends on the latitude.
    """

    horizontal: float | None = None
    vertical: float | None = None
    is_geographic: bool = False
    is_geocentric: bool = False
    is_web_mercator: bool = False

    @property
    def vertical_scale(self) -> float:
        """The factor from z to the unit of x and y: 1, unless two different units are given."""
        scale = self.vertical / self.horizontal if self.horizontal and self.vertical else 1.0
        return 1.0 if math.isclose(scale, 1, rel_tol=1e-7) else scale


def read_units(path: Path, header: "laspy.LasHeader") -> Units:
    """Return the units of a file's CRS.

    Args:
        path: The LAS or LAZ file, for its extended records.
        header: Its header.

    Raises:
        ValueError: If the CRS is geographic, or its units cannot be determined.
    """
    records = {
        record.record_id: record.record_data_bytes()
        for record in header.vlrs
        if record.user_id == PROJECTION_USER_ID
    }
    is_complete = _add_extended_records(path, header, records)
    if not is_complete and header.global_encoding.wkt and WKT_RECORD not in records:
        raise ValueError("it is truncated: the extended records that hold its CRS are missing")
    # A file should have only the representation that its WKT bit selects, but some have both.
    parsers = [_parse_wkt, _parse_geo_keys]
    result = Units()
    for parse in parsers if header.global_encoding.wkt else reversed(parsers):
        units = parse(records)
        if units.is_geographic and not result.horizontal:
            raise ValueError(
                f"its CRS is geographic, so x and y are degrees, not lengths. {REPROJECTION_HINT}"
            )
        result = dataclasses.replace(
            result if result.horizontal else units, vertical=units.vertical or result.vertical
        )
        if result.horizontal and units.vertical:
            break
    return result


def _add_extended_records(path: Path, header: "laspy.LasHeader", records: dict[int, bytes]) -> bool:
    """Add the CRS's EVLRs to `records`, and return whether all EVLRs were complete.

    laspy would also load the other payloads, which can be gigabytes of waveforms.
    """
    offset = header.start_of_first_evlr
    file_size = path.stat().st_size
    with path.open("rb") as file:
        for _ in range(min(header.number_of_evlrs, MAX_EVLR_COUNT)):
            if offset + EVLR_HEADER.size > file_size:
                return False
            file.seek(offset)
            user_id, record_id, size = EVLR_HEADER.unpack(file.read(EVLR_HEADER.size))
            offset += EVLR_HEADER.size + size
            if offset > file_size:
                return False
            if user_id.partition(b"\0")[0] == PROJECTION_USER_ID.encode():
                records[record_id] = file.read(min(size, MAX_RECORD_BYTES))
    return True


@functools.cache
def _load_linear_units() -> dict[str | int, float]:
    """Return the size in metres of each EPSG unit, by its code and by its lower-case name."""
    from pyproj.database import get_units_map

    units = get_units_map("EPSG", "linear").values()
    return {key: unit.conv_factor for unit in units for key in (int(unit.code), unit.name.lower())}


def _get_unit_size(name: str, size: float) -> float:
    """Prefer `name`, since some writers give `UNIT["US survey foot",1.0]` in a vertical CRS."""
    return _load_linear_units().get(name.lower(), size) if size == 1 else size


def _get_crs_units(crs: "pyproj.CRS") -> Units:
    sizes = {
        axis.direction in ("up", "down"): _get_unit_size(
            axis.unit_name, axis.unit_conversion_factor
        )
        for axis in crs.axis_info
    }
    return Units(
        None if crs.is_geographic else sizes.get(False),
        sizes.get(True),
        crs.is_geographic,
        crs.is_geocentric,
        bool(WEB_MERCATOR_NAME.search(crs.name)),
    )


def _parse_wkt(records: dict[int, bytes]) -> Units:
    wkt = records.get(WKT_RECORD, b"").partition(b"\0")[0].decode(errors="replace").strip()
    if "[" not in wkt:  # writers store an empty string or '' for no CRS
        return Units()
    import pyproj

    try:
        units = _get_crs_units(pyproj.CRS.from_wkt(wkt))
    except pyproj.exceptions.CRSError:
        return _parse_invalid_wkt(wkt)
    # libLAS nests the vertical CRS inside the projected one, where PROJ ignores it.
    vertical = None if units.vertical else WKT_VERTICAL.search(wkt)
    if vertical and (unit := WKT_UNIT.search(wkt, vertical.end())):
        return dataclasses.replace(units, vertical=_get_unit_size(unit[1], float(unit[2])))
    return units


def _parse_invalid_wkt(wkt: str) -> Units:
    """Accept a malformed CRS only if all of its linear units are the same."""
    if re.search("GEOGCS|GEOGCRS", wkt, re.IGNORECASE) and "PROJ" not in wkt.upper():
        return Units(is_geographic=True)
    sizes = {
        round(_get_unit_size(name, float(size)), 4)
        for name, size in WKT_UNIT.findall(wkt)
        if not re.search("deg|rad|unity", name, re.IGNORECASE)
    }
    if len(sizes) > 1:
        raise ValueError(
            "its CRS has several linear units and is not valid WKT, so the unit of z is "
            "ambiguous. Assign it a valid CRS"
        )
    return Units(min(sizes, default=None))


def _parse_geo_keys(records: dict[int, bytes]) -> Units:
    directory = records.get(GEO_KEYS_RECORD, b"")
    doubles = records.get(GEO_DOUBLES_RECORD, b"")
    keys: dict[int, float] = {}
    for start in range(8, len(directory) - 7, 8):  # the first entry is the directory's header
        key, location, _, value = struct.unpack_from("<4H", directory, start)
        if location == GEO_DOUBLES_RECORD and 8 * value + 8 <= len(doubles):
            keys[key] = struct.unpack_from("<d", doubles, 8 * value)[0]
        elif not location and value:
            keys[key] = value
    projected = _lookup_crs_units(keys.get(PROJECTED_CRS_KEY))
    if projected.is_geographic or (
        not projected.horizontal and keys.get(MODEL_TYPE_KEY) == GEOGRAPHIC_MODEL
    ):
        return Units(is_geographic=True)
    if keys.keys().isdisjoint((MODEL_TYPE_KEY, PROJECTED_CRS_KEY, LINEAR_UNIT_KEY)):
        projected = _lookup_crs_units(keys.get(GEODETIC_CRS_KEY))
    # An explicit unit overrides that of the EPSG code.
    return Units(
        _lookup_unit(keys.get(LINEAR_UNIT_KEY))
        or keys.get(LINEAR_UNIT_SIZE_KEY)
        or projected.horizontal,
        _lookup_unit(keys.get(VERTICAL_UNIT_KEY))
        or _lookup_vertical_unit(keys.get(VERTICAL_CRS_KEY))
        or projected.vertical,
        projected.is_geographic,
        projected.is_geocentric or keys.get(MODEL_TYPE_KEY) == GEOCENTRIC_MODEL,
        projected.is_web_mercator,
    )


def _lookup_unit(code: float | None) -> float | None:
    return _load_linear_units().get(int(code)) if code and code != USER_DEFINED else None


def _lookup_vertical_unit(code: float | None) -> float | None:
    """Ignore the datum and ellipsoid codes of GeoTIFF 1.0, which EPSG reuses for other CRSs."""
    units = _lookup_crs_units(code)
    return None if units.horizontal or units.is_geographic else units.vertical


@functools.cache
def _lookup_crs_units(code: float | None) -> Units:
    if code and code != USER_DEFINED:
        import pyproj

        with contextlib.suppress(pyproj.exceptions.CRSError):
            return _get_crs_units(pyproj.CRS.from_epsg(int(code)))
    return Units()
