# Runs a traversal, whose terms `plan/traversals.pxd` defines. Each tile takes three steps:
#
#     1. The buffers of the operands that are read are filled, unless they already hold the right elements.
#     2. The inner loop is called on each row.
#     3. The buffers of the operands that are written are copied to their arrays, unless the next turn needs them.
#
# Each of those copies is an ordinary job, which the thread plans and runs by itself, in its own scratch.

from libc.string cimport memcmp, memcpy

from stridekit._engine.kernels.checks cimport require
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.inner_loops cimport READ, WRITTEN, GivenLoop
from stridekit._engine.plan.loops cimport (
    SOURCE, TARGET, TILE_DIMS, TILE_OPERANDS, Loop, TileLoop, TileLoops, ceil_div, copy_tile_loops, drop_dim, normalize,
    unit_loop,
)
from stridekit._engine.plan.planner cimport kept_plan
from stridekit._engine.plan.plans cimport BUFFER, COPY, KEPT, Job, footprint_of, start_job
from stridekit._engine.plan.small cimport plan_small_stage
from stridekit._engine.plan.traversals cimport Traversal, TraversedOperand
from stridekit._engine.run.scratch cimport BUFFER_ROOM, Execution, Scratch
from stridekit._engine.run.tiles cimport run_small_stage, run_tiles
from stridekit._engine.runtime.system cimport atomic_get, atomic_or, atomic_set


cdef extern from "<fenv.h>" nogil:
    enum:
        FE_DIVBYZERO, FE_INVALID, FE_OVERFLOW, FE_UNDERFLOW
    int fetestexcept(int flags)
    int feclearexcept(int flags)

cdef struct HeldTile:  # This says which elements of an operand its buffer holds.
    address start  # The first one lies at this address in the array. It is 0 while the buffer is empty.
    Py_ssize_t extents[TILE_DIMS]


cdef inline void run_traversal(const void* shared, Py_ssize_t first, Py_ssize_t last, void* memory) noexcept nogil:
    """Run the units from `first` up to `last`. This is a `Work` of the pool."""
    cdef Execution* execution = <Execution*>shared
    cdef const Traversal* plan = <const Traversal*>execution.plan
    cdef HeldTile held[TILE_OPERANDS]
    for number in range(TILE_OPERANDS):
        held[number].start = 0
    for unit in range(first, last):
        for turn in range(plan.turns):
            if atomic_get(&execution.has_failed):
                return
            if not run_turn(execution, unit, turn, held, <Scratch*>memory):
                atomic_set(&execution.has_failed, 1)


cdef inline bint run_turn(
    const Execution* execution, Py_ssize_t unit, Py_ssize_t turn, HeldTile* held, Scratch* scratch
) noexcept nogil:
    """Run one tile. Return False if the inner loop fails."""
    cdef const Traversal* plan = <const Traversal*>execution.plan
    cdef const TraversedOperand* operand
    cdef TileLoops in_arrays, for_loop
    find_turn(&in_arrays, plan, unit, turn)
    copy_tile_loops(&for_loop, &in_arrays)
    for number in range(in_arrays.operands):
        operand = &plan.operands[number]
        if operand.is_buffered:
            for_loop.start[number] = buffer_of(operand, scratch)
            for dim in range(in_arrays.ndim):
                for_loop.dims[dim].step[number] = operand.buffer_steps[dim]
            if operand.uses & READ and needs_filling(&held[number], &in_arrays, operand, number):
                copy_tile(execution, &in_arrays, number, True, scratch)

    take_faults()  # Planning a copy may have raised the CPU's flags.
    join_row_dims(&for_loop, plan.row_dims)
    if not call_on_rows(&plan.loop, &for_loop):
        return False
    cdef int faults = take_faults()
    if faults:
        atomic_or(plan.faults, faults)

    for number in range(in_arrays.operands):
        operand = &plan.operands[number]
        if operand.is_buffered and operand.uses & WRITTEN:
            if turn == plan.turns - 1 or moves_with_turns(plan, number):
                copy_tile(execution, &in_arrays, number, False, scratch)
    return True


cdef inline void find_turn(TileLoops* tile, const Traversal* plan, Py_ssize_t unit, Py_ssize_t turn) noexcept nogil:
    """Set `tile` to the elements of one turn of one unit, as they lie in the arrays."""
    cdef Py_ssize_t* rest
    copy_tile_loops(tile, &plan.loops)
    for dim in range(tile.ndim):
        rest = &turn if plan.is_ordered[dim] else &unit
        tiles = ceil_div(tile.dims[dim].extent, plan.tile[dim])
        position = rest[0] % tiles * plan.tile[dim]
        rest[0] //= tiles
        tile.dims[dim].extent = min(plan.tile[dim], tile.dims[dim].extent - position)
        for number in range(tile.operands):
            tile.start[number] += position * tile.dims[dim].step[number]


cdef inline bint moves_with_turns(const Traversal* plan, int number) noexcept nogil:
    """Return whether an operand moves along any ordered dim."""
    for dim in range(plan.loops.ndim):
        if plan.is_ordered[dim] and plan.loops.dims[dim].step[number]:
            return True
    return False


# Buffers

cdef inline address buffer_of(const TraversedOperand* operand, Scratch* scratch) noexcept nogil:
    """Return the address of an operand's buffer. It lies in the two KEPT buffers, which no plain copy uses."""
    return <address>scratch.buffers[KEPT - BUFFER] + operand.buffer_start


