"""The work on one tile, from its file to its output, as a value that another process can run."""

import contextlib
import dataclasses
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from ... import plots
from ...io.point_cloud import PointLabels
from ...io.scene import is_las
from ...progress import SILENT, Progress
from ...utils.filesystem import atomic_write, find_writable_cache
from .. import uncertainty
from ..label_output import write_labels
from ..loading import Model, Runtime, load_predictor
from . import records
from .segmenter import SceneLabels, SceneSegmenter
from .source import ReadOptions, SceneSource
from .spool import POINT

SPOOLED_COPIES = 3  # of each point: as read, in its chunk, and in some halos


@dataclasses.dataclass(frozen=True)
class TileResult:
    """A tile's JSON-serializable `summary`, its `labels` if they were kept, and any `note`."""

    summary: dict[str, Any]
    labels: PointLabels | None = None
    note: str | None = None


@dataclasses.dataclass(frozen=True)
class TileJob:
    """The arguments of `segment` for one tile.

    Attributes:
        source: The file, the directory or the array.
        name: The title of a plot.
        output: The file to write, if any.
        settings: What decides the output besides `source`. If given, a record is stored.
        model, runtime: As for `load_predictor`.
        read_options: How to read `source`.
        confidence, keep_labels, threads: As for `segment`.
    """

    source: Path | np.ndarray
    name: str
    output: Path | None
    settings: dict[str, Any] | None
    model: Model
    runtime: Runtime
    read_options: ReadOptions
    confidence: bool
    keep_labels: bool
    threads: int | None


def run_job(job: TileJob, title: str = "", progress: Progress = SILENT) -> TileResult:
    """Label the tile of `job`, and write its output. `title` is the prefix of the jobs' titles.

    Raises:
        PointKANError: If the tile is invalid.
        OSError: If the output cannot be written.
    """
    segmenter = SceneSegmenter(load_predictor(job.model, job.runtime), job.threads)
    source = SceneSource(job.source, job.read_options)
    record: dict[str, Any] = {"settings": job.settings}
    path: Path | None
    with contextlib.ExitStack() as stack:
        # An output that cannot be written fails before the work, not after it.
        if job.output and job.settings and isinstance(job.source, Path):
            record["input"] = records.describe_file(job.source)
            path = stack.enter_context(records.write_with_record(job.output, record))
        else:
            path = job.output and stack.enter_context(atomic_write(job.output))
        byte_count = SPOOLED_COPIES * POINT.itemsize * source.row_count
        directory = path.parent if path else find_writable_cache("scenes", byte_count)
        directory.mkdir(parents=True, exist_ok=True)
        if path and is_las(path) and str(job.source).lower().endswith(".laz"):
            # Decompressing twice would cost a tenth of the total time.
            source.raw_copy = stack.enter_context(tempfile.TemporaryFile(dir=directory))
        result = segmenter.segment(source, directory, job.confidence, title, progress)
        summary = record["summary"] = _summarize(segmenter, result)
        note = None
        if path:
            progress.start(f"{title}Writing", source.row_count, "points")
            name = f"{job.name}, unsure" if summary["reason"] else job.name
            note = _write_output(path, name, source, result, progress)
            progress.stop()
    return TileResult(summary, result.labels if job.keep_labels else None, note)


def _summarize(segmenter: SceneSegmenter, result: SceneLabels) -> dict[str, Any]:
    density = result.survey.density
    point_count = sum(result.counts)
    return {
        "counts": result.counts,
        "density": float(f"{density:.3g}"),
        "reason": uncertainty.check_density(segmenter.predictor.card, density, point_count),
        "skipped": len(result.labels.values) - point_count,
    }


def _write_output(
    path: Path, title: str, source: SceneSource, result: SceneLabels, progress: Progress
) -> str | None:
    labels = result.labels
    if path.suffix.lower() in plots.SUFFIXES:
        blocks = ((block.xyz, labels.values[rows]) for rows, block in source.iter_blocks())
        sample = result.survey.sample
        plots.plot_scene(blocks, sample, result.survey.density, labels.names, title, path)
        return None
    palette = plots.get_class_colours(labels.names)
    return write_labels(
        path, source.source, source.cloud, labels, palette, "class", progress, source.raw_copy
    )
