"""The plots of the results page."""

from pathlib import Path

from keras_pointkan import zoo
from keras_pointkan.plots.canvas import create_figure

from .copies import COPIES, find_training_copy
from .experiments import ACCURACY, INSTANCE_MIOU, POINT_COUNT_PREFIX, SCORINGS, get_main_metrics
from .results import Results
from .runner import RATE_PREFIX, SPEEDS


def plot_dropped_points(results: Results, path: Path) -> None:
    """Plot each ModelNet40 preset's accuracy against the point count, to the image `path`."""
    with create_figure(path, 7, 4.2) as (figure, _):
        axes = figure.subplots()
        for name, scoring in SCORINGS.items():
            if not scoring.drops_points:
                continue
            rows = [r for r in results.get(name, []) if r.metric.startswith(POINT_COUNT_PREFIX)]
            counts = [int(row.metric.removeprefix(POINT_COUNT_PREFIX)) for row in rows]
            style = "s--" if scoring.copy == "aligned" else "o-"
            accuracies = [float(row.measured) for row in rows]
            (line,) = axes.plot(counts, accuracies, style, label=scoring.model)
            for count, row in zip(counts, rows, strict=True):
                if row.paper:
                    axes.plot(count, float(row.paper), "*", ms=13, color=line.get_color(), mec="k")
        axes.set(xlabel="points kept", ylabel="overall accuracy, %", xticks=range(128, 1025, 128))
        axes.set_title("ModelNet40. Solid: as modelled; dashed: aligned; stars: the paper's")
        axes.invert_xaxis()
        axes.grid(alpha=0.3)
        axes.legend()


def plot_accuracy_and_speed(results: Results, path: Path) -> None:
    """Plot each preset's score against its inference rate, to the image `path`."""
    rates = {r.metric.removeprefix(RATE_PREFIX): float(r.measured) for r in results.get(SPEEDS, [])}
    panels = {
        ("modelnet40", ACCURACY): "ModelNet40, overall accuracy, %",
        ("shapenet-part", INSTANCE_MIOU): "ShapeNet part, instance mIoU",
        ("shapenet-part", ACCURACY): "ShapeNet's categories, %",
    }
    with create_figure(path, 11, 3.8) as (figure, _):
        all_axes = figure.subplots(1, len(panels), width_ratios=(3, 2, 2))
        for axes, ((dataset, metric), title) in zip(all_axes, panels.items(), strict=True):
            for name, rate in rates.items():
                card = zoo.card(name)
                copy = find_training_copy(card)
                scores = get_main_metrics(card.scores)
                if COPIES[copy].dataset == dataset and metric in scores:
                    position = rate, 100 * scores[metric]
                    axes.plot(*position, "C1s" if copy == "aligned" else "C0o")
                    axes.annotate(name, position, (5, -3), textcoords="offset points", size=8)
            axes.set(xscale="log", xlabel="clouds per second", ylabel=title)
            axes.margins(0.2)
            axes.xaxis.set_major_formatter("{x:,.0f}")
            axes.xaxis.set_minor_formatter("")
            left, right = axes.get_xlim()
            axes.set_xlim(min(left, right / 12), right * 6)  # a margin for the labels
            axes.set_ylim(top=min(axes.get_ylim()[1], 100))
            axes.grid(alpha=0.3, which="both")
        all_axes[0].set_title("Circles: as modelled; squares: aligned", size=10)
