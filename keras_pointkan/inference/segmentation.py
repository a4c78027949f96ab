"""Segmenting files, into parts or into the classes of a scene, and writing the results."""

import contextlib
from collections.abc import Sequence
from concurrent.futures import Executor
from pathlib import Path

import numpy as np

from .. import plots
from ..io.point_cloud import PointLabels
from ..io.units import Units
from ..progress import SILENT, Progress
from ..tasks import SEGMENTATION, SEMANTIC
from ..transforms.geometry import rotate_points
from ..transforms.sampling import PointSample
from ..transforms.up import Z_UP, Up, parse_up
from ..utils.errors import PointKANError, check_positive_int
from ..utils.filesystem import PathLike
from ..zoo.registry import DEFAULT_SCENE_MODEL, DEFAULT_SEGMENTER
from .inputs import ErrorHandler, InputSet, Sources, collect_inputs
from .label_output import SUFFIXES, write_labels
from .loading import Model, load_predictor
from .predictor import MAX_PASSES
from .preprocessing import read_sample
from .results import Segmentation
from .segmenter import PartSegmenter, SegmentationResult


def segment(
    sources: Sources,
    model: Model = DEFAULT_SEGMENTER,
    *,
    category: str | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    confidence: bool = False,
    up: Up = "auto",
    columns: Sequence[str] | str | None = None,
    units: Units = None,
    threads: int | None = None,
    executor: Executor | None = None,
    scheduler: str | None = None,
    keep_labels: bool | None = None,
    on_error: ErrorHandler = None,
    progress: Progress = SILENT,
) -> list[Segmentation]:
    """Label every point of each file with a part, or with a scene model, with a class.

    Args:
        sources, overwrite, up, columns, on_error, progress: As for `predict`. A scene has z up by
            default.
        model: A part or scene model; see `load_predictor`.
        category: The category of the objects, such as `"chair"`. By default, it is inferred.
        out: A LAS, LAZ or PLY file, a table or an image to write. For several files, a directory
            or a path with `{name}` in it, where a scene model skips the tiles that it has finished.
        confidence: Return and write the probability of each label too.
        units: For a scene: the unit of the coordinates, such as `"ft"`, or `"m,ft"` for a
            horizontal and a vertical one. By default, that of the CRS, or else metres.
        threads: For a scene: the number of chunks to label at once. By default two, which fit in
            1.5 GB, or one in each task of an executor.
        executor: For scenes: runs each tile as a task. Its workers must see the files, `out` and
            the model at the same paths.
        scheduler: For scenes: the address of a Dask scheduler to use as the executor.
        keep_labels: For scenes: whether the results hold `labels`, usually one byte per point. By
            default they do, unless several files are written.

    Returns:
        A `Segmentation`, or a `SceneSegmentation`, for each valid file, in order.

    Raises:
        PointKANError: As for `predict`, if the category is unknown or cannot be inferred, and if
            an argument is for the other kind of model.
    """
    predictor = load_predictor(model)
    if predictor.card.get_task() is not SEMANTIC:
        predictor.card.require_task(SEGMENTATION, "segment")
        options = {"units": units, "threads": threads, "executor": executor, "scheduler": scheduler}
        if given := [name for name, value in options.items() if value is not None]:
            raise PointKANError(
                f"`{given[0]}` needs a scene model such as {DEFAULT_SCENE_MODEL}, but this model "
                "labels the parts of one object."
            )
        inputs = collect_inputs(sources, on_error, progress)
        output_paths = inputs.resolve_output_paths(out, SUFFIXES, overwrite) if out else []
        segmenter = PartSegmenter(predictor, category, up, progress)
        return _segment_objects(inputs, segmenter, output_paths, columns, confidence)

    from .tiles import cluster, source, workflow

    if category is not None:
        raise PointKANError("`category` needs a part model, but this is a scene model.")
    if executor is not None and scheduler is not None:
        raise PointKANError("Give either `executor` or `scheduler`, not both.")
    direction = parse_up(up)
    inputs = collect_inputs(sources, on_error, progress, are_scenes=True)
    with contextlib.ExitStack() as stack:
        if scheduler is not None:
            executor = stack.enter_context(cluster.connect_executor(scheduler, progress))
        segmentations = workflow.segment_tiles(
            inputs,
            predictor,
            out=out,
            overwrite=overwrite,
            read_options=source.ReadOptions(units, columns, direction or Z_UP),
            up_source="given" if direction else "assumed",
            confidence=bool(confidence),
            keep_labels=keep_labels,
            threads=None if threads is None else check_positive_int("threads", threads),
            executor=executor,
        )
    return list(segmentations)


def _segment_objects(
    inputs: InputSet,
    segmenter: PartSegmenter,
    output_paths: list[Path],
    columns: Sequence[str] | str | None,
    confidence: bool,
) -> list[Segmentation]:
    card = segmenter.predictor.card
    segmentations = []
    for index, (cloud, sample) in inputs.map(
        "Segmenting", lambda source: read_sample(source, card, columns, MAX_PASSES)
    ):
        result = segmenter.segment(cloud, sample)
        labels = PointLabels(result.labels, result.names, result.confidence if confidence else None)
        path = output_paths[index] if output_paths else None
        if path and path.suffix.lower() in plots.SUFFIXES:
            _plot_result(path, inputs.names[index].name, sample, result)
        elif path:
            palette = plots.get_part_colours(len(result.names))
            try:
                note = write_labels(path, inputs.sources[index], cloud, labels, palette, "part")
            except PointKANError as error:
                inputs.report_error(error)
                continue
            if note:
                inputs.progress.note(note)
        segmentation = Segmentation(
            file=inputs.get_display_name(index),
            category=result.category,
            labels=result.labels,
            names=result.names,
            up=result.up.axis,
            up_vector=result.up.as_json(),
            up_source=result.up_source,
            unsure=bool(result.uncertainty_reason),
            reason=result.uncertainty_reason,
            skipped=cloud.skipped,
            out=str(path) if path else None,
            confidence=labels.confidence,
        )
        segmentations.append(segmentation)
    return segmentations


def _plot_result(path: Path, name: str, sample: PointSample, result: SegmentationResult) -> None:
    """Plot the sample, because a mesh may have too few vertices to show its shape."""
    xyz = rotate_points(sample.xyz, result.up.matrix, False)
    indices = np.searchsorted(list(result.names), result.sample_labels)
    title = f"{name}: {result.category}{', unsure' if result.uncertainty_reason else ''}"
    plots.plot_parts(xyz, indices, list(result.names.values()), title, path)
