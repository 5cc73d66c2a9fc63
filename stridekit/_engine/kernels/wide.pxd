# The steps of conversions that are plain loops over C's types, which the compiler turns into vector code.

from libc.math cimport INFINITY, NAN, copysign, fabs, fabsf, rint, rintf, trunc, truncf

from stridekit._engine.kernels.words cimport (
    bits_of,
    double_of,
    f32,
    f64,
    float_of,
    i32,
    i64,
    long_bits_of,
    number,
    u8,
    u16,
    u32,
    u64,
)
from stridekit._engine.plan.steps cimport DIVIDE_AND_SHIFT, INVALID, OVERFLOW, SATURATED, SHIFT_AND_SCALE, Formula


ctypedef fused real:
    f32
    f64

ctypedef fused other_real:
    f32
    f64

ctypedef fused unsigned_or_real:  # What a cast gives. The sign of an integer makes no difference to its bits.
    u8
    u16
    u32
    u64
    f32
    f64

ctypedef fused wide_integer:
    u32
    i32
    u64
    i64

cdef extern from * nogil:
    u16 __builtin_bswap16(u16 value)
    u32 __builtin_bswap32(u32 value)
    u64 __builtin_bswap64(u64 value)


cdef inline void swap_bytes(unsigned_or_real[::1] target, unsigned_or_real[::1] source) noexcept nogil:
    for i in range(target.shape[0]):
        if unsigned_or_real is u16:
            target[i] = __builtin_bswap16(source[i])
        elif unsigned_or_real is u32:
            target[i] = __builtin_bswap32(source[i])
        elif unsigned_or_real is u64:
            target[i] = __builtin_bswap64(source[i])


cdef inline void replace_nans(unsigned_or_real[::1] target, f32[::1] numbers, u64 value) noexcept nogil:
    cdef unsigned_or_real kept
    for i in range(target.shape[0]):
        kept = target[i]
        target[i] = kept if numbers[i] == numbers[i] else <unsigned_or_real>value


cdef inline void cast(unsigned_or_real[::1] target, number[::1] source) noexcept nogil:
    for i in range(target.shape[0]):
        target[i] = <unsigned_or_real>source[i]


cdef inline bint narrow_doubles(f32[::1] target, f64[::1] source, bint to_odd) noexcept nogil:
    """Returns whether any result is not finite.

    To odd, it keeps 13 bits: enough for float16, and exact in any subnormal float32 that bfloat16 can tell from 0.
    """
    cdef u64 bits, rest = (1ULL << 39) - 1
    cdef u32 unusual = 0
    cdef f32 value
    for i in range(target.shape[0]):
        bits = long_bits_of(source[i])
        target[i] = value = <f32>(double_of((bits | (bits & rest) + rest) & ~rest) if to_odd else source[i])
        unusual |= bits_of(value - value)
    return unusual << 1 != 0


cdef inline bint has_signals(u64[::1] doubles) noexcept nogil:
    cdef int signals = 0
    for i in range(doubles.shape[0]):
        signals |= (doubles[i] << 1) - (0x7FFULL << 53) - 1 < (1ULL << 52) - 1
    return signals


cdef inline int widen_floats(f64[::1] target, f32[::1] source) noexcept nogil:
    """A signalling NaN is invalid, as in NumPy."""
    cdef u32 nearest = ~0U
    for i in range(target.shape[0]):
        target[i] = source[i]
        nearest = min(nearest, <u32>((bits_of(source[i]) << 1) - 0xFF000001U))
    return INVALID if nearest < 0x7FFFFFU else 0


cdef inline int faults_between(real[::1] target, other_real[::1] source) noexcept nogil:
    cdef int overflow = 0, invalid = 0
    cdef real result
    cdef other_real given
    for i in range(target.shape[0]):
        result, given = absolute(target[i]), absolute(source[i])
        overflow |= (result == INFINITY) & (given < INFINITY)
        invalid |= (result != result) & (given == given)
    return overflow * OVERFLOW | invalid * INVALID


