"""The catalogue of presets, architectures and datasets."""

from typing import Any

from .. import data
from ..plugins import load_plugins
from . import storage
from .architectures import ARCHITECTURES
from .registry import list_presets


def catalog() -> dict[str, list[dict[str, Any]]]:
    """List what the package offers.

    Returns:
        JSON-compatible rows under the keys `presets`, `architectures` and `datasets`.
    """
    load_plugins()
    cards = {name: storage.card(path) for name, path in list_presets().items()}
    return {
        "presets": [
            {
                "name": name,
                "architecture": card.architecture,
                "task": card.task,
                "dataset": card.dataset_name,
                "parameters": card.parameters,
                "scores": card.scores,
                "paper": card.paper,
                "teacher": list((card.recipe or {}).get("teacher", ())),
            }
            for name, card in cards.items()
        ],
        "architectures": [
            {
                "name": name,
                "tasks": list(specs),
                "settings": {
                    task: spec.settings().model_dump(mode="json") for task, spec in specs.items()
                },
            }
            for name, specs in ARCHITECTURES.items()
        ],
        "datasets": [
            {"name": name, "task": spec.task, "description": spec.description, "terms": spec.terms}
            for name, spec in data.DATASETS.items()
        ],
    }
