# Between float32 and the codes of a narrower float, for any row of the table of formats.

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
    size_of,
)
from stridekit._engine.kernels.words cimport float_of, u8
from stridekit._engine.plan.formats cimport Format


cdef struct Coding:
    int dropped  # The bits of float32's mantissa that the format lacks.
    int rebias  # What turns its exponent into float32's, in that place.
    int sign, magnitude  # Masks.
    int largest, infinity, nan
    bint fits_half  # Whether it is a byte with a sign, and its exponent is a number's in float16 too.


cdef inline Coding coding_of(const Format* format) noexcept nogil:
    cdef int magnitude = <int>(~0U >> 32 - format.bits >> format.is_signed)
    return Coding(
        23 - format.mantissa, 127 - format.bias << 23, (magnitude + 1) * format.is_signed, magnitude,
        format.largest, format.infinity, format.nan, magnitude == 0x7F and format.largest >> format.mantissa < 31,
    )


cdef inline int bits_for(Coding coding, int code) noexcept nogil:
    """The float32 that `encoded` turns into a code, be that a number's or not."""
    return (code << coding.dropped) + coding.rebias


cdef inline int last_to_fit(Coding coding) noexcept nogil:
    """The largest float32 that is nearer to the format's largest value than to the one that would follow it."""
    return bits_for(coding, coding.largest) + ((1 << coding.dropped) - 1 >> 1)


cdef inline f32s decoded(Coding coding, i32s codes) noexcept nogil:
    """Right for numbers. Any bit above the magnitude counts as the sign, as in `ml_dtypes`."""
    cdef f32s normal = as_floats(((codes & coding.magnitude) << coding.dropped) + coding.rebias)
    cdef f32s subnormal = normal + normal - all_floats(float_of(coding.rebias + (1 << 23)))
    return as_floats(lesser(as_ints(normal), as_ints(subnormal)) | coding.magnitude - codes & <int>SIGN)


cdef inline f32s decoded_as_half(Coding coding, const u8* source) noexcept nogil:
    """The same in half the time, if the format `fits_half`."""
    cdef int places = coding.dropped - 13
    return load_f8(source, places, 0x8000 | 0x7F << places) * all_floats(float_of(coding.rebias + (15 << 23)))


cdef inline f32s with_specials(Coding coding, i32s codes, f32s values) noexcept nogil:
    """Puts infinity and NaN in what `decoded` gave."""
    cdef i32s size = codes & coding.magnitude, sign = as_ints(values) & <int>SIGN
    cdef i32s is_special = is_above(size, coding.largest) | is_equal(codes, coding.nan or -1)
    cdef i32s special = choose(is_equal(size, coding.infinity or -1), all_ints(INFINITE), all_ints(QUIET_NAN))
    return as_floats(choose(is_special, sign | special, as_ints(values)))


cdef inline f32s decoded_powers(i32s codes) noexcept nogil:
    return as_floats(greater(codes << 23, all_ints(1 << 22)))


cdef inline i32s encoded_bfloats(f32s values) noexcept nogil:
    """With the sign extended."""
    return as_ints(values) + 0x7FFF + (as_ints(values) >> 16 & 1) >> 16


cdef inline i32s encoded(Coding coding, f32s values) noexcept nogil:
    """Right for values that fit, and for those of `with_stand_ins`."""
    return with_sign(coding, encoded_size(coding, values), values)


cdef inline i32s encoded_size(Coding coding, f32s values) noexcept nogil:
    """It adds a float whose last place is the format's at that size, and whose low bits count the codes below that
    exponent. The addition rounds, and leaves the code in those bits."""
    cdef int least_normal = coding.rebias + (1 << 23)
    cdef int offset = (coding.dropped << 23) - (least_normal >> coding.dropped)
    cdef i32s exponent = greater(as_ints(values) & <int>INFINITE, all_ints(least_normal))
    cdef i32s adder = exponent + offset + (exponent >> coding.dropped)
    return as_ints(as_floats(size_of(values)) + as_floats(adder)) & 0xFFFF


cdef inline i32s with_sign(Coding coding, i32s codes, f32s values) noexcept nogil:
    cdef i32s sign = as_ints(values) >> 31 & coding.sign
    if coding.nan == coding.sign:  # In the place of a negative zero.
        sign &= is_above(codes, 0)
    return codes | sign


cdef inline i32s encoded_powers(f32s values) noexcept nogil:
    """Ties go up. The least power is a subnormal float32, and stands for all below it."""
    return as_ints(values) + (1 << 22) >> 23 & 0xFF & is_above(as_ints(values), (3 << 21) - 1)


cdef inline f32s with_stand_ins(Coding coding, f32s values, bint saturates) noexcept nogil:
    """Replaces NaN and what does not fit. With no code for NaN, it is a zero of the other sign, as in `ml_dtypes`."""
    cdef i32s top = all_ints(bits_for(coding, coding.largest if saturates else coding.infinity))
    cdef i32s nan = all_ints(bits_for(coding, coding.nan) if coding.nan else SIGN)
    cdef i32s size = size_of(values) if coding.sign else greater(as_ints(values), all_ints(0))
    cdef i32s sign = as_ints(values) & <int>SIGN if coding.sign else all_ints(0)
    return as_floats(choose(is_nan(values), nan, lesser(size, top)) ^ sign)
