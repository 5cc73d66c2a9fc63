"""The number formats: one row for each dtype that stridekit converts itself. NumPy converts the others.

A float is described by the fields of its bits, and by the codes of its special values. A code is the bits of a number,
read as an unsigned integer. For example, float8_e4m3fn has a bias of 7:

    sign  exponent  mantissa
    [s]   [e e e e] [m m m]     is  (-1) ** s * 1.mmm * 2 ** (eeee - 7)

The CPU's kernels and Vulkan's shaders both work from these rows, so a new one-byte format needs only a new row.
"""

from typing import Literal, NamedTuple

import numpy as np


class Format(NamedTuple):
    """A format says how a number is held in the low `bits` of its bytes."""

    kind: Literal["bool", "integer", "float"]
    bits: int
    is_signed: bool
    mantissa: int = 0  # This counts the mantissa's bits. A float that has none is a power of two, and has no zero.
    bias: int = 0  # A float's stored exponent exceeds its true exponent by this much.
    largest: int = 0  # This is the code of a float's largest finite value.
    infinity: int = 0  # This is the code of positive infinity, or 0 if the format has no infinity.
    nan: int = 0  # This is the code of the usual NaN, or 0 if the format has no NaN.


# A key holds the module of a dtype's scalar type and the dtype's name, so ml_dtypes need not be imported.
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

# Each of these complex dtypes is a pair of the floats that are named here.
COMPLEX_PARTS = {("ml_dtypes", "complex32"): "float16", ("ml_dtypes", "bcomplex32"): "bfloat16"}

_formats_by_class: dict[type, Format | None] = {}


def format_of(dtype: np.dtype) -> Format | None:
    """Return the format of a dtype of either byte order, or None if the table has no row for it."""
    if type(dtype) not in _formats_by_class:  # The answer is kept, because `dtype.name` takes microseconds.
        _formats_by_class[type(dtype)] = FORMATS.get((dtype.type.__module__, dtype.name))
    return _formats_by_class[type(dtype)]
