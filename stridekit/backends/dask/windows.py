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


class Window(NamedTuple):
    size: tuple[int, ...]
    stride: tuple[int, ...]
    offset: int

    def halves(self, dim: int) -> list["Window"]:
        half, offset = self.size[dim] // 2, self.offset
        parts = (half, offset), (self.size[dim] - half, offset + half * self.stride[dim])
        return [Window((*self.size[:dim], n, *self.size[dim + 1 :]), self.stride, start) for n, start in parts]


@lazy
def as_strided_copy(like: Any, x: da.Array, size: Any, stride: Any, storage_offset: Any) -> da.Array:
    x = da.atleast_1d(x)
    edges = [list(itertools.accumulate(lengths)) for lengths in x.chunks]
    room = max(parse_bytes(dask.config.get("array.chunk-size")) // (x.dtype.itemsize or 1), 1)

    def chunks_read(window: Window) -> int:
        spans = zip(edges, _enclosed(window, x.shape)[0], strict=True)
        return math.prod(bisect.bisect(e, span.stop - 1) - bisect.bisect(e, span.start) + 1 for e, span in spans)

    def elements_held(window: Window) -> int:
        return max(math.prod(window.size), math.prod(s.stop - s.start for s in _enclosed(window, x.shape)[0]))

    def built(window: Window) -> da.Array:
        cuts = {dim: window.halves(dim) for dim, extent in enumerate(window.size) if extent > 1}
        dim = min(cuts, key=lambda dim: sum(map(chunks_read, cuts[dim])), default=None)
        if dim is not None and sum(map(chunks_read, cuts[dim])) >= chunks_read(window):
            is_large = elements_held(window) > room
            dim = min(cuts, key=lambda dim: sum(map(elements_held, cuts[dim]))) if is_large else None
        if dim is not None:
            return da.concatenate([built(half) for half in cuts[dim]], dim)
        box, inner = _enclosed(window, x.shape)
        chunks = {dim: (extent,) for dim, extent in enumerate(window.size)}
        labels = [f"box {dim}" for dim in range(x.ndim)]
        return on_chunks(partial(_as_strided_copy, *inner), x.dtype, chunks, (x[box].rechunk(-1), labels))

    steps = tuple(step * (n > 1) for n, step in zip(like.shape, integers(stride, "stride"), strict=True))
    return built(Window(like.shape, steps, operator.index(storage_offset)))


def _as_strided_copy(size: tuple[int, ...], stride: tuple[int, ...], offset: int, box: np.ndarray) -> np.ndarray:
    return sk.as_strided_copy(np.ascontiguousarray(box), size, stride, offset)


def _enclosed(window: Window, shape: tuple[int, ...]) -> tuple[tuple[slice, ...], Window]:
    """A box of an array that holds a window of it, and that window within a copy of the box."""
    loops = list(zip(window.size, window.stride, strict=True))
    first = _index(window.offset + sum((n - 1) * step for n, step in loops if step < 0), shape)
    last = _index(window.offset + sum((n - 1) * step for n, step in loops if step > 0), shape)
    moves = [_index(abs(step), shape) for _, step in loops]
    box: list[slice] = []
    carry = 0
    for dim in reversed(range(len(shape))):
        end = first[dim] + carry + sum((n - 1) * move[dim] for n, move in zip(window.size, moves, strict=True))
        carry = end // shape[dim]
        box.insert(0, slice(0, shape[dim]) if carry else slice(first[dim], end + 1))
    box[0] = slice(first[0], last[0] + 1)
    pitches = [math.prod(span.stop - span.start for span in box[dim + 1 :]) for dim in range(len(box))]
    stride = [
        sum(map(operator.mul, move, pitches)) * (-1 if s < 0 else 1)
        for move, s in zip(moves, window.stride, strict=True)
    ]
    lowest = sum((index - span.start) * pitch for index, span, pitch in zip(first, box, pitches, strict=True))
    offset = lowest - sum((n - 1) * step for n, step in zip(window.size, stride, strict=True) if step < 0)
    return tuple(box), Window(window.size, tuple(stride), offset)


def _index(position: int, shape: tuple[int, ...]) -> list[int]:
    return [int(index) for index in np.unravel_index(position, shape)]
