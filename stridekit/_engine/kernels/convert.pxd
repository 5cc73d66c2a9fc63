# NibbleRuns the steps of a conversion on numbers that lie side by side.

from libc.string cimport memcpy

from stridekit._engine.kernels cimport narrow, wide
from stridekit._engine.kernels.blocks cimport width_of
from stridekit._engine.kernels.codes cimport bits_for, coding_of
from stridekit._engine.kernels.narrow cimport ONE_FOR_ALL, Pass, Spread
from stridekit._engine.kernels.numbers cimport BLOCK
from stridekit._engine.kernels.wide cimport real, unsigned_or_real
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
from stridekit._engine.plan.steps cimport CAST, INVALID, OVERFLOW, PACK, Formula, Step, Steps, plan_probe


cdef extern from * nogil:
    int __builtin_ctzll(unsigned long long value)

cdef enum:
    STEP_BATCH = 1024  # Numbers that go through several steps at a time, and so stay in the nearest cache.

cdef struct Factors:  # Scales or shifts, side by side. Each serves `repeat` numbers in a row, from the first on.
    address start
    Py_ssize_t repeat

cdef struct Buffers:  # Best aligned to a cache line.
    u8 numbers[2][8 * STEP_BATCH + 320]  # The excess keeps their lines out of each other's sets.
    u8 factors[2][8 * STEP_BATCH + 320]

ctypedef int (*Runner)(Pass* job) noexcept nogil
ctypedef int (*Batcher)(Pass* job, Factors scale, Factors shift, Buffers* buffers) noexcept nogil

cdef extern from "numbers.h" nogil:
    Runner out_of_line(Runner runner)
    Batcher batcher_out_of_line "out_of_line"(Batcher batcher)


cdef inline int convert(
    const Steps* steps, address target, address source, Py_ssize_t count, Factors scale, Factors shift, Buffers* buffers
) noexcept nogil:
    """Returns the faults that it met. The target must not overlap the source or the factors.

    Short runs of one step go straight to their loop, since a layout change calls this for each.
    """
    cdef Pass job
    job.steps = steps
    job.step = &steps.step[0]
    job.target, job.source, job.count, job.lead, job.faults = target, source, count, BLOCK, 0
    cdef bint is_short = steps.count == 1 and count <= STEP_BATCH and not steps.replaces_nan
    if is_short and count >= BLOCK and job.step.action == plan.THROUGH_FLOAT32:
        if not steps.scale_width or is_simple(&job.scale, scale, count) and is_simple(&job.shift, shift, count):
            narrow.run_pass(&job)
            return job.faults
    elif is_short and count > 0 and job.step.action != plan.THROUGH_FLOAT32:
        if not steps.scale_width:
            return out_of_line(run_wide_step)(&job)
    return batcher_out_of_line(convert_in_batches)(&job, scale, shift, buffers)


cdef inline bint is_simple(Spread* spread, Factors factors, Py_ssize_t count) noexcept nogil:
    """Whether the factors serve all the numbers as they lie."""
    spread.start = factors.start
    spread.log = ONE_FOR_ALL if factors.repeat >= count else __builtin_ctzll(factors.repeat)
    return factors.repeat >= count or factors.repeat == 1 or is_blockwise(factors.repeat) and not count & BLOCK - 1


cdef inline bint is_blockwise(Py_ssize_t repeat) noexcept nogil:
    return repeat >= BLOCK and repeat & repeat - 1 == 0


