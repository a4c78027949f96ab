"""The configuration of a run: every value that determines its result."""

from typing import Any, Literal

import pydantic

from ..tasks import TaskName
from ..utils.errors import PointKANError
from ..zoo.architectures import CUSTOM_ARCHITECTURE
from ..zoo.recipes import Recipe


class DirectoryOptions(pydantic.BaseModel):
    """How a user's directory is read. `docs/custom-datasets.md` describes the fields."""

    model_config = pydantic.ConfigDict(frozen=True)

    up: Literal["auto", "any", "x", "y", "z", "-x", "-y", "-z"] = "auto"
    channels: str | None = None
    columns: str | None = None
    units: str | None = pydantic.Field(None, coerce_numbers_to_str=True)


class TrainingConfig(pydantic.BaseModel):
    """The content of a run's `settings.json`, in which a field with an alias has that key.

    Attributes:
        architecture: The name of the architecture.
        base: The preset or file that is fine-tuned, if any.
        task: The name of the task.
        dataset: The name of the dataset, or the absolute path of the user's directory.
        seed: The random seed.
        recipe_name: The named recipe that `recipe` started from.
        recipe: The hyperparameters.
        settings: The settings of the architecture.
        overrides: The values that the user set.
        directory_options: Set if `dataset` is a user's directory.
        channels: For a directory: the columns that the model takes.
        up: For a directory: the given or estimated up axis.
        data_dir: The local copy of a named dataset.
        fingerprint: The fingerprint of the training split.
        split_version: For a directory: 1 groups the files with equal bytes in an automatic split,
            and 2 those with the same shape. A run resumes with the version that it started with.
        base_digests: The digests of the files that `base` or a teacher was trained on,
            space-separated.
        has_model_object: Whether the run trains a Keras model that was passed to `train`.
        has_arrays: Whether its data was passed to `train`, in memory.
        augmentation: The user's own augmentation layers, as text.
        layer_classes: The class of each layer of the Keras model that was passed to `train`.
    """

    model_config = pydantic.ConfigDict(frozen=True, serialize_by_alias=True)

    architecture: str
    base: str | None
    task: TaskName
    dataset: str
    seed: int
    recipe_name: str
    recipe: Recipe
    settings: dict[str, Any]
    overrides: dict[str, Any] = pydantic.Field(alias="changes")
    directory_options: DirectoryOptions | None = pydantic.Field(None, alias="folder")
    channels: list[str] | None = None
    up: str | None = None
    data_dir: str | None = None
    fingerprint: str | None = None
    split_version: Literal[1, 2] = 1
    base_digests: str = ""
    has_model_object: bool = False
    has_arrays: bool = False
    augmentation: list[str] = []
    layer_classes: list[str] = []

    @property
    def is_built(self) -> bool:
        """Whether the model exists before the run, so that the data cannot change its settings."""
        return self.has_model_object or self.architecture == CUSTOM_ARCHITECTURE

    def flatten_values(self) -> dict[str, Any]:
        """Return every value that a user can set, by the keyword that sets it."""
        model = self.base or self.architecture
        return {
            "model": f"a Keras model of {model}" if self.has_model_object else model,
            "dataset": f"{self.dataset} in memory" if self.has_arrays else self.dataset,
            "task": self.task,
            "seed": self.seed,
            "augmentation": self.augmentation,
            "recipe": self.recipe_name,
            **self.recipe.model_dump(mode="json"),
            **self.settings,
            **(self.directory_options.model_dump() if self.directory_options else {}),
        }


def check_resumable(requested: TrainingConfig, stored: TrainingConfig) -> None:
    """Raise `PointKANError` if `requested` sets a value that differs from that in `stored`."""
    new = requested.flatten_values()
    old = stored.flatten_values()
    for name in ("model", "dataset", "augmentation", *requested.overrides):
        if new[name] != old.get(name):
            raise PointKANError(
                f"This run was started with {name}={old.get(name)}, so it cannot resume with "
                f"{name}={new[name]}. Resume it unchanged, or start another run."
            )
    if requested.layer_classes != stored.layer_classes:
        raise PointKANError("The model has other layers than the one that this run started with.")
