# The kernel that converts numbers that lie side by side, by running the steps that plan/steps.pxd has planned.
#
# A conversion of several steps takes a batch of STEP_BATCH numbers through all of them before it starts the next batch.
# The steps write to two small buffers in turn, so the numbers stay in the nearest cache on their way:
#
#     source --step 0--> buffer 0 --step 1--> buffer 1 --step 2--> buffer 0 --last step--> target
#
# narrow.pxd has the loops of the step THROUGH_FLOAT32, and wide.pxd has those of all other steps. This file cuts the
# batches, finds their scales and shifts, and chooses each step's loop by its types.

from libc.string cimport memcpy

from stridekit._engine.kernels cimport narrow, wide
from stridekit._engine.kernels.blocks cimport width_of
from stridekit._engine.kernels.checks cimport require
from stridekit._engine.kernels.codes cimport float_bits_for, layout_of
from stridekit._engine.kernels.narrow cimport ONE_FOR_ALL, FactorLookup, StepRun, changes_between_blocks
from stridekit._engine.kernels.numbers cimport BLOCK
from stridekit._engine.kernels.wide cimport FITTED_BITS, real, unsigned_or_real
from stridekit._engine.kernels.words cimport f32, f64, float_of, i8, i16, i32, i64, line, u8, u16, u32, u64
from stridekit._engine.plan cimport steps as plan
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.formats cimport (
    BF16,
    F32,
    F64,
    FLOATING,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    Storage,
    highest,
    lowest,
)
from stridekit._engine.plan.machine cimport LINE
from stridekit._engine.plan.steps cimport CAST, INVALID, MAX_STEPS, OVERFLOW, PACK, Formula, Step, Steps, plan_probe


cdef extern from * nogil:
    int __builtin_ctzll(unsigned long long value)

cdef enum:
    STEP_BATCH = 1024  # A buffer holds this many numbers of any width.
    # The extra 320 bytes take the overrun of `repeat_factors`, and stagger the buffers across cache sets.
    STEP_BUFFER_BYTES = 8 * STEP_BATCH + 320

cdef struct Factors:  # These are scales or shifts that lie side by side.
    address start
    Py_ssize_t repeat  # The first factor serves the first `repeat` numbers, the second the next as many, and so on.

cdef struct Buffers:  # A conversion works in these buffers. It is quickest if they are aligned to a cache line.
    u8 numbers[2][STEP_BUFFER_BYTES]  # These hold a batch between two steps.
    u8 factors[2][STEP_BUFFER_BYTES]  # These hold a scale and a shift for each number of a batch.

ctypedef int (*StepRunner)(StepRun* job) noexcept nogil
ctypedef int (*BatchRunner)(StepRun* job, Factors scale, Factors shift, Buffers* buffers) noexcept nogil

cdef extern from "numbers.h" nogil:  # The function that either of these returns is called, and never inlined.
    StepRunner out_of_line(StepRunner runner)
    BatchRunner batches_out_of_line "out_of_line"(BatchRunner runner)


cdef inline int convert(
    const Steps* steps, address target, address source, Py_ssize_t count, Factors scale, Factors shift, Buffers* buffers
) noexcept nogil:
    """Convert `count` numbers, and return the flags of the faults that it met.

    It reads and writes exactly those numbers, and reads only the factors that serve them. Without scales in `steps`,
    `scale` and `shift` are ignored.
    """
    require(count >= 0 and steps.count <= MAX_STEPS, "a conversion has a count of numbers, and a plan that fits")
    require(
        are_apart(target, count * steps.target_width, source, count * steps.source_width),
        "a conversion's target does not overlap its source, since some numbers are converted twice",
    )
    require(spares_factors(steps, target, count, scale), "a conversion's target does not overlap its scales")
    require(spares_factors(steps, target, count, shift), "a conversion's target does not overlap its shifts")
    cdef StepRun job
    job.steps = steps
    job.step = &steps.step[0]
    job.target = target
    job.source = source
    job.count = count
    job.lead = BLOCK
    job.faults = 0

    # A short run with one step goes straight to its loop, because a change of layout may make a call for each row.
    cdef bint is_short = steps.count == 1 and count <= STEP_BATCH and not steps.replaces_nan
    if is_short and count >= BLOCK and job.step.action == plan.THROUGH_FLOAT32:
        if not steps.scale_width or (try_lookup(&job.scale, scale, count) and try_lookup(&job.shift, shift, count)):
            narrow.run_step(&job)
            return job.faults
    elif is_short and count > 0 and job.step.action != plan.THROUGH_FLOAT32:
        if not steps.scale_width:
            return out_of_line(run_wide_step)(&job)
    return batches_out_of_line(convert_in_batches)(&job, scale, shift, buffers)


