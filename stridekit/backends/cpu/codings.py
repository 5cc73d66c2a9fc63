"""The CPU's `encode` and `decode`. They take one pass where the kernel allows the layout, and else go in steps."""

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

MOST_PARTS = 64  # A large block is cut into at most this many parts, for threads to share.
MOST_DIMS_TO_SPLIT = 62  # Finding extremes in parts takes two more dims, and a NumPy array has at most 64.


def encode(codes: View | None, values: View, scale: View, shift: View, coding: Coding) -> None:
    driver = values.backend.driver
    rule = "quantize" if coding.scheme else "encode"
    if codes is None or not (coding.packed or coding.scheme):
        encode_in_steps(driver, _find_scales, codes, values, scale, shift, coding)
    elif not _try_one_pass(rule, codes, values, scale, shift, coding):
        for code_slab, slab, scales, shifts in block_slabs(codes, values, scale, shift, coding):
            slab = _staged_for_one_pass(slab, coding)
            if not _try_one_pass(rule, code_slab, slab, scales, shifts, coding):
                encode_in_steps(driver, _find_scales, code_slab, slab, scales, shifts, coding)


def _staged_for_one_pass(slab: View, coding: Coding) -> View:
    """Return a contiguous copy of a slab, in a dtype that the one-pass kernel reads.

    Return the slab itself if it already suits the kernel, is too large to copy, or needs float64.
    """
    dtype = slab.dtype if _kernel_finds_extremes(slab.dtype) else scaling_dtype(slab.dtype, coding.dtype)
    if slab.count() > SLAB or dtype.itemsize > 4 or (slab.is_contiguous() and dtype == slab.dtype):
        return slab
    staged = slab.backend.driver.allocate(slab.dense(dtype, None))
    slab.backend.driver.move(staged, slab, CAST)
    return staged


def _kernel_finds_extremes(dtype: np.dtype) -> bool:
    """Return whether the one-pass kernel can find the extremes of values of this dtype."""
    return dtype.type.__name__ in ("float32", "float16", "bfloat16") and dtype.isnative


def decode(values: View, codes: View, scale: View, shift: View, coding: Coding) -> None:
    if not _try_one_pass("dequantize", codes, values, scale, shift, coding):
        decode_in_steps(values.backend.driver, values, codes, scale, shift, coding)


def _try_one_pass(rule: str, codes: View | None, values: View, scale: View, shift: View, coding: Coding) -> bool:
    """Run the kernel that codes blocks in one pass. Return False if it does not take these dtypes or this layout."""
    working = scaling_dtype(values.dtype, coding.dtype)
    if working.itemsize != 4 or not (has_format(values.dtype) and has_format(scale.dtype)):
        return False
    if coding.scheme and not _kernel_finds_extremes(values.dtype):
        return False
    ranges = schemes.ranges_of(coding.scheme, coding.dtype, scale.dtype, working)
    return code_blocks(rule, codes, values, scale, shift, coding, tuple(ranges))


def _find_scales(values: View, scale: View, shift: View, coding: Coding) -> None:
    """Write the factors of a scheme, with the kernel if it can find the extremes, and else with NumPy."""
    is_done = _try_one_pass("quantize", None, values, scale, shift, coding) or _try_in_parts(
        values, scale, shift, coding
    )
    if not is_done and leaves_to_numpy():
        schemes.find_scales(values, scale, shift, coding)


def _try_in_parts(values: View, scale: View, shift: View, coding: Coding) -> bool:
    """Find the scales of blocks that are too large for one thread. Return False if the kernel cannot do so.

    Each block is cut along one dim. The kernel finds the extremes of each part, and NumPy combines them.
    """
    block_dims = [dim for dim in range(values.ndim) if not scale.stride(dim) and values.extent(dim) > 1]
    if not block_dims or values.ndim > MOST_DIMS_TO_SPLIT:
        return False
    dim = max(block_dims, key=lambda n: (min(values.extent(n), MOST_PARTS), abs(values.stride(n))))
    extent = values.extent(dim)
    shape = compact(scale).shape
    parts = max(min(MOST_PARTS, extent, values.count() // compact(scale).count() // SMALL_BLOCK), 1)
    length = -(-extent // parts)
    full_parts, rest = divmod(extent, length)
    extremes = np.zeros((2, full_parts + 1, *shape), np.float32)
    measuring = dataclasses.replace(coding, scheme="extremes")
    groups = [(0, full_parts, length)]  # Each group has `count` parts of one `size`, from part number `first` on.
    if rest:
        groups.append((full_parts, 1, rest))
    for first, count, size in groups:
        piece = values.sliced(dim, first * length, 0).split(dim, count, size)
        highs, lows = (
            like_factor(host_view(side[first], None), scale).repeated(dim, size).inserted(dim, count, side.strides[0])
            for side in extremes
        )
        if not _try_one_pass("quantize", None, piece, highs, lows, measuring):
            return False
    if leaves_to_numpy():
        with np.errstate(invalid="ignore"):
            schemes.store_scales(extremes[0].max(0), extremes[1].max(0), scale, shift, coding)
    return True
