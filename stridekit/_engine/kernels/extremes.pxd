# The extremes of blocks of floats, and the scales that follow from them.
#
# Floats are compared by their bits. As signed integers the greatest is the highest float, as unsigned ones it is the
# lowest, and NaN wins in one or the other.

from libc.math cimport rintf
from libc.string cimport memcpy, memset

from stridekit._engine.kernels.blocks cimport loaded, width_of
from stridekit._engine.kernels.codes cimport Coding, coding_of
from stridekit._engine.kernels.numbers cimport (
    FLOAT_LANES, INFINITE, MAGNITUDE, SIGN, all_ints, as_floats, as_ints, greater, greater_of_pairs, greater_unsigned,
    i32s, load_f32, store_f32,
)
from stridekit._engine.kernels.words cimport bits_of, f32, float_of, line, u8, u32
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.codings cimport ABSMAX, EXTREMES, MINMAX, MX, SIGNED, Scaling, Scheme
from stridekit._engine.plan.formats cimport BF16, F16, F32, Format, Storage


cdef extern from * nogil:
    void __builtin_prefetch(const void* place, int for_writing, int nearness)

cdef struct Batch:  # Blocks that follow each other.
    Py_ssize_t count, length
    bint has_lows  # Without them, the highs are the largest sizes.
    # For each block a vector of highs and one of lows, or just one lane if its length is 1. `find_scales` leaves the
    # scales and the shifts here. Both have room for FLOAT_LANES more vectors.
    address highs, lows


cdef inline void measure(
    const Batch* batch, const Format* format, address row, Py_ssize_t ahead, bint is_first
) noexcept nogil:
    """Take in one row of the blocks. It prefetches `ahead` bytes on, unless that is 0."""
    if format.storage == F32:
        measure_any(F32, batch[0], coding_of(format), row, ahead, is_first)
    elif format.storage == BF16:
        measure_any(BF16, batch[0], coding_of(format), row, ahead, is_first)
    else:
        measure_any(F16, batch[0], coding_of(format), row, ahead, is_first)


cdef inline void measure_any(
    Storage storage, Batch batch, Coding coding, address row, Py_ssize_t ahead, bint is_first
) noexcept nogil:
    """Short blocks spend most of their time between loops, so the usual length has its own."""
    if batch.length != 32 or not is_first or ahead:
        measure_as(storage, batch, coding, row, ahead, is_first, False)
    elif batch.has_lows:
        measure_as(storage, Batch(batch.count, 32, True, batch.highs, batch.lows), coding, row, 0, True, True)
    else:
        measure_as(storage, Batch(batch.count, 32, False, batch.highs, batch.lows), coding, row, 0, True, True)


