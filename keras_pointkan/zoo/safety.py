"""Checks of a `.keras` file that run before Keras reads it.

Keras' safe mode refuses a list of known names. This module accepts only a list of known kinds.
"""

import json
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

CONFIG_MEMBER = "config.json"
MAX_JSON_BYTES = 16 << 20  # a config takes under 1 MB, plus 13 bytes per training file
MAX_UNCHECKED_BYTES = 128 << 20
MAX_COMPRESSION_RATIO = 20  # trained weights compress by less than 2

# Tags of plain values in a config.
VALUE_TAGS = (
    "__keras_tensor__",
    "__tuple__",
    "__slice__",
    "__ellipsis__",
    "__numpy__",
    "__tensor__",
)
ALLOWED_MODULES = (
    "keras.layers",
    "keras.initializers",
    "keras.regularizers",
    "keras.constraints",
    "keras.dtype_policies",
    "keras.src.ops.nn",  # what an expression such as `x + y` on symbolic tensors stores
    "keras.src.ops.numpy",
    "keras.src.ops.core",
)
ALLOWED_CLASSES = (
    ("keras", "DTypePolicy"),
    ("keras", "Sequential"),
    ("keras.src.models.functional", "Functional"),
)
# These call a stored function, or open a stored path.
DENIED_CLASSES = (
    *("Lambda", "TorchModuleWrapper", "JaxLayer", "FlaxLayer", "TFSMLayer"),
    *("IntegerLookup", "StringLookup", "TextVectorization"),
)


class UnsafeModelError(ValueError):
    """The file is refused. The message is the cause."""


def read_config(path: Path) -> Any:
    """Parse the config of the `.keras` file at `path`, after a check of its members' sizes.

    Raises:
        UnsafeModelError: If a member would inflate beyond any real model's.
        zipfile.BadZipFile: If the file is not an archive.
        KeyError, ValueError: If it has no valid config.
    """
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        for member in members:
            if member.filename.endswith(".json") and member.file_size > MAX_JSON_BYTES:
                raise UnsafeModelError(
                    f"its {member.filename} has {member.file_size:,} bytes, and the limit is "
                    f"{MAX_JSON_BYTES:,}"
                )
        total = sum(member.file_size for member in members)
        if total > max(MAX_UNCHECKED_BYTES, MAX_COMPRESSION_RATIO * path.stat().st_size):
            raise UnsafeModelError(
                f"it would inflate to {total:,} bytes, over {MAX_COMPRESSION_RATIO} times its size"
            )
        with archive.open(CONFIG_MEMBER) as file:
            return json.loads(file.read(MAX_JSON_BYTES))


def check_config(
    config: dict[str, Any], registered: dict[str, Any], is_activation: Callable[[str], bool]
) -> None:
    """Check that every class and function that `config` names is allowed.

    Args:
        config: The content of `config.json`.
        registered: The objects that this process has registered with Keras, by registered name.
        is_activation: Whether a name is that of one of Keras' activation functions.

    Raises:
        UnsafeModelError: Naming the first object that is not allowed.
    """
    # A model is loaded without compiling, so Keras discards this entry.
    for node in _iter_objects(config | {"compile_config": None}):
        name = str(node["class_name"])
        module = node.get("module")
        if name == "function":
            name = str(node.get("config"))
            is_builtin = module in ("builtins", "keras.activations") and is_activation(name)
            is_allowed = is_builtin or name in registered
        elif custom := registered.get(str(node.get("registered_name"))):
            is_allowed = custom.__name__ == name  # Keras uses either name, depending on the context
        else:
            is_builtin = module in ALLOWED_MODULES and name.isidentifier() and name[0].isupper()
            is_allowed = name in VALUE_TAGS or is_builtin or (module, name) in ALLOWED_CLASSES
        if not is_allowed or name in DENIED_CLASSES:
            raise UnsafeModelError(
                f"it uses {name!r} of the module {module!r}. A model may hold only Keras' own "
                "layers without Lambda, activations and initializers, and objects that this "
                "process has registered with keras.saving.register_keras_serializable"
            )


def _iter_objects(root: Any) -> Iterator[dict[str, Any]]:
    stack = [root]
    while stack:
        node = stack.pop()
        if isinstance(node, dict):
            if "class_name" in node:
                yield node
            stack += node.values()
        elif isinstance(node, list):
            stack += node