cdef inline bint are_apart(address a, Py_ssize_t a_bytes, address b, Py_ssize_t b_bytes) noexcept nogil:
    """Return whether two runs of memory have no byte in common."""
    return a + a_bytes <= b or b + b_bytes <= a


cdef inline bint spares_factors(const Steps* steps, address target, Py_ssize_t count, Factors factors) noexcept nogil:
    """Return whether a conversion's target lies apart from all the factors that the conversion reads."""
    if not steps.scale_width or not count:
        return True
    cdef Py_ssize_t factor_count = (count - 1) // factors.repeat + 1
    return are_apart(target, count * steps.target_width, factors.start, factor_count * steps.scale_width)


cdef inline bint try_lookup(FactorLookup* lookup, Factors factors, Py_ssize_t count) noexcept nogil:
    """Point `lookup` at the factors in place. Return False if the loops cannot index them so for `count` numbers."""
    lookup.start = factors.start
    lookup.log_repeat = ONE_FOR_ALL if factors.repeat >= count else __builtin_ctzll(factors.repeat)
    if factors.repeat >= count or factors.repeat == 1:
        return True
    return is_blockwise(factors.repeat) and not (count & (BLOCK - 1))


cdef inline bint is_blockwise(Py_ssize_t repeat) noexcept nogil:
    """Return whether `repeat` is a power of two of at least BLOCK, so that each block of numbers has one factor."""
    return repeat >= BLOCK and (repeat & (repeat - 1)) == 0


cdef inline int convert_in_batches(StepRun* job, Factors scale, Factors shift, Buffers* buffers) noexcept nogil:
    """Run any conversion on the job's numbers, a batch at a time. Return the flags of its faults."""
    cdef const Steps* steps = job.steps
    cdef address target = job.target
    cdef address source = job.source
    cdef Py_ssize_t position = 0
    cdef Py_ssize_t count = job.count
    cdef Py_ssize_t batch_size = STEP_BATCH  # The next batch has at most this many numbers.
    cdef bint is_one_pass = steps.count == 1 and job.step.action == plan.THROUGH_FLOAT32 and not steps.replaces_nan
    if steps.count == 0:
        memcpy(<void*>target, <void*>source, count * steps.target_width)
        return 0
    if is_one_pass:  # One pass needs no buffer for its numbers, so only its factors can limit a batch.
        batch_size = count
    elif count > STEP_BATCH:  # A short first batch aligns the later ones for vector access.
        batch_size = lead_of(steps, target, source) or STEP_BATCH
    job.scale = job.shift = FactorLookup(0, ONE_FOR_ALL)

    while position < count:
        job.source = source + position * steps.source_width
        job.count = min(count - position, batch_size)
        if steps.scale_width:
            job.scale = look_up(scale, position, &job.count, steps.scale_width, <address>buffers.factors[0])
            job.shift = look_up(shift, position, &job.count, steps.scale_width, <address>buffers.factors[1])
        job.lead = BLOCK
        if changes_between_blocks(job.scale) or changes_between_blocks(job.shift):
            # An overlapping last block could need two factors, so a partial block is left for the next batch.
            job.count = (job.count & -BLOCK) or job.count
        elif is_one_pass and job.count > STEP_BATCH:
            job.lead = lead_of(steps, target + position * steps.target_width, job.source) or BLOCK
        run_steps(job, target + position * steps.target_width, buffers)
        if steps.replaces_nan and job.faults & INVALID:
            job.faults &= ~INVALID
            replace_nans(job[0], source + position * steps.source_width, buffers)
        position += job.count
        if not is_one_pass:
            batch_size = STEP_BATCH
    return job.faults


