"""What a model predicts: its targets, how its outputs are decoded, and its metrics."""

from ..utils.errors import make_unknown_error
from .base import Task, TaskName
from .classification import Classification
from .scores import Scores
from .segmentation import PartSegmentation
from .semantic import SemanticSegmentation

__all__ = [
    "CLASSIFICATION",
    "SEGMENTATION",
    "SEMANTIC",
    "TASKS",
    "Scores",
    "Task",
    "TaskName",
    "get_task",
]

CLASSIFICATION = Classification()
SEGMENTATION = PartSegmentation()
SEMANTIC = SemanticSegmentation()
TASKS: dict[str, Task] = {task.name: task for task in (CLASSIFICATION, SEGMENTATION, SEMANTIC)}


def get_task(name: str) -> Task:
    """Return the task called `name`, or raise `PointKANError` if there is none."""
    if name not in TASKS:
        raise make_unknown_error("task", name, TASKS)
    return TASKS[name]
