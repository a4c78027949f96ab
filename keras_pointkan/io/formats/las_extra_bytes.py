"""Adding extra dimensions to the points of a LAS file."""

import itertools
import struct

import numpy as np

from .las_layout import EXTRA_BYTES_KEY, Layout, Record

DESCRIPTOR = struct.Struct("<2xBB32s124x32s")  # data type, options, name, description
# The data types 1 to 10. The next twenty are arrays of two and of three of those.
DTYPES = tuple(map(np.dtype, ["u1", "i1", "<u2", "<i2", "<u4", "<i4", "<u8", "<i8", "<f4", "<f8"]))
# Per descriptor, whose options hold the count. laspy takes the higher bits for flags.
MAX_UNDOCUMENTED_BYTES = 7
DESCRIPTION = b"keras-pointkan"


def _get_size(data_type: int, options: int) -> int:
    if not data_type:
        return options
    array_length, index = divmod(data_type - 1, len(DTYPES))
    return (array_length + 1) * DTYPES[index].itemsize


def add_dimension(layout: Layout, standard_size: int, name: str, dtype: np.dtype) -> int:
    """Declare an extra dimension in `layout`, and return its byte offset within a point.

    A dimension that an earlier call added is reused. If another program's has the same name, the
    new one is `name` with the suffix `_2`, `_3` and so on.

    Args:
        layout: The file. Its point size and its Extra Bytes records, merged into one, are updated.
        standard_size: The size of a point without extra bytes.
        name: The name of the dimension.
        dtype: One of `DTYPES`.

    Raises:
        ValueError: If the records describe more bytes than a point has.
    """
    # Not all readers look for the record among the EVLRs.
    layout.vlrs += [record for record in layout.evlrs if record.key == EXTRA_BYTES_KEY]
    layout.evlrs = [record for record in layout.evlrs if record.key != EXTRA_BYTES_KEY]
    records = [record for record in layout.vlrs if record.key == EXTRA_BYTES_KEY]
    payload = b"".join(record.payload for record in records)
    existing = {}
    end = standard_size
    if not len(payload) % DESCRIPTOR.size:
        for data_type, options, stored_name, text in DESCRIPTOR.iter_unpack(payload):
            signature = data_type, options, text.rstrip(b"\0")
            existing[stored_name.partition(b"\0")[0].lower()] = end, signature
            end += _get_size(data_type, options)
    if len(payload) % DESCRIPTOR.size or end > layout["point_size"]:
        raise ValueError(
            f"its Extra Bytes record does not match its points, so {name} cannot be added"
        )

    signature = DTYPES.index(dtype) + 1, 0, DESCRIPTION
    for number in itertools.count(1):
        encoded_name = (name if number == 1 else f"{name}_{number}").encode()
        if encoded_name not in existing:
            break
        if existing[encoded_name][1] == signature:
            return existing[encoded_name][0]
    offset = layout["point_size"]
    for start in range(end, offset, MAX_UNDOCUMENTED_BYTES):
        size = min(offset - start, MAX_UNDOCUMENTED_BYTES)
        payload += DESCRIPTOR.pack(0, size, f"undocumented_{start}".encode(), b"")
    if not records:
        records = [Record(*EXTRA_BYTES_KEY, b"Extra Bytes Record")]
        layout.vlrs.append(records[0])
    records[0].payload = payload + DESCRIPTOR.pack(signature[0], 0, encoded_name, DESCRIPTION)
    layout.vlrs = [v for v in layout.vlrs if v.key != EXTRA_BYTES_KEY or v is records[0]]
    layout["point_size"] = offset + dtype.itemsize
    return offset
