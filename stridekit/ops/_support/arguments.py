"""Checks of the arguments that ops share. Each returns its argument in a plain form, and errors call it `name`."""

import operator
import reprlib
from collections.abc import Sequence
from typing import Any, SupportsIndex, TypeAlias

import numpy as np
from numpy.exceptions import AxisError

from stridekit._errors import raise_if_foreign
from stridekit._view import View, dtype_of

Array: TypeAlias = Any  # This is a NumPy array, or an array of another backend.
Ints: TypeAlias = SupportsIndex | Sequence[SupportsIndex] | np.ndarray

_INT64_MAX = 2**63 - 1
_dtype_type = np.dtype  # Compiled code reads this C variable faster than an attribute of `np`.
_COMMON_DTYPES = {  # Parsing a name costs more than a tiny copy.
    name: dtype
    for dtype in map(np.dtype, ("uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"))
    for name in (dtype.name, f"{dtype.kind}{dtype.itemsize}")
}


def integer(value: Any, name: str) -> int:
    """Return any kind of integer as an `int`, and refuse anything else."""
    if type(value) is int:
        return value
    try:
        return operator.index(value)
    except TypeError as error:
        raise_if_foreign(error)
        raise TypeError(f"{name} is {reprlib.repr(value)}, but it must be an integer") from None


def clamped(value: Any, name: str, low: int, high: int) -> int:
    """Return an integer of any size, moved into the range from `low` to `high`."""
    if type(value) is not int:
        value = integer(value, name)
    if -0x3FFF_FFFF < value < 0x3FFF_FFFF:  # A value of 30 bits surely fits a C integer, which is quicker to compare.
        small = value
        return min(max(small, low), high)
    if value < low:
        return low
    return high if value > high else value


def positive(value: Any, name: str) -> int:
    """Return an integer that is 1 or more and fits 64 bits, and refuse anything else."""
    value = integer(value, name)
    if not 0 < value <= _INT64_MAX:
        raise ValueError(f"{name} is {value}, but it must be 1 or more and fit 64 bits")
    return value


def integers(values: Any, name: str) -> tuple[int, ...]:
    """Return a sequence of integers, or a single integer, as a tuple of `int`."""
    if type(values) is tuple:
        for value in values:
            if type(value) is not int:
                break
        else:
            return values
    try:
        if isinstance(values, (set, frozenset, dict, str, bytes)):
            raise TypeError
        if hasattr(values, "__index__") and getattr(values, "ndim", 0) == 0:
            return (operator.index(values),)
        return tuple([operator.index(value) for value in values])
    except TypeError as error:
        raise_if_foreign(error)
        raise TypeError(f"{name} is {reprlib.repr(values)}, but it must be a sequence of integers") from None


def checked_size(size: Any, name: str) -> tuple[int, ...]:
    """Return a shape as a tuple, and refuse an extent that is negative or does not fit 64 bits."""
    extents = integers(size, name)
    for extent in extents:
        if not 0 <= extent <= _INT64_MAX:
            raise ValueError(f"{name} is {reprlib.repr(size)}, but {extent} is negative or does not fit 64 bits")
    return extents


def checked_dim(value: Any, ndim: int, name: str = "dim") -> int:
    """Return one of `ndim` dims, counted from 0. A negative `value` counts from the end."""
    dim = clamped(value, name, -ndim - 1, ndim)
    if not -ndim <= dim < ndim:
        fits = f"it must be from {-ndim} to {ndim - 1}" if ndim else "a 0-d array has no dims"
        raise AxisError(f"{name} is {value}, but {fits}")
    return dim + ndim if dim < 0 else dim


def distinct_dims(values: Any, ndim: int, name: str) -> tuple[int, ...]:
    """Return several dims, each counted from 0, and refuse a dim that is named twice."""
    return _distinct(integers(values, name), ndim, name)


