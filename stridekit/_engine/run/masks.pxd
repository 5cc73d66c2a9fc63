# Running the jobs that follow a mask.

from stridekit._engine.kernels.table cimport Kernels, Packing
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.loops cimport TARGET, Loops
from stridekit._engine.plan.masks cimport CHOSEN, MASK, OTHER, Compress, Select
from stridekit._engine.run.scratch cimport Execution, Scratch
from stridekit._engine.run.tiles cimport move_spaced
from stridekit._engine.run.walks cimport Walker, move_along, start_walk, walk
from stridekit._engine.run.writers cimport stream_ahead


cdef inline void run_select(const void* shared, Py_ssize_t first, Py_ssize_t last, void* room) noexcept nogil:
    cdef Execution* call = <Execution*>shared
    cdef Scratch* scratch = <Scratch*>room
    cdef const Select* plan = <const Select*>call.plan
    cdef const Loops* loops = &call.job.loops
    cdef Py_ssize_t width = call.job.width, count = plan.extents[0] * plan.extents[1]
    cdef Py_ssize_t cells = plan.extents[1] if plan.flags_rows else count
    cdef address[MASK + 1] at, held = [0, 0, 0, 0]
    cdef Walker walker
    start_walk(&walker, loops, plan.tile, loops.start, first)
    for _ in range(first, last):
        for operand in range(MASK + 1):
            at[operand] = <address>scratch.buffers[operand] if plan.is_buffered[operand] else walker.at[operand]
            if operand != TARGET and plan.is_buffered[operand] and held[operand] != walker.at[operand]:
                held[operand] = walker.at[operand]
                move_tile(call.kernels, plan, operand, walker.at[operand], at[operand], width)
        if plan.streams:
            at[TARGET] = <address>scratch.buffers[TARGET]
        call.kernels.select(at[TARGET], at[MASK], at[CHOSEN], at[OTHER], cells, count // cells * width)
        if plan.streams:
            stream_ahead(call.kernels, walker.at[TARGET], at[TARGET], count * width, 0, 0)
        elif plan.is_buffered[TARGET]:
            move_tile(call.kernels, plan, TARGET, walker.at[TARGET], at[TARGET], width)
        walk(&walker, loops, plan.tile)
    if plan.streams:
        call.kernels.end_streaming()


cdef inline void move_tile(
    const Kernels* kernels, const Select* plan, int operand, address array, address buffer, Py_ssize_t width
) noexcept nogil:
    """Into its buffer, or for the target out of it."""
    cdef const Py_ssize_t* steps = plan.steps[operand]
    cdef Py_ssize_t[2] extents = [1 if operand == MASK and plan.flags_rows else plan.extents[0], plan.extents[1]]
    width = 1 if operand == MASK else width
    cdef Py_ssize_t[2] packed = [width, extents[0] * width]
    if steps[0] == width:
        width, extents[0] = packed[1], 1
    cdef int along = extents[1] > extents[0]
    for _ in range(extents[1 - along]):
        if operand == TARGET:
            move_spaced(kernels, array, steps[along], buffer, packed[along], extents[along], width, False)
        else:
            move_spaced(kernels, buffer, packed[along], array, steps[along], extents[along], width, False)
        array, buffer = array + steps[1 - along], buffer + packed[1 - along]


cdef inline void run_count(const void* shared, Py_ssize_t first, Py_ssize_t last, void* scratch) noexcept nogil:
    """It leaves each stretch's own count in the place of the next one's start."""
    cdef Execution* call = <Execution*>shared
    cdef const Compress* plan = <const Compress*>call.plan
    for unit in range(first, last):
        start = unit * plan.stretch
        plan.starts[unit + 1] = call.kernels.count_flags(plan.mask + start, min(plan.stretch, plan.flags - start))


cdef inline void run_compress(const void* shared, Py_ssize_t first, Py_ssize_t last, void* scratch) noexcept nogil:
    cdef Execution* call = <Execution*>shared
    cdef const Compress* plan = <const Compress*>call.plan
    cdef const Loops* loops = &call.job.loops
    cdef Py_ssize_t start = first * plan.stretch, left = min(last * plan.stretch, plan.flags) - start
    cdef Packing row
    cdef Walker walker
    row.mask, row.width, row.unpacks = plan.mask + start, call.job.width, plan.unpacks
    row.packed, row.packed_step = plan.packed + plan.starts[first] * plan.packed_step, plan.packed_step
    row.room, row.spread_step = plan.starts[last] - plan.starts[first], loops.dims[0].step[TARGET] if loops.ndim else 0
    row.is_dense = 64 * row.room >= left * row.width
    start_walk(&walker, loops, NULL, loops.start, start)
    while left and row.room:
        row.spread = walker.at[TARGET]
        row.count = min(left, loops.dims[0].extent - walker.position[0]) if loops.ndim else 1
        moved = call.kernels.pack(&row)
        row.packed, row.room = row.packed + moved * row.packed_step, row.room - moved
        row.mask, left = row.mask + row.count, left - row.count
        if left:
            move_along(&walker, loops, 0, row.count - 1)
            walk(&walker, loops, NULL)
