"""Dask's overrides of the gathers. Indices on the host are checked at once, and lazy ones as they are computed."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

import stridekit as sk
from stridekit.backends.dask.chunks import along, chunks_of, on_chunks, reshaped, uncut, whole
from stridekit.backends.dask.conversions import cast
from stridekit.backends.dask.overrides import from_numpy, lazy
from stridekit.ops._support.arguments import checked_dim, distinct_dims, integers


@lazy
def index_select(like: Any, x: da.Array, dim: Any, index: Any) -> da.Array:
    x = da.atleast_1d(x)
    dim = checked_dim(dim, x.ndim)
    if x.numblocks[dim] > 1:
        return _taken(x, dim, index, partial(sk.index_select, dim=0))
    index = _lazy_indices(index).reshape(-1)
    chunks = {
        "index" if each == dim else each: index.chunks[0] if each == dim else x.chunks[each] for each in range(x.ndim)
    }
    return on_chunks(sk.index_select, x.dtype, chunks, whole(x), (dim, None), (index, ["index"])).reshape(like.shape)


@lazy
def embedding(like: Any, weight: da.Array, indices: Any, dtype: Any) -> da.Array:
    if weight.numblocks[0] > 1:
        return cast(reshaped(_taken(weight, 0, indices, sk.embedding), like.shape), like.dtype)
    indices = _lazy_indices(indices)
    chunks = chunks_of(indices) | {"column": weight.chunks[1]}
    kernel = partial(sk.embedding, dtype=like.dtype)
    return on_chunks(kernel, like.dtype, chunks, (weight, ["row", "column"]), whole(indices))


def _taken(x: da.Array, dim: int, index: Any, op: Callable[..., Any]) -> da.Array:
    """By Dask's own indexing, which never needs all of `dim` in one place. It checks no lazy index, so `op` does."""
    if not isinstance(index, da.Array):
        return along(x, dim, np.asarray(index).astype(np.intp).reshape(-1))
    index = reshaped(index, (index.size,))
    kernel = partial(_positions, op, x.shape[dim])
    return _picked(x, dim, on_chunks(kernel, np.dtype(np.intp), chunks_of(index), whole(index)))


def _picked(x: da.Array, dim: int, positions: da.Array) -> da.Array:
    """Dask casts its sample of `x` to an integer here, which not every dtype allows, so it is told that `x` is one."""
    picked = along(da.Array(x.dask, x.name, x.chunks, np.dtype(np.intp)), dim, positions)
    return da.Array(picked.dask, picked.name, picked.chunks, x.dtype)


def _positions(op: Callable[..., Any], extent: int, index: np.ndarray) -> np.ndarray:
    op(np.empty((extent, 0), np.uint8), **{"indices" if op is sk.embedding else "index": index})
    return index.astype(np.intp) % extent


def _lazy_indices(index: Any) -> da.Array:
    return index if isinstance(index, da.Array) else from_numpy(np.array(index), 0)


@lazy
def gather(like: Any, x: da.Array, dim: Any, index: Any) -> da.Array:
    x, index = da.atleast_1d(x), da.atleast_1d(_lazy_indices(index))
    dim = checked_dim(dim, x.ndim)
    x = uncut(x[tuple(slice(None if each == dim else extent) for each, extent in enumerate(index.shape))], [dim])
    index = index.rechunk({each: lengths for each, lengths in enumerate(x.chunks) if each != dim})
    labels = ["gathered" if each == dim else each for each in range(x.ndim)]
    return on_chunks(sk.gather, x.dtype, chunks_of(index), (x, labels), (dim, None), whole(index)).reshape(like.shape)


@lazy
def gather_slices(like: Any, x: da.Array, start_indices: Any, slice_sizes: Any, **numbers: Any) -> da.Array:
    index, sizes = _lazy_indices(start_indices), integers(slice_sizes, "slice_sizes")
    mapped, collapsed, batching = (
        distinct_dims(numbers[name], x.ndim, name)
        for name in ("start_index_map", "collapsed_slice_dims", "operand_batching_dims")
    )
    paired = distinct_dims(numbers["start_indices_batching_dims"], index.ndim, "start_indices_batching_dims")
    vector_dim = operator.index(numbers["index_vector_dim"])
    vector_dim += (index.ndim or 1) if vector_dim < 0 else 0
    # Any start may lie anywhere in a mapped dim, so those are not cut. In the others a slice starts at 0.
    x = x[tuple(slice(None if dim in mapped + batching else sizes[dim] or 1) for dim in range(x.ndim))]
    x = uncut(x, mapped)
    partners = dict(zip(paired, batching, strict=True))
    index = index.rechunk(
        {dim: x.chunks[partners[dim]] for dim in paired} | dict.fromkeys({vector_dim} - {index.ndim}, -1)
    )
    labels = [partners.get(dim, f"index {dim}") for dim in range(index.ndim)]
    dims: list[Any] = [(labels[dim], index.chunks[dim]) for dim in range(index.ndim) if dim != vector_dim]
    within = [dim for dim in range(x.ndim) if dim not in collapsed + batching]
    for place, dim in zip(distinct_dims(numbers["offset_dims"], like.ndim, "offset_dims"), within, strict=True):
        dims.insert(place, (f"slice {dim}", (sizes[dim],)) if dim in mapped else (dim, x.chunks[dim]))
    return on_chunks(partial(_gather_slices, sizes, **numbers), x.dtype, dict(dims), whole(x), (index, labels))


def _gather_slices(sizes: tuple[int, ...], x: np.ndarray, index: np.ndarray, **numbers: Any) -> np.ndarray:
    return sk.gather_slices(x, index, tuple(map(min, sizes, x.shape)), **numbers)
