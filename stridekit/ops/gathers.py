"""Ops that pick along one dim with an array of indices."""

from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from stridekit._dtypes import integer_range
from stridekit._primitives import Lookup, lookup
from stridekit._view import View, rank_of
from stridekit.backends.table import host_backend, view_of
from stridekit.ops._support.arguments import Array, at_least_1d, checked_dim, result_dtype
from stridekit.ops._support.dispatch import op
from stridekit.ops._support.results import (
    backend_for,
    converted,
    deliver,
    destination,
    driver_for,
    materialize,
    on_backend_of,
    safe_target,
)
from stridekit.ops._support.sources import cast_source

_SMALL_TABLE = 2 << 20


@op("x", "out")
def index_select(x: ArrayLike, dim: SupportsIndex, index: ArrayLike, *, out: Array = None) -> Array:
    """The slices of `x` along `dim` that a 0-d or 1-D `index` names. Negative indices count from the end.

    Examples
    --------
    >>> sk.index_select([[1, 2, 3], [4, 5, 6]], 1, [-1, 0])
    array([[3, 1],
           [6, 4]])
    """
    if type(dim) is int and dim == 0 and rank_of(index) == 1 and (rows := few_rows(x, index, True, out)) is not None:
        return rows
    data, picks = view_of(x), checked_indices(index, "index")
    along = checked_dim(dim, data.ndim or 1)
    if picks.ndim > 1:
        raise ValueError(f"index has shape {picks.shape}, but it must be 0-d or 1-D")
    if data.ndim:
        return taken(data, along, at_least_1d(picks), "wrap", "index", data.dtype, out)
    if picks.count() != 1:
        raise ValueError(f"index has shape {picks.shape}, but for a 0-d x it must have one element")
    return taken(at_least_1d(data), 0, picks.permuted(()), "wrap", "index", data.dtype, out)


@op("weight", "out")
def embedding(weight: ArrayLike, indices: ArrayLike, *, dtype: DTypeLike | None = None, out: Array = None) -> Array:
    """The rows of a 2-D `weight` that `indices` name, cast to `dtype`. A negative index is an `IndexError`.

    Examples
    --------
    >>> sk.embedding(np.zeros((100, 8), "float16"), [[1, 5, 7]], dtype="float32").shape
    (1, 3, 8)
    """
    if dtype is None and rank_of(weight) == 2 and (rows := few_rows(weight, indices, False, out)) is not None:
        return rows
    data, picks = cast_source(weight, "weight", dtype, out), checked_indices(indices, "indices")
    if data.ndim != 2:
        raise ValueError(f"weight has shape {data.shape}, but it must be 2-D")
    return taken(data, 0, picks, "raise", "indices", result_dtype(dtype, out, data.dtype), out)


@op("x", "out")
def gather(x: ArrayLike, dim: SupportsIndex, index: ArrayLike, *, out: Array = None) -> Array:
    """For each place in `index`, the element of `x` at that place, but for `dim`, where the index says.

    `index` has the rank of `x` and may be smaller in the other dims. Negative indices count from the end.

    Examples
    --------
    >>> sk.gather([[1, 2], [3, 4]], 1, [[1], [0]])
    array([[2],
           [3]])
    """
    data, picks = at_least_1d(view_of(x)), checked_indices(index, "index")
    along = checked_dim(dim, data.ndim)
    term = element_lookup(data, along, picks)
    return gathered(data.repeated(along, 1).spread(term.index, 0), (term,), data, data.dtype, out)


def few_rows(table: Any, indices: Any, wraps: bool, out: Any) -> Any:
    """``table[indices]``, if the backend has a short way to it."""
    return host_backend().driver.small_take(table, indices, wraps, out)


def element_lookup(data: View, along: int, picks: View) -> Lookup:
    """For an index for each element, as `gather` and `scatter` take."""
    if (picks.ndim or 1) != data.ndim:
        raise ValueError(f"index has shape {picks.shape}, but it must have as many dims as x, of shape {data.shape}")
    for other in range(picks.ndim):
        if other != along and picks.extent(other) > data.extent(other):
            raise ValueError(f"index has shape {picks.shape}, but x has {data.shape}; only dim {along} may be larger")
    picks = sent_indices(picks, data, data.extent(along), "wrap", "index")
    return lookup(picks, data.extent(along), data.stride(along), "wrap", "index")


def checked_indices(indices: Any, name: str) -> View:
    index = view_of(np.asarray(indices) if type(indices) is int else indices, name)
    if index.has_integers():
        return index
    if integer_range(index.dtype):  # Fewer than 8 bits.
        return view_of(converted(index, np.dtype(np.int8), None, None))
    if isinstance(indices, (int, list, tuple, range)):
        values = np.array(indices, object)
        if all([type(value) is int or isinstance(value, np.integer) for value in values.flat]):
            whole = [int(value) for value in values.flat]
            if (largest := max(whole, key=abs, default=0)).bit_length() > 63:
                raise IndexError(f"{name} has the value {largest}, which is out of range for any array")
            return view_of(np.array(whole, np.int64).reshape(values.shape))
    raise TypeError(f"{name} has dtype {index.dtype}, but it must hold integers")


def sent_indices(index: View, data: View, extent: int, mode: str, name: str) -> View:
    """Indices on the backend of the data. They are checked first if their values will be lost there."""
    if not backend_for(data).holds_data and backend_for(index).on_host:
        driver_for(index).check(lookup(index, extent, 0, mode, name))
    return on_backend_of(index, data, name)


def taken(data: View, dim: int, index: View, mode: str, name: str, dtype: np.dtype, out: Any) -> Any:
    """As `np.take`: the dims of `index` take the place of `dim`."""
    value = index.only_index()
    if 0 <= value < data.extent(dim) and index.ndim and index.backend is data.backend:
        source = data.sliced(dim, value, 1)  # One slice is a plain copy, as for each token that a model decodes.
        for _ in range(1, index.ndim):
            source = source.inserted(dim, 1)
        return converted(source, dtype, out, None)
    index = sent_indices(index, data, data.extent(dim), mode, name)
    if 2 * index.count() >= data.extent(dim):
        data = compacted(data)
    source = data.repeated(dim, index.extent(0)) if index.ndim else data.selected(dim, 0)
    for added in range(1, index.ndim):
        source = source.inserted(dim + added, index.extent(added))
    if not source.count():
        driver_for(data).check(lookup(index, data.extent(dim), 0, mode, name))
    term = lookup(index.spread(source, dim), data.extent(dim), data.stride(dim), mode, name)
    return gathered(source, (term,), data, dtype, out)


def compacted(table: View) -> View:
    """For a table of which much is picked: a small one with spaced elements is put in order once, not for each pick."""
    if table.is_contiguous() or table.stride(table.ndim - 1) == table.itemsize:
        return table
    return view_of(materialize(table, None)) if table.count() <= _SMALL_TABLE // (table.itemsize or 1) else table


def gathered(source: View, lookups: tuple[Lookup, ...], data: View, dtype: np.dtype, out: Any) -> Any:
    """Run a gather whose views are made from `data`."""
    target = destination(source, dtype, out, data)
    if out is not None:
        for term in lookups:
            target = safe_target(target, term.index) if target.array is out else target
            driver_for(data).check(term)
    if target.count():
        driver_for(data).gather(target, source, lookups)
    return deliver(target, out)
