"""Presets, model cards and the settings of each architecture. Only `load` imports Keras."""

from .listing import catalog
from .model_card import ModelCard
from .registration import register_architecture
from .registry import list_presets, locate
from .storage import card, load, save

__all__ = [
    "ModelCard",
    "card",
    "catalog",
    "list_presets",
    "load",
    "locate",
    "register_architecture",
    "save",
]
