"""Preparing the values that an op writes into an array: in its dtype, on its backend, and safe from that write."""

import math
import reprlib
from typing import Any

import numpy as np

from stridekit._dtypes import integer_range, is_float
from stridekit._errors import raise_if_foreign
from stridekit._inputs import SEQUENCES
from stridekit._view import View
from stridekit.backends.table import view_of
from stridekit.ops._support.broadcasts import broadcast
from stridekit.ops._support.literals import literal_array
from stridekit.ops._support.overlap import overlaps
from stridekit.ops._support.portions import portion_size
from stridekit.ops._support.results import converted, driver_for, on_backend_of

_LITERALS = (int, float, complex, str, bytes, *SEQUENCES)
_FEWEST_IN_PORTION = 1 << 14  # A portion holds at least this many numbers of any dtype, so fewer are never cut up.

# Compiled code reads these C variables faster than attributes of `np`.
_ndarray = np.ndarray
_integer = np.integer
_float16 = np.float16

_FLOAT16_MAX = 65504.0
_FLOAT32_MAX = float(np.finfo(np.float32).max)
_INTEGER_TYPES = frozenset(np.dtype(code).type for code in np.typecodes["AllInteger"] + "?")
_FLOAT_TYPES = frozenset({np.float16, np.float32, np.float64, np.complex64, np.complex128})


def is_array(value: Any) -> bool:
    """Return whether a value is an array or a scalar with a dtype of its own, unlike Python's numbers and lists."""
    if type(value) is _ndarray or hasattr(value, "__array__"):
        return True
    return not isinstance(value, _LITERALS) and (hasattr(value, "shape") or hasattr(value, "__dlpack__"))


def is_literal(value: Any, dtype: np.dtype) -> bool:
    """Return whether `value` is converted to `dtype` as a Python value is, and not by a cast.

    A NumPy integer that is bound for another integer dtype counts as a literal, since a cast could wrap it.
    """
    if type(value) is _ndarray:
        return False
    if isinstance(value, _integer) and value.dtype is not dtype:
        return bool(integer_range(dtype) and integer_range(value.dtype))
    return not is_array(value)


def _suits_numpy(value: Any, dtype: np.dtype) -> bool:
    """Return whether `np.array` is sure to read a value by our rules, which is quicker than `literal_array`."""
    if type(value) is not list:
        return _is_ordinary(value, dtype)
    for row in value:
        for item in row if type(row) is list else (row,):
            if not _is_ordinary(item, dtype):
                return False
    return True


def _is_ordinary(number: Any, dtype: np.dtype) -> bool:
    """Return whether a value is a Python number that `np.array` rounds once at most, and cannot wrap or overflow."""
    kind = type(number)
    if kind is not int and kind is not float and kind is not bool:
        return False
    scalar_type = dtype.type
    if scalar_type in _INTEGER_TYPES:
        return True
    is_small = abs(number) <= _FLOAT16_MAX or abs(number) == math.inf
    if scalar_type in _FLOAT_TYPES:
        return is_small or (kind is float and scalar_type is not _float16 and abs(number) <= _FLOAT32_MAX)
    return is_small and is_float(dtype) and scalar_type(number).item() == number and dtype.isnative


def literal(value: Any, name: str, dtype: np.dtype) -> View:
    """Return a view of Python values as `dtype`. An integer dtype must hold them, and a float dtype rounds them."""
    try:
        return view_of(np.array(value, dtype) if _suits_numpy(value, dtype) else literal_array(value, name, dtype))
    except (TypeError, ValueError, OverflowError) as error:
        raise_if_foreign(error)
        # An error that names an item is left as it is, since the item may be a tensor that is not safe to print.
        if str(error).startswith(f"{name}["):
            raise
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{name} is {reprlib.repr(value)}, which is not a value or an array of {dtype}: {error}") from None


def values_for(data: View, value: Any, name: str, casting: Any = "same_kind") -> View:
    """Return a view of `value` on the backend of `data`. `casting` must allow a cast to the dtype of `data`."""
    source = literal(value, name, data.dtype) if is_literal(value, data.dtype) else view_of(value, name)
    if source.dtype is not data.dtype and not np.can_cast(source.dtype, data.dtype, casting):
        raise TypeError(f"{name} has dtype {source.dtype}, which casting={casting!r} does not take to {data.dtype}")
    return on_backend_of(source, data, name)


def as_dtype(source: View, dtype: np.dtype) -> View:
    """Return `source`, or a copy of it if it does not have `dtype`."""
    return source if source.dtype is dtype or source.dtype == dtype else _copied(source, dtype, source.ndim)


def apart(source: View, target: View) -> View:
    """Return `source`, or a copy of it if a write to `target` could change it."""
    return _copied(source, source.dtype, source.ndim) if overlaps(target, source) else source


def in_runs(source: View, dtype: np.dtype, first: int) -> View:
    """Return `source` as `dtype`, with the dims from `first` on contiguous, so that a slice moves as one element."""
    return source if lies_in_runs(source, dtype, first) else _copied(source, dtype, first)


def lies_in_runs(source: View, dtype: np.dtype, first: int) -> bool:
    """Return whether `in_runs` would leave `source` as it is."""
    return (source.dtype is dtype or source.dtype == dtype) and run_start(source, first) == first


def is_best_in_portions(source: View, dtype: np.dtype) -> bool:
    """Return whether a copy of `source` as `dtype` is too large to make at once."""
    if source.count() <= _FEWEST_IN_PORTION and source.has_numbers():
        return False
    return source.distinct().count() > portion_size(source, dtype)


def castable(source: View, dtype: np.dtype) -> View:
    """Return values whose cast to `dtype` cannot fail halfway through a write. Any but numbers are cast here."""
    if source.dtype is dtype or (source.has_numbers() and source.retyped(dtype).has_numbers()):
        return source
    return as_dtype(source, dtype)


def run_start(view: View, first: int) -> int:
    """Return the earliest dim, not before `first`, from which on `view` is contiguous."""
    dim = view.ndim
    step = view.itemsize
    while dim > first and (view.extent(dim - 1) == 1 or view.stride(dim - 1) == step):
        dim -= 1
        step *= view.extent(dim)
    return dim


def without_repeats(source: View, first: int) -> View:
    """Return `source` with an extent of 1 for each dim before `first` along which it only repeats."""
    for dim in range(first):
        if source.extent(dim) > 1 and not source.stride(dim):
            source = source.sliced(dim, 0, 1)
    return source


def _copied(source: View, dtype: np.dtype, first: int) -> View:
    """Return a copy of `source` as `dtype`. Elements that repeat along a dim before `first` are stored only once."""
    return broadcast(driver_for(source).view(converted(without_repeats(source, first), dtype, None, None)), source)
