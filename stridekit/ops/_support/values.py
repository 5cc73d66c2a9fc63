"""What is written into an array: values of its dtype, on its backend, that the write cannot change."""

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
_FEW = 1 << 14  # So few numbers fit in a portion, whatever their dtype.
_ndarray = np.ndarray
_integer = np.integer
_float16 = np.float16
_FLOAT16_MAX = 65504.0
_FLOAT32_MAX = float(np.finfo(np.float32).max)
_INTEGER_TYPES = frozenset(np.dtype(code).type for code in np.typecodes["AllInteger"] + "?")
_FLOAT_TYPES = frozenset({np.float16, np.float32, np.float64, np.complex64, np.complex128})


def is_array(value: Any) -> bool:
    """Whether it has a dtype of its own."""
    if type(value) is _ndarray or hasattr(value, "__array__"):
        return True
    return not isinstance(value, _LITERALS) and (hasattr(value, "shape") or hasattr(value, "__dlpack__"))


def is_literal(value: Any, dtype: np.dtype) -> bool:
    """Whether it is written to `dtype` by its value. A NumPy integer is, where a cast could wrap it."""
    if type(value) is _ndarray:
        return False
    if isinstance(value, _integer) and value.dtype is not dtype:
        return bool(integer_range(dtype) and integer_range(value.dtype))
    return not is_array(value)


def _suits_numpy(value: Any, dtype: np.dtype) -> bool:
    """Whether `np.array` is sure to read it by our rules. This spares the most common values the longer way."""
    if type(value) is not list:
        return _is_ordinary(value, dtype)
    for row in value:
        for item in row if type(row) is list else (row,):
            if not _is_ordinary(item, dtype):
                return False
    return True


def _is_ordinary(number: Any, dtype: np.dtype) -> bool:
    """Whether it is a Python number that `np.array` rounds once at most, and neither wraps nor overflows."""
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
    """Python's values as `dtype`: an integer dtype must hold them, and a float takes them by the conversion rules."""
    try:
        return view_of(np.array(value, dtype) if _suits_numpy(value, dtype) else literal_array(value, name, dtype))
    except (TypeError, ValueError, OverflowError) as error:
        raise_if_foreign(error)
        if str(error).startswith(f"{name}["):  # It names an item, which may be a tensor that is not safe to print.
            raise
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{name} is {reprlib.repr(value)}, which is not a value or an array of {dtype}: {error}") from None


def values_for(data: View, value: Any, name: str, casting: Any = "same_kind") -> View:
    """On the backend of `data`, in a dtype that may be cast to its own."""
    source = literal(value, name, data.dtype) if is_literal(value, data.dtype) else view_of(value, name)
    if source.dtype is not data.dtype and not np.can_cast(source.dtype, data.dtype, casting):
        raise TypeError(f"{name} has dtype {source.dtype}, which casting={casting!r} does not take to {data.dtype}")
    return on_backend_of(source, data, name)


def as_dtype(source: View, dtype: np.dtype) -> View:
    return source if source.dtype is dtype or source.dtype == dtype else _copied(source, dtype, source.ndim)


def apart(source: View, target: View) -> View:
    """`source`, or a copy if a write to `target` could change it."""
    return _copied(source, source.dtype, source.ndim) if overlaps(target, source) else source


def in_runs(source: View, dtype: np.dtype, first: int) -> View:
    """As `dtype`, with the dims from `first` on contiguous, so that a slice moves as one element."""
    return source if lies_in_runs(source, dtype, first) else _copied(source, dtype, first)


def lies_in_runs(source: View, dtype: np.dtype, first: int) -> bool:
    """Return whether `in_runs` would leave `source` as it is."""
    return (source.dtype is dtype or source.dtype == dtype) and run_start(source, first) == first


def is_best_in_portions(source: View, dtype: np.dtype) -> bool:
    """Return whether a copy of `source` as `dtype` is too large to make at once."""
    if source.count() <= _FEW and source.has_numbers():
        return False
    return source.distinct().count() > portion_size(source, dtype)


def castable(source: View, dtype: np.dtype) -> View:
    """Return values whose cast to `dtype` cannot fail halfway through a write. Any but numbers are cast here."""
    if source.dtype is dtype or (source.has_numbers() and source.retyped(dtype).has_numbers()):
        return source
    return as_dtype(source, dtype)


def run_start(view: View, first: int) -> int:
    """The dim, `first` or later, from which on `view` is contiguous."""
    dim, step = view.ndim, view.itemsize
    while dim > first and (view.extent(dim - 1) == 1 or view.stride(dim - 1) == step):
        dim, step = dim - 1, step * view.extent(dim - 1)
    return dim


def without_repeats(source: View, first: int) -> View:
    """Return `source` with an extent of 1 for each dim before `first` along which it only repeats."""
    for dim in range(first):
        if source.extent(dim) > 1 and not source.stride(dim):
            source = source.sliced(dim, 0, 1)
    return source


def _copied(source: View, dtype: np.dtype, first: int) -> View:
    """What `source` repeats along a dim before `first` is held once."""
    return broadcast(driver_for(source).view(converted(without_repeats(source, first), dtype, None, None)), source)
