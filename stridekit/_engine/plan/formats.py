"""The number formats: one row for each dtype that stridekit converts itself. NumPy converts the others."""

from typing import Literal, NamedTuple

import numpy as np


class Format(NamedTuple):
    """How a number is held in the low `bits` of its bytes."""

    kind: Literal["bool", "integer", "float"]
    bits: int
    is_signed: bool
    mantissa: int = 0  # Bits. A float that has none is a power of two, and has no zero.
    bias: int = 0
    largest: int = 0  # The codes of a float's special values; 0 for one that it lacks.
    infinity: int = 0
    nan: int = 0


FORMATS = {
    ("numpy", "bool"): Format("bool", 8, False),
    ("numpy", "uint8"): Format("integer", 8, False),
    ("numpy", "uint16"): Format("integer", 16, False),
    ("numpy", "uint32"): Format("integer", 32, False),
    ("numpy", "uint64"): Format("integer", 64, False),
    ("numpy", "int8"): Format("integer", 8, True),
    ("numpy", "int16"): Format("integer", 16, True),
    ("numpy", "int32"): Format("integer", 32, True),
    ("numpy", "int64"): Format("integer", 64, True),
    ("numpy", "float16"): Format("float", 16, True, 10, 15, 0x7BFF, 0x7C00, 0x7E00),
    ("numpy", "float32"): Format("float", 32, True, 23, 127, 0x7F7FFFFF, 0x7F800000, 0x7FC00000),
    ("numpy", "float64"): Format("float", 64, True, 52, 1023, (0x7FF0 << 48) - 1, 0x7FF0 << 48, 0x7FF8 << 48),
    ("ml_dtypes", "uint1"): Format("integer", 1, False),
    ("ml_dtypes", "uint2"): Format("integer", 2, False),
    ("ml_dtypes", "uint4"): Format("integer", 4, False),
    ("ml_dtypes", "int1"): Format("integer", 1, True),
    ("ml_dtypes", "int2"): Format("integer", 2, True),
    ("ml_dtypes", "int4"): Format("integer", 4, True),
    ("ml_dtypes", "bfloat16"): Format("float", 16, True, 7, 127, 0x7F7F, 0x7F80, 0x7FC0),
    ("ml_dtypes", "float8_e3m4"): Format("float", 8, True, 4, 3, 0x6F, 0x70, 0x78),
    ("ml_dtypes", "float8_e4m3"): Format("float", 8, True, 3, 7, 0x77, 0x78, 0x7C),
    ("ml_dtypes", "float8_e4m3fn"): Format("float", 8, True, 3, 7, 0x7E, 0, 0x7F),
    ("ml_dtypes", "float8_e4m3fnuz"): Format("float", 8, True, 3, 8, 0x7F, 0, 0x80),
    ("ml_dtypes", "float8_e4m3b11fnuz"): Format("float", 8, True, 3, 11, 0x7F, 0, 0x80),
    ("ml_dtypes", "float8_e5m2"): Format("float", 8, True, 2, 15, 0x7B, 0x7C, 0x7E),
    ("ml_dtypes", "float8_e5m2fnuz"): Format("float", 8, True, 2, 16, 0x7F, 0, 0x80),
    ("ml_dtypes", "float8_e5m3fnu"): Format("float", 8, False, 3, 15, 0xFE, 0, 0xFF),
    ("ml_dtypes", "float8_e8m0fnu"): Format("float", 8, False, 0, 127, 0xFE, 0, 0xFF),
    ("ml_dtypes", "float6_e2m3fn"): Format("float", 6, True, 3, 1, 0x1F),
    ("ml_dtypes", "float6_e3m2fn"): Format("float", 6, True, 2, 3, 0x1F),
    ("ml_dtypes", "float4_e2m1fn"): Format("float", 4, True, 1, 1, 0x7),
}

COMPLEX_PARTS = {("ml_dtypes", "complex32"): "float16", ("ml_dtypes", "bcomplex32"): "bfloat16"}

_by_class: dict[type, Format | None] = {}


def format_of(dtype: np.dtype) -> Format | None:
    """A dtype's row, whatever its byte order."""
    if type(dtype) not in _by_class:  # NumPy takes microseconds to tell a dtype's name.
        _by_class[type(dtype)] = FORMATS.get((dtype.type.__module__, dtype.name))
    return _by_class[type(dtype)]
