"""The HDF5 layout that PointNet introduced, with shards named `ply_data_<split><n>.h5`."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..utils.errors import PointKANError
from .dataset import ArrayDataset, SamplingSpec, check_parts
from .storage import concatenate_arrays

if TYPE_CHECKING:
    import h5py

SHARD_PATTERN = "ply_data_*.h5"


def find_root(directory: Path, pattern: str) -> Path | None:
    """Locate a dataset in `directory` or up to two levels below it.

    Args:
        directory: The root of the search.
        pattern: A glob pattern that identifies the dataset's files.

    Returns:
        The parent directory of the shallowest matches, or `None` if there is no match.

    Raises:
        PointKANError: If several directories at that depth have matches.
    """
    for depth in range(3):
        roots = {
            path.parent
            for path in directory.glob("*/" * depth + pattern)
            if not any(part.startswith((".", "__")) for part in path.relative_to(directory).parts)
        }
        if len(roots) > 1:
            names = ", ".join(sorted(map(str, roots)))
            raise PointKANError(
                f"{directory} contains several datasets. Set `data_dir` to one of: {names}."
            )
        if roots:
            return roots.pop()
    return None


def read_lines(path: Path) -> list[str]:
    """Return the non-blank lines of the UTF-8 file `path`, stripped."""
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    return [line.strip() for line in text.splitlines() if line.strip()]


def list_shards(root: Path, split: str) -> list[Path]:
    """Return the shards in the file list of `split`, or without a list, those present in `root`.

    Raises:
        PointKANError: If a listed shard is missing.
    """
    for listing in (root / f"{split}_files.txt", root / f"{split}_hdf5_file_list.txt"):
        if listing.exists():
            # Each line includes a directory of the machine that wrote the list.
            paths = [root / re.split(r"[/\\]", line)[-1] for line in read_lines(listing)]
            for path in paths:
                if not path.is_file():
                    raise PointKANError(f"{listing} lists {path.name!r}, which is not in {root}.")
            return paths
    return sorted(root.glob(f"ply_data_{split}*.h5"))


def read(
    root: Path,
    splits: Sequence[str],
    spec: SamplingSpec,
    class_names: tuple[str, ...],
    part_names: tuple[tuple[str, ...], ...] = (),
) -> ArrayDataset:
    """Read the first points of each shape. The releases order them so that a prefix is a sample.

    Args:
        root: The directory of the shards.
        splits: The splits to concatenate. The first must have shards.
        spec: The points and channels to read.
        class_names: The names of the classes or categories.
        part_names: The names of each category's parts. If empty, part labels are not read.

    Returns:
        The shapes of all the shards, in order.

    Raises:
        PointKANError: If a shard is missing or invalid, or the shards give unequal point counts.
    """
    paths = [path for name in splits for path in list_shards(root, name)]
    split = splits[0]
    part_counts = [len(names) for names in part_names]
    empty_error = PointKANError(
        f"{root} has no {split} shapes: expected ply_data_{split}0.h5 and so on."
    )
    if not list_shards(root, split):
        raise empty_error
    point_counts = set()
    shard_targets = []

    def iter_shard_points() -> Iterator[np.ndarray]:
        for path in paths:
            points, *targets = read_shard(path, spec, len(class_names), part_counts)
            point_counts.add(points.shape[1])
            shard_targets.append(targets)
            if len(point_counts) == 1:
                yield points
        if len(point_counts) > 1:
            raise PointKANError(
                f"The {split} files in {root} differ in points per shape. "
                f"Use `points={min(point_counts)}`."
            )

    if not len(points := concatenate_arrays(iter_shard_points())):
        raise empty_error
    labels, *parts = map(concatenate_arrays, zip(*shard_targets, strict=True))
    return ArrayDataset(
        points=points,
        labels=labels,
        parts=parts[0] if parts else None,
        class_names=class_names,
        part_names=part_names,
    )


def read_shard(
    path: Path, spec: SamplingSpec, class_count: int, part_counts: Sequence[int]
) -> list[np.ndarray]:
    """Read and validate one HDF5 file.

    Args:
        path: The file.
        spec: The points and channels to read.
        class_count: The number of valid labels.
        part_counts: The number of parts in each category. If empty, part labels are not read.

    Returns:
        float32 points of shape `(shapes, points, channels)`, int32 labels of shape `(shapes,)`,
        and if `part_counts` is not empty, int16 parts of shape `(shapes, points)`.

    Raises:
        PointKANError: If the file is truncated, or an array is missing or invalid.
    """
    import h5py

    try:
        with h5py.File(path) as file:
            points = np.concatenate(list(_iter_channels(file, spec)), axis=-1, dtype=np.float32)
            if part_counts and "pid" not in file:
                raise ValueError("it has no part labels ('pid'), so it belongs to another dataset")
            labels = _check_labels(_get_array(file, "label")[...].reshape(-1), class_count)
            parts = _get_array(file, "pid")[:, : spec.points] if part_counts else None
        if len(labels) != len(points):
            raise ValueError(f"it has {len(points)} shapes but {len(labels)} labels")
        if not (finite := np.isfinite(points).all(axis=(1, 2))).all():
            raise ValueError(f"shape {finite.argmin()} has a NaN or infinite value")
        if parts is None:
            return [points, labels]
        if parts.shape != points.shape[:2]:
            raise ValueError("'pid' must have a part for each point of 'data'")
        return [points, labels, check_parts(parts, labels, part_counts)]
    except OSError as error:
        raise PointKANError(
            f"{path} is not a complete HDF5 file; copy or download it again. ({error})"
        ) from None
    except (ValueError, TypeError) as error:
        raise PointKANError(f"Cannot use {path}: {error}.") from None


def _get_array(file: "h5py.File", key: str) -> "h5py.Dataset":
    import h5py

    if not isinstance(file.get(key), h5py.Dataset):
        raise ValueError(f"it has no {key!r} array, only {list(file)}")
    return file[key]


def _iter_channels(file: "h5py.File", spec: SamplingSpec) -> Iterator[np.ndarray]:
    """Yield the coordinates, any normals, and the extra channels."""
    data = _get_array(file, "data")
    if data.ndim != 3 or data.shape[1] < 1 or data.shape[2] < 3:
        raise ValueError(f"'data' must have shape (shapes, points, 3), not {data.shape}")
    if data.shape[2] < 3 + spec.extra_channels:
        raise ValueError(
            f"the model needs {spec.extra_channels} extra channels after x, y, z, "
            f"but 'data' has shape {data.shape}"
        )
    values = data[:, : spec.points]
    yield values[..., :3]
    if spec.normals:
        if "normal" not in file:
            raise ValueError("the model needs normals, but this copy has no 'normal' array")
        if file["normal"].shape != (*data.shape[:2], 3):
            raise ValueError(f"'normal' has shape {file['normal'].shape}, and 'data' {data.shape}")
        yield file["normal"][:, : spec.points]
    yield values[..., 3 : 3 + spec.extra_channels]


def _check_labels(labels: np.ndarray, class_count: int) -> np.ndarray:
    if (is_invalid := ~np.isin(labels, np.arange(class_count))).any():
        raise ValueError(
            f"'label' contains {labels[is_invalid][0]}, but must be from 0 to {class_count - 1}"
        )
    return labels.astype(np.int32)


def has_parts(root: Path) -> bool:
    """Return whether the first shard in `root` has part labels, or `False` if it is unreadable."""
    import h5py

    with contextlib.suppress(OSError), h5py.File(min(root.glob(SHARD_PATTERN))) as file:
        return "pid" in file
    return False
