# The plan of a "traversal", which calls an inner loop that it is given on every element of a few operands.
#
# An inner loop works on one row, and is quickest if that row is long and lies side by side in every operand. So the job
# is cut into tiles, and an operand that lies awkwardly, or has another dtype, is "buffered": the copy kernels move each
# of its tiles to or from a buffer. Here the loop adds x to the transpose of y:
#
#     x    ─────────────────────────────────────┐
#                                               ├──▶ inner loop ──▶ result
#     y.T  ──▶ transpose and cast ──▶ buffer ───┘
#
# Along an "ordered" dim, each step needs the result of the step before, as in a sum down the rows. Any other dim is
# "free". A unit of work is one tile of the free dims. Its thread takes the tiles of the ordered dims in "turns".

from stridekit._engine.plan.inner_loops cimport (
    IN_ARRAY, IN_BUFFER, ROW_GRAIN, SIDE_BY_SIDE, TRAVERSAL_BYTES, GivenLoop, Placement,
)
from stridekit._engine.plan.loops cimport TILE_DIMS, TILE_OPERANDS, TileLoops, ceil_div, count_of, magnitude
from stridekit._engine.plan.machine cimport LINE, Machine
from stridekit._engine.plan.steps cimport Recipe


cdef struct TraversedOperand:
    # The router sets these fields.
    int uses  # This is READ, WRITTEN or both.
    Placement placement
    Py_ssize_t width  # An element has this many bytes in the array.
    Py_ssize_t loop_width  # An element has this many bytes for the inner loop.
    bint converts  # This says whether the inner loop needs another dtype.
    Recipe recipe  # The conversion leads to the loop's dtype if the operand is read, and otherwise from that dtype.

    # `plan_traversal` sets these fields.
    bint is_buffered
    Py_ssize_t buffer_start  # The operand's buffer starts this many bytes into the room for buffers.
    Py_ssize_t buffer_steps[TILE_DIMS]

cdef struct Traversal:
    # The router sets these fields.
    GivenLoop loop
    TileLoops loops  # Dim 0 runs along a row.
    bint is_ordered[TILE_DIMS]
    TraversedOperand operands[TILE_OPERANDS]  # The last one is written.
    Py_ssize_t edition  # The copies of tiles keep their plans under this edition of the engine.
    int* faults  # Any thread ORs the floating-point faults that it meets into this.

    # `plan_traversal` sets these fields.
    int row_dims  # This many dims together make one row for the inner loop, wherever their steps allow it.
    Py_ssize_t tile[TILE_DIMS]  # A tile has this extent along each dim. The last one along a dim may be shorter.
    Py_ssize_t units
    Py_ssize_t turns  # Each unit takes this many turns.


cdef inline bint plan_traversal(Traversal* plan, const Machine* machine, Py_ssize_t threads) noexcept nogil:
    """Choose the buffers and the tiles. Return False if the inner loop takes lanes that are too long for a buffer."""
    cdef Py_ssize_t limits[TILE_DIMS]
    cdef bint is_whole
    plan.row_dims = dims_for_a_long_row(plan, machine)
    for number in range(plan.loops.operands):
        plan.operands[number].is_buffered = needs_buffer(plan, number)
    for dim in range(plan.loops.ndim):
        is_whole = dim < plan.row_dims - 1 or dim == 0 and plan.loop.takes_lanes
        plan.tile[dim] = plan.loops.dims[dim].extent if is_whole else 1
    if lay_out_buffers(plan) > TRAVERSAL_BYTES:
        return False

    limit_for_threads(limits, plan, machine, threads)
    grow_tile(plan, limits, machine)
    plan.units = 1
    plan.turns = 1
    for dim in range(plan.loops.ndim):
        extent = plan.loops.dims[dim].extent
        plan.tile[dim] = evened(extent, plan.tile[dim], ROW_GRAIN if dim == 0 else 1)
        if plan.is_ordered[dim]:
            plan.turns *= ceil_div(extent, plan.tile[dim])
        else:
            plan.units *= ceil_div(extent, plan.tile[dim])
    lay_out_buffers(plan)
    return True


cdef inline int dims_for_a_long_row(const Traversal* plan, const Machine* machine) noexcept nogil:
    """Return how many of the innermost dims it takes to make a long row. The written operand must move along all."""
    cdef int written = plan.loops.operands - 1
    cdef int dims = 1
    cdef Py_ssize_t length = plan.loops.dims[0].extent
    if plan.loop.takes_lanes or not plan.loops.dims[0].step[written]:
        return 1
    while dims < plan.loops.ndim and plan.loops.dims[dims].step[written]:
        # A row that spans an ordered dim overlaps itself, so the inner loop takes its elements singly.
        if length >= (machine.short_ordered_row if plan.is_ordered[dims] else machine.short_loop_row):
            break
        length *= plan.loops.dims[dims].extent
        dims += 1
    return dims


cdef inline bint needs_buffer(const Traversal* plan, int number) noexcept nogil:
    """Return whether an operand is to be buffered."""
    cdef const TraversedOperand* operand = &plan.operands[number]
    cdef Py_ssize_t step = plan.loops.dims[0].step[number]
    if operand.converts or operand.placement == IN_BUFFER:
        return True
    if operand.placement == IN_ARRAY:
        return False
    if step != operand.width and (step or operand.placement == SIDE_BY_SIDE):
        return True
    for dim in range(1, plan.row_dims):
        step *= plan.loops.dims[dim - 1].extent
        if plan.loops.dims[dim].step[number] != step:
            return True
    return False


