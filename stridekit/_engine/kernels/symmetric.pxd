# The kernel that makes one-byte codes for blocks whose scales have just been found, and that have no shift.
#
# It gives the same bits as `convert`, in less time. Measuring has shown that every value is finite, and near the range
# of the codes once it is scaled, so nothing has to be tested. Division is slow, so the kernel avoids it where it can:
#
#     codes      scales                                 x / scale is computed as
#     --------   ------------------------------------   -------------------------------------------------------------
#     floats     powers of two                          x * inverse                                   BY_POWERS
#     floats     any others                             x / scale                                     TO_FLOATS
#     integers   short: low 8 mantissa bits are 0       x * inverse + x * rest                        BY_SHORT_SCALES
#     integers   any others                             x * inverse, corrected by its remainder       TO_INTEGERS
#
# Here `inverse` is 1 / scale as a float32, and `rest` is 1 / scale - inverse. The last two methods need a
# fused multiply-add, so a CPU that has none divides instead.

from stridekit._engine.kernels.blocks cimport load_block, width_of
from stridekit._engine.kernels.checks cimport require
from stridekit._engine.kernels.codes cimport BitLayout, encoded_magnitude, layout_of
from stridekit._engine.kernels.extremes cimport BlockBatch
from stridekit._engine.kernels.numbers cimport (
    BLOCK, FLOAT_LANES, HAS_FUSED, ONE, PARTS, all_bytes, all_floats, as_ints, bytes_above, f32s, fused, greater_bytes,
    i32s, lesser_bytes, load_f32, prefetch_line, rounded, signed_bytes, store_byte_block, store_f32, stream_byte_block,
    u8s,
)
from stridekit._engine.kernels.words cimport bits_of, f32, float_of, line, u8, u32
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.formats cimport BF16, F16, F32, FEW_BITS, MINIFLOAT, Storage
from stridekit._engine.plan.machine cimport LINE
from stridekit._engine.plan.plans cimport BUFFER_BYTES
from stridekit._engine.plan.steps cimport Steps


cdef enum QuotientMethod:  # These are the rows of the table above.
    TO_INTEGERS, BY_SHORT_SCALES, TO_FLOATS, BY_POWERS

cdef enum:  # `invert` returns a summary of the scales, which these masks test.
    FAR_FROM_ONE = 128 << 23  # This bit is set if any scale lies outside the range from 2 ** -64 to 2 ** 64.
    LAST_BITS = 0xFF  # These bits are all 0 if every scale is short, as one that was stored in 16 bits is.

cdef struct RowToCode:  # This is one row of a batch of blocks.
    address target  # The codes go here.
    address source  # The values lie here.
    bint streams  # This is true if the codes are written with non-temporal stores.


cdef inline bint code_symmetric(
    const BlockBatch* batch, const Steps* steps, RowToCode row, bint are_powers
) noexcept nogil:
    """Code one row of a batch whose highs hold its scales. `are_powers` says that all of those are powers of two.

    It touches exactly the row's values and codes, and overwrites the batch's lows. It returns False, and writes no
    code, if the codes are integers and a scale is so far from 1 that the shortcuts could underflow.
    """
    require(batch.length % BLOCK == 0, "each block is a whole number of vectors, so that none passes the row's end")
    require(steps.source.storage in (F32, BF16, F16), "the values to code are float32, bfloat16 or float16")
    require(steps.target_width == 1, "each symmetric code takes one byte")
    require(not row.streams or row.target % BLOCK == 0, "streamed codes are aligned")
    require(2 * (batch.count + FLOAT_LANES) * sizeof(f32) <= BUFFER_BYTES, "the inverses and rests fit one buffer")
    cdef BlockBatch with_rests  # In this copy of the batch, the rests take the place of the scales.
    cdef f32* rests = <f32*>batch.lows + batch.count + FLOAT_LANES
    cdef u32 summary = invert(line(<f32*>batch.highs, batch.count), line(<f32*>batch.lows, batch.count))
    if steps.target.storage == MINIFLOAT and are_powers:
        code_by_method(BY_POWERS, batch[0], steps, row)
    elif steps.target.storage == MINIFLOAT:
        code_by_method(TO_FLOATS, batch[0], steps, row)
    elif summary & FAR_FROM_ONE:
        return False
    elif summary & LAST_BITS or not HAS_FUSED:
        code_by_method(TO_INTEGERS, batch[0], steps, row)
    else:
        find_rests(rests, <f32*>batch.highs, <f32*>batch.lows, batch.count)
        with_rests = BlockBatch(batch.count, batch.length, False, <address>rests, batch.lows)
        code_by_method(BY_SHORT_SCALES, with_rests, steps, row)
    return True


cdef inline u32 invert(f32[::1] scales, f32[::1] inverses) noexcept nogil:
    """Find the inverse of each scale, and return the summary that FAR_FROM_ONE and LAST_BITS test.

    A scale of 0 is changed to 1. Its block holds only zeros, which any scale turns into the same codes.
    """
    cdef u32 bits
    cdef u32 summary = 0
    for i in range(scales.shape[0]):
        bits = bits_of(scales[i])
        bits |= -<u32>(bits == 0) & <u32>ONE
        scales[i] = float_of(bits)
        inverses[i] = 1 / float_of(bits)
        summary |= bits - ((127 - 64) << 23)  # The exponents from -64 to 63 become the numbers from 0 to 127.
    return summary


