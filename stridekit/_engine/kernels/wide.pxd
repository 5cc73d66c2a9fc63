# The steps of conversions that are plain loops over C's types. The compiler turns them into vector code.
#
#     for each i:    target[i] = f(source[i])    and    flags |= something that is not 0 if source[i] may be a fault
#
# A loop must have no branch and no early exit, or it would not be vectorized. So it selects with conditional
# expressions, and gathers its flags with `|`. Only if a flag was raised does the caller run a second loop, such as
# `faults_between`, which finds out what happened.
#
# Each loop touches exactly the elements of its views, which must have one length. Checked builds test every index.

from libc.math cimport INFINITY, NAN, copysign, fabs, fabsf, rint, rintf, trunc, truncf

from stridekit._engine.kernels.checks cimport require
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

ctypedef fused other_real:  # A second name lets a function take two floats of different types.
    f32
    f64

ctypedef fused unsigned_or_real:  # A cast gives one of these. A signed integer would get the same bits.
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

cdef enum:
    FITTED_BITS = 51  # `try_integers` can convert integers of up to this many bits.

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


cdef inline void replace_nans(unsigned_or_real[::1] target, f32[::1] probes, u64 value) noexcept nogil:
    """Write `value` to the target wherever the probe at the same index is NaN."""
    require(probes.shape[0] == target.shape[0], "each result has one probe")
    cdef unsigned_or_real kept
    for i in range(target.shape[0]):
        kept = target[i]
        target[i] = kept if probes[i] == probes[i] else <unsigned_or_real>value


cdef inline void cast(unsigned_or_real[::1] target, number[::1] source) noexcept nogil:
    for i in range(target.shape[0]):
        target[i] = <unsigned_or_real>source[i]


cdef inline bint narrow_doubles(f32[::1] target, f64[::1] source, bint to_odd) noexcept nogil:
    """Convert float64 to float32, and return whether any result is infinite or NaN.

    With `to_odd` it first rounds to odd with 13 bits of mantissa. That is enough for a later rounding to float16, and
    it is exact in any subnormal float32 that bfloat16 can tell from 0.
    """
    cdef u64 bits
    cdef u64 rest = (1ULL << 39) - 1  # Rounding to odd drops these 39 of the mantissa's 52 bits.
    cdef u32 unusual = 0
    cdef f32 value
    for i in range(target.shape[0]):
        bits = long_bits_of(source[i])
        value = <f32>(double_of((bits | ((bits & rest) + rest)) & ~rest) if to_odd else source[i])
        target[i] = value
        unusual |= bits_of(value - value)  # The difference is NaN for infinity and NaN, and otherwise 0.
    return (unusual << 1) != 0


cdef inline bint has_signalling_nan(u64[::1] doubles) noexcept nogil:
    """Return whether any of these bit patterns of float64 is a signalling NaN."""
    cdef int signals = 0
    for i in range(doubles.shape[0]):
        # Without its sign, a signalling NaN lies strictly between infinity and the first quiet NaN.
        signals |= (doubles[i] << 1) - (0x7FFULL << 53) - 1 < (1ULL << 52) - 1
    return signals


cdef inline int widen_floats(f64[::1] target, f32[::1] source) noexcept nogil:
    """Convert float32 to float64. Return INVALID if there is a signalling NaN, as NumPy does, and otherwise 0."""
    # With the sign shifted out, signalling NaNs directly follow infinity. `nearest` is the least unsigned distance
    # above infinity, minus 1.
    cdef u32 nearest = ~0U
    for i in range(target.shape[0]):
        target[i] = source[i]
        nearest = min(nearest, <u32>((bits_of(source[i]) << 1) - 0xFF000001U))
    return INVALID if nearest < 0x7FFFFFU else 0


cdef inline int faults_between(real[::1] target, other_real[::1] source) noexcept nogil:
    """Return the faults of a finished step: OVERFLOW for a new infinity, and INVALID for a new NaN."""
    cdef int overflow = 0
    cdef int invalid = 0
    cdef real result
    cdef other_real given
    for i in range(target.shape[0]):
        result = absolute(target[i])
        given = absolute(source[i])
        overflow |= (result == INFINITY) & (given < INFINITY)
        invalid |= (result != result) & (given == given)
    return (overflow * OVERFLOW) | (invalid * INVALID)


cdef inline void test_nonzero(u8[::1] target, unsigned_or_real[::1] source) noexcept nogil:
    for i in range(target.shape[0]):
        target[i] = source[i] != 0


