# The routers of the jobs that follow a mask. Each has one way.
#
#     SELECTING      target = where(mask, chosen, other)
#     COUNTING       The true flags in each stretch of the mask are counted. The next three ways need that first.
#     COMPRESSING    packed = spread[mask]
#     EXPANDING      spread[mask] = packed
#     LISTING        packed = argwhere(mask)

from stridekit._engine.plan.loops cimport merge_dims, normalize
from stridekit._engine.plan.machine cimport Machine
from stridekit._engine.plan.masks cimport Compress, Select, plan_select, traffic_cost
from stridekit._engine.plan.plans cimport COPY, Job, footprint_of, start_job
from stridekit._engine.routes.jobs cimport add_view, describe_pair
from stridekit._engine.routes.routes cimport COMPRESSING, COUNTING, EXPANDING, LISTING, SELECTING, Route, new_route
from stridekit._engine.run.scratch cimport Scratch
from stridekit._view cimport View


cdef inline Route route_select(
    Select* plan, Scratch* scratch, View target, View mask, View chosen, View other
) noexcept:
    cdef Job* job = &scratch.job
    describe_pair(job, COPY, target, chosen, NULL)
    job.footprint = footprint_of(job) + target.count() * (mask.itemsize + other.itemsize)
    add_view(&job.loops, other)
    add_view(&job.loops, mask)
    normalize(&job.loops)
    plan_select(plan, job, &scratch.engine.machine)
    cdef Route route = new_route(SELECTING, plan, plan.units, plan.cost)
    route.streams = plan.streams
    return route


cdef inline Route route_count(const Compress* plan, Scratch* scratch, View mask, Py_ssize_t stretches) noexcept:
    describe_under_mask(&scratch.job, mask, mask.ndim, 1)
    scratch.job.footprint = plan.flags // 2  # The flags are only read, which costs half as much as a copy of them.
    return new_route(COUNTING, plan, stretches, traffic_cost(&scratch.engine.machine, &scratch.job))


cdef inline Route route_compress(
    const Compress* plan, Scratch* scratch, View spread, Py_ssize_t mask_dims, Py_ssize_t stretches
) noexcept:
    """Route `packed = spread[mask]` or its reverse. The mask's true flags must have been counted already."""
    cdef const Machine* machine = &scratch.engine.machine
    cdef Py_ssize_t width = spread.count() // plan.flags * spread.itemsize
    cdef Py_ssize_t marked = plan.starts[stretches]
    describe_under_mask(&scratch.job, spread, mask_dims, width)
    scratch.job.footprint = plan.flags + 2 * marked * width
    cdef double cost = traffic_cost(machine, &scratch.job) + marked * machine.costs.pick
    return new_route(EXPANDING if plan.unpacks else COMPRESSING, plan, stretches, cost)


cdef inline Route route_listing(const Compress* plan, Scratch* scratch, View mask, Py_ssize_t stretches) noexcept:
    """Route the listing of the indices of a mask's true flags, which must have been counted already."""
    cdef const Machine* machine = &scratch.engine.machine
    cdef Py_ssize_t marked = plan.starts[stretches]
    describe_under_mask(&scratch.job, mask, mask.ndim, 1)
    scratch.job.footprint = plan.flags + marked * plan.packed_step
    cdef double cost = traffic_cost(machine, &scratch.job) + marked * plan.ndim * machine.costs.row
    return new_route(LISTING, plan, stretches, cost)


cdef inline void describe_under_mask(Job* job, View view, Py_ssize_t mask_dims, Py_ssize_t width) noexcept:
    """Describe the dims of `view` that the mask covers, in the mask's order. An element has `width` bytes."""
    start_job(job, COPY, width, width, NULL)
    add_view(&job.loops, view, view.ndim - mask_dims)
    merge_dims(&job.loops)
