"""Dask's overrides of the ops that only move data, of the factories and of `add`."""

import itertools
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

import stridekit as sk
from stridekit.backends.dask.chunks import (
    aligned,
    along,
    auto_chunks,
    chunks_of,
    divided,
    labelled_by_dim,
    lazy_empty,
    number_per_chunk,
    on_chunks,
    reshaped,
)
from stridekit.backends.dask.conversions import cast
from stridekit.backends.dask.overrides import backend, lazy, no_strides_error, without_empty_chunks
from stridekit.ops._support.arguments import checked_dim, clamped, distinct_dims
from stridekit.ops.factories import number_beside


@lazy
def copy(like: Any, x: da.Array) -> da.Array:
    return on_chunks(sk.copy, x.dtype, chunks_of(x), labelled_by_dim(x))


@lazy
def permute_copy(like: Any, x: da.Array, dims: Any) -> da.Array:
    order = distinct_dims(dims, x.ndim, "dims")
    return on_chunks(
        partial(sk.permute_copy, dims=order), x.dtype, {dim: x.chunks[dim] for dim in order}, labelled_by_dim(x)
    )


@lazy
def transpose_copy(like: Any, x: da.Array, dim0: Any, dim1: Any) -> da.Array:
    order = list(range(x.ndim))
    if order:
        order[dim0], order[dim1] = order[dim1], order[dim0]
    return permute_copy(like, x, order)


@lazy
def expand_copy(like: Any, x: da.Array, size: Any) -> da.Array:
    kept = {
        dim: x.chunks[source_dim]
        for source_dim, dim in enumerate(range(like.ndim - x.ndim, like.ndim))
        if x.shape[source_dim] > 1
    }
    return copy(like, da.broadcast_to(x, like.shape, auto_chunks(like, kept)))


@lazy
def view_copy(like: Any, x: da.Array, size: Any) -> da.Array:
    return reshaped(x, like.shape)


@lazy
def squeeze_copy(like: Any, x: da.Array, dim: Any) -> da.Array:
    named = range(x.ndim) if dim is None else distinct_dims(dim, x.ndim or 1, "dim")
    return x[tuple(0 if extent == 1 and axis in named else slice(None) for axis, extent in enumerate(x.shape))]


@lazy
def unsqueeze_copy(like: Any, x: da.Array, dim: Any) -> da.Array:
    return da.expand_dims(x, checked_dim(dim, like.ndim))


@lazy
def select_copy(like: Any, x: da.Array, dim: Any, index: Any) -> da.Array:
    return along(x, checked_dim(dim, x.ndim), operator.index(index))


@lazy
def slice_copy(like: Any, x: da.Array, dim: Any, start: Any, end: Any, step: Any) -> da.Array:
    indices = range(x.shape[dim])[start:end:step]
    step = indices.step if len(indices) > 1 else 1
    end = indices[-1] + (1 if step > 0 else -1)
    return without_empty_chunks(along(x, checked_dim(dim, x.ndim), slice(indices[0], end if end >= 0 else None, step)))


@lazy
def diagonal_copy(like: Any, x: da.Array, offset: Any, dim1: Any, dim2: Any) -> da.Array:
    return da.diagonal(x, operator.index(offset), checked_dim(dim1, x.ndim), checked_dim(dim2, x.ndim))


@lazy
def tril(like: Any, x: da.Array, diagonal: Any) -> da.Array:
    return _triangles(sk.tril, x, diagonal)


@lazy
def triu(like: Any, x: da.Array, diagonal: Any) -> da.Array:
    return _triangles(sk.triu, x, diagonal)


def _triangles(op: Callable[..., Any], x: da.Array, diagonal: Any) -> da.Array:
    """Run `tril` or `triu` on each chunk, and tell each the row and the column at which it starts."""
    edge = clamped(diagonal, "diagonal", -x.shape[-2], x.shape[-1])
    corner = [number_per_chunk(itertools.accumulate((0, *x.chunks[dim][:-1])), dim) for dim in (x.ndim - 2, x.ndim - 1)]
    return on_chunks(partial(_triangle, op, edge), x.dtype, chunks_of(x), labelled_by_dim(x), *corner)


