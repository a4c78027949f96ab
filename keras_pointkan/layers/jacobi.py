"""The Kolmogorov-Arnold layer of PointNet-KAN."""

import math
import numbers
from typing import Any

import keras
import numpy as np
from keras import ops

from ..ops.backend import Tensor
from ..utils.errors import PointKANError, check_positive_int
from ..zoo.settings import MAX_DEGREE
from .base import Layer, Shape, register


def _evaluate_polynomials(x: Tensor, degree: int, alpha: float, beta: float) -> list[Tensor]:
    """Return the Jacobi polynomials P_1(x) to P_degree(x), by the three-term recurrence."""
    terms = [1.0, (alpha + beta + 2) / 2 * x + (alpha - beta) / 2]
    for n in range(2, degree + 1):
        s = 2 * n + alpha + beta
        divisor = 2 * n * (n + alpha + beta) * (s - 2)
        slope = (s - 1) * s * (s - 2) / divisor
        offset = (s - 1) * (alpha**2 - beta**2) / divisor
        lag_coefficient = 2 * (n + alpha - 1) * (n + beta - 1) * s / divisor
        terms.append((slope * x + offset) * terms[-1] - lag_coefficient * terms[-2])
    return terms[1:]


def _check_exponent(name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real) or not -1 < float(value) < math.inf:
        raise PointKANError(
            f"`{name}` must be a finite number greater than -1. Received: {value!r}."
        )
    return float(value)


@register
class JacobiKAN(Layer):
    """A KAN layer with a Jacobi basis (Kashefi, "PointNet with KAN"), used like `Dense`.

        y[u] = sum over n, i of kernel[n, i, u] * P_n(tanh(x[i])),  n = 0 .. degree

    Args:
        units: Number of outputs.
        degree: Highest degree of the polynomials, from 1 to 32.
        alpha: First exponent of the Jacobi weight function, greater than -1.
        beta: Second exponent, greater than -1. `alpha = beta = 0` gives the Legendre polynomials,
            and `alpha = beta = -0.5` scaled Chebyshev polynomials of the first kind.

    Shapes:
        `(..., inputs)` -> `(..., units)`.

    Raises:
        PointKANError: If an argument is out of range.
    """

    def __init__(
        self, units: int, degree: int = 4, alpha: float = 1.0, beta: float = 1.0, **kwargs: Any
    ) -> None:
        units = check_positive_int("units", units)
        degree = check_positive_int("degree", degree)
        if degree > MAX_DEGREE:
            raise PointKANError(f"`degree` must be at most {MAX_DEGREE}. Received: {degree}.")
        alpha = _check_exponent("alpha", alpha)
        beta = _check_exponent("beta", beta)
        super().__init__({"units": units, "degree": degree, "alpha": alpha, "beta": beta}, **kwargs)
        self.units = units
        self.degree = degree
        self.alpha = alpha
        self.beta = beta
        self.supports_masking = True

    def build(self, input_shape: Shape) -> None:
        input_count = input_shape[-1]
        term_count = self.degree + 1
        self.kernel = self.add_weight(
            name="kernel",
            shape=(term_count, input_count, self.units),
            initializer=keras.initializers.RandomNormal(stddev=1 / (input_count * term_count)),
        )
        self.input_spec = keras.layers.InputSpec(min_ndim=1, axes={-1: input_count})

    @property
    def bias(self) -> Tensor:
        """The sum `(units,)` of the terms of degree 0, which do not depend on the input."""
        return ops.sum(self.kernel[0], axis=0)

    def factor(self, x: Tensor, first: int = 0) -> tuple[Tensor, Tensor]:
        """Express the contribution of consecutive inputs, without `bias`, as a matrix product.

        Args:
            x: The values of those inputs, of shape `(..., count)`.
            first: The index of the first of them among the layer's inputs.

        Returns:
            `features` `(..., degree * count)` and `matrix` `(degree * count, units)`.
        """
        terms = _evaluate_polynomials(ops.tanh(x), self.degree, self.alpha, self.beta)
        matrix = self.kernel[1:, first : first + x.shape[-1]]
        return ops.concatenate(terms, axis=-1), ops.reshape(matrix, (-1, self.units))

    def evaluate_basis(self, x: np.ndarray) -> np.ndarray:
        """Evaluate the basis functions in NumPy.

        Args:
            x: Input values of shape `(n,)`.

        Returns:
            Shape `(degree + 1, n)`. Row `d` is `P_d(tanh(x))`.
        """
        bounded = np.tanh(x)
        terms = _evaluate_polynomials(bounded, self.degree, self.alpha, self.beta)
        return np.stack([np.ones_like(bounded), *terms])

    def call(self, inputs: Tensor) -> Tensor:
        return self.matmul(*self.factor(ops.cast(inputs, self.compute_dtype))) + self.bias

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.units)
