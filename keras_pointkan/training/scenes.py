"""The data of a scene model's run: tiles on disk, from which each epoch draws crops."""

import dataclasses
import hashlib
import math
from collections.abc import Sequence
from pathlib import Path

import keras
import numpy as np

from ..data.directory import TERMS
from ..evaluation.scenes import check_scorable, score_tiles
from ..inference import Predictor
from ..io.scene import is_las
from ..progress import SILENT, Progress
from ..scenes import directory
from ..scenes.batches import SceneBatches
from ..scenes.classes import BUILDING, GROUND, ClassMap, choose_classes, get_class_map
from ..scenes.crops import MIN_KEPT_FRACTION, CropOptions, CropSampler
from ..scenes.density import estimate_voxel_size
from ..scenes.section import SceneSection
from ..scenes.store import Tile
from ..tasks import Scores
from ..utils.errors import PointKANError
from ..zoo.card_sections import DataSection
from ..zoo.model_card import ModelCard
from ..zoo.recipes import Recipe
from .augmentation import AugmentationStages
from .config import DirectoryOptions, TrainingConfig

MAX_SAMPLED_TILES = 16  # to estimate the voxel size
SAMPLE_SIZE = 50_000  # points of each
FINGERPRINT_LENGTH = 16


@dataclasses.dataclass(frozen=True)
class SceneSplits:
    """The counterpart of `DatasetSplits` for tiles, with the same attributes and methods.

    Attributes:
        classes: The outputs of the model.
    """

    train: list[Tile]
    validation: list[Tile] | None
    test: list[Tile] | None
    description: DataSection
    files: dict[str, list[str]]
    excluded_count: int
    classes: ClassMap

    def get_scored_split(self) -> tuple[str, list[Tile]]:
        return ("test", self.test) if self.test else ("validation", self.validation or [])

    def describe_size(self) -> str:
        return f"{sum(tile.point_count for tile in self.train):,} points"

    def make_batches(self, config: TrainingConfig) -> SceneBatches:
        recipe = config.recipe
        assert recipe.voxel_size
        options = CropOptions(
            recipe.voxel_size,
            recipe.points,
            recipe.stretch,
            recipe.jitter,
            recipe.min_density,
            recipe.synthesis,
        )
        sampler = CropSampler(self.train, self.classes, options)
        steps = math.ceil(sampler.voxel_count / (recipe.points * recipe.batch_size))
        return SceneBatches(
            sampler,
            self.classes,
            len(config.settings["widths"]),
            config.settings["k"],
            recipe.batch_size,
            max(steps, recipe.min_steps_per_epoch),
            config.seed,
        )

    def count_classes(self) -> np.ndarray:
        return np.sum([self.classes.count(tile.code_counts) for tile in self.train], axis=0)

    def make_augmentation(
        self, config: TrainingConfig, custom_layers: Sequence[keras.Layer]
    ) -> AugmentationStages:
        if custom_layers:
            raise PointKANError(
                "`augmentation` layers transform shapes, and cannot apply to a scene model, whose "
                "crops are augmented before they are voxelized."
            )
        return AugmentationStages()

    def score_split(
        self, predictor: Predictor, tiles: list[Tile], progress: Progress = SILENT
    ) -> Scores:
        return score_tiles(predictor, tiles, progress)

    def describe_inputs(self, card: ModelCard, recipe: Recipe) -> None:
        """Set the fields of `card` that describe the classes and the training tiles."""
        assert recipe.voxel_size
        densities = [tile.density for tile in self.train]
        lowest = min(min(densities), recipe.min_density or MIN_KEPT_FRACTION * min(densities))
        card.class_names = list(self.classes.names)
        card.poses = "z up, any yaw"
        card.up = "z"
        card.auxiliary_classifier = None
        card.scene = SceneSection(
            voxel_size=recipe.voxel_size,
            class_codes=self.classes.codes,
            density_range=[float(f"{density:.3g}") for density in (lowest, max(densities))],
            source_codes=list(map(list, self.classes.sources)),
        )


