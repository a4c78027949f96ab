"""Datasets: the named ones, and directories of a user's files. This does not import Keras."""

import dataclasses
from pathlib import Path

from .. import io
from ..io.point_cloud import get_channel_names
from ..progress import SILENT, Progress
from ..utils.errors import PointKANError, check_positive_int, make_unknown_error
from ..utils.filesystem import PathLike
from . import download, scanobjectnn
from .dataset import ArrayDataset, SamplingSpec
from .directory import DirectoryDataset
from .registry import DATASETS, DatasetSpec, is_registered, register_dataset

__all__ = [
    "DATASETS",
    "ArrayDataset",
    "DatasetSpec",
    "DirectoryDataset",
    "SamplingSpec",
    "is_directory",
    "load",
    "register_dataset",
]


def is_directory(dataset: PathLike, data_dir: PathLike | None = None) -> bool:
    """Return whether `dataset` is a directory of the user's files, not a key of `DATASETS`.

    Args:
        dataset: A name or a path.
        data_dir: The location of a named dataset's files, if one was given.

    Raises:
        PointKANError: If `dataset` is neither or is ambiguous, or is a directory and `data_dir`
            is also given.
    """
    path = Path(dataset).expanduser()
    if isinstance(dataset, str) and is_registered(dataset):
        if DATASETS[dataset].generated and path.is_dir() and io.find_files(path):
            raise PointKANError(
                f"{dataset!r} is both a dataset name and a directory. Write ./{dataset} for the "
                "directory, or rename the directory to use the dataset."
            )
        return False
    if not path.is_dir():
        reason = f"{path} is a file" if path.exists() else f"{path} does not exist"
        error = make_unknown_error("dataset", str(dataset), DATASETS)
        raise PointKANError(f"{error} A directory is also accepted, but {reason}.")
    if data_dir is not None:
        raise PointKANError(
            f"`data_dir` applies only to a named dataset, and {path} is a directory."
        )
    return True


def load(
    name: str,
    split: str,
    data_dir: PathLike | None = None,
    *,
    points: int = 1024,
    normals: bool = False,
    extra_channels: int = 0,
    category: str | None = None,
    progress: Progress = SILENT,
) -> ArrayDataset:
    """Load one split of a named dataset.

    Args:
        name: A key of `DATASETS`.
        split: `"train"` or `"test"`.
        data_dir: The directory of a local copy. If `None`, the dataset is downloaded once into
            the cache directory.
        points: The maximum number of points per shape.
        normals: Whether to load normals as channels 3 to 5.
        extra_channels: The number of further channels to load.
        category: For a part segmentation dataset, the one category to keep.
        progress: Receives the progress of downloading and reading.

    Returns:
        The split, with `points` of shape `(shapes, points, channels)`.

    Raises:
        PointKANError: If an argument is invalid, the download fails, or the files are missing,
            malformed or lack a requested channel.
    """
    if not is_registered(name):
        raise make_unknown_error("dataset", name, DATASETS)
    if split not in ("train", "test"):
        raise make_unknown_error("split", split, ("train", "test"))
    channels = tuple(get_channel_names(normals, extra_channels))
    spec = SamplingSpec(check_positive_int("points", points), channels)
    dataset = dataclasses.replace(_read_split(name, split, data_dir, spec, progress), source=name)
    return dataset.select_category(category) if category else dataset


def _read_split(
    name: str, split: str, data_dir: PathLike | None, spec: SamplingSpec, progress: Progress
) -> ArrayDataset:
    source = DATASETS[name]
    if source.registered:
        return source.read(data_dir and Path(data_dir).expanduser(), split, spec)
    if source.generated:
        if data_dir is not None:
            raise PointKANError(f"The dataset {name!r} is generated, so it takes no `data_dir`.")
        return source.read(split, spec)
    if data_dir is None:
        if source.archive is None:
            raise PointKANError(
                f"{name} has no automatic download. {scanobjectnn.DOWNLOAD_INSTRUCTIONS}"
            )
        data_dir = download.fetch_archive(name, source.archive, progress)
    directory = Path(data_dir).expanduser()
    if not directory.is_dir():
        is_zip = directory.suffix == ".zip"
        hint = "Unzip it first." if is_zip else f"It must contain a copy of {name}."
        raise PointKANError(f"`data_dir` {directory} is not a directory. {hint}")
    return source.read(directory, split, spec, progress)
