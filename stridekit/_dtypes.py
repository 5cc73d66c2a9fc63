"""Questions about the numbers that a dtype holds, answered alike for NumPy's dtypes and those of `ml_dtypes`.

Most answers come from the table of number formats, which `format_of` reads.
"""

import functools

import numpy as np

from stridekit._engine.plan.formats import COMPLEX_PARTS, format_of


@functools.lru_cache(256)
def integer_range(dtype: np.dtype) -> tuple[int, int] | None:
    """Return the lowest and highest value of an integer dtype, and `None` for any other dtype."""
    number_format = format_of(dtype)
    if number_format is None or number_format.kind != "integer":
        return None
    low = -(2 ** (number_format.bits - 1)) if number_format.is_signed else 0
    return low, low + 2**number_format.bits - 1


@functools.lru_cache(256)
def number_range(dtype: np.dtype) -> tuple[float, float]:
    """Return the lowest and highest finite value of an integer or float dtype that is in the table of formats."""
    if limits := integer_range(dtype):
        return limits
    number_format = format_of(dtype)
    assert number_format is not None
    largest = _value_of(number_format.largest, dtype)
    return (-largest if number_format.is_signed else -0.0), largest


@functools.lru_cache(256)
def least_positive(dtype: np.dtype) -> float:
    """Return the smallest value above 0 of a float dtype. In a format that has no zero, its bits are all 0."""
    return _value_of(0, dtype) or _value_of(1, dtype)


def last_step(dtype: np.dtype) -> float:
    """Return the distance between the two highest values of an integer or float dtype in the table of formats."""
    number_format = format_of(dtype)
    assert number_format is not None
    if number_format.kind == "integer":
        return 1.0
    return number_range(dtype)[1] - _value_of(number_format.largest - 1, dtype)


def _value_of(code: int, dtype: np.dtype) -> float:
    """Return the number that the bit pattern `code` stands for in `dtype`."""
    return float(np.array(code, f"u{dtype.itemsize}").view(dtype.type))


@functools.lru_cache(256)
def is_float(dtype: np.dtype) -> bool:
    """Return whether a dtype holds real floats. `longdouble` does, though it is not in the table of formats."""
    number_format = format_of(dtype)
    return dtype.type is np.longdouble if number_format is None else number_format.kind == "float"


@functools.lru_cache(256)
def part_dtype(dtype: np.dtype) -> np.dtype | None:
    """Return the dtype of the real and imaginary parts of a complex dtype, and `None` for any other dtype."""
    if issubclass(dtype.type, np.complexfloating):
        return np.finfo(dtype.type).dtype
    part = COMPLEX_PARTS.get((dtype.type.__module__, dtype.name))
    return None if part is None else np.dtype(part)


def is_number(dtype: np.dtype) -> bool:
    """Return whether a dtype holds bools, integers, floats or complex numbers."""
    return format_of(dtype) is not None or is_float(dtype) or part_dtype(dtype) is not None


@functools.lru_cache(256)
def scaling_dtype(source: np.dtype, target: np.dtype) -> np.dtype:
    """Return the float dtype in which values are scaled on their way from one dtype to another."""
    return np.dtype(np.float64 if _needs_float64(source) or _needs_float64(target) else np.float32)


def _needs_float64(dtype: np.dtype) -> bool:
    """Return whether a dtype has more digits than float32."""
    if dtype.kind in "iu":
        return dtype.itemsize >= 4
    return dtype.itemsize >= (16 if dtype.kind == "c" else 8)
