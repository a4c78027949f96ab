"""The model that a run starts from."""

from pathlib import Path

import keras

from .. import models, zoo
from ..data import ArrayDataset
from ..evaluation.splits import has_same_classes
from ..models import PointCloudModel, transfer
from ..models.precision import set_precision
from ..progress import Progress
from ..scenes.classes import ClassMap, get_class_map
from ..utils.errors import PointKANError
from ..zoo.architectures import CUSTOM_ARCHITECTURE
from ..zoo.model_card import ModelCard
from .calibration import calibrate_logits
from .compatibility import check_recipe, check_saving
from .config import TrainingConfig
from .datasets import Splits
from .model_card import fill_card
from .scenes import SceneSplits


def initialize_model(
    config: TrainingConfig,
    splits: Splits,
    model: PointCloudModel | None,
    progress: Progress,
) -> PointCloudModel:
    """Seed the global generators, and return the model of a new run, with its card.

    Args:
        config: The configuration of the run.
        splits: Its data.
        model: The user's model, to be trained in place. Without it, that of `config` is built.
        progress: Receives notes.

    Raises:
        PointKANError: If the model does not fit the data, the recipe or the base model's weights.
    """
    base = zoo.load(config.base) if config.base else model
    base_card = base.card.model_copy(deep=True) if base is not None else None
    keras.utils.set_random_seed(config.seed)
    if isinstance(splits, SceneSplits):
        model, keeps_head = _initialize_scene_model(config, splits.classes, base, model)
    elif base is not None and (base is model or config.architecture == CUSTOM_ARCHITECTURE):
        model = base
        _check_shapes(model, splits.train)
        keeps_head = True
    else:
        dataset = splits.train
        model = models.build(
            config.architecture,
            dataset.target_count,
            config.task,
            part_counts=dataset.part_counts if len(dataset.part_counts) > 1 else None,
            **config.settings,
        )
        set_precision(model, "float32")  # the recipe sets it, and not a global policy
        keeps_head = base is not None and _transfer_weights(base, model, dataset, config)
    check_recipe(model, config.recipe, set(config.overrides))
    check_saving(model)
    fill_card(model.card, config, splits, base_card)
    if keeps_head and base_card and not config.recipe.category:
        _undo_calibration(model, base_card)
    if config.base:
        progress.note(f"Starting from {config.base}, with {'its' if keeps_head else 'a new'} head.")
    return model


def _initialize_scene_model(
    config: TrainingConfig,
    classes: ClassMap,
    base: PointCloudModel | None,
    model: PointCloudModel | None,
) -> tuple[PointCloudModel, bool]:
    """Return the model to train, and whether all its outputs start from those of `base`."""
    if model is not None:
        if model.card.num_classes != len(classes.names):
            raise PointKANError(
                f"The model has {model.card.num_classes} outputs, and the tiles have "
                f"{len(classes.names)} classes: {classes.format()}. Build it for those."
            )
        return model, True
    model = models.build(config.architecture, len(classes.names), config.task, **config.settings)
    set_precision(model, "float32")
    if base is None:
        return model, False
    transfer.copy_weights(base, model, include_head=False)
    known = get_class_map(base.card).indices if base.card.scene else {}
    pairs = {index: known[code] for index, code in enumerate(classes.codes) if code in known}
    transfer.copy_outputs(base, model, pairs)
    return model, len(pairs) == len(classes.names)


def restore_model(path: Path, model: PointCloudModel | None) -> PointCloudModel:
    """Load the `.keras` file of a run: into the user's `model`, if there is one.

    Raises:
        PointKANError: If `model` has other weights than the file.
    """
    if model is None:
        return zoo.load(path)
    try:
        model.load_weights(path)
    except ValueError:
        raise PointKANError(f"The model has other layers than the one in {path}.") from None
    model.card = zoo.card(path)
    return model


def _check_shapes(model: PointCloudModel, dataset: ArrayDataset) -> None:
    card = model.card
    part_counts = dataset.part_counts if len(dataset.part_counts) > 1 else None
    if card.num_classes != dataset.target_count or card.part_counts != part_counts:
        categories = f", in categories of {part_counts} parts" if part_counts else ""
        raise PointKANError(
            f"The model has {card.num_classes} outputs, and the data needs {dataset.target_count}"
            f"{categories}. Build it for those: only a built-in or registered architecture, "
            "given by the name of its preset or run, gets a new head."
        )
    if model.fixed_point_count not in (None, dataset.points.shape[1]):
        raise PointKANError(
            f"The model takes exactly {model.fixed_point_count} points per cloud, and the data "
            f"has {dataset.points.shape[1]}."
        )


def _transfer_weights(
    base: PointCloudModel, model: PointCloudModel, dataset: ArrayDataset, config: TrainingConfig
) -> bool:
    """Copy the weights of `base` to `model`, and return whether that included the head."""
    if (index := base.card.find_category(config.recipe.category)) is not None:
        transfer.copy_category(base, model, index)
        return True
    keeps_head = has_same_classes(base.card, dataset)
    transfer.copy_weights(base, model, include_head=keeps_head)
    return keeps_head


def _undo_calibration(model: PointCloudModel, base: ModelCard) -> None:
    """The head of a finished run is calibrated, and the end of this run calibrates it again."""
    if base.training and (recipe := base.get_recipe()):
        calibrate_logits(model, recipe, invert=True)
