"""Checking the codes of quantized values, and passing them to the `encode` and `decode` primitives.

A *code* is the small integer or float that stands for a value. *Packed* codes have 4 bits and lie two to a byte along
the last dim. `blocks` is described in blocks.py.
"""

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
    """Return whether values can be quantized to this dtype."""
    number_format = format_of(dtype)
    if number_format is None or number_format.kind == "bool":
        return False
    if number_format.kind == "integer":
        return 2 <= number_format.bits <= 32
    return number_format.is_signed and number_format.bits <= 8


def _is_nibble(dtype: np.dtype) -> bool:
    number_format = format_of(dtype)
    return number_format is not None and number_format.bits == 4


def check_code_dtype(code_dtype: np.dtype, packed: Any) -> None:
    """Refuse a dtype that cannot hold codes, or that cannot be packed although `packed` is set."""
    if not is_code(code_dtype):
        raise TypeError(
            f"dtype is {code_dtype}, but it must be an integer of 2 to 32 bits, or a signed float of 8 or fewer"
        )
    if not isinstance(packed, (bool, np.bool)):
        raise TypeError(f"packed is {packed!r}, but it must be True or False; dtype says what the codes are")
    if packed and not _is_nibble(code_dtype):
        raise TypeError(f"dtype is {code_dtype}, but with packed it must be {NIBBLES}")


def checked_limits(quant_min: Any, quant_max: Any, dtype: np.dtype) -> tuple[float, float] | None:
    """Return the lowest and highest code that the caller allows, or `None` if those are the limits of the dtype."""
    dtype_limits = number_range(dtype)
    low = dtype_limits[0] if quant_min is None else _checked_limit(quant_min, "quant_min", dtype)
    high = dtype_limits[1] if quant_max is None else _checked_limit(quant_max, "quant_max", dtype)
    if low >= high:
        raise ValueError(f"quant_min is {low}, but it must be less than quant_max, which is {high}")
    if isinstance(low, float) and not low <= 0 <= high:
        raise ValueError(f"quant_min is {low} and quant_max is {high}, but for {dtype} their range must hold 0")
    return None if (low, high) == dtype_limits else (low + 0, high + 0)  # Adding 0 turns -0.0 into 0.0.


def _checked_limit(value: Any, name: str, dtype: np.dtype) -> float:
    """Return a limit as an `int` for integer codes and a `float` for others. `dtype` must hold it exactly."""
    low, high = number_range(dtype)
    if not isinstance(value, numbers.Real) or isinstance(value, bool):
        raise TypeError(f"{name} is {value!r}, but it must be a number")
    if value < low or not value <= high or np.float64(value).astype(dtype) != value:
        raise ValueError(f"{name} is {value}, but it must be a value of {dtype}, from {low} to {high}")
    return type(low)(value)


