"""Training hyperparameters, and each architecture's named values for them."""

import os
from typing import Annotated, Any, Literal

import pydantic
from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat, PositiveInt

from ..scenes.classes import parse_classes

# Values by recipe name. They are `Recipe` keys, and architecture settings that affect training.
Recipes = dict[str, dict[str, Any]]

MIN_DROPOUT_POINTS = 96  # the distinct points that `damage` leaves in a sparse cloud


def _split_names(value: Any) -> Any:
    names = value.split(",") if isinstance(value, str) else value
    names = names if isinstance(names, list | tuple) else [names]
    if not all(isinstance(name, str | os.PathLike) for name in names):
        raise ValueError("it takes the names or paths of saved models")
    return [os.fspath(name).strip() for name in names]


def _split_codes(value: Any) -> Any:
    return str(value).split(",") if isinstance(value, str | int) else value


def _check_classes(value: Any) -> Any:
    if isinstance(value, str):
        parse_classes(value)
    return value


class Recipe(pydantic.BaseModel):
    """Training hyperparameters. `docs/training.md` describes them.

    A field with an alias is set and stored under that alias.
    """

    model_config = pydantic.ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, serialize_by_alias=True
    )

    epochs: PositiveInt
    batch_size: int = Field(32, ge=2)  # batch normalization needs two clouds
    min_steps_per_epoch: PositiveInt = Field(1, alias="least_steps")
    points: PositiveInt = 1024
    train_points: PositiveInt | None = None
    all_points_fraction: float = Field(0.3, ge=0, le=1, alias="all_points_share")
    category: str | None = None
    validation: float = Field(0.0, ge=0, lt=1)
    early_stopping: PositiveInt | None = None
    keep_best: bool = False

    optimizer: Literal["adamw", "muon", "sgd"] = "adamw"
    learning_rate: PositiveFloat = 1e-3
    schedule: Literal["cosine", "halving"] = "cosine"
    weight_decay: NonNegativeFloat = 0.0
    label_smoothing: float = Field(0.0, ge=0, lt=1)
    confidence: float | None = Field(None, gt=0.5, lt=1)
    balance: float = Field(0.0, ge=0, le=1)
    norm_momentum: Literal["fixed", "rising", "frozen"] = "fixed"
    precision: Literal["full", "mixed"] = "full"
    teacher: Annotated[tuple[str, ...], BeforeValidator(_split_names)] = ()
    distillation: float = Field(0.7, gt=0, le=1)
    temperature: PositiveFloat = 2.0

    rotate: Literal["none", "quarter", "yaw", "axes"] = "none"
    mirror: bool = False
    mirror_axis: Literal["x", "z"] = "z"
    stretch: float = Field(0.0, ge=0, lt=1)
    jitter: NonNegativeFloat = 0.0
    tilt: float = Field(0.0, ge=0, le=90)
    scan_rate: float = Field(0.0, ge=0, le=1, alias="scan")
    corruption_rate: float = Field(0.0, ge=0, le=0.5, alias="damage")
    outlier_exposure_rate: float = Field(0.0, ge=0, le=0.5, alias="unsure")

    voxel_size: float | None = Field(None, ge=1e-4, le=1e3)
    classes: Annotated[str | None, BeforeValidator(_check_classes)] = None
    ignore: Annotated[tuple[int, ...], BeforeValidator(_split_codes)] = ()
    min_density: PositiveFloat | None = None
    synthesis: float = Field(0.0, ge=0, le=1)

    @property
    def selects_best_epoch(self) -> bool:
        """Whether the result is the epoch with the best validation score, and not the last."""
        return self.keep_best or bool(self.early_stopping)


RECIPE_KEYS = tuple(field.alias or name for name, field in Recipe.model_fields.items())

# The headings about the up axis that a model has seen, by the value of `Recipe.rotate`.
HEADINGS = {
    "none": "facing as in the training data",
    "quarter": "facing as in the training data or a quarter or half turn from it",
}

_CLASSIFICATION = {
    "epochs": 30,
    "train_points": 256,
    "weight_decay": 0.05,
    "label_smoothing": 0.2,
    "rotate": "quarter",
    "mirror": True,
    "stretch": 0.2,
}
_SEGMENTATION = {
    "epochs": 30,
    "points": 2048,
    "train_points": 512,
    "all_points_share": 0.1,
    "weight_decay": 0.05,
    "label_smoothing": 0.1,
    "stretch": 0.1,
}
# For a user's own network, which may depend on its number of points.
CUSTOM_RECIPES: Recipes = {
    "classification": _CLASSIFICATION | {"train_points": None},
    "segmentation": _SEGMENTATION | {"train_points": None},
}
_DAMPED = {"damped_transformers": True}

