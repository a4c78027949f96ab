"""An argmax at the cost of a max: each float32 holds its index in its lowest mantissa bits.

XLA's own argmax is twenty times slower on a CPU. Packing breaks near-ties by index, so only
training uses it.
"""

from keras import ops

from .backend import Tensor

EXPONENT_MASK = 0xFF << 23
MIN_NORMAL_BITS = 1 << 23  # the bit pattern of the smallest normal float32


def pack_index(values: Tensor, index: Tensor, count: int) -> Tensor:
    """Return `values` with their lowest mantissa bits replaced by `index`.

    Args:
        values: float32 of any shape, which the result also has.
        index: Integers in `[0, count)` that broadcast to that shape.
        count: Number of distinct indices.
    """
    bits = ops.view(values, "int32")
    # A packed zero would be a denormal, which the processor may flush to zero with its index.
    is_zero = ops.equal(ops.bitwise_and(bits, EXPONENT_MASK), 0)
    truncated = ops.where(
        is_zero, MIN_NORMAL_BITS, ops.bitwise_and(bits, -next_power_of_two(count))
    )
    return ops.view(ops.bitwise_or(truncated, index), "float32")


def unpack_index(packed: Tensor, count: int) -> Tensor:
    """Return the int32 indices that `pack_index` stored in `packed` with the same `count`."""
    return ops.bitwise_and(ops.view(packed, "int32"), next_power_of_two(count) - 1)


def next_power_of_two(count: int) -> int:
    """Return the smallest power of two that is at least `count`."""
    return 1 << (count - 1).bit_length()
