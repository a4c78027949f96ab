"""Exporting a model for serving: raw points in, probabilities and features out."""

import keras  # noqa: F401  # first: its import hook imports `models`

from .workflow import FORMATS, Export, export

__all__ = ["FORMATS", "Export", "export"]