def _distinct(dims: tuple[int, ...], ndim: int, name: str) -> tuple[int, ...]:
    """Do the work of `distinct_dims` for a tuple that is known to hold `int`s."""
    named_bits = 0  # Bit `dim` is set once that dim has been named.
    one = 1  # The .pxd gives this 64 bits. A literal 1 would have only 32 in C, too few to shift by any dim.
    has_negative = False
    for value in dims:
        dim = clamped(value, name, -ndim - 1, ndim)
        if not -ndim <= dim < ndim:
            checked_dim(value, ndim, f"a dim in {name} {dims}")  # This call raises the error.
        if dim < 0:
            dim += ndim
            has_negative = True
        if named_bits >> dim & 1:
            raise ValueError(f"{name} is {dims}, which names dim {dim} twice")
        named_bits |= one << dim
    return tuple([value % ndim for value in dims]) if has_negative else dims


def permutation(values: Any, ndim: int, name: str) -> tuple[int, ...]:
    """Return an order of all `ndim` dims, each counted from 0."""
    values = integers(values, name)
    if len(values) != ndim:
        raise ValueError(f"{name} is {reprlib.repr(values)}, but it must name each of the {ndim} dims of x once")
    return _distinct(values, ndim, name)


def at_least_1d(view: View) -> View:
    return view if view.ndim else view.inserted(0, 1)


def choice(value: Any, name: str, options: tuple[str, ...]) -> str:
    """Return the option that a string names, in any letter case."""
    if not isinstance(value, str):
        raise TypeError(f"{name} is {value!r}, but it must be one of the strings {options}")
    for option in options:
        if value is option or value.lower() == option.lower():
            return option
    raise ValueError(f"{name} is {value!r}, but it must be one of {options}")


def torch_name(value: Any) -> Any:
    """Return the name of one of PyTorch's dtypes or memory formats. Any other value is returned as it is."""
    kind = type(value)
    if kind is str or isinstance(value, _dtype_type) or kind is type or kind.__module__ != "torch":
        return value
    return str(value).removeprefix("torch.") if kind.__name__ in ("dtype", "memory_format") else value


def checked_dtype(dtype: Any, name: str = "dtype") -> np.dtype:
    """Return the NumPy dtype for a dtype of NumPy or PyTorch, or for its name."""
    if dtype is None:  # NumPy would take it for float64.
        raise TypeError(f"{name} is None, but it must be a dtype; leave it out for the default")
    if type(dtype) is str and dtype in _COMMON_DTYPES:
        return _COMMON_DTYPES[dtype]
    dtype = torch_name(dtype)
    if isinstance(dtype, str) and dtype.lower().startswith(("bfloat", "float", "int", "uint", "bool", "complex")):
        dtype = dtype.lower()
        if dtype in ("bfloat16", "complex32", "int2", "uint2", "int4", "uint4") or (
            dtype.startswith("float") and "_e" in dtype
        ):
            try:
                import ml_dtypes  # noqa: F401  (The import teaches NumPy these names.)
            except ImportError:
                raise TypeError(f"{name} is {dtype!r}, which needs ml_dtypes: pip install ml_dtypes") from None
    try:
        checked = _dtype_type(dtype)
    except (TypeError, ValueError, SyntaxError, OverflowError) as error:
        raise_if_foreign(error)
        raise TypeError(f"{name} is {dtype!r}, which is not a NumPy dtype") from None
    if checked.subdtype is not None:
        raise TypeError(f"{name} is {dtype!r}, but no array has a dtype with a shape; use {checked.base}")
    return checked


def result_dtype(dtype: Any, out: Any, source: np.dtype) -> np.dtype:
    """Return the dtype of a result: `dtype` if it is given, or else that of `out`, or else `source`.

    If `dtype` leaves a length or a unit open, as "U" and "M8" do, that comes from `source`.
    """
    if dtype is None:
        default = source if out is None else dtype_of(out)
        return default if default is source or isinstance(default, _dtype_type) else source
    dtype = checked_dtype(dtype)
    if dtype.kind not in "SUVMm" or not _lacks_length_or_unit(dtype):
        return dtype
    if source.hasobject or (dtype.kind in "Mm" and source.kind in "SU"):
        raise TypeError(f"dtype is {dtype}, but from {source} it needs a length or a unit, as in 'U8' or 'M8[s]'")
    return np.empty(0, source).astype(dtype).dtype


def _lacks_length_or_unit(dtype: np.dtype) -> bool:
    return np.datetime_data(dtype)[0] == "generic" if dtype.kind in "Mm" else not (dtype.itemsize or dtype.names == ())
