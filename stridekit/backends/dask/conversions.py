"""Dask's overrides of the ops that convert values."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

import stridekit as sk
from stridekit.backends.dask.chunks import (
    Lengths,
    Operand,
    aligned,
    chunks_of,
    cut_at,
    divided,
    from_host,
    on_chunks,
    one_each,
    reshaped,
    whole,
)
from stridekit.backends.dask.overrides import lazy, no_strides
from stridekit.ops._support.arguments import distinct_dims
from stridekit.ops.layouts import named_sizes, parse, true_sizes


def cast(x: da.Array, dtype: np.dtype) -> da.Array:
    return x if x.dtype == dtype else on_chunks(partial(sk.to_copy, dtype=dtype), dtype, chunks_of(x), whole(x))


@lazy
def to_copy(like: Any, x: da.Array, **arguments: Any) -> da.Array:
    return on_chunks(partial(sk.to_copy, dtype=like.dtype), like.dtype, chunks_of(x), whole(x))


@lazy
def to_dim_order_copy(like: Any, x: da.Array, dim_order: Any, dtype: Any) -> da.Array:
    if dim_order is not None and distinct_dims(dim_order, x.ndim, "dim_order") != tuple(range(x.ndim)):
        raise no_strides(f"dim_order={dim_order}")
    return to_copy(like, x)


@lazy
def reorder(
    like: Any, x: da.Array, src: str, dst: str, sizes: Any, dtype: Any, scale: Any, shift: Any, dim: Any, nan: Any
) -> da.Array:
    before, after = parse(src, "src"), parse(dst, "dst")
    extents = dict(true_sizes(src, dst, x.shape, tuple(named_sizes(sizes or {}, before, "sizes").items())))
    # A chunk holds whole blocks of both tags. `spans` has its true extent along each letter.
    weights = {digit.letter: digit.weight for digit in after if not digit.block}
    blocks = [digit.block or math.lcm(digit.weight, weights[digit.letter]) // digit.weight for digit in before]
    x = aligned(x, dict(enumerate(blocks)))
    spans = {
        digit.letter: cut_at(min(end * digit.weight, extents[digit.letter]) for end in np.cumsum(lengths).tolist())
        for digit, lengths in zip(before, x.chunks, strict=True)
        if not digit.block
    }
    chunks = {
        f"dst {place}" if digit.block else digit.letter: (digit.block,)
        if digit.block
        else divided(spans[digit.letter], digit.weight)
        for place, digit in enumerate(after)
    }
    labels = [f"src {place}" if digit.block else digit.letter for place, digit in enumerate(before)]
    hidden = [digit.letter for digit in before if not digit.block and digit.weight > 1]
    vector = {} if dim is None else {dim.lower(): spans[dim.lower()]}
    return on_chunks(
        partial(_reorder, hidden, src=src, dst=dst, dtype=like.dtype, dim=dim, nan=nan),
        like.dtype,
        chunks,
        (x, labels),
        factor(scale, vector),
        factor(shift, vector),
        *(one_each(spans[letter], letter) for letter in hidden),
    )


def _reorder(hidden: list[str], x: np.ndarray, scale: Any, shift: Any, *spans: np.ndarray, **keywords: Any) -> Any:
    sizes = {letter: span.item() for letter, span in zip(hidden, spans, strict=True)}
    return sk.reorder(x, sizes=sizes, scale=scale, shift=shift, **keywords)


def factor(value: Any, chunks: Mapping[Any, Lengths]) -> Operand:
    """A scale, shift or zero point: all of it for each chunk if it has one value, else cut into `chunks`."""
    if value is None:
        return None, None
    if isinstance(value, da.Array):
        return (value.reshape(()), ()) if value.size == 1 else (value.rechunk(tuple(chunks.values())), chunks)
    value = np.array(value)
    return (value.reshape(()), None) if value.size == 1 else (from_host(value, tuple(chunks.values())), chunks)


@lazy
def pack_int4(like: Any, q: da.Array) -> da.Array:
    flat = aligned(reshaped(q, (q.size,)), {0: 2})
    return on_chunks(sk.pack_int4, like.dtype, {0: divided(flat.chunks[0], 2)}, whole(flat))


@lazy
def unpack_int4(like: Any, packed: da.Array, **arguments: Any) -> da.Array:
    flat = reshaped(packed, (packed.size,))
    lengths = cut_at(min(2 * end, like.size) for end in np.cumsum(flat.chunks[0]).tolist())
    kernel = partial(sk.unpack_int4, dtype=like.dtype)
    return reshaped(on_chunks(kernel, like.dtype, {0: lengths}, whole(flat), one_each(lengths, 0)), like.shape)
