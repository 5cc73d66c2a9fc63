"""Ops that write along one dim, where an array of indices says. They are the inverses of those in `gathers.py`."""

from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from stridekit._primitives import Lookup, lookup
from stridekit._view import View
from stridekit.backends.driver import CAST
from stridekit.backends.table import view_of
from stridekit.ops._support.arguments import Array, at_least_1d, checked_dim
from stridekit.ops._support.dispatch import op
from stridekit.ops._support.portions import portion_size, portions
from stridekit.ops._support.records import field_views, has_gaps
from stridekit.ops._support.results import backend_for, checked_out, deliver, destination, driver_for, materialize
from stridekit.ops._support.values import (
    apart,
    castable,
    in_runs,
    is_best_in_portions,
    lies_in_runs,
    run_start,
    values_for,
)
from stridekit.ops.gathers import checked_indices, element_lookup, indices_on_backend

_LEAST_LONE_SLICE = 1 << 14  # A slice needs this many elements to be copied by itself.
_MOST_LONE_SLICES = 6  # Slices that share cache lines are copied one by one only if there are at most this many.
_PAGE = 4096


@op("x", "source", "out")
def index_copy(x: ArrayLike, dim: SupportsIndex, index: ArrayLike, source: ArrayLike, *, out: Array = None) -> Array:
    """Return `x` with the slices along `dim` that `index` names replaced by the slices of `source`.

    `index` is 0-d or 1-D. Negative indices count from the end, and where one repeats, the last slice wins. `source` is
    cast as in `assign`. With ``out=x`` the op works in place, and touches only those slices.

    Examples
    --------
    >>> cache = np.zeros((3, 2), int)
    >>> sk.index_copy(cache, 0, [2, 0], [[1, 2], [3, 4]], out=cache)
    array([[3, 4],
           [0, 0],
           [1, 2]])
    """
    data = view_of(x)
    indices = checked_indices(index, "index")
    whole = at_least_1d(data)
    values = at_least_1d(values_for(data, source, "source"))
    along = checked_dim(dim, whole.ndim)
    if indices.ndim > 1:
        raise ValueError(f"index has shape {indices.shape}, but it must be 0-d or 1-D")
    like = whole.repeated(along, indices.count())
    if not values.has_shape_of(like):
        raise ValueError(f"source has shape {values.shape}, but for x and index it must have {like.shape}")
    indices = at_least_1d(indices_on_backend(indices, data, whole.extent(along), "wrap", "index"))
    return scatter_along(data, along, indices, along, values, out)


@op("x", "source", "out")
def scatter(x: ArrayLike, dim: SupportsIndex, index: ArrayLike, source: ArrayLike, *, out: Array = None) -> Array:
    """Return `x` with one element of `source` written for each element of `index`, at that position along `dim`.

    For two dims and ``dim=1``, ``result[i, index[i, j]]`` becomes ``source[i, j]``. `index` is as for `gather`, and
    where an index repeats, the last value wins. `source` is a scalar, or is at least as large as `index` in each dim.
    It is cast as in `assign`. With ``out=x`` the op works in place, and touches only those elements.

    Examples
    --------
    >>> sk.scatter(np.zeros((2, 3), int), 1, [[2], [0]], 1)
    array([[0, 0, 1],
           [1, 0, 0]])
    """
    data = view_of(x)
    indices = checked_indices(index, "index")
    values = values_for(data, source, "source")
    along = checked_dim(dim, data.ndim or 1)
    indices = at_least_1d(element_lookup(at_least_1d(data), along, indices).index)
    fits = values.ndim == indices.ndim
    if fits:
        for each in range(indices.ndim):
            fits = fits and values.extent(each) >= indices.extent(each)
    if values.ndim and not fits:
        raise ValueError(f"source has shape {values.shape}, but it must be a scalar or cover index, of {indices.shape}")
    return scatter_along(data, along, indices, 0, values.spread(indices, 0), out)


def scatter_along(data: View, dim: int, index: View, first: int, source: View, out: Any) -> Any:
    """Return `data` with `source` written along `dim`, at the positions in `index`.

    The dims of `index` line up with those of `source` from dim `first` on.
    """
    driver = driver_for(data)
    extent = at_least_1d(data).extent(dim)
    target = destination(data, data.dtype, None, data) if out is None else checked_out(out, data, data.dtype)
    driver.primitive("scatter")  # If the backend cannot scatter, this raises before anything is written to `out`.
    driver.check(lookup(index, extent, 0, "wrap", "index"))
    source = castable(source, data.dtype)
    if out is None:
        driver.move(target, data, None)
    else:
        source = apart(source, target)
        index = apart(index, target)
        if not _is_same_memory(target, data):
            materialize(data, out)
    whole = at_least_1d(target)
    term = lookup(index.spread(source, first), extent, whole.stride(dim), "wrap", "index")
    run_scatter(whole.repeated(dim, 1).spread(source, 0), source, (term,), first + index.ndim)
    return deliver(target, out)