cdef inline void run_steps(StepRun* job, address target, Buffers* buffers) noexcept nogil:
    """Take one batch through all the steps, into `target` or, if that is 0, into a buffer.

    Afterwards both `job.source` and `job.target` point at the result.
    """
    require(job.count <= STEP_BATCH or (job.steps.count == 1 and target != 0), "a batch fits the buffers that it uses")
    cdef int place
    for place in range(job.steps.count):
        job.step = &job.steps.step[place]
        job.target = target if target and place == job.steps.count - 1 else <address>buffers.numbers[place & 1]
        if job.step.action != plan.THROUGH_FLOAT32:
            job.faults |= out_of_line(run_wide_step)(job)
        elif job.count >= BLOCK:
            narrow.run_step(job)
        else:
            job.faults |= run_padded(job[0])
        job.source = job.target


cdef inline void replace_nans(StepRun job, address source, Buffers* buffers) noexcept nogil:
    """Put the recipe's replacement for NaN into the batch that the job has just written.

    The target cannot show which results were NaN, so this converts the batch again, to float32. Only a batch that has
    met a NaN pays for that.
    """
    cdef const Steps* steps = job.steps
    cdef address target_at = job.target
    cdef Steps probe
    plan_probe(&probe, steps)
    job.steps = &probe
    job.source = source
    run_steps(&job, 0, buffers)
    cdef f32[::1] numbers = line(<f32*>job.source, job.count)
    if steps.target_width == 1:
        wide.replace_nans(line(<u8*>target_at, job.count), numbers, steps.nan)
    elif steps.target_width == 2:
        wide.replace_nans(line(<u16*>target_at, job.count), numbers, steps.nan)
    elif steps.target_width == 4:
        wide.replace_nans(line(<u32*>target_at, job.count), numbers, steps.nan)
    else:
        wide.replace_nans(line(<u64*>target_at, job.count), numbers, steps.nan)


cdef inline Py_ssize_t lead_of(const Steps* steps, address target, address source) noexcept nogil:
    """Return how many numbers, fewer than BLOCK, to peel off to align the operand with the wider elements."""
    cdef Py_ssize_t width = max(steps.target_width, steps.source_width)
    cdef address wider = target if steps.target_width == width else source
    return ((-wider & (LINE - 1)) >> __builtin_ctzll(width)) & (BLOCK - 1)


cdef inline FactorLookup look_up(
    Factors factors, Py_ssize_t position, Py_ssize_t* count, Py_ssize_t width, address buffer
) noexcept nogil:
    """Return a lookup for the factors of `count` numbers from `position` on. It lowers `count` if it serves fewer.

    Each factor takes `width` bytes. Factors that the loops cannot index as `start[i >> log_repeat]` are expanded into
    `buffer`, one for each number.
    """
    cdef Py_ssize_t repeat = factors.repeat
    cdef Py_ssize_t first = 0  # This is the index of the factor of the number at `position`.
    cdef Py_ssize_t used = position  # That factor has served this many numbers already.
    if repeat == 1:
        return FactorLookup(factors.start + position * width, 0)
    if position >= repeat:
        first = position // repeat
        used = position % repeat
    factors.start += first * width
    if repeat - used >= count[0]:
        return FactorLookup(factors.start, ONE_FOR_ALL)
    if width == 4 and used == 0 and is_blockwise(repeat):
        return FactorLookup(factors.start, __builtin_ctzll(repeat))
    if repeat >= 2 * BLOCK:  # One factor serves enough numbers to pay for a batch, so the batch ends with them.
        count[0] = repeat - used
        return FactorLookup(factors.start, ONE_FOR_ALL)
    count[0] = min(count[0], <Py_ssize_t>STEP_BATCH)
    if width == 4:
        repeat_factors(line(<f32*>buffer, count[0] + 2 * BLOCK), <f32*>factors.start, used, repeat)
    else:
        repeat_factors(line(<f64*>buffer, count[0] + BLOCK), <f64*>factors.start, used, repeat)
    return FactorLookup(buffer, 0)


