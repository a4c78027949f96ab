"""Knowledge distillation: the frozen models whose probabilities a run learns."""

import dataclasses
from collections.abc import Sequence

from keras import ops

from .. import zoo
from ..layers.augmentation.base import Batch
from ..models import PointCloudModel
from ..ops.backend import Tensor
from ..utils.errors import PointKANError
from ..zoo.model_card import ModelCard
from ..zoo.recipes import Recipe


@dataclasses.dataclass(frozen=True)
class Teacher:
    """An ensemble of `models` that output logits, and the `temperature` of their softmax."""

    models: Sequence[PointCloudModel]
    temperature: float

    def compute_probabilities(self, batch: Batch) -> Tensor:
        """Return the mean probabilities: `(batch, points, parts)`, or `(batch, 1, classes)`."""
        total: Tensor = 0.0
        for model in self.models:
            points = batch["points"][..., : len(model.card.channels)]
            logits = model(model.select_inputs(batch | {"points": points}), training=False)
            total += ops.softmax(logits / self.temperature)
        probabilities = ops.stop_gradient(total / len(self.models))
        return probabilities if len(probabilities.shape) == 3 else probabilities[:, None]


def load_teacher(recipe: Recipe, student: ModelCard) -> Teacher | None:
    """Load the models that `recipe.teacher` names, if any.

    Raises:
        PointKANError: If one cannot be loaded, or differs from `student` in its inputs or outputs.
    """
    models = []
    for name in recipe.teacher:
        model = zoo.load(name)
        _check_compatible(name, model.card, student)
        model.trainable = False
        models.append(model.build_logits_model())
    return Teacher(models, recipe.temperature) if models else None


def _check_compatible(name: str, teacher: ModelCard, student: ModelCard) -> None:
    def describe_outputs(card: ModelCard) -> dict[str, object]:
        return {
            "task": card.task,
            "number of outputs": card.num_classes,
            "classes": [name.lower() for name in card.class_names or student.class_names or ()],
            "parts per category": card.part_counts,
        }

    expected = describe_outputs(student) | {"channels": student.channels[: len(teacher.channels)]}
    actual = describe_outputs(teacher) | {"channels": teacher.channels}
    for key, value in actual.items():
        if value != expected[key]:
            raise PointKANError(
                f"The `teacher` {name} differs from this run in its {key}: it has {value}, and "
                f"the run has {expected[key]}."
            )
    if student.ignores_size and not teacher.ignores_size:
        raise PointKANError(
            f"The `teacher` {name} takes coordinates in their own units, and this run scales them."
        )
