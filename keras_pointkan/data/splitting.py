"""Splitting a user's directory so that no shape is both trained on and scored."""

import collections
from collections.abc import Collection, Mapping

from ..utils.errors import PointKANError
from .directory import DirectoryDataset
from .layout import Entry

TEST_FRACTION = 0.2

# For each file, a key that it shares with its duplicates. See `DirectoryDataset.find_duplicates`.
Groups = Mapping[Entry, str]


def split_entries(
    directory: DirectoryDataset, groups: Groups, validation: float = 0.0
) -> dict[str, list[Entry]]:
    """Assign the files to splits, as their subdirectories specify.

    If there are only training files, `TEST_FRACTION` of each class becomes the test split.

    Args:
        directory: The files.
        groups: The files with one key stay on one side of an automatic split.
        validation: If nonzero, this fraction of the training files becomes the `"val"` split, and
            the other evaluation files are omitted.

    Returns:
        The entries of `"train"`, and of `"val"`, `"test"` or both.

    Raises:
        PointKANError: If a class has no training files, or there are too few to split.
    """
    splits: dict[str, list[Entry]] = {}
    for entry in directory.entries:
        splits.setdefault(entry.split or "train", []).append(entry)
    training_classes = set(map(directory.get_class_name, splits.get("train", ())))
    if missing := set(directory.class_names) - training_classes:
        raise PointKANError(f"{directory.root} has no training files for {min(missing)!r}.")
    first_by_key: dict[str, Entry] = {}
    for entry, key in groups.items():
        first = first_by_key.setdefault(key, entry)
        if first.class_name != entry.class_name:
            directory.progress.note(f"{entry.path} is a copy of {first.path}, of another class.")
    if len(splits) == 1:
        splits["train"], splits["test"] = _hold_out(
            directory, splits["train"], groups, TEST_FRACTION
        )
    if validation:
        remaining, held_out = _hold_out(directory, splits["train"], groups, validation)
        return {"train": remaining, "val": held_out}
    return splits


def _hold_out(
    directory: DirectoryDataset, entries: list[Entry], groups: Groups, fraction: float
) -> tuple[list[Entry], list[Entry]]:
    """Return the remaining entries, and `fraction` of each class, by key and not by a seed."""
    keys_by_class = collections.defaultdict(set)
    for entry in entries:
        keys_by_class[entry.class_name].add(groups[entry])
    held_out = set()
    for keys in keys_by_class.values():
        held_out.update(sorted(keys)[: min(len(keys) - 1, max(1, round(fraction * len(keys))))])
    if not held_out:
        raise PointKANError(
            f"{directory.root} has too few files to hold any out for evaluation: at least one "
            "class must have two distinct shapes. Copies in other formats or sizes count as one."
        )
    remaining = [entry for entry in entries if groups[entry] not in held_out]
    return remaining, [entry for entry in entries if groups[entry] in held_out]


def select_evaluation_entries(directory: DirectoryDataset) -> list[Entry]:
    """Return the test split, or else the validation split, or else all files."""
    for split in ("test", "val"):
        if entries := [entry for entry in directory.entries if entry.split == split]:
            return entries
    return directory.entries


def remove_leaked(
    directory: DirectoryDataset, entries: list[Entry], groups: Groups, digests: Collection[str]
) -> list[Entry]:
    """Remove the files that a model was trained on, and their duplicates, and report the count.

    Args:
        directory: The files.
        entries: The candidates for scoring.
        groups: The duplicates among the files.
        digests: The digests of the model's training files.

    Raises:
        PointKANError: If no file is left.
    """
    leaked = {groups[entry] for entry, digest in directory.digests.items() if digest in digests}
    unseen = [entry for entry in entries if groups[entry] not in leaked]
    if not unseen:
        raise PointKANError(
            f"The model is trained on every file that could be scored in {directory.root}, or on "
            "a copy of it. Add other shapes to score."
        )
    if count := len(entries) - len(unseen):
        directory.progress.note(
            f"Files not scored because the model is trained on them, or on a copy: {count:,}"
        )
    return unseen
