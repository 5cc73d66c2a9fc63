# Runs a scatter. A unit of work is a range of the dim that the threads share, or else a set of stripes. A stripe is a
# range of the target's memory that only one thread writes to.
#
# A thread copies the job's loops and narrows them to its units. The two innermost loops become rows for the kernel,
# and the thread walks the other loops. The kernel reads one int64 index for each element. Any other indices are first
# resolved to byte offsets, a block at a time:
#
#     one lookup of int64     indices ─────────────────────────────────▶ kernel ──▶ target
#
#     anything else           indices of lookup 0 ──┐
#                             indices of lookup 1 ──┴──▶ offsets ──────▶ kernel ──▶ target

from libc.string cimport memcpy

from stridekit._engine.kernels.checks cimport require
from stridekit._engine.kernels.table cimport Placing, Stripes
from stridekit._engine.kernels.words cimport i64
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.loops cimport (
    INDICES, SOURCE, TARGET, Loop, Loops, Span, ceil_div, fold_run, magnitude, take_loop, unit_loop, widen,
)
from stridekit._engine.plan.machine cimport LANE, Machine
from stridekit._engine.plan.plans cimport BUFFER_BYTES, RAISE, RESOLVE, IndexTerm, Job, Stage, is_read_in_place
from stridekit._engine.plan.scatters cimport Scatter
from stridekit._engine.plan.small cimport start_small_stage
from stridekit._engine.run.places cimport read_index
from stridekit._engine.run.scratch cimport Execution, Scratch
from stridekit._engine.run.tiles cimport move_spaced, run_small_stage
from stridekit._engine.run.walks cimport Walker, start_walk, walk
from stridekit._engine.runtime.system cimport atomic_set


cdef enum:
    OFFSET_BYTES = 8  # The kernel's indices and the resolved offsets are int64.
    LONGEST_PERIOD = 1 << 30  # The period of a thread's stripes must fit an int.

cdef struct ScatterRows:  # The two innermost loops of a scatter, as the kernel is to run them.
    Loop inner  # This loop goes along a row.
    Loop outer  # This loop goes from row to row.
    bint are_swapped  # The two loops were interchanged because rows were short. They then run in cache-sized blocks.
    bint resolves  # The kernel is given offsets in place of the indices.
    Py_ssize_t lowest_offset  # This is subtracted from every resolved offset, so that none is negative.
    Placing placing  # This is the kernel's argument.


cdef inline void run_scatter(const void* shared, Py_ssize_t first, Py_ssize_t last, void* memory) noexcept nogil:
    """Run the units from `first` up to `last`. This is a `Work` of the pool."""
    cdef Execution* execution = <Execution*>shared
    cdef Scratch* scratch = <Scratch*>memory
    cdef const Scatter* plan = <const Scatter*>execution.plan
    cdef const Job* job = execution.job
    cdef ScatterRows rows
    cdef Walker walker

    # The copy of the loops is kept in the scratch, to spare the stack. Only the dims that are in use are copied.
    cdef Loops* loops = <Loops*>scratch.copies[0]
    memcpy(loops, &job.loops, <char*>&loops.dims[job.loops.ndim] - <char*>loops)
    if plan.shared >= 0:
        narrow_to_units(loops, plan, first, last)
    take_rows(&rows, loops, plan, job, execution.machine)
    rows.placing.stripes = stripes_of_units(plan, rows.placing.term.stride, first, last)

    cdef Py_ssize_t count = 1
    for dim in range(loops.ndim):
        count *= loops.dims[dim].extent
    start_walk(&walker, loops, NULL, loops.start, 0)
    for _ in range(count):
        if not place_rows(execution, &rows, walker.at, scratch):
            atomic_set(&execution.has_failed, 1)
            break
        walk(&walker, loops, NULL)
    if plan.streams:
        execution.kernels.end_streaming()


