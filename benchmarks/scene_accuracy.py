"""The accuracy of a scene model beside its peers. `docs/scene-training.md` has the commands."""

import argparse
import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from keras_pointkan import io, load_predictor, scenes
from keras_pointkan.io.scene import UNLABELLED, Scene, read_scene
from keras_pointkan.scenes.classes import GROUND

from . import scene_peers
from .markdown import format_table

Classifier = Callable[[Scene], np.ndarray]  # returns a class code per point
METHODS = ("model", "forest", "cloth")
VOXEL_SIZES = {"aerial": scene_peers.AERIAL_VOXEL_SIZES, "street": scene_peers.STREET_VOXEL_SIZES}


def load_model_classifier(name: str) -> Classifier:
    """Return a function that labels a whole scene at once with the model `name`."""
    predictor = load_predictor(name)
    assert predictor.card.scene is not None
    codes = np.array(predictor.card.scene["class_codes"])

    def classify(scene: Scene) -> np.ndarray:
        probabilities = scenes.compute_probabilities(
            lambda inputs: predictor.run_batch(inputs).probabilities,
            predictor.card,
            scene.xyz,
            scene.returns,
            pad=predictor.pads_batches,
        )
        return codes[probabilities.argmax(axis=1)]

    return classify


def label_files(classify: Classifier, directory: Path) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Return the true and the predicted codes of the labelled points of each file, by its name."""
    results = {}
    for path in io.find_files(directory):
        scene = read_scene(path)
        assert scene.classes is not None
        is_labelled = scene.classes != UNLABELLED
        predicted = classify(dataclasses.replace(scene, classes=None))
        results[path.stem] = scene.classes[is_labelled], predicted[is_labelled]
    return results


def compute_ious(results: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> dict[str, float]:
    """Return the IoU of each class over all points of `results`, and the mean of those."""
    expected, actual = map(np.concatenate, zip(*results.values(), strict=True))
    ious = {}
    for code in np.unique(expected):
        is_expected = expected == code
        is_actual = actual == code
        ious[f"class {code}"] = (is_expected & is_actual).sum() / (is_expected | is_actual).sum()
    return ious | {"mean": float(np.mean(list(ious.values())))}


def compute_ground_errors(results: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> dict[str, float]:
    """Return each file's fraction of points on the wrong side of ground, and the mean of those."""
    errors = {
        name: float(np.mean((expected == GROUND) != (actual == GROUND)))
        for name, (expected, actual) in results.items()
    }
    return errors | {"mean": float(np.mean(list(errors.values())))}


def main() -> None:
    """Print a Markdown table for each test directory."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path, help="a directory with train/ and test/")
    parser.add_argument("--model", default="edge_kan_aerial")
    parser.add_argument("--ground", type=Path, help="a directory to score by the ground error")
    parser.add_argument("--scales", choices=VOXEL_SIZES, default="aerial", help="of the forest")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    arguments = parser.parse_args()

    classifiers: dict[str, Classifier] = {}
    if "model" in arguments.methods:
        classifiers[Path(arguments.model).name] = load_model_classifier(arguments.model)
    if "forest" in arguments.methods:
        paths = io.find_files(arguments.dataset / "train")
        forest = scene_peers.train_forest(paths, VOXEL_SIZES[arguments.scales])
        classifiers["random forest"] = forest.classify
    if "cloth" in arguments.methods:
        classifiers["cloth filter"] = lambda scene: GROUND * scene_peers.filter_ground(scene.xyz)
    tables = [("IoU", arguments.dataset / "test", compute_ious)]
    if arguments.ground:
        tables.append(("total error", arguments.ground, compute_ground_errors))
    for title, directory, compute_scores in tables:
        scores = [compute_scores(label_files(c, directory)) for c in classifiers.values()]
        rows = ([key, *(f"{100 * score[key]:.1f}" for score in scores)] for key in scores[0])
        print(format_table([title, *classifiers], "l" + "r" * len(scores), rows), flush=True)


if __name__ == "__main__":
    main()