def _triangle(op: Callable[..., Any], diagonal: int, x: np.ndarray, row: np.ndarray, column: np.ndarray) -> Any:
    """Run `op` on a chunk that starts at `row` and `column`, with the diagonal shifted to match."""
    return op(x, diagonal + row.item() - column.item())


@lazy
def cat(like: Any, arrays: Any, dim: Any, **conversion: Any) -> da.Array:
    pieces = [cast(without_empty_chunks(piece), like.dtype) for piece in arrays if piece.size]
    return cast(da.concatenate(pieces, checked_dim(dim, like.ndim)), like.dtype)


@lazy
def stack(like: Any, arrays: Any, dim: Any, **conversion: Any) -> da.Array:
    if isinstance(arrays, da.Array):
        return cast(da.moveaxis(arrays, 0, checked_dim(dim, like.ndim)), like.dtype)
    pieces = [cast(without_empty_chunks(piece), like.dtype) for piece in arrays]
    return cast(da.stack(pieces, checked_dim(dim, like.ndim)), like.dtype)


@lazy
def split_copy(like: Any, x: da.Array, split_size: Any, dim: Any) -> tuple[da.Array, ...]:
    return split_with_sizes_copy(like, x, [piece.shape[dim] for piece in like], dim)


@lazy
def split_with_sizes_copy(like: Any, x: da.Array, split_sizes: Any, dim: Any) -> tuple[da.Array, ...]:
    edges = itertools.accumulate((piece.shape[dim] for piece in like), initial=0)
    return tuple(along(x, checked_dim(dim, x.ndim), slice(*ends)) for ends in itertools.pairwise(edges))


@lazy
def unbind_copy(like: Any, x: da.Array, dim: Any) -> tuple[da.Array, ...]:
    return tuple(select_copy(piece, x, dim, index) for index, piece in enumerate(like))


@lazy
def pixel_shuffle(like: Any, x: da.Array, upscale_factor: Any, mode: str) -> da.Array:
    factor = operator.index(upscale_factor)
    channel_dim = x.ndim - 3
    x = aligned(x, {channel_dim: factor * factor if mode.upper() == "CRD" else x.shape[channel_dim]})
    wide = {dim: tuple(length * factor for length in x.chunks[dim]) for dim in (channel_dim + 1, channel_dim + 2)}
    chunks = chunks_of(x) | {channel_dim: divided(x.chunks[channel_dim], factor * factor)} | wide
    return on_chunks(partial(sk.pixel_shuffle, upscale_factor=factor, mode=mode), x.dtype, chunks, labelled_by_dim(x))


@lazy
def pixel_unshuffle(like: Any, x: da.Array, downscale_factor: Any, mode: str) -> da.Array:
    factor = operator.index(downscale_factor)
    channel_dim = x.ndim - 3
    x = aligned(
        x,
        {
            channel_dim: 1 if mode.upper() == "CRD" else x.shape[channel_dim],
            channel_dim + 1: factor,
            channel_dim + 2: factor,
        },
    )
    narrow = {dim: divided(x.chunks[dim], factor) for dim in (channel_dim + 1, channel_dim + 2)}
    chunks = chunks_of(x) | {channel_dim: tuple(length * factor * factor for length in x.chunks[channel_dim])} | narrow
    return on_chunks(
        partial(sk.pixel_unshuffle, downscale_factor=factor, mode=mode), x.dtype, chunks, labelled_by_dim(x)
    )


@lazy
def add(like: Any, a: Any, b: Any, alpha: Any) -> da.Array:
    a, b = (x if isinstance(x, da.Array) or np.isscalar(x) else np.asarray(x) for x in (a, b))
    if not (type(alpha) is int and alpha == 1):
        b = number_beside(alpha, b, "alpha") * number_beside(b, alpha, "b")
    return da.add(number_beside(a, b, "a"), number_beside(b, a, "b"))


@lazy
def empty(like: Any, **arguments: Any) -> da.Array:
    return lazy_empty(like, auto_chunks(like))


@lazy
def empty_like(like: Any, x: Any, **arguments: Any) -> da.Array:
    return lazy_empty(like, x.chunks if isinstance(x, da.Array) else auto_chunks(like))


@backend.impl("empty_strided")
def empty_strided(*positional: Any, **keywords: Any) -> da.Array:
    raise no_strides_error("stride")
