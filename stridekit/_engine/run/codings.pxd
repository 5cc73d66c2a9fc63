# The runner of block quantization, which plan/codings.pxd plans. It finishes one batch of blocks before it starts the
# next, so the values are read from memory once, and from the cache the second time.
#
#     values --measure--> extremes --find_scales--> scales --cast--> the caller's scales
#        |                                            |  (read back, so that they are rounded as stored)
#        +----------------- convert <-----------------+
#                              |
#                              +--> codes, or loose codes in a buffer --repack--> packed codes
#
# A block is a group of values that share one scale. Loose codes are 4-bit codes that take a byte each.
# If the caller gives the scales, the top line is skipped. Decoding unpacks first, and then converts.

from libc.string cimport memcpy

from stridekit._engine.kernels.convert cimport Factors
from stridekit._engine.kernels.extremes cimport BlockBatch
from stridekit._engine.kernels.nibbles cimport NibbleRuns
from stridekit._engine.kernels.symmetric cimport RowToCode
from stridekit._engine.kernels.words cimport u8, u16, u32, u64
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.codings cimport (
    ABSMAX, CODES, CODING_OPERANDS, EXTREMES, GIVEN, MINMAX, MX, PACKED_AT_ONCE, VALUES, CodingPlan, LoopSubset,
)
from stridekit._engine.plan.loops cimport SCALE, SHIFT, Loops
from stridekit._engine.plan.machine cimport CODING_AHEAD_BYTES, LINE
from stridekit._engine.plan.steps cimport Steps
from stridekit._engine.run.scratch cimport Execution, Scratch, add_faults


cdef enum:  # These are the uses of the scratch's buffers.
    HIGHS, LOWS  # These two hold a batch's extremes, and then its scales and shifts as float32.
    STORED  # This holds scales or shifts in the caller's dtype, if they do not lie side by side in the caller's array.
    LOOSE_CODES  # This holds 4-bit codes in a byte each.

cdef enum:
    REPEAT_FOR_ALL = 1 << 30  # With this `repeat`, one factor serves a whole row of a batch.


