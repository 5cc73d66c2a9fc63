"""Ops that read along one dim, where an array of indices says.

The gather primitive takes a source view that has the shape of the result and stays at index 0 of the indexed dim. A
`Lookup` holds the indices, and the extent and stride of that dim. For each element, the primitive adds index times
stride to the address in the source.
"""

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

# A strided table of up to this many bytes is copied to C order before a gather that reads much of it.
_MOST_COMPACTED_BYTES = 2 << 20


@op("x", "out")
def index_select(x: ArrayLike, dim: SupportsIndex, index: ArrayLike, *, out: Array = None) -> Array:
    """Return the slices of `x` along `dim` that `index` names.

    `index` is 0-d or 1-D. Negative indices count from the end.

    Examples
    --------
    >>> sk.index_select([[1, 2, 3], [4, 5, 6]], 1, [-1, 0])
    array([[3, 1],
           [6, 4]])
    """
    if type(dim) is int and dim == 0 and rank_of(index) == 1:
        rows = small_row_gather(x, index, True, out)
        if rows is not None:
            return rows
    data = view_of(x)
    positions = checked_indices(index, "index")
    along = checked_dim(dim, data.ndim or 1)
    if positions.ndim > 1:
        raise ValueError(f"index has shape {positions.shape}, but it must be 0-d or 1-D")
    if data.ndim:
        return take_slices(data, along, at_least_1d(positions), "wrap", "index", data.dtype, out)
    if positions.count() != 1:
        raise ValueError(f"index has shape {positions.shape}, but for a 0-d x it must have one element")
    return take_slices(at_least_1d(data), 0, positions.permuted(()), "wrap", "index", data.dtype, out)


@op("weight", "out")
def embedding(weight: ArrayLike, indices: ArrayLike, *, dtype: DTypeLike | None = None, out: Array = None) -> Array:
    """Return the rows of a 2-D `weight` that `indices` name, cast to `dtype`.

    The result has the shape of `indices`, followed by the length of a row. A negative index is an `IndexError`.

    Examples
    --------
    >>> sk.embedding(np.zeros((100, 8), "float16"), [[1, 5, 7]], dtype="float32").shape
    (1, 3, 8)
    """
    if dtype is None and rank_of(weight) == 2 and (rows := small_row_gather(weight, indices, False, out)) is not None:
        return rows
    data = cast_source(weight, "weight", dtype, out)
    positions = checked_indices(indices, "indices")
    if data.ndim != 2:
        raise ValueError(f"weight has shape {data.shape}, but it must be 2-D")
    return take_slices(data, 0, positions, "raise", "indices", result_dtype(dtype, out, data.dtype), out)


@op("x", "out")
def gather(x: ArrayLike, dim: SupportsIndex, index: ArrayLike, *, out: Array = None) -> Array:
    """Return one element of `x` for each element of `index`, which gives its position along `dim`.

    For two dims and ``dim=1``, ``result[i, j]`` is ``x[i, index[i, j]]``. `index` has as many dims as `x`, and may be
    smaller than `x` in the dims other than `dim`. Negative indices count from the end.

    Examples
    --------
    >>> sk.gather([[1, 2], [3, 4]], 1, [[1], [0]])
    array([[2],
           [3]])
    """
    data = at_least_1d(view_of(x))
    positions = checked_indices(index, "index")
    along = checked_dim(dim, data.ndim)
    index_lookup = element_lookup(data, along, positions)
    return run_gather(data.repeated(along, 1).spread(index_lookup.index, 0), (index_lookup,), data, data.dtype, out)


def small_row_gather(table: Any, indices: Any, wraps: bool, out: Any) -> Any:
    """Return ``table[indices]`` by the host backend's shortcut for small calls, or `None` if that declines.

    `wraps` says whether negative indices count from the end.
    """
    return host_backend().driver.small_take(table, indices, wraps, out)


def element_lookup(data: View, along: int, positions: View) -> Lookup:
    """Return the `Lookup` along a dim of `data` for an array with one index for each element.

    `gather` and `scatter` take such an array. Its shape is checked here, and its values are checked later.
    """
    if (positions.ndim or 1) != data.ndim:
        raise ValueError(
            f"index has shape {positions.shape}, but it must have as many dims as x, of shape {data.shape}"
        )
    for other in range(positions.ndim):
        if other != along and positions.extent(other) > data.extent(other):
            raise ValueError(
                f"index has shape {positions.shape}, but x has {data.shape}; only dim {along} may be larger"
            )
    positions = indices_on_backend(positions, data, data.extent(along), "wrap", "index")
    return lookup(positions, data.extent(along), data.stride(along), "wrap", "index")


