"""Dask's `as_strided_copy`: the view is cut into pieces, and each reads only the box of `x` that it lies in."""

import bisect
import itertools
import math
import operator
from functools import partial
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.utils import parse_bytes

import stridekit as sk
from stridekit.backends.dask.chunks import on_chunks
from stridekit.backends.dask.overrides import lazy
from stridekit.ops._support.arguments import integers


class FlatView(NamedTuple):
    """The arguments of `as_strided_copy`: a view of an array's elements in C order, counted in elements."""

    size: tuple[int, ...]
    stride: tuple[int, ...]
    offset: int

    def halves(self, dim: int) -> list["FlatView"]:
        """Return the two views that result from cutting this one in the middle of `dim`."""
        half = self.size[dim] // 2
        offset = self.offset
        parts = (half, offset), (self.size[dim] - half, offset + half * self.stride[dim])
        return [FlatView((*self.size[:dim], n, *self.size[dim + 1 :]), self.stride, start) for n, start in parts]


@lazy
def as_strided_copy(like: Any, x: da.Array, size: Any, stride: Any, storage_offset: Any) -> da.Array:
    x = da.atleast_1d(x)
    edges = [list(itertools.accumulate(lengths)) for lengths in x.chunks]
    elements_per_chunk = max(parse_bytes(dask.config.get("array.chunk-size")) // (x.dtype.itemsize or 1), 1)

    def chunks_read(view: FlatView) -> int:
        """Return how many chunks of `x` the box around a view touches."""
        spans = zip(edges, _enclosing_box(view, x.shape)[0], strict=True)
        return math.prod(
            bisect.bisect(ends, span.stop - 1) - bisect.bisect(ends, span.start) + 1 for ends, span in spans
        )

    def elements_held(view: FlatView) -> int:
        """Return the number of elements in a view or in the box around it, whichever is larger."""
        return max(math.prod(view.size), math.prod(span.stop - span.start for span in _enclosing_box(view, x.shape)[0]))

    def build(view: FlatView) -> da.Array:
        """Return a view as a lazy array. It is halved while that reads fewer chunks, or while it is too large."""
        cuts = {dim: view.halves(dim) for dim, extent in enumerate(view.size) if extent > 1}
        dim = min(cuts, key=lambda dim: sum(map(chunks_read, cuts[dim])), default=None)
        if dim is not None and sum(map(chunks_read, cuts[dim])) >= chunks_read(view):
            is_large = elements_held(view) > elements_per_chunk
            dim = min(cuts, key=lambda dim: sum(map(elements_held, cuts[dim]))) if is_large else None
        if dim is not None:
            return da.concatenate([build(half) for half in cuts[dim]], dim)
        box, inner = _enclosing_box(view, x.shape)
        chunks = {dim: (extent,) for dim, extent in enumerate(view.size)}
        labels = [f"box {dim}" for dim in range(x.ndim)]
        return on_chunks(partial(_as_strided_copy, *inner), x.dtype, chunks, (x[box].rechunk(-1), labels))

    steps = tuple(step if n > 1 else 0 for n, step in zip(like.shape, integers(stride, "stride"), strict=True))
    return build(FlatView(like.shape, steps, operator.index(storage_offset)))


def _as_strided_copy(size: tuple[int, ...], stride: tuple[int, ...], offset: int, box: np.ndarray) -> np.ndarray:
    return sk.as_strided_copy(np.ascontiguousarray(box), size, stride, offset)


def _enclosing_box(view: FlatView, shape: tuple[int, ...]) -> tuple[tuple[slice, ...], FlatView]:
    """Return a box of an array that holds all of a view, and the same view as a view of a copy of that box."""
    loops = list(zip(view.size, view.stride, strict=True))
    lowest_index = _unravelled(view.offset + sum((n - 1) * step for n, step in loops if step < 0), shape)
    highest_index = _unravelled(view.offset + sum((n - 1) * step for n, step in loops if step > 0), shape)
    moves = [_unravelled(abs(step), shape) for _, step in loops]
    box: list[slice] = []
    # Positions add up like numbers whose digits are indices. A dim that carries into the next one is needed whole.
    carry = 0
    for dim in reversed(range(len(shape))):
        end = lowest_index[dim] + carry + sum((n - 1) * move[dim] for n, move in zip(view.size, moves, strict=True))
        carry = end // shape[dim]
        box.insert(0, slice(0, shape[dim]) if carry else slice(lowest_index[dim], end + 1))
    box[0] = slice(lowest_index[0], highest_index[0] + 1)
    pitches = [math.prod(span.stop - span.start for span in box[dim + 1 :]) for dim in range(len(box))]
    stride = [
        sum(map(operator.mul, move, pitches)) * (-1 if step < 0 else 1)
        for move, step in zip(moves, view.stride, strict=True)
    ]
    lowest = sum((index - span.start) * pitch for index, span, pitch in zip(lowest_index, box, pitches, strict=True))
    offset = lowest - sum((n - 1) * step for n, step in zip(view.size, stride, strict=True) if step < 0)
    return tuple(box), FlatView(view.size, tuple(stride), offset)


def _unravelled(position: int, shape: tuple[int, ...]) -> list[int]:
    """Return the index along each dim of the element at `position` in C order."""
    return [int(index) for index in np.unravel_index(position, shape)]