cdef inline int convert_in_batches(Pass* job, Factors scale, Factors shift, Buffers* buffers) noexcept nogil:
    cdef const Steps* steps = job.steps
    cdef address target = job.target, source = job.source
    cdef Py_ssize_t position = 0, count = job.count, size = STEP_BATCH
    cdef bint is_one_pass = steps.count == 1 and job.step.action == plan.THROUGH_FLOAT32 and not steps.replaces_nan
    if steps.count == 0:
        memcpy(<void*>target, <void*>source, count * steps.target_width)
        return 0
    if is_one_pass:
        size = count
    elif count > STEP_BATCH:
        size = lead_of(steps, target, source) or STEP_BATCH
    job.scale = job.shift = Spread(0, ONE_FOR_ALL)
    while position < count:
        job.source, job.count = source + position * steps.source_width, min(count - position, size)
        if steps.scale_width:
            job.scale = spread(scale, position, &job.count, steps.scale_width, <address>buffers.factors[0])
            job.shift = spread(shift, position, &job.count, steps.scale_width, <address>buffers.factors[1])
        job.lead = BLOCK
        if has_blocks(job.scale) or has_blocks(job.shift):
            job.count = job.count & -BLOCK or job.count
        elif is_one_pass and job.count > STEP_BATCH:
            job.lead = lead_of(steps, target + position * steps.target_width, job.source) or BLOCK
        run_steps(job, target + position * steps.target_width, buffers)
        if steps.replaces_nan and job.faults & INVALID:
            job.faults &= ~INVALID
            replace_nans(job[0], source + position * steps.source_width, buffers)
        position, size = position + job.count, size if is_one_pass else STEP_BATCH
    return job.faults


cdef inline void run_steps(Pass* job, address target, Buffers* buffers) noexcept nogil:
    """On one batch. With no `target` it ends in a buffer. Either way the job's source is then where it has ended."""
    cdef int place
    for place in range(job.steps.count):
        job.step = &job.steps.step[place]
        job.target = target if target and place == job.steps.count - 1 else <address>buffers.numbers[place & 1]
        if job.step.action != plan.THROUGH_FLOAT32:
            job.faults |= out_of_line(run_wide_step)(job)
        elif job.count >= BLOCK:
            narrow.run_pass(job)
        else:
            job.faults |= run_padded(job[0])
        job.source = job.target


cdef inline void replace_nans(Pass job, address source, Buffers* buffers) noexcept nogil:
    """In the batch that the job has just written, which only pays for this if it has met one."""
    cdef const Steps* steps = job.steps
    cdef address to = job.target
    cdef Steps probe
    plan_probe(&probe, steps)
    job.steps, job.source = &probe, source
    run_steps(&job, 0, buffers)
    cdef f32[::1] numbers = line(<f32*>job.source, job.count)
    if steps.target_width == 1:
        wide.replace_nans(line(<u8*>to, job.count), numbers, steps.nan)
    elif steps.target_width == 2:
        wide.replace_nans(line(<u16*>to, job.count), numbers, steps.nan)
    elif steps.target_width == 4:
        wide.replace_nans(line(<u32*>to, job.count), numbers, steps.nan)
    else:
        wide.replace_nans(line(<u64*>to, job.count), numbers, steps.nan)


cdef inline Py_ssize_t lead_of(const Steps* steps, address target, address source) noexcept nogil:
    """The numbers, fewer than BLOCK, after which the vectors of the wider side no longer straddle cache lines."""
    cdef Py_ssize_t width = max(steps.target_width, steps.source_width)
    return (-(target if steps.target_width == width else source) & 63) >> __builtin_ctzll(width) & BLOCK - 1


cdef inline Spread spread(
    Factors factors, Py_ssize_t position, Py_ssize_t* count, Py_ssize_t width, address buffer
) noexcept nogil:
    """The factors of `count` numbers from `position` on, or of fewer: then it lowers `count`."""
    cdef Py_ssize_t first = 0, used = position, repeat = factors.repeat
    if repeat == 1:
        return Spread(factors.start + position * width, 0)
    if position >= repeat:
        first, used = position // repeat, position % repeat
    factors.start += first * width
    if repeat - used >= count[0]:
        return Spread(factors.start, ONE_FOR_ALL)
    if width == 4 and used == 0 and is_blockwise(repeat):
        return Spread(factors.start, __builtin_ctzll(repeat))
    if repeat >= 2 * BLOCK:
        count[0] = repeat - used
        return Spread(factors.start, ONE_FOR_ALL)
    count[0] = min(count[0], <Py_ssize_t>STEP_BATCH)
    if width == 4:
        write_out(line(<f32*>buffer, count[0] + 2 * BLOCK), <f32*>factors.start, used, repeat)
    else:
        write_out(line(<f64*>buffer, count[0] + BLOCK), <f64*>factors.start, used, repeat)
    return Spread(buffer, 0)


