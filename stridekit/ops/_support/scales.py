"""Scales, shifts and zero points: their checks, and their views in the shape of the data."""

from typing import Any

import numpy as np

from stridekit._dtypes import integer_range, is_float
from stridekit._engine.plan.formats import format_of
from stridekit._view import View
from stridekit.backends.limits import Limits
from stridekit.backends.table import view_of
from stridekit.ops._support.precision import refuse_underflow
from stridekit.ops._support.results import backend_for, converted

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


def check_range(numbers: View, limits: Limits) -> None:
    """Refuse values outside the limits, and NaN. Those on a device are left to its primitives."""
    if not backend_for(numbers).on_host:
        return
    if numbers.count() <= _FEW:
        values = numbers.numpy().ravel().tolist()
    elif numbers.itemsize < 4 and limits.name == "scale" and _are_finite(numbers):
        return
    else:
        distinct = numbers.distinct().numpy()
        with np.errstate(invalid="ignore"):
            values = [distinct.min().item(), distinct.max().item()]
    low, high = limits.low, limits.high
    for value in values:
        if not low <= value <= high:
            raise limits.error(value)


def _are_finite(numbers: View) -> bool:
    """By their bits, since NumPy is slow to compare narrow floats."""
    row, dtype = format_of(numbers.dtype), numbers.dtype
    if row is None or not row.nan:
        return True
    codes = numbers.distinct().numpy().view(np.dtype(f"u{dtype.itemsize}").newbyteorder("=" if dtype.isnative else "S"))
    magnitude = 2 ** (row.bits - row.is_signed) - 1
    return bool((codes != row.nan).all() if row.nan > magnitude else (codes & magnitude).max() <= row.largest)


def checked_factor(value: Any, limits: Limits, dtype: np.dtype) -> View:
    """A scale or a shift, in the working dtype."""
    name = limits.name
    if type(value) is float or type(value) is int:
        if not limits.low <= value <= limits.high:
            raise limits.error(value)
        if name == "scale" and -1e-30 < value < 1e-30:
            refuse_underflow(view_of(value), dtype)
        return view_of(np.array(value, dtype))
    numbers = real_numbers(value, name)
    check_range(numbers, limits)
    if name == "scale" and numbers.itemsize > dtype.itemsize:
        refuse_underflow(numbers, dtype)
    return as_working(numbers, dtype)
