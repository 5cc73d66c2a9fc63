"""What is written into an array: values of its dtype, on its backend, that the write cannot change."""

import reprlib
from typing import Any

import numpy as np

from stridekit._errors import raise_if_foreign
from stridekit._inputs import SEQUENCES, as_array
from stridekit._view import View
from stridekit.backends.table import view_of
from stridekit.ops.broadcasts import broadcast
from stridekit.ops.overlap import overlaps
from stridekit.ops.portions import portion_size
from stridekit.ops.results import converted, driver_for, on_backend_of

_LITERALS = (int, float, complex, str, bytes, *SEQUENCES)
_FEW = 1 << 14  # So few numbers fit in a portion, whatever their dtype.
_ndarray = np.ndarray


def is_array(value: Any) -> bool:
    """Whether it has a dtype of its own."""
    if type(value) is _ndarray or hasattr(value, "__array__"):
        return True
    return not isinstance(value, _LITERALS) and (hasattr(value, "shape") or hasattr(value, "__dlpack__"))


def literal(value: Any, name: str, dtype: np.dtype) -> View:
    """Python's values, read as `dtype` the way that NumPy's assignment reads them."""
    try:
        if isinstance(value, SEQUENCES) and not dtype.hasobject:
            as_array(value, name, dtype, "cast" if dtype.names else None)  # For what it refuses.
        return view_of(np.array(value, dtype))
    except (TypeError, ValueError, OverflowError) as error:
        raise_if_foreign(error)
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{name} is {reprlib.repr(value)}, which is not a value or an array of {dtype}: {error}") from None


def values_for(data: View, value: Any, name: str) -> View:
    """On the backend of `data`, in a dtype that may be cast to its own."""
    source = view_of(value, name) if is_array(value) else literal(value, name, data.dtype)
    if source.dtype is not data.dtype and not np.can_cast(source.dtype, data.dtype, "same_kind"):
        raise TypeError(f"{name} has dtype {source.dtype}, which casting='same_kind' does not take to {data.dtype}")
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


def _copied(source: View, dtype: np.dtype, first: int) -> View:
    """What `source` repeats along a dim before `first` is held once."""
    distinct = source
    for dim in range(first):
        if source.extent(dim) > 1 and not source.stride(dim):
            distinct = distinct.sliced(dim, 0, 1)
    return broadcast(driver_for(source).view(converted(distinct, dtype, None, None)), source)
