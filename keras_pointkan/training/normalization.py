"""The recipe's `norm_momentum`, for this package's batch normalization and for Keras' own."""

import contextlib
from collections.abc import Iterator

import keras

from ..layers.normalization import FoldedNorm
from ..ops.backend import Tensor
from ..ops.private_api import flatten_layers


@contextlib.contextmanager
def normalization_scope(model: keras.Model, momentum: Tensor, frozen: bool) -> Iterator[None]:
    """Configure every batch normalization of `model` for the calls inside a `with` block.

    Args:
        model: The model.
        momentum: The decay of the moving statistics, as a scalar tensor.
        frozen: Normalize by the moving statistics, and leave them unchanged.
    """
    with contextlib.ExitStack() as stack:

        def override_attribute(owner: object, name: str, value: object) -> None:
            stack.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)

        for layer in flatten_layers(model):
            if isinstance(layer, FoldedNorm):
                override_attribute(layer, "scheduled_momentum", momentum)
                override_attribute(layer, "frozen", frozen or layer.frozen)
            elif isinstance(layer, keras.layers.BatchNormalization):
                override_attribute(layer, "momentum", momentum)
                if frozen:  # Keras freezes the statistics only with the whole layer
                    weights = layer.trainable_weights
                    override_attribute(layer, "trainable", False)
                    for weight in weights:
                        weight.trainable = True
        yield
