# The router of traversals. They have one way, TRAVERSING, which `plan/traversals.pxd` describes.

from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.inner_loops cimport READ, Placement
from stridekit._engine.plan.loops cimport TILE_DIMS, TileLoop, TileLoops, start_tile_loops, unit_loop
from stridekit._engine.plan.masks cimport traffic_cost
from stridekit._engine.plan.plans cimport COPY, start_job
from stridekit._engine.plan.traversals cimport Traversal, TraversedOperand, loop_cost, plan_traversal, traversed_bytes
from stridekit._engine.recipes cimport recipe_for
from stridekit._engine.routes.routes cimport NO_WAY, TRAVERSING, Route, dead_end, new_route
from stridekit._engine.run.scratch cimport Scratch
from stridekit._engine.runtime.pool cimport thread_limit
from stridekit._faults cimport thread_faults
from stridekit._view cimport View


cdef inline int describe_operand(TraversedOperand* operand, tuple given) except -1:
    """Describe one of the operands that `traverse` in `_kernels.pyx` is given."""
    cdef View view = given[0]
    dtype = given[1]
    operand.uses = given[2]
    operand.placement = <Placement><int>given[3]
    operand.width = view.itemsize
    operand.loop_width = view.itemsize
    operand.converts = dtype is not view.dtype and dtype != view.dtype
    if operand.converts and operand.uses & READ:
        operand.recipe = recipe_for("cast", view.dtype, dtype)
        operand.loop_width = operand.recipe.target.width
    elif operand.converts:
        operand.recipe = recipe_for("cast", dtype, view.dtype)
        operand.loop_width = operand.recipe.source.width
    return 0


cdef inline Route route_traversal(
    Traversal* plan, Scratch* scratch, list operands, unsigned long long ordered
) noexcept:
    """Route a traversal whose loop and operands are described. `ordered` has a bit for each ordered dim."""
    if not describe_dims(plan, operands, ordered):
        return dead_end(NO_WAY)
    if not plan_traversal(plan, &scratch.engine.machine, thread_limit()):
        return dead_end(NO_WAY)
    plan.edition = scratch.engine.edition
    plan.faults = thread_faults()
    start_job(&scratch.job, COPY, 1, 1, NULL)
    scratch.job.footprint = traversed_bytes(plan)
    cdef double cost = traffic_cost(&scratch.engine.machine, &scratch.job) + loop_cost(plan)
    return new_route(TRAVERSING, plan, plan.units, cost)


cdef inline bint describe_dims(Traversal* plan, list operands, unsigned long long ordered) noexcept:
    """Turn the dims of the views into loops, in the same order, and merge them. Return False if too many are left."""
    cdef TileLoops* loops = &plan.loops
    cdef View first = (<tuple>operands[0])[0]
    cdef View view
    cdef TileLoop loop = unit_loop()
    cdef Py_ssize_t dim
    start_tile_loops(loops, len(operands))
    for number in range(loops.operands):
        view = (<tuple>operands[number])[0]
        loops.start[number] = <address>view.data + view.offset
    for dim in reversed(range(first.ndim)):
        loop.extent = first.extents[dim]
        for number in range(loops.operands):
            loop.step[number] = (<View>(<tuple>operands[number])[0]).steps[dim]
        if loop.extent == 1 and (loops.ndim or not plan.loop.takes_lanes):
            continue
        if continues_last_dim(plan, &loop, ordered >> dim & 1):
            loops.dims[loops.ndim - 1].extent *= loop.extent
        elif loops.ndim == TILE_DIMS:
            return False
        else:
            loops.dims[loops.ndim] = loop
            plan.is_ordered[loops.ndim] = ordered >> dim & 1
            loops.ndim += 1
    if loops.ndim == 0:  # A single element still needs a row.
        loops.dims[0] = unit_loop()
        plan.is_ordered[0] = False
        loops.ndim = 1
    return True


cdef inline bint continues_last_dim(const Traversal* plan, const TileLoop* loop, bint is_ordered) noexcept:
    """Return whether a dim and the one inside it act as one dim. A lane never takes in another dim."""
    cdef int last = plan.loops.ndim - 1
    if last < 0 or last == 0 and plan.loop.takes_lanes or plan.is_ordered[last] != is_ordered:
        return False
    for number in range(plan.loops.operands):
        if loop.step[number] != plan.loops.dims[last].step[number] * plan.loops.dims[last].extent:
            return False
    return True