cdef inline Py_ssize_t lay_out_buffers(Traversal* plan) noexcept nogil:
    """Give each buffer its start and its steps for the present tile. Return the bytes of all the buffers.

    An operand that only repeats along a dim is held once, unless that dim belongs to a row along which it must move.
    """
    cdef Py_ssize_t total = 0
    cdef Py_ssize_t start = 0
    cdef Py_ssize_t size
    cdef TraversedOperand* operand
    cdef bint fills_rows, is_held
    for number in range(plan.loops.operands):
        operand = &plan.operands[number]
        if not operand.is_buffered:
            continue
        fills_rows = plan.row_dims > 1 or operand.placement == SIDE_BY_SIDE
        size = operand.loop_width
        for dim in range(plan.loops.ndim):
            is_held = plan.loops.dims[dim].step[number] or fills_rows and dim < plan.row_dims
            operand.buffer_steps[dim] = size if is_held else 0
            size *= plan.tile[dim] if is_held else 1
        operand.buffer_start = start
        # Some of NumPy's loops mistake arrays that adjoin for arrays that overlap, so a gap follows each buffer.
        start += (ceil_div(size, LINE) + 3) * LINE
        total += size
    return total


cdef inline void limit_for_threads(
    Py_ssize_t* limits, const Traversal* plan, const Machine* machine, Py_ssize_t threads
) noexcept nogil:
    """Set the greatest extent of a tile along each dim, so that there are enough units for the threads.

    The outermost free dims are cut first. Each cut shortens the runs that a thread reads, so short runs are cut only
    until each thread has one unit.
    """
    cdef Py_ssize_t units = 1
    cdef Py_ssize_t parts, span, grain
    for dim in reversed(range(plan.loops.ndim)):
        extent = plan.loops.dims[dim].extent
        limits[dim] = extent
        if threads == 1 or plan.is_ordered[dim] or plan.tile[dim] == extent:
            continue
        span = 0
        for number in range(plan.loops.operands):
            span = max(span, extent * magnitude(plan.loops.dims[dim].step[number]))
        ample = min(ceil_div(machine.traversal_units * threads, units), span // machine.ample_run // threads * threads)
        needed = min(ceil_div(threads, units), span // machine.least_shared_run)
        parts = min(max(ample, needed, 1), extent)
        grain = <Py_ssize_t>ROW_GRAIN if dim == 0 else 1
        limits[dim] = min(ceil_div(extent, parts * grain) * grain, extent)
        units *= ceil_div(extent, limits[dim])


cdef inline void grow_tile(Traversal* plan, const Py_ssize_t* limits, const Machine* machine) noexcept nogil:
    """Double the tile again and again, along the dim that lengthens the shortest run of any operand."""
    cdef Py_ssize_t size, before
    cdef Py_ssize_t widest = 1
    cdef int dim
    for number in range(plan.loops.operands):
        widest = max(widest, plan.operands[number].loop_width if plan.loops.dims[0].step[number] else 1)
    while True:
        size = widest
        for dim in range(plan.loops.ndim):
            size *= plan.tile[dim]
        dim = dim_to_grow(plan, limits)
        if dim < 0 or size >= machine.traversal_tile_bytes:
            return
        before = plan.tile[dim]
        plan.tile[dim] = min(2 * before, limits[dim])
        if lay_out_buffers(plan) > TRAVERSAL_BYTES:
            plan.tile[dim] = before
            return


cdef inline int dim_to_grow(const Traversal* plan, const Py_ssize_t* limits) noexcept nogil:
    """Return the dim that ends the shortest run of any operand in the tile, or -1 if the tile cannot grow."""
    cdef int best = -1
    cdef Py_ssize_t shortest = 0
    cdef Py_ssize_t run
    cdef int ending
    for number in range(plan.loops.operands):
        ending = -1  # This becomes the operand's finest dim along which the tile can still grow.
        for dim in range(plan.loops.ndim):
            step = magnitude(plan.loops.dims[dim].step[number])
            if step and plan.tile[dim] < limits[dim]:
                if ending < 0 or step < magnitude(plan.loops.dims[ending].step[number]):
                    ending = dim
        if ending >= 0:
            run = magnitude(plan.loops.dims[ending].step[number]) * plan.tile[ending]
            if best < 0 or run < shortest:
                best = ending
                shortest = run
    # To keep the order of the elements, a tile spans two indices of an ordered dim only if it has all the inner ones.
    if best >= 0 and plan.is_ordered[best]:
        for dim in range(best):
            if plan.is_ordered[dim] and plan.tile[dim] < limits[dim]:
                return dim
    return best


cdef inline Py_ssize_t evened(Py_ssize_t extent, Py_ssize_t most, Py_ssize_t grain) noexcept nogil:
    """Return an extent of at most `most` that cuts a dim into about equal parts, at multiples of `grain` if it can."""
    cdef Py_ssize_t even = ceil_div(extent, ceil_div(extent, most))
    if even == extent or most < grain:
        return even
    return min(ceil_div(even, grain), most // grain) * grain


cdef inline Py_ssize_t traversed_bytes(const Traversal* plan) noexcept nogil:
    """Return the bytes of all the operands, without the elements that only repeat."""
    cdef Py_ssize_t total = 0
    cdef Py_ssize_t size
    for number in range(plan.loops.operands):
        size = plan.operands[number].width
        for dim in range(plan.loops.ndim):
            size *= plan.loops.dims[dim].extent if plan.loops.dims[dim].step[number] else 1
        total += size
    return total


cdef inline double loop_cost(const Traversal* plan) noexcept nogil:
    """Return the cycles that the inner loop takes in all."""
    return count_of(&plan.loops) * plan.loop.cycles
