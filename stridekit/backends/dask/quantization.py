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
from stridekit.backends.dask.chunks import Lengths, Operand, aligned, chunks_of, divided, labelled_by_dim, on_chunks
from stridekit.backends.dask.conversions import cast, factor
from stridekit.backends.dask.overrides import from_numpy, lazy
from stridekit.ops._support.blocks import checked_blocks

Chunks = dict[Any, Lengths]


@lazy
def quantize(like: Any, x: da.Array, scale: Any, zero_point: Any, dtype: Any, **options: Any) -> da.Array:
    blocks = _blocks(x, options)
    x = _in_whole_blocks(x, blocks, options["packed"])
    kernel = partial(sk.quantize, dtype=dtype if options["packed"] else like.dtype, **options)
    return _on_chunks_with_factors(
        kernel, like.dtype, _code_chunks(x, options["packed"]), x, chunks_of(x), blocks, scale, zero_point
    )


@lazy
def dequantize(like: Any, q: da.Array, scale: Any, zero_point: Any, dtype: Any, **options: Any) -> da.Array:
    blocks = _blocks(q, options)
    last = q.ndim - 1
    values_per_code = like.size // q.size
    q = aligned(q, {dim: n // math.gcd(n, values_per_code if dim == last else 1) for dim, n in blocks.items() if n})
    chunks = {
        dim: tuple(n * (values_per_code if dim == last else 1) for n in lengths)
        for dim, lengths in chunks_of(q).items()
    }
    kernel = partial(sk.dequantize, dtype=like.dtype, **options)
    return _on_chunks_with_factors(kernel, like.dtype, chunks, q, chunks, blocks, scale, zero_point)


@lazy
def quantize_dynamic(like: Any, x: da.Array, **options: Any) -> sk.QuantizedArray:
    blocks = _blocks(x, options)
    has_zeros = not isinstance(like.zero_point, int)
    if not x.size:
        values, scale, zeros = sk.quantize_dynamic(np.empty(x.shape, x.dtype), **options)
        zeros = from_numpy(zeros, 0) if has_zeros else 0
        return like._replace(values=from_numpy(values, 0), scale=from_numpy(scale, 0), zero_point=zeros)
    block_dims = () if any(blocks.values()) else tuple(dim for dim in range(x.ndim) if dim not in blocks)
    if any(x.numblocks[dim] > 1 for dim in block_dims):
        # A block spans several chunks. Its two extremes give the same scale as the whole block, so Dask finds those.
        wide = cast(x, scaling_dtype(x.dtype, x.dtype))
        extremes = da.concatenate(
            [wide.min(block_dims, keepdims=True), wide.max(block_dims, keepdims=True)], block_dims[0]
        )
        unpacked: dict[str, Any] = options | {"packed": False}
        _, scale, zeros = sk.quantize_dynamic(extremes.rechunk({block_dims[0]: -1}), **unpacked)
        values = sk.quantize(x, scale, zeros, options["dtype"], dim=options["dim"], packed=options["packed"])
        return like._replace(values=values, scale=scale, zero_point=zeros)
    x = _in_whole_blocks(x, blocks, options["packed"])
    found = on_chunks(partial(sk.quantize_dynamic, **options), np.dtype(object), chunks_of(x), labelled_by_dim(x))
    chunks = _factor_chunks(chunks_of(x), blocks)
    values = on_chunks(
        partial(_field, 0), like.values.dtype, _code_chunks(x, options["packed"]), labelled_by_dim(found)
    )
    scale = on_chunks(partial(_field, 1), like.scale.dtype, chunks, labelled_by_dim(found))
    zeros = on_chunks(partial(_field, 2), like.zero_point.dtype, chunks, labelled_by_dim(found)) if has_zeros else 0
    return like._replace(values=values, scale=scale, zero_point=zeros)


def _field(place: int, found: sk.QuantizedArray) -> np.ndarray:
    """Return the values, the scale or the zero point of one chunk's result, by its place in the tuple."""
    return found[place]


def _blocks(x: da.Array, options: dict[str, Any]) -> dict[int, int]:
    """Return the block length for each dim that the option `dim` names. A length is 0 if there is no `block_size`."""
    return checked_blocks(options["dim"], options["block_size"], View(None, x.dtype, x.shape, [0] * x.ndim))


def _in_whole_blocks(x: da.Array, blocks: dict[int, int], packed: bool) -> da.Array:
    """Rechunk `x` so that no chunk edge cuts a block, or a pair of codes that will share a byte."""
    lengths = {dim: length for dim, length in blocks.items() if length}
    return aligned(x, lengths | ({x.ndim - 1: math.lcm(lengths.get(x.ndim - 1, 1), 2)} if packed else {}))


def _code_chunks(x: da.Array, packed: bool) -> Chunks:
    """Return the chunks of the codes for `x`. Packing halves the last dim."""
    return chunks_of(x) | ({x.ndim - 1: divided(x.chunks[-1], 2)} if packed else {})


def _factor_chunks(chunks: Chunks, blocks: dict[int, int]) -> Chunks:
    """Return the chunks of the scales or zero points that go with values in the given chunks."""
    if any(blocks.values()):
        return {dim: divided(lengths, blocks.get(dim, 1)) for dim, lengths in chunks.items()}
    return {dim: chunks[dim] for dim in blocks}


def _on_chunks_with_factors(
    kernel: Callable[..., Any], dtype: np.dtype, result: Chunks, x: da.Array, values: Chunks, blocks: Any, *factors: Any
) -> da.Array:
    """Run `kernel` on each chunk of `x`, with its share of the scale and the zero point.

    `result` has the chunks of the result, and `values` has those of the unpacked values.
    """
    return on_chunks(
        kernel, dtype, result, labelled_by_dim(x), *(_factor_operand(value, values, blocks) for value in factors)
    )


def _factor_operand(value: Any, values: Chunks, blocks: dict[int, int]) -> Operand:
    """Return a scale or a zero point as an operand whose chunks match those of the values."""
    shape = np.shape(value)
    if len(shape) != len(values):
        return factor(value, _factor_chunks(values, blocks))
    chunks = {dim: divided(lengths, blocks.get(dim) or 1) for dim, lengths in values.items()}
    return factor(value, dict((dim, chunks[dim]) if n > 1 else (f"one {dim}", (1,)) for dim, n in enumerate(shape)))
