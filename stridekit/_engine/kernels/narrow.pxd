# The step THROUGH_FLOAT32, which converts between any two formats that float32 holds exactly. For each block of BLOCK
# numbers it loads float32 vectors, applies the formula in registers, and stores the result.
#
# Nearly all values are "usual": they are finite, and the target can take them as they are. So two loops take turns:
#
#     the fast loop      converts blocks until one may hold an unusual value, and leaves that block unwritten
#        |      ^
#        v      |
#     the mending loop   converts the next MENDED_RUN numbers, replaces what cannot be stored, and records the faults
#
# Both are compiled from `convert_blocks`. The fast one is compiled again for each common pair of formats.
#
# No block reaches past the numbers. Instead, blocks may overlap, and so write some numbers twice. The last block is
# moved back to end with the numbers, and the second begins at `lead`, which aligns the later ones to cache lines:
#
#     numbers   0     lead                            count
#     blocks    [-------]                     [-------]
#                     [-------][-------][-------]

from stridekit._engine.kernels.blocks cimport (
    has_specials, is_integer, load_block, store_floats, store_integers, width_of,
)
from stridekit._engine.kernels.checks cimport require
from stridekit._engine.kernels.codes cimport BitLayout, float_bits_for, last_to_fit, layout_of, with_stand_ins
from stridekit._engine.kernels.numbers cimport (
    BLOCK,
    FLOAT_LANES,
    HAS_F16,
    INFINITE,
    PARTS,
    QUIET_NAN,
    SIGN,
    TWO_TO_THE_31,
    all_floats,
    all_ints,
    any_above,
    any_bit,
    as_floats,
    as_ints,
    choose,
    f32s,
    greater,
    i32s,
    is_above,
    is_equal,
    is_nan,
    lesser,
    load_f32,
    magnitude_of,
    nearest_whole,
    prefetch_line,
    rounded,
    truncated,
)
from stridekit._engine.kernels.words cimport bits_of, f32, line, u8, u32
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.formats cimport (
    BF16, BOOL, F16, F32, FEW_BITS, I8, I16, MINIFLOAT, POWER_OF_TWO, U8, U16, Format, Storage,
)
from stridekit._engine.plan.machine cimport LINE, MENDED_RUN
from stridekit._engine.plan.steps cimport (
    DIVIDE_AND_SHIFT,
    ENCODE,
    INVALID,
    NEAREST,
    OVERFLOW,
    SATURATED,
    SCALE_AND_SHIFT,
    SHIFT_AND_SCALE,
    TRUNCATE,
    Formula,
    Step,
    Steps,
)


cdef struct FactorLookup:  # The scale or the shift of number `i` is `start[i >> log_repeat]`.
    address start
    int log_repeat  # This is 0 if each number has its own factor. Otherwise all numbers of a block share one.

cdef struct StepRun:  # This describes the work of one step on some numbers that lie side by side.
    const Steps* steps  # This is the whole conversion.
    const Step* step  # This is the step to run, which is one of `steps`.
    address target, source
    Py_ssize_t count
    Py_ssize_t lead  # The second block begins at this number, which is from 1 to BLOCK.
    FactorLookup scale, shift  # These are set only if the conversion has scales.
    int faults  # Each step adds the flags of the faults that it meets.

ctypedef Py_ssize_t (*BlockLoop)(StepRun* job, Py_ssize_t position) noexcept nogil

cdef extern from "numbers.h" nogil:
    BlockLoop out_of_line(BlockLoop loop)  # The function that it returns is called, and never inlined.

cdef enum:
    ONE_FOR_ALL = 63  # With this `log_repeat`, every number finds the first factor.
    NO_LOOP = -1  # A function that chooses a fast loop returns this if the conversion has none of its own.
    # With factors up to these magnitudes, no one-byte integer can overflow float16: (255 + 256) * 64 < 65504.
    SAFE_SCALE = 64
    SAFE_SHIFT = 256

cdef enum Operation:
    ADD, SUBTRACT, MULTIPLY, DIVIDE

cdef struct FaultLanes:  # A lane of one of these vectors is not 0 once any value in that lane has had that fault.
    i32s overflow, invalid, saturated


