# The steps of conversions: loops over numbers that lie side by side, which the compiler turns into vector code.

ctypedef fused hub:  # Numbers are decoded to these, and encoded from them.
    i16
    i32
    i64
    f32
    f64

ctypedef fused real:
    f32
    f64

ctypedef fused small:
    u8
    u16

cdef extern from * nogil:
    u16 __builtin_bswap16(u16 value)
    u32 __builtin_bswap32(u32 value)
    u64 __builtin_bswap64(u64 value)

cdef struct Minifloat:
    int mantissa, bias
    u32 overflow  # The code for what is too large: infinity, or NaN where there is no infinity.
    u32 nan


cdef inline void swap_bytes(number[::1] target, const number[::1] source) noexcept nogil:
    for i in range(target.shape[0]):
        if number is u16:
            target[i] = __builtin_bswap16(source[i])
        elif number is u32:
            target[i] = __builtin_bswap32(source[i])
        elif number is u64:
            target[i] = __builtin_bswap64(source[i])


cdef inline void decode(hub[::1] target, const number[::1] source) noexcept nogil:
    for i in range(target.shape[0]):
        target[i] = <hub>source[i]


cdef inline void encode(number[::1] target, const hub[::1] source) noexcept nogil:
    for i in range(target.shape[0]):
        target[i] = <number>source[i]


cdef inline void test_nonzero(u8[::1] target, const number[::1] source) noexcept nogil:
    for i in range(target.shape[0]):
        target[i] = source[i] != 0


cdef inline void clamp(number[::1] target, const number[::1] source, number low, number high) noexcept nogil:
    cdef number value
    for i in range(target.shape[0]):
        value = source[i]
        value = low if value < low else value
        target[i] = high if value > high else value


cdef inline void saturate(number[::1] target, const real[::1] source, i64 low, u64 high, bint rounds) noexcept nogil:
    """Floats to integers."""
    cdef bint exact = sizeof(number) < sizeof(real)  # Whether `high` is a float.
    cdef real top = <real>high, value
    cdef real ceiling = top if exact else top * <real>(1 - (2.0 ** -24 if sizeof(real) == 4 else 2.0 ** -53))
    cdef number result
    for i in range(target.shape[0]):
        value = bounded(nearest(source[i]) if rounds else source[i], <real>low, ceiling)
        result = <number><i32>value if sizeof(number) < 4 else <number>value
        target[i] = <number>high if not exact and source[i] >= top else result


cdef inline real bounded(real value, real low, real high) noexcept nogil:
    """With NaN as 0."""
    value = value if value == value else 0
    value = value if value > low else low
    return value if value < high else high


cdef inline real nearest(real value) noexcept nogil:
    if real is f32:
        return rintf(value)
    else:
        return rint(value)


cdef inline real scaled(real value, real scale, real shift, Rule rule) noexcept nogil:
    if rule == QUANTIZE:
        value = nearest(value / scale)
        return (value if (value == value) & (scale != 0) else 0) + shift
    return (value - shift) * scale if rule == DEQUANTIZE else value * scale + shift


cdef inline void scale_to_floats(
    real[::1] target, const number[::1] source, const real[::1] scale, const real[::1] shift, Rule rule
) noexcept nogil:
    for i in range(target.shape[0]):
        target[i] = scaled(<real>source[i], scale[i], shift[i], rule)


cdef inline void scale_to_integers(
    number[::1] target, const f32[::1] source, const f32[::1] scale, const f32[::1] shift, Rule rule, f32 low, f32 high
) noexcept nogil:
    cdef f32 value
    for i in range(target.shape[0]):
        value = scaled(source[i], scale[i], shift[i], rule)
        target[i] = <number><i32>bounded(value if rule == QUANTIZE else nearest(value), low, high)


