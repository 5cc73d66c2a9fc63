# The plan of a scatter. Where an index repeats the last value wins, so the dims along which the target stands still
# keep their order. Any other dim is free: each of its indices leads to elements of its own.
#
# Threads share a free dim. Where there is none, each reads all the indices, and writes to its own stripes of memory.

from stridekit._engine.plan.gathers cimport reach_of
from stridekit._engine.plan.loops cimport INDICES, TARGET, Loops, ceil_div, count_of, flip, has_run, magnitude, merge_dims
from stridekit._engine.plan.machine cimport LINE, Costs, Distance, Machine, distance_of, may_stream
from stridekit._engine.plan.plans cimport Job


cdef struct Scatter:
    int shared  # The dim that threads share, or -1.
    Py_ssize_t grain, units
    Py_ssize_t ahead
    bint streams
    int stripe_bits
    double cost


cdef inline void plan_scatter(Scatter* plan, Job* job, const Machine* machine, Py_ssize_t threads) noexcept nogil:
    """It also puts the job's loops in order."""
    cdef Loops* loops = &job.loops
    cdef const Costs* costs = &machine.costs
    cdef Py_ssize_t spacing = least_stride(job), reach = reach_of(job)
    order_dims(loops, spacing)
    cdef Py_ssize_t width = job.width * (loops.dims[0].extent if has_run(loops, job.width) else 1)
    cdef Distance distance = distance_of(machine, job.footprint)
    cdef double each = 4 * costs.pick * (loops.operands - INDICES), finding = each
    each += width * (costs.read_line[<int>distance] + costs.written_line[<int>distance]) / LINE
    plan.ahead = 0
    if reach >= machine.far_table_bytes:
        plan.ahead = max(min(machine.picks_ahead, machine.bytes_ahead // width), 1)
        each += costs.written_run[<int>distance_of(machine, reach)] / 2
    # The ends of short rows are much work to stream, which pays only where threads share it.
    plan.streams = may_stream(machine, job.footprint, False) and plan.ahead
    plan.streams = plan.streams and width >= machine.least_streamed // (4 if threads > 1 else 1)
    plan.cost = each * (count_of(loops) * job.width // width)
    share_free_dim(plan, loops, machine)
    if plan.units < 4 * threads and reach > machine.tile_bytes:
        owners = min(threads, <Py_ssize_t>(each / finding))
        if owners == 2 and width <= 2 * LINE and not plan.streams:  # Finding a half takes as long as moving all.
            return
        if owners > plan.units or owners == threads and plan.units % threads:
            plan.shared, plan.units, plan.stripe_bits = -1, owners, 0
            # Cores fight over the lines at a stripe's edges. Each gets 8 stripes even if the writes are one run.
            stripe = max(spacing, machine.tile_bytes // 4, min(reach, job.footprint // 2) // (8 * owners))
            while 2 << plan.stripe_bits <= min(stripe, <Py_ssize_t>1 << 29):
                plan.stripe_bits += 1


cdef inline Py_ssize_t least_stride(const Job* job) noexcept nogil:
    cdef Py_ssize_t least = 0
    for number in range(job.loops.operands - INDICES):
        if job.terms[number].extent > 1 and not 0 < least <= magnitude(job.terms[number].stride):
            least = magnitude(job.terms[number].stride)
    return least


cdef inline void order_dims(Loops* loops, Py_ssize_t spacing) noexcept nogil:
    """As the target lies in memory. The dims that are not free all count as `spacing` apart, and keep their order."""
    cdef int dim, place
    for dim in range(loops.ndim):
        if loops.dims[dim].step[TARGET] < 0:
            flip(loops, dim)
        place = dim
        while place and (loops.dims[place].step[TARGET] or spacing) < (loops.dims[place - 1].step[TARGET] or spacing):
            loops.dims[place], loops.dims[place - 1] = loops.dims[place - 1], loops.dims[place]
            place -= 1
    merge_dims(loops)


cdef inline void share_free_dim(Scatter* plan, const Loops* loops, const Machine* machine) noexcept nogil:
    """The outermost with many units, or else the one with the most. Units lie apart, so that they share few lines."""
    plan.shared, plan.units = -1, 1
    for dim in reversed(range(loops.ndim)):
        if loops.dims[dim].step[TARGET] and plan.units < machine.tasks_per_thread:
            least_bytes = machine.tile_bytes // (16 if loops.dims[dim].step[INDICES] else 4)
            grain = ceil_div(least_bytes, loops.dims[dim].step[TARGET])
            if loops.dims[dim].extent // grain > plan.units:
                plan.shared, plan.grain, plan.units = dim, grain, loops.dims[dim].extent // grain