cdef inline void clamp(wide_integer[::1] target, wide_integer[::1] source, i64 low, u64 high) noexcept nogil:
    """Clamp integers to the range from `low` to `high`, which may be wider than the range of their type."""
    require(low <= 0, "the range of an integer holds 0")
    cdef bint is_signed = wide_integer is i32 or wide_integer is i64
    cdef u64 top = ~0ULL >> (64 - 8 * sizeof(wide_integer) + is_signed)  # The type holds no higher value.
    cdef wide_integer least = max(low, <i64>~top) if is_signed else 0
    cdef wide_integer most = min(high, top)
    cdef wide_integer value
    for i in range(target.shape[0]):
        value = source[i]
        value = least if value < least else value
        target[i] = most if value > most else value


cdef inline bint saturate(number[::1] target, real[::1] source, i64 low, u64 high, bint rounds) noexcept nogil:
    """Convert floats to integers from `low` to `high`, with NaN as 0. Return whether any was NaN or out of range."""
    cdef bint is_exact = sizeof(number) < sizeof(real)  # This is true if the float type holds `high` exactly.
    cdef real bottom = <real>low
    cdef real top = <real>high
    cdef real value, bounded
    # If `high` was rounded up, the cast of `top` would overflow, so values are clamped to the float just below it.
    cdef real ceiling = top if is_exact else top * <real>(1 - (2.0 ** -24 if sizeof(real) == 4 else 2.0 ** -53))
    # The flags have the width of the floats, so that the vector loop need not widen or narrow them.
    cdef u32 outside = 0
    cdef u64 long_outside = 0
    cdef number result
    for i in range(target.shape[0]):
        value = to_whole(source[i], rounds)
        bounded = value if value == value else 0
        bounded = bounded if bounded > bottom else bottom
        bounded = bounded if bounded < ceiling else ceiling
        if real is f32:
            outside |= bits_of(bounded - value)
        else:
            long_outside |= long_bits_of(bounded - value)
        result = <number><i32>bounded if sizeof(number) < 4 else <number>bounded
        target[i] = <number>high if not is_exact and value >= top else result
    return (outside << 1) or (long_outside << 1)  # `<< 1` drops the sign bit, so a difference of -0 counts as 0.


cdef inline bint try_integers(
    number[::1] target, real[::1] source, int bits, bint is_signed, bint rounds
) noexcept nogil:
    """Convert without clamping, which is quicker than `saturate`. Return False if any integer does not fit `bits`."""
    require(0 < bits <= FITTED_BITS, "an addition can leave the integers in a float64's mantissa")
    cdef f64 adder = 1.5 * 2.0 ** 52  # Adding this to a whole float leaves its integer in the low bits of the sum.
    cdef u64 result
    cdef u64 used_bits = 0
    cdef u64 half = <u64>is_signed << (bits - 1)  # Adding this moves a signed range to begin at 0.
    for i in range(target.shape[0]):
        result = long_bits_of(<f64>to_whole(source[i], rounds) + adder) - long_bits_of(adder)
        target[i] = <number>result
        used_bits |= result + half
    return (used_bits >> bits) == 0


cdef inline bint try_int32(i32[::1] target, f32[::1] source, bint rounds) noexcept nogil:
    """Convert to int32 without clamping. Return False if any value is NaN, or has a magnitude of 2 ** 31 or more."""
    cdef u32 magnitude
    cdef u32 largest = 0
    cdef u32 limit = bits_of(2.0 ** 31)
    for i in range(target.shape[0]):
        magnitude = bits_of(source[i]) & 0x7FFFFFFFU
        largest = max(largest, magnitude)
        # The mask turns a value that is too large into 0, since C leaves its cast undefined.
        target[i] = <i32>to_whole(float_of(bits_of(source[i]) & -<u32>(<i32>magnitude < <i32>limit)), rounds)
    return largest < limit


cdef inline int faults_of_saturating(real[::1] source, Py_ssize_t width, u64 high, bint rounds) noexcept nogil:
    """Return the faults of floats that `saturate` has found out of range. They always include SATURATED.

    NaN is INVALID. For a cast, so is a value that NumPy calls invalid: one that does not fit the integer of at least
    32 bits through which NumPy casts.
    """
    cdef real half = 2.0 ** 63 if width == 8 else 2.0 ** 31
    cdef real value
    cdef real below = -INFINITY if rounds else -half
    cdef real above = NAN if rounds else max(half, <real>high + 1)  # No value compares as at or above NaN.
    cdef int invalid = 0
    for i in range(source.shape[0]):
        value = to_whole(source[i], False)
        invalid |= (value != value) | (value < below) | (value >= above)
    return (invalid * INVALID) | SATURATED


