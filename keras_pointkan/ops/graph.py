"""Reductions over the edges of a k-nearest-neighbour graph, without a tensor per edge."""

import functools
from collections.abc import Callable, Iterator

from keras import ops

from .backend import Tensor, cache_traces, gather, segment_sum
from .packed_argmax import pack_index, unpack_index
from .statistics import Moments
from .tiling import make_indices, map_tiles, shard_batch


def reduce_neighbor_max(values: Tensor, neighbors: Tensor) -> Tensor:
    """Return the max of each channel over each point's neighbours, for inference.

    Args:
        values: Shape `(batch, points, channels)`.
        neighbors: Point indices of shape `(batch, points, k)`.

    Returns:
        Shape `(batch, points, channels)`.
    """
    return _map_clouds(_reduce_max, values, neighbors)


@shard_batch
def gather_neighbor_extrema(values: Tensor, neighbors: Tensor, *, sign: Tensor) -> Tensor:
    """Return the neighbour value that maximises `sign * value`, for training.

    Only the selected value receives a gradient. Near-ties are broken by index.

    Args:
        values: Shape `(batch, points, channels)`.
        neighbors: Point indices of shape `(batch, points, k)`.
        sign: +1 or -1 for each channel, of shape `(channels,)`.

    Returns:
        Shape `(batch, points, channels)`.
    """
    batch_size, point_count, channel_count = ops.shape(values)
    selected = _map_clouds(_find_argmax, ops.stop_gradient(values * sign), neighbors)
    rows = selected + make_indices(batch_size)[:, None, None] * point_count
    return gather(ops.reshape(values, (-1,)), rows * channel_count + make_indices(channel_count))


def compute_edge_moments(a: Tensor, b: Tensor, neighbors: Tensor) -> Moments:
    """Return the moments of `y = a[i] + b[j]` over all edges (i, j), from sums per point.

    Args:
        a: The term of an edge's source point, of shape `(batch, points, channels)`.
        b: The term of its neighbour, of the same shape.
        neighbors: Point indices of shape `(batch, points, k)`.

    Returns:
        The mean and the variance, each of shape `(channels,)`.
    """
    k = neighbors.shape[-1]
    detached_a = ops.stop_gradient(a)
    detached_b = ops.stop_gradient(b)
    # A point's in-degree, and the sums of y over its outgoing and incoming edges, divided by k.
    in_degree = _map_clouds(_sum_incoming, ops.ones_like(detached_a[..., :1]), neighbors) / k
    outgoing = detached_a + _map_clouds(_sum_outgoing, detached_b, neighbors) / k
    incoming = in_degree * detached_b + _map_clouds(_sum_incoming, detached_a, neighbors) / k
    # This is E[y^2], with half its gradient. Autodiff would scatter k times for the full one.
    mean_square = ops.mean(a * outgoing + b * incoming, axis=(0, 1))
    mean = ops.mean(a + in_degree * b, axis=(0, 1))
    return mean, 2 * mean_square - ops.stop_gradient(mean_square) - mean * mean


def _map_clouds(function: Callable[..., Tensor], values: Tensor, neighbors: Tensor) -> Tensor:
    _, point_count, channel_count = ops.shape(values)
    floats_per_cloud = point_count * neighbors.shape[-1] * channel_count
    return map_tiles(function, values, neighbors, floats_per_entry=floats_per_cloud)


def _flatten_graph(neighbors: Tensor) -> Tensor:
    """Return the graph as `(batch * points, k)` row indices into the flattened batch."""
    batch_size, point_count, k = ops.shape(neighbors)
    return ops.reshape(neighbors + make_indices(batch_size)[:, None, None] * point_count, (-1, k))


def _iterate_neighbors(values: Tensor, neighbors: Tensor) -> Iterator[Tensor]:
    """Return k row gathers. XLA fuses them into one pass if each is used once and not reshaped."""
    rows = ops.reshape(values, (-1, values.shape[-1]))
    return (gather(rows, indices) for indices in ops.unstack(_flatten_graph(neighbors), axis=-1))


@cache_traces
def _reduce_max(values: Tensor, neighbors: Tensor) -> Tensor:
    maxima = functools.reduce(ops.maximum, _iterate_neighbors(values, neighbors))
    return ops.reshape(maxima, ops.shape(values))


@cache_traces
def _find_argmax(values: Tensor, neighbors: Tensor) -> Tensor:
    """Return, per point and channel, the neighbour with the largest value, up to near-ties."""
    k = neighbors.shape[-1]
    packed = (
        pack_index(value, rank, k)
        for rank, value in enumerate(_iterate_neighbors(values, neighbors))
    )
    best_rank = unpack_index(functools.reduce(ops.maximum, packed), k)
    selected, *others = ops.unstack(ops.reshape(neighbors, (-1, k, 1)), axis=1)
    for rank, neighbor in enumerate(others, 1):
        selected = ops.where(ops.equal(best_rank, rank), neighbor, selected)
    return ops.reshape(ops.broadcast_to(selected, ops.shape(best_rank)), ops.shape(values))


@cache_traces
def _sum_outgoing(values: Tensor, neighbors: Tensor) -> Tensor:
    """Return, for each point i, the sum of `values[j]` over its neighbours j."""
    total = functools.reduce(ops.add, _iterate_neighbors(values, neighbors))
    return ops.reshape(total, ops.shape(values))


@cache_traces
def _sum_incoming(values: Tensor, neighbors: Tensor) -> Tensor:
    """Return, for each point j, the sum of `values[i]` over the points i with neighbour j."""
    rows = ops.reshape(values, (-1, 1, values.shape[-1]))
    row_count, _, channel_count = ops.shape(rows)
    messages = ops.reshape(
        ops.broadcast_to(rows, (row_count, neighbors.shape[-1], channel_count)), (-1, channel_count)
    )
    sums = segment_sum(messages, ops.reshape(_flatten_graph(neighbors), (-1,)), row_count)
    return ops.reshape(sums, ops.shape(values))
