"""Scales, shifts and zero points: their checks, and their views in the shape of the data."""

import functools
import reprlib
from typing import Any

import numpy as np

from stridekit._dtypes import integer_range, is_float
from stridekit._view import View
from stridekit.backends.table import view_of
from stridekit.ops.results import converted, server

_FEW = 128  # Values that are checked sooner one by one than by NumPy's reductions.


def real_numbers(value: Any, name: str) -> View:
    numbers = view_of(value, name)
    if not (is_float(numbers.dtype) or integer_range(numbers.dtype)):
        raise TypeError(f"{name} has dtype {numbers.dtype}, but it must hold real numbers")
    return numbers


def as_working(numbers: View, dtype: np.dtype) -> View:
    return (
        numbers if numbers.dtype is dtype or numbers.dtype == dtype else view_of(converted(numbers, dtype, None, None))
    )


def check_range(numbers: View, name: str, low: float, high: float, fits: str) -> None:
    """Refuse values outside [low, high] and NaN. Those on a device are left to its primitives."""
    if not server(numbers).on_host:
        return
    if numbers.count() <= _FEW:
        values = numbers.numpy().ravel().tolist()
    else:
        distinct = numbers.distinct().numpy()
        with np.errstate(invalid="ignore"):
            values = [distinct.min().item(), distinct.max().item()]
    for value in values:
        _check_value(value, name, low, high, fits)


def _check_value(value: float, name: str, low: float, high: float, fits: str) -> None:
    if not low <= value <= high:
        raise ValueError(f"{name} has the value {reprlib.repr(value)}, but it must be {fits}")


def finite_numbers(value: Any, name: str, dtype: np.dtype, is_signed: bool) -> View:
    """In the working dtype."""
    low, high, fits = _finite_range(dtype, is_signed)
    if type(value) is float or type(value) is int:
        _check_value(value, name, low, high, fits)
        return view_of(np.array(value, dtype))
    numbers = real_numbers(value, name)
    check_range(numbers, name, low, high, fits)
    return as_working(numbers, dtype)


@functools.cache
def _finite_range(dtype: np.dtype, is_signed: bool) -> tuple[float, float, str]:
    largest, finite = float(np.finfo(dtype).max), f"finite in {8 * dtype.itemsize} bits"
    return (-largest, largest, finite) if is_signed else (0, largest, f"0 or more, and {finite}")
