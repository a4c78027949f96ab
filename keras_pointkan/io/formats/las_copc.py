"""The octree of a Cloud Optimized Point Cloud (COPC), a LAZ file with one chunk per node."""

import dataclasses
import struct
from typing import BinaryIO

import numpy as np

from .las_layout import Layout, Record
from .laz_writing import Chunk, read_chunks

USER_ID = b"copc"
INFO_KEY = (USER_ID, 1)
HIERARCHY_KEY = (USER_ID, 1000)
ROOT_PAGE_OFFSET = 40  # in the info record
# `count` is -1 for a reference to another page, and 0 for a node without points.
ENTRY = np.dtype([("key", "<i4", 4), ("offset", "<i8"), ("size", "<i4"), ("count", "<i4")])


@dataclasses.dataclass
class Octree:
    """The records of a COPC file that hold byte offsets, and the chunks to which they refer."""

    info: Record
    hierarchy: Record
    entries: np.ndarray
    chunks: list[Chunk]

    def relocate(self, chunks: list[Chunk], hierarchy_offset: int) -> None:
        """Update both payloads for the recompressed `chunks` and a moved hierarchy record."""
        shift = hierarchy_offset - self.hierarchy.offset
        info = bytearray(self.info.payload)
        (root_offset,) = struct.unpack_from("<q", info, ROOT_PAGE_OFFSET)
        struct.pack_into("<q", info, ROOT_PAGE_OFFSET, root_offset + shift)
        self.info.payload = bytes(info)
        entries = self.entries.copy()
        entries["offset"][entries["count"] == -1] += shift
        is_node = entries["count"] > 0
        indices = np.searchsorted([old.offset for old in self.chunks], entries["offset"][is_node])
        entries["offset"][is_node] = [chunks[index].offset for index in indices]
        entries["size"][is_node] = [chunks[index].size for index in indices]
        self.hierarchy.payload = entries.tobytes()


def read_octree(file: BinaryIO, layout: Layout, point_count: int) -> Octree | None:
    """Return the octree of `file`, or `None` if it has none that matches its points."""
    info = next((record for record in layout.vlrs if record.key == INFO_KEY), None)
    hierarchy = next((record for record in layout.evlrs if record.key == HIERARCHY_KEY), None)
    if not info or not hierarchy or hierarchy.size % ENTRY.itemsize:
        return None
    entries = np.frombuffer(hierarchy.load_payload(file).payload, ENTRY)
    chunks = read_chunks(file, layout)
    is_valid = (
        len(info.payload) >= ROOT_PAGE_OFFSET + 8
        and sum(chunk.point_count for chunk in chunks) == point_count
        and np.isin(entries["offset"][entries["count"] > 0], [c.offset for c in chunks]).all()
    )
    return Octree(info, hierarchy, entries, chunks) if is_valid else None
