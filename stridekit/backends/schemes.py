"""The schemes of `quantize_dynamic`, in NumPy: from the extremes of blocks to their scales and zero points."""

import functools
import math
from typing import NamedTuple

import numpy as np

from stridekit._dtypes import last_step, least_positive, number_range, scaling_dtype
from stridekit._engine.plan.formats import format_of
from stridekit._view import View, host_view
from stridekit.backends.codings import Coding, compact, like_factor, slabs
from stridekit.backends.rules import convert

SCHEMES = ("absmax", "minmax", "signed", "mx")
_SLAB = 1 << 16  # The search for extremes reads this many values at a time.
_LEAST_MX_SCALE = 2.0**-127


class Ranges(NamedTuple):
    """What a scheme needs to know of the dtypes of the codes and the scales."""

    lowest: float  # No code is lower than this.
    highest: float  # No code is higher than this.
    least: float  # No scale but 0 has a smaller magnitude than this.
    largest: float  # No scale has a larger magnitude than this.
    epsilon: float  # A stored scale of 1 has its next neighbour this far above it.
    reach: float  # A value is clipped by over half a step if it is more than this many times its scale.


@functools.lru_cache(256)
def ranges_of(scheme: str | None, codes: np.dtype, scales: np.dtype, working: np.dtype) -> Ranges:
    """Return the `Ranges` for the dtypes of the codes, of the stored scales and of the arithmetic."""
    lowest, highest = number_range(codes)
    least = max(least_positive(scales), least_positive(working), _LEAST_MX_SCALE if scheme == "mx" else 0.0)
    largest = min(number_range(scales)[1], number_range(working)[1])
    epsilon = max(_epsilon(scales), _epsilon(working))
    span = highest - lowest if scheme == "minmax" else -lowest if scheme == "signed" else highest
    return Ranges(lowest, highest, least, largest, epsilon, span + last_step(codes) / 2)


def _epsilon(dtype: np.dtype) -> float:
    """Return the gap between 1 and the next larger value of a float dtype."""
    row = format_of(dtype)
    assert row is not None
    return 2.0**-row.mantissa


def find_scales(values: View, scale: View, shift: View, coding: Coding) -> None:
    """Find the extremes of each block of `values`, and write the factors that the scheme derives from them."""
    working = scaling_dtype(values.dtype, coding.dtype)
    dims = sorted((dim for dim in range(values.ndim) if values.extent(dim) > 1), key=lambda n: -abs(values.stride(n)))
    values, scale, shift = (view.permuted(tuple(dims)) for view in (values, scale, shift))
    highs, lows = (np.zeros(compact(scale).shape, working) for _ in range(2))
    block_dims = tuple(dim for dim in range(scale.ndim) if not scale.stride(dim))
    extremes = [like_factor(host_view(array, None), scale) for array in (highs, lows)]
    with np.errstate(all="ignore"):
        for slab, *sides in slabs((values, *extremes), range(values.ndim), _SLAB):
            x = slab.numpy().astype(working, copy=False)
            high, low = (compact(side).numpy() for side in sides)
            np.maximum(high, x.max(block_dims, keepdims=True), out=high)
            np.maximum(low, -x.min(block_dims, keepdims=True), out=low)
    store_scales(highs, lows, scale, shift, coding)


@np.errstate(all="ignore")
def store_scales(highs: np.ndarray, lows: np.ndarray, scale: View, shift: View, coding: Coding) -> None:
    """Compute each block's scale and write it to `scale`. The scheme "minmax" also writes zero points to `shift`.

    `highs` holds each block's highest value, and `lows` holds its lowest value negated. Both are at least 0, and are in
    the order of `scale`.
    """
    working = highs.dtype
    stored_scales = scale.distinct().numpy()
    highs = np.abs(highs).ravel()
    lows = np.abs(lows).ravel()
    magnitudes = np.maximum(highs, lows)
    if not np.isfinite(magnitudes).all():
        culprit = "NaN" if np.isnan(magnitudes).any() else "infinity"
        raise ValueError(f"x holds {culprit}, for which there is no scale; replace it first, as np.nan_to_num does")
    ranges = ranges_of(coding.scheme, coding.dtype, scale.dtype, working)
    lowest, highest, least, largest = np.array(ranges[:4], working)
    if coding.scheme == "mx":
        scales = np.ldexp((magnitudes > 0).astype(working), np.frexp(magnitudes)[1] - math.frexp(highest)[1])
    elif coding.scheme == "minmax":
        # Huge extremes are halved, so that their sum cannot overflow.
        share = np.where(magnitudes < 2.0 ** (np.finfo(working).maxexp - 3), 1, 0.5).astype(working)
        scales = (highs * share + lows * share) / ((highest - lowest) * share)
    else:
        scales = magnitudes / (highest if coding.scheme == "absmax" else -lowest)
    scales = np.where((magnitudes > 0) | (coding.scheme == "mx"), np.maximum(scales, least), 0)
    if scales.max() > largest:
        raise ValueError(
            f"a block of x needs the scale {scales.max()}, which {scale.dtype} cannot hold; use a wider scale_dtype"
        )
    if coding.scheme != "mx":
        scales = _raised_if_clipping(scales, highs, lows, coding.scheme, ranges)
    scales = convert("cast", np.where((highs > lows) & (coding.scheme == "signed"), -scales, scales), scale.dtype)
    stored_scales[...] = scales.reshape(stored_scales.shape)
    if coding.scheme == "minmax":
        scales = scales.astype(working)
        zeros = np.where(scales != 0, lowest + lows / scales, 0)
        shift.distinct().numpy()[...] = convert("round", zeros, shift.dtype).reshape(stored_scales.shape)


def _raised_if_clipping(
    scales: np.ndarray, highs: np.ndarray, lows: np.ndarray, scheme: str | None, ranges: Ranges
) -> np.ndarray:
    """Round a scale up if the nearest one that can be stored would clip its block by over half a step."""
    relative_gaps = np.ldexp(scales.dtype.type(ranges.epsilon), np.frexp(scales)[1] - 1)
    gaps = np.maximum(relative_gaps, ranges.least)
    nearest = np.rint(scales / gaps) * gaps
    if scheme == "minmax":
        below = lows / nearest
        room_above = ranges.highest - np.rint(ranges.lowest + below) + 0.5
        clips = (below > ranges.reach) | (highs / nearest > room_above)
    else:
        clips = np.maximum(highs, lows) / nearest > ranges.reach
    # The division that gave a subnormal scale may have rounded it far down already.
    is_lowered = (nearest < scales) | (scales < np.finfo(scales.dtype).smallest_normal)
    return np.where(clips & is_lowered, nearest + gaps, scales)