cdef inline void repeat_factors(real[::1] target, real* factors, Py_ssize_t used, Py_ssize_t repeat) noexcept nogil:
    """Write each factor `repeat` times, but the first one `used` times fewer.

    It writes eight copies at a time, and the next factor overwrites the excess. The last factor's excess lands in the
    target's last 8 * BLOCK bytes, which are slack.
    """
    require(target.shape[0] * sizeof(real) <= STEP_BUFFER_BYTES, "the repeated factors and their slack fit a buffer")
    require(0 <= used < repeat, "the first factor has a number left to serve")
    cdef Py_ssize_t position = 0
    cdef Py_ssize_t end = repeat - used  # The present factor serves the numbers up to here.
    cdef Py_ssize_t count = target.shape[0] - 8 * BLOCK // sizeof(real)
    cdef Py_ssize_t i
    cdef real value
    while position < count:
        value = factors[0]
        while position < min(end, count):
            for i in range(8):
                target[position + i] = value
            position += 8
        position = end
        end += repeat
        factors += 1


cdef inline int run_padded(StepRun job) noexcept nogil:
    """Run a step through float32 on fewer numbers than a block, by way of padded copies. Return its faults."""
    require(0 < job.count < BLOCK, "the numbers that are padded fit one block")
    cdef u32 spare[4][BLOCK]  # These blocks stand in for the target, the source, the scales and the shifts.
    cdef address target = job.target
    cdef Py_ssize_t count = job.count
    job.target = <address>spare[0]
    job.count = BLOCK
    job.source = padded(spare[1], job.source, count, width_of(job.step.source))
    if job.steps.scale_width == 4 and not job.scale.log_repeat:
        job.scale.start = padded(spare[2], job.scale.start, count, 4)
    if job.steps.scale_width == 4 and not job.shift.log_repeat:
        job.shift.start = padded(spare[3], job.shift.start, count, 4)
    narrow.run_step(&job)
    memcpy(<void*>target, spare[0], count * width_of(job.step.target))
    return job.faults


cdef inline address padded(u32* block, address numbers, Py_ssize_t count, Py_ssize_t width) noexcept nogil:
    """Copy `count` numbers into a block, and return its address.

    The rest of the block is filled with the first number, which adds no fault that the numbers did not have.
    """
    cdef Py_ssize_t i
    cdef u32 first = (<u8*>numbers)[0] * 0x01010101U  # The multiplications repeat a narrow number across 32 bits.
    if width > 1:
        first = (<u32*>numbers)[0] if width == 4 else (<u16*>numbers)[0] * 0x10001U
    for i in range(BLOCK):
        block[i] = first
    memcpy(block, <void*>numbers, count * width)
    return <address>block


cdef inline int run_wide_step(StepRun* job) noexcept nogil:
    """Run any step but THROUGH_FLOAT32 on exactly `job.count` numbers, and return the flags of its faults."""
    require(job.step.action != plan.THROUGH_FLOAT32, "a step through float32 goes to its own kernel")
    cdef const Steps* steps = job.steps
    cdef const Step* step = job.step
    cdef address target_at = job.target
    cdef address source_at = job.source
    cdef Py_ssize_t count = job.count
    cdef bint is_first = step == steps.step
    cdef bint swaps_source
    if step.action == plan.C_CAST:
        return cast_step(steps, step, target_at, source_at, count)
    if step.action == plan.ROUND_TO_ODD:
        if not wide.narrow_doubles(line(<f32*>target_at, count), line(<f64*>source_at, count), True):
            return 0
        return wide.faults_between(line(<f32*>target_at, count), line(<f64*>source_at, count)) & possible_faults(steps)
    if step.action == plan.SCALE_FLOAT64:
        return scale_step(job)
    if step.action == plan.SATURATE and step.source == F32:
        return saturate_step(steps, step.target, target_at, line(<f32*>source_at, count))
    if step.action == plan.SATURATE:
        return saturate_step(steps, step.target, target_at, line(<f64*>source_at, count))
    if step.action == plan.CLAMP:
        clamp_step(step.source, target_at, source_at, count, lowest(&steps.target), highest(&steps.target))
    elif step.action == plan.TEST_NONZERO:
        test_nonzero_step(line(<u8*>target_at, count), step.source, source_at)
    elif step.action == plan.SWAP:
        swaps_source = is_first and steps.source.is_swapped
        swap_step(target_at, source_at, count, steps.source_width if swaps_source else steps.target_width)
    elif step.action == plan.KEEP_53_BITS:
        wide.keep_53_bits(line(<u64*>target_at, count), line(<u64*>source_at, count), step.source == I64)
    elif step.action == plan.MOVE_NIBBLES:
        wide.move_nibbles(line(<u16*>target_at, count), line(<u16*>source_at, count), steps.rule == PACK)
    elif step.action == plan.CONFINE:
        confine_step(steps, target_at, source_at, count)
    elif step.action == plan.EXTEND_BITS:
        wide.keep_bits(
            line(<u8*>target_at, count), line(<u8*>source_at, count), steps.source.bits, steps.source.is_signed
        )
    else:
        wide.keep_bits(line(<u8*>target_at, count), line(<u8*>source_at, count), steps.target.bits, False)
    return 0


