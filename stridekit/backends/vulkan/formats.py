"""Number dtypes, described to the shaders as a `Format` of numbers.wgsl."""

import functools

import numpy as np

from stridekit._dtypes import integer_range

_FLOATS = ("float16", "float32", "float64", "bfloat16", "float8_e3", "float8_e4", "float8_e5")


def has_format(dtype: np.dtype) -> bool:
    return dtype.kind == "b" or integer_range(dtype) is not None or dtype.name.startswith(_FLOATS)


@functools.cache
def format_of(dtype: np.dtype) -> str:
    swapped = str(dtype.itemsize > 1 and not dtype.isnative).lower()
    if dtype.kind == "b":
        return "Format(BOOL, 8, false, 0, 0, Wide(), Wide())"
    if limits := integer_range(dtype):
        low, high = limits
        return (
            f"Format({'SIGNED' if low else 'UNSIGNED'}, {(high - low).bit_length()}, {swapped}, 0, 0, Wide(), Wide())"
        )
    # The bits of four values tell all about a float format.
    samples = np.array([1, 2, np.inf, np.nan]).astype(dtype.type)
    one, two, overflow, nan = samples.view(f"u{dtype.itemsize}").tolist()
    fraction_bits = (two - one).bit_length() - 1
    special = f"Wide{words(overflow)}, Wide{words(nan)}"
    return f"Format(FLOAT, {8 * dtype.itemsize}, {swapped}, {fraction_bits}, {one >> fraction_bits}, {special})"


def words(value: int) -> tuple[int, int]:
    """The low and the high half of 64 bits."""
    return value & 0xFFFFFFFF, value >> 32