def compute_fingerprint(tiles: Sequence[Tile]) -> str:
    """Return a hash of the coordinates in metres and the class counts of `tiles`."""
    contents = [(tile.keys, sorted(tile.code_counts.items())) for tile in tiles]
    return hashlib.sha256(repr(contents).encode()).hexdigest()[:FINGERPRINT_LENGTH]


def load_scene_splits(
    config: TrainingConfig, options: DirectoryOptions, base: ModelCard | None, progress: Progress
) -> tuple[TrainingConfig, SceneSplits]:
    """Read and split the tiles of a run, which fine-tunes the model of `base`, if any.

    Returns:
        `config` with the classes and the voxel size in its recipe, and the splits.

    Raises:
        PointKANError: If the tiles are invalid, or too few to train on and to score.
    """
    root = Path(config.dataset)
    recipe = config.recipe
    paths = directory.find_tiles(root)
    if "train" not in paths:
        raise PointKANError(f"{root} has no training tiles, only those of {', '.join(paths)}.")
    tiles = {
        split: directory.load_tiles(members, options.units, options.columns, progress)
        for split, members in paths.items()
        if split == "train" or not recipe.validation
    }
    if len(paths) == 1:
        tiles["train"], tiles["test"] = directory.hold_out(tiles["train"])
    if recipe.validation:
        tiles = dict(
            zip(
                ("train", "val"), directory.hold_out(tiles["train"], recipe.validation), strict=True
            )
        )
    train = tiles["train"]
    classes = choose_classes(
        {code for tile in train for code in tile.code_counts},
        recipe.classes,
        recipe.ignore,
        all(is_las(tile.path) for tile in train),
        get_class_map(base) if base and base.scene else None,
    )
    if recipe.synthesis and GROUND not in classes.indices:
        raise PointKANError(
            f"`synthesis` needs the LAS codes for ground ({GROUND}) and buildings ({BUILDING}), "
            f"and the classes have the codes {sorted(classes.indices)}."
        )
    digests = {key for tile in train for key in tile.keys}
    excluded_count = 0
    for split in ("val", "test"):
        if candidates := tiles.get(split):
            leaked = digests | set(config.base_digests.split())
            tiles[split] = directory.remove_leaked(candidates, leaked, progress)
            excluded_count = len(candidates) - len(tiles[split])
            check_scorable(tiles[split], classes, progress)

    voxel_size = recipe.voxel_size or (base and base.scene and base.scene["voxel_size"])
    if not voxel_size:
        sampled = train[:: math.ceil(len(train) / MAX_SAMPLED_TILES)]
        voxel_size = estimate_voxel_size([tile.read_sample(SAMPLE_SIZE) for tile in sampled])
    progress.note(f"Voxels of {voxel_size:g} m. Classes: {classes.format()}")
    recipe = recipe.model_copy(update={"voxel_size": voxel_size, "classes": classes.format()})
    description = DataSection(name=root.name, terms=[TERMS], trained_on=" ".join(sorted(digests)))
    scored = tiles.get("test") or tiles["val"]
    description["scored_fingerprint"] = compute_fingerprint(scored)
    files = {
        split: [name for tile in members for name in _list_names(tile, root)]
        for split, members in tiles.items()
    }
    splits = SceneSplits(
        train, tiles.get("val"), tiles.get("test"), description, files, excluded_count, classes
    )
    return config.model_copy(update={"recipe": recipe}), splits


def _list_names(tile: Tile, root: Path) -> list[str]:
    """Return the relative path of `tile`, or for blocks of a file, `PATH/X/Y` for each."""
    name = root.name if tile.path == root else tile.path.relative_to(root).as_posix()
    return [name + key.removeprefix(tile.digest) for key in tile.keys]
