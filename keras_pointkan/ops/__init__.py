"""Tensor operations that the layers are built from. They hold no weights."""

# Importing Keras imports `keras_pointkan.models`, which imports the modules of this package. That
# must finish before one of them starts to load, or it would be found partially initialised.
import keras  # noqa: F401
