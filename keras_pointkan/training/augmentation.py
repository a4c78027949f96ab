"""The augmentation layers of a recipe."""

import dataclasses
import random
from collections.abc import Sequence

import keras

from ..layers import augmentation
from ..zoo.recipes import Recipe

MAX_CORRUPTION_SIGMA = 0.03
SCAN_CROP_OFFSET = 0.2  # so that an occluder hides nearly half of the shape


@dataclasses.dataclass(frozen=True)
class AugmentationStages:
    """The layers of a run, in the order of their application.

    Attributes:
        pose: Those that leave a shape complete and clean. A teacher sees their output.
        subsampling: Those that apply only before the recipe's `all_points_share`.
        degradation: The others.
    """

    pose: Sequence[keras.Layer] = ()
    subsampling: Sequence[keras.Layer] = ()
    degradation: Sequence[keras.Layer] = ()


def make_augmentation(
    recipe: Recipe, normals: bool, seed: int, custom_layers: Sequence[keras.Layer] = ()
) -> AugmentationStages:
    """Return the layers that `recipe` asks for, followed by `custom_layers`.

    Args:
        recipe: The hyperparameters.
        normals: Whether channels 3 to 5 are normals.
        seed: The seed of the run.
        custom_layers: The user's own layers.
    """

    def derive_seed(name: str) -> int:
        # By name, so that enabling one layer does not change the random numbers of another.
        return random.Random(f"{seed} {name}").getrandbits(30)

    pose: list[keras.Layer] = []
    if recipe.stretch:
        pose.append(augmentation.RandomScale(recipe.stretch, normals, seed=derive_seed("scale")))
    if recipe.mirror:
        pose.append(augmentation.RandomFlip(recipe.mirror_axis, normals, seed=derive_seed("flip")))
    if recipe.rotate != "none":
        pose.append(augmentation.RandomRotation(recipe.rotate, normals, seed=derive_seed("rotate")))
    subsampling = []
    if count := recipe.train_points:
        subsampling.append(augmentation.RandomSubsample(count, seed=derive_seed("subsample")))
    degradation: list[keras.Layer] = []
    if rate := recipe.scan_rate:
        degradation += [
            augmentation.RandomOcclusion(rate / 4, seed=derive_seed("occlusion")),
            augmentation.RandomCrop(rate / 4, SCAN_CROP_OFFSET, seed=derive_seed("occluder")),
            augmentation.RandomBackground(rate / 3, normals, seed=derive_seed("background")),
            augmentation.RandomClutter(rate / 8, seed=derive_seed("clutter")),
            augmentation.RandomScanLines(rate / 2, seed=derive_seed("lines")),
        ]
    if recipe.tilt:  # after the floor, which tilts with the shape
        degradation.append(augmentation.RandomTilt(recipe.tilt, normals, seed=derive_seed("tilt")))
    if recipe.jitter:
        degradation.append(augmentation.RandomJitter(recipe.jitter, seed=derive_seed("jitter")))
    if rate := recipe.outlier_exposure_rate:
        degradation.append(
            augmentation.RandomOutlierExposure(rate, normals, seed=derive_seed("outliers"))
        )
    if rate := recipe.corruption_rate:
        degradation += [
            augmentation.RandomCrop(rate / 2, seed=derive_seed("crop")),
            augmentation.RandomPointDropout(rate, seed=derive_seed("dropout")),
            augmentation.RandomJitter(MAX_CORRUPTION_SIGMA, rate, True, seed=derive_seed("noise")),
        ]
    return AugmentationStages(pose, subsampling, [*degradation, *custom_layers])
