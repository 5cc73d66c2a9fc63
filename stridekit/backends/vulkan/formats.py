"""Number dtypes, described to the shaders as a `Format` of numbers.wgsl."""

import functools

import numpy as np

from stridekit._engine.plan import formats

_KINDS = {"bool": "BOOL", "integer": "INTEGER", "float": "FLOAT"}


def has_format(dtype: np.dtype) -> bool:
    return formats.format_of(dtype) is not None


@functools.cache
def format_of(dtype: np.dtype) -> str:
    """Return the WGSL expression for the `Format` of a dtype."""
    row = formats.format_of(dtype)
    assert row is not None
    flags = ", ".join(str(flag).lower() for flag in (row.is_signed, dtype.itemsize > 1 and not dtype.isnative))
    codes = ", ".join(f"Wide{words(code)}" for code in (row.largest, row.infinity, row.nan))
    return f"Format({_KINDS[row.kind]}, {row.bits}, {flags}, {row.mantissa}, {row.bias}, {codes})"


def words(value: int) -> tuple[int, int]:
    """Return the low and the high 32 bits of a 64-bit value."""
    return value & 0xFFFFFFFF, value >> 32