cdef inline int cast_step(
    const Steps* steps, const Step* step, address target_at, address source_at, Py_ssize_t count
) noexcept nogil:
    """Run the step C_CAST, and return the flags of its faults."""
    cdef int faults
    if step.source == F64:
        if not wide.narrow_doubles(line(<f32*>target_at, count), line(<f64*>source_at, count), False):
            return 0
        faults = wide.faults_between(line(<f32*>target_at, count), line(<f64*>source_at, count))
        return faults | (wide.has_signalling_nan(line(<u64*>source_at, count)) * INVALID)
    if step.source == F32:
        faults = wide.widen_floats(line(<f64*>target_at, count), line(<f32*>source_at, count))
        # A signalling NaN is a fault only in a plain cast from float32 or bfloat16.
        return faults if steps.source.storage in (F32, BF16) and not steps.scale_width else 0
    if step.target == F32:
        cast_integers(line(<f32*>target_at, count), step.source, source_at)
    elif step.target == F64:
        cast_integers(line(<f64*>target_at, count), step.source, source_at)
    elif step.target == U8:
        cast_integers(line(<u8*>target_at, count), step.source, source_at)
    elif step.target == U16:
        cast_integers(line(<u16*>target_at, count), step.source, source_at)
    elif step.target == U64:
        cast_integers(line(<u64*>target_at, count), step.source, source_at)
    else:
        cast_integers(line(<u32*>target_at, count), step.source, source_at)
    return 0


cdef inline void cast_integers(unsigned_or_real[::1] target, Storage source, address source_at) noexcept nogil:
    """Cast integers to the target's type. Compile-time tests omit the type pairs that no plan uses."""
    cdef Py_ssize_t count = target.shape[0]
    cdef Py_ssize_t width = sizeof(unsigned_or_real)
    cdef bint is_real = unsigned_or_real is f32 or unsigned_or_real is f64
    if source == U8 or source == I8:
        if width > 1 and unsigned_or_real is not f32 and source == I8:
            wide.cast(target, line(<i8*>source_at, count))
        elif width > 1 and unsigned_or_real is not f32:
            wide.cast(target, line(<u8*>source_at, count))
    elif source == U16 or source == I16:
        if width > 2 and unsigned_or_real is not f32 and source == I16:
            wide.cast(target, line(<i16*>source_at, count))
        elif width != 2 and unsigned_or_real is not f32:
            wide.cast(target, line(<u16*>source_at, count))
    elif source == U32 or source == I32:
        if (width > 4 or is_real) and source == I32:
            wide.cast(target, line(<i32*>source_at, count))
        elif width != 4 or is_real:
            wide.cast(target, line(<u32*>source_at, count))
    elif is_real and source == I64:
        wide.cast(target, line(<i64*>source_at, count))
    elif is_real or width < 8:
        wide.cast(target, line(<u64*>source_at, count))


