"""Segmenting a set of tiles: skipping the finished ones, and running the rest here or elsewhere."""

import concurrent.futures
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...io.scene import is_las
from ...io.units import parse_units
from ...utils.errors import PointKANError
from ...utils.filesystem import PathLike
from ...zoo import registry
from ..inputs import NAME_PLACEHOLDER, InputSet, check_absent, make_output_pattern
from ..label_output import SUFFIXES
from ..loading import Model, Runtime
from ..onnx_predictor import OnnxPredictor
from ..predictor import Predictor
from ..results import SceneSegmentation
from . import records
from .job import TileJob, TileResult, run_job
from .segmenter import SceneSegmenter
from .source import ReadOptions

Outcomes = Iterator[tuple[int, TileResult | PointKANError]]


def segment_tiles(
    inputs: InputSet,
    predictor: Predictor,
    *,
    out: PathLike | None,
    overwrite: bool,
    read_options: ReadOptions,
    up_source: str,
    confidence: bool,
    keep_labels: bool | None,
    threads: int | None,
    executor: concurrent.futures.Executor | None,
) -> list[SceneSegmentation]:
    """Return the result of each valid tile of `inputs`, in order. See `segment` for the rest."""
    names = SceneSegmenter(predictor).names
    scales = parse_units(read_options.units)
    pattern = make_output_pattern(out, SUFFIXES) if out else None
    settings = None
    if pattern and NAME_PLACEHOLDER in str(pattern):
        _remove_own_outputs(inputs, pattern)
        columns = read_options.columns
        settings = {
            "model": _identify_model(predictor),
            "units": None if scales is None else scales.tolist(),
            "columns": columns if isinstance(columns, str | None) else ",".join(columns),
            "up": read_options.up.as_json(),
            "confidence": confidence,
        }
    outputs = _resolve_outputs(inputs, out)
    results = _find_finished(inputs, outputs, settings, overwrite) if settings else {}
    finished = set(results)
    if keep_labels is None:
        keep_labels = not out or len(inputs) == 1
    model, runtime = _get_portable_model(predictor) if executor else (predictor, "auto")
    jobs = {
        index: TileJob(
            source.absolute() if executor and isinstance(source, Path) else source,
            inputs.names[index].name,
            outputs[index].absolute() if outputs else None,
            settings,
            model,
            runtime,
            read_options,
            confidence,
            keep_labels,
            threads or (1 if executor else None),
        )
        for index, source in enumerate(inputs.sources)
        if index not in finished
    }
    notes = set()
    for index, outcome in _submit(jobs, inputs, executor) if executor else _run(jobs, inputs):
        if isinstance(outcome, PointKANError):
            inputs.report_error(outcome)
            continue
        results[index] = outcome
        if outcome.note and outcome.note not in notes:
            notes.add(outcome.note)
            inputs.progress.note(outcome.note)
    return [
        SceneSegmentation(
            file=inputs.get_display_name(index),
            category="scene",
            labels=result.labels.values if result.labels else None,
            names=names,
            up=read_options.up.axis,
            up_vector=read_options.up.as_json(),
            up_source=up_source,
            unsure=bool(result.summary["reason"]),
            reason=result.summary["reason"],
            skipped=result.summary["skipped"],
            out=str(outputs[index]) if outputs else None,
            confidence=result.labels.confidence if result.labels else None,
            classes=dict(zip(names.values(), result.summary["counts"], strict=True)),
            density=result.summary["density"],
            resumed=index in finished,
        )
        for index, result in sorted(results.items())
    ]


def _resolve_outputs(inputs: InputSet, out: PathLike | None) -> list[Path]:
    """In a directory, a LAS or LAZ file keeps its format, and any other input becomes PLY."""
    if not out:
        return []
    suffixes = [Path(str(s)).suffix if is_las(s) else SUFFIXES[0] for s in inputs.sources]
    return inputs.resolve_output_paths(out, SUFFIXES, True, suffixes)


def _remove_own_outputs(inputs: InputSet, pattern: Path) -> None:
    """Drop an earlier call's outputs from `inputs`, which has them if `out` is below an input."""
    prefix, _, suffix = os.path.realpath(pattern.with_suffix("")).partition(NAME_PLACEHOLDER)

    def is_output(source: object) -> bool:
        if not isinstance(source, Path) or not records.get_record_path(source).exists():
            return False
        stem = os.path.realpath(source.with_suffix(""))
        return stem.startswith(prefix) and stem.endswith(suffix.rpartition(NAME_PLACEHOLDER)[2])

    if kept := [index for index, source in enumerate(inputs.sources) if not is_output(source)]:
        inputs.sources = [inputs.sources[index] for index in kept]
        inputs.names = [inputs.names[index] for index in kept]


def _identify_model(predictor: Predictor) -> str:
    """Return a digest of the model's file. A model in memory may change, so it matches no other."""
    if predictor.path:
        return records.compute_digest(predictor.path)
    return os.urandom(32).hex()


def _find_finished(
    inputs: InputSet, outputs: list[Path], settings: dict[str, Any], overwrite: bool
) -> dict[int, TileResult]:
    """Return the results of the finished tiles. Raise if another output exists, unless allowed."""
    finished = {
        index: TileResult(summary)
        for index, (source, output) in enumerate(zip(inputs.sources, outputs, strict=True))
        if isinstance(source, Path) and (summary := records.find_summary(source, output, settings))
    }
    if not overwrite:
        check_absent(
            [output for index, output in enumerate(outputs) if index not in finished],
            " It is not the finished result of this input, model and options.",
        )
    if finished:
        inputs.progress.note(
            f"Resuming: {len(finished):,} of {len(inputs):,} tiles are already finished."
        )
    return finished


def _get_portable_model(predictor: Predictor) -> tuple[Model, Runtime]:
    """Return what a worker loads: a preset's name, a path, or else `predictor` itself."""
    if not predictor.path:
        return predictor, "auto"
    runtime: Runtime = "auto" if isinstance(predictor, OnnxPredictor) else "keras"
    presets = {path.parent.resolve(): name for name, path in registry.list_presets().items()}
    return presets.get(predictor.path.parent.resolve(), predictor.path), runtime


def _run(jobs: dict[int, TileJob], inputs: InputSet) -> Outcomes:
    for index, job in jobs.items():
        title = f"Tile {index + 1:,} of {len(inputs):,}. " if len(inputs) > 1 else ""
        try:
            yield index, run_job(job, title, inputs.progress)
        except PointKANError as error:
            inputs.progress.stop()
            yield index, error


def _submit(
    jobs: dict[int, TileJob], inputs: InputSet, executor: concurrent.futures.Executor
) -> Outcomes:
    """Yield the outcomes as they complete. The jobs that have not started are cancelled on exit."""
    futures = {}
    try:
        for index, job in jobs.items():
            futures[executor.submit(run_job, job)] = index
        inputs.progress.start("Segmenting", len(inputs), "files", len(inputs) - len(jobs))
        for future in concurrent.futures.as_completed(futures):
            error = future.exception()
            yield futures[future], error if isinstance(error, PointKANError) else future.result()
            inputs.progress.advance(1)
    finally:
        inputs.progress.stop()
        for future in futures:
            future.cancel()
