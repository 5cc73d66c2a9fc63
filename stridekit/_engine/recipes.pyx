"""Turns dtypes and conversions into the formats and recipes that the planners read."""

cimport numpy as cnp

from stridekit._engine.plan.formats cimport format_from
from stridekit._engine.plan.steps cimport CAST, DEQUANTIZE, ENCODE, PACK, QUANTIZE, ROUND, UNPACK

import numpy as np

from stridekit._engine.plan.formats import format_of as row_of

cnp.import_array()

cdef dict RULES = {
    "cast": CAST, "round": ROUND, "quantize": QUANTIZE, "dequantize": DEQUANTIZE, "pack": PACK, "unpack": UNPACK,
    "encode": ENCODE,
}
cdef dict known_formats = {}  # This cache maps the class of a dtype to the bytes of its Format.


cdef Format format_of(dtype) except *:
    """Describe how a dtype stores its numbers. The width is 0 if the kernels cannot convert it."""
    known = known_formats.get(type(dtype))
    cdef Format format
    if known is not None:
        format = (<Format*><char*><bytes>known)[0]
    else:
        format = format_from(row_of(dtype), dtype.itemsize)
        known_formats[type(dtype)] = (<char*>&format)[:sizeof(Format)]
    format.is_swapped = format.width > 1 and not cnp.PyArray_ISNBO((<cnp.dtype?>dtype).byteorder)
    return format


cpdef bint has_format(dtype) except -1:
    """Return whether the kernels can convert a dtype."""
    return format_of(dtype).width


cdef Recipe recipe_for(str rule, source, target) except *:
    """Return the recipe that converts one dtype to another by a rule of `Conversion`, without scales."""
    return Recipe(RULES[rule], format_of(source), format_of(target), 0, False, 0, 0)


cdef Recipe conversion_recipe(Conversion conversion, source, target) except *:
    cdef Recipe recipe = recipe_for(conversion.rule, source, target)
    if conversion.scale is not None:
        recipe.scale_width = conversion.scale.itemsize
    if conversion.nan is not None:
        recipe.replaces_nan = True
        recipe.nan = int.from_bytes(np.array(conversion.nan, target).tobytes(), "little")
    recipe.bounds = bounds_of(conversion.limits, target)
    return recipe


cdef unsigned long long bounds_of(tuple limits, dtype) except? 0:
    """Return `high << 32 | low`, from the bit patterns of the two limits in `dtype`, or 0 if there are no limits."""
    if limits is None:
        return 0
    low, high = np.array(limits, dtype.newbyteorder("=")).view(f"u{dtype.itemsize}").tolist()
    return high << 32 | low