cdef inline int scale_step(const StepRun* job) noexcept nogil:
    """Run the step SCALE_FLOAT64, and return the flags of its faults."""
    require(job.steps.scale_width == sizeof(f64), "a step in float64 has float64 factors")
    require(
        not changes_between_blocks(job.scale) and not changes_between_blocks(job.shift),
        "float64 factors come one for each number, or one for all",
    )
    cdef f64[::1] target = line(<f64*>job.target, job.count)
    cdef f64[::1] source = line(<f64*>job.source, job.count)
    cdef bint is_unusual
    if job.steps.rule == plan.ENCODE:
        return encode_step(target, source, job)
    if job.step.formula == plan.DIVIDE_AND_SHIFT:
        return INVALID if scale_by(target, source, job, plan.DIVIDE_AND_SHIFT) else 0
    if job.step.formula == plan.SHIFT_AND_SCALE:
        is_unusual = scale_by(target, source, job, plan.SHIFT_AND_SCALE)
    else:
        is_unusual = scale_by(target, source, job, plan.SCALE_AND_SHIFT)
    return wide.faults_between(target, source) & possible_faults(job.steps) if is_unusual else 0


cdef inline int encode_step(f64[::1] target, f64[::1] source, const StepRun* job) noexcept nogil:
    """Run the step SCALE_FLOAT64 for the rule ENCODE. Return INVALID if an integer target has met a NaN, or else 0."""
    cdef f64* scales = <f64*>job.scale.start
    cdef f64* shifts = <f64*>job.shift.start
    cdef f64 largest = 0
    if job.steps.target.kind == FLOATING:
        largest = float_of(float_bits_for(layout_of(&job.steps.target), job.steps.target.largest))
    cdef bint scales_vary = not job.scale.log_repeat
    cdef bint shifts_vary = not job.shift.log_repeat
    has_nan = wide.encode_doubles(target, source, scales, scales_vary, shifts, shifts_vary, largest)
    return INVALID if has_nan and not largest else 0


cdef inline void confine_step(
    const Steps* steps, address target_at, address source_at, Py_ssize_t count
) noexcept nogil:
    """Run the step CONFINE, which clamps codes to the recipe's bounds."""
    require(steps.target_width <= (1 if steps.target.kind == FLOATING else 4), "the codes can have bounds")
    cdef u32 sign = <u32>steps.target.is_signed << (steps.target.bits - 1)
    cdef u8 nan = steps.target.nan or 0xFF
    if steps.target.kind == FLOATING:
        wide.confine_floats(
            line(<u8*>target_at, count), line(<u8*>source_at, count), steps.bounds, sign, steps.target.largest, nan
        )
    elif steps.target_width == 1:
        wide.confine(line(<u8*>target_at, count), line(<u8*>source_at, count), steps.bounds, sign)
    elif steps.target_width == 2:
        wide.confine(line(<u16*>target_at, count), line(<u16*>source_at, count), steps.bounds, sign)
    else:
        wide.confine(line(<u32*>target_at, count), line(<u32*>source_at, count), steps.bounds, sign)


cdef inline int possible_faults(const Steps* steps) noexcept nogil:
    """Return the faults that the target format can have. A format without infinity saturates, and cannot overflow."""
    return OVERFLOW | INVALID if steps.target.infinity or steps.target.storage == F64 else INVALID


cdef inline bint scale_by(f64[::1] target, f64[::1] source, const StepRun* job, Formula formula) noexcept nogil:
    """Choose the loop for factors that vary or do not, and run it. Return whether there may have been a fault."""
    cdef f64* scales = <f64*>job.scale.start
    cdef f64* shifts = <f64*>job.shift.start
    if job.scale.log_repeat and job.shift.log_repeat:
        return wide.scale_doubles(target, source, scales, False, shifts, False, formula)
    if job.scale.log_repeat:
        return wide.scale_doubles(target, source, scales, False, shifts, True, formula)
    if job.shift.log_repeat:
        return wide.scale_doubles(target, source, scales, True, shifts, False, formula)
    return wide.scale_doubles(target, source, scales, True, shifts, True, formula)


