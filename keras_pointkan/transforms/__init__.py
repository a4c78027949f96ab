"""NumPy transforms of point clouds. This package does not import Keras.

`sampling`, `outliers` and `channels` turn one file's `PointCloud` into a model input. `geometry`
and `corruptions` act on a `CloudBatch` in which +y is up. They return the type that they are given,
and do not modify their input. The augmentations of training are layers, in `layers.augmentation`.

The seeded results are part of the stored formats: model cards hold fingerprints of sampled data.
Keep the order of random draws and of arithmetic.
"""

from .batch import CloudBatch

__all__ = ["CloudBatch"]
