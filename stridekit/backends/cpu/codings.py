"""The CPU's `encode` and `decode`: in one pass where the arrays lie well for it, and else in steps."""

import dataclasses

import numpy as np

from stridekit._dtypes import scaling_dtype
from stridekit._engine.control import leaves_to_numpy
from stridekit._engine.recipes import has_format
from stridekit._kernels import code_blocks
from stridekit._view import View, host_view
from stridekit.backends import schemes
from stridekit.backends.codings import (
    SLAB,
    SMALL_BLOCK,
    Coding,
    block_slabs,
    compact,
    decode_in_steps,
    encode_in_steps,
    like_factor,
)
from stridekit.backends.driver import CAST

MOST_PARTS = 64  # Of a large block, for threads to share.


def encode(codes: View | None, values: View, scale: View, shift: View, coding: Coding) -> None:
    driver, rule = values.backend.driver, "quantize" if coding.scheme else "encode"
    if codes is None or not (coding.packed or coding.scheme):
        encode_in_steps(driver, _find_scales, codes, values, scale, shift, coding)
    elif not _in_one_pass(rule, codes, values, scale, shift, coding):
        for into, slab, scales, shifts in block_slabs(codes, values, scale, shift, coding):
            slab = _laid_out(slab, coding)
            if not _in_one_pass(rule, into, slab, scales, shifts, coding):
                encode_in_steps(driver, _find_scales, into, slab, scales, shifts, coding)


def _laid_out(slab: View, coding: Coding) -> View:
    """As the pass would have it, if that takes no large copy."""
    dtype = slab.dtype if _is_measured(slab.dtype) else scaling_dtype(slab.dtype, coding.dtype)
    if slab.count() > SLAB or dtype.itemsize > 4 or (slab.is_contiguous() and dtype == slab.dtype):
        return slab
    staged = slab.backend.driver.allocate(slab.dense(dtype, None))
    slab.backend.driver.move(staged, slab, CAST)
    return staged


def _is_measured(dtype: np.dtype) -> bool:
    return dtype.type.__name__ in ("float32", "float16", "bfloat16") and dtype.isnative


def decode(values: View, codes: View, scale: View, shift: View, coding: Coding) -> None:
    if not _in_one_pass("dequantize", codes, values, scale, shift, coding):
        decode_in_steps(values.backend.driver, values, codes, scale, shift, coding)


def _in_one_pass(rule: str, codes: View | None, values: View, scale: View, shift: View, coding: Coding) -> bool:
    working = scaling_dtype(values.dtype, coding.dtype)
    if working.itemsize != 4 or not (has_format(values.dtype) and has_format(scale.dtype)):
        return False
    if coding.scheme and not _is_measured(values.dtype):
        return False
    ranges = schemes.ranges_of(coding.scheme, coding.dtype, scale.dtype, working)
    return code_blocks(rule, codes, values, scale, shift, coding, tuple(ranges))


def _find_scales(values: View, scale: View, shift: View, coding: Coding) -> None:
    is_done = _in_one_pass("quantize", None, values, scale, shift, coding) or _in_parts(values, scale, shift, coding)
    if not is_done and leaves_to_numpy():
        schemes.find_scales(values, scale, shift, coding)


def _in_parts(values: View, scale: View, shift: View, coding: Coding) -> bool:
    """Blocks too large for one thread: each is cut along one dim, and the extremes of its parts are joined."""
    within = [dim for dim in range(values.ndim) if not scale.stride(dim) and values.extent(dim) > 1]
    if not within or values.ndim > 62:
        return False
    dim = max(within, key=lambda n: (min(values.extent(n), MOST_PARTS), abs(values.stride(n))))
    extent, shape = values.extent(dim), compact(scale).shape
    parts = max(min(MOST_PARTS, extent, values.count() // compact(scale).count() // SMALL_BLOCK), 1)
    length = -(-extent // parts)
    whole, rest = divmod(extent, length)
    extremes = np.zeros((2, whole + 1, *shape), np.float32)
    measuring = dataclasses.replace(coding, scheme="extremes")
    for first, count, size in ((0, whole, length), (whole, 1, rest))[: 1 + bool(rest)]:
        piece = values.sliced(dim, first * length, 0).split(dim, count, size)
        highs, lows = (
            like_factor(host_view(side[first], None), scale).repeated(dim, size).inserted(dim, count, side.strides[0])
            for side in extremes
        )
        if not _in_one_pass("quantize", None, piece, highs, lows, measuring):
            return False
    if leaves_to_numpy():
        with np.errstate(invalid="ignore"):
            schemes.store_scales(extremes[0].max(0), extremes[1].max(0), scale, shift, coding)
    return True
