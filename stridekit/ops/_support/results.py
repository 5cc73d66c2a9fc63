"""Where results go: a new array, the caller's `out`, or a new array first when `out` overlaps an input."""

from typing import Any

import numpy as np

from stridekit._view import View
from stridekit.backends.backend import Backend
from stridekit.backends.driver import CAST, Driver
from stridekit.backends.table import foreign_backend, view_of
from stridekit.ops._support.overlap import overlaps, overlaps_itself
from stridekit.ops._support.records import clear_gaps, field_views, has_gaps

_ndarray = np.ndarray
_CAST = CAST


def backend_for(view: View) -> Backend:
    return view.backend


def driver_for(view: View) -> Driver:
    return backend_for(view).driver


def checked_out(out: Any, like: View, dtype: np.dtype, name: str = "out") -> View:
    if type(out) is not _ndarray and not isinstance(out, _ndarray) and foreign_backend(type(out)) is None:
        raise TypeError(
            f"{name} is of type {type(out).__name__}, but it must be an array of {backend_for(like).name!r}"
        )
    target = view_of(out, name)
    target.array = out  # Not the plain array under a subclass, since `deliver` knows `out` by its identity.
    same_place(target, like, name)
    if not target.has_shape_of(like):
        raise ValueError(f"{name} has shape {target.shape}, but the result has {like.shape}")
    if target.dtype is not dtype and target.dtype != dtype:
        raise TypeError(f"{name} has dtype {target.dtype}, but the result has {dtype}")
    if target.is_read_only():
        raise ValueError(f"{name} is read-only, but it must be writable")
    if overlaps_itself(target):
        raise ValueError(f"{name} has shape {target.shape} and strides {target.strides}, so its elements overlap")
    return target


def destination(like: View, dtype: np.dtype, out: Any, source: View, order: tuple[int, ...] | None = None) -> View:
    """Where to write a result with the shape and backend of `like`, while `source` is read. End with `deliver`."""
    if out is None:
        return driver_for(like).allocate(like.dense(dtype, order))
    return safe_target(checked_out(out, like, dtype), source)


def safe_target(target: View, source: View) -> View:
    """`target`, or a stand-in for it if writing there could change `source` or a record's gaps, or stop halfway."""
    may_fail = not source.has_numbers() and source.dtype != target.dtype  # As from the string "x" to a float.
    if may_fail or overlaps(target, source) or (not target.has_numbers() and has_gaps(target.dtype)):
        return driver_for(target).allocate(target.dense(target.dtype, None))
    return target


def deliver(target: View, out: Any) -> Any:
    """The result, once `target` is filled. Every new array passes here, so that no record's gaps hold old bytes."""
    if out is None:
        if not target.has_numbers() and target.dtype.names is not None:
            clear_gaps(target)
        return target.array
    if target.array is not out:
        for into, field in zip(field_views(view_of(out)), field_views(target), strict=True):
            driver_for(target).move(into, field, None)
    return out


def materialize(source: View, out: Any) -> Any:
    return converted(source, source.dtype, out, None)


def converted(source: View, dtype: np.dtype, out: Any, order: tuple[int, ...] | None) -> Any:
    driver = driver_for(source)
    if dtype is source.dtype and order is None and (result := driver.small_copy(source, out)) is not None:
        return result
    target = destination(source, dtype, out, source, order)
    driver.move(target, source, None if dtype is source.dtype or dtype == source.dtype else _CAST)
    return deliver(target, out)


def on_backend_of(operand: View, data: View, name: str) -> View:
    """Indices or scales on the backend of the data. Those in NumPy arrays are sent there."""
    if operand.backend is not data.backend and backend_for(operand).on_host:
        if not backend_for(data).holds_data:
            return stand_in(operand, data)
        return driver_for(data).view(driver_for(data).primitive("from_numpy")(materialize(operand, None), data.device))
    same_place(operand, data, name)
    return operand


def stand_in(source: View, place: View) -> View:
    """An array like `source` on the backend of `place`, which holds no data."""
    return driver_for(place).allocate(source.placed(place.backend, place.device).dense(source.dtype, None))


def same_place(operand: View, data: View, name: str) -> None:
    if operand.backend is not data.backend or operand.device != data.device:
        here, there = backend_for(operand).place_name(operand.device), backend_for(data).place_name(data.device)
        raise TypeError(f"{name} is on {here!r}, but the data is on {there!r}; move one with to_copy(backend=...)")
