"""The `evaluate` workflow."""

import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path

from .. import data
from ..data import ArrayDataset, arrays, splitting
from ..inference import Model, Predictor, load_predictor
from ..inference.orientation import UpEstimator
from ..inference.uncertainty import REASON_SIZE, check_size
from ..progress import SILENT, Progress
from ..tasks import CLASSIFICATION, Scores
from ..transforms import corruptions
from ..transforms.up import Z_UP, Up, parse_up
from ..utils.errors import PointKANError
from ..utils.filesystem import PathLike
from ..zoo.model_card import ModelCard
from . import splits
from .metrics import score_dataset, score_retrieval
from .scenes import evaluate_tiles


def evaluate(
    model: Model,
    dataset: PathLike | arrays.InMemoryData,
    data_dir: PathLike | None = None,
    *,
    points: int | None = None,
    robustness: bool = False,
    retrieval: bool = False,
    up: Up = "auto",
    columns: str | None = None,
    units: str | None = None,
    progress: Progress = SILENT,
) -> Scores:
    """Score a model on every shape of a test split, or a scene model on every labelled point.

    Args:
        model: See `load_predictor`.
        dataset: The name of a dataset, a directory of your own files, a dataset from `data.load`,
            or a pair `(points, labels)`. For a scene model: a tile, or a directory of tiles.
        data_dir: A local copy of the named dataset, in place of a download.
        points: The number of points per shape. By default, the model's own.
        robustness: Also score under dropped points, noise, outliers, rotation and simulated scans.
        retrieval: Also score a search for shapes of the same class by a classifier's embeddings.
        up, columns: For a directory, as for `predict`.
        units: For a scene model, as for `segment`.
        progress: Receives progress and notes.

    Returns:
        The `Scores`.

    Raises:
        PointKANError: If the model or the data is invalid, or their classes differ.
    """
    predictor = load_predictor(model)
    card = predictor.card
    direction = parse_up(up)
    if retrieval:
        card.require_task(CLASSIFICATION, "Retrieval")
    if card.get_task().is_scene:
        is_path = isinstance(dataset, str | os.PathLike)
        if not is_path or data_dir or points or robustness or direction not in (None, Z_UP):
            raise PointKANError(
                "A scene model is scored on a tile or a directory of tiles, with z up. `data_dir`, "
                "`points`, `robustness` and `up` do not apply."
            )
        return evaluate_tiles(predictor, Path(str(dataset)).expanduser(), units, columns, progress)
    if units:
        raise PointKANError(f"`units` is for a scene model, and this one is for {card.task}.")
    split = "test"
    is_same_data = None
    excluded_count = None
    if not isinstance(dataset, str | os.PathLike):
        if data_dir or columns or direction:
            raise PointKANError("`data_dir`, `up` and `columns` are not for in-memory data.")
        test_data = _convert_arrays(card, dataset, points)
    elif data.is_directory(dataset, data_dir):
        test_data, split, excluded_count = _load_directory(
            predictor, Path(dataset), points, up, columns, progress
        )
    elif direction or columns:
        raise PointKANError(f"`up` and `columns` are for a directory of your own, not {dataset}.")
    else:
        test_data = _load_named(card, str(dataset), data_dir, points, progress)
        if points in (None, card.points):
            is_same_data = _compare_fingerprint(card, str(dataset), test_data, progress)
    _note_sizes(card, test_data, progress)
    scores = score_dataset(predictor, test_data, progress)
    scores = dataclasses.replace(
        scores, split=split, same_data_as_card=is_same_data, excluded_files=excluded_count
    )
    if retrieval:
        metrics = scores.metrics | score_retrieval(predictor, test_data)
        scores = dataclasses.replace(scores, metrics=metrics)
    if robustness:
        rows = [
            {"kind": kind, "level": level}
            | score_dataset(predictor, corrupted, progress, f"{kind} {level}").metrics
            for kind, level, corrupted in _iter_corruptions(predictor, test_data, progress)
        ]
        scores = dataclasses.replace(scores, robustness=rows)
    return scores


