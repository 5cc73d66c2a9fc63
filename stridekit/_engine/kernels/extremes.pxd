# The kernels that find the extremes of blocks of floats, and the scales and shifts that follow from them.
#
# They work on a batch of blocks, in two buffers that are named `highs` and `lows` for what they hold first:
#
#     kernel        highs, for each block               lows, for each block
#     -----------   ---------------------------------   ----------------------------------------------------
#     measure       a vector of its highest values      a vector of the magnitudes of its lowest values
#     find_scales   its scale                           the magnitude of its lowest value, or 0
#     find_shifts   (its scale, as it was stored)       its shift
#
# `measure` keeps a whole vector for each block, because a horizontal reduction of one vector is slow. `find_scales`
# then reduces many such vectors at once.
#
# Floats are compared by their bits, which needs no special case for NaN. The signed maximum of the bits gives the
# highest float, and the unsigned maximum gives the lowest float, if any is negative. A positive NaN wins the signed
# maximum, and a negative NaN wins the unsigned one.

from libc.math cimport rintf
from libc.string cimport memcpy, memset

from stridekit._engine.kernels.blocks cimport load_vector, width_of
from stridekit._engine.kernels.checks cimport require
from stridekit._engine.kernels.codes cimport BitLayout, layout_of
from stridekit._engine.kernels.numbers cimport (
    FLOAT_LANES, INFINITE, LEAST_NORMAL, MAGNITUDE, ONE, SIGN, TWO_TO_THE_23, TWO_TO_THE_125, TWO_TO_THE_MINUS_23,
    all_ints, as_floats, as_ints, greater, greater_of_pairs, greater_unsigned, i32s, load_f32, prefetch_line, store_f32,
)
from stridekit._engine.kernels.words cimport bits_of, f32, float_of, line, u8, u32
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.codings cimport ABSMAX, EXTREMES, MINMAX, MX, SIGNED, Scaling, Scheme
from stridekit._engine.plan.formats cimport BF16, F16, F32, Format, Storage
from stridekit._engine.plan.machine cimport LINE, USUAL_BLOCK_LENGTH
from stridekit._engine.plan.plans cimport BUFFER_BYTES


cdef struct BlockBatch:  # These blocks follow each other in memory, and are measured and coded together.
    Py_ssize_t count  # The batch has this many blocks.
    Py_ssize_t length  # Each block has this many values side by side.
    bint has_lows  # If this is false, the lows are not measured, and the highs are the largest magnitudes.
    # These are two buffers of BUFFER_BYTES, whose contents the table above shows. If `length` is 1, `measure` keeps one
    # lane for each block, and not a vector.
    address highs, lows


cdef inline bint fits_buffers(const BlockBatch* batch) noexcept nogil:
    """Return whether a batch's extremes fit their buffers. The kernels round its count up to whole vectors."""
    cdef Py_ssize_t count = (batch.count + FLOAT_LANES - 1) // FLOAT_LANES * FLOAT_LANES
    cdef Py_ssize_t lanes = FLOAT_LANES if batch.length > 1 else 1
    return batch.count > 0 and count * lanes * sizeof(f32) <= BUFFER_BYTES


cdef inline void measure(
    const BlockBatch* batch, const Format* format, address row, Py_ssize_t ahead, bint is_first
) noexcept nogil:
    """Update a batch's extremes with one row of its blocks, or start them afresh if the row `is_first`.

    It reads exactly the row's values. It prefetches at a distance of `ahead` bytes, unless `ahead` is 0.
    """
    require(fits_buffers(batch), "a batch's extremes fit their buffers")
    require(format.storage in (F32, BF16, F16), "the values to measure are float32, bfloat16 or float16")
    require(not format.is_swapped, "the values to measure are in this machine's byte order")
    if format.storage == F32:
        measure_storage(F32, batch[0], layout_of(format), row, ahead, is_first)
    elif format.storage == BF16:
        measure_storage(BF16, batch[0], layout_of(format), row, ahead, is_first)
    else:
        measure_storage(F16, batch[0], layout_of(format), row, ahead, is_first)


cdef inline void measure_storage(
    Storage storage, BlockBatch batch, BitLayout layout, address row, Py_ssize_t ahead, bint is_first
) noexcept nogil:
    """Choose the loop of `measure`. Blocks of USUAL_BLOCK_LENGTH get an unrolled loop, to save loop overhead."""
    cdef BlockBatch usual
    if batch.length != USUAL_BLOCK_LENGTH or not is_first or ahead:
        measure_blocks(storage, batch, layout, row, ahead, is_first, False)
    elif batch.has_lows:
        usual = BlockBatch(batch.count, USUAL_BLOCK_LENGTH, True, batch.highs, batch.lows)
        measure_blocks(storage, usual, layout, row, 0, True, True)
    else:
        usual = BlockBatch(batch.count, USUAL_BLOCK_LENGTH, False, batch.highs, batch.lows)
        measure_blocks(storage, usual, layout, row, 0, True, True)


