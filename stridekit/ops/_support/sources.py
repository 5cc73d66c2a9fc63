"""Reading the input of an op that converts, with the result's dtype in mind, and refusing an `out` that loses data."""

import functools
from typing import Any

import numpy as np

from stridekit._dtypes import integer_range, is_float, part_dtype
from stridekit._inputs import as_array, described
from stridekit._view import View, dtype_of
from stridekit.backends.registry import locate
from stridekit.backends.table import foreign_backend, view_of
from stridekit.ops._support.arguments import checked_dtype

_ndarray = np.ndarray  # Compiled code reads this C variable faster than an attribute of `np`.


def asked_dtype(dtype: Any, out: Any) -> np.dtype | None:
    """Return the dtype that the caller asks for with `dtype`, or else with `out`, or `None` if neither names one."""
    if dtype is not None:
        return checked_dtype(dtype)
    out_dtype = dtype_of(out)
    return out_dtype if isinstance(out_dtype, np.dtype) else None


def source_view(x: Any, name: str, dtype: Any, out: Any, rule: str | None, nan: Any = None) -> View:
    """Return a view of `x`, whose values are bound for `dtype` or that of `out`. `as_array` explains the rest."""
    if type(x) is _ndarray or (dtype is None and out is None) or foreign_backend(type(x)) is not None:
        return view_of(x, name)
    return view_of(as_array(x, name, asked_dtype(dtype, out), rule, nan))


def scaled_source(x: Any, name: str, dtype: np.dtype | None) -> Any:
    """Return `x` as an array, for an op that scales it on the way to `dtype`. No value is converted before that."""
    if type(x) is _ndarray or foreign_backend(type(x)) is not None:
        return x
    return as_array(x, name, dtype if dtype is not None and integer_range(dtype) else None, None)


def cast_source(x: Any, name: str, dtype: Any, out: Any) -> View:
    """Return a view of `x` for a cast. Unless the caller has passed `dtype`, the cast must keep the values."""
    source = view_of(x) if type(x) is _ndarray else source_view(x, name, dtype, out, None if dtype is None else "cast")
    if dtype is None and out is not None and dtype_of(out) is not source.dtype:
        refuse_loss(x, source, name, asked_dtype(None, out))
    return source


def refuse_loss(x: Any, source: View, name: str, target: np.dtype | None) -> None:
    """Refuse a cast to `target`, the dtype of `out`, if it could lose values of `x`. `source` is the view of `x`."""
    if target is None or keeps_values(source.dtype, target):
        return
    if not hasattr(x, "dtype") and source.backend.on_host:
        # Python's integers have no width of their own, so their values decide.
        values = source.numpy()
        limits = integer_range(target)
        if not values.size:
            return
        if limits and source.has_integers() and limits[0] <= int(values.min()) and int(values.max()) <= limits[1]:
            return
    raise TypeError(
        f"out has dtype {target}, which cannot hold all values of {name}, of {source.dtype}; pass dtype to cast them"
    )


@functools.lru_cache(256)
def keeps_values(source: np.dtype, target: np.dtype) -> bool:
    """Return whether a cast does no worse than round to a float: it cuts no fraction, no high bits and no text."""
    source_range = integer_range(source)
    target_range = integer_range(target)
    if source_range and target_range:
        return target_range[0] <= source_range[0] and source_range[1] <= target_range[1]
    is_real = bool(source_range) or is_float(source) or source.kind == "b"
    if part_dtype(target) is not None:
        return is_real or part_dtype(source) is not None
    if is_float(target):
        return is_real
    return source.kind == "b" if target_range else bool(np.can_cast(source, target, "safe"))


def outline_if_dataless(x: Any, backend: Any, out: Any) -> Any:
    """Return `x`, or only its shape and dtype if the result goes to a backend without data, such as "meta"."""
    if type(x) is _ndarray or (backend is None and out is None):
        return x
    place = foreign_backend(type(out)) if backend is None else locate(backend)[0]
    return x if place is None or place.holds_data else outline(x)


def outline(x: Any) -> Any:
    """Return an array with the shape and dtype of `x`, without reading the values of `x` if that can be avoided."""
    hollow = None if foreign_backend(type(x)) else described(x, "x")
    return x if hollow is None else hollow
