"""Dask's overrides of `index`, `where` and the scatters."""

import math
from typing import Any, NoReturn

import dask.array as da
import numpy as np

import stridekit as sk
from stridekit._view import View
from stridekit.backends.dask.chunks import along, chunks_of, on_chunks, rechunked, reshaped, uncut, whole
from stridekit.backends.dask.overrides import as_dask, backend, lazy
from stridekit.backends.table import view_of
from stridekit.ops._support.arguments import checked_dim
from stridekit.ops._support.keys import is_mask, selected
from stridekit.ops._support.values import is_literal, literal


@lazy
def index(like: Any, x: da.Array, key: Any) -> da.Array:
    """The dims that arrays pick from become one, since Dask takes one array at most."""
    selection = selected(view_of(sk.empty_like(x, backend="meta")), key)
    dim = 0
    for item in selection.items:
        if item is None or (type(item) is View and is_mask(item) and not item.ndim):
            x, dim = along(x, dim, None), dim + 1
        elif type(item) is View:
            dim += item.ndim if is_mask(item) else 1
        elif item is Ellipsis:
            dim += selection.spare
        elif type(item) is slice:
            kept = range(x.shape[dim])[item]
            step = kept.step if len(kept) > 1 else 1
            x, dim = along(x, dim, slice(kept[0], kept[-1] + step if kept[-1] + step >= 0 else None, step)), dim + 1
        else:
            x = along(x, dim, item)
    if not selection.picks:
        return x
    x = x.transpose(selection.order) if selection.order else x
    picks = [pick.numpy() for pick in selection.picks]
    indices = [each for pick in picks for each in (pick.nonzero() if pick.dtype == bool else [pick.astype(np.intp)])]
    first, end = selection.dim, selection.dim + len(indices)
    places = np.ravel_multi_index(indices, x.shape[first:end], "wrap").reshape(-1)
    flat = reshaped(x, (*x.shape[:first], math.prod(x.shape[first:end]), *x.shape[end:]))
    return reshaped(sk.index_select(flat, first, places), like.shape)


@backend.impl("assign")
def assign(*arguments: Any, **keywords: Any) -> NoReturn:
    raise NotImplementedError("backend 'dask' has no memory to write to; use where, index_copy or scatter")


@lazy
def where(like: Any, condition: Any, x: Any, y: Any) -> da.Array:
    x, y = (literal(each, "x", like.dtype).numpy() if type(each) in (int, float, complex) else each for each in (x, y))
    arrays = da.broadcast_arrays(as_dask(condition, "condition"), as_dask(x, "x"), as_dask(y, "y"))
    return on_chunks(sk.where, like.dtype, chunks_of(arrays[0]), *map(whole, arrays))


@lazy
def index_copy(like: Any, x: da.Array, dim: Any, index: Any, source: Any) -> da.Array:
    x, index = da.atleast_1d(x), as_dask(index, "index")
    if not index.size:
        return x
    dim = checked_dim(dim, x.ndim)
    x, index = uncut(x, [dim]), index.reshape(-1).rechunk(-1)
    source = _beside(da.atleast_1d(_values(source, x)), x, dim)
    operands = whole(x), (dim, None), (index, ["index"]), source
    return on_chunks(sk.index_copy, x.dtype, chunks_of(x), *operands).reshape(like.shape)


@lazy
def scatter(like: Any, x: da.Array, dim: Any, index: Any, source: Any) -> da.Array:
    x, index, source = da.atleast_1d(x), da.atleast_1d(as_dask(index, "index")), _values(source, x)
    if not index.size:
        return x
    dim, reached = checked_dim(dim, x.ndim), [slice(extent) for extent in index.shape]
    source = source[tuple(reached)] if source.ndim else source
    reached[dim] = slice(None)
    part = uncut(x[tuple(reached)], [dim])
    operands = whole(part), (dim, None), _beside(index, part, dim), _beside(source, part, dim)
    result = on_chunks(sk.scatter, x.dtype, chunks_of(part), *operands)
    for each in range(x.ndim):
        if result.shape[each] < x.shape[each]:
            rest = x[(*[slice(None)] * each, slice(result.shape[each], None), *reached[each + 1 :])]
            result = sk.cat([result, rest], each, dtype=x.dtype)
    return result.reshape(like.shape)


def _values(source: Any, x: da.Array) -> da.Array:
    return as_dask(literal(source, "source", x.dtype).numpy() if is_literal(source, x.dtype) else source, "source")


def _beside(array: da.Array, x: da.Array, dim: int) -> tuple[da.Array, list[Any]]:
    """As an operand with the chunks of `x`, but all of its own extent along `dim`."""
    chunks = tuple((array.shape[dim],) if each == dim else x.chunks[each] for each in range(array.ndim))
    return rechunked(array, chunks), ["index" if each == dim else each for each in range(array.ndim)]
