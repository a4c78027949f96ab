"""Initializing a model from the weights of another."""

import dataclasses
from collections.abc import Mapping
from typing import Self

import numpy as np
from keras import ops

from ..data.labels import get_part_slice
from ..layers.normalization import BatchNorm
from ..layers.perceptron import Perceptron
from ..layers.pooling import PooledPerceptron
from ..transforms.size import SIZE_NAMES
from ..utils.errors import PointKANError
from ..zoo.model_card import ModelCard
from .model import HEAD_LAYER, PointCloudModel

# Training derives these from the data, so a user did not change them.
DERIVED_SETTINGS = ("extra_means", "extra_scales", "size_means", "size_scales")


@dataclasses.dataclass(frozen=True)
class _ChannelGrowth:
    """How a network's input channels extend those of its base model.

    Attributes:
        added_count: The number of new channels.
        trailing_count: The number of the base model's channels that follow them: its size.
    """

    added_count: int
    trailing_count: int

    @classmethod
    def find(cls, source: ModelCard, target: ModelCard) -> Self | None:
        """Return the growth, or `None` unless `target` has all channels of `source`, and more."""
        old_size, new_size = (
            len(SIZE_NAMES) if card.settings.get("size") else 0 for card in (source, target)
        )
        added_count = len(target.channels) + new_size - len(source.channels) - old_size
        is_prefix = target.channels[: len(source.channels)] == source.channels
        return (
            cls(added_count, old_size)
            if added_count and is_prefix and new_size >= old_size
            else None
        )

    def map_rows(self, old_count: int, new_count: int) -> np.ndarray:
        """Return the new index of each input of a layer whose inputs end with the channels."""
        added_rows = new_count - old_count
        trailing_rows = self.trailing_count * added_rows // self.added_count
        rows = np.arange(old_count)
        return np.where(rows < old_count - trailing_rows, rows, rows + added_rows)


def copy_weights(
    source: PointCloudModel,
    target: PointCloudModel,
    include_head: bool,
    category: int | None = None,
) -> None:
    """Set the weights of `target` so that it computes what `source` does.

    Args:
        source: The base model.
        target: Another build of the same architecture. Input channels that only it has start with
            zero weights.
        include_head: Also copy the output layer and the weights of the category input. Otherwise
            the categories of `target` start with zero weights.
        category: Without `include_head`, the category of `source` whose behaviour `target` takes.
            By default, the mean of all.

    Raises:
        PointKANError: If a setting that determines the weights' shapes differs.
    """
    source_layers, target_layers = (
        [x for x in model.layers if x.weights and (include_head or x.name != HEAD_LAYER)]
        for model in (source, target)
    )
    source_categories, target_categories = (
        0 if include_head else len(model.card.part_counts or ()) for model in (source, target)
    )
    one_hot = np.eye(source_categories, dtype=np.float32)
    one_hot = one_hot if category is None else one_hot[[category]]
    growth = _ChannelGrowth.find(source.card, target.card)
    try:
        for saved, layer in zip(source_layers, target_layers, strict=True):
            if isinstance(layer, Perceptron | PooledPerceptron):
                _copy_perceptron(saved, layer, growth, one_hot, target_categories)
            elif growth and isinstance(layer, BatchNorm):
                _copy_batch_norm(saved, layer, growth)
            else:
                layer.set_weights(saved.get_weights())
    except ValueError:
        base = {"size": False} | source.card.settings  # a card of format 1 may lack it
        settings = target.card.settings.items()
        changed = {k: v for k, v in settings if base.get(k, v) != v and k not in DERIVED_SETTINGS}
        if not changed:
            raise PointKANError(
                "Cannot transfer weights: the layer whose width is the number of classes must be "
                f"the architecture's last, or be named {HEAD_LAYER!r}."
            ) from None
        raise PointKANError(
            "Cannot transfer weights: the base model has "
            f"{', '.join(f'{key}={base[key]}' for key in changed)}. Received: "
            f"{', '.join(f'{key}={value}' for key, value in changed.items())}. "
            f"Keep the model's settings, or train {source.card.architecture} from scratch."
        ) from None


def _copy_batch_norm(saved: BatchNorm, layer: BatchNorm, growth: _ChannelGrowth) -> None:
    for old, weight in zip(saved.get_weights(), layer.weights, strict=True):
        new = np.array(weight.numpy())
        new[growth.map_rows(len(old), len(new)) if old.ndim else ...] = old
        weight.assign(new)


def _copy_perceptron(
    saved: Perceptron | PooledPerceptron,
    layer: Perceptron | PooledPerceptron,
    growth: _ChannelGrowth | None,
    one_hot: np.ndarray,
    category_count: int,
) -> None:
    """Copy a kernel whose rows are the inputs, then the context.

    The inputs end with any extra channels, and the context ends with any categories.
    """
    old = saved.map.kernel.numpy()
    new = np.zeros(layer.map.kernel.shape, np.float32)
    old_inputs = old.shape[-2] - saved.context_rows
    new_inputs = new.shape[-2] - layer.context_rows
    dropped_rows = one_hot.shape[1] if saved.context_rows else 0
    shared_rows = saved.context_rows - dropped_rows
    has_same_units = old.shape[:-2] == new.shape[:-2] and old.shape[-1] == new.shape[-1]
    if not has_same_units or (new_inputs != old_inputs and not growth):
        raise ValueError
    if layer.context_rows and layer.context_rows - category_count != shared_rows:
        raise ValueError
    rows = growth.map_rows(old_inputs, new_inputs) if growth else np.arange(old_inputs)
    new[..., rows, :] = old[..., :old_inputs, :]
    shared_context = old[..., old_inputs : old_inputs + shared_rows, :]
    new[..., new_inputs : new_inputs + shared_rows, :] = shared_context
    layer.map.kernel.assign(new)
    layer.norm.set_weights(saved.norm.get_weights())
    if dropped_rows:  # the category added a constant, which is folded into the moving mean
        contribution = ops.matmul(*saved.map.factor(one_hot, old_inputs + shared_rows))
        offset = ops.mean(contribution, axis=0) + saved.map.bias - layer.map.bias
        layer.norm.moving_mean.assign(ops.subtract(saved.norm.moving_mean, offset))


def copy_outputs(
    source: PointCloudModel, target: PointCloudModel, pairs: Mapping[int, int]
) -> None:
    """Copy the head's weights of output `pairs[index]` of `source` to each `index` of `target`."""
    heads = (model.get_layer(HEAD_LAYER).weights for model in (source, target))
    for saved, weight in zip(*heads, strict=True):
        values = np.array(weight.numpy())
        values[..., list(pairs)] = saved.numpy()[..., list(pairs.values())]
        weight.assign(values)


def copy_category(source: PointCloudModel, target: PointCloudModel, category: int) -> None:
    """Make `target`, which has no category input, compute what `source` does for `category`."""
    copy_weights(source, target, include_head=False, category=category)
    parts = get_part_slice(source.card.part_counts or [], category)
    copy_outputs(source, target, dict(enumerate(range(source.card.num_classes)[parts])))
