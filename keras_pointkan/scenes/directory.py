"""A user's tiles: finding them, reading them, and splitting them without leakage."""

import collections
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from .. import io
from ..data.layout import SPLIT_ALIASES, list_entries
from ..data.splitting import TEST_FRACTION
from ..io.scene import COORDINATES_FILE, is_las, iter_scene_blocks
from ..progress import Progress
from ..utils.errors import PointKANError
from ..utils.filesystem import PathLike
from .classes import UNCLASSIFIED
from .store import PointStore, Tile, write_tile

PROBE_FILE_COUNT = 4


def find_tiles(root: Path) -> dict[str, list[Path]]:
    """Return the tiles in `root`, or `root` itself if it is one, by the split that they are in.

    Tiles outside a `train`, `val` or `test` subdirectory are under `"train"` if all are.

    Raises:
        PointKANError: If there are none.
    """
    if not root.exists():
        raise PointKANError(f"A scene model needs a directory of tiles, and {root} does not exist.")
    files = [root] if root.is_file() else io.find_files(root)
    directories = {path.parent for path in files if path.name == COORDINATES_FILE}
    paths = sorted(directories | {path for path in files if path.parent not in directories})
    if not paths:
        raise PointKANError(f"{root} contains no files that end in {' '.join(io.SUFFIXES)}.")
    splits = collections.defaultdict(list)
    for path in paths:
        names = (SPLIT_ALIASES.get(name.lower()) for name in path.relative_to(root).parts)
        splits[next(filter(None, names), "")].append(path)
    unassigned = splits.pop("", [])
    if splits and (las_path := next(filter(is_las, unassigned), None)):  # others may be metadata
        raise PointKANError(
            f"{las_path} is not in a train, val or test directory, but other files are. "
            "Move it into one."
        )
    return dict(splits) or {"train": unassigned}


def is_tile_file(dataset: PathLike) -> bool:
    """Return whether `dataset` is a single point cloud file."""
    path = Path(dataset).expanduser()
    return path.suffix.lower() in io.SUFFIXES and path.is_file()


def holds_scenes(root: Path) -> bool:
    """Return whether the dataset `root` means the semantic task, unless another is requested.

    That is a single file, directories with `coord.npy`, or LAS files with classes that are not
    in subdirectories by category.
    """
    if root.is_file():
        return True
    entries = list_entries(root)
    if any(entry.path.name == COORDINATES_FILE for entry in entries):
        return True
    if not all(is_las(entry.path) and not entry.class_name for entry in entries):
        return False
    probes = entries[:: max(1, len(entries) // PROBE_FILE_COUNT)]
    blocks = (next(iter_scene_blocks(entry.path, "m")) for entry in probes)
    return any(
        block.classes is not None and (block.classes > UNCLASSIFIED).any() for block in blocks
    )


def load_tiles(
    paths: Sequence[Path], units: str | None, columns: str | None, progress: Progress
) -> list[Tile]:
    """Stream each file of `paths` into one store on disk. See `read_scene` for the arguments.

    Raises:
        PointKANError: If a file is invalid or has no classes.
    """
    store = PointStore()
    tiles = []
    progress.start("Reading", len(paths), "files")
    try:
        for path in paths:
            tiles.append(write_tile(store, path, iter_scene_blocks(path, units, columns)))
            progress.advance(1)
    finally:
        progress.stop()
    return tiles


def hold_out(tiles: list[Tile], fraction: float = TEST_FRACTION) -> tuple[list[Tile], list[Tile]]:
    """Return the remaining tiles, and `fraction` of the files or of a single file's blocks.

    The choice depends on the content and not on a seed. Copies of a file stay on one side, and
    where possible every class stays in the remaining tiles.

    Raises:
        PointKANError: If fewer than two files or blocks have labelled points.
    """
    is_single_file = len({tile.digest for tile in tiles if tile.code_counts}) == 1
    whole = next((tile for tile in tiles if tile.code_counts), tiles[0])
    units = whole.split_blocks() if is_single_file else tiles
    codes = {unit.keys[0]: set(unit.code_counts) for unit in units if unit.code_counts}
    if len(codes) < 2:
        raise PointKANError(
            f"{whole.path} has too few labelled points to hold any out for evaluation. LAS class "
            "0, NaN and negative labels are unlabelled."
        )
    keys = sorted(codes)
    keys = [keys[index] for index in np.random.default_rng(0).permutation(len(keys))]
    held_out: set[str] = set()
    for key in keys:
        others = (codes[other] for other in keys if other != key and other not in held_out)
        is_full = len(held_out) >= min(len(keys) - 1, max(1, round(fraction * len(keys))))
        if not is_full and codes[key] <= set().union(*others):
            held_out.add(key)
    held_out = held_out or {keys[0]}
    sides = (
        [unit for unit in units if unit.keys[0] not in held_out],
        [unit for unit in units if unit.keys[0] in held_out],
    )
    if is_single_file:
        return [whole.merge_blocks(sides[0])], [whole.merge_blocks(sides[1])]
    return sides


def remove_leaked(tiles: list[Tile], digests: Collection[str], progress: Progress) -> list[Tile]:
    """Return `tiles` without the files and blocks that a model's `digests` list, with a note.

    Raises:
        PointKANError: If nothing is left.
    """
    unseen = []
    for tile in tiles:
        blocks = tile.split_blocks()
        kept = [block for block in blocks if block.keys[0] not in digests]
        if tile.digest not in digests and kept:
            unseen.append(tile if len(kept) == len(blocks) else tile.merge_blocks(kept))
    if not unseen:
        raise PointKANError(
            f"The model is trained on every tile that could be scored, such as {tiles[0].path}. "
            "Add other tiles to score."
        )
    if count := sum(tile.point_count for tile in tiles) - sum(tile.point_count for tile in unseen):
        progress.note(f"Points not scored because the model is trained on them: {count:,}")
    return unseen
