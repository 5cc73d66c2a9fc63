"""`quantize` and `dequantize`, which apply given scales and zero points by ONNX's formulas."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from stridekit._dtypes import integer_range, is_float, scaling_dtype
from stridekit._primitives import Conversion
from stridekit._view import View, dtype_of
from stridekit.backends.codings import Coding
from stridekit.backends.limits import factor_limits
from stridekit.backends.table import view_of
from stridekit.ops._support.arguments import Array, Ints, checked_dtype
from stridekit.ops._support.blocks import checked_blocks, pieces, spread_factor
from stridekit.ops._support.codes import (
    bytes_for,
    check_code_dtype,
    checked_limits,
    decode_packed,
    encode,
    is_code,
    packed_source,
)
from stridekit.ops._support.dispatch import op
from stridekit.ops._support.results import deliver, destination, driver_for, safe_target
from stridekit.ops._support.scales import as_working, check_range, checked_factor, real_numbers
from stridekit.ops._support.sources import scaled_source
from stridekit.ops.quantized_arrays import QuantizedArray, refuse_packed, unpacked_arguments


@op("x", "out")
def quantize(
    x: ArrayLike,
    scale: ArrayLike,
    zero_point: ArrayLike = 0,
    dtype: DTypeLike | None = None,
    *,
    dim: Ints | None = None,
    block_size: Ints | None = None,
    quant_min: float | None = None,
    quant_max: float | None = None,
    packed: bool = False,
    out: Array = None,
) -> Array:
    """Return the codes ``saturate(rint(x / scale) + zero_point)``.

    ``rint`` rounds half to even, and ``saturate`` clips to the range of `dtype`. For a float `dtype` the codes are
    ``saturate(x / scale + zero_point)``.

    Parameters
    ----------
    scale, zero_point
        Each is a scalar, an array that has as many dims as `x` and broadcasts against it, or a vector with one entry
        for each index along `dim`. With `block_size`, it is shaped as `x`, but has one entry for each block along
        `dim`.
    dtype
        An integer of 2 to 32 bits, or a signed float of 8 bits or fewer. The default is that of `out`, or int8.
    dim, block_size
        The dim along which the scales vary, and how many neighbours along it share a scale. Tuples name several dims.
    quant_min, quant_max
        The lowest and highest code, if the codes are to use less than the range of `dtype`.
    packed
        Gives 4-bit codes as uint8, two to a byte along the last dim, with the first in the low half.

    Examples
    --------
    >>> sk.quantize(np.float32([0.24, -1.0, 99.0]), 0.1)
    array([  2, -10, 127], dtype=int8)
    >>> sk.quantize(np.float32([1, 2, 3, 99]), 1, dtype="uint4", packed=True).tobytes().hex()
    '21f3'
    """
    kind = checked_dtype(_dtype_or_default(dtype, None if packed is True else out, "int8"))
    if packed is not False or not is_code(kind):
        check_code_dtype(kind, packed)
    source = real_numbers(scaled_source(x, "x", kind), "x")
    scales, zeros, is_zero_whole = checked_parameters(scale, zero_point, kind, scaling_dtype(source.dtype, kind))
    limits = None if quant_min is None and quant_max is None else checked_limits(quant_min, quant_max, kind)
    blocks = checked_blocks(dim, block_size, source)
    scales = spread_factor(scales, "scale", source, blocks)
    zeros = spread_factor(zeros, "zero_point", source, blocks)
    like = bytes_for(source) if packed else source
    target = _destination(like, like.dtype if packed else kind, out, source, scales, zeros)
    # A plain conversion can only give unpacked integers of the full range, with a whole zero point.
    if packed or limits or not (is_zero_whole and integer_range(kind)):
        encode(target, source, scales, zeros, blocks, Coding(kind, bool(packed), limits))
    else:
        _convert("quantize", target, source, scales, zeros, blocks)
    return deliver(target, out)


@op("q", "out", unpack=unpacked_arguments)
def dequantize(
    q: ArrayLike | QuantizedArray,
    scale: ArrayLike | None = None,
    zero_point: ArrayLike = 0,
    dtype: DTypeLike | None = None,
    *,
    dim: Ints | None = None,
    block_size: Ints | None = None,
    packed: DTypeLike | None = None,
    out: Array = None,
) -> Array:
    """Return ``(q - zero_point) * scale``, for codes `q` that are integers, or floats of 8 bits or fewer.

    `scale`, `zero_point`, `dim` and `block_size` are as for `quantize`. If `q` is a `QuantizedArray`, it supplies all
    arguments but `dtype` and `out`.

    `dtype` is a float dtype; the default is that of `out`, or float32. If the codes lie two to a byte along the last
    dim of `q`, pass their 4-bit dtype as `packed`. `block_size` then counts codes, not bytes.

    Examples
    --------
    >>> sk.dequantize(np.uint8([[0, 4], [2, 6]]), [0.5, 2.0], 2, dim=1)
    array([[-1.,  4.],
           [ 0.,  8.]], dtype=float32)
    >>> sk.dequantize(np.uint8([0x21, 0xF3]), 0.5, packed="int4")
    array([ 0.5,  1. ,  1.5, -0.5], dtype=float32)
    """
    if scale is None:
        raise TypeError("scale is missing, but only a QuantizedArray has its own")
    source = view_of(q, "q")
    kind = checked_dtype(_dtype_or_default(dtype, out, "float32"))
    is_packed = packed is not None and packed is not False
    if type(zero_point) is not int and not is_packed:
        refuse_packed(source, zero_point)
    like = packed_source(source, packed) if is_packed else source
    if not (integer_range(like.dtype) or is_code(like.dtype)):
        raise TypeError(f"q has dtype {source.dtype}, but it must hold integers, or signed floats of 8 bits or fewer")
    if not is_float(kind):
        raise TypeError(f"dtype is {kind}, but it must be a float dtype")
    scales, zeros, _ = checked_parameters(scale, zero_point, like.dtype, scaling_dtype(like.dtype, kind))
    blocks = checked_blocks(dim, block_size, like)
    scales = spread_factor(scales, "scale", like, blocks)
    zeros = spread_factor(zeros, "zero_point", like, blocks)
    target = _destination(like, kind, out, source, scales, zeros)
    if is_packed:
        decode_packed(target, source, scales, zeros, blocks, Coding(like.dtype, True))
    else:
        _convert("dequantize", target, source, scales, zeros, blocks)
    return deliver(target, out)


def checked_parameters(scale: Any, zero_point: Any, codes: np.dtype, working: np.dtype) -> tuple[View, View, bool]:
    """Return the scale and the zero point as views, and whether the zero point is known to be whole.

    `codes` is the dtype of the codes. Both views have the dtype `working`, in which the arithmetic is done.
    """
    scale_limits, zero_limits = factor_limits(working, codes)
    scales = checked_factor(scale, scale_limits, working)
    if isinstance(zero_point, int) and type(zero_point) is not bool:
        if not zero_limits.low <= zero_point <= zero_limits.high:
            raise ValueError(f"zero_point is {zero_point}, but for {codes} it must be {zero_limits.in_words}")
        return scales, view_of(np.array(zero_point, working)), True
    zeros = real_numbers(zero_point, "zero_point")
    check_range(zeros, zero_limits)
    return scales, as_working(zeros, working), not (zeros.count() and is_float(zeros.dtype))


def _dtype_or_default(dtype: Any, out: Any, otherwise: str) -> Any:
    """Return `dtype` if it is given, or else the dtype of `out`, or else `otherwise`."""
    if dtype is not None:
        return dtype
    held = None if out is None else dtype_of(out)
    return otherwise if held is None else held


def _destination(like: View, dtype: np.dtype, out: Any, source: View, scales: View, zeros: View) -> View:
    """Return where to write the result, as `destination` does, but safe from the scales and zero points too."""
    target = destination(like, dtype, out, source)
    for factor in (scales, zeros):
        if out is not None and target.array is out:
            target = safe_target(target, factor)
    return target


def _convert(rule: str, target: View, source: View, scales: View, zeros: View, blocks: dict[int, int]) -> None:
    """Fill `target` by copies that convert by `rule`, which is "quantize" or "dequantize"."""
    for into, values, scale, zero in pieces(target, source, scales, zeros, blocks):
        driver_for(source).move(into, values, Conversion(rule, scale, zero))
