"""The up direction of a file, and the rotation that makes it +y."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Self

import numpy as np

from ..utils.errors import PointKANError
from .geometry import UP_AXES

AXES = tuple(UP_AXES)
AXIS_VECTORS = np.stack([matrix[:, 1] for matrix in UP_AXES.values()])
VECTOR_DIGITS = 4

# `auto`, one of `AXES`, or a vector: three numbers, or a string of them.
Up = str | Sequence[float] | np.ndarray


@dataclasses.dataclass(frozen=True)
class UpDirection:
    """The direction against gravity, as a unit `vector` in a file's axes."""

    vector: tuple[float, ...]

    @classmethod
    def from_vector(cls, vector: np.ndarray) -> Self:
        """Return the direction of `vector`, which is finite and not zero."""
        scaled = vector / np.abs(vector).max().astype(float)  # so that its square cannot overflow
        return cls(tuple((scaled / np.linalg.norm(scaled)).tolist()))

    @classmethod
    def from_axis(cls, axis: str) -> Self:
        """Return the direction of one of `AXES`."""
        return cls.from_vector(AXIS_VECTORS[AXES.index(axis)])

    @property
    def axis(self) -> str:
        """The nearest of `AXES`."""
        return AXES[(AXIS_VECTORS @ self.vector).argmax()]

    @property
    def matrix(self) -> np.ndarray:
        """The rotation of row vectors that maps this direction to +y."""
        return make_upright_matrices(np.array([self.vector]))[0]

    def as_json(self) -> list[float]:
        """Return `vector`, rounded."""
        return [round(value, VECTOR_DIGITS) + 0.0 for value in self.vector]  # not -0.0


Y_UP = UpDirection.from_axis("y")
Z_UP = UpDirection.from_axis("z")


def make_upright_matrices(vectors: np.ndarray) -> np.ndarray:
    """Return the rotations `(count, 3, 3)` that map the unit `vectors` `(count, 3)` to +y.

    Each takes the shortest path to the nearest axis, which keeps a tilted shape's heading, and
    then that axis's entry of `UP_AXES`. For an axis itself, it is exactly that entry.
    """
    nearest = (vectors @ AXIS_VECTORS.T).argmax(axis=1)
    axes = AXIS_VECTORS[nearest]
    skew = vectors[:, :, None] * axes[:, None] - axes[:, :, None] * vectors[:, None]
    cosines = (vectors * axes).sum(axis=1)[:, None, None]
    levelling = np.eye(3) + skew + skew @ skew / (1 + cosines)  # Rodrigues' formula
    return levelling @ np.stack(list(UP_AXES.values()))[nearest]


def parse_up(up: Up) -> UpDirection | None:
    """Return the direction that the argument `up` gives, or `None` for `auto`.

    Raises:
        PointKANError: If it is not `auto`, an axis, or three finite numbers that are not all 0.
    """
    numbers: object = up
    if isinstance(up, str):
        name = up.strip().lower().removeprefix("+")
        if name == "auto":
            return None
        if name in AXES:
            return UpDirection.from_axis(name)
        numbers = re.split(r"\s*,\s*|\s+", name.strip("[]() "))
    try:
        vector = np.asarray(numbers, float)
    except (TypeError, ValueError):
        vector = np.zeros(0)
    if vector.shape != (3,) or not np.isfinite(vector).all() or not vector.any():
        raise PointKANError(
            f"`up` must be auto, an axis ({', '.join(AXES)}), or a nonzero vector that points up, "
            f"such as 0,0.3,0.95. Received: {up!r}."
        )
    return UpDirection.from_vector(vector)