cdef inline real to_whole(real value, bint rounds) noexcept nogil:
    """Return the nearest whole number if `rounds`, and otherwise drop the fraction."""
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
    """Apply a formula, and return whether there may have been a fault.

    Factors that vary have one entry for each number, and the others have only one. DIVIDE_AND_SHIFT is for an integer
    target here: it rounds the quotient, and takes it as 0 for NaN or a scale of 0.
    """
    cdef f64 scale = scales[0]
    cdef f64 shift = shifts[0]
    cdef f64 value
    cdef u64 unusual = 0
    for i in range(target.shape[0]):
        if scales_vary:
            scale = scales[i]
        if shifts_vary:
            shift = shifts[i]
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
    """Compute x / scale + shift for the rule ENCODE, and return whether the source has a NaN.

    For a float target, `largest` is the magnitude to which results are clamped, and NaN stays. For an integer target,
    `largest` is 0, and NaN gives the shift alone. A scale of 0 gives the shift alone for either target.
    """
    cdef f64 scale, shift, value
    cdef bint has_nan = False
    for i in range(target.shape[0]):
        scale = scales[i * scales_vary]  # The index stays 0 if one scale serves all, which needs no branch.
        shift = shifts[i * shifts_vary]
        value = source[i]
        has_nan |= value != value
        if value == value or not largest:
            value = value / scale if value == value and scale != 0 else -0.0
            value = (rint(value) if not largest and shift == rint(shift) else value) + shift
        target[i] = copysign(largest, value) if largest and fabs(value) > largest else value
    return has_nan


cdef inline void confine(
    unsigned_or_real[::1] target, unsigned_or_real[::1] source, u64 bounds, u32 sign
) noexcept nogil:
    """Clamp integer codes to the `bounds` of a recipe. `sign` is the mask of their sign bit, or 0."""
    cdef unsigned_or_real flip = sign  # Flipping the sign bit lets an unsigned comparison order signed codes.
    cdef unsigned_or_real low = <u32>bounds ^ sign
    cdef unsigned_or_real high = <u32>(bounds >> 32) ^ sign
    cdef unsigned_or_real value
    if unsigned_or_real is u8 or unsigned_or_real is u16 or unsigned_or_real is u32:
        for i in range(target.shape[0]):
            value = source[i] ^ flip
            value = value if value > low else low
            target[i] = (value if value < high else high) ^ flip


cdef inline void confine_floats(
    u8[::1] target, u8[::1] source, u64 bounds, u8 sign, u8 largest, u8 nan
) noexcept nogil:
    """Clamp one-byte floats to the `bounds` of a recipe, which lie on either side of 0. Infinity and NaN stay."""
    cdef u8 low = <u8>bounds
    cdef u8 high = <u8>(bounds >> 32)
    cdef u8 mask = sign - 1
    cdef u8 code, bound
    for i in range(target.shape[0]):
        code = source[i]
        bound = low if code > mask else high
        target[i] = bound if ((code & mask) >= (bound & mask)) & ((code & mask) <= largest) & (code != nan) else code


cdef inline void keep_53_bits(u64[::1] target, u64[::1] source, bint is_signed) noexcept nogil:
    """Round to odd each integer that may need over 53 bits: clear its low 11 bits, and set bit 11 if any was set."""
    cdef u64 value
    cdef u64 bias = <u64>is_signed << 53  # With this added, one comparison finds large values of either sign.
    for i in range(target.shape[0]):
        value = source[i]
        if value + bias >= bias + (1ULL << 53):
            value = (value | ((value & 0x7FF) + 0x7FF)) & ~0x7FFULL
        target[i] = value


cdef inline void keep_bits(u8[::1] target, u8[::1] source, int bits, bint extends_sign) noexcept nogil:
    """Keep the low `bits` of each byte. Fill the other bits with the sign if `extends_sign`, and otherwise with 0."""
    require(0 < bits < 8, "the integers take a part of a byte")
    cdef u8 mask = (1 << bits) - 1
    cdef u8 sign = extends_sign << (bits - 1)
    for i in range(target.shape[0]):
        target[i] = ((source[i] & mask) ^ sign) - sign


cdef inline void move_nibbles(u16[::1] target, u16[::1] source, bint packs) noexcept nogil:
    """Pack the low nibbles of each u16's two bytes into its low byte if `packs`, or else do the reverse."""
    for i in range(target.shape[0]):
        target[i] = (source[i] & 0xF) | ((source[i] >> 4) & 0xF0 if packs else (source[i] << 4) & 0xF00)
