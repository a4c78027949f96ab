"""A user's directory as a dataset: a subdirectory per class, or files with per-point labels."""

import functools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from ..io import attribute_errors
from ..io.point_cloud import CHANNEL_GROUPS
from ..progress import Progress
from ..transforms.channels import UNNAMED_COLUMN, encode_labels, resolve_channels
from ..transforms.sampling import PointSample
from ..transforms.up import Y_UP, UpDirection
from ..utils.errors import PointKANError, make_unknown_error
from .assembly import assemble_dataset
from .cache import CachedSampler, SampledFile
from .dataset import ArrayDataset, SamplingSpec
from .duplicates import group_duplicates
from .labels import find_name
from .layout import Entry, list_entries

TERMS = "The user's own data."
MAX_PARTS = 256  # in one category
MAX_INFERRED_PARTS = 32  # task inference treats a column with more values as a measurement
PROBE_FILE_COUNT = 8  # about this many files are read to infer the task and the channels


class DirectoryDataset:
    """A directory of point cloud or mesh files, which are sampled on demand and cached.

    Every method that reads files raises `PointKANError` if some are invalid.

    Args:
        root: The directory, in a layout that `list_entries` accepts.
        points: The number of points to sample from each file.
        columns: As for `io.read`.
        progress: Receives the progress of reading, and notes about the files.

    Attributes:
        entries: The files, sorted by path.

    Raises:
        PointKANError: If `root` has no files, only some are in a class or split subdirectory, or
            `points` is too large.
    """

    def __init__(self, root: Path, points: int, columns: str | None, progress: Progress) -> None:
        self.root = root
        self.sampler = CachedSampler(points, columns)
        self.progress = progress
        self.entries = list_entries(root)
        for field, description in (("split", "train, val or test"), ("class_name", "class")):
            unassigned = [entry.path for entry in self.entries if not getattr(entry, field)]
            if 0 < len(unassigned) < len(self.entries):
                raise PointKANError(
                    f"{unassigned[0]} is not in a {description} directory, but other files are. "
                    "Move it into one."
                )

    @functools.cached_property
    def class_names(self) -> list[str]:
        """The sorted class or category names. Without subdirectories, the name of `root`."""
        return sorted({self.get_class_name(entry) for entry in self.entries}, key=str.casefold)

    @functools.cached_property
    def digests(self) -> dict[Entry, str]:
        """A digest of each file's bytes. The first access reads every file."""
        digests = (file.digest for file in self._iter_samples(self.entries))
        return dict(zip(self.entries, digests, strict=True))

    def infer_task(self) -> Literal["classification", "segmentation"]:
        """Return `"segmentation"` if there is one class or the files have part labels."""
        if len(self.class_names) < 2:
            return "segmentation"
        samples = self._load_probe_samples()
        try:
            label_counts = [len(encode_labels(sample)[0]) for sample in samples]
        except ValueError:
            return "classification"
        return "segmentation" if 1 < max(label_counts) <= MAX_INFERRED_PARTS else "classification"

    def find_unused_channels(self) -> list[str]:
        """Return those of `"colours"` and `"intensity"` that all of the probed files have."""
        samples = self._load_probe_samples()
        return [
            group
            for group in ("colours", "intensity")
            if all(set(CHANNEL_GROUPS[group]) <= set(sample.columns) for sample in samples)
        ]

    def collect_part_names(self) -> list[list[str]]:
        """Return the part labels of each category: integers in numeric order, then strings.

        Raises:
            PointKANError: If a file has no labels, a category has more than `MAX_PARTS`, or no
                category has two.
        """
        labels_by_category: dict[str, set[str]] = {name: set() for name in self.class_names}
        for index, (sample, *_) in enumerate(self._iter_samples(self.entries)):
            entry = self.entries[index]
            labels = labels_by_category[self.get_class_name(entry)]
            with attribute_errors(entry.path):
                labels.update(encode_labels(sample)[0])
                if len(labels) > MAX_PARTS:
                    raise ValueError(f"its labels give one category more than {MAX_PARTS} parts")
        if max(map(len, labels_by_category.values())) < 2:
            raise PointKANError(f"In {self.root}, all points of a category have the same label.")
        return [sorted(labels, key=_get_label_sort_key) for labels in labels_by_category.values()]

    def name_channels(self, channels: Sequence[str]) -> list[str]:
        """Replace the positional names in `channels` by the column names of the first file.

        A channel stays positional if that file has no name for its column.
        """
        (file,) = self._iter_samples(self.entries[:1])
        with attribute_errors(self.entries[0].path):
            pairs = zip(channels, resolve_channels(file.sample, channels), strict=True)
        return [channel if UNNAMED_COLUMN.fullmatch(name) else name for channel, name in pairs]

    def find_duplicates(self, spec: SamplingSpec) -> dict[Entry, str]:
        """Group the files that hold the same shape for a model with the channels of `spec`.

        Returns:
            For each file, the smallest digest in its group.
        """
        signatures = []
        channel_means = []
        for index, file in enumerate(self._iter_samples(self.entries)):
            signatures.append(file.signature)
            with attribute_errors(self.entries[index].path):
                names = resolve_channels(file.sample, spec.channels)[
                    len(spec.channels) - spec.extra_channels :
                ]
            channel_means.append([_compute_mean(file.sample.columns.get(n)) for n in names])
        stems = [entry.path.with_suffix("") for entry in self.entries]
        groups = group_duplicates(
            np.array(signatures), np.array(channel_means), stems, spec.normalize
        ).tolist()
        keys = dict(sorted(zip(groups, self.digests.values(), strict=True), reverse=True))
        return {entry: keys[group] for entry, group in zip(self.entries, groups, strict=True)}

    def load(
        self,
        entries: Sequence[Entry],
        spec: SamplingSpec,
        class_names: Sequence[str],
        part_names: Sequence[Sequence[str]] = (),
        up: UpDirection = Y_UP,
    ) -> ArrayDataset:
        """Load files into arrays.

        Args:
            entries: The files.
            spec: The channels to build. `spec.points` must equal the constructor's `points`.
            class_names: The names that define the label indices, matched in any letter case. If
                both this and the directory have a single class, the names need not match.
            part_names: The part labels of each category. If empty, part labels are not read.
            up: The up direction of the files. The result has +y up.

        Returns:
            A dataset with `points` of shape `(len(entries), spec.points, len(spec.channels))`.

        Raises:
            PointKANError: If a file has an unknown class or part label, or lacks a channel.
        """
        is_single_class = len(class_names) == len(self.class_names) == 1
        labels = {}
        for name in dict.fromkeys(map(self.get_class_name, entries)):
            if (label := 0 if is_single_class else find_name(class_names, name)) is None:
                error = make_unknown_error("class", name, class_names)
                raise PointKANError(
                    f"In {self.root}: {error} A file's class or category is the name of its "
                    "subdirectory, or without subdirectories, of the directory."
                )
            labels[name] = label
        files = [(entry.path, labels[self.get_class_name(entry)]) for entry in entries]
        return assemble_dataset(
            files, class_names, self.sampler, spec, self.progress, up, part_names
        )

    def get_log_radii(self, entries: Sequence[Entry]) -> np.ndarray:
        """Return the logarithm of the RMS radius of each file, in its own units."""
        return np.array([file.signature[-1] for file in self._iter_samples(entries)])

    def get_class_name(self, entry: Entry) -> str:
        """Return the class or category of the file `entry`."""
        return entry.class_name or self.root.resolve().name

    def _iter_samples(self, entries: Sequence[Entry]) -> Iterator[SampledFile]:
        return self.sampler.iter_samples([entry.path for entry in entries], self.progress)

    def _load_probe_samples(self) -> list[PointSample]:
        stride = max(1, len(self.entries) // PROBE_FILE_COUNT)
        return [file.sample for file in self._iter_samples(self.entries[::stride])]


def _compute_mean(column: np.ndarray | None) -> float:
    """Return 0 for a column that is absent or not numeric, which `load` reports."""
    if column is None or column.dtype.kind not in "fiub":
        return 0.0
    return float(np.nan_to_num(column.astype(float), posinf=0, neginf=0).mean())


def _get_label_sort_key(label: str) -> tuple[float, str]:
    return (int(label), "") if label.removeprefix("-").isdecimal() else (math.inf, label)