cdef inline void run_step(StepRun* job) noexcept nogil:
    """Run a step through float32, and add its faults to the job's. It touches exactly `count` numbers on each side."""
    require(job.count >= BLOCK, "a step through float32 has a whole block, so that no block passes the numbers")
    require(0 < job.lead <= BLOCK, "the first two blocks leave no gap")
    if is_scaled(job.step.formula):
        require(job.steps.scale_width == sizeof(f32), "a step through float32 has float32 factors")
        require(suits_blocks(job, job.scale), "no block has two runs of scales")
        require(suits_blocks(job, job.shift), "no block has two runs of shifts")
    cdef Py_ssize_t position = out_of_line(run_fast_loop)(job, 0)
    while position < job.count:
        position = out_of_line(run_mending_loop)(job, position)
        if position < job.count:
            position = out_of_line(run_fast_loop)(job, position)


cdef inline bint changes_between_blocks(FactorLookup factors) noexcept nogil:
    """Return whether there are several factors, each of which serves one or more whole blocks."""
    return 0 < factors.log_repeat < ONE_FOR_ALL


cdef inline bint suits_blocks(const StepRun* job, FactorLookup factors) noexcept nogil:
    """Return False if a block would span two runs of repeated factors, since the loops load one factor per block."""
    if not changes_between_blocks(factors):
        return True
    return (1ULL << factors.log_repeat) >= BLOCK and job.lead == BLOCK and job.count % BLOCK == 0


cdef inline Py_ssize_t run_mending_loop(StepRun* job, Py_ssize_t position) noexcept nogil:
    """Convert the next MENDED_RUN numbers, whatever their values. Return the position that it reaches."""
    return convert_blocks(job, position, job.step.source, job.step.target, job.step.formula, True)


cdef inline Py_ssize_t run_fast_loop(StepRun* job, Py_ssize_t position) noexcept nogil:
    """Convert blocks until one may hold an unusual value. Return that block's position, or one at or past the end.

    Each `run_fast_` function below passes constant formats to `convert_blocks`, which gives a common conversion a loop
    of its own. Each returns the position that its loop reaches, or NO_LOOP.
    """
    cdef Py_ssize_t reached
    if job.step.formula == SCALE_AND_SHIFT:
        reached = run_fast_scaled(job, position)
    elif job.step.formula == DIVIDE_AND_SHIFT:
        reached = run_fast_quantized(job, position)
    elif job.step.formula == SHIFT_AND_SCALE:
        reached = run_fast_dequantized(job, position)
    else:
        reached = run_fast_unscaled(job, position)
    if reached >= 0:
        return reached
    # The formats are not constants here, so this loop tests them for each block.
    return convert_blocks(job, position, job.step.source, job.step.target, job.step.formula, False)


cdef inline Py_ssize_t run_fast_unscaled(StepRun* job, Py_ssize_t position) noexcept nogil:
    if job.step.target == MINIFLOAT:
        return run_fast_from_floats(job, position, MINIFLOAT, NEAREST)
    if job.step.source == F32 and is_integer(job.step.target):
        if job.step.formula == TRUNCATE:
            return run_fast_to_integers(job, position, TRUNCATE)
        return run_fast_to_integers(job, position, NEAREST)
    if job.step.source == F32:
        return run_fast_to_floats(job, position, F32, NEAREST)
    if job.step.source == F16:
        return run_fast_to_floats(job, position, F16, NEAREST)
    if job.step.source == BF16:
        return run_fast_to_floats(job, position, BF16, NEAREST)
    if job.step.source == MINIFLOAT:
        return run_fast_to_floats(job, position, MINIFLOAT, NEAREST)
    if job.step.source == U8:
        return run_fast_to_floats(job, position, U8, NEAREST)
    if job.step.source == I8:
        return run_fast_to_floats(job, position, I8, NEAREST)
    if job.step.source == BOOL:
        return run_fast_to_floats(job, position, BOOL, NEAREST)
    return run_fast_from_shorts(job, position, NEAREST)