def checked_indices(indices: Any, name: str) -> View:
    """Return the argument `name` as a view of integers. Their range is not checked here."""
    index = view_of(np.asarray(indices) if type(indices) is int else indices, name)
    if index.has_integers():
        return index
    if integer_range(index.dtype):  # The primitives take no integers of fewer than 8 bits.
        return view_of(converted(index, np.dtype(np.int8), None, None))
    if isinstance(indices, (int, list, tuple, range)):
        # NumPy reads an empty list, and some lists of very large or mixed integers, as floats or objects.
        values = np.array(indices, object)
        if all([type(value) is int or isinstance(value, np.integer) for value in values.flat]):
            whole = [int(value) for value in values.flat]
            if (largest := max(whole, key=abs, default=0)).bit_length() > 63:
                raise IndexError(f"{name} has the value {largest}, which is out of range for any array")
            return view_of(np.array(whole, np.int64).reshape(values.shape))
    raise TypeError(f"{name} has dtype {index.dtype}, but it must hold integers")


def indices_on_backend(index: View, data: View, extent: int, mode: str, name: str) -> View:
    """Return `index` on the backend of `data`.

    A backend that holds no data cannot check indices, so for such a backend they are checked against `extent` first.
    """
    if not backend_for(data).holds_data and backend_for(index).on_host:
        driver_for(index).check(lookup(index, extent, 0, mode, name))
    return on_backend_of(index, data, name)


def take_slices(data: View, dim: int, index: View, mode: str, name: str, dtype: np.dtype, out: Any) -> Any:
    """Return the slices of `data` that `index` names, as `np.take` does: the dims of `index` replace `dim`.

    `mode` is that of a `Lookup`, and `name` is what errors call the indices.
    """
    value = index.only_index()
    if 0 <= value < data.extent(dim) and index.ndim and index.backend is data.backend:
        # A single index needs only a plain copy. A model makes such a call for each token that it decodes.
        source = data.sliced(dim, value, 1)
        for _ in range(1, index.ndim):
            source = source.inserted(dim, 1)
        return converted(source, dtype, out, None)
    index = indices_on_backend(index, data, data.extent(dim), mode, name)
    if 2 * index.count() >= data.extent(dim):  # There are at least half as many indices as slices.
        data = compacted_if_small(data)
    source = data.repeated(dim, index.extent(0)) if index.ndim else data.selected(dim, 0)
    for added in range(1, index.ndim):
        source = source.inserted(dim + added, index.extent(added))
    if not source.count():  # No gather will run, but a bad index is still an error.
        driver_for(data).check(lookup(index, data.extent(dim), 0, mode, name))
    index_lookup = lookup(index.spread(source, dim), data.extent(dim), data.stride(dim), mode, name)
    return run_gather(source, (index_lookup,), data, dtype, out)


def compacted_if_small(table: View) -> View:
    """Return a copy of `table` in C order if it is small and its last dim is strided, or else `table` itself.

    When much of a table is read, it is quicker to close its gaps once than to step over them for each index.
    """
    if table.is_contiguous() or table.stride(table.ndim - 1) == table.itemsize:
        return table
    if table.count() > _MOST_COMPACTED_BYTES // (table.itemsize or 1):
        return table
    return view_of(materialize(table, None))


def run_gather(source: View, lookups: tuple[Lookup, ...], data: View, dtype: np.dtype, out: Any) -> Any:
    """Gather from `source` by `lookups`, and return the result, which has the shape of `source`.

    `data` is the whole array of which `source` is a view. It shows which memory the lookups can reach.
    """
    target = destination(source, dtype, out, data)
    if out is not None:
        # The indices are checked before anything is written, so that a bad one leaves `out` unchanged.
        for index_lookup in lookups:
            if target.array is out:
                target = safe_target(target, index_lookup.index)
            driver_for(data).check(index_lookup)
    if target.count():
        driver_for(data).gather(target, source, lookups)
    return deliver(target, out)