def _is_same_memory(target: View, data: View) -> bool:
    """Return whether `target` and `data` are the same elements, so that nothing needs to be copied."""
    if target.array is data.array:
        return True
    return backend_for(data).on_host and target.addresses == data.addresses and target.strides == data.strides


def run_scatter(target: View, source: View, lookups: tuple[Lookup, ...], first: int) -> None:
    """Write `source` to `target` by `lookups`, whose indices the caller has checked.

    No index may change along the dims from `first` on. Those dims make up the slices that are written.

    The primitive needs values of the target's dtype, and is quickest if their slices are contiguous. Values that are
    not so are copied first, a portion at a time if they are many.
    """
    if not target.count():
        return
    dtype = target.dtype
    if target.count() >= _LEAST_LONE_SLICE and _wrote_slice_by_slice(target, source, lookups):
        return
    if lies_in_runs(source, dtype, run_start(target, first)) or not is_best_in_portions(source, dtype):
        write_fields(target, in_runs(source, dtype, run_start(target, first)), lookups)
        return
    views = [target, source, *[term.index for term in lookups]]
    # Where an index repeats the last value wins, so the dims along which the target stands still keep their order.
    ordered = [dim for dim in range(target.ndim) if not target.stride(dim)]
    for into, values, *indices in portions(views, portion_size(source, dtype), ordered):
        terms = tuple([_with_index(lookups[place], indices[place]) for place in range(len(lookups))])
        write_fields(into, in_runs(values, dtype, run_start(into, first)), terms)


def _wrote_slice_by_slice(target: View, source: View, lookups: tuple[Lookup, ...]) -> bool:
    """If the slices of a scatter are huge, or are few and large, copy each by itself and return True.

    A copy casts and broadcasts as it goes, and it needs no index for each of the short runs of a slice.
    """
    if not (backend_for(target).on_host and target.has_numbers() and source.has_numbers()):
        return False
    moving = [term.index for term in lookups]
    indexed = tuple(
        [dim for dim in range(target.ndim) if not target.stride(dim) or any([index.stride(dim) for index in moving])]
    )
    others = tuple([dim for dim in range(target.ndim) if dim not in indexed])
    into = target.permuted(others)
    values = source.permuted(others)
    are_few = target.count() <= _MOST_LONE_SLICES * into.count() and into.count() >= _LEAST_LONE_SLICE
    lie_apart = all([abs(term.stride) >= _PAGE for term in lookups])
    if not are_few and not (lie_apart and into.count() > portion_size(into, into.dtype)):
        return False
    places = target.permuted(indexed)
    starts = source.permuted(indexed)
    indices = [index.permuted(indexed).numpy() for index in moving]
    for position in np.ndindex(places.shape):
        shift = _distance(position, places)
        for term, index in zip(lookups, indices, strict=True):
            shift += int(index[position]) % term.extent * term.stride
        part = values.restrided(values.shape, values.strides, _distance(position, starts))
        driver_for(target).move(into.restrided(into.shape, into.strides, shift), part, CAST)
    return True


def _distance(position: tuple[int, ...], view: View) -> int:
    """Return the bytes from the first element of a view to the one at `position`."""
    return sum([index * stride for index, stride in zip(position, view.strides, strict=True)])


def write_fields(target: View, source: View, lookups: tuple[Lookup, ...]) -> None:
    """Write `source`, which has the target's dtype, by `lookups`. With no lookups this is a plain copy.

    Records with gaps between their fields are written a field at a time, so that the gaps keep their bytes.
    """
    if not target.count():
        return
    if target.has_numbers() or not has_gaps(target.dtype):
        _write(target, source, lookups)
        return
    for into, field in zip(field_views(target), field_views(source), strict=True):
        _write(into, field, tuple([_with_index(term, term.index.spread(into, 0)) for term in lookups]))


def _with_index(term: Lookup, index: View) -> Lookup:
    """Return a copy of the lookup `term` that has other indices."""
    return lookup(index, term.extent, term.stride, term.mode, term.name)


def _write(target: View, source: View, lookups: tuple[Lookup, ...]) -> None:
    """Scatter whole elements of `source` by `lookups`, or copy them if there are no lookups."""
    if lookups:
        driver_for(target).primitive("scatter")(target, source, lookups)
    else:
        driver_for(target).move(target, source, None)
