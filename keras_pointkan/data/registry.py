"""The named datasets: the built-in ones, and those that a user registers."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, TypeVar

from ..plugins import load_plugins
from ..utils.errors import PointKANError, make_unknown_error
from . import directory, download, modelnet, scanobjectnn, shapenet, shapes
from .arrays import InMemoryData, convert_dataset, select_inputs
from .dataset import ArrayDataset, SamplingSpec

Reader = TypeVar("Reader", bound=Callable[[str, Path | None], InMemoryData])
TASK_NAMES = ("classification", "segmentation")


@dataclasses.dataclass(frozen=True)
class DatasetSpec:
    """A named dataset.

    Attributes:
        description: A one-line summary.
        task: The task that its labels are for.
        terms: Its source and terms of use, which model cards record.
        read: Returns one split. It is called as `read(directory, split, spec, progress)`, or as
            `read(split, spec)` if `generated`. If `registered`, it takes no `progress`.
        archive: The download, or `None` if there is no automatic one.
        generated: Whether the data is generated procedurally instead of read from files.
        registered: Whether it is from `register_dataset`.
    """

    description: str
    task: Literal["classification", "segmentation"]
    terms: str
    read: Callable[..., ArrayDataset]
    archive: download.Archive | None = None
    generated: bool = False
    registered: bool = False


DATASETS = {
    "modelnet40": DatasetSpec(
        "40 classes of CAD model", "classification", modelnet.TERMS, modelnet.read, modelnet.ARCHIVE
    ),
    "modelnet40-meshes": DatasetSpec(
        "the same, sampled from the original meshes, with their normals",
        "classification",
        modelnet.TERMS,
        modelnet.read_meshes,
        modelnet.MESH_ARCHIVE_40,
    ),
    "modelnet10": DatasetSpec(
        "10 of those classes, from meshes",
        "classification",
        modelnet.TERMS,
        functools.partial(modelnet.read_files, class_count=10),
        modelnet.MESH_ARCHIVE_10,
    ),
    "shapenet-part": DatasetSpec(
        "16 categories of object, with 50 parts",
        "segmentation",
        shapenet.TERMS,
        shapenet.read,
        shapenet.ARCHIVE,
    ),
    "shapes": DatasetSpec(
        "10 solids, generated procedurally",
        "classification",
        shapes.TERMS,
        shapes.generate,
        generated=True,
    ),
    **{
        name: DatasetSpec(
            f"15 classes of real scan, variant {variant}; needs a manual download",
            "classification",
            scanobjectnn.TERMS,
            functools.partial(scanobjectnn.read, variant=variant),
        )
        for variant, name in scanobjectnn.DATASET_NAMES.items()
    },
}


def is_registered(name: object) -> bool:
    """Return whether `name` is a key of `DATASETS`, after loading the plugins if necessary."""
    if isinstance(name, str) and name not in DATASETS:
        load_plugins()
    return isinstance(name, str) and name in DATASETS


def register_dataset(
    name: str,
    task: Literal["classification", "segmentation"] = "classification",
    class_names: Sequence[str] | None = None,
    terms: str = directory.TERMS,
) -> Callable[[Reader], Reader]:
    """Return a decorator that makes a dataset available to `train`, `evaluate` and `data.load`.

    The decorated function is called as `read(split, data_dir)`, with `"train"` or `"test"` and a
    `Path` or `None`. It returns `(points, labels)` or an `ArrayDataset`, with y up, and with any
    normals in channels 3 to 5. The first line of its docstring describes the dataset.

    Args:
        name: The name of the dataset. Registering it again replaces the function.
        task: `"classification"`, or `"segmentation"` for a label per point.
        class_names: The names of the classes or parts. By default, the labels that occur.
        terms: Its source and terms of use, which model cards record.

    Raises:
        PointKANError: If `name` is that of a built-in dataset, or `task` is unknown.
    """
    if task not in TASK_NAMES:
        raise make_unknown_error("task", task, TASK_NAMES)
    if not isinstance(name, str) or (name in DATASETS and not DATASETS[name].registered):
        raise PointKANError(
            f"`name` must be a string that no built-in dataset has. Received: {name!r}."
        )

    def register_reader(read: Reader) -> Reader:
        def read_split(data_dir: Path | None, split: str, spec: SamplingSpec) -> ArrayDataset:
            dataset = convert_dataset(read(split, data_dir), class_names)
            return select_inputs(dataset, spec.channels, min(spec.points, dataset.points.shape[1]))

        description = (read.__doc__ or "").strip().partition("\n")[0]
        DATASETS[name] = DatasetSpec(description, task, terms, read_split, registered=True)
        return read

    return register_reader
