"""The exception for invalid input, and helpers that build its messages.

A message names a parameter in backticks, alone or with a value: `` `data_dir` `` or
`` `batch_size=28` ``. The command line rewrites those as its own options.
"""

import difflib
import numbers
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import pydantic

Schema = TypeVar("Schema", bound=pydantic.BaseModel)
MIN_SUGGESTION_SIMILARITY = 0.6


class PointKANError(ValueError):
    """Invalid settings, files or run state. The message gives the cause and how to correct it."""


def make_unknown_error(kind: str, name: object, choices: Iterable[str]) -> PointKANError:
    """Return the error for a name that is not among `choices`.

    Args:
        kind: What the name identifies, such as `"dataset"`.
        name: The received value.
        choices: The valid names. The first of the most similar ones is suggested.
    """
    choices = list(choices)
    similarities = {
        choice: difflib.SequenceMatcher(None, choice, str(name).lower()).ratio()
        for choice in choices
    }
    closest = max(similarities, key=similarities.__getitem__, default="")
    is_similar = similarities.get(closest, 0) >= MIN_SUGGESTION_SIMILARITY
    hint = f" Did you mean {closest!r}?" if is_similar else ""
    return PointKANError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(choices)}.")


def parse_settings(schema: type[Schema], values: Mapping[str, Any]) -> Schema:
    """Validate `values` against `schema`, converting any that are strings.

    Args:
        schema: A pydantic model.
        values: Values by field name or alias.

    Returns:
        An instance of `schema`.

    Raises:
        PointKANError: If a name is unknown or a value is invalid.
    """
    names = [field.alias or name for name, field in schema.model_fields.items()]
    for name in values:
        if name not in names:
            raise make_unknown_error("setting", name, names)
    try:
        return schema(**values)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        reason = first["msg"].removeprefix("Value error, ")
        subject = f"setting {first['loc'][0]}={first['input']!r}" if first["loc"] else "settings"
        raise PointKANError(f"Invalid {subject}: {reason}.") from None


def check_positive_int(name: str, value: Any) -> int:
    """Return `value`, the argument of the parameter `name`, as an `int`.

    Raises:
        PointKANError: If `value` is not an integer of at least 1.
    """
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or value < 1:
        raise PointKANError(f"`{name}` must be an integer of at least 1. Received: {value!r}.")
    return int(value)
