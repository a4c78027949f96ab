"""The training loss."""

import dataclasses
import math

import numpy as np
from keras import ops

from ..layers.categories import MASKED_LOGIT
from ..ops.backend import Tensor
from ..transforms.batch import IGNORED_LABEL, UNIFORM_LABEL
from ..zoo.recipes import Recipe

MAX_COUNTED_LABELS = 1 << 25  # to estimate the class frequencies


def count_classes(targets: np.ndarray, class_count: int) -> np.ndarray:
    """Return counts `(class_count,)` that are proportional to those of the classes in `targets`."""
    stride = math.ceil(targets.size / MAX_COUNTED_LABELS)
    return np.bincount(targets[::stride].ravel(), minlength=class_count)


def _encode_one_hot(labels: Tensor, class_count: int) -> Tensor:
    """Return a boolean `(..., class_count)`, which is all false for a negative label."""
    return ops.equal(ops.cast(labels, "int32")[..., None], ops.arange(class_count, dtype="int32"))


def compute_cross_entropy(labels: Tensor, logits: Tensor, smoothing: float) -> Tensor:
    """Compute the cross-entropy with label smoothing over the classes that are not masked.

    Args:
        labels: `(...)` class indices. `UNIFORM_LABEL` gives a uniform target.
        logits: `(..., classes)`.
        smoothing: The fraction of each target that is spread uniformly.

    Returns:
        The loss of each label, `(...)`.
    """
    is_allowed = ops.cast(logits > MASKED_LOGIT / 2, "float32")
    targets = (1 - smoothing) * ops.cast(_encode_one_hot(labels, logits.shape[-1]), "float32")
    uniform_mass = ops.where(ops.equal(labels, UNIFORM_LABEL), 1.0, smoothing)[..., None]
    targets += uniform_mass * is_allowed / ops.sum(is_allowed, axis=-1, keepdims=True)
    return -ops.sum(targets * ops.log_softmax(logits), axis=-1)


def compute_distillation_loss(teacher: Tensor, logits: Tensor, temperature: float) -> Tensor:
    """Return `temperature² * KL(teacher || softmax(logits / temperature))`, of shape `(...)`.

    Args:
        teacher: The teacher's probabilities at `temperature`, `(..., classes)`.
        logits: `(..., classes)`.
        temperature: Values above 1 soften both distributions (Hinton et al., 2015).
    """
    log_ratios = ops.log(teacher + 1e-30) - ops.log_softmax(logits / temperature)
    return temperature**2 * ops.sum(teacher * log_ratios, axis=-1)


def find_correct(labels: Tensor, logits: Tensor) -> Tensor:
    """Return whether each of `labels` has the largest of its `logits`, without a slow argmax."""
    is_label = _encode_one_hot(labels, logits.shape[-1])
    own = ops.max(ops.where(is_label, logits, -np.inf), axis=-1)
    return own > ops.max(ops.where(is_label, -np.inf, logits), axis=-1)


@dataclasses.dataclass(frozen=True)
class Loss:
    """The loss of `recipe` on logits, with logit adjustment by the training `class_counts`."""

    recipe: Recipe
    class_counts: np.ndarray

    def __call__(self, labels: Tensor, logits: Tensor, teacher: Tensor | None = None) -> Tensor:
        """Return the mean loss of the `labels` that are not `IGNORED_LABEL`.

        Args:
            labels: `(...)` class indices.
            logits: `(..., classes)`.
            teacher: A teacher's probabilities, which have as many entries as `logits`.
        """
        recipe = self.recipe
        frequencies = np.maximum(self.class_counts, 1) / self.class_counts.sum()
        log_prior = (recipe.balance * np.log(frequencies)).astype(np.float32)
        is_uniform = ops.equal(labels, UNIFORM_LABEL)
        adjusted = logits + ops.where(is_uniform[..., None], 0.0, log_prior)
        losses = compute_cross_entropy(labels, adjusted, recipe.label_smoothing)
        if teacher is not None:
            teacher = ops.reshape(teacher, ops.shape(logits))
            distilled = compute_distillation_loss(teacher, logits, recipe.temperature)
            losses += ops.where(is_uniform, 0.0, recipe.distillation) * (distilled - losses)
        weights = ops.cast(ops.not_equal(labels, IGNORED_LABEL), "float32")
        return ops.sum(weights * losses) / ops.maximum(ops.sum(weights), 1.0)
