"""Score `predict` and `segment`, with all their preprocessing, on the test splits."""

import argparse
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from scipy.spatial import cKDTree

from keras_pointkan import data, predict, segment
from keras_pointkan.inference import Prediction, Segmentation
from keras_pointkan.tasks import get_task
from keras_pointkan.transforms import corruptions

# Each dataset's classes that have no counterpart in the other.
NOT_IN_MODELNET = "Bag Cap Earphone Knife Motorbike Pistol Rocket Skateboard"
NOT_IN_SHAPENET = (
    "bathtub bookshelf curtain door keyboard monitor person plant sink stairs tent toilet"
)
KITTI_CLASSES = {"car": "car", "pedestrian": "person"}  # with their names in ModelNet40


def upsample_cloud(cloud: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return `cloud` with ten times the points, interpolated between nearest neighbors."""
    neighbors = cKDTree(cloud).query(cloud, 7)[1].repeat(9, axis=0)
    corners = np.c_[neighbors[:, 0], rng.permuted(neighbors[:, 1:], axis=1)[:, :2]]
    weights = rng.dirichlet((2, 1, 1), len(corners))
    return np.vstack([cloud, np.einsum("pc,pcx->px", weights, cloud[corners])])


def add_outliers(cloud: np.ndarray, extent: float, rng: np.random.Generator) -> np.ndarray:
    """Return `cloud` with 1% more points, uniform in `[-extent, extent]` on each axis."""
    return np.vstack([cloud, rng.uniform(-extent, extent, (len(cloud) // 100, 3))])


def select_classes(dataset: data.ArrayDataset, names: str) -> list[np.ndarray]:
    """Return the clouds of `dataset` whose class is one of the space-separated `names`."""
    mask = np.isin(np.take(dataset.class_names, dataset.labels), names.split())
    return list(dataset.points[mask])


def print_row(
    title: str, results: Sequence[Prediction | Segmentation], score: float | None = None
) -> None:
    """Print a Markdown row with `score` and the fraction of `results` that are `unsure`."""
    unsure_fraction = np.mean([result.unsure for result in results])
    cell = "" if score is None else f"{100 * score:.1f}"
    print(f"| {title} | {len(results):,} | {cell} | {100 * unsure_fraction:.1f} |", flush=True)


def score_predict(modelnet: data.ArrayDataset, shapenet: data.ArrayDataset) -> None:
    """Print the rows of `predict`: on `modelnet`, and on the unknown classes of `shapenet`."""
    rng = np.random.default_rng(0)

    def classify(title: str, clouds: Iterable[np.ndarray], up: str = "auto") -> None:
        results = predict(clouds, up=up)
        labels = [modelnet.class_names.index(result.label) for result in results]
        print_row(f"`predict`, {title}", results, float(np.mean(labels == modelnet.labels)))

    classify("upright, with `--up y`", list(modelnet.points), "y")
    dense_clouds = (upsample_cloud(cloud, rng) for cloud in modelnet.points)
    classify("ten times as dense, with `--up y`", dense_clouds, "y")
    for extent in (1, 10):
        clouds = (add_outliers(cloud, extent, rng) for cloud in modelnet.points)
        classify(f"1% outliers within {extent}x the radius, with `--up y`", clouds, "y")
    corrupted = {
        "upright": modelnet,
        "any up axis, random yaw": corruptions.randomize_up_axis(modelnet, normals=False),
        "tilted by 20 degrees": corruptions.apply_tilt(modelnet, 20, normals=False),
        "any rotation": corruptions.randomize_rotation(modelnet, normals=False),
        "on a patch of floor": corruptions.add_background(modelnet, False, False, rng),
        "half missing": corruptions.crop_half(modelnet, rng),
    }
    for title, dataset in corrupted.items():
        classify(title, list(dataset.points))
    print_row("`predict`, unknown classes", predict(select_classes(shapenet, NOT_IN_MODELNET)))


def score_segment(shapenet: data.ArrayDataset, modelnet: data.ArrayDataset) -> None:
    """Print the rows of `segment`: on `shapenet`, and on the unknown categories of `modelnet`."""
    categories = np.take(shapenet.class_names, shapenet.labels)
    rotated = corruptions.randomize_rotation(shapenet, normals=False)
    for title, dataset in (("upright", shapenet), ("any rotation", rotated)):
        results = segment(list(dataset.points))
        is_correct = categories == [result.category for result in results]
        accuracy = is_correct.mean()
        print_row(f"`segment`, {title}: the category", results, accuracy)
        parts = np.stack([result.labels for result in results])[is_correct]
        scores = get_task("segmentation").compute_scores(shapenet.take(is_correct), parts)
        miou = scores.metrics["instance_miou"] * accuracy
        print_row("the same: mIoU, with 0 for a wrong category", results, miou)
    print_row("`segment`, unknown categories", segment(select_classes(modelnet, NOT_IN_SHAPENET)))


def score_real_scans(kitti: Path) -> None:
    """Print the rows of `predict` on the LiDAR crops in the `test` subdirectory of `kitti`."""
    for directory, label in KITTI_CLASSES.items():
        results = predict(kitti / "test" / directory)
        accuracy = float(np.mean([result.label == label for result in results]))
        print_row(f"`predict`, real LiDAR scans: {directory}s named `{label}`", results, accuracy)


def main() -> None:
    """Print the table for the data directories on the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modelnet", help="the directory of a copy of ModelNet40")
    parser.add_argument("shapenet", help="the directory of a copy of ShapeNet part")
    parser.add_argument("--kitti", type=Path, help="a directory of KITTI's objects: test/CLASS/...")
    options = parser.parse_args()
    modelnet = data.load("modelnet40", "test", options.modelnet)
    shapenet = data.load("shapenet-part", "test", options.shapenet, points=2048)
    print("| input | shapes | score | marked `unsure` |\n|---|--:|--:|--:|")
    if options.kitti:
        score_real_scans(options.kitti)
    score_predict(modelnet, shapenet)
    score_segment(shapenet, modelnet)


if __name__ == "__main__":
    main()
