# Codes of one byte for blocks whose scales have just been found, with no shift. Every value is known to be finite and
# near the range of the codes, so these loops are shorter than a conversion's, and give the same bits.

from stridekit._engine.kernels.blocks cimport load_block, width_of
from stridekit._engine.kernels.codes cimport Coding, coding_of, encoded_size
from stridekit._engine.kernels.extremes cimport Batch
from stridekit._engine.kernels.numbers cimport (
    BLOCK, FLOAT_LANES, HAS_FUSED, PARTS, all_bytes, all_floats, as_ints, bytes_above, f32s, fused, greater_bytes, i32s,
    lesser_bytes, load_f32, rounded, signed_bytes, store_byte_block, store_f32, stream_byte_block, u8s,
)
from stridekit._engine.kernels.words cimport bits_of, f32, float_of, line, u8, u32
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.formats cimport BF16, F16, F32, FEW_BITS, MINIFLOAT, Storage
from stridekit._engine.plan.steps cimport Steps


cdef extern from * nogil:
    void __builtin_prefetch(const void* place, int for_writing, int nearness)

cdef enum Way:
    TO_INTEGERS, BY_SHORT_SCALES, TO_FLOATS, BY_POWERS

cdef enum:  # Marks of a scale.
    FAR_FROM_ONE = 128 << 23  # Outside 2 ** ±64.
    LAST_BITS = 0xFF

cdef struct Row:
    address target, source
    bint streams  # Then the target is a multiple of BLOCK.


cdef inline bint code_symmetric(const Batch* batch, const Steps* steps, Row row, bint are_powers) noexcept nogil:
    """The batch's length is a multiple of BLOCK. Its lows make room for the reciprocals of its scales.

    Returns False, with no code made, for scales that are too far from 1.
    """
    cdef f32* rests = <f32*>batch.lows + batch.count + FLOAT_LANES
    cdef u32 marks = invert(line(<f32*>batch.highs, batch.count), line(<f32*>batch.lows, batch.count))
    if steps.target.storage == MINIFLOAT and are_powers:
        from_floats(BY_POWERS, batch[0], steps, row)
    elif steps.target.storage == MINIFLOAT:
        from_floats(TO_FLOATS, batch[0], steps, row)
    elif marks & FAR_FROM_ONE:
        return False
    elif marks & LAST_BITS or not HAS_FUSED:
        from_floats(TO_INTEGERS, batch[0], steps, row)
    else:
        find_rests(rests, <f32*>batch.highs, <f32*>batch.lows, batch.count)
        from_floats(BY_SHORT_SCALES, Batch(batch.count, batch.length, False, <address>rests, batch.lows), steps, row)
    return True


cdef inline u32 invert(f32[::1] scales, f32[::1] inverses) noexcept nogil:
    """Returns the marks that any has. A scale of 0 becomes 1, as any will do for a block of zeros."""
    cdef u32 bits, marks = 0
    for i in range(scales.shape[0]):
        bits = bits_of(scales[i])
        bits |= -<u32>(bits == 0) & 0x3F800000
        scales[i], inverses[i] = float_of(bits), 1 / float_of(bits)
        marks |= bits - (127 - 64 << 23)
    return marks


cdef inline void find_rests(f32* rests, const f32* scales, const f32* inverses, Py_ssize_t count) noexcept nogil:
    """What each reciprocal has lost by rounding."""
    cdef Py_ssize_t done = 0
    while done < count:
        inverse = load_f32(inverses + done)
        store_f32(rests + done, fused(-load_f32(scales + done), inverse, all_floats(1)) * inverse)
        done += FLOAT_LANES


cdef inline void from_floats(Way way, Batch batch, const Steps* steps, Row row) noexcept nogil:
    if steps.source.storage == F32:
        code_blocks(way, F32, batch, steps, row)
    elif steps.source.storage == BF16:
        code_blocks(way, BF16, batch, steps, row)
    else:
        code_blocks(way, F16, batch, steps, row)


cdef inline void code_blocks(Way way, Storage storage, Batch batch, const Steps* steps, Row row) noexcept nogil:
    cdef Py_ssize_t width = width_of(storage), count = batch.count * batch.length, position = 0, end = batch.length
    cdef Py_ssize_t block = 0, ahead = steps.ahead, part
    cdef u8[::1] source = line(<u8*>row.source, count * width), target = line(<u8*>row.target, count)
    cdef f32[::1] scales = line(<f32*>batch.highs, batch.count), inverses = line(<f32*>batch.lows, batch.count)
    cdef Coding given = coding_of(&steps.source), wanted = coding_of(&steps.target)
    cdef bint has_few_bits = steps.target.storage == FEW_BITS
    cdef u8s codes
    cdef f32s values[PARTS]
    while position < count:
        for part in range((BLOCK * width + 63) // 64):
            __builtin_prefetch(<void*>(row.source + position * width + ahead + 64 * part), 0, 3)
        load_block(values, storage, given, &source[position * width], False)
        if way == TO_INTEGERS or way == BY_SHORT_SCALES:
            codes = integer_codes(way, values, all_floats(scales[block]), all_floats(inverses[block]))
            if has_few_bits:
                codes = lesser_bytes(greater_bytes(codes, all_bytes(-wanted.sign)), all_bytes(wanted.magnitude))
                codes &= all_bytes(wanted.sign | wanted.magnitude)
        else:
            for part in range(PARTS):
                if way == BY_POWERS:
                    values[part] = values[part] * all_floats(inverses[block]) + all_floats(0)
                else:
                    values[part] = values[part] / all_floats(scales[block]) + all_floats(0)
            codes = float_codes(values, wanted)
        if row.streams:
            stream_byte_block(&target[position], codes)
        else:
            store_byte_block(&target[position], codes)
        position += BLOCK
        if position == end:
            block, end = block + 1, end + batch.length


cdef inline u8s integer_codes(Way way, const f32s* values, f32s scale, f32s inverse) noexcept nogil:
    """Two ways to the very quotient that division gives, if nothing underflows.

    A short scale's quotients lie so far from halfway between two floats that a reciprocal of 48 bits will do; then
    `scale` is its second half. For others, a product is corrected by its exact remainder, as Markstein has shown.
    """
    cdef Py_ssize_t part
    cdef f32s guess
    cdef i32s whole[PARTS]
    for part in range(PARTS):
        if way == BY_SHORT_SCALES:
            whole[part] = rounded(fused(values[part], inverse, values[part] * scale))
        elif HAS_FUSED and part:  # The divider would be idle, and can take one.
            guess = values[part] * inverse
            whole[part] = rounded(fused(fused(-guess, scale, values[part]), inverse, guess))
        else:
            whole[part] = rounded(values[part] / scale)
    return signed_bytes(whole)


cdef inline u8s float_codes(const f32s* values, Coding wanted) noexcept nogil:
    """Signs and limits are applied to bytes, of which a vector holds more."""
    cdef Py_ssize_t part
    cdef i32s sizes[PARTS]
    cdef i32s bits[PARTS]
    for part in range(PARTS):
        sizes[part], bits[part] = encoded_size(wanted, values[part]), as_ints(values[part])
    cdef u8s codes = lesser_bytes(signed_bytes(sizes), all_bytes(wanted.largest))
    cdef u8s signs = bytes_above(signed_bytes(bits), 127) & all_bytes(wanted.sign)
    if wanted.nan == wanted.sign:  # In the place of a negative zero.
        signs &= bytes_above(codes, 0)
    return codes | signs
