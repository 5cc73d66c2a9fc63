"""``x[key]`` and ``x[key] = value``."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stridekit._primitives import lookup
from stridekit._view import View
from stridekit.backends.driver import CAST
from stridekit.backends.table import view_of
from stridekit.ops._support.arguments import Array
from stridekit.ops._support.broadcasts import broadcast, broadcasts
from stridekit.ops._support.dispatch import op
from stridekit.ops._support.keys import Selection, is_mask, located, selected
from stridekit.ops._support.overlap import overlaps
from stridekit.ops._support.portions import portion_size, portions
from stridekit.ops._support.records import has_gaps
from stridekit.ops._support.results import backend_for, checked_out, deliver, destination, driver_for, materialize
from stridekit.ops._support.values import (
    apart,
    as_dtype,
    castable,
    in_runs,
    is_array,
    is_best_in_portions,
    lies_in_runs,
    run_start,
    values_for,
)
from stridekit.ops.gathers import few_rows, gathered, taken
from stridekit.ops.scatters import scattered, write_fields


@op("x", "out")
def index(x: ArrayLike, key: Any, *, out: Array = None) -> Array:
    """NumPy's ``x[key]``, always as a new array.

    `key` holds integers, slices, ``...``, `None`, arrays of indices that broadcast together, and masks over one or
    more dims. ``np.s_`` spells one with colons.

    Examples
    --------
    >>> x = np.arange(6).reshape(2, 3)
    >>> sk.index(x, np.s_[::-1, [2, 0]])
    array([[5, 3],
           [2, 0]])
    >>> sk.index(x, x % 2 == 1)
    array([1, 3, 5])
    """
    rows = few_rows(x, key, True, out)
    return read_selection(selected(view_of(x), key), out) if rows is None else rows


@op("x", "value")
def assign(x: Array, key: Any, value: Any) -> Array:
    """NumPy's ``x[key] = value``, in place; returns `x`. `key` is as for `index`.

    `value` is broadcast. An array is cast under NumPy's rule ``"same_kind"``, and a number as by `to_copy`, but an
    integer dtype must hold it. Where an index repeats, the last value wins. A call that is refused leaves `x`
    unchanged.

    Examples
    --------
    >>> x = np.arange(5)
    >>> sk.assign(x, x > 2, 0)
    array([0, 1, 2, 0, 0])
    >>> sk.assign(x, [0, 4, 0], [7, 8, 9])
    array([9, 1, 2, 0, 8])
    """
    data = view_of(x)
    data = checked_out(x, data, data.dtype, "x")
    write_selection(selected(data, key), value, "same_kind")
    return deliver(data, x)


def read_selection(selection: Selection, out: Any) -> Any:
    view, picks = selection.view, selection.picks
    if not picks:
        return materialize(view, out)
    pick = picks[0]
    if len(picks) == 1 and pick.ndim and not is_mask(pick):
        return taken(view, selection.dim, pick, "wrap", selection.names[0], view.dtype, out)
    marks = _marks(selection)
    if marks is None:
        source, lookups = located(selection)
        return gathered(source, lookups, view, view.dtype, out)
    like = _packed(selection, marks.total)
    target = destination(like, view.dtype, out, view)
    if target.array is out and (overlaps(target, pick) or run_start(target, 1) != 1):
        target = destination(like, view.dtype, None, view)
    marks.move(target, False)
    return deliver(target, out)


def write_selection(selection: Selection, value: Any, casting: str) -> None:
    """Its view must be writable, and must not overlap itself."""
    view, driver = selection.view, driver_for(selection.view)
    if not selection.picks:
        source = _fitted(value, view, view, casting)
        if view.has_numbers() and source.has_numbers():
            driver.move(view, source, None if source.dtype == view.dtype else CAST)
        else:
            write_fields(view, as_dtype(source, view.dtype), ())
        return
    marks = None if not view.has_numbers() and has_gaps(view.dtype) else _marks(selection)
    if marks is not None and not overlaps(view, selection.picks[0]):
        source = _fitted(value, _packed(selection, marks.total), view, casting)
        _write_marked(view, selection.picks[0], marks, source)
        return
    target, lookups = located(selection)
    source, first = _fitted(value, target, view, casting), 0
    for term in lookups:
        driver.check(term)
        for dim in range(first, target.ndim):
            first = dim + 1 if term.index.stride(dim) else first
    lookups = tuple([lookup(apart(term.index, view), term.extent, term.stride, "wrap", term.name) for term in lookups])
    scattered(target, castable(source, view.dtype), lookups, first)


def _write_marked(target: View, mask: View, marks: Any, source: View) -> None:
    """Write the slices of `source` to the places that `mask` marks, which the backend has counted in `marks`."""
    source = castable(source, target.dtype)
    if lies_in_runs(source, target.dtype, 1) or not is_best_in_portions(source, target.dtype):
        marks.move(in_runs(source, target.dtype, 1), True)
        return
    leading = tuple(range(mask.ndim))
    cell = target.shape[mask.ndim :]
    size = max(portion_size(source, target.dtype) * mask.count() // target.count(), 1)
    done = 0
    for starts, flags in portions([target.permuted(leading), mask], size, leading):
        marks = driver_for(target).marks(starts.restrided(starts.shape + cell, target.strides), flags)
        if marks.total > source.extent(0) - done:
            raise ValueError("the mask in key changed during the call")
        marks.move(in_runs(source.sliced(0, done, marks.total), target.dtype, 1), True)
        done += marks.total


def _marks(selection: Selection) -> Any:
    """For a key whose one array is a mask over the first dims, the backend's way to follow it, if it has one."""
    mask = selection.picks[0]
    if len(selection.picks) > 1 or selection.dim or not is_mask(mask) or not backend_for(mask).on_host:
        return None
    return driver_for(selection.view).marks(selection.view, mask)


def _packed(selection: Selection, count: int) -> View:
    """The shape of `count` slices that a mask marks."""
    view = selection.view
    return view.permuted(tuple(range(selection.picks[0].ndim, view.ndim))).inserted(0, count)


def _fitted(value: Any, like: View, target: View, casting: str) -> View:
    """`value` in the shape of `like`, and safe from writes to `target`."""
    if target.dtype.kind == "O" and not is_array(value):  # The shape says which sequences are elements.
        objects = np.empty(like.shape, object)
        objects[()] = value
        value = objects
    source = values_for(target, value, "value", casting)
    if not broadcasts(source, like):
        raise ValueError(f"value has shape {source.shape}, but it must broadcast to that of x[key], {like.shape}")
    return broadcast(apart(source, target), like)
