"""Refusing a scaling that would lose digits, because the float in which it is done cannot hold its numbers."""

from collections.abc import Callable

import numpy as np

from stridekit._dtypes import integer_range
from stridekit._inputs import EXACT_UP_TO
from stridekit._view import View
from stridekit.backends.limits import LARGEST_SHIFT
from stridekit.backends.table import view_of


def refuse_inexact(
    source: View, boxes_of: Callable[[View], list[View]], dtype: np.dtype, scale: View, shift: View
) -> None:
    """Refuse a scaling from or to 64-bit integers that would lose digits in float64, where it is done.

    `boxes_of` returns the parts of an array like `source` that are not padding.
    """
    is_to_64_bit_integers = dtype.kind in "iu" and dtype.itemsize == 8
    factor, offset = [_largest_magnitude(values) if (values := _readable(each)) else 0 for each in (scale, shift)]
    if offset > LARGEST_SHIFT:
        raise ValueError(f"shift reaches {offset:.0f}, but beside 64-bit integers it must be within 2**52 of 0")
    limits = integer_range(source.dtype)
    if not (is_to_64_bit_integers and limits) or limits[1] * factor + offset < EXACT_UP_TO:
        return
    if (values := _readable(source)) is None:
        return
    largest = max(map(_largest_magnitude, boxes_of(values)), default=0)
    if largest * factor + offset >= EXACT_UP_TO:
        raise ValueError(
            f"x reaches {largest}, so x * scale + shift may reach 2**53, where float64 would lose digits of the "
            f"{dtype} result; do this step in integers"
        )


def refuse_underflow(scale: View, dtype: np.dtype) -> None:
    """Refuse a scale that is not 0 but would become 0 in the float `dtype`."""
    if (values := _readable(scale)) is None:
        return
    scales = values.distinct().numpy()
    with np.errstate(all="ignore"):
        lost = scales[(scales.astype(dtype) == 0) & (scales != 0)]
    if lost.size:
        raise ValueError(f"scale has the value {lost[0]!s}, which is 0 in the {8 * dtype.itemsize} bits that are used")


def _readable(whole: View) -> View | None:
    """Return a view of a whole array on the host, copied there if need be, or `None` if its backend cannot do that."""
    backend = whole.backend
    if backend.on_host:
        return whole
    has_values = backend.holds_data and "to_numpy" in backend.primitives
    return view_of(backend.call("to_numpy", whole.array)) if has_values else None


def _largest_magnitude(numbers: View) -> float:
    values = numbers.distinct().numpy()
    return max(-values.min().item(), values.max().item()) if values.size else 0
