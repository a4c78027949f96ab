"""Copying a LAS or LAZ file with new classes, and with every other byte of its content."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

import laspy
import numpy as np

from .formats import las_copc, laz_writing
from .formats.las import open_reader
from .formats.las_extra_bytes import DESCRIPTION, add_dimension
from .formats.las_layout import EVLR_HEADER, Layout
from .point_cloud import PointLabels

BLOCK_BYTES = 24 << 20
FIRST_EXTENDED_FORMAT = 6
MAX_LEGACY_CLASS = 0x1F  # the other bits are the synthetic, key point and withheld flags
MAX_CLASS = 0xFF
LABEL_DIMENSION = "label"
CONFIDENCE_DIMENSION = "confidence"


class _PointEditor:
    """Writes `labels` into blocks of raw points. It adds its extra dimensions to `layout`."""

    def __init__(
        self, layout: Layout, point_format: laspy.PointFormat, labels: PointLabels
    ) -> None:
        self.labels = labels
        self.is_legacy = point_format.id < FIRST_EXTENDED_FORMAT
        self.max_class = MAX_LEGACY_CLASS if self.is_legacy else MAX_CLASS
        self.sets_classes = all(0 <= label <= self.max_class for label in labels.names)
        self.extras: list[tuple[int, np.dtype, np.ndarray]] = []
        for name, dtype, values in (
            (LABEL_DIMENSION, np.dtype("<i4"), None if self.sets_classes else labels.values),
            (CONFIDENCE_DIMENSION, np.dtype("<f4"), labels.confidence),
        ):
            if values is not None:
                offset = add_dimension(layout, point_format.num_standard_bytes, name, dtype)
                self.extras.append((offset, dtype, values))
        self.point_size = layout["point_size"]

    def edit(self, points: np.ndarray, rows: slice) -> np.ndarray:
        """Return the uint8 `points` `(count, bytes)`, which are `rows` of the file, labelled."""
        if points.shape[1] < self.point_size:
            points = np.pad(points, ((0, 0), (0, self.point_size - points.shape[1])))
        if self.sets_classes:
            values = self.labels.values[rows]
            field = points[:, 15 if self.is_legacy else 16]
            codes = values.astype(np.uint8)
            if self.is_legacy:
                codes |= field & (0xFF ^ MAX_LEGACY_CLASS)
            np.copyto(field, codes, where=values >= 0)
        for offset, dtype, values in self.extras:
            points[:, offset : offset + dtype.itemsize].view(dtype)[:, 0] = values[rows]
        return points


def copy_with_labels(
    source: Path,
    target: Path,
    labels: PointLabels,
    on_rows: Callable[[int], None],
    raw_points: BinaryIO | None = None,
) -> str | None:
    """Stream `source` to `target`, with `labels` as the classification.

    A skipped row keeps its class. If a label does not fit the classification field, all rows keep
    theirs, and the labels become the extra dimension `label`.

    Args:
        source: A LAS or LAZ file.
        target: The file to write, which is compressed if its suffix is `.laz`.
        labels: A label for each point of `source`.
        on_rows: Receives the number of points of each block that has been written.
        raw_points: A file with the uncompressed points of `source`, to read instead of them.

    Returns:
        A note for the user, if the labels did not fit, or an earlier confidence was kept.

    Raises:
        ValueError: If `source` is malformed, or has another number of points.
        OSError: If `target` cannot be written.
    """
    with open_reader(source) as reader, source.open("rb") as file, target.open("w+b") as output:
        header = reader.header
        if header.point_count != len(labels.values):
            raise ValueError("it changed while it was being labelled")
        layout = Layout(file)
        trailer_offset = _find_trailer(layout, header)
        is_compressed = target.suffix.lower() == ".laz"
        octree = las_copc.read_octree(file, layout, header.point_count) if is_compressed else None
        if not octree:  # its byte offsets would be wrong
            for records in (layout.vlrs, layout.evlrs):
                records[:] = [record for record in records if record.key[0] != las_copc.USER_ID]
        editor = _PointEditor(layout, header.point_format, labels)
        laz_writing.set_compression(layout, header.point_format, is_compressed, bool(octree))
        output.write(layout.encode_head())
        start = 0
        channels: set[int] = set()
        with laz_writing.open_point_writer(output, layout) as write_points:
            for counts in _plan_blocks(header.point_count, editor.point_size, octree):
                count = sum(counts)
                if raw_points:
                    raw_points.seek(start * header.point_format.size)
                    points = np.empty((count, header.point_format.size), np.uint8)
                    raw_points.readinto(points.data)  # type: ignore[attr-defined]
                else:
                    points = reader.read_points(count).array.view(np.uint8).reshape(count, -1)
                if is_compressed:
                    laz_writing.check_channels(header.point_format.id, points, channels)
                points = editor.edit(points, slice(start, start + count))
                ends = np.cumsum(counts) * editor.point_size
                write_points(np.split(points.ravel(), ends[:-1]))
                start += count
                on_rows(count)
        _copy_tail(file, output, layout, trailer_offset, octree)
        output.seek(0)
        output.write(layout.encode_head())
    if editor.sets_classes:
        if labels.confidence is None and _has_own_confidence(header.point_format):
            return (
                "An input has a confidence from an earlier run, which is copied unchanged and "
                "does not describe the new classes. To replace it, set `confidence=True`."
            )
        return None
    return (
        f"The classification of LAS point format {header.point_format.id} holds 0 to "
        f"{editor.max_class}, and the labels are {min(labels.names)} to {max(labels.names)}. "
        f"They are in the extra dimension '{LABEL_DIMENSION}', and the classification is unchanged."
    )


def _has_own_confidence(point_format: laspy.PointFormat) -> bool:
    return any(
        x.name.startswith(CONFIDENCE_DIMENSION) and x.description == DESCRIPTION.decode()
        for x in point_format.extra_dimensions
    )


def _plan_blocks(
    point_count: int, point_size: int, octree: las_copc.Octree | None
) -> Iterator[list[int]]:
    """Yield the point counts of the chunks of each block. Without `octree`, a block has one."""
    block_size = BLOCK_BYTES // point_size
    if not octree:
        for start in range(0, point_count, block_size):
            yield [min(block_size, point_count - start)]
        return
    counts = np.array([chunk.point_count for chunk in octree.chunks])
    for block in np.split(counts, np.flatnonzero(np.diff(counts.cumsum() // block_size)) + 1):
        yield block.tolist()


def _find_trailer(layout: Layout, header: laspy.LasHeader) -> int:
    """Return the offset of the bytes after the points and the EVLRs, such as 1.3's waveforms."""
    if layout.evlrs:
        return layout.evlrs[-1].offset + layout.evlrs[-1].size
    if not header.are_points_compressed:
        return layout["points_offset"] + header.point_count * layout["point_size"]
    has_waveforms = layout["points_offset"] < layout["waveforms_offset"] < layout.file_size
    return layout["waveforms_offset"] if has_waveforms else layout.file_size


def _copy_tail(
    file: BinaryIO,
    output: BinaryIO,
    layout: Layout,
    trailer_offset: int,
    octree: las_copc.Octree | None,
) -> None:
    """Append the EVLRs and the trailer of `file` to `output`, and update their offsets."""
    chunks = laz_writing.read_chunks(output, layout)
    end = output.seek(0, 2)
    if layout["evlr_count"]:
        layout["evlrs_offset"] = end if layout.evlrs else 0
        layout["evlr_count"] = len(layout.evlrs)
    waveforms_offset = layout["waveforms_offset"]

    def copy_range(start: int, stop: int) -> None:
        if start <= waveforms_offset < stop:
            layout["waveforms_offset"] = output.tell() + waveforms_offset - start
        file.seek(start)
        for offset in range(start, stop, BLOCK_BYTES):
            output.write(file.read(min(BLOCK_BYTES, stop - offset)))

    for record in layout.evlrs:
        if octree and record is octree.hierarchy:
            octree.relocate(chunks, output.tell() + EVLR_HEADER.size)
            output.write(record.encode(EVLR_HEADER))
        else:
            copy_range(record.offset - EVLR_HEADER.size, record.offset + record.size)
    copy_range(trailer_offset, layout.file_size)
