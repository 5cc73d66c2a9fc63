"""`index` and `assign`, which are NumPy's ``x[key]`` and ``x[key] = value``.

`_support/keys.py` turns the key into a `Selection`: a view for its integers and slices, and a list of its arrays. This
file chooses the primitive that reads or writes the selection.
"""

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
from stridekit.ops._support.keys import Selection, gather_terms, is_mask, selected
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
from stridekit.ops.gathers import run_gather, small_row_gather, take_slices
from stridekit.ops.scatters import run_scatter, write_fields


@op("x", "out")
def index(x: ArrayLike, key: Any, *, out: Array = None) -> Array:
    """Return NumPy's ``x[key]``, always as a new array and never as a view.

    `key` holds integers, slices, ``...``, `None`, arrays of indices that broadcast together, and masks over one or
    more dims. Use ``np.s_`` to write a key with colons.

    Examples
    --------
    >>> x = np.arange(6).reshape(2, 3)
    >>> sk.index(x, np.s_[::-1, [2, 0]])
    array([[5, 3],
           [2, 0]])
    >>> sk.index(x, x % 2 == 1)
    array([1, 3, 5])
    """
    rows = small_row_gather(x, key, True, out)
    return read_selection(selected(view_of(x), key), out) if rows is None else rows


@op("x", "value")
def assign(x: Array, key: Any, value: Any) -> Array:
    """Do NumPy's ``x[key] = value`` in place, and return `x`. `key` is as for `index`.

    `value` is broadcast to the shape of ``x[key]``. An array is cast under NumPy's rule ``"same_kind"``. A number is
    cast as by `to_copy`, but if `x` has an integer dtype, that must be able to hold it. Where an index repeats, the
    last value wins. A call that is refused leaves `x` unchanged.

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
    """Return the selected elements, in `out` or in a new array."""
    view = selection.view
    picks = selection.picks
    if not picks:
        return materialize(view, out)
    pick = picks[0]
    if len(picks) == 1 and pick.ndim and not is_mask(pick):
        return take_slices(view, selection.dim, pick, "wrap", selection.names[0], view.dtype, out)
    marks = _counted_mask(selection)
    if marks is not None:
        like = _marked_slices_like(selection, marks.total)
        target = destination(like, view.dtype, out, view)
        if target.array is out and overlaps(target, pick):
            target = destination(like, view.dtype, None, view)
        if target.array is not out or run_start(target, 1) == 1:  # The marks can fill only contiguous slices.
            marks.move(target, False)
            return deliver(target, out)
    source, lookups = gather_terms(selection)
    return run_gather(source, lookups, view, view.dtype, out)


def write_selection(selection: Selection, value: Any, casting: str) -> None:
    """Write `value` to the selected elements, under NumPy's rule `casting`.

    The caller has checked that the selection's view is writable and does not overlap itself.
    """
    view = selection.view
    driver = driver_for(selection.view)
    if not selection.picks:
        source = _fitted_value(value, view, view, casting)
        if view.has_numbers() and source.has_numbers():
            driver.move(view, source, None if source.dtype == view.dtype else CAST)
        else:
            write_fields(view, as_dtype(source, view.dtype), ())
        return
    # A write by a mask moves whole elements, so it would overwrite the gaps between the fields of a record.
    marks = None if not view.has_numbers() and has_gaps(view.dtype) else _counted_mask(selection)
    if marks is not None and not overlaps(view, selection.picks[0]):
        source = _fitted_value(value, _marked_slices_like(selection, marks.total), view, casting)
        _write_marked(view, selection.picks[0], marks, source)
        return
    target, lookups = gather_terms(selection)
    source = _fitted_value(value, target, view, casting)
    first = 0  # This becomes the first dim after all those along which any index changes.
    for term in lookups:
        driver.check(term)
        for dim in range(first, target.ndim):
            if term.index.stride(dim):
                first = dim + 1
    lookups = tuple([lookup(apart(term.index, view), term.extent, term.stride, "wrap", term.name) for term in lookups])
    run_scatter(target, castable(source, view.dtype), lookups, first)


def _write_marked(target: View, mask: View, marks: Any, source: View) -> None:
    """Write the slices of `source` to the places that `mask` marks, which the backend has counted in `marks`."""
    source = castable(source, target.dtype)
    if lies_in_runs(source, target.dtype, 1) or not is_best_in_portions(source, target.dtype):
        marks.move(in_runs(source, target.dtype, 1), True)
        return
    # The values need a copy that is too large to make at once, so the mask is followed a portion at a time.
    leading = tuple(range(mask.ndim))
    slice_shape = target.shape[mask.ndim :]
    size = max(portion_size(source, target.dtype) * mask.count() // target.count(), 1)
    done = 0
    for starts, flags in portions([target.permuted(leading), mask], size, leading):
        marks = driver_for(target).marks(starts.restrided(starts.shape + slice_shape, target.strides), flags)
        if marks.total > source.extent(0) - done:
            raise ValueError("the mask in key changed during the call")
        marks.move(in_runs(source.sliced(0, done, marks.total), target.dtype, 1), True)
        done += marks.total


def _counted_mask(selection: Selection) -> Any:
    """Return the backend's marks for a key whose only array is a mask over the first dims.

    The marks hold the count of true elements in `total`, and their `move` copies the marked slices. The result is
    `None` for any other key, and if the backend has no way to follow a mask.
    """
    mask = selection.picks[0]
    if len(selection.picks) > 1 or selection.dim or not is_mask(mask) or not backend_for(mask).on_host:
        return None
    return driver_for(selection.view).marks(selection.view, mask)


def _marked_slices_like(selection: Selection, count: int) -> View:
    """Return a view with the shape of ``x[mask]``, for a mask that has `count` true elements."""
    view = selection.view
    return view.permuted(tuple(range(selection.picks[0].ndim, view.ndim))).inserted(0, count)


def _fitted_value(value: Any, like: View, target: View, casting: str) -> View:
    """Return `value` broadcast to the shape of `like`, and copied first if a write to `target` could change it."""
    if target.dtype.kind == "O" and not is_array(value):
        # Only the shape can tell whether a nested sequence is a dim or an object, and NumPy's assignment decides that.
        objects = np.empty(like.shape, object)
        objects[()] = value
        value = objects
    source = values_for(target, value, "value", casting)
    if not broadcasts(source, like):
        raise ValueError(f"value has shape {source.shape}, but it must broadcast to that of x[key], {like.shape}")
    return broadcast(apart(source, target), like)