def _convert_arrays(card: ModelCard, data: arrays.InMemoryData, points: int | None) -> ArrayDataset:
    if card.part_counts and not isinstance(data, ArrayDataset):
        raise PointKANError(
            "This segmenter needs each cloud's category, so `dataset` must be an ArrayDataset."
        )
    names = card.part_names[0] if card.part_names else card.class_names
    dataset = arrays.convert_dataset(data, names or list(map(str, range(card.num_classes))))
    recipe = card.get_recipe()
    if recipe and recipe.category and len(dataset.class_names) > 1:
        dataset = dataset.select_category(recipe.category)
    point_count = points or min(card.points or dataset.points.shape[1], dataset.points.shape[1])
    dataset = arrays.select_inputs(dataset, card.channels, point_count)
    dataset = card.get_task().select_targets(dataset)
    if isinstance(data, ArrayDataset):
        splits.check_classes(card, dataset, dataset.source or "the data")
    return dataset


def _load_named(
    card: ModelCard, name: str, data_dir: PathLike | None, points: int | None, progress: Progress
) -> ArrayDataset:
    if card.dataset_name != name:  # a classifier may have learned the categories of its parts
        splits.check_dataset_task(card, name)
    recipe = card.get_recipe()
    dataset = splits.load_split(
        name,
        "test",
        data_dir,
        task=card.get_task(),
        settings=card.settings,
        points=card.point_count if points is None else points,
        requires_all_points=points is not None,
        category=recipe.category if recipe else None,
        progress=progress,
    )
    splits.check_classes(card, dataset, name)
    return dataset


def _load_directory(
    predictor: Predictor,
    root: Path,
    points: int | None,
    up: Up,
    columns: str | None,
    progress: Progress,
) -> tuple[ArrayDataset, str, int]:
    """Return the files that the model was not trained on, with y up.

    The other results are the name of their split, and the number of files left out.
    """
    card = predictor.card
    if not card.class_names:
        raise PointKANError("The model's card has no class names to match the directories with.")
    estimator = UpEstimator(predictor, up, progress)
    spec = data.SamplingSpec(points or card.point_count, tuple(card.channels), card.ignores_size)
    directory = data.DirectoryDataset(root.expanduser(), spec.points, columns, progress)
    entries = candidates = splitting.select_evaluation_entries(directory)
    if digests := card.trained_digests:
        entries = splitting.remove_leaked(
            directory, entries, directory.find_duplicates(spec), digests
        )
    dataset = directory.load(
        entries, spec, card.class_names, card.part_names or (), estimator.direction
    )
    dataset = estimator.canonicalize(dataset, card.has_normals, progress)
    split = "validation" if entries[0].split == "val" else "test"
    return dataset, split, len(candidates) - len(entries)


def _note_sizes(card: ModelCard, dataset: ArrayDataset, progress: Progress) -> None:
    if count := sum(bool(check_size(card, cloud)) for cloud in dataset.points):
        progress.note(f"{count:,} of the {len(dataset):,} shapes are {REASON_SIZE}.")


def _compare_fingerprint(
    card: ModelCard, name: str, dataset: ArrayDataset, progress: Progress
) -> bool | None:
    if not (card.data and card.scores) or card.dataset_name != name:
        return None
    if card.scores.get("split") != "test":
        return None
    actual = dataset.compute_fingerprint()
    expected = card.data.get("scored_fingerprint")
    if actual != expected:
        progress.note(
            f"This copy of {name} (fingerprint {actual}) is not the one behind the score on the "
            f"model's card ({expected}), so the scores may differ."
        )
    return actual == expected


def _iter_corruptions(
    predictor: Predictor, dataset: ArrayDataset, progress: Progress
) -> Iterator[tuple[str, int | float | str, ArrayDataset]]:
    normals = predictor.card.has_normals
    yield from corruptions.iter_corruptions(dataset, normals)
    if predictor.card.has_outlier_exposure:
        estimator = UpEstimator(predictor, "auto", progress)
        rotated = corruptions.randomize_up_axis(dataset, normals)
        yield "up", "found", estimator.canonicalize(rotated, normals, progress)
        rotated = corruptions.randomize_rotation(dataset, normals)
        yield "up", "any", estimator.canonicalize(rotated, normals, progress)