cdef inline bint needs_filling(
    HeldTile* held, const TileLoops* tile, const TraversedOperand* operand, int number
) noexcept nogil:
    """Return whether an operand's buffer lacks the elements of a tile. If so, note that it is about to hold them."""
    cdef Py_ssize_t extents[TILE_DIMS]
    cdef size_t size = tile.ndim * sizeof(Py_ssize_t)
    for dim in range(tile.ndim):
        extents[dim] = tile.dims[dim].extent if operand.buffer_steps[dim] else 1
    if held.start == tile.start[number] and not memcmp(held.extents, extents, size):
        return False
    held.start = tile.start[number]
    memcpy(held.extents, extents, size)
    return True


cdef inline void copy_tile(
    const Execution* execution, const TileLoops* tile, int number, bint fills, Scratch* scratch
) noexcept nogil:
    """Copy an operand's tile from its array to its buffer if `fills` is set, and otherwise the other way."""
    cdef const Traversal* plan = <const Traversal*>execution.plan
    cdef const TraversedOperand* operand = &plan.operands[number]
    cdef int buffer = TARGET if fills else SOURCE
    cdef int array = SOURCE if fills else TARGET
    cdef Job* job = &scratch.job
    cdef Loop* loop
    cdef Py_ssize_t end = operand.buffer_start + operand.loop_width
    cdef Py_ssize_t target_width = operand.loop_width if fills else operand.width
    start_job(job, COPY, operand.width, target_width, &operand.recipe if operand.converts else NULL)
    job.loops.operands = 2
    job.loops.start[buffer] = buffer_of(operand, scratch)
    job.loops.start[array] = tile.start[number]
    for dim in range(tile.ndim):
        if operand.buffer_steps[dim] and tile.dims[dim].extent > 1:
            loop = &job.loops.dims[job.loops.ndim]
            loop.extent = tile.dims[dim].extent
            loop.step[buffer] = operand.buffer_steps[dim]
            loop.step[array] = tile.dims[dim].step[number]
            job.loops.ndim += 1
            end += (loop.extent - 1) * operand.buffer_steps[dim]
    require(end <= 2 * BUFFER_ROOM, "the buffers of a traversal fit their room")
    run_copy_alone(execution, scratch)


cdef inline void run_copy_alone(const Execution* traversal, Scratch* scratch) noexcept nogil:
    """Plan and run the copy that is described in the scratch, on this thread."""
    cdef const Traversal* plan = <const Traversal*>traversal.plan
    cdef Job* job = &scratch.job
    job.footprint = footprint_of(job)
    normalize(&job.loops)
    if plan_small_stage(&scratch.small_stage, job, traversal.machine):
        run_small_stage(traversal.kernels, &scratch.small_stage, job.loops.start)
        return
    entry = kept_plan(&scratch.cache, &scratch.draft, job, traversal.machine, plan.edition, NULL)
    cdef Execution copy = Execution(traversal.kernels, traversal.machine, job, &entry.plan, True, plan.faults, 0)
    run_tiles(&copy, 0, entry.plan.tile_count, scratch)


# The inner loop

cdef inline void join_row_dims(TileLoops* tile, int row_dims) noexcept nogil:
    """Make one dim of the first `row_dims` dims, as far as the steps of all the operands allow."""
    for _ in range(row_dims - 1):
        for number in range(tile.operands):
            if tile.dims[1].step[number] != tile.dims[0].step[number] * tile.dims[0].extent:
                return
        tile.dims[0].extent *= tile.dims[1].extent
        drop_dim(tile, 1)


cdef inline bint call_on_rows(const GivenLoop* loop, const TileLoops* tile) noexcept nogil:
    """Call the inner loop on each row of a tile, in order. Return False if it fails."""
    cdef TileLoop along = as_arguments(tile.dims[0], loop, tile.operands)
    cdef TileLoop down = as_arguments(tile.dims[1], loop, tile.operands) if tile.ndim > 1 else unit_loop()
    cdef TileLoop at = unit_loop()  # The steps of this loop hold the addresses of a row.
    cdef Py_ssize_t matrices = 1
    cdef Py_ssize_t rest
    for dim in range(2, tile.ndim):
        matrices *= tile.dims[dim].extent
    for matrix in range(matrices):
        for number in range(tile.operands):
            at.step[number] = tile.start[number]
        rest = matrix
        for dim in range(2, tile.ndim):
            for number in range(tile.operands):
                at.step[number] += rest % tile.dims[dim].extent * tile.dims[dim].step[number]
            rest //= tile.dims[dim].extent
        at = as_arguments(at, loop, tile.operands)
        for _ in range(down.extent):
            if loop.function(loop.context, <const address*>at.step, &along.extent, along.step, loop.data) < 0:
                return False
            for number in range(TILE_OPERANDS):
                at.step[number] += down.step[number]
    return True


cdef inline TileLoop as_arguments(TileLoop dim, const GivenLoop* loop, int operands) noexcept nogil:
    """Return a dim with one step for each argument of the inner loop, in place of one for each operand."""
    cdef TileLoop arranged = unit_loop()
    cdef int first = 1 if loop.repeats_target else 0
    arranged.extent = dim.extent
    arranged.step[0] = dim.step[operands - 1]
    for number in range(operands):
        arranged.step[first + number] = dim.step[number]
    return arranged


cdef inline int take_faults() noexcept nogil:
    """Clear the floating-point flags of the CPU, and return those that were set, as NumPy numbers them."""
    cdef int flags = fetestexcept(FE_DIVBYZERO | FE_OVERFLOW | FE_UNDERFLOW | FE_INVALID)
    cdef int[4] in_numpys_order = [FE_DIVBYZERO, FE_OVERFLOW, FE_UNDERFLOW, FE_INVALID]
    cdef int faults = 0
    if flags:
        feclearexcept(flags)
        for bit in range(4):
            if flags & in_numpys_order[bit]:
                faults |= 1 << bit
    return faults