cdef inline Py_ssize_t run_fast_scaled(StepRun* job, Py_ssize_t position) noexcept nogil:
    if job.step.source == F32 and is_integer(job.step.target):
        return run_fast_to_integers(job, position, SCALE_AND_SHIFT)
    if job.step.source == F32:
        return run_fast_to_floats(job, position, F32, SCALE_AND_SHIFT)
    if job.step.source == U8:
        return run_fast_to_floats(job, position, U8, SCALE_AND_SHIFT)
    return run_fast_from_shorts(job, position, SCALE_AND_SHIFT)


cdef inline Py_ssize_t run_fast_quantized(StepRun* job, Py_ssize_t position) noexcept nogil:
    if job.step.target == I8:
        return run_fast_from_floats(job, position, I8, DIVIDE_AND_SHIFT)
    if job.step.target == U8:
        return run_fast_from_floats(job, position, U8, DIVIDE_AND_SHIFT)
    if job.step.target == FEW_BITS:
        return run_fast_from_floats(job, position, FEW_BITS, DIVIDE_AND_SHIFT)
    if job.step.target == MINIFLOAT:
        return run_fast_from_floats(job, position, MINIFLOAT, DIVIDE_AND_SHIFT)
    return NO_LOOP


cdef inline Py_ssize_t run_fast_dequantized(StepRun* job, Py_ssize_t position) noexcept nogil:
    if job.step.source == I8:
        return run_fast_to_floats(job, position, I8, SHIFT_AND_SCALE)
    if job.step.source == U8:
        return run_fast_to_floats(job, position, U8, SHIFT_AND_SCALE)
    if job.step.source == FEW_BITS:
        return run_fast_to_floats(job, position, FEW_BITS, SHIFT_AND_SCALE)
    if job.step.source == MINIFLOAT:
        return run_fast_to_floats(job, position, MINIFLOAT, SHIFT_AND_SCALE)
    return NO_LOOP


cdef inline Py_ssize_t run_fast_to_floats(
    StepRun* job, Py_ssize_t position, Storage source, Formula formula
) noexcept nogil:
    if job.step.target == F32 and (source != F32 or formula != NEAREST):
        return convert_blocks(job, position, source, F32, formula, False)
    if job.step.target == F16 and source != F16:
        return convert_blocks(job, position, source, F16, formula, False)
    if job.step.target == BF16 and source != BF16:
        return convert_blocks(job, position, source, BF16, formula, False)
    return NO_LOOP


cdef inline Py_ssize_t run_fast_from_floats(
    StepRun* job, Py_ssize_t position, Storage target, Formula formula
) noexcept nogil:
    if job.step.source == F32:
        return convert_blocks(job, position, F32, target, formula, False)
    if job.step.source == F16:
        return convert_blocks(job, position, F16, target, formula, False)
    if job.step.source == BF16:
        return convert_blocks(job, position, BF16, target, formula, False)
    return NO_LOOP


cdef inline Py_ssize_t run_fast_to_integers(StepRun* job, Py_ssize_t position, Formula formula) noexcept nogil:
    if job.step.target == U8:
        return convert_blocks(job, position, F32, U8, formula, False)
    if job.step.target == I8:
        return convert_blocks(job, position, F32, I8, formula, False)
    if job.step.target == U16:
        return convert_blocks(job, position, F32, U16, formula, False)
    if job.step.target == I16:
        return convert_blocks(job, position, F32, I16, formula, False)
    return NO_LOOP


cdef inline Py_ssize_t run_fast_from_shorts(StepRun* job, Py_ssize_t position, Formula formula) noexcept nogil:
    if job.step.target != F32:
        return NO_LOOP
    if job.step.source == U16:
        return convert_blocks(job, position, U16, F32, formula, False)
    if job.step.source == I16:
        return convert_blocks(job, position, I16, F32, formula, False)
    return NO_LOOP


