"""Charts of scores and of training."""

import numpy as np

from ..tasks import Scores
from ..utils.errors import PointKANError
from ..utils.filesystem import PathLike
from .canvas import create_figure


def confusion_matrix(scores: Scores, path: PathLike) -> None:
    """Plot the confusion matrix, shaded by each cell's fraction of its true class.

    Args:
        scores: The result of `evaluate`.
        path: A PNG, SVG or PDF file to write.

    Raises:
        PointKANError: If `path` has another suffix.
    """
    counts = scores.confusion
    fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    side = min(3 + 0.22 * len(counts), 30)
    with create_figure(path, side + 1, side, scores.class_names) as (figure, names):
        axes = figure.subplots()
        image = axes.imshow(fractions, cmap="Blues", vmin=0, vmax=1)
        axes.set_xticks(range(len(names)), names, rotation=90, fontsize=8)
        axes.set_yticks(range(len(names)), names, fontsize=8)
        title = f"{scores.samples:,} {scores.split} shapes"
        if counts.max() > 999:  # too long for a cell, as counts of points are
            counts = (100 * fractions).round().astype(int)
            title += "; % of the true class"
        axes.set(xlabel="predicted", ylabel="true", title=title)
        for row, column in zip(*counts.nonzero(), strict=True):
            colour = "white" if fractions[row, column] > 0.5 else "black"
            axes.text(column, row, counts[row, column], ha="center", va="center", size=6, c=colour)
        figure.colorbar(image, shrink=0.6, label="fraction of the true class")


def plot_history(rows: list[dict[str, float]], path: PathLike) -> None:
    """Plot the loss and accuracies of `rows`, one per epoch, to `path`."""
    from matplotlib.ticker import MaxNLocator

    epochs = [row["epoch"] for row in rows]
    with create_figure(path, 9, 3.5) as (figure, _):
        loss_axes, score_axes = figure.subplots(1, 2)
        for key in rows[0]:
            if key == "loss" or key.endswith(("accuracy", "miou")):
                axes = loss_axes if key == "loss" else score_axes
                axes.plot(epochs, [row[key] for row in rows], ".-", label=key.replace("_", " "))
        for axes in (loss_axes, score_axes):
            axes.set_xlabel("epoch")
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
            axes.grid(alpha=0.3)
            axes.legend()


def plot_robustness(scores: Scores, path: PathLike) -> None:
    """Plot the main metric of `scores` under each corruption, beside its clean value, to `path`."""
    if not scores.robustness:
        raise PointKANError("These scores have no robustness results: set `robustness=True`.")
    (metric, clean), *_ = scores.metrics.items()
    kinds = list(dict.fromkeys(row["kind"] for row in scores.robustness))
    groups = [[row for row in scores.robustness if row["kind"] == kind] for kind in kinds]
    with create_figure(path, 16, 3.5) as (figure, _):
        panels = figure.subplots(1, len(kinds), sharey=True, width_ratios=list(map(len, groups)))
        for axes, kind, rows in zip(panels, kinds, groups, strict=True):
            bars = axes.bar(
                [str(row["level"]) for row in rows], [100 * row[metric] for row in rows]
            )
            axes.bar_label(bars, fmt="%.1f", size=8, label_type="center", color="white")
            axes.axhline(100 * clean, color="grey", linestyle="--")
            axes.set(xlabel=kind, ylim=(0, 100))
        panels[0].set_ylabel(f"{metric.replace('_', ' ').replace('miou', 'mIoU')}, %")
        figure.suptitle(f"{scores.samples:,} {scores.split} shapes; dashed: clean, {clean:.1%}")
