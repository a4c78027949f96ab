"""Results for files, with a line for each."""

import json
import math
import sys
from collections.abc import Callable
from typing import Any

Row = dict[str, Any]


def escape_control_characters(text: str) -> str:
    """Escape the characters of `text` that could break a line or control a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def _print_rows(rows: list[Row], as_json: bool, describe: Callable[[Row], list[str]]) -> None:
    for row in rows:
        if as_json:
            print(json.dumps(row))
            continue
        clauses = describe(row)
        if row["skipped"]:
            clauses.append(f"{row['skipped']:,} rows skipped")
        print(escape_control_characters(f"{row['file']}: {'; '.join(clauses)}"))


def _describe_answer(answer: str, row: Row) -> list[str]:
    """Return the clauses for `answer` with its uncertainty, and for the up axis."""
    if row["unsure"]:
        answer += f", unsure ({row['reason']})"
    if row["up_source"] == "unused":
        return [answer, "any axis up"]
    if tilt := round(math.degrees(math.acos(max(map(abs, row["up_vector"]))))):
        return [answer, f"{row['up']} up, tilted by {tilt} degrees"]
    return [answer, f"{row['up']} up{' (assumed)' if row['up_source'] == 'assumed' else ''}"]


def print_predictions(rows: list[Row], as_json: bool) -> None:
    """Print the JSON objects of `predict` as text, or as JSON lines."""

    def describe(row: Row) -> list[str]:
        best, *others = (f"{entry['label']} {entry['probability']:.1%}" for entry in row["top"])
        return _describe_answer(best, row) + ([f"then {', '.join(others)}"] if others else [])

    _print_rows(rows, as_json, describe)


def print_predictions_csv(rows: list[Row]) -> None:
    """Print the JSON objects of `predict` as CSV."""
    from keras_pointkan.io.writers import escape_formula, write_rows

    def make_cells(row: Row) -> list[Any]:
        best, *others = ((escape_formula(top["label"]), top["probability"]) for top in row["top"])
        details = [row["up"], row["up_source"], str(row["unsure"]).lower(), row["reason"]]
        runners_up = [cell for pair in others for cell in pair]
        return [escape_formula(row["file"]), *best, *details, *runners_up]

    ranks = range(2, len(rows[0]["top"]) + 1 if rows else 0)
    header = ["file", "label", "probability", "up", "up_source", "unsure", "reason"]
    header += [f"{name}_{rank}" for rank in ranks for name in ("label", "probability")]
    write_rows(sys.stdout, header, map(make_cells, rows))


def print_segmentations(rows: list[Row], as_json: bool) -> None:
    """Print the JSON objects of `segment` as text, or as JSON lines."""

    def describe(row: Row) -> list[str]:
        is_scene = "classes" in row
        counts = row["classes" if is_scene else "parts"].items()
        listing = ", ".join(f"{name}: {count:,}" for name, count in counts if count)
        if is_scene:
            clauses = _describe_answer(f"a scene of {row['density']:,g} points per m2", row)[:1]
        else:
            clauses = _describe_answer(row["category"], row)
        clauses.append(f"{row['points']:,} points ({listing})")
        action = "already finished" if row.get("resumed") else "wrote"
        return [*clauses, f"{action} {row['out']}"] if row["out"] else clauses

    _print_rows(rows, as_json, describe)


def print_summaries(rows: list[Row], as_json: bool) -> None:
    """Print the JSON objects of `inspect` as text, or as JSON lines."""

    def describe(row: Row) -> list[str]:
        if row["kind"] == "labels":
            return [f"{row['count']:,} labels"]
        counts = f"{row['count']:,} points"
        if row["kind"] == "mesh":
            counts = f"a mesh of {row['count']:,} vertices and {row['faces']:,} triangles"
        clauses = [counts, "extent " + " x ".join(f"{side:.6g}" for side in row["extent"])]
        columns = ", ".join(row["channels"] + row["other_columns"])
        return [*clauses, f"with {columns}"] if columns else clauses

    _print_rows(rows, as_json, describe)


def print_embedding_summary(result: Row, as_json: bool) -> None:
    """Print the `out`, `shapes` and `size` of `embed` as text, or as JSON."""
    text = "Wrote {shapes:,} vectors of size {size:,} to {out}".format(**result)
    print(json.dumps(result) if as_json else escape_control_characters(text))
