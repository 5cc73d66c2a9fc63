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
    labelled_by_dim,
    number_per_chunk,
    on_chunks,
    reshaped,
)
from stridekit.backends.dask.overrides import lazy, no_strides_error
from stridekit.ops._support.arguments import distinct_dims
from stridekit.ops.layouts import named_sizes, parse, true_sizes


def cast(x: da.Array, dtype: np.dtype) -> da.Array:
    """Return `x` in `dtype`, converted by our rules and not by NumPy's."""
    return (
        x if x.dtype == dtype else on_chunks(partial(sk.to_copy, dtype=dtype), dtype, chunks_of(x), labelled_by_dim(x))
    )


@lazy
def to_copy(like: Any, x: da.Array, **arguments: Any) -> da.Array:
    return on_chunks(partial(sk.to_copy, dtype=like.dtype), like.dtype, chunks_of(x), labelled_by_dim(x))


@lazy
def to_dim_order_copy(like: Any, x: da.Array, dim_order: Any, dtype: Any) -> da.Array:
    if dim_order is not None and distinct_dims(dim_order, x.ndim, "dim_order") != tuple(range(x.ndim)):
        raise no_strides_error(f"dim_order={dim_order}")
    return to_copy(like, x)


@lazy
def reorder(
    like: Any, x: da.Array, src: str, dst: str, sizes: Any, dtype: Any, scale: Any, shift: Any, dim: Any, nan: Any
) -> da.Array:
    src_digits = parse(src, "src")
    dst_digits = parse(dst, "dst")
    extents = dict(true_sizes(src, dst, x.shape, tuple(named_sizes(sizes or {}, src_digits, "sizes").items())))
    # Each chunk must hold whole blocks of both layouts.
    weights = {digit.letter: digit.weight for digit in dst_digits if not digit.block}
    blocks = [digit.block or math.lcm(digit.weight, weights[digit.letter]) // digit.weight for digit in src_digits]
    x = aligned(x, dict(enumerate(blocks)))
    # For each letter, `spans` lists how many indices each chunk covers, not counting a last block's padding.
    spans = {
        digit.letter: cut_at(min(end * digit.weight, extents[digit.letter]) for end in np.cumsum(lengths).tolist())
        for digit, lengths in zip(src_digits, x.chunks, strict=True)
        if not digit.block
    }
    chunks: dict[str, Lengths] = {}
    for place, digit in enumerate(dst_digits):
        if digit.block:
            chunks[f"dst {place}"] = (digit.block,)
        else:
            chunks[digit.letter] = divided(spans[digit.letter], digit.weight)
    labels = [f"src {place}" if digit.block else digit.letter for place, digit in enumerate(src_digits)]
    blocked_letters = [digit.letter for digit in src_digits if not digit.block and digit.weight > 1]
    vector = {} if dim is None else {dim.lower(): spans[dim.lower()]}
    return on_chunks(
        partial(_reorder, blocked_letters, src=src, dst=dst, dtype=like.dtype, dim=dim, nan=nan),
        like.dtype,
        chunks,
        (x, labels),
        factor(scale, vector),
        factor(shift, vector),
        *(number_per_chunk(spans[letter], letter) for letter in blocked_letters),
    )


def _reorder(
    blocked_letters: list[str], x: np.ndarray, scale: Any, shift: Any, *spans: np.ndarray, **keywords: Any
) -> Any:
    """Reorder one chunk. `spans` gives its unpadded extent along each letter that the source holds in blocks."""
    sizes = {letter: span.item() for letter, span in zip(blocked_letters, spans, strict=True)}
    return sk.reorder(x, sizes=sizes, scale=scale, shift=shift, **keywords)


def factor(value: Any, chunks: Mapping[Any, Lengths]) -> Operand:
    """Return a scale, shift or zero point as an operand.

    A single value goes to every chunk. An array of more values is cut into `chunks`.
    """
    if value is None:
        return None, None
    if isinstance(value, da.Array):
        return (value.reshape(()), ()) if value.size == 1 else (value.rechunk(tuple(chunks.values())), chunks)
    value = np.array(value)
    return (value.reshape(()), None) if value.size == 1 else (from_host(value, tuple(chunks.values())), chunks)


@lazy
def pack_int4(like: Any, q: da.Array) -> da.Array:
    flat = aligned(reshaped(q, (q.size,)), {0: 2})
    return on_chunks(sk.pack_int4, like.dtype, {0: divided(flat.chunks[0], 2)}, labelled_by_dim(flat))


@lazy
def unpack_int4(like: Any, packed: da.Array, **arguments: Any) -> da.Array:
    flat = reshaped(packed, (packed.size,))
    lengths = cut_at(min(2 * end, like.size) for end in np.cumsum(flat.chunks[0]).tolist())
    kernel = partial(sk.unpack_int4, dtype=like.dtype)
    return reshaped(
        on_chunks(kernel, like.dtype, {0: lengths}, labelled_by_dim(flat), number_per_chunk(lengths, 0)), like.shape
    )