cdef inline Py_ssize_t convert_blocks(
    StepRun* job, Py_ssize_t position, Storage source_storage, Storage target_storage, Formula formula, bint mends
) noexcept nogil:
    """Run the mending loop if `mends`, or else the fast loop. Return the position that it reaches."""
    cdef Py_ssize_t part
    cdef Py_ssize_t count = job.count
    cdef Py_ssize_t end = min(count, position + MENDED_RUN) if mends else count
    cdef Py_ssize_t following = position + BLOCK if position else job.lead  # The next block begins here.
    cdef Py_ssize_t ahead = job.steps.ahead if job.step == job.steps.step else 0  # Later steps read from a buffer.
    cdef u8[::1] source = line(<u8*>job.source, count * width_of(source_storage))
    cdef u8[::1] target = line(<u8*>job.target, count * width_of(target_storage))
    cdef BitLayout source_layout = layout_for(source_storage, &job.steps.source)
    cdef BitLayout target_layout = layout_for(target_storage, &job.steps.target)
    cdef FactorLookup scale = job.scale
    cdef FactorLookup shift = job.shift
    cdef i32s limit = all_ints(largest_usual(target_storage, target_layout))
    cdef FaultLanes faulty
    cdef f32s inputs[PARTS]  # These are a block's values before the formula is applied.
    cdef f32s values[PARTS]
    cdef i32s integers[PARTS]
    cdef bint fits_bfloat16 = not is_scaled(formula) and width_of(source_storage) == 1
    cdef bint passes_specials = keeps_specials(source_storage) and keeps_specials(target_storage)
    cdef bint has_fractions = job.steps.rule == ENCODE
    cdef bint saturates = formula == DIVIDE_AND_SHIFT and target_storage == MINIFLOAT and target_layout.sign
    if not mends and is_scaled(formula) and is_integer(source_storage):
        if (
            scale.log_repeat == shift.log_repeat == ONE_FOR_ALL
            and must_fit(source_storage, target_storage, formula, scale, shift, 0)
        ):
            scale_unchecked(job, position, source_storage, target_storage, formula)
            return count
    if saturates:  # Scales are chosen to fill the range, so values beyond it are common. The fast loop clamps them.
        limit = all_ints(INFINITE - 1)
    faulty.overflow = faulty.invalid = faulty.saturated = all_ints(0)

    while position < end:
        position = min(position, count - BLOCK)
        if not mends:
            prefetch_block(&source[position * width_of(source_storage)] + ahead, source_storage)
            if has_specials(source_storage, source_layout, &source[position]):
                break
        load_block(inputs, source_storage, source_layout, &source[position * width_of(source_storage)], mends)
        if not mends and formula == DIVIDE_AND_SHIFT and is_integer(target_storage):
            if not quantize_block(integers, inputs, has_fractions, scale, shift, position):
                break
            store_integers(&target[position * width_of(target_storage)], target_storage, target_layout, integers)
            position = following
            following += BLOCK
            continue

        apply_formula(values, inputs, formula, is_integer(target_storage), scale, shift, position)
        if mends:
            for part in range(PARTS):
                if formula == DIVIDE_AND_SHIFT:
                    values[part] = shift_where_undefined(
                        values[part], inputs[part], factors_at(scale, position, part),
                        factors_at(shift, position, part), is_integer(target_storage), &faulty,
                    )
                values[part] = made_storable(
                    values[part], inputs[part], target_storage, target_layout, formula, &faulty
                )
        elif not must_fit(source_storage, target_storage, formula, scale, shift, position):
            if any_above(largest_magnitude(values), limit):
                if not passes_specials or any_above(largest_but_specials(values, inputs), limit):
                    break
            if saturates:
                for part in range(PARTS):
                    values[part] = clamped_to(values[part], float_bits_for(target_layout, target_layout.largest))

        if is_integer(target_storage):
            make_integers(integers, values, formula, target_layout, &faulty)
            store_integers(&target[position * width_of(target_storage)], target_storage, target_layout, integers)
        else:
            store_floats(
                &target[position * width_of(target_storage)], target_storage, target_layout, values, fits_bfloat16
            )
        position = following
        following += BLOCK

    # Multiplying a flag by a test gives the flag or 0, with no branch.
    if mends:
        job.faults |= (any_bit(faulty.overflow) * OVERFLOW) | (any_bit(faulty.invalid) * INVALID)
    if mends or formula == TRUNCATE:
        job.faults |= any_bit(faulty.saturated) * SATURATED
    return position


