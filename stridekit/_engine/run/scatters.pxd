# Running a scatter. A unit of work is a stretch of the shared dim, or a set of stripes.

from libc.string cimport memcpy

from stridekit._engine.kernels.table cimport STRIPES, Placing
from stridekit._engine.kernels.words cimport i64
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.loops cimport (
    INDICES, SOURCE, TARGET, TileLoop, Loop, Loops, Span, ceil_div, drop_dim, fold_run, lone_loop, widen,
)
from stridekit._engine.plan.machine cimport LANE
from stridekit._engine.plan.plans cimport RAISE, RESOLVE, Job, Stage, IndexTerm, is_read_in_place
from stridekit._engine.plan.scatters cimport Scatter
from stridekit._engine.plan.small cimport start_lone_stage
from stridekit._engine.run.scratch cimport Execution, Scratch
from stridekit._engine.run.tiles cimport move_spaced, read_index, run_lone_stage
from stridekit._engine.run.walks cimport Walker, start_walk, walk
from stridekit._engine.runtime.system cimport atomic_set


cdef enum:
    BLOCK = 1024  # The indices that are resolved at a time.
    SHORT_ROW = 16
    ROWS_AHEAD = 4096  # Bytes of the target that are prefetched, beyond the next row.

cdef struct Rows:  # The two innermost loops.
    Loop inner, outer
    bint are_turned  # Whether `outer` lies within `inner` in memory, so that they are best run in blocks.
    bint resolves  # Whether the kernel is given offsets in place of the indices.
    Py_ssize_t lowest  # Offsets count from here.
    Placing placing


cdef inline void run_scatter(const void* shared, Py_ssize_t first, Py_ssize_t last, void* room) noexcept nogil:
    cdef Execution* call = <Execution*>shared
    cdef Scratch* scratch = <Scratch*>room
    cdef const Scatter* plan = <const Scatter*>call.plan
    cdef Loops* loops = <Loops*>scratch.copies[0]
    cdef Py_ssize_t count = 1
    cdef Walker walker
    cdef Rows rows
    memcpy(loops, &call.job.loops, <char*>&loops.dims[call.job.loops.ndim] - <char*>loops)
    take_share(loops, &rows.placing, plan, first, last)
    take_rows(&rows, loops, plan, call.job)
    for dim in range(loops.ndim):
        count *= loops.dims[dim].extent
    start_walk(&walker, loops, NULL, loops.start, 0)
    for _ in range(count):
        if not place_blocks(call, &rows, walker.at, scratch):
            atomic_set(&call.has_bad_index, 1)
            break
        walk(&walker, loops, NULL)
    if plan.streams:
        call.kernels.end_streaming()


cdef inline void take_share(
    Loops* loops, Placing* placing, const Scatter* plan, Py_ssize_t first, Py_ssize_t last
) noexcept nogil:
    cdef Loop* loop
    placing.stripes, placing.stripe_bits = ~0ULL, 0
    if plan.shared >= 0:
        loop = &loops.dims[plan.shared]
        loop.extent = (loop.extent if last == plan.units else last * plan.grain) - first * plan.grain
        for operand in range(loops.operands):
            loops.start[operand] += first * plan.grain * loop.step[operand]
    elif last - first < plan.units:
        placing.stripes, placing.stripe_bits = 0, plan.stripe_bits
        for stripe in range(STRIPES):
            placing.stripes |= <unsigned long long>(first <= stripe % plan.units < last) << stripe


