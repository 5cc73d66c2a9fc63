"""The ranges that scales, shifts and zero points must lie in.

The ops check values that are on the host. A backend checks those that are already on its device.
"""

import functools
import reprlib
from typing import NamedTuple

import numpy as np

from stridekit._dtypes import number_range

LARGEST_SHIFT = 2**52  # A larger shift could cancel all the digits that float64 has kept of a 64-bit integer.


class Limits(NamedTuple):
    """The argument `name` must lie from `low` to `high`. An error describes that range as `in_words`."""

    name: str
    low: float
    high: float
    in_words: str

    def error(self, value: float) -> ValueError:
        return ValueError(f"{self.name} has the value {reprlib.repr(value)}, but it must be {self.in_words}")


@functools.lru_cache(256)
def factor_limits(working: np.dtype, codes: np.dtype | None) -> tuple[Limits, Limits]:
    """Return the limits of the scale and of the shift of a `Conversion`.

    `working` is the dtype of the arithmetic. `codes` is the dtype of the quantized values, or `None` if there are none.
    """
    largest = float(np.finfo(working).max)
    finite = f"finite in {8 * working.itemsize} bits"
    scale = Limits("scale", -largest, largest, finite)
    if codes is None:
        return scale, Limits("shift", -largest, largest, finite)
    low, high = number_range(codes)
    low = max(low, -LARGEST_SHIFT)
    high = min(high, LARGEST_SHIFT)
    return scale, Limits("zero_point", low, high, f"from {low} to {high}")