cdef inline void write_out(real[::1] target, real* factors, Py_ssize_t used, Py_ssize_t repeat) noexcept nogil:
    """NibbleRuns that are too short to be worth a call each. The last 8 * BLOCK bytes of the target are slack."""
    cdef Py_ssize_t position = 0, end = repeat - used, count = target.shape[0] - 8 * BLOCK // sizeof(real), i
    cdef real value
    while position < count:
        value = factors[0]
        while position < min(end, count):
            for i in range(8):
                target[position + i] = value
            position += 8
        position, end, factors = end, end + repeat, factors + 1


cdef inline bint has_blocks(Spread factors) noexcept nogil:
    return 0 < factors.log < ONE_FOR_ALL


cdef inline int run_padded(Pass job) noexcept nogil:
    """On fewer numbers than a block."""
    cdef u32 spare[4][BLOCK]
    cdef address target = job.target
    cdef Py_ssize_t count = job.count
    job.target, job.count = <address>spare[0], BLOCK
    job.source = padded(spare[1], job.source, count, width_of(job.step.source))
    if job.steps.scale_width == 4 and not job.scale.log:
        job.scale.start = padded(spare[2], job.scale.start, count, 4)
    if job.steps.scale_width == 4 and not job.shift.log:
        job.shift.start = padded(spare[3], job.shift.start, count, 4)
    narrow.run_pass(&job)
    memcpy(<void*>target, spare[0], count * width_of(job.step.target))
    return job.faults


cdef inline address padded(u32* block, address numbers, Py_ssize_t count, Py_ssize_t width) noexcept nogil:
    """Filled up with the first number, which brings no fault of its own."""
    cdef Py_ssize_t i
    cdef u32 first = (<u8*>numbers)[0] * 0x01010101U
    if width > 1:
        first = (<u32*>numbers)[0] if width == 4 else (<u16*>numbers)[0] * 0x10001U
    for i in range(BLOCK):
        block[i] = first
    memcpy(block, <void*>numbers, count * width)
    return <address>block


cdef inline int run_wide_step(Pass* job) noexcept nogil:
    cdef const Steps* steps = job.steps
    cdef const Step* step = job.step
    cdef address to = job.target, at = job.source
    cdef Py_ssize_t n = job.count
    cdef bint is_first = step == steps.step
    if step.action == plan.C_CAST:
        return cast_step(steps, step, to, at, n)
    if step.action == plan.ROUND_TO_ODD:
        if not wide.narrow_doubles(line(<f32*>to, n), line(<f64*>at, n), True):
            return 0
        return wide.faults_between(line(<f32*>to, n), line(<f64*>at, n)) & possible_faults(steps)
    if step.action == plan.SCALE_FLOAT64:
        return scale_step(job)
    if step.action == plan.SATURATE and step.source == F32:
        return saturate_step(steps, step.target, to, line(<f32*>at, n))
    if step.action == plan.SATURATE:
        return saturate_step(steps, step.target, to, line(<f64*>at, n))
    if step.action == plan.CLAMP:
        clamp_step(step.source, to, at, n, lowest(&steps.target), highest(&steps.target))
    elif step.action == plan.TEST_NONZERO:
        test_step(line(<u8*>to, n), step.source, at)
    elif step.action == plan.SWAP:
        swap_step(to, at, n, steps.source_width if is_first and steps.source.is_swapped else steps.target_width)
    elif step.action == plan.KEEP_53_BITS:
        wide.keep_53_bits(line(<u64*>to, n), line(<u64*>at, n), step.source == I64)
    elif step.action == plan.MOVE_NIBBLES:
        wide.move_nibbles(line(<u16*>to, n), line(<u16*>at, n), steps.rule == PACK)
    elif step.action == plan.CONFINE:
        confine_step(steps, to, at, n)
    elif step.action == plan.EXTEND_BITS:
        wide.keep_bits(line(<u8*>to, n), line(<u8*>at, n), steps.source.bits, steps.source.is_signed)
    else:
        wide.keep_bits(line(<u8*>to, n), line(<u8*>at, n), steps.target.bits, False)
    return 0