cdef inline void test_nonzero(u8[::1] target, unsigned_or_real[::1] source) noexcept nogil:
    for i in range(target.shape[0]):
        target[i] = source[i] != 0


cdef inline void clamp(wide_integer[::1] target, wide_integer[::1] source, i64 low, u64 high) noexcept nogil:
    cdef bint is_signed = wide_integer is i32 or wide_integer is i64
    cdef u64 top = ~0ULL >> 64 - 8 * sizeof(wide_integer) + is_signed
    cdef wide_integer least = max(low, <i64>~top) if is_signed else 0, most = min(high, top), value
    for i in range(target.shape[0]):
        value = source[i]
        value = least if value < least else value
        target[i] = most if value > most else value


cdef inline bint saturate(number[::1] target, real[::1] source, i64 low, u64 high, bint rounds) noexcept nogil:
    """Floats to integers, with NaN as 0. Returns whether any was outside the range."""
    cdef bint exact = sizeof(number) < sizeof(real)  # Whether `high` is a float.
    cdef real bottom = <real>low, top = <real>high, value, bounded
    cdef real ceiling = top if exact else top * <real>(1 - (2.0 ** -24 if sizeof(real) == 4 else 2.0 ** -53))
    cdef u32 outside = 0
    cdef u64 long_outside = 0
    cdef number result
    for i in range(target.shape[0]):
        value = whole(source[i], rounds)
        bounded = value if value == value else 0
        bounded = bounded if bounded > bottom else bottom
        bounded = bounded if bounded < ceiling else ceiling
        if real is f32:
            outside |= bits_of(bounded - value)
        else:
            long_outside |= long_bits_of(bounded - value)
        result = <number><i32>bounded if sizeof(number) < 4 else <number>bounded
        target[i] = <number>high if not exact and value >= top else result
    return outside << 1 or long_outside << 1


cdef inline bint fit_integers(
    number[::1] target, real[::1] source, int bits, bint is_signed, bint rounds
) noexcept nogil:
    """Quicker than `saturate`, but returns False unless all fit `bits`, which are 51 at most."""
    cdef f64 adder = 1.5 * 2.0 ** 52  # Adding this leaves an integer in the low bits.
    cdef u64 result, seen = 0, half = <u64>is_signed << bits - 1
    for i in range(target.shape[0]):
        result = long_bits_of(<f64>whole(source[i], rounds) + adder) - long_bits_of(adder)
        target[i] = <number>result
        seen |= result + half
    return seen >> bits == 0


cdef inline bint fit_int32(i32[::1] target, f32[::1] source, bint rounds) noexcept nogil:
    """The same, with no need of float64."""
    cdef u32 size, largest = 0, limit = bits_of(2.0 ** 31)
    for i in range(target.shape[0]):
        size = bits_of(source[i]) & 0x7FFFFFFFU
        largest = max(largest, size)
        target[i] = <i32>whole(float_of(bits_of(source[i]) & -<u32>(<i32>size < <i32>limit)), rounds)
    return largest < limit


cdef inline int faults_of_saturating(real[::1] source, Py_ssize_t width, u64 high, bint rounds) noexcept nogil:
    """A cast calls invalid what NumPy does, which goes by way of an integer of 32 bits at least."""
    cdef real half = 2.0 ** 63 if width == 8 else 2.0 ** 31, value
    cdef real below = -INFINITY if rounds else -half, above = NAN if rounds else max(half, <real>high + 1)
    cdef int invalid = 0
    for i in range(source.shape[0]):
        value = whole(source[i], False)
        invalid |= (value != value) | (value < below) | (value >= above)
    return invalid * INVALID | SATURATED


cdef inline real whole(real value, bint rounds) noexcept nogil:
    if real is f32:
        return rintf(value) if rounds else truncf(value)
    else:
        return rint(value) if rounds else trunc(value)


