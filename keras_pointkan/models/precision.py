"""Mixed precision: wide matrix products in 16 bits, and everything else in 32."""

import contextlib
from collections.abc import Iterator

import keras

from ..layers.base import Layer
from ..ops.private_api import flatten_layers


@contextlib.contextmanager
def full_precision_scope() -> Iterator[None]:
    """Suspend a global mixed policy, under which Keras' own layers would round coordinates."""
    policy = keras.config.dtype_policy()
    keras.config.set_dtype_policy(policy.variable_dtype)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(policy)


@contextlib.contextmanager
def mixed_precision_scope(model: keras.Model) -> Iterator[None]:
    """Give this package's layers in `model` the policy `mixed_bfloat16` inside a `with` block."""
    policies = [(x, x.dtype_policy) for x in flatten_layers(model) if isinstance(x, Layer)]
    set_precision(model, "mixed_bfloat16")
    try:
        yield
    finally:
        for layer, policy in policies:
            layer.dtype_policy = policy


def set_precision(model: keras.Model, policy: str) -> None:
    """Set the dtype `policy` of this package's layers in `model`, for all later traces."""
    for layer in flatten_layers(model):
        if isinstance(layer, Layer):
            layer.dtype_policy = policy
