"""Scoring a scene model on tiles, chunk by chunk, into one confusion matrix."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from .. import scenes
from ..inference import Predictor
from ..progress import SILENT, Progress
from ..scenes import directory
from ..scenes.classes import ClassMap, get_class_map
from ..scenes.store import Tile
from ..tasks import SEMANTIC, Scores
from ..tasks.scores import compute_confusion
from ..transforms.batch import IGNORED_LABEL
from ..utils.errors import PointKANError

MAX_CHUNK_POINTS = 300_000  # without the halo


def check_scorable(tiles: Sequence[Tile], classes: ClassMap, progress: Progress = SILENT) -> None:
    """Note the class codes of `tiles` that `classes` lacks.

    Raises:
        PointKANError: If that is every code.
    """
    codes = {code for tile in tiles for code in tile.code_counts}
    unknown = sorted(codes - set(classes.indices))
    if len(unknown) == len(codes):
        raise PointKANError(
            f"No point can be scored in {tiles[0].path} or the rest of its split: they have the "
            f"class codes {unknown}, and the model has {sorted(classes.indices)}."
        )
    if unknown:
        progress.note(f"Class codes that are not scored, since the model lacks them: {unknown}")


def score_tiles(predictor: Predictor, tiles: Sequence[Tile], progress: Progress = SILENT) -> Scores:
    """Return the metrics of `predictor` on the points of `tiles` that have one of its classes."""
    card = predictor.card
    classes = get_class_map(card)
    confusion = np.zeros((card.num_classes, card.num_classes), int)
    progress.start("Scoring", sum(tile.point_count for tile in tiles), "points")
    for chunk in (chunk for tile in tiles for chunk in tile.iter_chunks(MAX_CHUNK_POINTS)):
        points = chunk.read()
        labels = classes.encode(points["code"])
        if len(rows := np.flatnonzero(labels != IGNORED_LABEL)):
            points = np.concatenate([points, chunk.read_context(scenes.get_halo(card))])
            probabilities = scenes.compute_probabilities(
                lambda inputs: predictor.run_batch(inputs).probabilities,
                card,
                points["xyz"],
                points["returns"],
                pad=predictor.pads_batches,
            )
            predicted = probabilities[rows].argmax(axis=1)
            confusion += compute_confusion(labels[rows], predicted, card.num_classes)
        progress.advance(chunk.point_count)
    progress.stop()
    return SEMANTIC.score_confusion(confusion, classes.names)


def evaluate_tiles(
    predictor: Predictor, root: Path, units: str | None, columns: str | None, progress: Progress
) -> Scores:
    """Score the test split of `root`, or else its validation split, or else all its tiles.

    Files and blocks that the model was trained on are left out.

    Raises:
        PointKANError: If a tile is invalid, or no point is left to score.
    """
    classes = get_class_map(predictor.card)
    paths = directory.find_tiles(root)
    split = next(name for name in ("test", "val", "train") if name in paths)
    candidates = directory.load_tiles(paths[split], units, columns, progress)
    tiles = directory.remove_leaked(candidates, predictor.card.trained_digests, progress)
    check_scorable(tiles, classes, progress)
    return dataclasses.replace(
        score_tiles(predictor, tiles, progress),
        split="validation" if split == "val" else "test",
        excluded_files=len(candidates) - len(tiles),
    )
