# Conversions between the formats that float32 holds exactly, in one pass: load a block, scale it, and store it.
#
# The quick loop stops at a block that may hold a fault, or a value that the target cannot take as it is. The careful
# loop, which is the same source, then does a few blocks and says what it met.

from stridekit._engine.kernels.blocks cimport has_specials, is_integer, load_block, store_floats, store_integers, width_of
from stridekit._engine.kernels.codes cimport Coding, bits_for, coding_of, last_to_fit, with_stand_ins
from stridekit._engine.kernels.numbers cimport (
    BLOCK,
    FLOAT_LANES,
    HAS_F16,
    INFINITE,
    PARTS,
    QUIET_NAN,
    SIGN,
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
    nearest_whole,
    rounded,
    size_of,
    truncated,
)
from stridekit._engine.kernels.words cimport bits_of, f32, line, u8, u32
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.formats cimport (
    BF16, BOOL, F16, F32, FEW_BITS, I8, I16, MINIFLOAT, POWER_OF_TWO, U8, U16, Format, Storage,
)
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


cdef struct Spread:  # The factor of number `i` is `start[i >> log]`. Unless `log` is 0, a block has one factor.
    address start
    int log

cdef struct Pass:  # One step, on some numbers.
    const Steps* steps
    const Step* step
    address target, source
    Py_ssize_t count
    Py_ssize_t lead  # Where the second block begins. It may overlap the first, and the last may the one before.
    Spread scale, shift
    int faults

ctypedef Py_ssize_t (*Loop)(Pass* job, Py_ssize_t position) noexcept nogil

cdef extern from "numbers.h" nogil:
    Loop out_of_line(Loop loop)
    void __builtin_prefetch(const void* place, int for_writing, int nearness)

cdef enum:
    CAREFUL_RUN = 256  # Numbers. Where one is unusual more tend to be, and each change of loops costs a wrong guess.
    ONE_FOR_ALL = 63  # The `log` of a spread that has one factor.
    TWO_TO_THE_31 = 0x4F000000

cdef enum Operation:
    ADD, SUBTRACT, MULTIPLY, DIVIDE

cdef struct Marks:  # Lanes that have met each fault.
    i32s overflow, invalid, saturated


cdef inline void run_pass(Pass* job) noexcept nogil:
    """On BLOCK numbers at least."""
    cdef Py_ssize_t position = out_of_line(quickly)(job, 0)
    while position < job.count:
        position = out_of_line(carefully)(job, position)
        if position < job.count:
            position = out_of_line(quickly)(job, position)


cdef inline Py_ssize_t carefully(Pass* job, Py_ssize_t position) noexcept nogil:
    return convert_blocks(job, position, job.step.source, job.step.target, job.step.formula, True)


cdef inline Py_ssize_t quickly(Pass* job, Py_ssize_t position) noexcept nogil:
    """Common conversions have a loop of their own. The others share one that chooses its way for each block."""
    cdef Py_ssize_t reached = -1
    if job.step.formula == SCALE_AND_SHIFT:
        reached = quickly_scaled(job, position)
    elif job.step.formula == DIVIDE_AND_SHIFT:
        reached = quickly_quantized(job, position)
    elif job.step.formula == SHIFT_AND_SCALE:
        reached = quickly_dequantized(job, position)
    else:
        reached = quickly_unscaled(job, position)
    if reached >= 0:
        return reached
    return convert_blocks(job, position, job.step.source, job.step.target, job.step.formula, False)


cdef inline Py_ssize_t quickly_unscaled(Pass* job, Py_ssize_t position) noexcept nogil:
    if job.step.target == MINIFLOAT:
        return from_floats(job, position, MINIFLOAT, NEAREST)
    if job.step.source == F32 and is_integer(job.step.target):
        if job.step.formula == TRUNCATE:
            return to_integers(job, position, TRUNCATE)
        return to_integers(job, position, NEAREST)
    if job.step.source == F32:
        return to_floats(job, position, F32, NEAREST)
    if job.step.source == F16:
        return to_floats(job, position, F16, NEAREST)
    if job.step.source == BF16:
        return to_floats(job, position, BF16, NEAREST)
    if job.step.source == MINIFLOAT:
        return to_floats(job, position, MINIFLOAT, NEAREST)
    if job.step.source == U8:
        return to_floats(job, position, U8, NEAREST)
    if job.step.source == I8:
        return to_floats(job, position, I8, NEAREST)
    if job.step.source == BOOL:
        return to_floats(job, position, BOOL, NEAREST)
    return from_shorts(job, position, NEAREST)