cdef inline void measure_blocks(
    Storage storage, BlockBatch batch, BitLayout layout, address row, Py_ssize_t ahead, bint is_first, bint is_usual
) noexcept nogil:
    """Run the loop of `measure`. With `is_usual`, the batch's `length` and `has_lows` are constants."""
    cdef Py_ssize_t width = width_of(storage)
    cdef Py_ssize_t vector_bytes = FLOAT_LANES * width
    cdef Py_ssize_t block_bytes = batch.length * width
    cdef Py_ssize_t count = batch.count
    cdef Py_ssize_t done, part
    cdef address end = row + count * block_bytes
    cdef u32 spare[FLOAT_LANES]
    cdef i32s high, low, bits
    cdef bint drops_signs = is_usual and not batch.has_lows
    if batch.length == 1:  # Each block is one value, so each iteration below handles a whole vector of blocks.
        count = (count + FLOAT_LANES - 1) // FLOAT_LANES
        block_bytes = vector_bytes
    cdef f32[::1] highs = line(<f32*>batch.highs, count * FLOAT_LANES)
    cdef f32[::1] lows = line(<f32*>batch.lows, count * FLOAT_LANES)
    for block in range(count):
        high = low = all_ints(0)
        done = 0
        while done + 2 * vector_bytes <= block_bytes:
            if ahead:
                for part in range((2 * vector_bytes + LINE - 1) // LINE):
                    prefetch_line(<void*>(row + done + ahead + LINE * part))
            for part in range(2):
                bits = as_ints(load_vector(storage, layout, <u8*>row + done + part * vector_bytes, False))
                if drops_signs:
                    high = greater(high, bits & <int>MAGNITUDE)
                else:
                    high = greater(high, bits)
                    low = greater_unsigned(low, bits)
            done += 2 * vector_bytes

        # The last vector overlaps the one before it. Less than a vector is padded with zeros, which change no extreme.
        while done < block_bytes:
            if ahead:
                prefetch_line(<void*>(row + done + ahead))
            place = <u8*>row + min(done, block_bytes - vector_bytes)
            if min(block_bytes, end - row) < vector_bytes:
                memset(spare, 0, sizeof(spare))
                place = <u8*>memcpy(spare, <void*>row, min(block_bytes, end - row))
            else:
                require(row <= <address>place <= end - vector_bytes, "each vector that is measured lies in the row")
            bits = as_ints(load_vector(storage, layout, place, False))
            high = greater(high, bits)
            low = greater_unsigned(low, bits)
            done += vector_bytes

        # Flipping the sign bit turns the lowest value into its magnitude. Where no value was negative, the flip sets
        # the sign bit instead, so that this element loses to any magnitude in `greater`.
        low ^= <int>SIGN
        if not (batch.has_lows or drops_signs):
            high = greater(high, low)
        keep_greater(&highs[block * FLOAT_LANES], high, is_first)
        if batch.has_lows:
            keep_greater(&lows[block * FLOAT_LANES], low, is_first)
        row += block_bytes


cdef inline void keep_greater(f32* kept, i32s found, bint is_first) noexcept nogil:
    """Store in each lane the greater of what was kept and what was found. For the first row nothing was kept yet."""
    store_f32(kept, as_floats(found if is_first else greater(found, as_ints(load_f32(kept)))))


cdef inline bint find_scales(const BlockBatch* batch, const Scaling* scaling) noexcept nogil:
    """Turn a measured batch's highs into scales. Return False if a value is not finite, or a scale is too large.

    Under MINMAX, the caller must go on with `find_shifts`.
    """
    require(fits_buffers(batch), "a batch's extremes fit their buffers")
    require(batch.has_lows or scaling.scheme in (ABSMAX, MX), "the lows were measured if the scheme reads them")
    cdef f32[::1] highs = line(<f32*>batch.highs, batch.count)
    cdef f32[::1] lows = line(<f32*>batch.lows, batch.count)
    if batch.length > 1:
        reduce_vectors(<f32*>batch.highs, batch.count)
    if batch.length > 1 and batch.has_lows:
        reduce_vectors(<f32*>batch.lows, batch.count)
    if scaling.scheme == ABSMAX:
        return scales_by(ABSMAX, highs, lows, scaling[0])
    if scaling.scheme == MINMAX:
        return scales_by(MINMAX, highs, lows, scaling[0])
    if scaling.scheme == SIGNED:
        return scales_by(SIGNED, highs, lows, scaling[0])
    if scaling.scheme == MX:
        return scales_by(MX, highs, lows, scaling[0])
    return scales_by(EXTREMES, highs, lows, scaling[0])


cdef inline void reduce_vectors(f32* lanes, Py_ssize_t count) noexcept nogil:
    """Replace `count` vectors by the greatest lane of each, side by side at the start of the same buffer.

    A tree of pairwise comparisons reduces FLOAT_LANES vectors to one. The last group may read vectors beyond `count`,
    whose results nobody uses.
    """
    cdef Py_ssize_t group, k
    cdef i32s tree[2 * FLOAT_LANES]
    for group in range((count + FLOAT_LANES - 1) // FLOAT_LANES):
        for k in range(FLOAT_LANES):
            tree[k] = as_ints(load_f32(lanes + (group * FLOAT_LANES + k) * FLOAT_LANES))
        for k in range(FLOAT_LANES - 1):
            tree[FLOAT_LANES + k] = greater_of_pairs(tree[2 * k], tree[2 * k + 1])
        store_f32(lanes + group * FLOAT_LANES, as_floats(tree[2 * FLOAT_LANES - 2]))


cdef inline bint scales_by(Scheme scheme, f32[::1] highs, f32[::1] lows, Scaling scaling) noexcept nogil:
    """Run the loop of `find_scales` for one scheme, and return its answer.

    The integers here are the bits of floats. Integer selects compile without branches, so the loop vectorizes.
    """
    cdef int high, low, magnitude, scale
    cdef int sign = 0
    cdef int largest_magnitude = 0
    cdef int largest_scale = 0
    cdef int least = bits_of(scaling.least)
    cdef int top_exponent = bits_of(scaling.highest) & INFINITE
    cdef float span = scaling.highest - scaling.lowest
    cdef float share
    for i in range(highs.shape[0]):
        high = bits_of(highs[i])
        low = 0 if scheme == ABSMAX or scheme == MX else max(<int>bits_of(lows[i]), 0)
        magnitude = max(high, low)
        if scheme == ABSMAX:
            scale = bits_of(float_of(magnitude) / scaling.highest)
        elif scheme == SIGNED:
            scale = bits_of(float_of(magnitude) / -scaling.lowest)
            sign = (low - high) & SIGN  # The scale is negative if the value of the largest magnitude is positive.
        elif scheme == MINMAX:
            # The share is 1, or a half if the sum of the extremes could overflow.
            share = float_of(<int>ONE - (<int>(magnitude >= <int>TWO_TO_THE_125) << 23))
            scale = bits_of((float_of(high) * share + float_of(low) * share) / (span * share))
        elif scheme == MX:
            scale = (magnitude & INFINITE) - top_exponent + <int>ONE
        else:
            scale = high
        if scheme != EXTREMES:  # Raise the scale to `least`. A block of zeros keeps a scale of 0, except under MX.
            scale = max(scale, least & -<int>(scheme == MX or magnitude != 0))
        largest_magnitude = max(largest_magnitude, magnitude)
        largest_scale = max(largest_scale, scale)
        if scheme != EXTREMES and scheme != MX:
            scale = raised_if_clipping(scheme, scale, high, low, &scaling)
        highs[i] = float_of(scale | sign)
        lows[i] = float_of(low)
    return scheme == EXTREMES or (largest_magnitude < INFINITE and largest_scale <= <int>bits_of(scaling.largest))


cdef inline int raised_if_clipping(Scheme scheme, int scale, int high, int low, const Scaling* scaling) noexcept nogil:
    """Round a scale up if the nearest one that can be stored would clip its block by over half a step.

    The scale, the block's extremes and the result are the bits of floats that are not negative.
    """
    cdef int relative_gap = bits_of(float_of(scale & INFINITE) * scaling.epsilon)
    # The scales that can be stored lie this far apart near this one.
    cdef float gap = float_of(max(relative_gap, <int>bits_of(scaling.least)))
    # Adding 2 ** 23 rounds to a whole number. Scales stored with float32's precision need no rounding, and add 0.
    cdef float rounder = float_of(<int>TWO_TO_THE_23 & -<int>(bits_of(scaling.epsilon) > <u32>TWO_TO_THE_MINUS_23))
    cdef float nearest = (float_of(scale) / gap + rounder - rounder) * gap
    cdef int reach = bits_of(scaling.reach)
    cdef int clips
    cdef float below, room_above
    if scheme == MINMAX:
        below = float_of(low) / nearest
        room_above = scaling.highest - rintf(scaling.lowest + below) + <float>0.5
        clips = (<int>bits_of(below) > reach) | (<int>bits_of(float_of(high) / nearest) > <int>bits_of(room_above))
    else:
        clips = <int>bits_of(float_of(max(high, low)) / nearest) > reach
    # The division that gave a subnormal scale may have rounded it far down already.
    clips &= (<int>bits_of(nearest) < scale) | ((scale < <int>LEAST_NORMAL) & (scale != 0))
    return scale ^ ((scale ^ <int>bits_of(nearest + gap)) & -clips)  # The mask chooses one of the two with no branch.


cdef inline void find_shifts(const BlockBatch* batch, const Scaling* scaling) noexcept nogil:
    """Turn a batch's lows into the shifts of MINMAX. Its highs must hold the scales, rounded as they were stored."""
    require(batch.has_lows and fits_buffers(batch), "the batch has lows, which fit their buffer")
    cdef f32[::1] scales = line(<f32*>batch.highs, batch.count)
    cdef f32[::1] lows = line(<f32*>batch.lows, batch.count)
    cdef float lowest = scaling.lowest
    cdef float highest = scaling.highest
    cdef float shift
    for i in range(scales.shape[0]):
        shift = rintf(lowest + lows[i] / scales[i])
        shift = shift if shift < highest else highest
        # Adding 0 turns -0 into 0. The mask gives a shift of 0 to a block whose scale is 0.
        lows[i] = float_of(bits_of(shift + 0) & -<u32>(scales[i] != 0))
