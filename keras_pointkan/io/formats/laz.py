"""Checks of a LAZ file's compression parameters.

The Rust decoder trusts them: an invalid value makes it panic, which prints to standard error, or
request so much memory that the process aborts.
"""

import io
import struct
from pathlib import Path

import laspy
import lazrs

POINTWISE_COMPRESSOR = 1  # LASzip 1: one stream, without chunks
LAYERED_COMPRESSOR = 3
CHUNK_SIZE_OFFSET = 12  # in the LASzip record
ITEMS_OFFSET = 34
ITEM = struct.Struct("<3H")  # type, size, version
# The layers of each LAS 1.4 item type: point, RGB, RGB with NIR, wave packet. Extra bytes have one
# layer per byte.
LAYER_COUNTS = {10: 9, 11: 1, 12: 2, 13: 1}
MAX_PARALLEL_CHUNK_SIZE = 1_000_000  # the parallel decoder allocates whole chunks


def select_backend(path: Path, header: laspy.LasHeader) -> laspy.LazBackend:
    """Validate the LASzip record and the chunk table, and choose a decoder for them.

    Args:
        path: The LAZ file.
        header: Its header. The record of a file without chunks is modified in place.

    Returns:
        The parallel decoder, or else the sequential one.

    Raises:
        ValueError: If the record or the chunk table is corrupt.
        lazrs.LazrsError: If the decoder cannot parse the record.
    """
    records = header.vlrs.get("LasZipVlr")
    if not records:
        raise ValueError("it is truncated or corrupt: it is compressed, but has no LASzip record")
    data = bytearray(records[0].record_data)
    record = lazrs.LazVlr(bytes(data))
    if record.item_size() != header.point_format.size:
        raise ValueError("it is corrupt: its LASzip record does not match its point format")
    (compressor,) = struct.unpack_from("<H", data)
    if compressor == POINTWISE_COMPRESSOR:
        # The chunk size is unused, but the decoder panics if it marks variable-size chunks.
        struct.pack_into("<I", data, CHUNK_SIZE_OFFSET, header.point_count)
        records[0].record_data = bytes(data)
        return laspy.LazBackend.Lazrs
    with path.open("rb") as file:
        table = _read_chunk_table(file, header, record)
        if table and compressor == LAYERED_COMPRESSOR:
            _check_layer_sizes(file, header, bytes(data), [size for _, size in table])
    if table is None and record.uses_variable_size_chunks():
        raise ValueError("it is truncated: its chunk table is missing")
    if table is None or max(points for points, _ in table) > MAX_PARALLEL_CHUNK_SIZE:
        return laspy.LazBackend.Lazrs
    return laspy.LazBackend.LazrsParallel


def _check_layer_sizes(
    file: io.BufferedReader, header: laspy.LasHeader, record_data: bytes, chunk_sizes: list[int]
) -> None:
    """Check the sizes that follow each chunk's uncompressed first point and its point count."""
    items = ITEM.iter_unpack(record_data[ITEMS_OFFSET:])
    sizes = struct.Struct(f"<{sum(LAYER_COUNTS.get(kind, size) for kind, size, _ in items)}I")
    start = header.offset_to_point_data + 8  # after the offset of the chunk table
    for chunk_size in filter(None, chunk_sizes):
        file.seek(start + header.point_format.size + 4)
        if chunk_size > sizes.size and sum(sizes.unpack(file.read(sizes.size))) > chunk_size:
            raise ValueError(f"it is corrupt: the chunk at byte {start:,} has invalid layer sizes")
        start += chunk_size


def _read_chunk_table(
    file: io.BufferedReader, header: laspy.LasHeader, record: lazrs.LazVlr
) -> list[tuple[int, int]] | None:
    """Return the points and bytes of each chunk, or `None` if the file has no table."""
    file_size = file.seek(0, io.SEEK_END)
    start = file.seek(header.offset_to_point_data)
    offset = int.from_bytes(file.read(8), "little", signed=True)
    if offset <= start:  # a writer that cannot seek stores the offset at the end
        file.seek(-8, io.SEEK_END)
        offset = int.from_bytes(file.read(8), "little", signed=True)
    if not start < offset <= file_size - 8:
        return None
    file.seek(offset + 4)  # after the table's version
    chunk_count = int.from_bytes(file.read(4), "little")
    if 0 < chunk_count <= (offset - start) // record.item_size() + 1:
        file.seek(start)
        table = lazrs.read_chunk_table(file, record)
        point_counts, byte_counts = zip(*table, strict=True)
        if sum(byte_counts) <= file_size and sum(point_counts) >= header.point_count:
            return table
    raise ValueError("it is truncated or corrupt: its chunk table does not match its points")
