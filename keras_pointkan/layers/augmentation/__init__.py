"""Random transforms of training batches, as Keras layers. +y is up."""

from .base import Augmentation
from .geometry import RandomFlip, RandomJitter, RandomRotation, RandomScale
from .outlier_exposure import RandomOutlierExposure
from .scanning import RandomBackground, RandomClutter, RandomOcclusion, RandomScanLines, RandomTilt
from .selection import RandomCrop, RandomPointDropout, RandomSubsample

__all__ = [
    "Augmentation",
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
]
