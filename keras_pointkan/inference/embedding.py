"""An embedding vector for each file, for search and clustering."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..io.writers import escape_formula, write_rows
from ..progress import SILENT, Progress
from ..tasks import CLASSIFICATION
from ..transforms.up import Up
from ..utils.errors import PointKANError
from ..utils.filesystem import PathLike, atomic_write
from ..zoo.registry import DEFAULT_CLASSIFIER
from .classification import classify_inputs
from .features import normalize_features
from .inputs import ErrorHandler, Sources, collect_inputs
from .loading import Model, load_predictor
from .predictor import reject_scene_model
from .uncertainty import REASON_SURVEY_TILE

SUFFIXES = (".npz", ".csv")


@dataclasses.dataclass(frozen=True)
class Embeddings:
    """The embeddings of several files.

    Attributes:
        files: The name of each file.
        vectors: `(files, size)`, of unit length, so that a dot product is a cosine similarity.
    """

    files: list[str]
    vectors: np.ndarray


def embed(
    sources: Sources,
    model: Model = DEFAULT_CLASSIFIER,
    *,
    out: PathLike | None = None,
    up: Up = "auto",
    columns: Sequence[str] | str | None = None,
    on_error: ErrorHandler = None,
    progress: Progress = SILENT,
) -> Embeddings:
    """Compute the input of a classifier's last layer for each file.

    Args:
        sources, model, up, columns, on_error, progress: As for `predict`.
        out: An `.npz` or `.csv` file to write.

    Returns:
        The `Embeddings` of the valid files, in order.

    Raises:
        PointKANError: As for `predict`, and if no file is valid.
    """
    predictor = load_predictor(model)
    reject_scene_model(predictor.card, "embed")
    predictor.card.require_task(CLASSIFICATION, "embed")
    inputs = collect_inputs(sources, on_error, progress)
    path = Path(out).expanduser() if out else None
    if path:
        if path.suffix.lower() not in SUFFIXES:
            raise PointKANError(f"`out` must end in {' or '.join(SUFFIXES)}. Received: {path}.")
        inputs.check_output_paths([path])
    files = []
    vectors = []
    for classified in classify_inputs(predictor, inputs, up, columns, "Embedding"):
        files.append(inputs.get_display_name(classified.input_index))
        if classified.result.uncertainty_reason == REASON_SURVEY_TILE:
            progress.note(f"{files[-1]!r} is {REASON_SURVEY_TILE}.")
        vectors.append(normalize_features(classified.result.features))
    if not files:
        raise PointKANError("No file could be read, so there is nothing to embed.")
    embeddings = Embeddings(files, np.stack(vectors))
    if path:
        _write_embeddings(path, embeddings.files, embeddings.vectors)
    return embeddings


def _write_embeddings(path: Path, files: list[str], vectors: np.ndarray) -> None:
    with atomic_write(path) as temporary_path:
        if path.suffix.lower() == ".npz":
            with temporary_path.open("wb") as archive:
                np.savez(archive, files=files, vectors=vectors)
            return
        header = ["file", *(f"v{index}" for index in range(vectors.shape[1]))]
        rows = ([escape_formula(name), *row] for name, row in zip(files, vectors, strict=True))
        with temporary_path.open(
            "w", encoding="utf-8", errors="surrogateescape", newline=""
        ) as file:
            write_rows(file, header, rows)
