"""The architectures by name, without their layers, so that listing them needs no Keras."""

import dataclasses
from collections.abc import Callable
from typing import Any

from ..plugins import load_plugins
from ..tasks import SEMANTIC, TaskName
from ..utils.errors import PointKANError, make_unknown_error
from . import recipes, settings

CUSTOM_ARCHITECTURE = "custom"  # on the card of a user's own Keras model


@dataclasses.dataclass(frozen=True)
class ArchitectureSpec:
    """One architecture on one task.

    Attributes:
        settings: The schema of its settings, with their defaults.
        recipes: Its training recipes by name.
        build: For a registered architecture: its builder. `models.registry` has the others.
    """

    settings: type[settings.BaseSettings]
    recipes: recipes.Recipes
    build: Callable[..., Any] | None = None


ARCHITECTURES: dict[str, dict[TaskName, ArchitectureSpec]] = {
    "edge-kan": {
        "classification": ArchitectureSpec(settings.EdgeKANSettings, recipes.EDGE_KAN_CLASSIFIER),
        "segmentation": ArchitectureSpec(
            settings.EdgeKANSegmenterSettings, recipes.EDGE_KAN_SEGMENTER
        ),
        "semantic": ArchitectureSpec(settings.EdgeKANSceneSettings, recipes.EDGE_KAN_SCENE),
    },
    "pointnet-kan": {
        "classification": ArchitectureSpec(
            settings.PointNetKANSettings, recipes.POINTNET_KAN_CLASSIFIER
        ),
        "segmentation": ArchitectureSpec(
            settings.PointNetKANSegmenterSettings, recipes.POINTNET_KAN_SEGMENTER
        ),
    },
    "dft-net": {
        "classification": ArchitectureSpec(settings.GraphSettings, recipes.DFT_NET_CLASSIFIER),
        "segmentation": ArchitectureSpec(
            settings.DFTNetSegmenterSettings, recipes.DFT_NET_SEGMENTER
        ),
    },
    "pointnet": {
        "classification": ArchitectureSpec(settings.PointNetSettings, recipes.POINTNET_CLASSIFIER),
        "segmentation": ArchitectureSpec(
            settings.PointNetSegmenterSettings, recipes.POINTNET_SEGMENTER
        ),
    },
    "dgcnn": {
        "classification": ArchitectureSpec(settings.GraphSettings, recipes.DGCNN_CLASSIFIER),
        "segmentation": ArchitectureSpec(settings.DGCNNSegmenterSettings, recipes.DGCNN_SEGMENTER),
    },
}


def get_architecture(name: str, task: TaskName) -> ArchitectureSpec:
    """Return the specification of the architecture `name` for `task`.

    Raises:
        PointKANError: If `name` or `task` is unknown.
    """
    if name == CUSTOM_ARCHITECTURE:
        return ArchitectureSpec(settings.Settings, {"default": recipes.CUSTOM_RECIPES[task]})
    if name not in ARCHITECTURES:
        load_plugins()
    if name not in ARCHITECTURES:
        raise make_unknown_error("architecture", name, ARCHITECTURES)
    if task == SEMANTIC.name and task not in ARCHITECTURES[name]:
        raise PointKANError(
            f"{name} has no network for scenes, which is the task {task!r}. Use edge-kan, or to "
            "treat each file as one object with parts, set `task=segmentation`."
        )
    if task not in ARCHITECTURES[name]:
        raise make_unknown_error("task", task, ARCHITECTURES[name])
    return ARCHITECTURES[name][task]
