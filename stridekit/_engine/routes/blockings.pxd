# The router of blockings, which copy an array into a blocked layout and pad it with zeros (see `plan/blockings.pxd`).
#
# Each dim of the target is a "digit" of one dim of the source, and its "weight" is how many indices of that dim one
# step passes. The target has an outer digit for each dim of the source, and then the digits of its blocks:
#
#     nchw to nChw8c      the target's dim     0    1    2    3  |  4
#                         the source's dim     0    1    2    3  |  1
#                         weight               1    8    1    1  |  1
#
# The outer digits become the job's loops, and the others become a table of offsets. If the kernels do not suit the
# strides or the widths, the router returns NO_WAY, and the op copies the array box by box. So it does for a large
# array without padding, which is a single box.

from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.blockings cimport (
    ALONG_BATCH, ALONG_MATRIX, MAX_BLOCK, MAX_PADDED_DIMS, Blocking, plan_blocking,
)
from stridekit._engine.plan.loops cimport SOURCE, TARGET, Loop, Loops
from stridekit._engine.plan.plans cimport COPY, start_job
from stridekit._engine.plan.steps cimport Recipe
from stridekit._engine.routes.routes cimport BLOCKING, NO_WAY, Route, dead_end, new_route
from stridekit._engine.run.scratch cimport Scratch
from stridekit._view cimport View


cdef struct TargetDigit:  # One dim of the target.
    Py_ssize_t extent
    Py_ssize_t source_dim
    Py_ssize_t weight
    Py_ssize_t target_step  # One step along the digit moves this many bytes in the target.
    Py_ssize_t source_step  # One step along the digit moves this many bytes in the source.


cdef inline Route route_blocking(
    Blocking* plan, Scratch* scratch, View target, View source, tuple digits, const Recipe* recipe
) except *:
    """Route the copy to a contiguous target that is not empty. `digits` has (source dim, weight) for its dims."""
    cdef Py_ssize_t dim
    cdef TargetDigit digit
    start_job(&scratch.job, COPY, source.itemsize, target.itemsize, recipe)
    scratch.job.footprint = source.count() * source.itemsize + target.count() * target.itemsize
    if target.count() == source.count() and scratch.job.footprint >= scratch.engine.machine.unpadded_blocking_bytes:
        return dead_end(NO_WAY)
    if not describe_block(plan, target, source, digits):
        return dead_end(NO_WAY)

    cdef Loops* loops = &scratch.job.loops
    cdef int padded_dims = 0
    loops.operands = 2
    loops.start[TARGET] = <address>target.data + target.offset
    loops.start[SOURCE] = <address>source.data + source.offset
    plan.source_end = loops.start[SOURCE] + source.itemsize
    plan.common_edges = 0
    for dim in reversed(range(source.ndim)):
        digit = digit_of(target, source, digits, dim)
        size = source.extents[digit.source_dim]
        plan.source_end += max((size - 1) * source.steps[digit.source_dim], 0)
        if size % digit.weight == 0:
            add_loop(plan, loops, &digit, 0)
        elif padded_dims < MAX_PADDED_DIMS:
            mark_padding(plan, target, source, digits, digit.source_dim, size % digit.weight, 1 << padded_dims)
            add_loop(plan, loops, &digit, 1 << padded_dims)
            padded_dims += 1
        else:
            return dead_end(NO_WAY)
    if loops.ndim == 0 or plan.loop_edges[ALONG_MATRIX]:  # All the blocks of a matrix must have the same padding.
        return dead_end(NO_WAY)
    if loops.ndim == ALONG_BATCH:
        digit = TargetDigit(1, 0, 1, 0, 0)
        append_loop(plan, loops, &digit, 0)

    plan.block_step = loops.dims[ALONG_MATRIX].step[SOURCE]
    if not plan_blocking(plan, &scratch.job, &scratch.engine.machine):
        return dead_end(NO_WAY)
    cdef Route route = new_route(BLOCKING, plan, plan.units, plan.cost)
    route.streams = plan.streams
    route.prefetches = True
    return route


cdef inline TargetDigit digit_of(View target, View source, tuple digits, Py_ssize_t dim) except *:
    cdef tuple pair = <tuple>digits[dim]
    cdef Py_ssize_t source_dim = pair[0]
    cdef Py_ssize_t weight = pair[1]
    return TargetDigit(target.extents[dim], source_dim, weight, target.steps[dim], weight * source.steps[source_dim])


cdef inline bint describe_block(Blocking* plan, View target, View source, tuple digits) except -1:
    """List the offsets of a block's elements, none of which is padding yet. Return False if there are too many."""
    cdef Py_ssize_t dim
    cdef TargetDigit digit
    plan.width = source.itemsize
    plan.count = 1
    plan.offsets[0] = 0
    plan.last_offset = 0
    plan.padded_at[0] = 0
    for dim in reversed(range(source.ndim, target.ndim)):
        digit = digit_of(target, source, digits, dim)
        if digit.extent > MAX_BLOCK // plan.count:
            return False
        for place in range(plan.count, plan.count * digit.extent):
            plan.offsets[place] = plan.offsets[place - plan.count] + digit.source_step
            plan.padded_at[place] = 0
        plan.count *= digit.extent
        plan.last_offset += max((digit.extent - 1) * digit.source_step, 0)
    return True


cdef inline int mark_padding(
    Blocking* plan, View target, View source, tuple digits, Py_ssize_t source_dim, Py_ssize_t filled, int edge
) except -1:
    """Mark the elements of a block that are padding at the `edge` of a dim, where only `filled` indices are data."""
    cdef unsigned char indices[MAX_BLOCK]  # Each element of a block has this index along the dim.
    cdef Py_ssize_t count = 1
    cdef Py_ssize_t dim
    cdef TargetDigit digit
    indices[0] = 0
    for dim in reversed(range(source.ndim, target.ndim)):
        digit = digit_of(target, source, digits, dim)
        for place in range(count, count * digit.extent):
            indices[place] = indices[place - count] + (digit.weight if digit.source_dim == source_dim else 0)
        count *= digit.extent
    for place in range(count):
        plan.padded_at[place] |= edge if indices[place] >= filled else 0
    return 0


cdef inline void add_loop(Blocking* plan, Loops* loops, const TargetDigit* digit, int edge) noexcept:
    """Add the next outer digit to the loops. It joins the last loop if the two act as one, and neither has an edge."""
    cdef int number = max(loops.ndim - 1, 0)
    cdef Loop* last = &loops.dims[number]
    cdef bint may_join = loops.ndim > 0 and not edge and not plan.loop_edges[number]
    if digit.extent == 1:
        plan.common_edges |= edge
    elif may_join and digit.source_step == last.step[SOURCE] * last.extent:
        last.extent *= digit.extent
    else:
        append_loop(plan, loops, digit, edge)


cdef inline void append_loop(Blocking* plan, Loops* loops, const TargetDigit* digit, int edge) noexcept:
    cdef Loop* loop = &loops.dims[loops.ndim]
    loop.extent = digit.extent
    loop.step[TARGET] = digit.target_step
    loop.step[SOURCE] = digit.source_step
    plan.loop_edges[loops.ndim] = edge
    loops.ndim += 1