cdef inline int cast_step(const Steps* steps, const Step* step, address to, address at, Py_ssize_t n) noexcept nogil:
    cdef int faults
    if step.source == F64:
        if not wide.narrow_doubles(line(<f32*>to, n), line(<f64*>at, n), False):
            return 0
        return wide.faults_between(line(<f32*>to, n), line(<f64*>at, n)) | wide.has_signals(line(<u64*>at, n)) * INVALID
    if step.source == F32:
        faults = wide.widen_floats(line(<f64*>to, n), line(<f32*>at, n))
        return faults if steps.source.storage in (F32, BF16) and not steps.scale_width else 0
    if step.target == F32:
        cast_integers(line(<f32*>to, n), step.source, at)
    elif step.target == F64:
        cast_integers(line(<f64*>to, n), step.source, at)
    elif step.target == U8:
        cast_integers(line(<u8*>to, n), step.source, at)
    elif step.target == U16:
        cast_integers(line(<u16*>to, n), step.source, at)
    elif step.target == U64:
        cast_integers(line(<u64*>to, n), step.source, at)
    else:
        cast_integers(line(<u32*>to, n), step.source, at)
    return 0


cdef inline void cast_integers(unsigned_or_real[::1] target, Storage source, address at) noexcept nogil:
    """Only the loops that a plan can ask for are compiled."""
    cdef Py_ssize_t n = target.shape[0], width = sizeof(unsigned_or_real)
    cdef bint is_real = unsigned_or_real is f32 or unsigned_or_real is f64
    if source == U8 or source == I8:
        if width > 1 and unsigned_or_real is not f32 and source == I8:
            wide.cast(target, line(<i8*>at, n))
        elif width > 1 and unsigned_or_real is not f32:
            wide.cast(target, line(<u8*>at, n))
    elif source == U16 or source == I16:
        if width > 2 and unsigned_or_real is not f32 and source == I16:
            wide.cast(target, line(<i16*>at, n))
        elif width != 2 and unsigned_or_real is not f32:
            wide.cast(target, line(<u16*>at, n))
    elif source == U32 or source == I32:
        if (width > 4 or is_real) and source == I32:
            wide.cast(target, line(<i32*>at, n))
        elif width != 4 or is_real:
            wide.cast(target, line(<u32*>at, n))
    elif is_real and source == I64:
        wide.cast(target, line(<i64*>at, n))
    elif is_real or width < 8:
        wide.cast(target, line(<u64*>at, n))


cdef inline int scale_step(const Pass* job) noexcept nogil:
    cdef f64[::1] target = line(<f64*>job.target, job.count), source = line(<f64*>job.source, job.count)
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


cdef inline int encode_step(f64[::1] target, f64[::1] source, const Pass* job) noexcept nogil:
    cdef f64* scales = <f64*>job.scale.start
    cdef f64* shifts = <f64*>job.shift.start
    cdef f64 largest = 0
    if job.steps.target.kind == FLOATING:
        largest = float_of(bits_for(coding_of(&job.steps.target), job.steps.target.largest))
    has_nan = wide.encode_doubles(target, source, scales, not job.scale.log, shifts, not job.shift.log, largest)
    return INVALID if has_nan and not largest else 0


cdef inline void confine_step(const Steps* steps, address to, address at, Py_ssize_t n) noexcept nogil:
    cdef u32 sign = <u32>steps.target.is_signed << steps.target.bits - 1
    cdef u8 nan = steps.target.nan or 0xFF
    if steps.target.kind == FLOATING:
        wide.confine_floats(line(<u8*>to, n), line(<u8*>at, n), steps.bounds, sign, steps.target.largest, nan)
    elif steps.target_width == 1:
        wide.confine(line(<u8*>to, n), line(<u8*>at, n), steps.bounds, sign)
    elif steps.target_width == 2:
        wide.confine(line(<u16*>to, n), line(<u16*>at, n), steps.bounds, sign)
    else:
        wide.confine(line(<u32*>to, n), line(<u32*>at, n), steps.bounds, sign)


cdef inline int possible_faults(const Steps* steps) noexcept nogil:
    """An infinity on the way is no overflow if the target saturates."""
    return OVERFLOW | INVALID if steps.target.infinity or steps.target.storage == F64 else INVALID


