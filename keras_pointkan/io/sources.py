"""Conversion of in-memory sources to NumPy, by duck typing: no framework is imported."""

import numbers
import os
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from ..utils.filesystem import PathLike


class SupportsArray(Protocol):
    """An object that NumPy can convert, such as an array or a framework's tensor."""

    def __array__(self) -> np.ndarray: ...


Source = PathLike | SupportsArray | Sequence[Sequence[float]]


def as_array(source: object) -> np.ndarray | None:
    """Convert an in-memory source to a NumPy array.

    Args:
        source: Any object. In-memory sources are NumPy arrays, tensors of TensorFlow, JAX and
            PyTorch on any device, data frames, and lists or tuples of equally long rows of numbers.

    Returns:
        The array, which may share memory with `source`. A masked array keeps its mask, and a data
        frame with named columns becomes a structured array. The result is `None` for any other
        object, such as a path, a list of paths or a list of clouds.
    """
    if isinstance(source, str | bytes | os.PathLike):
        return None
    if isinstance(source, list | tuple):
        return _convert_rows(source)
    return _convert_tensor(source) if hasattr(source, "__array__") else None


def _convert_tensor(tensor: Any) -> np.ndarray:
    if isinstance(tensor, np.ma.MaskedArray):
        return tensor
    if hasattr(tensor, "to_records") and all(isinstance(name, str) for name in tensor.columns):
        tensor = tensor.to_records(index=False)
    elif hasattr(tensor, "detach"):  # PyTorch
        tensor = tensor.detach().cpu()
        if tensor.is_floating_point() and tensor.element_size() < 4:
            tensor = tensor.float()  # NumPy has no bfloat16
    array = np.asarray(tensor)
    is_extension_float = array.dtype.kind == "V" and "float" in array.dtype.name
    return array.astype(np.float32) if is_extension_float else array


def _convert_rows(rows: Sequence[Any]) -> np.ndarray | None:
    """Return `rows` as a numeric array of shape `(rows, columns)`, or `None` if they are not."""
    if not rows or not _is_row(rows[0]):
        return None
    try:
        if isinstance(rows[0], list | tuple) and isinstance(rows[0][0], numbers.Real):
            array = np.array(rows)
        else:
            arrays = [_convert_row(row) for row in rows]
            array = np.ma.stack(arrays) if any(map(np.ma.isMA, arrays)) else np.array(arrays)
    except (ValueError, TypeError):  # the rows differ in length or type
        return None
    return array if array.ndim == 2 and array.dtype.kind in "fiu" else None


def _convert_row(row: Any) -> np.ndarray:
    if isinstance(row, list | tuple):
        return np.array([_convert_tensor(value) for value in row])
    return _convert_tensor(row)


def _is_row(row: object) -> bool:
    """Return whether `row` is one-dimensional, without converting a cloud to find out."""
    if isinstance(row, list | tuple):
        return bool(row) and (isinstance(row[0], numbers.Real) or _get_rank(row[0]) == 0)
    return _get_rank(row) == 1


def _get_rank(value: object) -> int | None:
    shape = getattr(value, "shape", None)
    return None if shape is None else len(shape)
