"""Dask's overrides of quantization. Each chunk holds whole blocks, and whole bytes of packed codes."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

import stridekit as sk
from stridekit._dtypes import scaling_dtype
from stridekit._view import View
from stridekit.backends.dask.chunks import Lengths, Operand, aligned, chunks_of, divided, on_chunks, whole
from stridekit.backends.dask.conversions import cast, factor
from stridekit.backends.dask.overrides import from_numpy, lazy
from stridekit.ops._support.blocks import checked_blocks

Chunks = dict[Any, Lengths]


@lazy
def quantize(like: Any, x: da.Array, scale: Any, zero_point: Any, dtype: Any, **options: Any) -> da.Array:
    blocks = _blocks(x, options)
    x = _in_whole_blocks(x, blocks, options["packed"])
    kernel = partial(sk.quantize, dtype=dtype if options["packed"] else like.dtype, **options)
    return _affine(kernel, like.dtype, _of_codes(x, options["packed"]), x, chunks_of(x), blocks, scale, zero_point)


@lazy
def dequantize(like: Any, q: da.Array, scale: Any, zero_point: Any, dtype: Any, **options: Any) -> da.Array:
    blocks, last, each = _blocks(q, options), q.ndim - 1, like.size // q.size
    q = aligned(q, {dim: n // math.gcd(n, each if dim == last else 1) for dim, n in blocks.items() if n})
    chunks = {dim: tuple(n * (each if dim == last else 1) for n in lengths) for dim, lengths in chunks_of(q).items()}
    kernel = partial(sk.dequantize, dtype=like.dtype, **options)
    return _affine(kernel, like.dtype, chunks, q, chunks, blocks, scale, zero_point)


@lazy
def quantize_dynamic(like: Any, x: da.Array, **options: Any) -> sk.QuantizedArray:
    blocks, has_zeros = _blocks(x, options), not isinstance(like.zero_point, int)
    if not x.size:
        values, scale, zeros = sk.quantize_dynamic(np.empty(x.shape, x.dtype), **options)
        zeros = from_numpy(zeros, 0) if has_zeros else 0
        return like._replace(values=from_numpy(values, 0), scale=from_numpy(scale, 0), zero_point=zeros)
    within = () if any(blocks.values()) else tuple(dim for dim in range(x.ndim) if dim not in blocks)
    if any(x.numblocks[dim] > 1 for dim in within):  # A block's two extremes have the same scale as all of it.
        wide = cast(x, scaling_dtype(x.dtype, x.dtype))
        extremes = da.concatenate([wide.min(within, keepdims=True), wide.max(within, keepdims=True)], within[0])
        unpacked: dict[str, Any] = options | {"packed": False}
        _, scale, zeros = sk.quantize_dynamic(extremes.rechunk({within[0]: -1}), **unpacked)
        values = sk.quantize(x, scale, zeros, options["dtype"], dim=options["dim"], packed=options["packed"])
        return like._replace(values=values, scale=scale, zero_point=zeros)
    x = _in_whole_blocks(x, blocks, options["packed"])
    found = on_chunks(partial(sk.quantize_dynamic, **options), np.dtype(object), chunks_of(x), whole(x))
    chunks = _of_factors(chunks_of(x), blocks)
    values, scale, zeros = (
        on_chunks(partial(_field, place), like[place].dtype, each, whole(found)) if place < 2 + has_zeros else 0
        for place, each in enumerate((_of_codes(x, options["packed"]), chunks, chunks))
    )
    return like._replace(values=values, scale=scale, zero_point=zeros)


def _field(place: int, found: sk.QuantizedArray) -> np.ndarray:
    return found[place]


def _blocks(x: da.Array, options: dict[str, Any]) -> dict[int, int]:
    return checked_blocks(options["dim"], options["block_size"], View(None, x.dtype, x.shape, [0] * x.ndim))


def _in_whole_blocks(x: da.Array, blocks: dict[int, int], packed: bool) -> da.Array:
    lengths = {dim: length for dim, length in blocks.items() if length}
    return aligned(x, lengths | ({x.ndim - 1: math.lcm(lengths.get(x.ndim - 1, 1), 2)} if packed else {}))


def _of_codes(x: da.Array, packed: bool) -> Chunks:
    return chunks_of(x) | ({x.ndim - 1: divided(x.chunks[-1], 2)} if packed else {})


def _of_factors(chunks: Chunks, blocks: dict[int, int]) -> Chunks:
    if any(blocks.values()):
        return {dim: divided(lengths, blocks.get(dim, 1)) for dim, lengths in chunks.items()}
    return {dim: chunks[dim] for dim in blocks}


def _affine(
    kernel: Callable[..., Any], dtype: np.dtype, result: Chunks, x: da.Array, values: Chunks, blocks: Any, *factors: Any
) -> da.Array:
    return on_chunks(kernel, dtype, result, whole(x), *(_cut(each, values, blocks) for each in factors))


def _cut(value: Any, values: Chunks, blocks: dict[int, int]) -> Operand:
    """A scale or a zero point, in step with the chunks of the values."""
    shape = np.shape(value)
    if len(shape) != len(values):
        return factor(value, _of_factors(values, blocks))
    chunks = {dim: divided(lengths, blocks.get(dim) or 1) for dim, lengths in values.items()}
    return factor(value, dict((dim, chunks[dim]) if n > 1 else (f"one {dim}", (1,)) for dim, n in enumerate(shape)))