cdef inline Py_ssize_t quickly_scaled(Pass* job, Py_ssize_t position) noexcept nogil:
    if job.step.source == F32 and is_integer(job.step.target):
        return to_integers(job, position, SCALE_AND_SHIFT)
    if job.step.source == F32:
        return to_floats(job, position, F32, SCALE_AND_SHIFT)
    if job.step.source == U8:
        return to_floats(job, position, U8, SCALE_AND_SHIFT)
    return from_shorts(job, position, SCALE_AND_SHIFT)


cdef inline Py_ssize_t quickly_quantized(Pass* job, Py_ssize_t position) noexcept nogil:
    if job.step.target == I8:
        return from_floats(job, position, I8, DIVIDE_AND_SHIFT)
    if job.step.target == U8:
        return from_floats(job, position, U8, DIVIDE_AND_SHIFT)
    if job.step.target == FEW_BITS:
        return from_floats(job, position, FEW_BITS, DIVIDE_AND_SHIFT)
    return from_floats(job, position, MINIFLOAT, DIVIDE_AND_SHIFT) if job.step.target == MINIFLOAT else -1


cdef inline Py_ssize_t quickly_dequantized(Pass* job, Py_ssize_t position) noexcept nogil:
    if job.step.source == I8:
        return to_floats(job, position, I8, SHIFT_AND_SCALE)
    if job.step.source == U8:
        return to_floats(job, position, U8, SHIFT_AND_SCALE)
    if job.step.source == FEW_BITS:
        return to_floats(job, position, FEW_BITS, SHIFT_AND_SCALE)
    return to_floats(job, position, MINIFLOAT, SHIFT_AND_SCALE) if job.step.source == MINIFLOAT else -1


cdef inline Py_ssize_t to_floats(Pass* job, Py_ssize_t position, Storage source, Formula formula) noexcept nogil:
    if job.step.target == F32 and (source != F32 or formula != NEAREST):
        return convert_blocks(job, position, source, F32, formula, False)
    if job.step.target == F16 and source != F16:
        return convert_blocks(job, position, source, F16, formula, False)
    if job.step.target == BF16 and source != BF16:
        return convert_blocks(job, position, source, BF16, formula, False)
    return -1


cdef inline Py_ssize_t from_floats(Pass* job, Py_ssize_t position, Storage target, Formula formula) noexcept nogil:
    if job.step.source == F32:
        return convert_blocks(job, position, F32, target, formula, False)
    if job.step.source == F16:
        return convert_blocks(job, position, F16, target, formula, False)
    return convert_blocks(job, position, BF16, target, formula, False) if job.step.source == BF16 else -1


cdef inline Py_ssize_t to_integers(Pass* job, Py_ssize_t position, Formula formula) noexcept nogil:
    if job.step.target == U8:
        return convert_blocks(job, position, F32, U8, formula, False)
    if job.step.target == I8:
        return convert_blocks(job, position, F32, I8, formula, False)
    if job.step.target == U16:
        return convert_blocks(job, position, F32, U16, formula, False)
    return convert_blocks(job, position, F32, I16, formula, False) if job.step.target == I16 else -1


cdef inline Py_ssize_t from_shorts(Pass* job, Py_ssize_t position, Formula formula) noexcept nogil:
    if job.step.target != F32:
        return -1
    if job.step.source == U16:
        return convert_blocks(job, position, U16, F32, formula, False)
    return convert_blocks(job, position, I16, F32, formula, False) if job.step.source == I16 else -1


