"""Writing raw LAS points, with or without LASzip compression."""

import contextlib
from collections.abc import Callable, Iterator
from typing import BinaryIO, NamedTuple

import laspy
import lazrs
import numpy as np

from .las_layout import Layout, Record
from .laz import ITEM, ITEMS_OFFSET

LASZIP_KEY = (b"laszip encoded", 22204)
COMPRESSED_FLAG = 0x80
WAVE_PACKET_ITEM = 9
LAYERED_WAVE_PACKET_FORMATS = (9, 10)
SCANNER_CHANNEL_MASK = 0x30


class Chunk(NamedTuple):
    """Points that are compressed together: their position and size in bytes, and their number."""

    offset: int
    size: int
    point_count: int


def _find_parameters(layout: Layout) -> lazrs.LazVlr | None:
    payloads = [record.payload for record in layout.vlrs if record.key == LASZIP_KEY]
    is_compressed = payloads and layout["point_format"] & COMPRESSED_FLAG
    return lazrs.LazVlr(payloads[0]) if is_compressed else None


def read_chunks(file: BinaryIO, layout: Layout) -> list[Chunk]:
    """Return the non-empty chunks of `file`, or an empty list unless they vary in size."""
    parameters = _find_parameters(layout)
    if not parameters or not parameters.uses_variable_size_chunks():
        return []
    offset = file.seek(layout["points_offset"]) + 8  # after the offset of the chunk table
    chunks = []
    for point_count, size in lazrs.read_chunk_table(file, parameters):
        if point_count:
            chunks.append(Chunk(offset, size, point_count))
        offset += size
    return chunks


def set_compression(
    layout: Layout, point_format: laspy.PointFormat, is_compressed: bool, has_variable_chunks: bool
) -> None:
    """Set the compression flag of `layout`, and replace, add or remove its LASzip record."""
    layout["point_format"] = point_format.id | (COMPRESSED_FLAG if is_compressed else 0)
    if not is_compressed:
        layout.vlrs = [record for record in layout.vlrs if record.key != LASZIP_KEY]
        return
    if not (record := next((vlr for vlr in layout.vlrs if vlr.key == LASZIP_KEY), None)):
        layout.vlrs.append(record := Record(*LASZIP_KEY, b"http://laszip.org"))
    extra_size = layout["point_size"] - point_format.num_standard_bytes
    parameters = lazrs.LazVlr.new_for_compression(point_format.id, extra_size, has_variable_chunks)
    payload = bytes(parameters.record_data())
    # lazrs declares version 2 for the wave packets of formats 4 and 5, which LASzip refuses.
    items = ITEM.iter_unpack(payload[ITEMS_OFFSET:])
    record.payload = payload[:ITEMS_OFFSET] + b"".join(
        ITEM.pack(kind, size, 1 if kind == WAVE_PACKET_ITEM else version)
        for kind, size, version in items
    )


def check_channels(point_format: int, points: np.ndarray, channels: set[int]) -> None:
    """Add the scanner channels of the raw `points` `(count, bytes)` to `channels`.

    Raises:
        ValueError: If the points have wave packets of several channels, which lazrs corrupts.
    """
    if point_format in LAYERED_WAVE_PACKET_FORMATS:
        channels.update(np.unique(points[:, 15] & SCANNER_CHANNEL_MASK).tolist())
    if len(channels) > 1:
        raise ValueError(
            "it has wave packets of several scanner channels, which the LAZ compressor would "
            "corrupt. Write a .las file"
        )


@contextlib.contextmanager
def open_point_writer(
    file: BinaryIO, layout: Layout
) -> Iterator[Callable[[list[np.ndarray]], None]]:
    """Yield a function that appends flat uint8 arrays of points to `file`, as `layout` declares.

    If the chunks vary in size, each array becomes one. Compression uses all cores.
    """
    if not (parameters := _find_parameters(layout)):
        yield lambda arrays: file.writelines(array.data for array in arrays)
        return
    compressor = lazrs.ParLasZipCompressor(file, parameters)

    def write_fixed_chunks(arrays: list[np.ndarray]) -> None:
        for array in arrays:
            compressor.compress_many(array)

    try:
        is_variable = parameters.uses_variable_size_chunks()
        yield compressor.compress_chunks if is_variable else write_fixed_chunks
        compressor.done()
    except lazrs.LazrsError as error:
        if "IoError" not in str(error):
            raise
        raise OSError(f"writing failed, as on a full disk ({error})") from None