cdef inline void measure_as(
    Storage storage, Batch batch, Coding coding, address row, Py_ssize_t ahead, bint is_first, bint is_usual
) noexcept nogil:
    cdef Py_ssize_t width = width_of(storage), vector = FLOAT_LANES * width, size = batch.length * width
    cdef Py_ssize_t count = batch.count, done, part
    cdef address end = row + count * size
    cdef u32 spare[FLOAT_LANES]
    cdef i32s high, low, bits
    cdef bint has_sizes_alone = is_usual and not batch.has_lows
    if batch.length == 1:
        count, size = (count + FLOAT_LANES - 1) // FLOAT_LANES, vector
    cdef f32[::1] highs = line(<f32*>batch.highs, count * FLOAT_LANES)
    cdef f32[::1] lows = line(<f32*>batch.lows, count * FLOAT_LANES)
    for block in range(count):
        high = low = all_ints(0)
        done = 0
        while done + 2 * vector <= size:
            for part in range((2 * vector + 63) // 64 if ahead else 0):
                __builtin_prefetch(<void*>(row + done + ahead + 64 * part), 0, 3)
            for part in range(2):
                bits = as_ints(loaded(storage, coding, <u8*>row + done + part * vector, False))
                if has_sizes_alone:
                    high = greater(high, bits & <int>MAGNITUDE)
                else:
                    high, low = greater(high, bits), greater_unsigned(low, bits)
            done += 2 * vector
        while done < size:
            if ahead:
                __builtin_prefetch(<void*>(row + done + ahead), 0, 3)
            place = <u8*>row + min(done, size - vector)
            if min(size, end - row) < vector:
                memset(spare, 0, sizeof(spare))
                place = <u8*>memcpy(spare, <void*>row, min(size, end - row))
            bits = as_ints(loaded(storage, coding, place, False))
            high, low, done = greater(high, bits), greater_unsigned(low, bits), done + vector
        low ^= <int>SIGN  # Now its size, or negative if there is none.
        if not (batch.has_lows or has_sizes_alone):
            high = greater(high, low)
        keep_greater(&highs[block * FLOAT_LANES], high, is_first)
        if batch.has_lows:
            keep_greater(&lows[block * FLOAT_LANES], low, is_first)
        row += size


cdef inline void keep_greater(f32* kept, i32s found, bint is_first) noexcept nogil:
    store_f32(kept, as_floats(found if is_first else greater(found, as_ints(load_f32(kept)))))


cdef inline bint find_scales(const Batch* batch, const Scaling* scaling) noexcept nogil:
    """Returns False if a value is not finite, or a scale too large. For MINMAX, `find_shifts` must follow."""
    cdef f32[::1] highs = line(<f32*>batch.highs, batch.count), lows = line(<f32*>batch.lows, batch.count)
    if batch.length > 1:
        fold(<f32*>batch.highs, batch.count)
    if batch.length > 1 and batch.has_lows:
        fold(<f32*>batch.lows, batch.count)
    if scaling.scheme == ABSMAX:
        return scales_by(ABSMAX, highs, lows, scaling[0])
    if scaling.scheme == MINMAX:
        return scales_by(MINMAX, highs, lows, scaling[0])
    if scaling.scheme == SIGNED:
        return scales_by(SIGNED, highs, lows, scaling[0])
    if scaling.scheme == MX:
        return scales_by(MX, highs, lows, scaling[0])
    return scales_by(EXTREMES, highs, lows, scaling[0])


cdef inline void fold(f32* lanes, Py_ssize_t count) noexcept nogil:
    """From a vector for each block to a lane."""
    cdef Py_ssize_t group, k
    cdef i32s tree[2 * FLOAT_LANES]
    for group in range((count + FLOAT_LANES - 1) // FLOAT_LANES):
        for k in range(FLOAT_LANES):
            tree[k] = as_ints(load_f32(lanes + (group * FLOAT_LANES + k) * FLOAT_LANES))
        for k in range(FLOAT_LANES - 1):
            tree[FLOAT_LANES + k] = greater_of_pairs(tree[2 * k], tree[2 * k + 1])
        store_f32(lanes + group * FLOAT_LANES, as_floats(tree[2 * FLOAT_LANES - 2]))


cdef inline bint scales_by(Scheme scheme, f32[::1] highs, f32[::1] lows, Scaling scaling) noexcept nogil:
    """It chooses among integers, which the compiler does with no branch."""
    cdef int high, low, size, bits, sign = 0, most_size = 0, most_bits = 0, least = bits_of(scaling.least)
    cdef int top = bits_of(scaling.highest) & INFINITE
    cdef float span = scaling.highest - scaling.lowest, share
    for i in range(highs.shape[0]):
        high, low = bits_of(highs[i]), 0 if scheme == ABSMAX or scheme == MX else max(<int>bits_of(lows[i]), 0)
        size = max(high, low)
        if scheme == ABSMAX:
            bits = bits_of(float_of(size) / scaling.highest)
        elif scheme == SIGNED:
            bits, sign = bits_of(float_of(size) / -scaling.lowest), low - high & SIGN
        elif scheme == MINMAX:
            share = float_of(0x3F800000 - (<int>(size >= 0x7E000000) << 23))  # A half, where the sum could overflow.
            bits = bits_of((float_of(high) * share + float_of(low) * share) / (span * share))
        elif scheme == MX:
            bits = (size & INFINITE) - top + 0x3F800000
        else:
            bits = high
        if scheme != EXTREMES:
            bits = max(bits, least & -<int>(scheme == MX or size != 0))
        most_size, most_bits = max(most_size, size), max(most_bits, bits)
        if scheme != EXTREMES and scheme != MX:
            bits = raised_if_clipping(scheme, bits, high, low, &scaling)
        highs[i], lows[i] = float_of(bits | sign), float_of(low)
    return scheme == EXTREMES or most_size < INFINITE and most_bits <= <int>bits_of(scaling.largest)


cdef inline int raised_if_clipping(Scheme scheme, int scale, int high, int low, const Scaling* scaling) noexcept nogil:
    """Round a scale up if the nearest one that can be stored would clip its block by over half a step.

    The scale, the block's extremes and the result are the bits of floats that are not negative.
    """
    cdef int relative_gap = bits_of(float_of(scale & INFINITE) * scaling.epsilon)
    cdef float gap = float_of(max(relative_gap, <int>bits_of(scaling.least)))
    # Adding 2 ** 23 rounds to a whole number. With all the digits of float32, the count of gaps is whole already.
    cdef float rounder = float_of(0x4B000000 & -<int>(bits_of(scaling.epsilon) > 0x34000000))
    cdef float nearest = (float_of(scale) / gap + rounder - rounder) * gap
    cdef int reach = bits_of(scaling.reach), clips
    cdef float below, room_above
    if scheme == MINMAX:
        below = float_of(low) / nearest
        room_above = scaling.highest - rintf(scaling.lowest + below) + <float>0.5
        clips = (<int>bits_of(below) > reach) | (<int>bits_of(float_of(high) / nearest) > <int>bits_of(room_above))
    else:
        clips = <int>bits_of(float_of(max(high, low)) / nearest) > reach
    # The division that gave a subnormal scale may have rounded it far down already.
    clips &= (<int>bits_of(nearest) < scale) | (scale < 0x00800000) & (scale != 0)
    return scale ^ (scale ^ <int>bits_of(nearest + gap)) & -clips


cdef inline void find_shifts(const Batch* batch, const Scaling* scaling) noexcept nogil:
    """From the scales as they are stored."""
    cdef f32[::1] scales = line(<f32*>batch.highs, batch.count), lows = line(<f32*>batch.lows, batch.count)
    cdef float lowest = scaling.lowest, highest = scaling.highest, shift
    for i in range(scales.shape[0]):
        shift = rintf(lowest + lows[i] / scales[i])
        shift = shift if shift < highest else highest
        lows[i] = float_of(bits_of(shift + 0) & -<u32>(scales[i] != 0))
