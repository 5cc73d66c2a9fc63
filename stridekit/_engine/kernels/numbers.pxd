# Vectors of numbers, and the operations that the converting kernels use on them. numbers.h defines the operations for
# each instruction set. Cython takes the vectors for scalars, so its operators pass through to the C compiler's.
#
# A kernel works on one block of BLOCK numbers at a time. As float32 a block takes PARTS vectors, and as bytes only one:
#
#     f32s values[PARTS]   [f f f f f f f f] [f f f f f f f f] [f f f f f f f f] [f f f f f f f f]     (with AVX2)
#     u8s codes            [b b b b b b b b   b b b b b b b b   b b b b b b b b   b b b b b b b b]
#
# A comparison returns a mask, in which each lane has either all of its bits set or none.

from stridekit._engine.kernels.words cimport u8


cdef extern from "numbers.h" nogil:
    ctypedef float f32s  # This vector holds FLOAT_LANES floats.
    ctypedef int i32s  # This vector holds FLOAT_LANES integers, or a mask.
    ctypedef unsigned char u8s  # This vector holds a byte for each number of a block.

    enum:
        FLOAT_LANES, BLOCK, PARTS
    const bint HAS_F16  # This is true if the CPU converts float16. If not, the float16 loads and stores are dummies.
    const bint HAS_FUSED  # This is true if the CPU has a fused multiply-add.

    # These loads read FLOAT_LANES numbers from any address, and widen each to 32 bits.
    i32s load_u8(const u8* place)
    i32s load_i8(const u8* place)
    i32s load_u16(const u8* place)
    i32s load_i16(const u8* place)
    f32s load_f16(const u8* place)
    f32s load_f32(const void* place)
    # This load sign-extends bytes to 16 bits, shifts them left by `places`, masks them, and reads them as float16.
    f32s load_f8(const u8* place, int places, int mask)

    # These stores write FLOAT_LANES floats to any address.
    void store_f16(u8* place, f32s value)
    void store_f32(void* place, f32s value)

    # These stores write a whole block, and clamp each integer to the range of its new type.
    void store_u8(u8* place, const i32s* block)
    void store_i8(u8* place, const i32s* block)
    void store_u16(u8* place, const i32s* block)
    void store_i16(u8* place, const i32s* block)

    # These functions move BLOCK bytes. `stream_byte_block` is a non-temporal store, and must be aligned to BLOCK.
    u8s load_byte_block(const u8* place)
    void store_byte_block(u8* place, u8s value)
    void stream_byte_block(u8* place, u8s value)

    # These functions put one value in every lane.
    u8s all_bytes(int value)
    i32s all_ints(int value)
    f32s all_floats(float value)

    # These functions change the type of a vector, and keep its bits.
    i32s as_ints(f32s value)
    f32s as_floats(i32s bits)

    # These functions convert values. To round is to take the nearest integer, with ties to even.
    f32s to_floats(i32s value)
    i32s truncated(f32s value)
    i32s rounded(f32s value)
    f32s nearest_whole(f32s value)
    u8s signed_bytes(const i32s* block)  # Each integer of a whole block is clamped to the range of int8.

    f32s in_register(f32s value)  # The compiler must keep the value in a register, and cannot load it again.
    f32s fused(f32s a, f32s b, f32s c)  # The result is a * b + c, which is rounded only once if HAS_FUSED.

    # These functions compare lane by lane, and take the lanes as signed unless their name says otherwise.
    i32s lesser(i32s a, i32s b)
    i32s greater(i32s a, i32s b)
    i32s greater_unsigned(i32s a, i32s b)
    i32s is_above(i32s a, int b)
    i32s is_equal(i32s a, int b)
    bint any_above(i32s a, i32s b)
    u8s lesser_bytes(u8s a, u8s b)
    u8s greater_bytes(u8s a, u8s b)

    # The result holds the greater of each two neighbouring lanes, first for those of `a` and then for those of `b`.
    i32s greater_of_pairs(i32s a, i32s b)

    # These functions make and test masks of bytes. They take the bytes as unsigned.
    u8s bytes_above(u8s a, u8 b)
    u8s bytes_equal(u8s a, u8 b)
    bint any_byte(u8s mask)

cdef extern from * nogil:
    void __builtin_prefetch(const void* place, int for_writing, int nearness)

cdef enum:  # These are bit patterns of float32, which has a sign, 8 bits of exponent and 23 bits of mantissa.
    SIGN = -0x7FFFFFFF - 1
    MAGNITUDE = 0x7FFFFFFF  # This mask covers all bits but the sign.
    INFINITE = 0x7F800000  # The bits of infinity are also the mask of the exponent.
    QUIET_NAN = 0x7FC00000
    LEAST_NORMAL = 0x00800000
    TWO_TO_THE_MINUS_23 = 0x34000000
    ONE = 0x3F800000
    TWO_TO_THE_23 = 0x4B000000
    TWO_TO_THE_31 = 0x4F000000
    TWO_TO_THE_125 = 0x7E000000


cdef inline void prefetch_line(const void* place) noexcept nogil:
    """Ask for a cache line to be read into the nearest cache. The address need not be valid."""
    __builtin_prefetch(place, 0, 3)


cdef inline i32s choose(i32s mask, i32s where_set, i32s elsewhere) noexcept nogil:
    return mask & where_set | ~mask & elsewhere


cdef inline i32s magnitude_of(f32s value) noexcept nogil:
    """Return the bits without the sign. As integers they order floats by magnitude, with NaN last."""
    return as_ints(value) & <int>MAGNITUDE


cdef inline i32s is_nan(f32s value) noexcept nogil:
    return is_above(magnitude_of(value), <int>INFINITE)


cdef inline bint any_bit(i32s bits) noexcept nogil:
    """Return whether any bit of a vector is set."""
    return any_above(is_equal(bits, 0), all_ints(-1))
