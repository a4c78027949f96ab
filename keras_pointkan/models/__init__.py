"""The architectures, as Keras models."""

import keras  # noqa: F401  # first: its import hook imports this package

from .model import PointCloudModel
from .registry import build

__all__ = ["PointCloudModel", "build"]
