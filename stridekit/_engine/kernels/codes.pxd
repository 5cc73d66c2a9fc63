# Conversions between float32 and the codes of any narrower float, in registers. A code is the bits of such a float.
#
# A code becomes a float32 when its exponent and mantissa are shifted into float32's places, and the exponent gets
# float32's bias. For example, with 4 bits of exponent and 3 of mantissa:
#
#     code       s         e e e e m m m
#     float32    s E E E E E E E E m m m 0 0 0 ... 0       E = e + 127 - bias
#                                        <-dropped->
#
# A shift by 23 in this file moves a number to or from the place of float32's exponent.
#
# `decoded` and `encoded` are right only for finite numbers in the format's range. A caller that may meet other values
# adds `with_specials` after decoding, or `with_stand_ins` before encoding.

from stridekit._engine.kernels.numbers cimport (
    INFINITE,
    QUIET_NAN,
    SIGN,
    all_floats,
    all_ints,
    as_floats,
    as_ints,
    choose,
    f32s,
    greater,
    i32s,
    is_above,
    is_equal,
    is_nan,
    lesser,
    load_f8,
    magnitude_of,
)
from stridekit._engine.kernels.words cimport float_of, u8
from stridekit._engine.plan.formats cimport Format


cdef struct BitLayout:  # This describes a format by masks and shifts. An integer format uses only the two masks.
    int dropped  # The format lacks this many of the bits of float32's mantissa.
    int rebias  # Adding this to a code that has been shifted into place gives its exponent the bias of float32.
    int sign  # This mask covers the sign bit of a code. It is 0 for an unsigned format.
    int magnitude  # This mask covers the bits below the sign.
    int largest  # This is the code of the largest finite value.
    int infinity  # This is the code of positive infinity, or 0 if the format has no infinity.
    int nan  # This is the code of the usual NaN, or 0 if the format has no NaN.
    bint fits_half  # True for a signed 8-bit float whose finite codes have exponent fields below float16's 31.


cdef inline BitLayout layout_of(const Format* format) noexcept nogil:
    cdef int magnitude = <int>(~0U >> (32 - format.bits) >> format.is_signed)
    return BitLayout(
        dropped=23 - format.mantissa,
        rebias=(127 - format.bias) << 23,
        sign=(magnitude + 1) * format.is_signed,
        magnitude=magnitude,
        largest=format.largest,
        infinity=format.infinity,
        nan=format.nan,
        fits_half=magnitude == 0x7F and (format.largest >> format.mantissa) < 31,
    )


cdef inline int float_bits_for(BitLayout layout, int code) noexcept nogil:
    """Return the bits of the float32 that `encoded` turns into a code, which may be the code of a special value."""
    return (code << layout.dropped) + layout.rebias


cdef inline int last_to_fit(BitLayout layout) noexcept nogil:
    """Return the bits of the largest float32 that lies less than half a step above the format's largest value."""
    return float_bits_for(layout, layout.largest) + (((1 << layout.dropped) - 1) >> 1)


cdef inline f32s decoded(BitLayout layout, i32s codes) noexcept nogil:
    """Return the values of finite codes. Any bit above the magnitude counts as the sign, as in `ml_dtypes`."""
    cdef f32s normal = as_floats(((codes & layout.magnitude) << layout.dropped) + layout.rebias)
    # A subnormal code has no implicit leading 1, so this subtracts it. `subnormal < normal` holds only for such codes.
    cdef f32s subnormal = normal + normal - all_floats(float_of(layout.rebias + (1 << 23)))
    return as_floats(lesser(as_ints(normal), as_ints(subnormal)) | ((layout.magnitude - codes) & <int>SIGN))


cdef inline f32s decoded_as_half(BitLayout layout, const u8* source) noexcept nogil:
    """Load and decode finite codes of a format that `fits_half`. It takes half the time of `decoded`.

    The CPU converts each code as if it were a float16, and a multiplication then corrects the bias.
    """
    cdef int places = layout.dropped - 13  # Float16 lacks 13 bits of float32's mantissa, and its bias is 15.
    return load_f8(source, places, 0x8000 | (0x7F << places)) * all_floats(float_of(layout.rebias + (15 << 23)))


