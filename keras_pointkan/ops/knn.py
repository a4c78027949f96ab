"""Tiled k-nearest-neighbour search, which never builds the full distance matrix."""

import functools

from keras import ops

from . import device
from .backend import Tensor, cache_traces, exact_matmul, gather
from .distances import factor_squared_distances
from .tiling import ceil_div, gather_points, make_indices, map_tiles, shard_batch, split_points

MAX_TILE_QUERIES = 256
GROUP_SIZE = 8  # candidates that the first selection pass represents by their minimum
MERGE_SIZE = 4  # rows merged into the running top k per loop step
SORTING_NETWORK = ((0, 1), (2, 3), (0, 2), (1, 3), (1, 2))  # sorts MERGE_SIZE values
MAX_KEY = 2**31 - 1


def find_nearest_neighbors(clouds: Tensor, k: int, radius: float | None = None) -> Tensor:
    """Return the indices of each point's `k` nearest neighbours, itself included, nearest first.

    Args:
        clouds: Shape `(batch, points, channels)`. Distances are Euclidean over all channels.
        k: Number of neighbours.
        radius: If given, neighbours beyond this distance are excluded.

    Returns:
        int32 of shape `(batch, points, k)`, without a gradient. If fewer than `k` neighbours
        qualify, the remaining entries repeat the nearest one.
    """
    return _search_clouds(ops.stop_gradient(clouds), k=k, radius=radius)


@shard_batch
def _search_clouds(clouds: Tensor, *, k: int, radius: float | None) -> Tensor:
    clouds = clouds - ops.mean(clouds, axis=1, keepdims=True)  # less cancellation in distances
    batch_size, point_count, _ = ops.shape(clouds)
    candidates, queries = factor_squared_distances(clouds, clouds)
    queries = split_points(queries, MAX_TILE_QUERIES)
    tile_count, tile_size, _ = ops.shape(queries)

    # Pad to whole groups, at least k of them, with candidates farther than any real point.
    is_static = isinstance(point_count, int)
    min_count = (max if is_static else ops.maximum)(point_count, GROUP_SIZE * k)
    padded_count = ceil_div(min_count, GROUP_SIZE * MERGE_SIZE) * GROUP_SIZE * MERGE_SIZE
    if not is_static or padded_count != point_count:
        candidates = ops.pad(candidates, ((0, 0), (0, padded_count - point_count), (0, 0)))
        # The second last channel holds a point's squared norm, and multiplies a 1 in each query.
        padding_distance = 8 * ops.max(candidates[..., -2:-1], axis=1, keepdims=True) + 1e-20
        channel_count = candidates.shape[-1]
        is_padding_norm = ops.logical_and(
            ops.expand_dims(make_indices(padded_count) >= point_count, -1),
            ops.equal(make_indices(channel_count), channel_count - 2),
        )
        candidates = ops.where(is_padding_norm, padding_distance, candidates)

    def search_tile(tile: Tensor, cloud_index: Tensor) -> Tensor:
        tile_candidates = gather(candidates, cloud_index)
        if device.is_compiling_for_cpu():
            distances = exact_matmul(tile_candidates[0], ops.transpose(tile[0]))
            return ops.transpose(_select_smallest_by_groups(distances, k))[None]
        negated_distances = exact_matmul(-tile, ops.swapaxes(tile_candidates, 1, 2))
        return ops.cast(ops.top_k(negated_distances, k, is_stable=False)[1], "int32")

    cloud_indices = make_indices(tile_count) // (tile_count // batch_size)
    neighbors = map_tiles(
        search_tile, queries, cloud_indices, floats_per_entry=tile_size * padded_count
    )
    neighbors = ops.reshape(neighbors, (batch_size, -1, k))[:, :point_count]
    neighbors = ops.where(neighbors < point_count, neighbors, neighbors[..., :1])
    if radius is None:
        return neighbors
    offsets = gather_points(clouds, neighbors) - clouds[:, :, None]
    is_in_radius = ops.sum(ops.square(offsets), axis=-1) <= radius**2
    return ops.where(is_in_radius, neighbors, neighbors[..., :1])


@cache_traces
def _select_smallest_by_groups(distances: Tensor, k: int) -> Tensor:
    """Return the row indices `(k, columns)` of each column's `k` smallest values.

    This is `top_k` in vector instructions. The k smallest values lie in the k groups with the
    smallest minima, so only those groups are searched.
    """
    row_count, column_count = ops.shape(distances)
    group_count = row_count // GROUP_SIZE
    grouped = ops.reshape(distances, (GROUP_SIZE, group_count, column_count))
    minima = functools.reduce(ops.minimum, ops.unstack(grouped, GROUP_SIZE))
    upper_bound = 1.01 * ops.max(minima, axis=0) + 1e-30  # exceeds the k-th smallest value

    def gather_per_column(table: Tensor, rows: Tensor) -> Tensor:
        return gather(ops.reshape(table, (-1,)), rows * column_count + make_indices(column_count))

    best_groups = _select_smallest(minima / upper_bound, k)
    candidate_rows = ops.concatenate(
        [best_groups + group_count * member for member in range(GROUP_SIZE)]
    )
    selected = _select_smallest(gather_per_column(distances, candidate_rows) / upper_bound, k)
    return gather_per_column(candidate_rows, selected)


def _select_smallest(fractions: Tensor, k: int) -> Tensor:
    """Return the row indices `(k, columns)` of each column's `k` smallest values in `[0, 1]`."""
    row_count, column_count = ops.shape(fractions)
    # An int32 key packs the value and the row. In fixed point, the value keeps about 24 bits.
    index_range = ops.cast(
        ops.round(ops.exp2(ops.ceil(ops.log2(ops.cast(row_count, "float32") - 0.5)))), "int32"
    )
    level_count = 0.999 * MAX_KEY / ops.cast(index_range, "float32") - 1
    quantized = ops.cast(ops.clip(fractions, 0.0, 1.0) * level_count, "int32")
    keys = quantized * index_range + make_indices(row_count)[:, None]

    def merge_rows(step: Tensor, best: Tensor) -> Tensor:
        block = ops.slice(keys, (step * MERGE_SIZE, 0), (MERGE_SIZE, column_count))
        new = ops.unstack(block, MERGE_SIZE)
        for low, high in SORTING_NETWORK:
            pair = new[low], new[high]
            new[low], new[high] = ops.minimum(*pair), ops.maximum(*pair)
        # Index i of two merged sorted lists holds min over j of max(best[i - j - 1], new[j]).
        shifted = ops.pad(best, ((MERGE_SIZE, 0), (0, 0)), constant_values=-1)
        for j, row in enumerate(new):
            best = ops.minimum(best, ops.maximum(shifted[MERGE_SIZE - 1 - j :][:k], row))
        return best

    initial_keys = ops.full((k, column_count), MAX_KEY, dtype="int32")
    best_keys = ops.fori_loop(0, row_count // MERGE_SIZE, merge_rows, initial_keys)
    return ops.bitwise_and(best_keys, index_range - 1)
