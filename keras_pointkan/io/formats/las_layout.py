"""The bytes of a LAS file around its points: the header, the VLRs and the EVLRs.

laspy's writer recomputes the header and re-encodes the records that it knows, so a copy that must
keep them works on their bytes.
"""

import dataclasses
import struct
from collections.abc import Iterator
from typing import BinaryIO

# The offsets and the types of the header's fields.
FIELDS = {
    "minor_version": (25, "B"),
    "header_size": (94, "H"),
    "points_offset": (96, "I"),
    "vlr_count": (100, "I"),
    "point_format": (104, "B"),
    "point_size": (105, "H"),
    "waveforms_offset": (227, "Q"),
    "evlrs_offset": (235, "Q"),
    "evlr_count": (243, "I"),
}
MIN_HEADER_BYTES = 227
VLR_HEADER = struct.Struct("<H16sHH32s")  # reserved, user ID, record ID, payload size, description
EVLR_HEADER = struct.Struct("<H16sHQ32s")
MAX_VLR_BYTES = 65535
EXTRA_BYTES_KEY = (b"LASF_Spec", 4)

RecordKey = tuple[bytes, int]


@dataclasses.dataclass
class Record:
    """A VLR or an EVLR.

    Attributes:
        user_id, record_id, description, reserved: The fields of its header, as stored.
        payload: Its data. That of an EVLR, which may be gigabytes, is loaded only on demand.
        offset, size: The position of its payload in the file that it was read from.
    """

    user_id: bytes
    record_id: int
    description: bytes
    payload: bytes = b""
    reserved: int = 0
    offset: int = 0
    size: int = 0

    @property
    def key(self) -> RecordKey:
        """The user ID without padding, and the record ID."""
        return self.user_id.partition(b"\0")[0], self.record_id

    def encode(self, header: struct.Struct = VLR_HEADER) -> bytes:
        """Return the record's `header` and its payload."""
        fields = self.reserved, self.user_id, self.record_id, len(self.payload), self.description
        return header.pack(*fields) + self.payload

    def load_payload(self, file: BinaryIO) -> "Record":
        """Read `payload` from `file`, and return this record."""
        file.seek(self.offset)
        self.payload = file.read(self.size)
        return self


class Layout:
    """The parts of the open LAS or LAZ `file`, which can be edited and encoded again.

    Attributes:
        header: The header's bytes. Index the layout by a key of `FIELDS` to get or set a field.
        vlrs, evlrs: The records.
        padding: The bytes between the VLRs and the points.

    Raises:
        ValueError: If a record extends beyond the end of the file.
    """

    def __init__(self, file: BinaryIO) -> None:
        self.file_size = file.seek(0, 2)
        file.seek(0)
        self.header = bytearray(file.read(MIN_HEADER_BYTES))
        self.header += file.read(max(0, self["header_size"] - MIN_HEADER_BYTES))
        vlrs = self._iter_records(file, VLR_HEADER, len(self.header), self["vlr_count"])
        self.vlrs = [record.load_payload(file) for record in vlrs]
        self.padding = file.read(max(0, self["points_offset"] - file.tell()))
        self.evlrs = list(
            self._iter_records(file, EVLR_HEADER, self["evlrs_offset"], self["evlr_count"])
        )
        for record in self.evlrs:
            if record.key == EXTRA_BYTES_KEY:
                record.load_payload(file)

    def _has_field(self, name: str) -> bool:
        offset, code = FIELDS[name]
        min_version = {"waveforms_offset": 3, "evlrs_offset": 4, "evlr_count": 4}.get(name, 0)
        is_in_version = self.header[FIELDS["minor_version"][0]] >= min_version
        return is_in_version and offset + struct.calcsize(code) <= len(self.header)

    def __getitem__(self, name: str) -> int:
        offset, code = FIELDS[name]
        return self._has_field(name) and struct.unpack_from(f"<{code}", self.header, offset)[0]

    def __setitem__(self, name: str, value: int) -> None:
        offset, code = FIELDS[name]
        if self._has_field(name):
            struct.pack_into(f"<{code}", self.header, offset, value)

    def _iter_records(
        self, file: BinaryIO, header: struct.Struct, offset: int, count: int
    ) -> Iterator[Record]:
        for index in range(count):
            size = 0
            if (offset := offset + header.size) <= self.file_size:
                file.seek(offset - header.size)
                reserved, user_id, record_id, size, text = header.unpack(file.read(header.size))
            if offset + size > self.file_size:
                kind = "VLR" if header is VLR_HEADER else "EVLR"
                raise ValueError(f"it is truncated: {kind} {index + 1} of {count} is incomplete")
            yield Record(user_id, record_id, text, b"", reserved, offset, size)
            offset += size

    def encode_head(self) -> bytes:
        """Update the header's count of VLRs and offset of the points, and return all before them.

        Raises:
            ValueError: If a VLR is too large.
        """
        if any(len(record.payload) > MAX_VLR_BYTES for record in self.vlrs):
            raise ValueError(f"a VLR of the output would exceed {MAX_VLR_BYTES:,} bytes")
        body = b"".join(record.encode() for record in self.vlrs) + self.padding
        self["vlr_count"] = len(self.vlrs)
        self["points_offset"] = len(self.header) + len(body)
        return bytes(self.header) + body
