"""Quantization that finds its own scales."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from stridekit._dtypes import integer_range, is_float, number_range, scaling_dtype
from stridekit._engine.plan.formats import format_of
from stridekit._view import View
from stridekit.backends.codings import Coding
from stridekit.backends.schemes import SCHEMES
from stridekit.backends.table import view_of
from stridekit.ops._support.arguments import Array, Ints, checked_dtype, choice
from stridekit.ops._support.blocks import checked_blocks, grid_of, scale_shape, spread_factor
from stridekit.ops._support.codes import bytes_for, check_code_dtype, encode
from stridekit.ops._support.dispatch import op
from stridekit.ops._support.results import deliver, destination, driver_for, on_backend_of
from stridekit.ops._support.scales import as_working, real_numbers
from stridekit.ops._support.sources import scaled_source
from stridekit.ops.quantized_arrays import QuantizedArray


@op("x", "out")
def quantize_dynamic(
    x: ArrayLike,
    dtype: DTypeLike = "int8",
    *,
    dim: Ints | None = None,
    block_size: Ints | None = None,
    scheme: str = "absmax",
    scale_dtype: DTypeLike = "float32",
    packed: bool = False,
    out: Array = None,
) -> QuantizedArray:
    """`quantize`, with scales that it finds: one for `x`, for each index along `dim`, or for each block.

    ============ ================================================================ ===========================
    scheme       scale                                                            zero point
    ============ ================================================================ ===========================
    ``"absmax"`` largest magnitude / highest code                                 0
    ``"minmax"`` range, widened to hold 0, / range of the codes                   rounded, so that 0 is exact
    ``"signed"`` the value of largest magnitude, with its sign, / lowest code     0
    ``"mx"``     a power of two, by the OCP microscaling rule                     0
    ============ ================================================================ ===========================

    The codes are those for the scales as `scale_dtype` holds them. A scale is rounded to the nearest, or up if that
    would clip a value by over half a step; ``"mx"`` keeps to its rule. NaN or infinity in `x` is a `ValueError`. `out`
    takes the codes; then `x` is read twice, so that an error leaves `out` as it was.

    Examples
    --------
    >>> q = sk.quantize_dynamic(np.float32([[1, -254, 64], [0, 127, 3]]), dim=0)
    >>> q.values.tolist(), q.scale.tolist()
    ([[0, -127, 32], [0, 127, 3]], [2.0, 1.0])
    >>> sk.dequantize(q).tolist()
    [[0.0, -254.0, 64.0], [0.0, 127.0, 3.0]]
    """
    kind, scale_kind = checked_dtype(dtype), checked_dtype(scale_dtype, "scale_dtype")
    check_code_dtype(kind, packed)
    coding = Coding(kind, bool(packed), None, _checked_scheme(scheme, kind, scale_kind))
    source = real_numbers(scaled_source(x, "x", kind), "x")
    blocks, working = checked_blocks(dim, block_size, source), scaling_dtype(source.dtype, kind)
    like = bytes_for(source) if packed else source
    target = destination(like, like.dtype if packed else kind, out, source)

    shaped, has_zeros = source.restrided(scale_shape(grid_of(source, blocks), blocks), None), coding.scheme == "minmax"
    zero = on_backend_of(view_of(np.zeros((), working)), source, "zero_point")
    scales = driver_for(source).allocate(shaped.dense(scale_kind, None))
    zeros = driver_for(source).allocate(shaped.dense(kind, None)) if has_zeros else zero

    def spread(*factors: View) -> list[View]:
        return [spread_factor(factor, "scale", source, blocks) for factor in factors]

    finding = dataclasses.replace(coding, packed=False)
    if not source.count():  # Channels with no values count as zeros.
        encode(None, zero.spread(scales, 0), scales, zeros.spread(scales, 0), {}, finding)
    elif out is None:
        scale, shift = spread(scales, zeros)
        encode(target, source, scale, shift, blocks, coding)
    else:
        scale, shift = spread(scales, zeros)
        encode(None, source, scale, shift, blocks, finding)
        scale, shift = spread(as_working(scales, working), as_working(zeros, working))
        encode(target, source, scale, shift, blocks, dataclasses.replace(coding, scheme=None))
    return QuantizedArray(
        deliver(target, out),
        scales.array,
        zeros.array if has_zeros else 0,
        dim=_as_argument(tuple(blocks)),
        block_size=None if block_size is None else _as_argument(tuple(blocks.values())),
        packed=kind if packed else None,
    )


def _as_argument(numbers: tuple[int, ...]) -> Ints | None:
    return numbers[0] if len(numbers) == 1 else numbers or None


def _checked_scheme(scheme: Any, codes: np.dtype, scales: np.dtype) -> str:
    name, row = choice(scheme, "scheme", SCHEMES), format_of(scales)
    if row is None or not is_float(scales):
        raise TypeError(f"scale_dtype is {scales}, but it must be a float dtype of 64 bits or fewer")
    if name == "minmax" and not integer_range(codes):
        raise ValueError(
            f"scheme is 'minmax', whose zero point needs an integer dtype; for {codes} use 'absmax' or 'mx'"
        )
    if name != "minmax" and number_range(codes)[0] == 0:
        raise ValueError(f"scheme is {name!r}, which needs a signed dtype; for {codes} use 'minmax'")
    if name != "mx" and not row.mantissa:
        raise ValueError(f"scheme is {name!r}, but scale_dtype {scales} holds powers of two alone; use scheme='mx'")
    if name == "signed" and not row.is_signed:
        raise ValueError(f"scheme is 'signed', whose scales have either sign; use a signed scale_dtype, not {scales}")
    return name
