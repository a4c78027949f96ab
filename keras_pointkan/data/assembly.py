"""Assembly of an `ArrayDataset` from one file per shape."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..io import attribute_errors
from ..progress import Progress
from ..transforms.channels import build_model_input, encode_labels, find_label_column
from ..transforms.geometry import rotate_points
from ..transforms.sampling import PointSample
from ..transforms.up import Y_UP, UpDirection
from .cache import CachedSampler
from .dataset import ArrayDataset, SamplingSpec
from .labels import get_part_slice
from .storage import allocate_array


def assemble_dataset(
    files: Sequence[tuple[Path, int]],
    class_names: Sequence[str],
    sampler: CachedSampler,
    spec: SamplingSpec,
    progress: Progress,
    up: UpDirection = Y_UP,
    part_names: Sequence[Sequence[str]] = (),
) -> ArrayDataset:
    """Sample each file, and stack the results.

    Args:
        files: The path of each shape, with its index in `class_names`.
        class_names: The names of the classes or categories.
        sampler: Gives `spec.points` points per file.
        spec: The channels to build.
        progress: Receives one step per file.
        up: The up direction of the files. The result has +y up.
        part_names: The part labels of each category. If empty, part labels are not read.

    Returns:
        A dataset with `points` of shape `(len(files), spec.points, len(spec.channels))`.

    Raises:
        PointKANError: If a file is invalid, lacks a channel or has an unknown part label.
    """
    points = allocate_array((len(files), spec.points, len(spec.channels)), np.float32)
    parts = allocate_array(points.shape[:2], np.int16) if part_names else None
    part_counts = [len(names) for names in part_names]
    samples = sampler.iter_samples([path for path, _ in files], progress)
    for index, (sample, *_) in enumerate(samples):
        path, label = files[index]
        with attribute_errors(path):
            label_column = None
            if parts is not None:
                offset = get_part_slice(part_counts, label).start
                parts[index] = offset + _encode_parts(sample, part_names[label])
                label_column = find_label_column(sample)
            cloud = build_model_input(sample, spec.channels, spec.normalize, label_column)
        points[index] = rotate_points(cloud, up.matrix, spec.normals)
    return ArrayDataset(
        points=points,
        labels=np.array([label for _, label in files], np.int32),
        parts=parts,
        class_names=tuple(class_names),
        part_names=tuple(map(tuple, part_names)),
    )


def _encode_parts(sample: PointSample, part_names: Sequence[str]) -> np.ndarray:
    """Return each point's index in `part_names`."""
    names, codes = encode_labels(sample)
    if unknown := [name for name in names if name not in part_names]:
        raise ValueError(
            f"it has the label {unknown[0]}, but the model's labels are {', '.join(part_names)}"
        )
    return np.array([part_names.index(name) for name in names])[codes]
