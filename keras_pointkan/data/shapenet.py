"""ShapeNet part (Yi et al., 2016), in its HDF5 release and its two text releases."""

import json
import warnings
import zlib
from pathlib import Path

import numpy as np

from ..progress import Progress
from ..utils.errors import PointKANError
from . import hdf5
from .dataset import ArrayDataset, SamplingSpec, check_parts
from .download import Archive
from .labels import get_part_slice

TERMS = (
    "ShapeNet part, labelled by Yi et al. (A scalable active framework for region annotation in "
    "3D shape collections, SIGGRAPH Asia 2016): for non-commercial research."
)

_ZIP_NAME = "shapenetcore_partanno_segmentation_benchmark_v0_normal.zip"
ARCHIVE = Archive(
    urls=(
        f"https://huggingface.co/datasets/cminst/ShapeNet/resolve/main/{_ZIP_NAME}",
        "https://huggingface.co/datasets/wangps/shapenet_segmentation/resolve/"
        f"dbde146b974e1fc8628b47b1b1c4e50d8bc1a2ef/{_ZIP_NAME}",
        f"https://shapenet.cs.stanford.edu/media/{_ZIP_NAME}",
    ),
    sha256="0e26411700bae2da38ee8ecc719ba4db2e6e0133486e258665952ad5dfced0fe",
    size=706_988_960,
)

# By synset, in label order. The releases have no part names, and published lists disagree.
CATEGORIES = {
    "02691156": ("Airplane", "body wing tail engine"),
    "02773838": ("Bag", "handle body"),
    "02954340": ("Cap", "crown peak"),
    "02958343": ("Car", "roof hood wheel body"),
    "03001627": ("Chair", "back seat leg arm"),
    "03261776": ("Earphone", "earcup headband cord"),
    "03467517": ("Guitar", "head neck body"),
    "03624134": ("Knife", "blade handle"),
    "03636649": ("Lamp", "base shade canopy tube"),
    "03642806": ("Laptop", "keyboard screen"),
    "03790512": ("Motorbike", "gas_tank seat wheel handle light body"),
    "03797390": ("Mug", "handle body"),
    "03948459": ("Pistol", "barrel handle trigger"),
    "04099429": ("Rocket", "body fin nose"),
    "04225987": ("Skateboard", "wheel deck truck"),
    "04379243": ("Table", "top leg drawer"),
}
CLASS_NAMES = tuple(name for name, _ in CATEGORIES.values())
PART_NAMES = tuple(tuple(parts.split()) for _, parts in CATEGORIES.values())
PART_COUNTS = tuple(len(names) for names in PART_NAMES)

SPLITS = {"train": ("train", "val"), "test": ("test",)}  # the published baselines' protocol
SPLIT_LIST_DIRECTORY = "train_test_split"
MAX_POINTS = 16_384


def read(directory: Path, split: str, spec: SamplingSpec, progress: Progress) -> ArrayDataset:
    """Read one split, from whichever release is present.

    Args:
        directory: Contains a copy of the dataset.
        split: `"train"`, which includes the release's validation shapes, or `"test"`.
        spec: The points and channels to read.
        progress: Receives the progress of reading.

    Returns:
        The split, with part labels.

    Raises:
        PointKANError: If the files are missing or invalid, or cannot satisfy `spec`.
    """
    if root := hdf5.find_root(directory, hdf5.SHARD_PATTERN):
        return hdf5.read(root, SPLITS[split], spec, CLASS_NAMES, PART_NAMES)
    if root := hdf5.find_root(directory, SPLIT_LIST_DIRECTORY):
        return _read_text_release(root, split, spec, progress)
    raise PointKANError(
        f"{directory} contains neither {hdf5.SHARD_PATTERN} files nor a {SPLIT_LIST_DIRECTORY} "
        "directory. Set `data_dir` to an unzipped copy of ShapeNet part, or omit it to download "
        "the dataset."
    )


def _read_text_release(
    root: Path, split: str, spec: SamplingSpec, progress: Progress
) -> ArrayDataset:
    if spec.extra_channels:
        raise PointKANError("ShapeNet part's text releases have no extra channels.")
    if spec.points > MAX_POINTS:
        raise PointKANError(
            f"`points` must be at most {MAX_POINTS:,} for ShapeNet part. Received: {spec.points}."
        )
    shapes = [shape for name in SPLITS[split] for shape in _read_split_list(root, name)]
    if not shapes:
        raise PointKANError(f"{root / SPLIT_LIST_DIRECTORY} lists no {split} shapes.")
    labels = np.array([list(CATEGORIES).index(synset) for synset, _ in shapes], np.int32)
    points = np.empty((len(shapes), spec.points, 6 if spec.normals else 3), np.float32)
    parts = np.empty(points.shape[:2], np.int16)
    progress.start(f"Reading {split}", len(shapes), "files")
    for index, (synset, name) in enumerate(shapes):
        rows, part_indices = _read_shape(root / synset, name, labels[index], spec.normals)
        # The seed depends only on the shape's name. A shape with too few points repeats them.
        order = np.random.default_rng(zlib.crc32(name.encode())).permutation(len(rows))
        selected = np.resize(order, spec.points)
        points[index] = rows[selected, : points.shape[2]]
        parts[index] = part_indices[selected]
        progress.advance(1)
    progress.stop()
    return ArrayDataset(
        points=points, labels=labels, parts=parts, class_names=CLASS_NAMES, part_names=PART_NAMES
    )


def _read_split_list(root: Path, split: str) -> list[tuple[str, str]]:
    """Return the synset and name of each shape. Some names occur under two synsets."""
    path = root / SPLIT_LIST_DIRECTORY / f"shuffled_{split}_file_list.json"
    try:
        entries = [entry.split("/")[-2:] for entry in json.loads(path.read_bytes())]
        if unknown := [synset for synset, _ in entries if synset not in CATEGORIES]:
            raise ValueError(f"{unknown[0]!r} is not one of the 16 categories")
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise PointKANError(f"Cannot read the list of shapes {path}: {error}") from None
    return [(synset, name) for synset, name in entries]


def _read_shape(
    directory: Path, name: str, category: int, normals: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return a shape's rows, and the part index of each."""
    path = directory / f"{name}.txt"
    try:
        if not (directory / "points").is_dir():
            rows = _read_table(path, 7)
            parts = rows[:, 6]
        elif normals:
            path = directory
            raise ValueError("the model needs normals, which only the v0_normal release has")
        else:
            rows = _read_table(path := directory / "points" / f"{name}.pts", 3)
            parts = _read_table(path := directory / "points_label" / f"{name}.seg", 1)[:, 0]
            # This release numbers the parts of each category from 1.
            parts = parts - 1 + get_part_slice(PART_COUNTS, category).start
            if len(parts) != len(rows):
                raise ValueError(f"it has {len(parts)} labels for {len(rows)} points")
        return rows, check_parts(parts[None], np.array([category]), PART_COUNTS)[0]
    except (OSError, ValueError) as error:
        raise PointKANError(f"Cannot use {path}: {error}") from None


def _read_table(path: Path, column_count: int) -> np.ndarray:
    with warnings.catch_warnings(action="ignore"):  # an empty file gets the error below
        rows = np.loadtxt(path, np.float32, ndmin=2, encoding="utf-8-sig")
    if not len(rows) or rows.shape[1] != column_count or not np.isfinite(rows).all():
        raise ValueError(f"expected rows of {column_count} finite numbers")
    return rows
