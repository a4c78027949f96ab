"""Choosing a model's runtime, and caching the loaded predictors."""

import functools
import os
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias

from .. import zoo
from ..utils.errors import PointKANError, make_unknown_error
from ..utils.filesystem import PathLike
from ..zoo import registry, storage
from .onnx_predictor import OnnxPredictor
from .predictor import Predictor

if TYPE_CHECKING:
    import keras

    from ..models import PointCloudModel

Model: TypeAlias = "PathLike | keras.Model | Predictor"
Runtime = Literal["auto", "keras"]
RUNTIMES = ("auto", "keras")
CACHE_SIZE = 8


def load_predictor(model: Model, runtime: Runtime = "auto", eager: bool = False) -> Predictor:
    """Load a model for inference. Loading an unchanged file again returns the same predictor.

    Args:
        model: A preset's name, a run directory, a `.keras` or `.onnx` file, a published model's
            address, or a Keras model, also your own. A `Predictor` is returned as it is.
        runtime: With `"auto"`, the default presets run in ONNX Runtime, without importing Keras.
            With `"keras"`, they run in Keras, also as the auxiliary classifiers of `model`.
        eager: Under TensorFlow, run a Keras model without compiling it. That is faster for up to
            about six files, and much slower for more.

    Returns:
        A `Predictor`. Call its `warm_up` to compile it before the first request.

    Raises:
        PointKANError: If `model` cannot be resolved or loaded.
    """
    if runtime not in RUNTIMES:
        raise make_unknown_error("runtime", runtime, RUNTIMES)
    if isinstance(model, Predictor):
        return model
    if not isinstance(model, str | os.PathLike):
        from ..models.wrapping import wrap_model

        return _wrap_model(wrap_model(model), runtime, eager)
    path = locate_model(model, runtime)
    status = path.stat()
    return _load_file(path, runtime, eager, status.st_mtime_ns, status.st_ino)


def load_preset(name: str, runtime: Runtime = "auto", eager: bool = False) -> Predictor:
    """Call `load_predictor` for the preset `name`, which no local run of that name can shadow."""
    path = registry.list_presets()[name]
    path = path if needs_keras(name, runtime) else path.with_name(registry.ONNX_FILE)
    return load_predictor(path, runtime, eager)


def needs_keras(model: PathLike, runtime: Runtime = "auto") -> bool:
    """Return whether `load_predictor(model, runtime)` or its auxiliary classifiers import Keras."""
    return runtime == "keras" or not (_is_onnx(model) or model in registry.ONNX_PRESETS)


def _is_onnx(model: PathLike) -> bool:
    return Path(model).suffix.lower() == ".onnx"


def locate_model(model: PathLike, runtime: Runtime) -> Path:
    """Return the `.onnx` or `.keras` file that `load_predictor(model, runtime)` loads.

    Raises:
        PointKANError: If there is none.
    """
    if _is_onnx(model):
        if not (path := Path(model).expanduser()).is_file():
            raise PointKANError(f"Cannot load {model}: there is no such file.")
        return path.absolute()
    path = storage.resolve_model(model)[0].resolve()
    return path if needs_keras(model, runtime) else path.with_name(registry.ONNX_FILE)


@functools.lru_cache(CACHE_SIZE)
def _wrap_model(model: "PointCloudModel", runtime: Runtime, eager: bool) -> Predictor:
    return _attach_loader(model.build_predictor(eager=eager), runtime, eager)


@functools.lru_cache(CACHE_SIZE)
def _load_file(path: Path, runtime: Runtime, eager: bool, *file_version: int) -> Predictor:
    if _is_onnx(path):
        return _attach_loader(OnnxPredictor(path), runtime, eager)
    return _attach_loader(zoo.load(path).build_predictor(path, eager), runtime, eager)


def _attach_loader(predictor: Predictor, runtime: Runtime, eager: bool) -> Predictor:
    def load_classifier(name: str) -> Predictor | None:
        if name != registry.CATEGORIES_DIRECTORY:
            return load_preset(name, runtime, eager) if name in registry.list_presets() else None
        if isinstance(predictor, OnnxPredictor):
            return predictor.load_embedded_classifier()
        path = predictor.path and predictor.path.parent / name / registry.MODEL_FILE
        return load_predictor(path, runtime, eager) if path and path.is_file() else None

    predictor.load_classifier = load_classifier
    return predictor
