"""What kind of number a dtype holds, for NumPy's dtypes and those of `ml_dtypes` alike."""

import functools
import re

import numpy as np


@functools.lru_cache(256)
def integer_range(dtype: np.dtype) -> tuple[int, int] | None:
    """The lowest and highest value of an integer dtype; `None` for any other."""
    match = re.fullmatch(r"(u?)int(\d+)", dtype.name)
    if match is None:
        return None
    bits = int(match[2])
    return (0, 2**bits - 1) if match[1] else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


@functools.lru_cache(256)
def is_float(dtype: np.dtype) -> bool:
    return dtype.name.startswith(("float", "bfloat"))


@functools.lru_cache(256)
def scaling_dtype(source: np.dtype, target: np.dtype) -> np.dtype:
    """The float dtype in which values are scaled on their way from one dtype to another."""
    wide = any(dtype.itemsize >= {"i": 4, "u": 4, "c": 16}.get(dtype.kind, 8) for dtype in (source, target))
    return np.dtype(np.float64 if wide else np.float32)
