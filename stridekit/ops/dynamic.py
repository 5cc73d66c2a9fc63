"""`quantize_dynamic`, which quantizes with scales that it finds from the data."""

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
    """Quantize `x` with scales that are found from its values, and return the codes with their scales.

    There is one scale for all of `x`, one for each index along `dim`, or with `block_size` one for each block. `dtype`,
    `dim`, `block_size` and `packed` are as for `quantize`. `scheme` says how a scale is found:

    ============ ================================================================ ===========================
    scheme       scale                                                            zero point
    ============ ================================================================ ===========================
    ``"absmax"`` largest magnitude / highest code                                 0
    ``"minmax"`` range, widened to hold 0, / range of the codes                   rounded, so that 0 is exact
    ``"signed"`` the value of largest magnitude, with its sign, / lowest code     0
    ``"mx"``     a power of two, by the OCP microscaling rule                     0
    ============ ================================================================ ===========================

    Each scale is rounded to `scale_dtype` before the codes are computed from it. It is rounded to the nearest value,
    or up if the nearest would clip a value by over half a step. The scheme ``"mx"`` keeps to its own rule.

    NaN or infinity in `x` is a `ValueError`. If `out` is given, it takes the codes, and `x` is read twice so that an
    error leaves `out` as it was.

    Examples
    --------
    >>> q = sk.quantize_dynamic(np.float32([[1, -254, 64], [0, 127, 3]]), dim=0)
    >>> q.values.tolist(), q.scale.tolist()
    ([[0, -127, 32], [0, 127, 3]], [2.0, 1.0])
    >>> sk.dequantize(q).tolist()
    [[0.0, -254.0, 64.0], [0.0, 127.0, 3.0]]
    """
    kind = checked_dtype(dtype)
    scale_kind = checked_dtype(scale_dtype, "scale_dtype")
    check_code_dtype(kind, packed)
    coding = Coding(kind, bool(packed), None, _checked_scheme(scheme, kind, scale_kind))
    source = real_numbers(scaled_source(x, "x", kind), "x")
    blocks = checked_blocks(dim, block_size, source)
    working = scaling_dtype(source.dtype, kind)
    like = bytes_for(source) if packed else source
    target = destination(like, like.dtype if packed else kind, out, source)

    scales_like = source.restrided(scale_shape(grid_of(source, blocks), blocks), None)
    has_zeros = coding.scheme == "minmax"
    zero = on_backend_of(view_of(np.zeros((), working)), source, "zero_point")
    scales = driver_for(source).allocate(scales_like.dense(scale_kind, None))
    zeros = driver_for(source).allocate(scales_like.dense(kind, None)) if has_zeros else zero

    def spread(*factors: View) -> list[View]:
        return [spread_factor(factor, "scale", source, blocks) for factor in factors]

    # `encode` finds the scales if its coding has a scheme, and writes the codes if it is given a target.
    scales_only = dataclasses.replace(coding, packed=False)
    if not source.count():  # Channels with no values count as zeros.
        encode(None, zero.spread(scales, 0), scales, zeros.spread(scales, 0), {}, scales_only)
    elif out is None:
        scale, shift = spread(scales, zeros)
        encode(target, source, scale, shift, blocks, coding)
    else:
        # The first pass finds the scales and refuses bad values, before the second writes to `out`.
        scale, shift = spread(scales, zeros)
        encode(None, source, scale, shift, blocks, scales_only)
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
    """Return dims or block sizes as a caller would write them: `None` for none, and a bare number for one."""
    return numbers[0] if len(numbers) == 1 else numbers or None


def _checked_scheme(scheme: Any, codes: np.dtype, scales: np.dtype) -> str:
    """Return the name of the scheme, after checking that it suits the dtypes of the codes and the scales."""
    name = choice(scheme, "scheme", SCHEMES)
    scale_format = format_of(scales)
    if scale_format is None or not is_float(scales):
        raise TypeError(f"scale_dtype is {scales}, but it must be a float dtype of 64 bits or fewer")
    if name == "minmax" and not integer_range(codes):
        raise ValueError(
            f"scheme is 'minmax', whose zero point needs an integer dtype; for {codes} use 'absmax' or 'mx'"
        )
    if name != "minmax" and number_range(codes)[0] == 0:
        raise ValueError(f"scheme is {name!r}, which needs a signed dtype; for {codes} use 'minmax'")
    if name != "mx" and not scale_format.mantissa:
        raise ValueError(f"scheme is {name!r}, but scale_dtype {scales} holds powers of two alone; use scheme='mx'")
    if name == "signed" and not scale_format.is_signed:
        raise ValueError(f"scheme is 'signed', whose scales have either sign; use a signed scale_dtype, not {scales}")
    return name