cdef inline void run_coding(const void* shared, Py_ssize_t first, Py_ssize_t last, void* thread_scratch) noexcept nogil:
    """Do the batches from `first` up to `last`. If a block has no valid scale, set `has_failed` and stop."""
    cdef Execution* execution = <Execution*>shared
    cdef const CodingPlan* plan = <const CodingPlan*>execution.plan
    cdef Scratch* scratch = <Scratch*>thread_scratch
    cdef BlockBatch batch = BlockBatch(
        count=0,
        length=plan.length,
        has_lows=plan.scaling.scheme != ABSMAX and plan.scaling.scheme != MX,
        highs=<address>scratch.buffers[<int>HIGHS],
        lows=<address>scratch.buffers[<int>LOWS],
    )
    cdef Factors scale, shift
    cdef address at[CODING_OPERANDS]  # The batch begins here in each operand.
    cdef address row[CODING_OPERANDS]  # The batch's present row begins here in each operand.
    cdef float zero = 0
    for unit in range(first, last):
        first_block = unit % plan.batches * plan.blocks_per_batch
        batch.count = min(plan.blocks_per_batch, plan.blocks.extent - first_block)
        locate(at, execution.job.loops.start, &execution.job.loops, &plan.outer, unit // plan.batches)
        for operand in range(<int>CODING_OPERANDS):
            at[operand] += first_block * plan.blocks.step[operand]

        if plan.scaling.scheme == GIVEN:
            scale = given_factors(at[SCALE], plan.blocks.step[SCALE], &batch, batch.highs)
            shift = given_factors(at[SHIFT], plan.blocks.step[SHIFT], &batch, batch.lows)
        elif find_factors(execution, scratch, &batch, at):
            scale = Factors(batch.highs, plan.length)
            shift = Factors(batch.lows, plan.length)
            if plan.scaling.scheme != MINMAX:
                shift = Factors(<address>&zero, REPEAT_FOR_ALL)
        else:
            execution.has_failed = True
            break

        if plan.has_codes:
            for number in range(plan.rows.size):
                locate(row, at, &execution.job.loops, &plan.rows, number)
                add_faults(execution, code_row(execution, scratch, row, &batch, scale, shift))
    if plan.streams:
        execution.kernels.end_streaming()


cdef inline void locate(
    address* at, const address* start, const Loops* loops, const LoopSubset* subset, Py_ssize_t number
) noexcept nogil:
    """Set `at` to each operand's address after `number` iterations of a subset of the loops, which begin at `start`.

    The outermost loop does not wrap around, so `number` may be one past the end, for an address to prefetch.
    """
    memcpy(at, start, CODING_OPERANDS * sizeof(address))
    for place in range(subset.count):
        loop = &loops.dims[subset.dims[place]]
        index = number
        if place < subset.count - 1:
            index = number % loop.extent
            number = number // loop.extent
        for operand in range(<int>CODING_OPERANDS):
            at[operand] += index * loop.step[operand]


cdef inline Factors given_factors(
    address start, Py_ssize_t step, const BlockBatch* batch, address buffer
) noexcept nogil:
    """Return the caller's scales or shifts for a batch. They are copied to `buffer` unless they lie side by side."""
    if step == 0:
        return Factors(start, REPEAT_FOR_ALL)
    if step == sizeof(float):
        return Factors(start, batch.length)
    copy_spaced(buffer, sizeof(float), start, step, batch.count, sizeof(float))
    return Factors(buffer, batch.length)


cdef inline bint find_factors(
    const Execution* execution, Scratch* scratch, const BlockBatch* batch, const address* at
) noexcept nogil:
    """Measure a batch, and store its scales and shifts. Return False if a block has no valid scale.

    The batch's highs and lows then hold the scales and the shifts as float32, rounded as they were stored.
    """
    cdef const CodingPlan* plan = <const CodingPlan*>execution.plan
    cdef address row[CODING_OPERANDS]
    cdef address following[CODING_OPERANDS]
    memcpy(row, at, sizeof(row))
    for number in range(plan.rows.size):
        # `measure` prefetches the next row. If there is only one row, it prefetches CODING_AHEAD_BYTES ahead instead,
        # unless codes are written too, in which case any prefetching is left to the kernel that writes them.
        following[VALUES] = row[VALUES] + (0 if plan.has_codes else CODING_AHEAD_BYTES)
        if plan.rows.count:
            locate(following, at, &execution.job.loops, &plan.rows, number + 1)
        execution.kernels.measure(batch, &plan.steps.source, row[VALUES], following[VALUES] - row[VALUES], number == 0)
        row[VALUES] = following[VALUES]
    if not execution.kernels.find_scales(batch, &plan.scaling):
        return False
    stored = store_factors(
        execution, scratch, &plan.to_scales, at[SCALE], plan.blocks.step[SCALE], batch.highs, batch.count
    )
    if plan.from_scales.count and plan.scaling.scheme != MX:  # MX scales are powers of two, and store exactly.
        cast(execution, scratch, &plan.from_scales, batch.highs, stored, batch.count)
    if plan.scaling.scheme == MINMAX:
        execution.kernels.find_shifts(batch, &plan.scaling)
    if plan.scaling.scheme == MINMAX or plan.scaling.scheme == EXTREMES:
        store_factors(execution, scratch, &plan.to_shifts, at[SHIFT], plan.blocks.step[SHIFT], batch.lows, batch.count)
    return True


cdef inline address store_factors(
    const Execution* execution, Scratch* scratch, const Steps* steps, address target, Py_ssize_t step, address found,
    Py_ssize_t count,
) noexcept nogil:
    """Cast the float32 factors at `found`, and store them `step` bytes apart from `target` on.

    Return an address at which the stored factors lie side by side.
    """
    cdef address dense = target if step == steps.target_width else <address>scratch.buffers[<int>STORED]
    cast(execution, scratch, steps, dense, found, count)
    if dense != target:
        copy_spaced(target, step, dense, steps.target_width, count, steps.target_width)
    return dense


cdef inline void cast(
    const Execution* execution, Scratch* scratch, const Steps* steps, address target, address source, Py_ssize_t count
) noexcept nogil:
    """Run a conversion that has no scales, and ignore its floating-point faults."""
    execution.kernels.convert(steps, target, source, count, Factors(0, 1), Factors(0, 1), &scratch.numbers)


cdef inline void copy_spaced(
    address target, Py_ssize_t target_step, address source, Py_ssize_t step, Py_ssize_t count, Py_ssize_t width
) noexcept nogil:
    """Copy `count` numbers of `width` bytes between two evenly spaced rows."""
    for _ in range(count):
        if width == 4:
            (<u32*>target)[0] = (<u32*>source)[0]
        elif width == 2:
            (<u16*>target)[0] = (<u16*>source)[0]
        elif width == 1:
            (<u8*>target)[0] = (<u8*>source)[0]
        else:
            (<u64*>target)[0] = (<u64*>source)[0]
        target += target_step
        source += step


cdef inline int code_row(
    const Execution* execution, Scratch* scratch, const address* at, const BlockBatch* batch, Factors scale,
    Factors shift,
) noexcept nogil:
    """Encode or decode one row of a batch, with any packing, and return the flags of its faults."""
    cdef const CodingPlan* plan = <const CodingPlan*>execution.plan
    cdef const Steps* steps = &plan.steps
    cdef Py_ssize_t blocks = batch.count
    cdef Py_ssize_t count = blocks * plan.length
    cdef Py_ssize_t done = 0
    cdef address loose = <address>scratch.buffers[<int>LOOSE_CODES]
    cdef int faults = 0
    cdef NibbleRuns runs
    if not plan.is_packed:
        return convert_row(execution, scratch, batch, at[CODES], at[VALUES], count, scale, shift)
    while done < count:  # Only a batch of one block can be too long for the buffer, and need several passes.
        piece = min(count - done, PACKED_AT_ONCE)
        runs = NibbleRuns(
            start=(at[CODES] + done) >> 1,  # The address of packed codes counts nibbles.
            count=1,
            step=0,
            size=piece // 2,
            pairs_halves=plan.pair_distance > 1,
        )
        if blocks > 1 and plan.length > 1:  # Each block is a run of its own, since there may be gaps between them.
            runs.count = blocks
            runs.step = plan.blocks.step[CODES] // 2
            runs.size = plan.length // 2
        if plan.decodes:
            execution.kernels.repack(runs, loose, False)
            target = at[VALUES] + done * steps.target_width
            source = loose
        else:
            target = loose
            source = at[VALUES] + done * steps.source_width
        faults |= convert_row(execution, scratch, batch, target, source, piece, scale, shift)
        if not plan.decodes:
            execution.kernels.repack(runs, loose, True)
        done += piece
    return faults


cdef inline int convert_row(
    const Execution* execution, Scratch* scratch, const BlockBatch* batch, address target, address source,
    Py_ssize_t count, Factors scale, Factors shift,
) noexcept nogil:
    """Convert between values and unpacked codes with the quickest kernel that fits. Return the flags of its faults."""
    cdef const CodingPlan* plan = <const CodingPlan*>execution.plan
    cdef RowToCode row = RowToCode(target, source, plan.streams and not (target & (LINE - 1)))
    if plan.is_symmetric and execution.kernels.code_symmetric(batch, &plan.steps, row, plan.scaling.scheme == MX):
        return 0
    return execution.kernels.convert(&plan.steps, target, source, count, scale, shift, &scratch.numbers)
