# NibbleRuns batches of blocks: it measures them, finds their scales, and codes them while they are in cache.

from libc.string cimport memcpy

from stridekit._engine.kernels.convert cimport Factors
from stridekit._engine.kernels.extremes cimport Batch
from stridekit._engine.kernels.nibbles cimport NibbleRuns
from stridekit._engine.kernels.symmetric cimport Row
from stridekit._engine.kernels.words cimport u8, u16, u32, u64
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.codings cimport (
    ABSMAX, AHEAD, CODES, EXTREMES, GIVEN, MINMAX, MX, PACKED_AT_ONCE, VALUES, CodingPlan, Dims,
)
from stridekit._engine.plan.loops cimport SCALE, SHIFT, Loops
from stridekit._engine.plan.machine cimport LINE
from stridekit._engine.plan.steps cimport Steps
from stridekit._engine.run.scratch cimport Execution, Scratch, add_faults


cdef enum:  # The scratch's buffers.
    HIGHS, LOWS, STORED, LOOSE

cdef enum:
    ONE_FOR_ALL = 1 << 30


cdef inline void run_coding(const void* shared, Py_ssize_t first, Py_ssize_t last, void* own) noexcept nogil:
    cdef Execution* call = <Execution*>shared
    cdef const CodingPlan* plan = <const CodingPlan*>call.plan
    cdef Scratch* scratch = <Scratch*>own
    cdef address highs = <address>scratch.buffers[<int>HIGHS], lows = <address>scratch.buffers[<int>LOWS]
    cdef Batch batch = Batch(0, plan.length, plan.scaling.scheme != ABSMAX and plan.scaling.scheme != MX, highs, lows)
    cdef Factors scale, shift
    cdef address at[4]
    cdef address row[4]
    cdef float zero = 0
    for unit in range(first, last):
        block = unit % plan.batches * plan.batch
        batch.count = min(plan.batch, plan.blocks.extent - block)
        locate(at, call.job.loops.start, &call.job.loops, &plan.outer, unit // plan.batches)
        for operand in range(4):
            at[operand] += block * plan.blocks.step[operand]
        if plan.scaling.scheme == GIVEN:
            scale = given(at[SCALE], plan.blocks.step[SCALE], &batch, batch.highs)
            shift = given(at[SHIFT], plan.blocks.step[SHIFT], &batch, batch.lows)
        elif find(call, scratch, &batch, at):
            scale, shift = Factors(batch.highs, plan.length), Factors(batch.lows, plan.length)
            if plan.scaling.scheme != MINMAX:
                shift = Factors(<address>&zero, ONE_FOR_ALL)
        else:
            call.has_bad_index = True
            break
        for number in range(plan.rows.size if plan.has_codes else 0):
            locate(row, at, &call.job.loops, &plan.rows, number)
            add_faults(call, code_row(call, scratch, row, &batch, scale, shift))
    if plan.streams:
        call.kernels.end_streaming()


cdef inline void locate(
    address* at, const address* start, const Loops* loops, const Dims* dims, Py_ssize_t number
) noexcept nogil:
    memcpy(at, start, 4 * sizeof(address))
    for place in range(dims.count):
        loop, index = &loops.dims[dims.numbers[place]], number
        if place < dims.count - 1:
            number, index = number // loop.extent, number % loop.extent
        for operand in range(4):
            at[operand] += index * loop.step[operand]


cdef inline Factors given(address start, Py_ssize_t step, const Batch* batch, address buffer) noexcept nogil:
    if step == 0:
        return Factors(start, ONE_FOR_ALL)
    if step != 4:
        copy_spaced(buffer, 4, start, step, batch.count, 4)
    return Factors(start if step == 4 else buffer, batch.length)


cdef inline bint find(const Execution* call, Scratch* scratch, const Batch* batch, const address* at) noexcept nogil:
    """Store the scales and shifts, and leave them in the batch as rounded. Returns False if there are none."""
    cdef const CodingPlan* plan = <const CodingPlan*>call.plan
    cdef address row[4]
    cdef address following[4]
    memcpy(row, at, sizeof(row))
    for number in range(plan.rows.size):
        following[VALUES] = row[VALUES] + (0 if plan.has_codes else AHEAD)  # Coding prefetches.
        if plan.rows.count:
            locate(following, at, &call.job.loops, &plan.rows, number + 1)
        call.kernels.measure(batch, &plan.steps.source, row[VALUES], following[VALUES] - row[VALUES], number == 0)
        row[VALUES] = following[VALUES]
    if not call.kernels.find_scales(batch, &plan.scaling):
        return False
    stored = store(call, scratch, &plan.to_scales, at[SCALE], plan.blocks.step[SCALE], batch.highs, batch.count)
    if plan.from_scales.count and plan.scaling.scheme != MX:  # Whose powers of two are stored as they are.
        cast(call, scratch, &plan.from_scales, batch.highs, stored, batch.count)
    if plan.scaling.scheme == MINMAX:
        call.kernels.find_shifts(batch, &plan.scaling)
    if plan.scaling.scheme == MINMAX or plan.scaling.scheme == EXTREMES:
        store(call, scratch, &plan.to_shifts, at[SHIFT], plan.blocks.step[SHIFT], batch.lows, batch.count)
    return True


cdef inline address store(
    const Execution* call, Scratch* scratch, const Steps* steps, address target, Py_ssize_t step, address found,
    Py_ssize_t count,
) noexcept nogil:
    """Returns where they lie side by side, in the target's dtype."""
    cdef address dense = target if step == steps.target_width else <address>scratch.buffers[<int>STORED]
    cast(call, scratch, steps, dense, found, count)
    if dense != target:
        copy_spaced(target, step, dense, steps.target_width, count, steps.target_width)
    return dense


cdef inline void cast(
    const Execution* call, Scratch* scratch, const Steps* steps, address target, address source, Py_ssize_t count
) noexcept nogil:
    call.kernels.convert(steps, target, source, count, Factors(0, 1), Factors(0, 1), &scratch.numbers)


cdef inline void copy_spaced(
    address target, Py_ssize_t target_step, address source, Py_ssize_t step, Py_ssize_t count, Py_ssize_t width
) noexcept nogil:
    for _ in range(count):
        if width == 4:
            (<u32*>target)[0] = (<u32*>source)[0]
        elif width == 2:
            (<u16*>target)[0] = (<u16*>source)[0]
        elif width == 1:
            (<u8*>target)[0] = (<u8*>source)[0]
        else:
            (<u64*>target)[0] = (<u64*>source)[0]
        target, source = target + target_step, source + step


cdef inline int code_row(
    const Execution* call, Scratch* scratch, const address* at, const Batch* batch, Factors scale, Factors shift
) noexcept nogil:
    """Returns the faults that it met."""
    cdef const CodingPlan* plan = <const CodingPlan*>call.plan
    cdef const Steps* steps = &plan.steps
    cdef Py_ssize_t blocks = batch.count, count = blocks * plan.length, done = 0
    cdef address loose = <address>scratch.buffers[<int>LOOSE]
    cdef int faults = 0
    cdef NibbleRuns runs
    if not plan.is_packed:
        return convert(call, scratch, batch, at[CODES], at[VALUES], count, scale, shift)
    while done < count:  # Only a lone block takes several turns.
        piece = min(count - done, PACKED_AT_ONCE)
        runs = NibbleRuns(at[CODES] + done >> 1, 1, 0, piece // 2, plan.apart > 1)
        if blocks > 1 and plan.length > 1:
            runs.count, runs.step, runs.size = blocks, plan.blocks.step[CODES] // 2, plan.length // 2
        if plan.decodes:
            call.kernels.repack(runs, loose, False)
            target, source = at[VALUES] + done * steps.target_width, loose
        else:
            target, source = loose, at[VALUES] + done * steps.source_width
        faults |= convert(call, scratch, batch, target, source, piece, scale, shift)
        if not plan.decodes:
            call.kernels.repack(runs, loose, True)
        done += piece
    return faults


cdef inline int convert(
    const Execution* call, Scratch* scratch, const Batch* batch, address target, address source, Py_ssize_t count,
    Factors scale, Factors shift,
) noexcept nogil:
    cdef const CodingPlan* plan = <const CodingPlan*>call.plan
    cdef Row row = Row(target, source, plan.streams and not target & LINE - 1)
    if plan.is_symmetric and call.kernels.code_symmetric(batch, &plan.steps, row, plan.scaling.scheme == MX):
        return 0
    return call.kernels.convert(&plan.steps, target, source, count, scale, shift, &scratch.numbers)