cdef inline bint scale_by(f64[::1] target, f64[::1] source, const Pass* job, Formula formula) noexcept nogil:
    cdef f64* scales = <f64*>job.scale.start
    cdef f64* shifts = <f64*>job.shift.start
    if job.scale.log and job.shift.log:
        return wide.scale_doubles(target, source, scales, False, shifts, False, formula)
    if job.scale.log:
        return wide.scale_doubles(target, source, scales, False, shifts, True, formula)
    if job.shift.log:
        return wide.scale_doubles(target, source, scales, True, shifts, False, formula)
    return wide.scale_doubles(target, source, scales, True, shifts, True, formula)


cdef inline int saturate_step(const Steps* steps, Storage target, address to, real[::1] source) noexcept nogil:
    cdef Py_ssize_t n = source.shape[0]
    cdef i64 low = lowest(&steps.target)
    cdef u64 high = highest(&steps.target)
    cdef bint rounds = steps.rule != CAST, is_outside = False
    if all_fit(steps, to, source, rounds):
        return 0
    if target == I32:
        is_outside = wide.saturate(line(<i32*>to, n), source, low, high, rounds)
    elif target == U32:
        is_outside = wide.saturate(line(<u32*>to, n), source, low, high, rounds)
    elif target == I64:
        is_outside = wide.saturate(line(<i64*>to, n), source, low, high, rounds)
    elif target == U64:
        is_outside = wide.saturate(line(<u64*>to, n), source, low, high, rounds)
    elif real is f32:
        pass  # To a narrow integer, that is another step.
    elif steps.target_width == 2:
        is_outside = wide.saturate(line(<u16*>to, n), source, low, high, rounds)
    else:
        is_outside = wide.saturate(line(<u8*>to, n), source, low, high, rounds)
    return wide.faults_of_saturating(source, steps.target_width, high, rounds) if is_outside else 0


cdef inline bint all_fit(const Steps* steps, address to, real[::1] source, bint rounds) noexcept nogil:
    """Converts them in the hope that they do."""
    cdef Py_ssize_t n = source.shape[0]
    cdef int bits = min(steps.target.bits, 51)
    cdef bint is_signed = steps.target.is_signed
    if steps.target_width == 8:
        return wide.fit_integers(line(<u64*>to, n), source, bits, is_signed, rounds)
    if real is f32:
        return is_signed and wide.fit_int32(line(<i32*>to, n), source, rounds)
    elif steps.target_width == 4:
        return wide.fit_integers(line(<u32*>to, n), source, bits, is_signed, rounds)
    elif rounds:  # To a narrow integer, that is often meant to saturate.
        return False
    elif steps.target_width == 2:
        return wide.fit_integers(line(<u16*>to, n), source, bits, is_signed, False)
    else:
        return wide.fit_integers(line(<u8*>to, n), source, bits, is_signed, False)


cdef inline void clamp_step(Storage storage, address to, address at, Py_ssize_t n, i64 low, u64 high) noexcept nogil:
    if storage == I32:
        wide.clamp(line(<i32*>to, n), line(<i32*>at, n), low, high)
    elif storage == U32:
        wide.clamp(line(<u32*>to, n), line(<u32*>at, n), low, high)
    elif storage == I64:
        wide.clamp(line(<i64*>to, n), line(<i64*>at, n), low, high)
    else:
        wide.clamp(line(<u64*>to, n), line(<u64*>at, n), low, high)


cdef inline void test_step(u8[::1] target, Storage source, address at) noexcept nogil:
    cdef Py_ssize_t n = target.shape[0]
    if source == F64:
        wide.test_nonzero(target, line(<f64*>at, n))
    elif source == U64 or source == I64:
        wide.test_nonzero(target, line(<u64*>at, n))
    elif source == U32 or source == I32:
        wide.test_nonzero(target, line(<u32*>at, n))
    elif source == U16 or source == I16:
        wide.test_nonzero(target, line(<u16*>at, n))
    else:
        wide.test_nonzero(target, line(<u8*>at, n))


cdef inline void swap_step(address to, address at, Py_ssize_t n, Py_ssize_t width) noexcept nogil:
    if width == 2:
        wide.swap_bytes(line(<u16*>to, n), line(<u16*>at, n))
    elif width == 4:
        wide.swap_bytes(line(<u32*>to, n), line(<u32*>at, n))
    else:
        wide.swap_bytes(line(<u64*>to, n), line(<u64*>at, n))
