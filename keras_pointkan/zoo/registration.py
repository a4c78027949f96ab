"""Architectures from outside the package."""

import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import pydantic

from ..tasks import TaskName
from ..utils.errors import PointKANError, make_unknown_error
from .architectures import ARCHITECTURES, CUSTOM_ARCHITECTURE, ArchitectureSpec
from .recipes import CUSTOM_RECIPES, RECIPE_KEYS
from .settings import Settings

Builder = TypeVar("Builder", bound=Callable[..., Any])
CATEGORY_PARAMETER = "category"
RESERVED_KEYS = (*RECIPE_KEYS, *Settings.model_fields, "recipe", "seed", "task", "activation")


def register_architecture(
    name: str, task: TaskName = "classification", recipe: Mapping[str, Any] | None = None
) -> Callable[[Builder], Builder]:
    """Return a decorator that makes a network available to `train` and `models.build` as `name`.

    The decorated function is called as `build(points, num_classes, **settings)`. It takes the
    symbolic, normalized points `(batch, points, channels)`, and returns logits. Its parameters
    with defaults are the architecture's settings. A segmenter's may also take `category`: the
    one-hot `(batch, categories)`, or `None`.

    Args:
        name: Letters, digits, `-` and `_`. Registering it again replaces the function.
        task: `"classification"`, or `"segmentation"` for a label per point.
        recipe: Recipe fields that replace the generic defaults.

    Raises:
        PointKANError: If `name` is invalid or built in, or a parameter has no default or has the
            name of a recipe field.
    """
    if task not in CUSTOM_RECIPES:
        raise make_unknown_error("task", task, CUSTOM_RECIPES)
    is_built_in = any(spec.build is None for spec in ARCHITECTURES.get(str(name), {}).values())
    if is_built_in or name == CUSTOM_ARCHITECTURE or not re.fullmatch(r"\w[\w-]*", str(name)):
        raise PointKANError(
            "`name` must be letters, digits, - and _, and not that of a built-in architecture. "
            f"Received: {name!r}."
        )

    def register_builder(build: Builder) -> Builder:
        parameters = dict(list(inspect.signature(build, eval_str=True).parameters.items())[2:])
        takes_category = parameters.pop(CATEGORY_PARAMETER, None) is not None
        fields = {key: _make_field(parameter) for key, parameter in parameters.items()}
        schema = pydantic.create_model("RegisteredSettings", __base__=Settings, **fields)

        def build_logits(points: Any, num_classes: int, settings: Any, category: Any = None) -> Any:
            keywords = {key: getattr(settings, key) for key in fields}
            keywords |= {CATEGORY_PARAMETER: category} if takes_category else {}
            return build(points, num_classes, **keywords)

        recipes = {"default": CUSTOM_RECIPES[task] | dict(recipe or {})}
        ARCHITECTURES.setdefault(name, {})[task] = ArchitectureSpec(schema, recipes, build_logits)
        return build

    return register_builder


def _make_field(parameter: inspect.Parameter) -> Any:
    """Return the type and the default of the setting for `parameter`."""
    if parameter.default is parameter.empty or parameter.name in RESERVED_KEYS:
        raise PointKANError(
            f"The parameter {parameter.name!r} needs a default, and a name that no recipe field "
            "or input setting has."
        )
    if parameter.annotation is not parameter.empty:
        return parameter.annotation, parameter.default
    return Any if parameter.default is None else type(parameter.default), parameter.default
