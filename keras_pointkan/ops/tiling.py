"""Process a batch in tiles, sized for the cache on a CPU and for a memory budget elsewhere."""

import functools
from collections.abc import Callable
from typing import Any

from keras import ops

from . import device
from .backend import Tensor, gather, map_first_axis, run_per_device

MAX_ACCELERATOR_FLOATS = 1 << 28  # 1 GiB for the largest tensor of a step


def shard_batch(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Decorate `function` to run through `run_per_device`.

    Its positional arguments must be batches of independent clouds, and are sharded along axis 0.
    Its keyword arguments reach every device whole.
    """

    @functools.wraps(function)
    def run_sharded(*tensors: Tensor, **settings: Any) -> Tensor:
        return run_per_device(functools.partial(function, **settings), *tensors)

    return run_sharded


@shard_batch
def _run_in_steps(
    *tensors: Tensor, function: Callable[..., Tensor], max_step_size: Tensor
) -> Tensor:
    count = ops.shape(tensors[0])[0]
    if isinstance(count, int) and isinstance(max_step_size, int) and count <= max_step_size:
        return function(*tensors)
    is_cpu = device.get_device_type() == "cpu"
    if is_cpu:  # small steps, of a size that divides the count
        sizes = range(max_step_size, 0, -1) if isinstance(count, int) else ()
        step_size = next((size for size in sizes if count % size == 0), 1)
    else:  # large steps, the last one padded with copies
        step_count = ceil_div(count, max_step_size)
        step_size = ceil_div(count, step_count)
        tensors = tuple(
            gather(x, ops.minimum(make_indices(step_count * step_size), count - 1)) for x in tensors
        )
    steps = (ops.reshape(x, (-1, step_size, *ops.shape(x)[1:])) for x in tensors)
    results = map_first_axis(function, *steps)
    results = ops.reshape(results, (-1, *ops.shape(results)[2:]))
    return results if is_cpu else results[:count]


def map_tiles(
    function: Callable[..., Tensor],
    *tensors: Tensor,
    floats_per_entry: Tensor,
    max_cpu_step_size: int = 1,
) -> Tensor:
    """Return `function(*tensors)`, computed in steps along axis 0.

    Callers stop gradients first: the backward pass of a loop would keep every tile in memory.

    Args:
        function: Treats the entries of axis 0 independently.
        *tensors: Shapes `(entries, ...)`.
        floats_per_entry: The size of the largest intermediate tensor of one entry.
        max_cpu_step_size: The maximum number of entries per step on a CPU. Set it for entries too
            small to amortise a loop step.

    Returns:
        Shape `(entries, ...)`.
    """
    if device.get_device_type() == "cpu":
        max_step_size = max_cpu_step_size
    else:
        max_step_size = ceil_div(MAX_ACCELERATOR_FLOATS, floats_per_entry)
    return _run_in_steps(*tensors, function=function, max_step_size=max_step_size)


def split_points(clouds: Tensor, max_tile_size: int) -> Tensor:
    """Split each cloud into tiles of equal size, padding the last with copies of the last point.

    Args:
        clouds: Shape `(batch, points, channels)`.
        max_tile_size: The maximum number of points per tile.

    Returns:
        Shape `(batch * tiles, tile_size, channels)`.
    """
    _, point_count, channel_count = ops.shape(clouds)
    tile_count = ceil_div(point_count, max_tile_size)
    tile_size = ceil_div(point_count, tile_count)
    if not isinstance(point_count, int) or tile_count * tile_size != point_count:
        indices = ops.minimum(make_indices(tile_count * tile_size), point_count - 1)
        clouds = ops.take(clouds, indices, axis=1)
    return ops.reshape(clouds, (-1, tile_size, channel_count))


@shard_batch
def gather_points(clouds: Tensor, indices: Tensor) -> Tensor:
    """Return `clouds[b, indices[b, ...]]` for each cloud `b`, as one gather of whole rows.

    Args:
        clouds: Shape `(batch, points, channels)`.
        indices: Point indices of shape `(batch, ...)`.

    Returns:
        Shape `(batch, ..., channels)`.
    """
    batch_size, point_count, channel_count = ops.shape(clouds)
    offset_shape = (-1,) + (1,) * (len(indices.shape) - 1)
    row_offsets = ops.reshape(make_indices(batch_size) * point_count, offset_shape)
    return gather(ops.reshape(clouds, (-1, channel_count)), indices + row_offsets)


def ceil_div(dividend: Tensor, divisor: Tensor) -> Tensor:
    """Return `dividend / divisor` rounded up, for positive integers or integer tensors."""
    return (dividend + divisor - 1) // divisor


def make_indices(count: Tensor) -> Tensor:
    """Return `0, 1, ..., count - 1` as an int32 tensor."""
    return ops.arange(count, dtype="int32")
