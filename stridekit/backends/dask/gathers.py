"""Dask's overrides of the gathers. Indices on the host are checked at once, and lazy ones as they are computed."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

import stridekit as sk
from stridekit.backends.dask.chunks import along, chunks_of, in_one_chunk, labelled_by_dim, on_chunks, reshaped
from stridekit.backends.dask.conversions import cast
from stridekit.backends.dask.overrides import from_numpy, lazy
from stridekit.ops._support.arguments import checked_dim, distinct_dims, integers


@lazy
def index_select(like: Any, x: da.Array, dim: Any, index: Any) -> da.Array:
    x = da.atleast_1d(x)
    dim = checked_dim(dim, x.ndim)
    if x.numblocks[dim] > 1:
        return _take_across_chunks(x, dim, index, partial(sk.index_select, dim=0))
    index = _lazy_indices(index).reshape(-1)
    chunks = {
        "index" if axis == dim else axis: index.chunks[0] if axis == dim else x.chunks[axis] for axis in range(x.ndim)
    }
    return on_chunks(sk.index_select, x.dtype, chunks, labelled_by_dim(x), (dim, None), (index, ["index"])).reshape(
        like.shape
    )


@lazy
def embedding(like: Any, weight: da.Array, indices: Any, dtype: Any) -> da.Array:
    if weight.numblocks[0] > 1:
        return cast(reshaped(_take_across_chunks(weight, 0, indices, sk.embedding), like.shape), like.dtype)
    indices = _lazy_indices(indices)
    chunks = chunks_of(indices) | {"column": weight.chunks[1]}
    kernel = partial(sk.embedding, dtype=like.dtype)
    return on_chunks(kernel, like.dtype, chunks, (weight, ["row", "column"]), labelled_by_dim(indices))


def _take_across_chunks(x: da.Array, dim: int, index: Any, op: Callable[..., Any]) -> da.Array:
    """Take indices along a dim with Dask's own indexing, which never needs the whole dim in one place.

    Dask does not check lazy indices, so `op` checks each chunk of them.
    """
    if not isinstance(index, da.Array):
        return along(x, dim, np.asarray(index).astype(np.intp).reshape(-1))
    index = reshaped(index, (index.size,))
    kernel = partial(_positions, op, x.shape[dim])
    return _index_with_lazy_positions(
        x, dim, on_chunks(kernel, np.dtype(np.intp), chunks_of(index), labelled_by_dim(index))
    )


def _index_with_lazy_positions(x: da.Array, dim: int, positions: da.Array) -> da.Array:
    """Index one dim of `x` with a lazy array.

    Dask casts its sample of `x` to an integer dtype here, which some dtypes refuse. So `x` poses as an integer array.
    """
    result = along(da.Array(x.dask, x.name, x.chunks, np.dtype(np.intp)), dim, positions)
    return da.Array(result.dask, result.name, result.chunks, x.dtype)


def _positions(op: Callable[..., Any], extent: int, index: np.ndarray) -> np.ndarray:
    """Return a chunk of indices as positions from 0. Running `op` on an empty table first raises for a bad index."""
    op(np.empty((extent, 0), np.uint8), **{"indices" if op is sk.embedding else "index": index})
    return index.astype(np.intp) % extent


def _lazy_indices(index: Any) -> da.Array:
    """Return indices as a Dask array. Those on the host are copied, in case the caller changes them later."""
    return index if isinstance(index, da.Array) else from_numpy(np.array(index), 0)


@lazy
def gather(like: Any, x: da.Array, dim: Any, index: Any) -> da.Array:
    x = da.atleast_1d(x)
    index = da.atleast_1d(_lazy_indices(index))
    dim = checked_dim(dim, x.ndim)
    x = in_one_chunk(x[tuple(slice(None if axis == dim else extent) for axis, extent in enumerate(index.shape))], [dim])
    index = index.rechunk({axis: lengths for axis, lengths in enumerate(x.chunks) if axis != dim})
    labels = ["gathered" if axis == dim else axis for axis in range(x.ndim)]
    return on_chunks(sk.gather, x.dtype, chunks_of(index), (x, labels), (dim, None), labelled_by_dim(index)).reshape(
        like.shape
    )


@lazy
def gather_slices(like: Any, x: da.Array, start_indices: Any, slice_sizes: Any, **dim_numbers: Any) -> da.Array:
    index = _lazy_indices(start_indices)
    sizes = integers(slice_sizes, "slice_sizes")
    mapped, collapsed, batching = (
        distinct_dims(dim_numbers[name], x.ndim, name)
        for name in ("start_index_map", "collapsed_slice_dims", "operand_batching_dims")
    )
    paired = distinct_dims(dim_numbers["start_indices_batching_dims"], index.ndim, "start_indices_batching_dims")
    vector_dim = operator.index(dim_numbers["index_vector_dim"])
    if vector_dim < 0:
        vector_dim += index.ndim or 1
    # A slice may start anywhere in a mapped dim, so such a dim must be in one chunk. In a dim that is neither mapped
    # nor batched, every slice starts at 0, so the rest of the dim is dropped.
    x = x[tuple(slice(None if dim in mapped + batching else sizes[dim] or 1) for dim in range(x.ndim))]
    x = in_one_chunk(x, mapped)
    partners = dict(zip(paired, batching, strict=True))
    index = index.rechunk(
        {dim: x.chunks[partners[dim]] for dim in paired} | dict.fromkeys({vector_dim} - {index.ndim}, -1)
    )
    labels = [partners.get(dim, f"index {dim}") for dim in range(index.ndim)]
    dims: list[Any] = [(labels[dim], index.chunks[dim]) for dim in range(index.ndim) if dim != vector_dim]
    window_dims = [dim for dim in range(x.ndim) if dim not in collapsed + batching]
    for place, dim in zip(
        distinct_dims(dim_numbers["offset_dims"], like.ndim, "offset_dims"), window_dims, strict=True
    ):
        dims.insert(place, (f"slice {dim}", (sizes[dim],)) if dim in mapped else (dim, x.chunks[dim]))
    return on_chunks(
        partial(_gather_slices, sizes, **dim_numbers), x.dtype, dict(dims), labelled_by_dim(x), (index, labels)
    )


def _gather_slices(sizes: tuple[int, ...], x: np.ndarray, index: np.ndarray, **dim_numbers: Any) -> np.ndarray:
    """Gather slices from one chunk, with their sizes cut down to the chunk's."""
    return sk.gather_slices(x, index, tuple(map(min, sizes, x.shape)), **dim_numbers)
