"""A writer and a parser of LAS files that follow the specification and do not use laspy."""

import dataclasses
import struct
from pathlib import Path

import numpy as np

POINT_SIZES = (20, 28, 26, 34, 57, 63, 30, 36, 38, 59, 67)
HEADER_SIZES = {0: 227, 1: 227, 2: 227, 3: 235, 4: 375}
PADDING = b"\xdd\xccuser data"
WAVEFORMS = (b"LASF_Spec", 65535, bytes(range(200)))


def encode_record(user_id, record_id, payload, size_code="H"):
    head = struct.pack(
        f"<H16sH{size_code}32s", 0xAABB, user_id, record_id, len(payload), b"d\xe9crit\0x"
    )
    return head + payload


def describe_extra_bytes(name, data_type):
    return struct.pack("<2xBB32s156x", data_type, 0, name)


def write_random_las(
    path, point_format, minor_version, extra_size=0, vlrs=(), evlrs=(), mixes_channels=False
):
    """Write points in which every byte is random, except for the high bytes of the coordinates."""
    count = 300
    rng = np.random.default_rng(point_format)
    points = rng.integers(256, size=(count, POINT_SIZES[point_format] + extra_size), dtype=np.uint8)
    points[:, :12] = rng.integers(5000, size=(count, 3), dtype="<i4").view(np.uint8)
    if point_format >= 9 and not mixes_channels:
        points[:, 15] &= 0xCF
    header = bytearray(HEADER_SIZES[minor_version]) + b"tail"
    body = b"".join(encode_record(*record) for record in vlrs) + PADDING
    start = len(header) + len(body)
    header[:24] = b"LASF\x07\x00\x01\x00" + bytes(range(16))
    struct.pack_into(
        "<BB32s32sHH", header, 24, 1, minor_version, b"scanner\xff", b"writer", 9, 2001
    )
    fields = len(header), start, len(vlrs), point_format, points.shape[1], count, 1, 2, 3, 4, 5
    struct.pack_into("<HIIBH6I", header, 94, *fields)
    # The bounds are deliberately wrong: a copy must not recompute them.
    struct.pack_into("<12d", header, 131, 0.01, 0.01, 0.01, 5e5, 6e6, 0, 6, 5, 4, 3, 2, 1)
    tail = b""
    for record in evlrs:
        if record == WAVEFORMS:
            struct.pack_into("<Q", header, 227, start + points.nbytes + len(tail))
        tail += encode_record(*record, "Q")
    if minor_version == 4:
        struct.pack_into(
            "<QIQ", header, 235, start + points.nbytes if evlrs else 0, len(evlrs), count
        )
    path.write_bytes(header + body + points.tobytes() + tail)
    return path


@dataclasses.dataclass
class ParsedLas:
    header: bytes  # without the fields that depend on the layout
    vlrs: list
    evlrs: list
    waveforms: bytes
    padding: bytes
    points: np.ndarray | None  # `None` if they are compressed


def parse_las(path):
    data = Path(path).read_bytes()
    header_size, start, vlr_count, point_format, point_size, count = struct.unpack_from(
        "<HIIBHI", data, 94
    )
    waveforms_offset = struct.unpack_from("<Q", data, 227)[0] if data[25] >= 3 else 0
    evlr_offset, evlr_count = 0, 0
    if data[25] >= 4:
        evlr_offset, evlr_count, count = struct.unpack_from("<QIQ", data, 235)

    def parse_records(offset, record_count, size_code):
        records = []
        for _ in range(record_count):
            (size,) = struct.unpack_from(f"<{size_code}", data, offset + 20)
            end = offset + 52 + struct.calcsize(size_code) + size
            records.append(data[offset:end])
            offset = end
        return records, offset

    vlrs, end = parse_records(header_size, vlr_count, "H")
    layout_end = {3: 235, 4: 243}.get(data[25], 227)
    points = None
    if point_format < 128:
        points = np.frombuffer(data, np.uint8, count * point_size, start).reshape(count, -1)
    return ParsedLas(
        data[:96] + bytes([point_format & 127]) + data[107:227] + data[layout_end:header_size],
        [record for record in vlrs if b"laszip encoded" not in record[:18]],
        parse_records(evlr_offset, evlr_count, "Q")[0],
        parse_records(waveforms_offset, 1, "Q")[0][0] if waveforms_offset else b"",
        data[end:start],
        points,
    )