cdef inline real absolute(real value) noexcept nogil:
    if real is f32:
        return fabsf(value)
    else:
        return fabs(value)


cdef inline bint scale_doubles(
    f64[::1] target, f64[::1] source, f64* scales, bint scales_vary, f64* shifts, bint shifts_vary, Formula formula
) noexcept nogil:
    """Returns whether it met what may be a fault. Quantizing is to integers."""
    cdef f64 scale = scales[0], shift = shifts[0], value
    cdef u64 unusual = 0
    for i in range(target.shape[0]):
        scale, shift = scales[i] if scales_vary else scale, shifts[i] if shifts_vary else shift
        if formula == DIVIDE_AND_SHIFT:
            value = rint(source[i] / scale)
            value = (value if (value == value) & (scale != 0) else 0) + shift
            unusual |= <u64>(source[i] != source[i])
        else:
            value = (source[i] - shift) * scale if formula == SHIFT_AND_SCALE else source[i] * scale + shift
            unusual |= long_bits_of(value - value) << 1
        target[i] = value
    return unusual != 0


cdef inline bint encode_doubles(
    f64[::1] target, f64[::1] source, f64* scales, bint scales_vary, f64* shifts, bint shifts_vary, f64 largest
) noexcept nogil:
    """To floats of size `largest` at most, or if that is 0 to integers. Returns whether it met NaN."""
    cdef f64 scale, shift, value
    cdef bint has_nan = False
    for i in range(target.shape[0]):
        scale, shift, value = scales[i * scales_vary], shifts[i * shifts_vary], source[i]
        has_nan |= value != value
        if value == value or not largest:
            value = value / scale if value == value and scale != 0 else -0.0
            value = (rint(value) if not largest and shift == rint(shift) else value) + shift
        target[i] = copysign(largest, value) if largest and fabs(value) > largest else value
    return has_nan


cdef inline void confine(
    unsigned_or_real[::1] target, unsigned_or_real[::1] source, u64 bounds, u32 sign
) noexcept nogil:
    """Integers, between the two in `bounds`. With the sign flipped they are in order."""
    cdef unsigned_or_real flip = sign, low = <u32>bounds ^ sign, high = <u32>(bounds >> 32) ^ sign, value
    if unsigned_or_real is u8 or unsigned_or_real is u16 or unsigned_or_real is u32:
        for i in range(target.shape[0]):
            value = source[i] ^ flip
            value = value if value > low else low
            target[i] = (value if value < high else high) ^ flip


cdef inline void confine_floats(
    u8[::1] target, u8[::1] source, u64 bounds, u8 sign, u8 largest, u8 nan
) noexcept nogil:
    """The bounds lie on either side of 0. NaN stays."""
    cdef u8 low = <u8>bounds, high = <u8>(bounds >> 32), mask = sign - 1, code, bound
    for i in range(target.shape[0]):
        code = source[i]
        bound = low if code > mask else high
        target[i] = bound if ((code & mask) >= (bound & mask)) & ((code & mask) <= largest) & (code != nan) else code


cdef inline void keep_53_bits(u64[::1] target, u64[::1] source, bint is_signed) noexcept nogil:
    cdef u64 value, bias = <u64>is_signed << 53
    for i in range(target.shape[0]):
        value = source[i]
        if value + bias >= bias + (1ULL << 53):
            value = (value | (value & 0x7FF) + 0x7FF) & ~0x7FFULL
        target[i] = value


cdef inline void keep_bits(u8[::1] target, u8[::1] source, int bits, bint extends_sign) noexcept nogil:
    cdef u8 mask = (1 << bits) - 1, sign = extends_sign << bits - 1
    for i in range(target.shape[0]):
        target[i] = (source[i] & mask ^ sign) - sign


cdef inline void move_nibbles(u16[::1] target, u16[::1] source, bint packs) noexcept nogil:
    for i in range(target.shape[0]):
        target[i] = source[i] & 15 | (source[i] >> 4 & 0xF0 if packs else source[i] << 4 & 0xF00)
