"""Reading and writing `.keras` files."""

import io
import zipfile
import zlib
from pathlib import Path
from typing import TYPE_CHECKING

from ..utils.errors import PointKANError
from ..utils.filesystem import PathLike, atomic_write, write_json
from . import hub
from .model_card import ModelCard, parse_card
from .registry import CARD_FILE, CATEGORIES_DIRECTORY, MODEL_FILE, locate
from .safety import UnsafeModelError, read_config

if TYPE_CHECKING:
    from ..models import PointCloudModel

WEIGHTS_MEMBER = "model.weights.h5"


def resolve_model(name: PathLike) -> tuple[Path, ModelCard]:
    """Return the `.keras` file and the card of the model `name`. See `load` for the errors.

    For a model on the hub, this also downloads the classifier of its categories.
    """
    path = locate(name)
    source = "The download" if hub.is_remote(name) else path
    try:
        fields = read_config(path)["config"]["card"]
    except UnsafeModelError as error:
        raise PointKANError(f"{source} is refused: {error}.") from None
    except (zipfile.BadZipFile, zlib.error):
        raise PointKANError(
            f"{source} is not a .keras file, or is truncated or corrupt. An ONNX export must be "
            "a local file whose name ends in .onnx."
        ) from None
    except (KeyError, TypeError, ValueError, RecursionError):
        fields = {}
    model_card = parse_card(fields, source)
    if hub.is_remote(name) and model_card.auxiliary_classifier == CATEGORIES_DIRECTORY:
        hub.fetch_sibling(str(name), f"{CATEGORIES_DIRECTORY}/{MODEL_FILE}")
    return path, model_card


def card(name: PathLike) -> ModelCard:
    """Read a model's card, without importing Keras or loading the weights.

    Args:
        name: As for `load`.

    Raises:
        PointKANError: If `name` cannot be resolved, or the file has no valid card.
    """
    return resolve_model(name)[1]


def load(name: PathLike, num_classes: int | None = None) -> "PointCloudModel":
    """Load a Keras model, with its card as `model.card`.

    Args:
        name: A preset's name, a run directory, a `.keras` file, `hf://OWNER/REPO`, or
            `https://HOST/model.keras#sha256=HEX`. Downloads are cached.
        num_classes: If given, the model gets a new, untrained head of this size, even if the size
            is unchanged. A segmenter then takes no category input.

    Returns:
        A `keras.Model` from points `(batch, points, channels)` to probabilities.

    Raises:
        PointKANError: If `name` cannot be resolved, or the file is not a valid model.
    """
    path = resolve_model(name)[0]
    if path.suffix != ".keras":
        raise PointKANError(f"Rename {path} to end in .keras: Keras requires that suffix.")
    from ..models.loading import load_model

    return load_model(path, num_classes)


def save(model: "PointCloudModel", directory: PathLike, half: bool = False) -> None:
    """Write `model.keras` and a readable `card.json`.

    Args:
        model: The model to save.
        directory: The output directory, which is created if necessary.
        half: Store the kernels as float16, and compress the file.
    """
    write_json(Path(directory, CARD_FILE), model.card.model_dump(mode="json"))
    with atomic_write(Path(directory, MODEL_FILE)) as temporary_path:
        model.save(temporary_path)
        if half:
            _convert_kernels_to_float16(temporary_path)


def _convert_kernels_to_float16(path: Path) -> None:
    import h5py

    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    converted = io.BytesIO()
    with h5py.File(io.BytesIO(members[WEIGHTS_MEMBER])) as old, h5py.File(converted, "w") as new:

        def copy_item(name: str, item: h5py.Group | h5py.Dataset) -> None:
            if isinstance(item, h5py.Group):
                new.require_group(name)
            else:  # batch normalization's vectors are small, and sensitive to rounding
                new[name] = item[()].astype("float16") if item.ndim > 1 else item[()]

        old.visititems(copy_item)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in (members | {WEIGHTS_MEMBER: converted.getvalue()}).items():
            archive.writestr(name, content)
