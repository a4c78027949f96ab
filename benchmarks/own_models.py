"""Fine-tune `edge_kan` on directories, and score its accuracy and its rejection of other shapes."""

import argparse
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import trimesh

from keras_pointkan import data, predict, train
from keras_pointkan.transforms.geometry import UP_AXES

TRAINING_COUNT = 30  # per class
TEST_COUNT = 100
FOREIGN_COUNT = 400
CLASS_GROUPS = (
    ("chair", "lamp", "table"),
    ("airplane", "bookshelf", "sofa"),
    ("bottle", "car", "monitor", "piano", "plant", "toilet"),
)

# The clouds of each class, by split.
Shapes = dict[str, dict[str, list[np.ndarray]]]


def generate_primitives(rng: np.random.Generator) -> Shapes:
    """Return boxes and upright cylinders of random proportions."""

    def sample_clouds(name: str, count: int) -> Iterator[np.ndarray]:
        for sides in rng.uniform(0.5, 2, (count, 3)):
            box = trimesh.creation.box(sides)
            mesh = box if name == "box" else trimesh.creation.cylinder(sides[0] / 2, sides[1])
            yield trimesh.sample.sample_surface(mesh, 1024, seed=rng)[0] @ UP_AXES["z"]

    return {
        split: {name: list(sample_clouds(name, count)) for name in ("box", "cylinder")}
        for split, count in (("train", TRAINING_COUNT), ("test", TEST_COUNT))
    }


def select_shapes(splits: dict[str, data.ArrayDataset], names: tuple[str, ...]) -> Shapes:
    """Return the first clouds of the classes `names` in each of `splits`."""
    counts = {"train": TRAINING_COUNT, "test": TEST_COUNT}
    return {
        split: {
            name: list(dataset.points[dataset.labels == dataset.class_names.index(name)])[
                : counts[split]
            ]
            for name in names
        }
        for split, dataset in splits.items()
    }


def write_shapes(shapes: Shapes, root: Path) -> None:
    """Write `shapes` as `SPLIT/CLASS/INDEX.npy` under `root`."""
    for split, classes in shapes.items():
        for name, clouds in classes.items():
            (root / split / name).mkdir(parents=True)
            for index, cloud in enumerate(clouds):
                np.save(root / split / name / f"{index}.npy", cloud)


def score_directory(title: str, root: Path, foreign: np.ndarray, **overrides: Any) -> None:
    """Train on `root` with `overrides`, and print its row. The `foreign` clouds have y up."""
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        run = train("edge_kan", root, out=out, **overrides)
        seconds = time.perf_counter() - start
    card = run.model.card
    if card.radius_range:  # so that their size does not give them away
        foreign = foreign * np.sqrt(np.prod(card.radius_range))
    predictor = run.model.build_predictor()
    results = predict(root / "test", predictor), predict(list(foreign), predictor, up="y")
    fractions = [run.scores.metrics[key] for key in ("overall_accuracy", "mean_class_accuracy")]
    fractions += [float(np.mean([result.unsure for result in group])) for group in results]
    cells = " | ".join(f"{100 * fraction:.1f}" for fraction in fractions)
    print(f"| {title} | {cells} | {seconds:.0f} |", flush=True)


def main() -> None:
    """Print the table for the data directories on the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modelnet", help="the directory of a copy of ModelNet40")
    parser.add_argument("--kitti", type=Path, help="a directory of KITTI's objects, with splits")
    options = parser.parse_args()
    rng = np.random.default_rng(0)
    splits = {name: data.load("modelnet40", name, options.modelnet) for name in ("train", "test")}
    test = splits["test"]

    def sample_foreign(own_classes: tuple[str, ...]) -> np.ndarray:
        is_foreign = ~np.isin(np.take(test.class_names, test.labels), own_classes)
        return rng.choice(test.points[is_foreign], FOREIGN_COUNT, replace=False)

    print("| directory | overall | mean class | own unsure | foreign unsure | seconds |")
    print("|---|--:|--:|--:|--:|--:|")
    directories = [generate_primitives(rng), *(select_shapes(splits, x) for x in CLASS_GROUPS)]
    for shapes in directories:
        names = tuple(shapes["train"])
        with tempfile.TemporaryDirectory() as root:
            write_shapes(shapes, Path(root))
            score_directory(", ".join(names), Path(root), sample_foreign(names))
    if options.kitti:
        foreign = sample_foreign(("car", "person"))
        score_directory("KITTI", options.kitti, foreign)
        score_directory("KITTI, `size=true`", options.kitti, foreign, size=True)


if __name__ == "__main__":
    main()
