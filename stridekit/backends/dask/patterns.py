"""Dask's overrides of `flip`, `tile`, `repeat_interleave`, `roll` and `pad`."""

from functools import partial
from typing import Any

import dask.array as da
import numpy as np

import stridekit as sk
from stridekit.backends.dask.chunks import along, auto_chunks, chunks_of, labelled_by_dim, on_chunks, reshaped
from stridekit.backends.dask.conversions import cast
from stridekit.backends.dask.overrides import from_numpy, lazy, without_empty_chunks
from stridekit.backends.table import view_of
from stridekit.ops._support.arguments import checked_dim, choice, distinct_dims, integers
from stridekit.ops._support.runs import Run, padded_runs, periodic_runs
from stridekit.ops.patterns import MODES, checked_counts, checked_widths, fill_scalar


@lazy
def flip(like: Any, x: da.Array, dims: Any) -> da.Array:
    flipped = da.flip(x, distinct_dims(dims, x.ndim, "dims")) if x.ndim else x
    return on_chunks(sk.copy, x.dtype, chunks_of(flipped), labelled_by_dim(flipped))


@lazy
def tile(like: Any, x: da.Array, dims: Any) -> da.Array:
    x = x[(None,) * (like.ndim - x.ndim)]
    for dim in reversed(range(x.ndim)):
        x = _cycled(x, dim, like.shape[dim])
    return x


@lazy
def repeat_interleave(like: Any, x: da.Array, repeats: Any, dim: Any) -> da.Array:
    if dim is None:
        x = reshaped(x, (x.size,))
        dim = 0
    else:
        dim = checked_dim(dim, x.ndim)
    counts = checked_counts(repeats, x.shape[dim])
    longest = max(_length_that_fits(x, dim, like.shape[dim]) * x.shape[dim] // like.shape[dim], 1)
    if x.chunksize[dim] > longest:
        x = x.rechunk({dim: longest})
    operand: Any
    if counts.size == 1:
        lengths = [length * counts.item() for length in x.chunks[dim]]
        operand = (counts.item(), None)
    else:
        lengths = np.add.reduceat(counts, np.cumsum((0, *x.chunks[dim][:-1]))).tolist()
        operand = da.from_array(counts, (x.chunks[dim],)), (dim,)
    kernel = partial(sk.repeat_interleave, dim=dim)
    return without_empty_chunks(
        on_chunks(kernel, x.dtype, chunks_of(x) | {dim: tuple(lengths)}, labelled_by_dim(x), operand)
    )


@lazy
def roll(like: Any, x: da.Array, shifts: Any, dims: Any) -> da.Array:
    named = () if dims is None else integers(dims, "dims")
    x = x if named else reshaped(x, (x.size,))
    for shift, dim in zip(integers(shifts, "shifts"), named or (0,), strict=True):
        extent = x.shape[dim]
        x = _joined_runs(x, dim % x.ndim, periodic_runs([(0, extent, 1)], shift % extent, extent), None)
    return reshaped(x, like.shape)


@lazy
def pad(like: Any, x: da.Array, widths: Any, mode: Any, value: Any) -> da.Array:
    mode = choice(mode, "mode", MODES)
    constant = from_numpy(fill_scalar(value, view_of(like)), 0) if mode == "constant" else None
    if not x.size:
        return _broadcast_copy(constant, like.shape, {})
    for dim, (before, after) in enumerate(checked_widths(widths, x.ndim)):
        x = _cycled(
            _joined_runs(x, dim, padded_runs(x.shape[dim], before, after, mode), constant), dim, like.shape[dim]
        )
    return x


def _joined_runs(x: da.Array, dim: int, runs: list[Run], constant: da.Array | None) -> da.Array:
    """Concatenate runs of `x` along `dim`.

    A run with step 0 repeats one index of `x`, or repeats `constant` if its start is `None`.
    """
    pieces = []
    others = {axis: lengths for axis, lengths in enumerate(x.chunks) if axis != dim}
    for start, count, step in (run for run in runs if run[1]):
        if step:
            end = start + count * step
            pieces.append(without_empty_chunks(along(x, dim, slice(start, end if end >= 0 else None, step))))
        else:
            edge = constant if start is None else along(x, dim, slice(start, start + 1))
            pieces.append(_broadcast_copy(edge, (*x.shape[:dim], count, *x.shape[dim + 1 :]), others))
    return cast(da.concatenate(pieces, dim), x.dtype)


def _broadcast_copy(x: Any, shape: tuple[int, ...], kept: dict[int, Any]) -> da.Array:
    """Broadcast `x` to a shape, into chunks with memory of their own. The dims in `kept` get the given chunks."""
    broadcast = da.broadcast_to(x, shape, auto_chunks(sk.empty(shape, x.dtype, backend="meta"), kept))
    return on_chunks(sk.copy, x.dtype, chunks_of(broadcast), labelled_by_dim(broadcast))


def _cycled(x: da.Array, dim: int, length: int) -> da.Array:
    """Repeat `x` along `dim` until it has `length`. A short `x` is first tiled within a chunk, to make few tasks."""
    if length == x.shape[dim]:
        return x
    if (times := _length_that_fits(x, dim, length) // x.shape[dim]) > 1:
        x = x.rechunk({dim: -1})
        kernel = partial(sk.tile, dims=(times,) + (1,) * (x.ndim - dim - 1))
        x = on_chunks(kernel, x.dtype, chunks_of(x) | {dim: (times * x.shape[dim],)}, labelled_by_dim(x))
    return along(cast(da.concatenate([x] * -(-length // x.shape[dim]), dim), x.dtype), dim, slice(length))


def _length_that_fits(x: Any, dim: int, length: int) -> int:
    """Return how much of `length` along `dim` fits a chunk of Dask's usual size. The other dims keep their chunks."""
    column = sk.empty((*x.chunksize[:dim], length, *x.chunksize[dim + 1 :]), x.dtype, backend="meta")
    return auto_chunks(column, {axis: -1 for axis in range(x.ndim) if axis != dim})[dim][0]