cdef inline Py_ssize_t convert_blocks(
    Pass* job, Py_ssize_t position, Storage source_storage, Storage target_storage, Formula formula, bint careful
) noexcept nogil:
    """Returns the position that it has reached."""
    cdef Py_ssize_t part, count = job.count, end = min(count, position + CAREFUL_RUN) if careful else count
    cdef Py_ssize_t following = position + BLOCK if position else job.lead
    cdef Py_ssize_t ahead = job.steps.ahead if job.step == job.steps.step else 0
    cdef u8[::1] source = line(<u8*>job.source, count * width_of(source_storage))
    cdef u8[::1] target = line(<u8*>job.target, count * width_of(target_storage))
    cdef Coding given = coding_for(source_storage, &job.steps.source)
    cdef Coding wanted = coding_for(target_storage, &job.steps.target)
    cdef Spread scale = job.scale, shift = job.shift
    cdef i32s limit = all_ints(last_usual(target_storage, wanted))
    cdef Marks marks
    cdef f32s before[PARTS]
    cdef f32s values[PARTS]
    cdef i32s whole[PARTS]
    cdef bint is_exact = not is_scaled(formula) and width_of(source_storage) == 1  # In bfloat16.
    cdef bint passes_specials = is_wide_float(source_storage) and is_wide_float(target_storage)
    cdef bint has_fractions = job.steps.rule == ENCODE
    cdef bint saturates = formula == DIVIDE_AND_SHIFT and target_storage == MINIFLOAT and wanted.sign
    if not careful and is_scaled(formula) and is_integer(source_storage) and scale.log == shift.log == ONE_FOR_ALL:
        if must_fit(source_storage, target_storage, formula, scale, shift, 0):
            scale_evenly(job, position, source_storage, target_storage, formula)
            return count
    if saturates:  # As a scale is chosen to fill the range, that is nothing unusual.
        limit = all_ints(INFINITE - 1)
    marks.overflow = marks.invalid = marks.saturated = all_ints(0)
    while position < end:
        position = min(position, count - BLOCK)
        if not careful:
            prefetch_block(&source[position * width_of(source_storage)] + ahead, source_storage)
        if not careful and has_specials(source_storage, given, &source[position]):
            break
        load_block(before, source_storage, given, &source[position * width_of(source_storage)], careful)
        if not careful and formula == DIVIDE_AND_SHIFT and is_integer(target_storage):
            if not quantize_block(whole, before, has_fractions, scale, shift, position):
                break
            store_integers(&target[position * width_of(target_storage)], target_storage, wanted, whole)
            position, following = following, following + BLOCK
            continue
        compute(values, before, formula, is_integer(target_storage), scale, shift, position)
        if careful:
            for part in range(PARTS):
                if formula == DIVIDE_AND_SHIFT:
                    values[part] = or_shift(
                        values[part], before[part], factor(scale, position, part), factor(shift, position, part),
                        is_integer(target_storage), &marks,
                    )
                values[part] = tamed(values[part], before[part], target_storage, wanted, formula, &marks)
        elif not must_fit(source_storage, target_storage, formula, scale, shift, position):
            if any_above(largest_size(values), limit):
                if not passes_specials or any_above(largest_but_specials(values, before), limit):
                    break
            for part in range(PARTS if saturates else 0):
                values[part] = no_larger(values[part], bits_for(wanted, wanted.largest))
        if is_integer(target_storage):
            to_whole(whole, values, formula, wanted, &marks)
            store_integers(&target[position * width_of(target_storage)], target_storage, wanted, whole)
        else:
            store_floats(&target[position * width_of(target_storage)], target_storage, wanted, values, is_exact)
        position, following = following, following + BLOCK
    if careful:
        job.faults |= any_bit(marks.overflow) * OVERFLOW | any_bit(marks.invalid) * INVALID
    if careful or formula == TRUNCATE:
        job.faults |= any_bit(marks.saturated) * SATURATED
    return position


cdef inline void scale_evenly(
    const Pass* job, Py_ssize_t position, Storage source_storage, Storage target_storage, Formula formula
) noexcept nogil:
    """Integers to floats that must fit, by one scale and one shift: a loop with nothing to decide."""
    cdef Py_ssize_t part, count = job.count, following = position + BLOCK if position else job.lead
    cdef Py_ssize_t ahead = job.steps.ahead
    cdef u8[::1] source = line(<u8*>job.source, count * width_of(source_storage))
    cdef u8[::1] target = line(<u8*>job.target, count * width_of(target_storage))
    cdef Coding given = coding_of(&job.steps.source), wanted = coding_for(target_storage, &job.steps.target)
    cdef f32s scale = factor(job.scale, 0, 0), shift = factor(job.shift, 0, 0)
    cdef f32s values[PARTS]
    while position < count:
        position = min(position, count - BLOCK)
        prefetch_block(&source[position * width_of(source_storage)] + ahead, source_storage)
        load_block(values, source_storage, given, &source[position * width_of(source_storage)], False)
        for part in range(PARTS):
            if formula == SCALE_AND_SHIFT:
                values[part] = values[part] * scale + shift
            else:
                values[part] = (values[part] - shift) * scale
        store_floats(&target[position * width_of(target_storage)], target_storage, wanted, values, False)
        position, following = following, following + BLOCK