cdef inline void take_rows(Rows* rows, Loops* loops, const Scatter* plan, const Job* job) noexcept nogil:
    cdef Placing* placing = &rows.placing
    cdef Span reach = Span(0, 1)
    placing.width, placing.ahead, placing.streams = fold_run(loops, job.width), plan.ahead, plan.streams
    take_loop(&rows.inner, loops)
    take_loop(&rows.outer, loops)
    rows.are_turned = rows.inner.step[TARGET] and rows.inner.extent < min(rows.outer.extent, <Py_ssize_t>SHORT_ROW)
    if rows.are_turned:
        rows.inner, rows.outer = rows.outer, rows.inner
    for number in range(loops.operands - INDICES):
        widen(&reach, (job.terms[number].extent - 1) * job.terms[number].stride)
    placing.term, rows.lowest = job.terms[0], reach.low
    rows.resolves = loops.operands != INDICES + 1 or placing.term.width != 8 or not is_read_in_place(&placing.term)
    if rows.resolves:
        placing.term = IndexTerm(reach.high - reach.low, 1, 8, RAISE, True, False)
    for operand in range(INDICES + 1):
        placing.inner.step[operand], placing.outer.step[operand] = rows.inner.step[operand], rows.outer.step[operand]
    if rows.resolves:
        placing.inner.step[INDICES], placing.outer.step[INDICES] = 8, 0
    placing.sweep, placing.lead = 0, rows.outer.step[TARGET] * (2 + ROWS_AHEAD // max(rows.outer.step[TARGET], 1))
    if not reach.low and reach.high <= LANE * rows.inner.extent:
        placing.sweep = ceil_div(reach.high, rows.inner.extent)


cdef inline void take_loop(Loop* loop, Loops* loops) noexcept nogil:
    """Past the last there are loops of extent 1."""
    if loops.ndim:
        loop[0] = loops.dims[0]
        drop_dim(loops, 0)
        return
    loop.extent = 1
    for operand in range(loops.operands):
        loop.step[operand] = 0


cdef inline bint place_blocks(const Execution* call, Rows* rows, const address* at, Scratch* scratch) noexcept nogil:
    """Returns False at a bad index."""
    cdef Py_ssize_t extent = rows.inner.extent, size = BLOCK if rows.are_turned or rows.resolves else extent
    cdef Py_ssize_t height = rows.outer.extent if rows.are_turned or extent <= size else 1, row = 0, start
    cdef Placing* placing = &rows.placing
    for operand in range(INDICES, call.job.loops.operands if rows.resolves else 0):
        height = 1 if rows.outer.step[operand] else height
    placing.outer.extent = height
    while row < rows.outer.extent:
        start = 0
        while start < extent:
            placing.inner.extent = min(size, extent - start)
            for operand in range(INDICES + 1):
                placing.at[operand] = at[operand] + row * rows.outer.step[operand] + start * rows.inner.step[operand]
            if rows.resolves:
                placing.at[TARGET], placing.at[INDICES] = placing.at[TARGET] + rows.lowest, <address>scratch.buffers[0]
                if not resolve_block(call, rows, at, row, start, scratch):
                    return False
            if call.kernels.place(placing):
                return False
            start += size
        row += height
    return True


cdef inline bint resolve_block(
    const Execution* call, const Rows* rows, const address* at, Py_ssize_t row, Py_ssize_t start, Scratch* scratch
) noexcept nogil:
    """Add up the lookups to offsets, in the first buffer."""
    cdef address buffer = <address>scratch.buffers[1]
    cdef address[2] places = [<address>scratch.buffers[0], 0]
    cdef Stage stage
    stage.inner = stage.outer = lone_loop()
    stage.inner.extent = count = rows.placing.inner.extent
    start_lone_stage(&stage, RESOLVE, 8)
    for operand in range(INDICES, call.job.loops.operands):
        stage.indices.term, step = call.job.terms[operand - INDICES], rows.inner.step[operand]
        stage.indices.base, source = -1 if operand > INDICES else -rows.lowest, at[operand] + row * rows.outer.step[operand]
        source, places[SOURCE] = source + start * step, buffer
        if not is_read_in_place(&stage.indices.term):
            for i in range(count):
                (<i64*>buffer)[i] = read_index(source + i * step, &stage.indices.term)
            stage.indices.term.width, stage.indices.term.mode = 8, RAISE
        elif step != stage.indices.term.width:
            move_spaced(call.kernels, buffer, stage.indices.term.width, source, step, count, stage.indices.term.width, False)
        else:
            places[SOURCE] = source
        if run_lone_stage(call.kernels, &stage, places):
            return False
    return True
