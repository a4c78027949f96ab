"""Point-cloud classification and part segmentation with Keras 3.

Names are imported on first use, so reading files and running ONNX models never imports Keras.
"""

import importlib
from typing import TYPE_CHECKING, Any

import wrapt

if TYPE_CHECKING:
    from . import data, io, layers, models, plots, progress, scenes, training, zoo
    from .data import register_dataset
    from .evaluation import evaluate
    from .exporting import export
    from .inference import Predictor, embed, inspect, load_predictor, predict, prepare, segment
    from .ops.device import configure_allocator
    from .training import train
    from .utils.errors import PointKANError
    from .zoo import catalog, register_architecture

    __version__: str

__all__ = [
    "PointKANError",
    "Predictor",
    "catalog",
    "configure_allocator",
    "data",
    "embed",
    "evaluate",
    "export",
    "inspect",
    "io",
    "layers",
    "load_predictor",
    "models",
    "plots",
    "predict",
    "prepare",
    "progress",
    "register_architecture",
    "register_dataset",
    "scenes",
    "segment",
    "train",
    "training",
    "zoo",
]

# The module that defines each name of `__all__`. The other names are submodules.
_MODULES = {
    "PointKANError": "utils.errors",
    "catalog": "zoo",
    "configure_allocator": "ops.device",
    "evaluate": "evaluation",
    "export": "exporting",
    "register_architecture": "zoo",
    "register_dataset": "data",
    "train": "training",
    **dict.fromkeys(
        ("Predictor", "embed", "inspect", "load_predictor", "predict", "prepare", "segment"),
        "inference",
    ),
}

if not TYPE_CHECKING:  # a type checker would accept any attribute of a module with `__getattr__`

    def __getattr__(name: str) -> Any:
        if name == "__version__":
            return importlib.import_module("importlib.metadata").version("keras-pointkan")
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = importlib.import_module(f".{_MODULES.get(name, name)}", __name__)
        return getattr(module, name) if name in _MODULES else module


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def _register_layers(keras: Any) -> None:
    importlib.import_module(".models", __name__)


# `keras.saving.load_model` needs the layers registered, whichever package is imported first.
wrapt.register_post_import_hook(_register_layers, "keras")