cdef inline void scale_unchecked(
    const StepRun* job, Py_ssize_t position, Storage source_storage, Storage target_storage, Formula formula
) noexcept nogil:
    """Convert integers to floats with one scale and one shift. The results are known to fit, so it tests none."""
    cdef Py_ssize_t part
    cdef Py_ssize_t count = job.count
    cdef Py_ssize_t following = position + BLOCK if position else job.lead
    cdef Py_ssize_t ahead = job.steps.ahead
    cdef u8[::1] source = line(<u8*>job.source, count * width_of(source_storage))
    cdef u8[::1] target = line(<u8*>job.target, count * width_of(target_storage))
    cdef BitLayout source_layout = layout_of(&job.steps.source)
    cdef BitLayout target_layout = layout_for(target_storage, &job.steps.target)
    cdef f32s scale = factors_at(job.scale, 0, 0)
    cdef f32s shift = factors_at(job.shift, 0, 0)
    cdef f32s values[PARTS]
    while position < count:
        position = min(position, count - BLOCK)
        prefetch_block(&source[position * width_of(source_storage)] + ahead, source_storage)
        load_block(values, source_storage, source_layout, &source[position * width_of(source_storage)], False)
        for part in range(PARTS):
            if formula == SCALE_AND_SHIFT:
                values[part] = values[part] * scale + shift
            else:
                values[part] = (values[part] - shift) * scale
        store_floats(&target[position * width_of(target_storage)], target_storage, target_layout, values, False)
        position = following
        following += BLOCK


