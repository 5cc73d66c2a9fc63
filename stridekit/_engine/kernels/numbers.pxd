# Vectors of numbers. Cython takes them for scalars, so that its operators pass through to the C compiler's.

from stridekit._engine.kernels.words cimport u8


cdef extern from "numbers.h" nogil:
    ctypedef float f32s
    ctypedef int i32s  # Also a mask, with all bits of a lane set or none.
    ctypedef unsigned char u8s  # A byte for each number of a block.

    enum:
        FLOAT_LANES, BLOCK, PARTS
    const bint HAS_F16, HAS_FUSED

    i32s load_u8(const u8* place)
    i32s load_i8(const u8* place)
    i32s load_u16(const u8* place)
    i32s load_i16(const u8* place)
    f32s load_f16(const u8* place)
    f32s load_f8(const u8* place, int places, int mask)  # As float16, from signed bytes shifted up and masked.
    f32s load_f32(const void* place)
    u8s load_byte_block(const u8* place)
    void store_byte_block(u8* place, u8s value)
    void stream_byte_block(u8* place, u8s value)  # To a multiple of BLOCK.
    void store_f16(u8* place, f32s value)
    void store_f32(void* place, f32s value)
    void store_u8(u8* place, const i32s* block)  # These four saturate.
    void store_i8(u8* place, const i32s* block)
    void store_u16(u8* place, const i32s* block)
    void store_i16(u8* place, const i32s* block)

    u8s all_bytes(int value)
    i32s all_ints(int value)
    f32s all_floats(float value)
    i32s as_ints(f32s value)  # These two keep the bits.
    f32s as_floats(i32s bits)
    f32s in_register(f32s value)
    f32s to_floats(i32s value)
    i32s truncated(f32s value)
    i32s rounded(f32s value)
    f32s nearest_whole(f32s value)
    u8s signed_bytes(const i32s* block)  # Saturating.
    f32s fused(f32s a, f32s b, f32s c)  # a * b + c, which is rounded only once if HAS_FUSED.

    i32s lesser(i32s a, i32s b)
    i32s greater(i32s a, i32s b)
    i32s greater_unsigned(i32s a, i32s b)
    i32s greater_of_pairs(i32s a, i32s b)  # Of neighbouring lanes: those of `a`, and then those of `b`.
    i32s is_above(i32s a, int b)
    i32s is_equal(i32s a, int b)
    bint any_above(i32s a, i32s b)
    u8s lesser_bytes(u8s a, u8s b)  # These two take them as signed.
    u8s greater_bytes(u8s a, u8s b)
    u8s bytes_above(u8s a, u8 b)
    u8s bytes_equal(u8s a, u8 b)
    bint any_byte(u8s mask)

cdef enum:  # Bits of a float32.
    SIGN = -0x7FFFFFFF - 1
    MAGNITUDE = 0x7FFFFFFF
    INFINITE = 0x7F800000
    QUIET_NAN = 0x7FC00000


cdef inline i32s choose(i32s mask, i32s where_set, i32s elsewhere) noexcept nogil:
    return mask & where_set | ~mask & elsewhere


cdef inline i32s size_of(f32s value) noexcept nogil:
    """The bits without the sign, which order floats by magnitude, with NaN last."""
    return as_ints(value) & <int>MAGNITUDE


cdef inline i32s is_nan(f32s value) noexcept nogil:
    return is_above(size_of(value), <int>INFINITE)


cdef inline bint any_bit(i32s bits) noexcept nogil:
    return any_above(is_equal(bits, 0), all_ints(-1))
