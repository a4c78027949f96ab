"""The cards of exports that this package does not run: SavedModels and LiteRT files."""

import zipfile
from pathlib import Path

from ..utils.errors import PointKANError
from ..utils.filesystem import PathLike
from .model_card import ModelCard, parse_card
from .registry import CARD_FILE, SAVEDMODEL_CARD_FILE, is_foreign_export
from .safety import MAX_JSON_BYTES


def read_export_card(name: PathLike) -> ModelCard | None:
    """Return the card of the SavedModel or LiteRT export `name`, or `None` if it is neither.

    Raises:
        PointKANError: If the export has no valid card.
    """
    if not is_foreign_export(path := Path(name).expanduser()):
        return None
    try:
        if path.is_dir():
            return parse_card((path / SAVEDMODEL_CARD_FILE).read_bytes(), path)
        with zipfile.ZipFile(path) as archive, archive.open(CARD_FILE) as file:
            return parse_card(file.read(MAX_JSON_BYTES), path)
    except (OSError, KeyError, zipfile.BadZipFile) as error:
        raise PointKANError(f"Cannot read the model card of the export {path}: {error}") from None
