# A block of numbers, from any format that float32 holds exactly into registers, and back.

from stridekit._engine.kernels cimport numbers
from stridekit._engine.kernels.codes cimport (
    Coding,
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
    return 4 if storage == F32 else 2 if storage in (U16, I16, F16, BF16) else 1


cdef inline bint is_integer(Storage storage) noexcept nogil:
    return storage in (U8, I8, U16, I16, FEW_BITS)


cdef inline bint has_specials(Storage storage, Coding coding, const u8* source) noexcept nogil:
    """Whether a block holds a code that `load_block` gets right only if it is careful."""
    cdef u8s codes, too_large
    if storage != MINIFLOAT and storage != POWER_OF_TWO or not coding.nan:
        return False
    codes = numbers.load_byte_block(source)
    too_large = numbers.bytes_above(codes & <u8>coding.magnitude, <u8>coding.largest)
    return numbers.any_byte(too_large | numbers.bytes_equal(codes, <u8>coding.nan))


cdef inline void load_block(
    f32s* values, Storage storage, Coding coding, const u8* source, bint careful
) noexcept nogil:
    cdef Py_ssize_t part
    if storage == MINIFLOAT and HAS_F16 and coding.fits_half and not careful:
        for part in range(PARTS):
            values[part] = decoded_as_half(coding, source + part * FLOAT_LANES)
    else:
        for part in range(PARTS):
            values[part] = loaded(storage, coding, source + part * FLOAT_LANES * width_of(storage), careful)


cdef inline f32s loaded(Storage storage, Coding coding, const u8* source, bint careful) noexcept nogil:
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
        return to_floats((codes & coding.magnitude) - (codes & coding.sign))
    if storage == BOOL:
        return to_floats(lesser(codes, all_ints(1)))
    values = decoded_powers(codes) if storage == POWER_OF_TWO else decoded(coding, codes)
    return with_specials(coding, codes, values) if careful or storage == F16 else values


cdef inline void store_integers(u8* target, Storage storage, Coding coding, i32s* whole) noexcept nogil:
    """Saturating."""
    cdef Py_ssize_t part
    if storage == FEW_BITS:
        for part in range(PARTS):
            whole[part] = lesser(greater(whole[part], all_ints(-coding.sign)), all_ints(coding.magnitude))
            whole[part] &= coding.sign | coding.magnitude
    if storage == I8:
        numbers.store_i8(target, whole)
    elif storage == I16:
        numbers.store_i16(target, whole)
    elif storage == U16:
        numbers.store_u16(target, whole)
    else:
        numbers.store_u8(target, whole)


cdef inline void store_floats(
    u8* target, Storage storage, Coding coding, const f32s* values, bint is_exact
) noexcept nogil:
    """As floats or bools. What needs a stand-in must have one. What `is_exact` in bfloat16 is not rounded."""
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
            if not is_exact:
                codes[part] = encoded_bfloats(values[part])
        numbers.store_i16(target, codes)
    else:
        for part in range(PARTS):
            if storage == BOOL:
                codes[part] = lesser(numbers.size_of(values[part]), all_ints(1))
            else:
                codes[part] = encoded_powers(values[part]) if storage == POWER_OF_TWO else encoded(coding, values[part])
        if storage == F16:
            numbers.store_u16(target, codes)
        else:
            numbers.store_u8(target, codes)