def bytes_for(source: View) -> View:
    """Return a view with the shape and dtype that the packed codes of `source` will have. It is not to be read."""
    if not source.ndim or source.shape[-1] % 2:
        raise ValueError(f"x has shape {source.shape}, but with packed its last dim must be even; pad it first")
    return source.repeated(source.ndim - 1, source.shape[-1] // 2).retyped(_BYTE)


def packed_source(source: View, packed: Any) -> View:
    """Return a view with the shape and dtype of the codes that are packed in `source`. It is not to be read."""
    if isinstance(packed, (bool, np.bool)) or not _is_nibble(code_dtype := checked_dtype(packed, "packed")):
        raise TypeError(f"packed is {packed!r}, but it must be the dtype of the codes: {NIBBLES}")
    if source.dtype not in (_BYTE, np.int8):
        raise TypeError(f"q has dtype {source.dtype}, but with packed it must be uint8")
    if not source.ndim:
        raise ValueError("q has shape (), but with packed it must have a last dim for the codes")
    return source.repeated(source.ndim - 1, 2 * source.shape[-1]).retyped(code_dtype)


def encode(codes: View | None, values: View, scales: View, zeros: View, blocks: dict[int, int], coding: Coding) -> None:
    """Quantize `values` into `codes`. If `codes` is `None`, only the scales and zero points are found."""
    driver = driver_for(values)
    if not values.count():
        return
    if codes is not None and coding.packed and _blocks_split_bytes(values, blocks):
        for into, slab, scale, zero in _slabs(codes, values, scales, zeros, blocks):
            unpacked_codes = driver.allocate(slab.dense(coding.dtype, None))
            encode(unpacked_codes, slab, scale, zero, blocks, dataclasses.replace(coding, packed=False))
            pack(driver, into.inserted(into.ndim, 2), _in_pairs(unpacked_codes))
        return
    target = values if codes is None else codes  # Without codes, the values stand in so that pieces can be cut.
    for into, *others in _code_pieces(target, values, scales, zeros, blocks, coding.packed):
        driver.primitive("encode")(None if codes is None else into, *others, coding)


def decode_packed(values: View, codes: View, scales: View, zeros: View, blocks: dict[int, int], coding: Coding) -> None:
    """Fill `values` with the numbers that packed codes stand for."""
    driver = driver_for(values)
    if not values.count():
        return
    if _blocks_split_bytes(values, blocks):
        for packed, slab, *factors in _slabs(codes, values, scales, zeros, blocks):
            unpacked_codes = unpacked(driver, packed.inserted(packed.ndim, 2), coding.dtype)
            unpacked_codes = unpacked_codes.restrided(slab.shape, slab.dense(coding.dtype, None).strides)
            for into, source, scale, zero in pieces(slab, unpacked_codes, factors[0], factors[1], blocks):
                driver.move(into, source, Conversion("dequantize", scale, zero))
        return
    for source, into, scale, zero in _code_pieces(codes, values, scales, zeros, blocks, True):
        driver.primitive("decode")(into, source, scale, zero, coding)


def _blocks_split_bytes(values: View, blocks: dict[int, int]) -> bool:
    """Return whether two packed codes in one byte can belong to different blocks, because a block's length is odd.

    The primitives cannot handle that, so such codes pass through an array in which each has a byte of its own.
    """
    length = blocks.get(values.ndim - 1, 0)
    return length % 2 == 1 and 1 < length < values.shape[-1]


def _slabs(
    codes: View, values: View, scales: View, zeros: View, blocks: dict[int, int], dim: int = 0
) -> Iterator[tuple[View, ...]]:
    """Yield (codes, values, scales, zeros) in slabs whose unpacked codes fit the CPU's cache.

    Each slab has whole blocks and whole bytes. The views are cut along `dim`, and then along later dims if need be.
    """
    if dim == values.ndim or values.count() <= SLAB or not driver_for(values).backend.on_host:
        yield codes, values, scales, zeros
        return
    extent = values.extent(dim)
    length = blocks.get(dim, 1)
    codes_per_byte = 2 if dim == values.ndim - 1 else 1
    unit = length * codes_per_byte
    step = max(SLAB * extent // values.count() // unit, 1) * unit
    for start in range(0, extent, step):
        count = min(step, extent - start)
        scale, zero = (view.sliced(dim, start // length, -(-count // length)) for view in (scales, zeros))
        packed = codes.sliced(dim, start // codes_per_byte, count // codes_per_byte)
        yield from _slabs(packed, values.sliced(dim, start, count), scale, zero, blocks, dim + 1)


def _in_pairs(view: View) -> View:
    """Return a view whose last dim is split into pairs of neighbours, which share a byte when they are packed."""
    return view.split(view.ndim - 1, view.shape[-1] // 2, 2)


def _code_pieces(
    codes: View, values: View, scales: View, zeros: View, blocks: dict[int, int], packed: bool
) -> list[tuple[View, ...]]:
    """Return what `pieces` does. If the codes are packed, each view gets a last dim for the two codes of a byte."""
    if not packed:
        return pieces(codes, values, scales, zeros, blocks)
    last = values.ndim - 1
    length = min(blocks.get(last, 0), values.extent(last))
    scales, zeros = (view.inserted(last + 1, 2) if length > 1 else _in_pairs(view) for view in (scales, zeros))
    return pieces(codes.inserted(last + 1, 2), _in_pairs(values), scales, zeros, blocks | {last: length // 2})
