"""Summaries of what is read from files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .. import io
from ..progress import SILENT, Progress
from .inputs import ErrorHandler, Sources, collect_inputs


def inspect(
    sources: Sources,
    *,
    columns: Sequence[str] | str | None = None,
    on_error: ErrorHandler = None,
    progress: Progress = SILENT,
) -> list[dict[str, Any]]:
    """Summarize each file, without running a model.

    Args:
        sources, columns, on_error, progress: As for `predict`.

    Returns:
        For each valid file: `file`, `kind`, `count`, `faces`, `extent`, `channels`,
        `other_columns` and `skipped`.

    Raises:
        PointKANError: If a file is invalid and `on_error` is `None`.
    """

    def summarize(source: Path | np.ndarray) -> dict[str, Any]:
        if isinstance(source, np.ndarray) or source.suffix.lower() != io.LABELS_SUFFIX:
            return io.read(source, columns).summarize()
        counts = {"kind": "labels", "count": len(io.read_labels(source)), "faces": 0}
        return counts | {"extent": None, "channels": [], "other_columns": [], "skipped": 0}

    inputs = collect_inputs(sources, on_error, progress, (*io.SUFFIXES, io.LABELS_SUFFIX))
    return [
        {"file": inputs.get_display_name(index), **summary}
        for index, summary in inputs.map("Reading", summarize)
    ]