cdef inline void round_to_odd(f32[::1] target, const f64[::1] source) noexcept nogil:
    """So that rounding on to a narrower float gives what rounding once would."""
    cdef f32 near
    cdef u32 bits
    for i in range(target.shape[0]):
        near = <f32>source[i]
        bits = bits_of(near) - (fabs(near) > fabs(source[i]))
        target[i] = float_of(bits | ((near != source[i]) & (near == near)))


cdef inline void keep_53_bits(number[::1] target, const number[::1] source) noexcept nogil:
    """`round_to_odd` for 64-bit integers on their way to float64."""
    cdef u64 value, bias = 1ULL << 53 if number is i64 else 0
    for i in range(target.shape[0]):
        value = <u64>source[i]
        if value + bias >= bias + (1ULL << 53):
            value = (value | (value & 0x7FF) + 0x7FF) & ~0x7FFULL
        target[i] = <number>value


cdef inline void keep_nibbles(u8[::1] target, const u8[::1] source, u8 sign) noexcept nogil:
    """The low four bits, extended by the bit `sign`."""
    for i in range(target.shape[0]):
        target[i] = (source[i] & 15 ^ sign) - sign


cdef inline void move_nibbles(u16[::1] target, const u16[::1] source, bint packs) noexcept nogil:
    for i in range(target.shape[0]):
        target[i] = source[i] & 15 | (source[i] >> 4 & 0xF0 if packs else source[i] << 4 & 0xF00)


cdef inline void widen_bfloats(u32[::1] target, const u16[::1] source) noexcept nogil:
    for i in range(target.shape[0]):
        target[i] = <u32>source[i] << 16


cdef inline void narrow_bfloats(u16[::1] target, const u32[::1] source) noexcept nogil:
    cdef u32 bits
    for i in range(target.shape[0]):
        bits = source[i]
        bits = bits | 0x400000U if bits & 0x7FFFFFFFU > 0x7F800000U else bits + 0x7FFFU + (bits >> 16 & 1U)
        target[i] = <u16>(bits >> 16)


cdef inline void widen_minifloats(u32[::1] target, const small[::1] source, Minifloat kind) noexcept nogil:
    cdef u32 sign = 1U << 8 * sizeof(small) - 1, code, bits
    cdef f32 tiniest = float_of(128 - kind.bias - kind.mantissa << 23)
    cdef Py_ssize_t done = 0
    while small is u16 and HALVES and done + HALVES <= target.shape[0]:
        halves_to_floats(&target[done], &source[done])
        done += HALVES
    for i in range(done, target.shape[0]):
        code = source[i] & sign - 1U
        bits = code << 23 - kind.mantissa
        bits = bits | 0x7F800000U if code >= kind.overflow else bits + (<u32>(127 - kind.bias) << 23)
        bits = bits_of(<f32><i32>code * tiniest) if code < 1U << kind.mantissa else bits
        target[i] = bits | <u32>(source[i] & sign) << 32 - 8 * sizeof(small)


cdef inline void narrow_minifloats(small[::1] target, const u32[::1] source, Minifloat kind) noexcept nogil:
    cdef int dropped = 23 - kind.mantissa
    cdef u32 rebias = <u32>(127 - kind.bias) << 23, size, code
    cdef u32 adder = <u32>(128 - kind.bias + dropped) << 23  # Adding this float rounds to a subnormal's precision.
    cdef Py_ssize_t done = 0
    while small is u16 and HALVES and done + HALVES <= target.shape[0]:
        floats_to_halves(&target[done], &source[done])
        done += HALVES
    for i in range(done, target.shape[0]):
        size = source[i] & 0x7FFFFFFFU
        code = size - rebias + (1U << dropped - 1) - 1U + (size >> dropped & 1U) >> dropped
        code = bits_of(float_of(size) + float_of(adder)) - adder if size < rebias + (1U << 23) else code
        code = kind.nan if size > 0x7F800000U else min(code, kind.overflow)
        target[i] = <small>(code | source[i] >> 31 << 8 * sizeof(small) - 1)
