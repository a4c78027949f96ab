"""The shipped presets, and the resolution of a model's name or path to its file."""

from importlib import resources
from pathlib import Path

from ..utils.errors import PointKANError, make_unknown_error
from ..utils.filesystem import PathLike
from . import hub
from .architectures import ARCHITECTURES

DEFAULT_CLASSIFIER = "edge_kan"
DEFAULT_SEGMENTER = "edge_kan_parts"
DEFAULT_SCENE_MODEL = "edge_kan_aerial"
CATEGORY_CLASSIFIER = "edge_kan_categories"
# The presets that the commands use by default, which also ship as `ONNX_FILE`.
ONNX_PRESETS = (DEFAULT_CLASSIFIER, DEFAULT_SEGMENTER, CATEGORY_CLASSIFIER, DEFAULT_SCENE_MODEL)

MODEL_FILE = "model.keras"
ONNX_FILE = "model.onnx"
CARD_FILE = "card.json"
SAVEDMODEL_CARD_FILE = f"assets.extra/{CARD_FILE}"
CHECKPOINT_FILE = "checkpoint.keras"
CATEGORIES_DIRECTORY = "categories"  # in a segmenter's run: the classifier of its categories


def list_presets() -> dict[str, Path]:
    """Return the `.keras` file of each shipped preset, by name."""
    directory = Path(str(resources.files("pointkan_zoo")))
    return {path.parent.name: path for path in sorted(directory.glob(f"*/{MODEL_FILE}"))}


def is_foreign_export(path: Path) -> bool:
    """Return whether `path` is a LiteRT file or a SavedModel, which this package does not run."""
    return path.suffix.lower() == ".tflite" or (path / "saved_model.pb").is_file()


def locate(name: PathLike) -> Path:
    """Resolve a model to a local `.keras` file, downloading it if necessary.

    Args:
        name: A preset's name, a run directory, a `.keras` file, or a published model's address.

    Raises:
        PointKANError: If `name` is none of those, or is ambiguous.
    """
    if hub.is_remote(name):
        return hub.fetch_model(str(name), MODEL_FILE)
    path = Path(name).expanduser()
    presets = list_presets()
    if isinstance(name, str) and name in presets:
        if (path / MODEL_FILE).is_file() and not (path / MODEL_FILE).samefile(presets[name]):
            raise PointKANError(
                f"{name!r} is both a preset and a run in the current directory. Write ./{name} "
                "for the run, or rename the run to use the preset."
            )
        return presets[name]
    if path.suffix.lower() == ".onnx":
        raise PointKANError(
            f"{path} is an ONNX export, which only runs inference. Give its run or preset."
        )
    if is_foreign_export(path):
        raise PointKANError(
            f"{path} is an export for other programs. Give its run or preset, or an ONNX export."
        )
    if path.is_file():
        return path
    if (path / MODEL_FILE).is_file():
        return path / MODEL_FILE
    if (path / CHECKPOINT_FILE).is_file():
        raise PointKANError(
            f"The run in {path} has not finished. Repeat its training command to resume it, "
            f"or use its last epoch: {path / CHECKPOINT_FILE}"
        )
    if path.is_dir():
        raise PointKANError(f"{path} is not a finished run: it has no {MODEL_FILE}.")
    if name in ARCHITECTURES:
        raise PointKANError(
            f"{name!r} is an architecture, which has no weights. Train it first, or use a preset: "
            f"{', '.join(presets)}."
        )
    raise PointKANError(
        f"{make_unknown_error('model', str(name), presets)} A run directory or a model file is "
        "also accepted, but that path does not exist. A published model starts with hf:// or "
        "https://."
    )
