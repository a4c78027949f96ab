"""Time `pointkan segment` beside the forest, file to file: `python -m benchmarks.scene_speed DIR`.

Each measurement is a new process, so it includes the start-up. A child's peak memory starts at its
parent's, so this module imports no large package.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
from pathlib import Path

from . import ROOT
from .__main__ import describe_machine
from .commands import time_process
from .markdown import format_table, replace_sections

PAGE = ROOT / "docs/scenes.md"
SECTION = "scene-speed"
JOB = [sys.executable, "-m", "benchmarks.scene_jobs"]
SEGMENT = [sys.executable, "-m", "pointkan_cli", "segment"]
HEADER = ("tile", "points", "per m2", "seconds", "points/s", "peak GB")
FOREST_HEADER = ("forest: points/s", "forest: peak GB", "ratio")


def parse_arguments() -> argparse.Namespace:
    """Return the command's arguments."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path, help="has classified LAZ files in train/ and test/")
    parser.add_argument("--model", default="edge_kan_aerial", help="a preset or an absolute path")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each `segment` command")
    parser.add_argument(
        "--mosaic", type=int, default=3, help="also time N x N copies of the largest test tile"
    )
    parser.add_argument("--order", choices=("file", "random"), default="file", help="of the mosaic")
    parser.add_argument("--only-mosaic", action="store_true", help="skip the tiles and the forest")
    parser.add_argument("--options", default="", help="for `segment`, as in --options=--confidence")
    parser.add_argument("--machine", help="the name of the machine in the table's caption")
    parser.add_argument("--write", action="store_true", help="put the table in docs/scenes.md")
    return parser.parse_args()


def measure_tile(
    tile: Path, arguments: argparse.Namespace, forest: Path | None, directory: Path
) -> list[str]:
    """Return the row of the table for `tile`."""
    output = str(directory / f"output{tile.suffix}")
    command = [*SEGMENT, str(tile), "--model", arguments.model, "--out", output, "--json"]
    command = ["sh", "-c", 'exec "$@" > result.json', "sh", *command, *arguments.options.split()]
    runs = [time_process(command, directory) for _ in range(arguments.repeats)]
    summary = json.loads((directory / "result.json").read_text())
    count = summary["points"]
    seconds = statistics.median(duration for duration, _ in runs)
    row = [tile.stem, f"{count:,}", f"{summary['density']:.2g}", f"{seconds:.1f}"]
    row += [f"{round(count / seconds, -3):,.0f}", f"{max(peak for _, peak in runs):.2f}"]
    if forest:
        forest_command = [*JOB, "run_forest", str(forest), str(tile), output]
        forest_seconds, peak = time_process(forest_command, directory)
        row += [f"{round(count / forest_seconds, -3):,.0f}", f"{peak:.2f}"]
        row.append(f"{forest_seconds / seconds:.1f}x")
    print(" | ".join(row), file=sys.stderr)
    return row


def main() -> None:
    """Print the table, and with `--write`, store it."""
    arguments = parse_arguments()
    tiles = sorted((arguments.directory / "test").resolve().glob("*.laz"))
    if not tiles:
        sys.exit(f"{arguments.directory / 'test'} has no LAZ files.")
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.getenv("PYTHONPATH")]))
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        largest = max(tiles, key=_read_point_count)
        forest = None if arguments.only_mosaic else directory / "forest.pickle"
        if forest:
            training_directory = str((arguments.directory / "train").resolve())
            time_process([*JOB, "train_forest", training_directory, str(forest)], directory)
        else:
            tiles = []
        if (side := arguments.mosaic) > 1:
            tiles.append(directory / f"{largest.stem}, {side} x {side} copies.laz")
            job = ["write_mosaic", str(largest), str(tiles[-1]), str(side), arguments.order]
            time_process([*JOB, *job], directory)
        rows = [measure_tile(tile, arguments, forest, directory) for tile in tiles]
    header = HEADER + (FOREST_HEADER if forest else ())
    table = format_table(header, "l" + "r" * (len(header) - 1), rows)
    text = f"On {arguments.machine or describe_machine()}:\n\n{table}"
    print(text)
    if arguments.write:
        PAGE.write_text(replace_sections(PAGE.read_text("utf-8"), {SECTION: text}), "utf-8")


def _read_point_count(path: Path) -> int:
    with path.open("rb") as file:
        header = file.read(255)
    field = header[247:255] if header[25] >= 4 else header[107:111]  # by the minor version
    return int.from_bytes(field, "little")


if __name__ == "__main__":
    main()