cdef inline void find_rests(f32* rests, const f32* scales, const f32* inverses, Py_ssize_t count) noexcept nogil:
    """Set each rest to 1 / scale - inverse. The loop reads and writes whole vectors, and so may pass `count`."""
    cdef Py_ssize_t done = 0
    while done < count:
        inverse = load_f32(inverses + done)
        store_f32(rests + done, fused(-load_f32(scales + done), inverse, all_floats(1)) * inverse)
        done += FLOAT_LANES


cdef inline void code_by_method(
    QuotientMethod method, BlockBatch batch, const Steps* steps, RowToCode row
) noexcept nogil:
    """Choose the loop for the format of the values, and run it."""
    if steps.source.storage == F32:
        code_blocks(method, F32, batch, steps, row)
    elif steps.source.storage == BF16:
        code_blocks(method, BF16, batch, steps, row)
    else:
        code_blocks(method, F16, batch, steps, row)


cdef inline void code_blocks(
    QuotientMethod method, Storage storage, BlockBatch batch, const Steps* steps, RowToCode row
) noexcept nogil:
    """Run the loop of `code_symmetric`, for a constant method and a constant storage of the values."""
    cdef Py_ssize_t width = width_of(storage)
    cdef Py_ssize_t count = batch.count * batch.length
    cdef Py_ssize_t position = 0
    cdef Py_ssize_t end = batch.length  # The present scale serves the values up to here.
    cdef Py_ssize_t block = 0
    cdef Py_ssize_t ahead = steps.ahead
    cdef Py_ssize_t part
    cdef u8[::1] source = line(<u8*>row.source, count * width)
    cdef u8[::1] target = line(<u8*>row.target, count)
    cdef f32[::1] scales = line(<f32*>batch.highs, batch.count)
    cdef f32[::1] inverses = line(<f32*>batch.lows, batch.count)
    cdef BitLayout source_layout = layout_of(&steps.source)
    cdef BitLayout target_layout = layout_of(&steps.target)
    cdef bint has_few_bits = steps.target.storage == FEW_BITS
    cdef u8s codes
    cdef f32s values[PARTS]
    while position < count:
        for part in range((BLOCK * width + LINE - 1) // LINE):
            prefetch_line(<void*>(row.source + position * width + ahead + LINE * part))
        load_block(values, storage, source_layout, &source[position * width], False)
        if method == TO_INTEGERS or method == BY_SHORT_SCALES:
            codes = integer_codes(method, values, all_floats(scales[block]), all_floats(inverses[block]))
            if has_few_bits:
                codes = greater_bytes(codes, all_bytes(-target_layout.sign))
                codes = lesser_bytes(codes, all_bytes(target_layout.magnitude))
                codes &= all_bytes(target_layout.sign | target_layout.magnitude)
        else:
            for part in range(PARTS):  # Adding 0 turns -0 into 0, as the shift of 0 does in `convert`.
                if method == BY_POWERS:
                    values[part] = values[part] * all_floats(inverses[block]) + all_floats(0)
                else:
                    values[part] = values[part] / all_floats(scales[block]) + all_floats(0)
            codes = float_codes(values, target_layout)
        if row.streams:
            stream_byte_block(&target[position], codes)
        else:
            store_byte_block(&target[position], codes)
        position += BLOCK
        if position == end:
            block += 1
            end += batch.length


cdef inline u8s integer_codes(QuotientMethod method, const f32s* values, f32s scale, f32s inverse) noexcept nogil:
    """Return a block's rounded quotients as int8. They are those that division gives, provided nothing underflows.

    With a short scale, no quotient comes so near to halfway between two floats that an inverse of 48 bits could round
    it wrongly. For that method `scale` holds the rest, which is the second half of that inverse. With any other scale,
    the product with the inverse is corrected by its exact remainder, which Markstein has shown to be enough.
    """
    cdef Py_ssize_t part
    cdef f32s guess
    cdef i32s integers[PARTS]
    for part in range(PARTS):
        if method == BY_SHORT_SCALES:
            integers[part] = rounded(fused(values[part], inverse, values[part] * scale))
        elif HAS_FUSED and part:  # The first vector is divided, because the divider would otherwise be idle.
            guess = values[part] * inverse
            integers[part] = rounded(fused(fused(-guess, scale, values[part]), inverse, guess))
        else:
            integers[part] = rounded(values[part] / scale)
    return signed_bytes(integers)


cdef inline u8s float_codes(const f32s* values, BitLayout target_layout) noexcept nogil:
    """Return a block's codes in a one-byte float. Clamps and signs are applied to bytes, in a single vector."""
    cdef Py_ssize_t part
    cdef i32s magnitudes[PARTS]
    cdef i32s bits[PARTS]
    for part in range(PARTS):
        magnitudes[part] = encoded_magnitude(target_layout, values[part])
        bits[part] = as_ints(values[part])
    cdef u8s codes = lesser_bytes(signed_bytes(magnitudes), all_bytes(target_layout.largest))
    cdef u8s signs = bytes_above(signed_bytes(bits), 127) & all_bytes(target_layout.sign)
    if target_layout.nan == target_layout.sign:  # The code of -0 stands for NaN here, so a zero gets no sign.
        signs &= bytes_above(codes, 0)
    return codes | signs
