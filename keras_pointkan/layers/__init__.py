"""Keras layers for point clouds, written with `keras.ops` so that they run on every backend."""

# Importing Keras imports `keras_pointkan.models`, which imports the modules of this package. That
# must finish before one of them starts to load, or it would be found partially initialised.
import keras  # noqa: F401

from .augmentation import (
    Augmentation,
    RandomBackground,
    RandomClutter,
    RandomCrop,
    RandomFlip,
    RandomJitter,
    RandomOcclusion,
    RandomOutlierExposure,
    RandomPointDropout,
    RandomRotation,
    RandomScale,
    RandomScanLines,
    RandomSubsample,
    RandomTilt,
)
from .edge_conv import EdgeConvFTL
from .jacobi import JacobiKAN
from .patch_transformer import PatchTransformer
from .perceptron import Perceptron
from .pooling import PooledPerceptron
from .spatial_transformer import SpatialTransformer
from .unit_sphere import UnitSphere

__all__ = [
    "Augmentation",
    "EdgeConvFTL",
    "JacobiKAN",
    "PatchTransformer",
    "Perceptron",
    "PooledPerceptron",
    "RandomBackground",
    "RandomClutter",
    "RandomCrop",
    "RandomFlip",
    "RandomJitter",
    "RandomOcclusion",
    "RandomOutlierExposure",
    "RandomPointDropout",
    "RandomRotation",
    "RandomScale",
    "RandomScanLines",
    "RandomSubsample",
    "RandomTilt",
    "SpatialTransformer",
    "UnitSphere",
]