cdef inline void narrow_to_units(Loops* loops, const Scatter* plan, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    """Shorten the dim that the threads share to a range of units."""
    cdef Loop* loop = &loops.dims[plan.shared]
    start = first * plan.grain
    end = loop.extent if last == plan.units else last * plan.grain  # The last unit also takes the remainder.
    loop.extent = end - start
    for operand in range(loops.operands):
        loops.start[operand] += start * loop.step[operand]


cdef inline Stripes stripes_of_units(
    const Scatter* plan, Py_ssize_t stride, Py_ssize_t first, Py_ssize_t last
) noexcept nogil:
    """Return the stripes of a range of units, for an index that moves the target by `stride` bytes."""
    if not plan.stripe_bytes:
        return Stripes(0, 1, 1)
    cdef Py_ssize_t period = 1
    while period < LONGEST_PERIOD and period * max(magnitude(stride), 1) < plan.stripe_bytes * plan.units:
        period *= 2
    cdef Py_ssize_t start = period * first // plan.units
    return Stripes(start, period * last // plan.units - start, period)


cdef inline void take_rows(
    ScatterRows* rows, Loops* loops, const Scatter* plan, const Job* job, const Machine* machine
) noexcept nogil:
    """Move the two innermost loops from `loops` to `rows`, and set what all calls of the kernel have in common."""
    cdef Placing* placing = &rows.placing
    placing.width = fold_run(loops, job.width)
    placing.ahead = plan.ahead
    placing.streams = plan.streams
    take_loop(&rows.inner, loops, 0)
    take_loop(&rows.outer, loops, 0)
    # An inner loop with a target step of 0 is never swapped, since the last value for a repeated index must win.
    rows.are_swapped = rows.inner.step[TARGET] and rows.inner.extent < min(rows.outer.extent, machine.short_scatter_row)
    if rows.are_swapped:
        rows.inner, rows.outer = rows.outer, rows.inner
    for operand in range(INDICES + 1):
        placing.inner.step[operand] = rows.inner.step[operand]
        placing.outer.step[operand] = rows.outer.step[operand]

    cdef Span reach = Span(0, 1)  # The lookups can lead to the byte offsets in this range.
    for number in range(loops.operands - INDICES):
        widen(&reach, (job.terms[number].extent - 1) * job.terms[number].stride)
    rows.lowest_offset = reach.low
    placing.term = job.terms[0]
    rows.resolves = (
        loops.operands != INDICES + 1 or placing.term.width != OFFSET_BYTES or not is_read_in_place(&placing.term)
    )
    if rows.resolves:  # To the kernel, offsets are indices with a stride of one byte.
        placing.term = IndexTerm(reach.high - reach.low, 1, OFFSET_BYTES, RAISE, True, False)
        placing.inner.step[INDICES] = OFFSET_BYTES
        placing.outer.step[INDICES] = 0

    # If a row has at least one element per LANE bytes of `reach`, the kernel prefetches the whole `reach` of a later
    # row, `sweep` bytes with each element.
    cdef Py_ssize_t row_step = rows.outer.step[TARGET]
    placing.lead = row_step * (2 + machine.scatter_ahead_bytes // max(row_step, 1))
    placing.sweep = 0
    if reach.low == 0 and reach.high <= LANE * rows.inner.extent:
        placing.sweep = ceil_div(reach.high, rows.inner.extent)


cdef inline bint place_rows(
    const Execution* execution, ScatterRows* rows, const address* at, Scratch* scratch
) noexcept nogil:
    """Scatter the rows whose operands start `at`, a block at a time. Return False if an index is bad."""
    cdef Placing* placing = &rows.placing
    cdef Py_ssize_t columns = rows.inner.extent
    cdef Py_ssize_t block_columns = columns
    if rows.are_swapped or rows.resolves:
        block_columns = execution.machine.scatter_block

    # A block takes all the rows, unless that would change the order of the writes or the rows need different offsets.
    cdef Py_ssize_t block_rows = rows.outer.extent if rows.are_swapped or columns <= block_columns else 1
    if rows.resolves:
        for operand in range(INDICES, execution.job.loops.operands):
            if rows.outer.step[operand]:
                block_rows = 1
    placing.outer.extent = block_rows

    kernel = execution.kernels.place
    if placing.stripes.size < placing.stripes.period or placing.streams:
        kernel = execution.kernels.place_stripes

    cdef Py_ssize_t row = 0
    cdef Py_ssize_t column
    while row < rows.outer.extent:
        column = 0
        while column < columns:
            placing.inner.extent = min(block_columns, columns - column)
            for operand in range(INDICES + 1):
                placing.at[operand] = at[operand] + row * rows.outer.step[operand] + column * rows.inner.step[operand]
            if rows.resolves:
                placing.at[TARGET] += rows.lowest_offset
                placing.at[INDICES] = <address>scratch.buffers[0]
                if not resolve_block(execution, rows, at, row, column, scratch):
                    return False
            if kernel(placing):
                return False
            column += block_columns
        row += block_rows
    return True


cdef inline bint resolve_block(
    const Execution* execution, const ScatterRows* rows, const address* at, Py_ssize_t row, Py_ssize_t column,
    Scratch* scratch,
) noexcept nogil:
    """Write each element's offset, `sum(index * stride) - lowest_offset`, to buffer 0. Return False at a bad index."""
    cdef Py_ssize_t count = rows.placing.inner.extent
    cdef address dense_indices = <address>scratch.buffers[1]  # Indices that RESOLVE cannot read are copied here first.
    cdef address[2] places = [<address>scratch.buffers[0], 0]
    cdef Stage stage
    cdef IndexTerm* term = &stage.indices.term
    require(count * OFFSET_BYTES <= BUFFER_BYTES, "a block of offsets fits in a buffer")
    stage.outer = unit_loop()
    stage.inner = unit_loop()
    stage.inner.extent = count
    start_small_stage(&stage, RESOLVE, OFFSET_BYTES)
    for operand in range(INDICES, execution.job.loops.operands):
        term[0] = execution.job.terms[operand - INDICES]
        # The first lookup writes `base + index * stride`. With a base of -1, later lookups add to the existing offsets.
        stage.indices.base = -rows.lowest_offset if operand == INDICES else -1
        step = rows.inner.step[operand]
        indices = at[operand] + row * rows.outer.step[operand] + column * step
        places[SOURCE] = dense_indices
        if not is_read_in_place(term):
            for number in range(count):
                (<i64*>dense_indices)[number] = read_index(indices + number * step, term)
            term.width = OFFSET_BYTES
            term.mode = RAISE
        elif step != term.width:
            move_spaced(execution.kernels, dense_indices, term.width, indices, step, count, term.width, False)
        else:
            places[SOURCE] = indices
        if run_small_stage(execution.kernels, &stage, places):
            return False
    return True
