"""The classical peers of the scene models: a random forest, and the cloth simulation filter."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from keras_pointkan.io.scene import UNLABELLED, Scene, read_scene
from keras_pointkan.scenes.grid import group_points

AERIAL_VOXEL_SIZES = (0.5, 1.5, 4.5, 13.5)
STREET_VOXEL_SIZES = (0.1, 0.3, 0.9, 2.7)
NEIGHBOR_COUNT = 12
TREE_COUNT = 50
MAX_DEPTH = 20
TRAINING_POINTS = 200_000
BLOCK_SIZE = 20_000


def _describe_patches(offsets: np.ndarray) -> np.ndarray:
    """Return the eigenvalue and height features of neighbour `offsets` `(n, k, 3)`."""
    mean = offsets.mean(axis=1)
    centred = offsets - mean[:, None]
    values, vectors = np.linalg.eigh(centred.transpose(0, 2, 1) @ centred)
    low, middle, high = np.maximum(values, 1e-9).T
    total = low + middle + high
    heights = offsets[..., 2]
    features = [
        (high - middle) / high,  # linearity
        (middle - low) / high,  # planarity
        low / total,  # surface variation
        low,
        total,
        np.abs(vectors[:, 2, 0]),  # the vertical components of the normal and the main axis
        np.abs(vectors[:, 2, 2]),
        np.einsum("ni,ni->n", mean, vectors[..., 0]) * np.sign(vectors[:, 2, 0]),
        mean[:, 2],
        heights.min(axis=1),
        heights.max(axis=1),
    ]
    return np.stack(features, axis=1)


def compute_features(
    scene: Scene, voxel_sizes: Sequence[float], rows: np.ndarray | slice = slice(None)
) -> np.ndarray:
    """Return multi-scale covariance features of the points `rows` of `scene`, with their returns.

    At each scale, a point's neighbours are the nearest voxel centroids.
    """
    xyz = scene.xyz - scene.xyz.mean(axis=0)
    queries = xyz[rows]
    columns = []
    for size in voxel_sizes:
        voxels = group_points(xyz, size)
        centroids = np.stack([voxels.compute_mean(axis) for axis in xyz.T], axis=1)
        tree = KDTree(centroids, balanced_tree=False, compact_nodes=False)
        k = [*range(1, min(NEIGHBOR_COUNT, len(centroids)) + 1)]
        blocks = []
        for start in range(0, len(queries), BLOCK_SIZE):
            block = queries[start : start + BLOCK_SIZE]
            offsets = centroids[tree.query(block, k)[1]] - block[:, None]
            blocks.append(_describe_patches(offsets.astype(np.float32)))
        columns.append(np.concatenate(blocks))
    returns = np.zeros((len(xyz), 2)) if scene.returns is None else scene.returns
    number, count = returns[rows].T
    return np.column_stack([*columns, number > 1, number < count]).astype(np.float32)


@dataclasses.dataclass(frozen=True)
class Forest:
    """A scikit-learn random forest on `compute_features` at `voxel_sizes`."""

    classifier: Any
    voxel_sizes: Sequence[float]

    def classify(self, scene: Scene, workers: int = 1) -> np.ndarray:
        """Return the class code of each point of `scene`, computed by `workers` threads."""

        def classify_rows(rows: np.ndarray) -> np.ndarray:
            return self.classifier.predict(compute_features(scene, self.voxel_sizes, rows))

        with ThreadPoolExecutor(workers) as pool:
            shards = np.array_split(np.arange(len(scene.xyz)), workers)
            return np.concatenate(list(pool.map(classify_rows, shards)))


def train_forest(
    paths: Sequence[Path],
    voxel_sizes: Sequence[float] = AERIAL_VOXEL_SIZES,
    point_count: int = TRAINING_POINTS,
) -> Forest:
    """Train on about `point_count` labelled points, equally many from each file of `paths`.

    A point is sampled in inverse proportion to the square root of its class's count in its file.
    """
    from sklearn.ensemble import RandomForestClassifier

    rng = np.random.default_rng(0)
    features = []
    labels = []
    for path in paths:
        scene = read_scene(path)
        assert scene.classes is not None
        labelled = np.flatnonzero(scene.classes != UNLABELLED)
        codes = scene.classes[labelled]
        weights = np.bincount(codes)[codes] ** -0.5
        rows = rng.choice(labelled, point_count // len(paths), p=weights / weights.sum())
        features.append(compute_features(scene, voxel_sizes, rows))
        labels.append(scene.classes[rows])
    classifier = RandomForestClassifier(
        TREE_COUNT, max_depth=MAX_DEPTH, max_samples=0.5, random_state=0
    )
    return Forest(classifier.fit(np.concatenate(features), np.concatenate(labels)), voxel_sizes)


@contextlib.contextmanager
def _discard_standard_output() -> Iterator[None]:
    """Redirect file descriptor 1, to which the filter's C++ code logs."""
    saved = os.dup(1)
    try:
        with Path(os.devnull).open("w") as sink:
            os.dup2(sink.fileno(), 1)
            yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)


def filter_ground(xyz: np.ndarray) -> np.ndarray:
    """Return whether each row of `xyz` is ground, by the cloth simulation filter's defaults."""
    import CSF

    cloth = CSF.CSF()
    cloth.setPointCloud(xyz - xyz.mean(axis=0))
    ground = CSF.VecInt()
    with _discard_standard_output():
        cloth.do_filtering(ground, CSF.VecInt(), exportCloth=False)
    is_ground = np.zeros(len(xyz), bool)
    is_ground[np.array(ground, int)] = True
    return is_ground
