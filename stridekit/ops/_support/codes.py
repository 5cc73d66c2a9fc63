"""The codes of quantized values: their dtypes and limits, and their way to the `encode` and `decode` primitives."""

import dataclasses
import functools
import numbers
from collections.abc import Iterator
from typing import Any

import numpy as np

from stridekit._dtypes import number_range
from stridekit._engine.plan.formats import format_of
from stridekit._primitives import Conversion
from stridekit._view import View
from stridekit.backends.codings import SLAB, Coding, pack, unpacked
from stridekit.ops._support.arguments import checked_dtype
from stridekit.ops._support.blocks import pieces
from stridekit.ops._support.results import driver_for

_BYTE = np.dtype(np.uint8)
NIBBLES = "'int4', 'uint4' or 'float4_e2m1fn'"


@functools.lru_cache(256)
def is_code(dtype: np.dtype) -> bool:
    row = format_of(dtype)
    if row is None or row.kind == "bool":
        return False
    return 2 <= row.bits <= 32 if row.kind == "integer" else row.is_signed and row.bits <= 8


def _is_nibble(dtype: np.dtype) -> bool:
    row = format_of(dtype)
    return row is not None and row.bits == 4


def check_code_dtype(kind: np.dtype, packed: Any) -> None:
    if not is_code(kind):
        raise TypeError(f"dtype is {kind}, but it must be an integer of 2 to 32 bits, or a signed float of 8 or fewer")
    if not isinstance(packed, (bool, np.bool)):
        raise TypeError(f"packed is {packed!r}, but it must be True or False; dtype says what the codes are")
    if packed and not _is_nibble(kind):
        raise TypeError(f"dtype is {kind}, but with packed it must be {NIBBLES}")


def checked_limits(quant_min: Any, quant_max: Any, dtype: np.dtype) -> tuple[float, float] | None:
    """`None` for those of the dtype."""
    own = low, high = number_range(dtype)
    for name, value in (("quant_min", quant_min), ("quant_max", quant_max)):
        if value is None:
            continue
        if not isinstance(value, numbers.Real) or isinstance(value, bool):
            raise TypeError(f"{name} is {value!r}, but it must be a number")
        if value < own[0] or not value <= own[1] or np.float64(value).astype(dtype) != value:
            raise ValueError(f"{name} is {value}, but it must be a value of {dtype}, from {own[0]} to {own[1]}")
        low, high = (type(low)(value), high) if name == "quant_min" else (low, type(high)(value))
    if low >= high:
        raise ValueError(f"quant_min is {low}, but it must be less than quant_max, which is {high}")
    if isinstance(low, float) and not low <= 0 <= high:
        raise ValueError(f"quant_min is {low} and quant_max is {high}, but for {dtype} their range must hold 0")
    return None if (low, high) == own else (low + 0, high + 0)


def bytes_for(source: View) -> View:
    """A view with the shape and dtype of its packed codes."""
    if not source.ndim or source.shape[-1] % 2:
        raise ValueError(f"x has shape {source.shape}, but with packed its last dim must be even; pad it first")
    return source.repeated(source.ndim - 1, source.shape[-1] // 2).retyped(_BYTE)


def packed_source(source: View, packed: Any) -> View:
    """A view with the shape and dtype of the codes that `source` holds."""
    if isinstance(packed, (bool, np.bool)) or not _is_nibble(kind := checked_dtype(packed, "packed")):
        raise TypeError(f"packed is {packed!r}, but it must be the dtype of the codes: {NIBBLES}")
    if source.dtype not in (_BYTE, np.int8):
        raise TypeError(f"q has dtype {source.dtype}, but with packed it must be uint8")
    if not source.ndim:
        raise ValueError("q has shape (), but with packed it must have a last dim for the codes")
    return source.repeated(source.ndim - 1, 2 * source.shape[-1]).retyped(kind)


def encode(codes: View | None, values: View, scales: View, zeros: View, blocks: dict[int, int], coding: Coding) -> None:
    """With no codes it only finds the scales."""
    driver = driver_for(values)
    if not values.count():
        return
    if codes is not None and coding.packed and _cuts_bytes(values, blocks):
        for into, slab, scale, zero in _slabs(codes, values, scales, zeros, blocks):
            loose = driver.allocate(slab.dense(coding.dtype, None))
            encode(loose, slab, scale, zero, blocks, dataclasses.replace(coding, packed=False))
            pack(driver, into.inserted(into.ndim, 2), _in_pairs(loose))
        return
    for into, *others in _pieces(values if codes is None else codes, values, scales, zeros, blocks, coding.packed):
        driver.primitive("encode")(None if codes is None else into, *others, coding)


def decode_packed(values: View, codes: View, scales: View, zeros: View, blocks: dict[int, int], coding: Coding) -> None:
    driver = driver_for(values)
    if not values.count():
        return
    if _cuts_bytes(values, blocks):
        for packed, slab, *factors in _slabs(codes, values, scales, zeros, blocks):
            loose = unpacked(driver, packed.inserted(packed.ndim, 2), coding.dtype)
            loose = loose.restrided(slab.shape, slab.dense(coding.dtype, None).strides)
            for into, source, scale, zero in pieces(slab, loose, factors[0], factors[1], blocks):
                driver.move(into, source, Conversion("dequantize", scale, zero))
        return
    for source, into, scale, zero in _pieces(codes, values, scales, zeros, blocks, True):
        driver.primitive("decode")(into, source, scale, zero, coding)


def _cuts_bytes(values: View, blocks: dict[int, int]) -> bool:
    length = blocks.get(values.ndim - 1, 0)
    return length % 2 == 1 and 1 < length < values.shape[-1]


def _slabs(
    codes: View, values: View, scales: View, zeros: View, blocks: dict[int, int], dim: int = 0
) -> Iterator[tuple[View, ...]]:
    """Of whole blocks and whole bytes, for the codes to stay in cache while they have a byte each."""
    if dim == values.ndim or values.count() <= SLAB or not driver_for(values).backend.on_host:
        yield codes, values, scales, zeros
        return
    extent, length, in_byte = values.extent(dim), blocks.get(dim, 1), 2 if dim == values.ndim - 1 else 1
    step = max(SLAB * extent // values.count() // (length * in_byte), 1) * length * in_byte
    for start in range(0, extent, step):
        count = min(step, extent - start)
        scale, zero = (seen.sliced(dim, start // length, -(-count // length)) for seen in (scales, zeros))
        packed = codes.sliced(dim, start // in_byte, count // in_byte)
        yield from _slabs(packed, values.sliced(dim, start, count), scale, zero, blocks, dim + 1)


def _in_pairs(seen: View) -> View:
    return seen.split(seen.ndim - 1, seen.shape[-1] // 2, 2)


def _pieces(
    codes: View, values: View, scales: View, zeros: View, blocks: dict[int, int], packed: bool
) -> list[tuple[View, ...]]:
    if not packed:
        return pieces(codes, values, scales, zeros, blocks)
    last = values.ndim - 1
    length = min(blocks.get(last, 0), values.extent(last))
    scales, zeros = (seen.inserted(last + 1, 2) if length > 1 else _in_pairs(seen) for seen in (scales, zeros))
    return pieces(codes.inserted(last + 1, 2), _in_pairs(values), scales, zeros, blocks | {last: length // 2})
