"""The data of an op that converts: read with the result's dtype in mind, and refused if `out` would lose some."""

import functools
from typing import Any

import numpy as np

from stridekit._dtypes import integer_range, is_float, part_dtype
from stridekit._inputs import as_array, described
from stridekit._view import View, dtype_of
from stridekit.backends.registry import locate
from stridekit.backends.table import foreign_backend, view_of
from stridekit.ops._support.arguments import checked_dtype

_ndarray = np.ndarray


def asked_dtype(dtype: Any, out: Any) -> np.dtype | None:
    if dtype is not None:
        return checked_dtype(dtype)
    held = dtype_of(out)
    return held if isinstance(held, np.dtype) else None


def source_view(x: Any, name: str, dtype: Any, out: Any, rule: str | None, nan: Any = None) -> View:
    """`view_of`, for values on their way to `dtype`, or to that of `out`. `rule` and `nan` are as for `as_array`."""
    if type(x) is _ndarray or (dtype is None and out is None) or foreign_backend(type(x)) is not None:
        return view_of(x, name)
    return view_of(as_array(x, name, asked_dtype(dtype, out), rule, nan))


def scaled_source(x: Any, name: str, dtype: np.dtype | None) -> Any:
    """`x` as an array, for values that are scaled on their way to `dtype`, so that none may change before."""
    if type(x) is _ndarray or foreign_backend(type(x)) is not None:
        return x
    return as_array(x, name, dtype if dtype is not None and integer_range(dtype) else None, None)


def cast_source(x: Any, name: str, dtype: Any, out: Any) -> View:
    """`source_view` for a cast, which must keep the values unless `dtype` asks for it."""
    source = view_of(x) if type(x) is _ndarray else source_view(x, name, dtype, out, None if dtype is None else "cast")
    if dtype is None and out is not None and dtype_of(out) is not source.dtype:
        refuse_loss(x, source, name, asked_dtype(None, out))
    return source


def refuse_loss(x: Any, source: View, name: str, target: np.dtype | None) -> None:
    """For a cast of `x`, whose view is `source`, that only the dtype of `out` asks for."""
    if target is None or keeps_values(source.dtype, target):
        return
    if not hasattr(x, "dtype") and source.backend.on_host:  # Python's integers have no width of their own.
        values, limits = source.numpy(), integer_range(target)
        if not values.size:
            return
        if limits and source.has_integers() and limits[0] <= int(values.min()) and int(values.max()) <= limits[1]:
            return
    raise TypeError(
        f"out has dtype {target}, which cannot hold all values of {name}, of {source.dtype}; pass dtype to cast them"
    )


@functools.lru_cache(256)
def keeps_values(source: np.dtype, target: np.dtype) -> bool:
    """Whether a cast at most rounds a number to a float: it cuts no fraction, no high bits and no text."""
    own, limits = integer_range(source), integer_range(target)
    if own and limits:
        return limits[0] <= own[0] and own[1] <= limits[1]
    is_real = bool(own) or is_float(source) or source.kind == "b"
    if part_dtype(target) is not None:
        return is_real or part_dtype(source) is not None
    if is_float(target):
        return is_real
    return source.kind == "b" if limits else bool(np.can_cast(source, target, "safe"))


def unread(x: Any, backend: Any, out: Any) -> Any:
    """`x`, or if only its shape and dtype will count at the result's place, something that has those and no more."""
    if type(x) is _ndarray or (backend is None and out is None):
        return x
    place = foreign_backend(type(out)) if backend is None else locate(backend)[0]
    return x if place is None or place.holds_data else outline(x)


def outline(x: Any) -> Any:
    """`x` for its shape and dtype alone."""
    hollow = None if foreign_backend(type(x)) else described(x, "x")
    return x if hollow is None else hollow
