"""Choosing where a result is written: to a new array, to the caller's `out`, or to a new array that is copied to `out`.

An op calls `destination`, fills the view that it gets, and returns what `deliver` makes of that view.
"""

from typing import Any

import numpy as np

from stridekit._view import View
from stridekit.backends.backend import Backend
from stridekit.backends.driver import CAST, Driver
from stridekit.backends.table import foreign_backend, view_of
from stridekit.ops._support.overlap import overlaps, overlaps_itself
from stridekit.ops._support.records import clear_gaps, field_views, has_gaps

# Compiled code reads these C variables faster than a module's attributes.
_ndarray = np.ndarray
_CAST = CAST


def backend_for(view: View) -> Backend:
    """Return a view's backend. Compiled callers learn its C type this way, and so read its fields directly."""
    return view.backend


def driver_for(view: View) -> Driver:
    return backend_for(view).driver


def checked_out(out: Any, like: View, dtype: np.dtype, name: str = "out") -> View:
    """Return a view of `out`, which must be writable and have `dtype` and the shape, backend and device of `like`."""
    if type(out) is not _ndarray and not isinstance(out, _ndarray) and foreign_backend(type(out)) is None:
        raise TypeError(
            f"{name} is of type {type(out).__name__}, but it must be an array of {backend_for(like).name!r}"
        )
    target = view_of(out, name)
    target.array = out  # `view_of` unwraps a subclass, but `deliver` must recognise `out` by its identity.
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
    """Return the view to fill for a result with the shape and backend of `like`, while `source` is being read.

    `order` is the order in memory of a new array's dims. The op must end by passing the view to `deliver`.
    """
    if out is None:
        return driver_for(like).allocate(like.dense(dtype, order))
    return safe_target(checked_out(out, like, dtype), source)


def safe_target(target: View, source: View) -> View:
    """Return `target` if it is safe to write directly, or else a new array that `deliver` will copy to it.

    It is not safe if the write could change `source` or the gaps of a record, or could fail halfway.
    """
    may_fail = not source.has_numbers() and source.dtype != target.dtype  # A cast of "x" to a float fails, for one.
    if may_fail or overlaps(target, source) or (not target.has_numbers() and has_gaps(target.dtype)):
        return driver_for(target).allocate(target.dense(target.dtype, None))
    return target


def deliver(target: View, out: Any) -> Any:
    """Return an op's result once `target` is filled, after copying it to `out` if it was written elsewhere.

    Every new array passes through here, so this is where the gaps of records are cleared of old bytes.
    """
    if out is None:
        if not target.has_numbers() and target.dtype.names is not None:
            clear_gaps(target)
        return target.array
    if target.array is not out:
        for into, field in zip(field_views(view_of(out)), field_views(target), strict=True):
            driver_for(target).move(into, field, None)
    return out


def materialize(source: View, out: Any) -> Any:
    """Copy a view to `out`, or to a new array in C order, and return that array."""
    return converted(source, source.dtype, out, None)


def converted(source: View, dtype: np.dtype, out: Any, order: tuple[int, ...] | None) -> Any:
    """Cast a view to `dtype`, into `out` or a new array with its dims in `order`, and return that array."""
    driver = driver_for(source)
    if dtype is source.dtype and order is None and (result := driver.small_copy(source, out)) is not None:
        return result
    target = destination(source, dtype, out, source, order)
    driver.move(target, source, None if dtype is source.dtype or dtype == source.dtype else _CAST)
    return deliver(target, out)


def on_backend_of(operand: View, data: View, name: str) -> View:
    """Return an operand, such as indices or scales, on the backend of `data`. One on the host is sent there."""
    if operand.backend is not data.backend and backend_for(operand).on_host:
        if not backend_for(data).holds_data:
            return stand_in(operand, data)
        return driver_for(data).view(driver_for(data).primitive("from_numpy")(materialize(operand, None), data.device))
    same_place(operand, data, name)
    return operand


def stand_in(source: View, place: View) -> View:
    """Return a new array with the shape and dtype of `source` on the backend of `place`, a backend without data."""
    return driver_for(place).allocate(source.placed(place.backend, place.device).dense(source.dtype, None))


def same_place(operand: View, data: View, name: str) -> None:
    """Refuse an operand that is on another backend or device than `data`."""
    if operand.backend is not data.backend or operand.device != data.device:
        here = backend_for(operand).place_name(operand.device)
        there = backend_for(data).place_name(data.device)
        raise TypeError(f"{name} is on {here!r}, but the data is on {there!r}; move one with to_copy(backend=...)")
