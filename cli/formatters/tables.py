"""Scores, exports and the catalogue, as tables or as one line of JSON."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

METRIC_NAMES = {
    "miou": "Mean IoU",
    "overall_accuracy": "Overall accuracy",
    "mean_class_accuracy": "Mean class accuracy",
    "calibration_error": "Calibration error",
    "precision_at_1": "Retrieval precision at 1",
    "precision_at_10": "Retrieval precision at 10",
    "mean_average_precision": "Retrieval mean average precision",
    "instance_miou": "Instance mIoU",
    "class_miou": "Class mIoU",
}
# The column headings of the scores by class, by the key of the score.
CLASS_HEADERS = {
    "accuracy": ["class", "shapes", "accuracy"],
    "miou": ["category", "shapes", "mIoU"],
    "iou": ["class", "points", "IoU"],
}


def _print_table(title: str | None, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print a table, with floats as percentages."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    rows = list(rows)
    table = Table(title=title, title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False)
    for column, name in enumerate(header):
        is_numeric = any(isinstance(row[column], int | float) for row in rows)
        table.add_column(name, justify="right" if is_numeric else "left", overflow="fold")
    formats = {float: ".1%", int: ","}
    for row in rows:
        table.add_row(*(format(cell, formats.get(type(cell), "")) for cell in row))
    width = None if sys.stdout.isatty() else 200
    Console(markup=False, highlight=False, emoji=False, width=width).print(table)


def print_scores(result: dict[str, Any], as_json: bool) -> None:
    """Print `result`, the JSON object of an evaluation."""
    if as_json:
        print(json.dumps(result))
        return
    rows = result["by_class"]
    header = CLASS_HEADERS[list(rows[0])[-1]]
    _print_table(None, header, (list(row.values()) for row in rows))
    if "robustness" in result:
        keys = [key for key in METRIC_NAMES if key in result["robustness"][0]]
        _print_table(
            None,
            ["corruption", "level", *(METRIC_NAMES[key] for key in keys)],
            ([row["kind"], str(row["level"]), *map(row.get, keys)] for row in result["robustness"]),
        )
    if absent := result.get("absent_classes"):
        print(f"Absent from the {result['split']} split, and not in the mean: {', '.join(absent)}")
    print(f"{result['split'].capitalize()} {header[1]}: {result['samples']:,}")
    for key, name in METRIC_NAMES.items():
        if key in result:
            print(f"{name}: {result[key]:.2%}")


def print_export(result: dict[str, Any], as_json: bool) -> None:
    """Print `result`, the fields of an `Export`."""
    text = "Exported {format} to {path}. Largest difference from the model: {difference:.1g}"
    if result["points"]:
        text += "\nIt takes any batch size, but the points per cloud are fixed at {points:,}."
    print(json.dumps(result) if as_json else text.format(**result))


def print_catalog(result: dict[str, list[dict[str, Any]]], as_json: bool) -> None:
    """Print `result`, the return value of `catalog`."""
    if as_json:
        print(json.dumps(result))
        return

    def format_score(scores: dict[str, Any]) -> str:
        key = next(key for key in METRIC_NAMES if key in scores)
        return f"{scores[key]:.1%} {METRIC_NAMES[key][0].lower()}{METRIC_NAMES[key][1:]}"

    _print_table(
        "Presets",
        ["name", "architecture", "dataset", "parameters", "score"],
        (
            [
                row["name"],
                row["architecture"],
                row["dataset"],
                row["parameters"],
                format_score(row["scores"]) + (", distilled" if row["teacher"] else ""),
            ]
            for row in result["presets"]
        ),
    )
    _print_table(
        "Architectures",
        ["name", "task", "settings, with their defaults"],
        (
            [row["name"], task, " ".join(f"{k}={_format_setting(v)}" for k, v in settings.items())]
            for row in result["architectures"]
            for task, settings in row["settings"].items()
        ),
    )
    columns = ["name", "task", "description"]
    _print_table("Datasets", columns, ([row[key] for key in columns] for row in result["datasets"]))


def _format_setting(value: Any) -> str:
    return ",".join(map(str, value)) or "none" if isinstance(value, list) else str(value).lower()
