"""Dask's overrides of `index`, `where` and the scatters."""

import math
from typing import Any, NoReturn

import dask.array as da
import numpy as np

import stridekit as sk
from stridekit._view import View
from stridekit.backends.dask.chunks import (
    along,
    chunks_of,
    in_one_chunk,
    labelled_by_dim,
    on_chunks,
    rechunked,
    reshaped,
)
from stridekit.backends.dask.overrides import as_dask, backend, lazy
from stridekit.backends.table import view_of
from stridekit.ops._support.arguments import checked_dim
from stridekit.ops._support.keys import is_mask, selected
from stridekit.ops._support.values import is_literal, literal


@lazy
def index(like: Any, x: da.Array, key: Any) -> da.Array:
    """Apply the key's slices and integers with Dask, and then its arrays with `index_select`.

    Dask takes at most one array in a key, so the dims that arrays index are first merged into one.
    """
    selection = selected(view_of(sk.empty_like(x, backend="meta")), key)
    dim = 0
    for item in selection.items:
        if item is None or (type(item) is View and is_mask(item) and not item.ndim):
            x = along(x, dim, None)
            dim = dim + 1
        elif type(item) is View:
            dim += item.ndim if is_mask(item) else 1
        elif item is Ellipsis:
            dim += selection.spare
        elif type(item) is slice:
            kept = range(x.shape[dim])[item]
            step = kept.step if len(kept) > 1 else 1
            x = along(x, dim, slice(kept[0], kept[-1] + step if kept[-1] + step >= 0 else None, step))
            dim = dim + 1
        else:
            x = along(x, dim, item)
    if not selection.picks:
        return x
    x = x.transpose(selection.order) if selection.order else x
    picks = [pick.numpy() for pick in selection.picks]
    indices = [
        positions for pick in picks for positions in (pick.nonzero() if pick.dtype == bool else [pick.astype(np.intp)])
    ]
    first = selection.dim
    end = selection.dim + len(indices)
    places = np.ravel_multi_index(indices, x.shape[first:end], "wrap").reshape(-1)
    flat = reshaped(x, (*x.shape[:first], math.prod(x.shape[first:end]), *x.shape[end:]))
    return reshaped(sk.index_select(flat, first, places), like.shape)


@backend.impl("assign")
def assign(*arguments: Any, **keywords: Any) -> NoReturn:
    raise NotImplementedError("backend 'dask' has no memory to write to; use where, index_copy or scatter")


@lazy
def where(like: Any, condition: Any, x: Any, y: Any) -> da.Array:
    x, y = (
        literal(value, "x", like.dtype).numpy() if type(value) in (int, float, complex) else value for value in (x, y)
    )
    arrays = da.broadcast_arrays(as_dask(condition, "condition"), as_dask(x, "x"), as_dask(y, "y"))
    return on_chunks(sk.where, like.dtype, chunks_of(arrays[0]), *map(labelled_by_dim, arrays))


@lazy
def index_copy(like: Any, x: da.Array, dim: Any, index: Any, source: Any) -> da.Array:
    x = da.atleast_1d(x)
    index = as_dask(index, "index")
    if not index.size:
        return x
    dim = checked_dim(dim, x.ndim)
    x = in_one_chunk(x, [dim])
    index = index.reshape(-1).rechunk(-1)
    source = _chunked_like(da.atleast_1d(_source_array(source, x)), x, dim)
    operands = labelled_by_dim(x), (dim, None), (index, ["index"]), source
    return on_chunks(sk.index_copy, x.dtype, chunks_of(x), *operands).reshape(like.shape)


@lazy
def scatter(like: Any, x: da.Array, dim: Any, index: Any, source: Any) -> da.Array:
    x = da.atleast_1d(x)
    index = da.atleast_1d(as_dask(index, "index"))
    source = _source_array(source, x)
    if not index.size:
        return x
    dim = checked_dim(dim, x.ndim)
    reached = [slice(extent) for extent in index.shape]
    source = source[tuple(reached)] if source.ndim else source
    reached[dim] = slice(None)
    part = in_one_chunk(x[tuple(reached)], [dim])
    operands = labelled_by_dim(part), (dim, None), _chunked_like(index, part, dim), _chunked_like(source, part, dim)
    result = on_chunks(sk.scatter, x.dtype, chunks_of(part), *operands)
    # The parts of `x` that lie beyond the extents of `index` are joined on unchanged.
    for axis in range(x.ndim):
        if result.shape[axis] < x.shape[axis]:
            rest = x[(*[slice(None)] * axis, slice(result.shape[axis], None), *reached[axis + 1 :])]
            result = sk.cat([result, rest], axis, dtype=x.dtype)
    return result.reshape(like.shape)


def _source_array(source: Any, x: da.Array) -> da.Array:
    """Return a scatter's source as a Dask array. A Python scalar takes the dtype of `x`."""
    return as_dask(literal(source, "source", x.dtype).numpy() if is_literal(source, x.dtype) else source, "source")


def _chunked_like(array: da.Array, x: da.Array, dim: int) -> tuple[da.Array, list[Any]]:
    """Return `array` as an operand that has the chunks of `x`, except that it is in one chunk along `dim`."""
    chunks = tuple((array.shape[dim],) if axis == dim else x.chunks[axis] for axis in range(array.ndim))
    return rechunked(array, chunks), ["index" if axis == dim else axis for axis in range(array.ndim)]
