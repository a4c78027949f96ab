"""The steps of the scene benchmarks: `python -m benchmarks.scene_jobs JOB ARGUMENT...`."""

import pickle
import sys
from collections.abc import Callable
from pathlib import Path

import laspy
import numpy as np

import keras_pointkan
from keras_pointkan import scenes
from keras_pointkan.io.scene import read_scene
from keras_pointkan.utils.concurrency import get_cpu_count

from . import scene_peers


def write_mosaic(source: str, target: str, side: str, order: str) -> None:
    """Write `side` x `side` copies of the tile `source`, mirrored so that their edges meet.

    With the `order` `"random"`, each run of points is scattered over all copies.
    """
    tile = laspy.read(source)
    side_count = int(side)
    rng = np.random.default_rng(0)
    is_random = order == "random"
    shifts = rng.integers(side_count**2 if is_random else 1, size=len(tile))
    with laspy.open(target, "w", header=tile.header) as writer:
        for step in range(side_count**2):
            rows = rng.permutation(len(tile)) if is_random else np.arange(len(tile))
            points = tile.points[rows]
            cells = np.divmod((shifts[rows] + step) % side_count**2, side_count)
            for name, cell in zip("XY", cells, strict=True):
                lowest, width = tile[name].min(), np.ptp(tile[name])
                offsets = points[name] - lowest
                points[name] = lowest + cell * width + np.where(cell % 2, width - offsets, offsets)
            writer.write_points(points)


def train_forest(directory: str, target: str) -> None:
    """Train the forest on the LAZ files of `directory`, and pickle it to `target`."""
    forest = scene_peers.train_forest(sorted(Path(directory).glob("*.laz")))
    Path(target).write_bytes(pickle.dumps(forest))


def run_forest(forest_path: str, source: str, target: str) -> None:
    """Classify the tile `source` on all cores with a forest from `train_forest`."""
    forest = pickle.loads(Path(forest_path).read_bytes())
    scene = read_scene(source)
    tile = laspy.read(source)
    classes = np.array(tile.classification)
    classes[slice(None) if scene.kept is None else scene.kept] = forest.classify(
        scene, get_cpu_count()
    )
    tile.classification = classes
    tile.write(target)


def compare_chunks(source: str, model: str = "edge_kan_aerial") -> None:
    """Print the fraction of labels that differ from those of one run on the whole tile `source`."""
    predictor = keras_pointkan.load_predictor(model)
    assert predictor.card.scene
    scene = read_scene(source)
    probabilities = scenes.compute_probabilities(
        lambda inputs: predictor.run_batch(inputs).probabilities,
        predictor.card,
        scene.xyz,
        scene.returns,
    )
    expected = np.take(predictor.card.scene["class_codes"], probabilities.argmax(axis=1))
    actual = keras_pointkan.segment(source, predictor)[0].labels
    print(f"{np.mean(actual != expected):.4%} of {len(actual):,} labels differ.")


JOBS: dict[str, Callable[..., None]] = {
    job.__name__: job for job in (write_mosaic, train_forest, run_forest, compare_chunks)
}

if __name__ == "__main__":
    JOBS[sys.argv[1]](*sys.argv[2:])
