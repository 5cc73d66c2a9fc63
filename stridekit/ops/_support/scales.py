"""Checking scales, shifts and zero points, and converting them to the *working* float, in which the scaling is done."""

from typing import Any

import numpy as np

from stridekit._dtypes import integer_range, is_float
from stridekit._engine.plan.formats import format_of
from stridekit._view import View
from stridekit.backends.limits import Limits
from stridekit.backends.table import view_of
from stridekit.ops._support.precision import refuse_underflow
from stridekit.ops._support.results import backend_for, converted

_MOST_CHECKED_SINGLY = 128  # Up to this many values, a loop checks them sooner than NumPy's `min` and `max` do.


def real_numbers(value: Any, name: str) -> View:
    """Return a view of an argument that must hold integers or floats."""
    numbers = view_of(value, name)
    if not (is_float(numbers.dtype) or integer_range(numbers.dtype)):
        raise TypeError(f"{name} has dtype {numbers.dtype}, but it must hold real numbers")
    return numbers


def as_working(numbers: View, dtype: np.dtype) -> View:
    """Return the numbers in the working `dtype`, by way of a copy if they have another."""
    if numbers.dtype is dtype or numbers.dtype == dtype:
        return numbers
    return view_of(converted(numbers, dtype, None, None))


def check_range(numbers: View, limits: Limits) -> None:
    """Refuse NaN and values outside the limits. Values on a device are left for its primitives to check."""
    if not backend_for(numbers).on_host:
        return
    if numbers.count() <= _MOST_CHECKED_SINGLY:
        values = numbers.numpy().ravel().tolist()
    elif numbers.itemsize < 4 and limits.name == "scale" and _are_finite(numbers):
        return
    else:
        distinct = numbers.distinct().numpy()
        with np.errstate(invalid="ignore"):
            values = [distinct.min().item(), distinct.max().item()]
    low = limits.low
    high = limits.high
    for value in values:
        if not low <= value <= high:
            raise limits.error(value)


def _are_finite(numbers: View) -> bool:
    """Return whether no value is NaN or infinite. The bits are tested, since NumPy is slow to compare narrow floats."""
    dtype = numbers.dtype
    number_format = format_of(dtype)
    if number_format is None or not number_format.nan:
        return True
    codes = numbers.distinct().numpy().view(np.dtype(f"u{dtype.itemsize}").newbyteorder("=" if dtype.isnative else "S"))
    magnitude_bits = number_format.bits - 1 if number_format.is_signed else number_format.bits
    magnitude_mask = 2**magnitude_bits - 1
    if number_format.nan > magnitude_mask:  # In such a format NaN has the bits of -0, and all else is finite.
        return bool((codes != number_format.nan).all())
    return bool((codes & magnitude_mask).max() <= number_format.largest)


def checked_factor(value: Any, limits: Limits, dtype: np.dtype) -> View:
    """Return a view of a scale or a shift in the working `dtype`, after checking it against its limits."""
    name = limits.name
    if type(value) is float or type(value) is int:
        if not limits.low <= value <= limits.high:
            raise limits.error(value)
        if name == "scale" and -1e-30 < value < 1e-30:  # No larger scale can become 0 in float32.
            refuse_underflow(view_of(value), dtype)
        return view_of(np.array(value, dtype))
    numbers = real_numbers(value, name)
    check_range(numbers, limits)
    if name == "scale" and numbers.itemsize > dtype.itemsize:
        refuse_underflow(numbers, dtype)
    return as_working(numbers, dtype)