cdef inline f32s with_specials(BitLayout layout, i32s codes, f32s values) noexcept nogil:
    """Return the `values` that were decoded from `codes`, with infinity or NaN wherever a code stands for one."""
    cdef i32s magnitude = codes & layout.magnitude
    cdef i32s sign = as_ints(values) & <int>SIGN
    # A special value that the format lacks is looked for as -1, which equals no code.
    cdef i32s is_special = is_above(magnitude, layout.largest) | is_equal(codes, layout.nan or -1)
    cdef i32s is_infinite = is_equal(magnitude, layout.infinity or -1)
    cdef i32s special = choose(is_infinite, all_ints(INFINITE), all_ints(QUIET_NAN))
    return as_floats(choose(is_special, sign | special, as_ints(values)))


cdef inline f32s decoded_powers(i32s codes) noexcept nogil:
    """Return 2 ** (code - 127) for each code of an exponent-only format. Code 0 gives a subnormal float32."""
    return as_floats(greater(codes << 23, all_ints(1 << 22)))


cdef inline i32s encoded_bfloats(f32s values) noexcept nogil:
    """Round to bfloat16, with ties to even. Return the codes with their sign extended to 32 bits."""
    return (as_ints(values) + 0x7FFF + ((as_ints(values) >> 16) & 1)) >> 16


cdef inline i32s encoded(BitLayout layout, f32s values) noexcept nogil:
    """Return the nearest codes. Each value must be in the format's range, or come from `with_stand_ins`."""
    return with_sign(layout, encoded_magnitude(layout, values), values)


cdef inline i32s encoded_magnitude(BitLayout layout, f32s values) noexcept nogil:
    """Return the nearest codes, without their signs.

    One float addition does the rounding. `adder` is chosen so that its ulp equals the format's ulp at the value's
    exponent. The low bits of `adder` hold that exponent's offset among the codes, so the low bits of the sum are the
    code.
    """
    cdef int least_normal = layout.rebias + (1 << 23)
    cdef int offset = (layout.dropped << 23) - (least_normal >> layout.dropped)
    cdef i32s exponent = greater(as_ints(values) & <int>INFINITE, all_ints(least_normal))
    cdef i32s adder = exponent + offset + (exponent >> layout.dropped)
    return as_ints(as_floats(magnitude_of(values)) + as_floats(adder)) & 0xFFFF


cdef inline i32s with_sign(BitLayout layout, i32s codes, f32s values) noexcept nogil:
    """Return the `codes` with the signs of the `values` from which they were made."""
    cdef i32s sign = (as_ints(values) >> 31) & layout.sign
    if layout.nan == layout.sign:  # The code of -0 stands for NaN in this format, so a zero gets no sign.
        sign &= is_above(codes, 0)
    return codes | sign


cdef inline i32s encoded_powers(f32s values) noexcept nogil:
    """Return the codes of the nearest powers of two, with ties up. All that lies below the least power gets code 0."""
    return ((as_ints(values) + (1 << 22)) >> 23) & 0xFF & is_above(as_ints(values), (3 << 21) - 1)


cdef inline f32s with_stand_ins(BitLayout layout, f32s values, bint saturates) noexcept nogil:
    """Replace NaN and each value that is out of range by a float that `encoded` turns into the right code.

    A value that is too large becomes the largest code if `saturates`, and otherwise infinity. If the format has no NaN,
    then NaN becomes a zero of the opposite sign, as in `ml_dtypes`.
    """
    cdef i32s top = all_ints(float_bits_for(layout, layout.largest if saturates else layout.infinity))
    cdef i32s nan = all_ints(float_bits_for(layout, layout.nan) if layout.nan else SIGN)
    cdef i32s magnitude = magnitude_of(values) if layout.sign else greater(as_ints(values), all_ints(0))
    cdef i32s sign = as_ints(values) & <int>SIGN if layout.sign else all_ints(0)
    return as_floats(choose(is_nan(values), nan, lesser(magnitude, top)) ^ sign)