_EDGE_KAN = {"optimizer": "muon", "weight_decay": 0.05, "mirror": True, "rotate": "yaw"}
_EDGE_KAN_CLASSES = _EDGE_KAN | {"label_smoothing": 0.2, "confidence": 0.99, "balance": 0.3}
_EDGE_KAN_PARTS = _SEGMENTATION | _EDGE_KAN | {"epochs": 40, "learning_rate": 6e-3, "stretch": 0.15}
_ALIGNED = {"rotate": "none", "common_yaw": False}  # for shapes that all have one heading
_EDGE_KAN_DEFAULT = {
    **_EDGE_KAN_CLASSES,
    "epochs": 100,
    "batch_size": 64,
    "learning_rate": 8e-3,
    "widths": (96, 160),
    "stretch": 0.15,
    "damage": 0.3,
    "unsure": 0.2,
}
EDGE_KAN_CLASSIFIER: Recipes = {
    "default": _EDGE_KAN_DEFAULT,
    "scans": {
        **_EDGE_KAN_DEFAULT,
        "learning_rate": 5e-3,
        "balance": 0.6,
        "scan": 0.55,
        "tilt": 15,
        "damage": 0.2,
    },
    "aligned": {
        **_EDGE_KAN_CLASSES,
        **_ALIGNED,
        "epochs": 24,
        "learning_rate": 6e-3,
        "stretch": 0.25,
        "mirror_axis": "x",
    },
}
EDGE_KAN_SEGMENTER: Recipes = {"default": _EDGE_KAN_PARTS, "aligned": _EDGE_KAN_PARTS | _ALIGNED}
_EDGE_KAN_SCENE = {
    **_EDGE_KAN,
    "epochs": 25,
    "least_steps": 60,
    "batch_size": 4,
    "points": 4096,
    "learning_rate": 8e-3,
    "stretch": 0.15,
}
EDGE_KAN_SCENE: Recipes = {
    "default": _EDGE_KAN_SCENE | {"balance": 0.2},
    "aerial": {
        **_EDGE_KAN_SCENE,
        "epochs": 24,
        "least_steps": 300,
        "voxel_size": 1.0,
        "jitter": 0.12,
        "min_density": 0.12,
        "synthesis": 0.6,
    },
}

POINTNET_KAN_CLASSIFIER: Recipes = {
    "default": {
        **_CLASSIFICATION,
        "epochs": 250,
        "batch_size": 64,
        "learning_rate": 4e-4,
        "label_smoothing": 0.1,
        "balance": 0.5,
        "pooled_statistics": True,
    },
    "paper": {"epochs": 300, "batch_size": 64, "learning_rate": 5e-4, "schedule": "halving"},
}
POINTNET_KAN_SEGMENTER: Recipes = {
    "default": {
        **_SEGMENTATION,
        "epochs": 32,
        "train_points": 256,
        "all_points_share": 0.06,
        "pooled_statistics": True,
    },
    "paper": {"epochs": 200, "points": 2048, "schedule": "halving"},
}

_DFT_NET_PAPER = {
    "epochs": 100,
    "optimizer": "sgd",
    "schedule": "halving",
    "norm_momentum": "rising",
    "rotate": "yaw",
    "stretch": 0.2,
    "jitter": 0.02,
}
DFT_NET_CLASSIFIER: Recipes = {
    "default": {
        **_CLASSIFICATION,
        **_DAMPED,
        "epochs": 36,
        "all_points_share": 0.08,
        "learning_rate": 2e-3,
        "confidence": 0.99,
        "balance": 0.3,
    },
    "paper": _DFT_NET_PAPER,
}
DFT_NET_SEGMENTER: Recipes = {
    "default": _SEGMENTATION | _DAMPED,
    "paper": _DFT_NET_PAPER | {"points": 2048},
}

_POINTNET_PAPER = {"schedule": "halving", "norm_momentum": "rising"}
POINTNET_CLASSIFIER: Recipes = {
    "default": _CLASSIFICATION | _DAMPED | {"epochs": 50, "all_points_share": 0.1},
    "paper": _POINTNET_PAPER | {"epochs": 250, "rotate": "yaw", "jitter": 0.02},
}
POINTNET_SEGMENTER: Recipes = {
    "default": _SEGMENTATION | _DAMPED,
    "paper": _POINTNET_PAPER | {"epochs": 200, "points": 2048},
}

_DGCNN_PAPER = {
    "epochs": 250,
    "optimizer": "sgd",
    "learning_rate": 0.1,
    "weight_decay": 1e-3,  # decoupled; at momentum 0.9, about the authors' coupled 1e-4
    "label_smoothing": 0.2,
}
DGCNN_CLASSIFIER: Recipes = {"default": _CLASSIFICATION, "paper": _DGCNN_PAPER | {"stretch": 0.4}}
DGCNN_SEGMENTER: Recipes = {
    "default": _SEGMENTATION | _DAMPED,
    "paper": _DGCNN_PAPER | {"epochs": 200, "points": 2048},
}
