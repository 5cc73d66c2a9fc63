# Loads and stores of one block of BLOCK numbers, in any format that float32 holds exactly.
#
#     memory --load_block--> PARTS vectors of float32 --store_floats--> memory
#                            PARTS vectors of int32 --store_integers--> memory
#
# Each function touches exactly the block's bytes, at any alignment. Callers mostly pass a constant `storage`, so the
# compiler keeps only that storage's branch.

from stridekit._engine.kernels cimport numbers
from stridekit._engine.kernels.codes cimport (
    BitLayout,
    decoded,
    decoded_as_half,
    decoded_powers,
    encoded,
    encoded_bfloats,
    encoded_powers,
    with_specials,
)
from stridekit._engine.kernels.numbers cimport (
    FLOAT_LANES,
    HAS_F16,
    PARTS,
    all_ints,
    as_floats,
    as_ints,
    f32s,
    greater,
    i32s,
    lesser,
    to_floats,
    u8s,
)
from stridekit._engine.kernels.words cimport u8
from stridekit._engine.plan.formats cimport (
    BF16,
    BOOL,
    F16,
    F32,
    FEW_BITS,
    I8,
    I16,
    MINIFLOAT,
    POWER_OF_TWO,
    U8,
    U16,
    Storage,
)


cdef inline Py_ssize_t width_of(Storage storage) noexcept nogil:
    """Return the bytes that one number takes. The storage must be one that float32 holds exactly."""
    return 4 if storage == F32 else 2 if storage in (U16, I16, F16, BF16) else 1


cdef inline bint is_integer(Storage storage) noexcept nogil:
    """Return whether a storage is one of the integers that float32 holds exactly."""
    return storage in (U8, I8, U16, I16, FEW_BITS)


cdef inline bint has_specials(Storage storage, BitLayout layout, const u8* source) noexcept nogil:
    """Return whether a block of one-byte floats holds a code for infinity or NaN."""
    cdef u8s codes, too_large
    if (storage != MINIFLOAT and storage != POWER_OF_TWO) or not layout.nan:
        return False
    codes = numbers.load_byte_block(source)
    too_large = numbers.bytes_above(codes & <u8>layout.magnitude, <u8>layout.largest)
    return numbers.any_byte(too_large | numbers.bytes_equal(codes, <u8>layout.nan))


cdef inline void load_block(
    f32s* values, Storage storage, BitLayout layout, const u8* source, bint takes_specials
) noexcept nogil:
    """Load a block as float32. A one-byte infinity or NaN comes out right only if `takes_specials`."""
    cdef Py_ssize_t part
    if storage == MINIFLOAT and HAS_F16 and layout.fits_half and not takes_specials:
        for part in range(PARTS):
            values[part] = decoded_as_half(layout, source + part * FLOAT_LANES)
    else:
        for part in range(PARTS):
            values[part] = load_vector(storage, layout, source + part * FLOAT_LANES * width_of(storage), takes_specials)


cdef inline f32s load_vector(Storage storage, BitLayout layout, const u8* source, bint takes_specials) noexcept nogil:
    """Load FLOAT_LANES numbers as float32. A one-byte infinity or NaN comes out right only if `takes_specials`."""
    cdef i32s codes
    cdef f32s values
    if storage == F32:
        return numbers.in_register(numbers.load_f32(source))
    if storage == F16 and HAS_F16:
        return numbers.load_f16(source)
    if storage == I8:
        return to_floats(numbers.load_i8(source))
    if storage == I16:
        return to_floats(numbers.load_i16(source))
    codes = numbers.load_u16(source) if width_of(storage) == 2 else numbers.load_u8(source)
    if storage == U8 or storage == U16:
        return to_floats(codes)
    if storage == BF16:
        return as_floats(codes << 16)
    if storage == FEW_BITS:
        return to_floats((codes & layout.magnitude) - (codes & layout.sign))
    if storage == BOOL:
        return to_floats(lesser(codes, all_ints(1)))
    values = decoded_powers(codes) if storage == POWER_OF_TWO else decoded(layout, codes)
    return with_specials(layout, codes, values) if takes_specials or storage == F16 else values


cdef inline void store_integers(u8* target, Storage storage, BitLayout layout, i32s* integers) noexcept nogil:
    """Clamp a block of integers to the range of the format, and store it. This may change `integers`."""
    cdef Py_ssize_t part
    if storage == FEW_BITS:
        for part in range(PARTS):
            integers[part] = lesser(greater(integers[part], all_ints(-layout.sign)), all_ints(layout.magnitude))
            integers[part] &= layout.sign | layout.magnitude
    if storage == I8:
        numbers.store_i8(target, integers)
    elif storage == I16:
        numbers.store_i16(target, integers)
    elif storage == U16:
        numbers.store_u16(target, integers)
    else:
        numbers.store_u8(target, integers)


cdef inline void store_floats(
    u8* target, Storage storage, BitLayout layout, const f32s* values, bint fits_bfloat16
) noexcept nogil:
    """Store a block as floats or bools. Out-of-range values must first go through `with_stand_ins`.

    If `fits_bfloat16`, the caller knows that bfloat16 holds each value exactly, which saves the rounding.
    """
    cdef i32s codes[PARTS]
    cdef Py_ssize_t part
    if storage == F32:
        for part in range(PARTS):
            numbers.store_f32(target + 4 * part * FLOAT_LANES, values[part])
    elif storage == F16 and HAS_F16:
        for part in range(PARTS):
            numbers.store_f16(target + 2 * part * FLOAT_LANES, values[part])
    elif storage == BF16:
        for part in range(PARTS):
            codes[part] = as_ints(values[part]) >> 16
            if not fits_bfloat16:
                codes[part] = encoded_bfloats(values[part])
        numbers.store_i16(target, codes)
    else:
        for part in range(PARTS):
            if storage == BOOL:
                codes[part] = lesser(numbers.magnitude_of(values[part]), all_ints(1))
            elif storage == POWER_OF_TWO:
                codes[part] = encoded_powers(values[part])
            else:
                codes[part] = encoded(layout, values[part])
        if storage == F16:
            numbers.store_u16(target, codes)
        else:
            numbers.store_u8(target, codes)
