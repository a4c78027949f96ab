"""Max pooling over points: of a tensor, and of a matrix product that is never stored whole."""

import functools

from keras import ops

from . import device
from .backend import Tensor, gather
from .matmul import MAX_NARROW_WIDTH, Matmul
from .packed_argmax import next_power_of_two, pack_index, unpack_index
from .tiling import make_indices, map_tiles, shard_batch, split_points

MAX_TILE_POINTS = 1024
MAX_TILE_UNITS = 512


def reduce_row_max(values: Tensor, training: bool | None) -> Tensor:
    """Return the max over axis -2, with a gradient that is safe under XLA.

    TensorFlow's own gradient selects the entries that equal the max. XLA may recompute them with
    different rounding, so that none is equal and the gradient is NaN.

    Args:
        values: Shape `(..., rows, channels)`, with magnitudes of about 1.
        training: Whether a gradient is needed. It flows to the last row within rounding of the max.

    Returns:
        Shape `(..., channels)`.
    """
    if not training:
        return ops.max(values, axis=-2)
    detached = ops.stop_gradient(values)
    row_indices = ops.arange(ops.shape(values)[-2], dtype="float32")[:, None]
    maxima = ops.max(detached, axis=-2, keepdims=True)
    is_maximal = detached >= maxima - 2e-6 * (ops.abs(maxima) + 1)
    selected = ops.max(ops.where(is_maximal, row_indices, 0.0), axis=-2, keepdims=True)
    return ops.sum(ops.where(ops.equal(row_indices, selected), values, 0.0), axis=-2)


@shard_batch
def gather_point_maxima(values: Tensor) -> Tensor:
    """Return the max over the points of `values` `(batch, points, channels)`, up to near-ties.

    It is for training: it reads `values` once, where `reduce_row_max` takes three passes. The
    number of points must be static.
    """
    batch_size, point_count, channel_count = ops.shape(values)
    packed = pack_index(ops.stop_gradient(values), make_indices(point_count)[:, None], point_count)
    rows = unpack_index(ops.max(packed, axis=1), point_count)
    rows = ops.minimum(rows, point_count - 1) + make_indices(batch_size)[:, None] * point_count
    return gather(ops.reshape(values, (-1,)), rows * channel_count + make_indices(channel_count))


def reduce_product_max(features: Tensor, matrix: Tensor, matmul: Matmul = ops.matmul) -> Tensor:
    """Return the max over points of `features @ matrix`.

    Args:
        features: Shape `(batch, points, inputs)`.
        matrix: Shape `(inputs, units)`.
        matmul: Multiplies a tile of rows by a block of columns.

    Returns:
        Shape `(batch, units)`.
    """
    tiles = split_points(features, MAX_TILE_POINTS)
    maxima = _compute_tile_maxima(tiles, matrix, functools.partial(_multiply_as_rows, matmul))
    return ops.max(ops.reshape(maxima, (ops.shape(features)[0], -1, matrix.shape[-1])), axis=1)


def find_product_argmax(features: Tensor, matrix: Tensor, matmul: Matmul = ops.matmul) -> Tensor:
    """Return the argmax over points of `features @ matrix`, up to near-ties.

    Args:
        features: Shape `(batch, points, inputs)`.
        matrix: Shape `(inputs, units)`.
        matmul: Multiplies a tile of rows by a block of columns. Narrow features do not use it.

    Returns:
        int32 point indices of shape `(batch, units)`.
    """
    batch_size, point_count, input_count = ops.shape(features)
    tiles = split_points(features, MAX_TILE_POINTS)
    tile_size = ops.shape(tiles)[1]
    max_tile_size = tiles.shape[1] or MAX_TILE_POINTS
    if input_count <= MAX_NARROW_WIDTH:
        maxima, indices = _find_argmax_in_fixed_point(tiles, matrix, max_tile_size)
    else:
        row_indices = make_indices(tile_size)[:, None]

        def multiply_and_pack(tile: Tensor, block: Tensor) -> Tensor:
            return pack_index(_multiply_as_rows(matmul, tile, block), row_indices, max_tile_size)

        maxima = _compute_tile_maxima(tiles, matrix, multiply_and_pack)
        indices = unpack_index(maxima, max_tile_size)
    maxima, indices = (
        ops.reshape(x, (batch_size, -1, matrix.shape[-1])) for x in (maxima, indices)
    )
    indices += make_indices(ops.shape(maxima)[1])[:, None] * tile_size
    indices = ops.where(ops.equal(maxima, ops.max(maxima, axis=1, keepdims=True)), indices, 0)
    return ops.clip(ops.max(indices, axis=1), 0, point_count - 1)


def _find_argmax_in_fixed_point(
    tiles: Tensor, matrix: Tensor, max_tile_size: int
) -> tuple[Tensor, Tensor]:
    """Return each tile's packed maxima and their indices, packing by arithmetic.

    The value is the integer part, and the index the fractional part. XLA fuses this with the matmul
    and the max, so no product is stored, which is most of the cost for narrow inputs. For wide
    inputs, the Cauchy-Schwarz bound below would waste too many bits.
    """
    index_range = next_power_of_two(max_tile_size)
    tiles = tiles - ops.mean(tiles, axis=(0, 1))
    max_squared_norm = ops.max(ops.sum(ops.square(tiles), axis=-1))
    upper_bound = ops.sqrt(max_squared_norm) * ops.sqrt(ops.sum(ops.square(matrix), axis=0))
    matrix = matrix / (upper_bound + 1e-20) * (0.99 * 2**24 / index_range)
    fractions = ops.cast(make_indices(ops.shape(tiles)[1])[:, None], "float32") / index_range

    def multiply_and_pack(tile: Tensor, block: Tensor) -> Tensor:
        return ops.floor(_multiply_as_rows(ops.matmul, tile, block)) + fractions

    maxima = _compute_tile_maxima(tiles, matrix, multiply_and_pack, matrix.shape[1])
    return maxima, ops.cast((maxima - ops.floor(maxima)) * index_range, "int32")


def _compute_tile_maxima(
    tiles: Tensor, matrix: Tensor, matmul: Matmul, block_width: int = MAX_TILE_UNITS
) -> Tensor:
    """Return the max over each tile's points of `matmul(tile, matrix)`, by blocks of columns."""
    starts = range(0, matrix.shape[1], block_width)
    blocks = [matrix[:, start : start + block_width] for start in starts]

    def reduce_tile(tile: Tensor) -> Tensor:
        if device.is_portable_tracing():  # ONNX Runtime reduces the last axis several times faster
            columns = ops.swapaxes(tile, 1, 2)
            maxima = [
                ops.max(ops.matmul(ops.transpose(block), columns), axis=-1) for block in blocks
            ]
        else:
            maxima = [ops.max(matmul(tile, block), axis=1) for block in blocks]
        return ops.concatenate(maxima, axis=-1)

    tile_size = tiles.shape[1] or MAX_TILE_POINTS
    return map_tiles(
        reduce_tile,
        tiles,
        floats_per_entry=tile_size * matrix.shape[1],
        max_cpu_step_size=MAX_TILE_POINTS // tile_size,
    )


def _multiply_as_rows(matmul: Matmul, tile: Tensor, matrix: Tensor) -> Tensor:
    rows = matmul(ops.reshape(tile, (-1, tile.shape[-1])), matrix)
    return ops.reshape(rows, (*ops.shape(tile)[:2], matrix.shape[1]))