cdef inline void prefetch_block(const u8* place, Storage storage) noexcept nogil:
    for number in range((BLOCK * width_of(storage) + 31) // 64):
        __builtin_prefetch(place + 64 * number, 0, 3)


cdef inline Coding coding_for(Storage storage, const Format* format) noexcept nogil:
    if storage != F32:
        return coding_of(format)
    return Coding(0, 0, SIGN, ~SIGN, INFINITE - 1, INFINITE, ~SIGN, False)


cdef inline int last_usual(Storage target, Coding wanted) noexcept nogil:
    """The size of the largest value that the quick loop may store."""
    if is_integer(target):
        return TWO_TO_THE_31 - 1
    return INFINITE - 1 if target == BOOL else last_to_fit(wanted) if wanted.sign or target == POWER_OF_TWO else -1


cdef inline bint is_scaled(Formula formula) noexcept nogil:
    return formula != TRUNCATE and formula != NEAREST


cdef inline bint is_wide_float(Storage storage) noexcept nogil:
    """Whether it takes infinity and the usual NaN with no stand-in."""
    return storage == F32 or storage == BF16 or storage == F16 and HAS_F16


cdef inline bint must_fit(
    Storage source, Storage target, Formula formula, Spread scale, Spread shift, Py_ssize_t position
) noexcept nogil:
    """Whether a block is known to be usual without a look at its values."""
    cdef bint is_small = source in (U8, I8, FEW_BITS, BOOL)
    if target != F32 and target != F16 and target != BF16 or formula == DIVIDE_AND_SHIFT:
        return False
    if not is_scaled(formula):
        return is_small or target == F32 or target == BF16 and source == MINIFLOAT
    if not is_small and (target == F16 or source not in (U16, I16, MINIFLOAT)):
        return False
    return is_within(scale, position, 64) and is_within(shift, position, 256)


cdef inline bint is_within(Spread factors, Py_ssize_t position, float size) noexcept nogil:
    """Whether a block has one factor, of this size at most."""
    return factors.log and (<u32*>factors.start)[position >> factors.log] << 1 <= bits_of(size) << 1


cdef inline f32s no_larger(f32s values, int size) noexcept nogil:
    return as_floats(as_ints(values) & <int>SIGN | lesser(size_of(values), all_ints(size)))


cdef inline i32s largest_size(const f32s* values) noexcept nogil:
    cdef Py_ssize_t part
    cdef i32s largest = size_of(values[0])
    for part in range(1, PARTS):
        largest = greater(largest, size_of(values[part]))
    return largest


cdef inline i32s largest_but_specials(const f32s* values, const f32s* before) noexcept nogil:
    """Without the infinities and usual NaNs that were so in the source, of which masks and missing data are made."""
    cdef Py_ssize_t part
    cdef i32s size, special, largest = all_ints(0)
    for part in range(PARTS):
        size = size_of(values[part])
        special = is_equal(size | 1 << 22, <int>QUIET_NAN) & is_equal(size - size_of(before[part]), 0)
        largest = greater(largest, size & ~special)
    return largest


cdef inline void compute(
    f32s* values, const f32s* before, Formula formula, bint is_whole, Spread scale, Spread shift, Py_ssize_t position
) noexcept nogil:
    cdef Py_ssize_t part
    for part in range(PARTS):
        values[part] = before[part]
    if formula == SCALE_AND_SHIFT:
        apply(values, MULTIPLY, scale, position)
        apply(values, ADD, shift, position)
    elif formula == SHIFT_AND_SCALE:
        apply(values, SUBTRACT, shift, position)
        apply(values, MULTIPLY, scale, position)
    elif formula == DIVIDE_AND_SHIFT:
        apply(values, DIVIDE, scale, position)
        for part in range(PARTS if is_whole else 0):
            values[part] = rounded_before(values[part], factor(shift, position, part))
        apply(values, ADD, shift, position)


cdef inline bint quantize_block(
    i32s* whole, f32s* values, bint has_fractions, Spread scale, Spread shift, Py_ssize_t position
) noexcept nogil:
    """Adds whole shifts as integers, so that little waits for the divider. Returns False if a value is unusual."""
    cdef Py_ssize_t part
    cdef f32s shifts
    cdef i32s outside = all_ints(0)
    apply(values, DIVIDE, scale, position)
    if shift.log and not has_fractions:
        for part in range(PARTS):
            whole[part] = rounded(factor(shift, position, part))
    else:
        for part in range(PARTS):
            shifts = factor(shift, position, part)
            values[part] += as_floats(as_ints(shifts) & ~are_whole(shifts))
            whole[part] = rounded(shifts) & are_whole(shifts)
    for part in range(PARTS):
        whole[part] += rounded(values[part])
        outside |= rounded(values[part]) + (1 << 30)
    return not any_above(all_ints(0), outside)


cdef inline i32s are_whole(f32s values) noexcept nogil:
    return is_equal(as_ints(nearest_whole(values)) ^ as_ints(values), 0)


cdef inline f32s rounded_before(f32s values, f32s shift) noexcept nogil:
    """Where the shift is whole. Elsewhere only their sum is rounded."""
    return as_floats(choose(are_whole(shift), as_ints(nearest_whole(values)), as_ints(values)))


cdef inline void apply(f32s* values, Operation operation, Spread factors, Py_ssize_t position) noexcept nogil:
    cdef Py_ssize_t part
    if factors.log:  # The same loop twice, so that each knows where its factors lie.
        for part in range(PARTS):
            values[part] = combined(values[part], operation, factor(factors, position, part))
    else:
        for part in range(PARTS):
            values[part] = combined(values[part], operation, factor(factors, position, part))


cdef inline f32s factor(Spread factors, Py_ssize_t position, Py_ssize_t part) noexcept nogil:
    if factors.log:
        return all_floats((<f32*>factors.start)[position >> factors.log])
    return load_f32(<f32*>factors.start + position + part * FLOAT_LANES)


cdef inline f32s combined(f32s a, Operation operation, f32s b) noexcept nogil:
    return a + b if operation == ADD else a - b if operation == SUBTRACT else a * b if operation == MULTIPLY else a / b


cdef inline f32s or_shift(f32s values, f32s before, f32s scale, f32s shift, bint is_whole, Marks* marks) noexcept nogil:
    """The shift alone where the scale is 0, and for NaN on its way to an integer."""
    cdef i32s is_void = is_equal(size_of(scale), 0) & ~is_nan(before)
    if is_whole:
        is_void |= is_nan(values)
        marks.invalid |= is_nan(before)
    return as_floats(choose(is_void, as_ints(shift), as_ints(values)))


cdef inline f32s tamed(
    f32s values, f32s before, Storage target, Coding wanted, Formula formula, Marks* marks
) noexcept nogil:
    """What can be stored in the place of any value."""
    cdef i32s size = size_of(values), nan = is_nan(values), too_large
    cdef bint saturates = not wanted.infinity or formula == DIVIDE_AND_SHIFT and width_of(target) == 1
    marks.invalid |= nan & ~is_nan(before) if target == BOOL or wanted.nan else nan
    if target == BOOL:
        return values
    too_large = is_above(size, last_usual(target, wanted) if wanted.sign or is_integer(target) else last_to_fit(wanted))
    if is_integer(target):
        if formula == TRUNCATE:
            marks.invalid |= too_large & ~is_equal(as_ints(values), <int>SIGN | <int>TWO_TO_THE_31)
        return as_floats(~nan & as_ints(no_larger(values, TWO_TO_THE_31 - 1)))
    if saturates:
        marks.saturated |= too_large & ~nan
    else:
        marks.overflow |= too_large & ~nan & ~is_above(size_of(before), <int>INFINITE - 1)
    return values if target == F32 or target == F16 and HAS_F16 else with_stand_ins(wanted, values, saturates)


cdef inline void to_whole(i32s* whole, const f32s* values, Formula formula, Coding wanted, Marks* marks) noexcept nogil:
    cdef Py_ssize_t part
    for part in range(PARTS):
        if formula == TRUNCATE:
            whole[part] = truncated(values[part])
            marks.saturated |= whole[part] + wanted.sign & ~(wanted.sign | wanted.magnitude)
        else:
            whole[part] = rounded(values[part])
