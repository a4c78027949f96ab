"""Inference of each file's class and split from a directory tree."""

import dataclasses
from pathlib import Path

from .. import io
from ..utils.errors import PointKANError

SPLIT_ALIASES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclasses.dataclass(frozen=True)
class Entry:
    """One file of a directory dataset.

    Attributes:
        path: The file.
        class_name: Its class or category, or `None` if it is not in such a subdirectory.
        split: `"train"`, `"val"` or `"test"`, or `None` if it is not in such a subdirectory.
    """

    path: Path
    class_name: str | None
    split: str | None


def list_entries(root: Path, suffixes: tuple[str, ...] = io.SUFFIXES) -> list[Entry]:
    """List the files of a dataset.

    Args:
        root: A directory laid out as `CLASS/...`, `SPLIT/CLASS/...` or `CLASS/SPLIT/...`, with
            names in any letter case.
        suffixes: The file suffixes to accept.

    Returns:
        The entries, sorted by path.

    Raises:
        PointKANError: If `root` has no such files.
    """
    paths = io.find_files(root, suffixes)
    if not paths:
        raise PointKANError(f"{root} contains no files that end in {' '.join(suffixes)}.")
    splits = []
    class_paths = []
    for path in paths:
        # ShapeNet stores clouds in `points`, beside their labels.
        names = [name for name in path.parent.relative_to(root).parts if name != "points"]
        splits.append(next(filter(None, (SPLIT_ALIASES.get(name.lower()) for name in names)), None))
        class_paths.append([name for name in names if name.lower() not in SPLIT_ALIASES])
    # Extracting an archive often adds a parent directory above the classes.
    while len({names[0] for names in class_paths if names}) == 1 and max(map(len, class_paths)) > 1:
        class_paths = [names[1:] for names in class_paths]
    spellings = {names[0].casefold(): names[0] for names in reversed(class_paths) if names}
    entries = [
        Entry(path, spellings[names[0].casefold()] if names else None, split)
        for path, names, split in zip(paths, class_paths, splits, strict=True)
    ]
    # Files beside the subdirectories are metadata, such as file lists.
    return [entry for entry in entries if entry.class_name or entry.split] or entries
