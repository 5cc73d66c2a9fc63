"""What kind of number a dtype holds, for NumPy's dtypes and those of `ml_dtypes` alike."""

import functools

import numpy as np

from stridekit._engine.plan.formats import COMPLEX_PARTS, format_of


@functools.lru_cache(256)
def integer_range(dtype: np.dtype) -> tuple[int, int] | None:
    """The lowest and highest value of an integer dtype; `None` for any other."""
    row = format_of(dtype)
    if row is None or row.kind != "integer":
        return None
    low = -(2 ** (row.bits - 1)) if row.is_signed else 0
    return low, low + 2**row.bits - 1


@functools.lru_cache(256)
def number_range(dtype: np.dtype) -> tuple[float, float]:
    """The lowest and highest finite value of an integer or a float of the table."""
    if limits := integer_range(dtype):
        return limits
    row = format_of(dtype)
    assert row is not None
    largest = _value_of(row.largest, dtype)
    return -largest * row.is_signed, largest


@functools.lru_cache(256)
def least_positive(dtype: np.dtype) -> float:
    return _value_of(0, dtype) or _value_of(1, dtype)


def last_step(dtype: np.dtype) -> float:
    """The distance between the two highest values of an integer or a float of the table."""
    row = format_of(dtype)
    assert row is not None
    return 1.0 if row.kind == "integer" else number_range(dtype)[1] - _value_of(row.largest - 1, dtype)


def _value_of(code: int, dtype: np.dtype) -> float:
    return float(np.array(code, f"u{dtype.itemsize}").view(dtype.type))


@functools.lru_cache(256)
def is_float(dtype: np.dtype) -> bool:
    row = format_of(dtype)
    return dtype.type is np.longdouble if row is None else row.kind == "float"


@functools.lru_cache(256)
def part_dtype(dtype: np.dtype) -> np.dtype | None:
    """The dtype of each half of a complex dtype; `None` for any other."""
    if issubclass(dtype.type, np.complexfloating):
        return np.finfo(dtype.type).dtype
    part = COMPLEX_PARTS.get((dtype.type.__module__, dtype.name))
    return None if part is None else np.dtype(part)


def is_number(dtype: np.dtype) -> bool:
    """Bools and complex numbers count."""
    return format_of(dtype) is not None or is_float(dtype) or part_dtype(dtype) is not None


@functools.lru_cache(256)
def scaling_dtype(source: np.dtype, target: np.dtype) -> np.dtype:
    """The float dtype in which values are scaled on their way from one dtype to another."""
    wide = any(dtype.itemsize >= {"i": 4, "u": 4, "c": 16}.get(dtype.kind, 8) for dtype in (source, target))
    return np.dtype(np.float64 if wide else np.float32)