cdef inline void prefetch_block(const u8* place, Storage storage) noexcept nogil:
    """Prefetch the cache lines of one block. A block of half a line or less is not prefetched."""
    for number in range((BLOCK * width_of(storage) + LINE // 2 - 1) // LINE):
        prefetch_line(place + LINE * number)


cdef inline BitLayout layout_for(Storage storage, const Format* format) noexcept nogil:
    """Return the bit layout of one side of a step.

    A side that is float32 may be a buffer between two steps, which the conversion's `format` does not describe.
    """
    if storage != F32:
        return layout_of(format)
    return BitLayout(
        dropped=0, rebias=0, sign=SIGN, magnitude=~SIGN, largest=INFINITE - 1, infinity=INFINITE, nan=~SIGN,
        fits_half=False,
    )


cdef inline int largest_usual(Storage target, BitLayout target_layout) noexcept nogil:
    """Return the largest magnitude that the fast loop may store, as the bits of a float32."""
    if is_integer(target):
        return TWO_TO_THE_31 - 1
    if target == BOOL:
        return INFINITE - 1
    if target_layout.sign or target == POWER_OF_TWO:
        return last_to_fit(target_layout)
    return -1  # An unsigned float must have its negative values replaced, so the mending loop takes every block.


cdef inline bint is_scaled(Formula formula) noexcept nogil:
    return formula != TRUNCATE and formula != NEAREST


cdef inline bint keeps_specials(Storage storage) noexcept nogil:
    """Return whether infinity and the default quiet NaN can be loaded from and stored to a storage as they are."""
    return storage == F32 or storage == BF16 or (storage == F16 and HAS_F16)


cdef inline bint must_fit(
    Storage source, Storage target, Formula formula, FactorLookup scale, FactorLookup shift, Py_ssize_t position
) noexcept nogil:
    """Return whether the formats and the factors alone show that each value of a block is usual."""
    cdef bint is_one_byte_integer = source in (U8, I8, FEW_BITS, BOOL)
    if (target != F32 and target != F16 and target != BF16) or formula == DIVIDE_AND_SHIFT:
        return False
    if not is_scaled(formula):
        return is_one_byte_integer or target == F32 or (target == BF16 and source == MINIFLOAT)
    if not is_one_byte_integer and (target == F16 or source not in (U16, I16, MINIFLOAT)):
        return False
    return has_one_factor_within(scale, position, SAFE_SCALE) and has_one_factor_within(shift, position, SAFE_SHIFT)


cdef inline bint has_one_factor_within(FactorLookup factors, Py_ssize_t position, float magnitude) noexcept nogil:
    """Return whether the block at `position` has a single factor, whose magnitude is at most `magnitude`."""
    # The floats are compared by their bits, and `<< 1` drops the sign bits.
    return factors.log_repeat and (
        ((<u32*>factors.start)[position >> factors.log_repeat] << 1) <= (bits_of(magnitude) << 1)
    )


cdef inline f32s clamped_to(f32s values, int magnitude) noexcept nogil:
    """Return copysign(min(abs(value), magnitude), value), where `magnitude` is given as the bits of a float32."""
    return as_floats((as_ints(values) & <int>SIGN) | lesser(magnitude_of(values), all_ints(magnitude)))


cdef inline i32s largest_magnitude(const f32s* values) noexcept nogil:
    """Return the largest magnitude in each lane of a block, as the bits of a float32."""
    cdef Py_ssize_t part
    cdef i32s largest = magnitude_of(values[0])
    for part in range(1, PARTS):
        largest = greater(largest, magnitude_of(values[part]))
    return largest


cdef inline i32s largest_but_specials(const f32s* values, const f32s* inputs) noexcept nogil:
    """Return the largest magnitude in each lane, leaving out each infinity and default quiet NaN of the source.

    Attention masks and missing data are made of such values, so they should not stop the fast loop.
    """
    cdef Py_ssize_t part
    cdef i32s magnitude, special
    cdef i32s largest = all_ints(0)
    for part in range(PARTS):
        magnitude = magnitude_of(values[part])
        special = is_equal(magnitude | (1 << 22), <int>QUIET_NAN)  # Setting the quiet bit matches infinity too.
        special &= is_equal(magnitude - magnitude_of(inputs[part]), 0)
        largest = greater(largest, magnitude & ~special)
    return largest


cdef inline void apply_formula(
    f32s* values, const f32s* inputs, Formula formula, bint to_integers, FactorLookup scale, FactorLookup shift,
    Py_ssize_t position,
) noexcept nogil:
    """Set `values` to the formula's results for the `inputs` of the block at `position`."""
    cdef Py_ssize_t part
    for part in range(PARTS):
        values[part] = inputs[part]
    if formula == SCALE_AND_SHIFT:
        apply_factors(values, MULTIPLY, scale, position)
        apply_factors(values, ADD, shift, position)
    elif formula == SHIFT_AND_SCALE:
        apply_factors(values, SUBTRACT, shift, position)
        apply_factors(values, MULTIPLY, scale, position)
    elif formula == DIVIDE_AND_SHIFT:
        apply_factors(values, DIVIDE, scale, position)
        # With an `if` around this loop, GCC stops unrolling the work on a block in the mending loop.
        for part in range(PARTS if to_integers else 0):
            values[part] = rounded_if_shift_is_whole(values[part], factors_at(shift, position, part))
        apply_factors(values, ADD, shift, position)


cdef inline bint quantize_block(
    i32s* integers, f32s* values, bint has_fractions, FactorLookup scale, FactorLookup shift, Py_ssize_t position
) noexcept nogil:
    """Set `integers` to a block's codes, before they are clamped. Return False if any value is unusual.

    Whole shifts are added as integers, which shortens the dependency chain after the division. A shift may have a
    fractional part only if `has_fractions`. This function overwrites `values`.
    """
    cdef Py_ssize_t part
    cdef f32s shifts
    cdef i32s outside = all_ints(0)
    apply_factors(values, DIVIDE, scale, position)
    if shift.log_repeat and not has_fractions:
        for part in range(PARTS):
            integers[part] = rounded(factors_at(shift, position, part))
    else:
        for part in range(PARTS):
            shifts = factors_at(shift, position, part)
            # A shift with a fraction is added before the rounding, and a whole one after it.
            values[part] += as_floats(as_ints(shifts) & ~are_whole(shifts))
            integers[part] = rounded(shifts) & are_whole(shifts)
    for part in range(PARTS):
        integers[part] += rounded(values[part])
        outside |= rounded(values[part]) + (1 << 30)  # This is negative for NaN, and from about 2 ** 30 on.
    return not any_above(all_ints(0), outside)


cdef inline i32s are_whole(f32s values) noexcept nogil:
    """Return a mask of the values that have no fraction."""
    return is_equal(as_ints(nearest_whole(values)) ^ as_ints(values), 0)


cdef inline f32s rounded_if_shift_is_whole(f32s values, f32s shift) noexcept nogil:
    """Round the quotients whose shift is whole. The others are rounded later, once their shift has been added."""
    return as_floats(choose(are_whole(shift), as_ints(nearest_whole(values)), as_ints(values)))


cdef inline void apply_factors(
    f32s* values, Operation operation, FactorLookup factors, Py_ssize_t position
) noexcept nogil:
    """Combine each value of the block at `position` with its scale or its shift, in place."""
    cdef Py_ssize_t part
    if factors.log_repeat:  # The loop is unswitched by hand, so the same test in `factors_at` folds away.
        for part in range(PARTS):
            values[part] = combined(values[part], operation, factors_at(factors, position, part))
    else:
        for part in range(PARTS):
            values[part] = combined(values[part], operation, factors_at(factors, position, part))


cdef inline f32s factors_at(FactorLookup factors, Py_ssize_t position, Py_ssize_t part) noexcept nogil:
    """Return the scales or the shifts for one vector of the block at `position`."""
    if factors.log_repeat:
        return all_floats((<f32*>factors.start)[position >> factors.log_repeat])
    return load_f32(<f32*>factors.start + position + part * FLOAT_LANES)


cdef inline f32s combined(f32s a, Operation operation, f32s b) noexcept nogil:
    if operation == ADD:
        return a + b
    if operation == SUBTRACT:
        return a - b
    if operation == MULTIPLY:
        return a * b
    return a / b


cdef inline f32s shift_where_undefined(
    f32s values, f32s inputs, f32s scale, f32s shift, bint to_integers, FaultLanes* faulty
) noexcept nogil:
    """Return quantized values, with the shift alone where the scale is 0 or an integer target would get a NaN."""
    cdef i32s is_undefined = is_equal(magnitude_of(scale), 0) & ~is_nan(inputs)
    if to_integers:
        is_undefined |= is_nan(values)
        faulty.invalid |= is_nan(inputs)
    return as_floats(choose(is_undefined, as_ints(shift), as_ints(values)))


cdef inline f32s made_storable(
    f32s values, f32s inputs, Storage target, BitLayout target_layout, Formula formula, FaultLanes* faulty
) noexcept nogil:
    """Return the values with stand-ins for any that the target cannot take, and mark the lanes that have faults."""
    cdef i32s magnitude = magnitude_of(values)
    cdef i32s nan = is_nan(values)
    cdef i32s too_large
    cdef bint saturates = not target_layout.infinity or (formula == DIVIDE_AND_SHIFT and width_of(target) == 1)
    # If the target can take a NaN, only one that the formula has made is a fault.
    faulty.invalid |= (nan & ~is_nan(inputs)) if target == BOOL or target_layout.nan else nan
    if target == BOOL:
        return values
    too_large = is_above(
        magnitude,
        largest_usual(target, target_layout)
        if target_layout.sign or is_integer(target)
        else last_to_fit(target_layout),
    )
    if is_integer(target):
        if formula == TRUNCATE:  # NumPy casts through int32, and calls a value invalid if that cannot hold it.
            faulty.invalid |= too_large & ~is_equal(as_ints(values), <int>SIGN | <int>TWO_TO_THE_31)
        return as_floats(~nan & as_ints(clamped_to(values, TWO_TO_THE_31 - 1)))
    if saturates:
        faulty.saturated |= too_large & ~nan
    else:
        faulty.overflow |= too_large & ~nan & ~is_above(magnitude_of(inputs), <int>INFINITE - 1)
    if target == F32 or (target == F16 and HAS_F16):
        return values
    return with_stand_ins(target_layout, values, saturates)


cdef inline void make_integers(
    i32s* integers, const f32s* values, Formula formula, BitLayout target_layout, FaultLanes* faulty
) noexcept nogil:
    """Truncate or round a block to int32. When it truncates, it marks the lanes that the store will have to clamp."""
    cdef Py_ssize_t part
    for part in range(PARTS):
        if formula == TRUNCATE:
            integers[part] = truncated(values[part])
            # Adding `sign` maps the format's range to [0, 2 ** bits), so any higher bit marks a value out of range.
            faulty.saturated |= (integers[part] + target_layout.sign) & ~(target_layout.sign | target_layout.magnitude)
        else:
            integers[part] = rounded(values[part])