cdef inline int saturate_step(const Steps* steps, Storage target, address target_at, real[::1] source) noexcept nogil:
    """Run the step SATURATE, and return the flags of its faults."""
    cdef Py_ssize_t count = source.shape[0]
    cdef i64 low = lowest(&steps.target)
    cdef u64 high = highest(&steps.target)
    cdef bint rounds = steps.rule != CAST
    cdef bint is_outside = False
    if try_without_clamping(steps, target_at, source, rounds):
        return 0
    if target == I32:
        is_outside = wide.saturate(line(<i32*>target_at, count), source, low, high, rounds)
    elif target == U32:
        is_outside = wide.saturate(line(<u32*>target_at, count), source, low, high, rounds)
    elif target == I64:
        is_outside = wide.saturate(line(<i64*>target_at, count), source, low, high, rounds)
    elif target == U64:
        is_outside = wide.saturate(line(<u64*>target_at, count), source, low, high, rounds)
    elif real is f32:
        pass  # Float32 reaches a narrow integer by the step THROUGH_FLOAT32, so these loops are not compiled for it.
    elif steps.target_width == 2:
        is_outside = wide.saturate(line(<u16*>target_at, count), source, low, high, rounds)
    else:
        is_outside = wide.saturate(line(<u8*>target_at, count), source, low, high, rounds)
    return wide.faults_of_saturating(source, steps.target_width, high, rounds) if is_outside else 0


cdef inline bint try_without_clamping(
    const Steps* steps, address target_at, real[::1] source, bint rounds
) noexcept nogil:
    """Convert floats to integers without clamping. Return False if the caller must convert them again, and clamp."""
    cdef Py_ssize_t count = source.shape[0]
    cdef int bits = min(steps.target.bits, <int>FITTED_BITS)
    cdef bint is_signed = steps.target.is_signed
    if steps.target_width == 8:
        return wide.try_integers(line(<u64*>target_at, count), source, bits, is_signed, rounds)
    if real is f32:
        return is_signed and wide.try_int32(line(<i32*>target_at, count), source, rounds)
    elif steps.target_width == 4:
        return wide.try_integers(line(<u32*>target_at, count), source, bits, is_signed, rounds)
    elif rounds:  # Rounding to a narrow integer is often meant to saturate, so the attempt would be wasted.
        return False
    elif steps.target_width == 2:
        return wide.try_integers(line(<u16*>target_at, count), source, bits, is_signed, False)
    else:
        return wide.try_integers(line(<u8*>target_at, count), source, bits, is_signed, False)


cdef inline void clamp_step(
    Storage storage, address target_at, address source_at, Py_ssize_t count, i64 low, u64 high
) noexcept nogil:
    if storage == I32:
        wide.clamp(line(<i32*>target_at, count), line(<i32*>source_at, count), low, high)
    elif storage == U32:
        wide.clamp(line(<u32*>target_at, count), line(<u32*>source_at, count), low, high)
    elif storage == I64:
        wide.clamp(line(<i64*>target_at, count), line(<i64*>source_at, count), low, high)
    else:
        wide.clamp(line(<u64*>target_at, count), line(<u64*>source_at, count), low, high)


cdef inline void test_nonzero_step(u8[::1] target, Storage source, address source_at) noexcept nogil:
    cdef Py_ssize_t count = target.shape[0]
    if source == F64:
        wide.test_nonzero(target, line(<f64*>source_at, count))
    elif source == U64 or source == I64:
        wide.test_nonzero(target, line(<u64*>source_at, count))
    elif source == U32 or source == I32:
        wide.test_nonzero(target, line(<u32*>source_at, count))
    elif source == U16 or source == I16:
        wide.test_nonzero(target, line(<u16*>source_at, count))
    else:
        wide.test_nonzero(target, line(<u8*>source_at, count))


cdef inline void swap_step(address target_at, address source_at, Py_ssize_t count, Py_ssize_t width) noexcept nogil:
    if width == 2:
        wide.swap_bytes(line(<u16*>target_at, count), line(<u16*>source_at, count))
    elif width == 4:
        wide.swap_bytes(line(<u32*>target_at, count), line(<u32*>source_at, count))
    else:
        wide.swap_bytes(line(<u64*>target_at, count), line(<u64*>source_at, count))
