# The plan of a scatter, which writes values to the places that indices choose.
#
# Where an index repeats, the last value must win. So the dims along which only the indices move the target keep their
# order, and are not split among threads. Any other dim is "free": each step along it leads to elements of its own.
# Threads share a scatter in one of two ways:
#
#     by a free dim    Each thread takes a range of that dim.
#     by stripes       The target's memory is cut into stripes, and each has an owner:   | 0 | 1 | 2 | 0 | 1 | 2 |
#                      Each thread reads all the indices, in order, but writes only what falls in its own stripes.

from stridekit._engine.plan.gathers cimport reach_of
from stridekit._engine.plan.loops cimport (
    INDICES, TARGET, Loops, ceil_div, count_of, flip, has_run, magnitude, merge_dims,
)
from stridekit._engine.plan.machine cimport LINE, SCATTER_BATCH, Costs, Distance, Machine, distance_of, may_stream
from stridekit._engine.plan.plans cimport Job


cdef struct Scatter:
    int shared  # Threads share this free dim. It is -1 if they share by stripes, or not at all.
    Py_ssize_t grain  # One unit of work takes this many steps along the shared dim.
    Py_ssize_t units  # The job has this many units of work. With stripes, there is one for each owner.
    Py_ssize_t ahead  # The target is prefetched this many indices ahead, or not at all if this is 0.
    bint streams  # This says whether the stores are non-temporal.
    Py_ssize_t stripe_bytes  # A stripe has about this many bytes. It is 0 if threads do not share by stripes.
    double cost  # The job is estimated to take this many cycles on one thread.


cdef inline void plan_scatter(Scatter* plan, Job* job, const Machine* machine, Py_ssize_t threads) noexcept nogil:
    """Plan a scatter for up to `threads` threads. This also sorts and merges the job's loops."""
    cdef Loops* loops = &job.loops
    cdef const Costs* costs = &machine.costs
    cdef Py_ssize_t spacing = least_stride(job)
    cdef Py_ssize_t reach = reach_of(job)
    order_scatter_dims(loops, spacing)
    cdef Py_ssize_t width = job.width * (loops.dims[0].extent if has_run(loops, job.width) else 1)
    cdef Distance distance = distance_of(machine, job.footprint)
    cdef double finding = 4 * costs.pick * (loops.operands - INDICES)  # It takes this long to find one run's place.
    cdef double moving = width * (costs.read_line[<int>distance] + costs.written_line[<int>distance]) / LINE
    cdef double run_cost = finding + moving
    plan.ahead = 0
    plan.stripe_bytes = 0
    if reach >= machine.far_table_bytes:
        plan.ahead = max(min(machine.picks_ahead, machine.bytes_ahead // width), 1)
        run_cost += costs.written_run[<int>distance_of(machine, reach)] / 2
    # Streaming the partial cache lines at the ends of short runs is slow, so such runs stream only with several
    # threads.
    plan.streams = may_stream(machine, job.footprint, 0) and plan.ahead
    least_streamed = machine.least_streamed // (machine.shared_stream_divisor if threads > 1 else 1)
    plan.streams = plan.streams and width >= least_streamed
    plan.cost = run_cost * (count_of(loops) * job.width // width)
    share_free_dim(plan, loops, machine)
    if plan.units < machine.scatter_units * threads and reach > machine.tile_bytes:
        # Every owner must read the index of every run, which limits the number of useful owners.
        owners = min(threads, <Py_ssize_t>(run_cost / finding))
        if not stripes_pay(plan, job, machine, width, owners):
            return
        if owners > plan.units or owners == threads and plan.units % threads:
            plan.shared = -1
            plan.units = owners
            # Wide stripes reduce false sharing at their edges, but each owner needs several stripes.
            stripe = min(reach, job.footprint // 2) // (machine.stripes_per_thread * owners)
            plan.stripe_bytes = max(stripe, spacing, machine.tile_bytes // machine.small_tile_divisor)


cdef inline bint stripes_pay(
    const Scatter* plan, const Job* job, const Machine* machine, Py_ssize_t width, Py_ssize_t owners
) noexcept nogil:
    """Return whether a thread finds its own runs of `width` bytes in less time than it saves on the others."""
    if width > machine.widest_unhalved:
        return True
    cdef int row = has_run(&job.loops, job.width)  # The kernel's rows go along this dim.
    if row >= job.loops.ndim or job.loops.dims[row].extent < SCATTER_BATCH:  # Only whole batches are tested by vectors.
        return False
    return owners > 2 or plan.ahead > 0  # Within the caches, finding half of the runs takes as long as moving them all.


cdef inline Py_ssize_t least_stride(const Job* job) noexcept nogil:
    """Return the fewest bytes by which a change in one index moves the target, or 0 if none can move it."""
    cdef Py_ssize_t least = 0
    for number in range(job.loops.operands - INDICES):
        if job.terms[number].extent > 1 and not 0 < least <= magnitude(job.terms[number].stride):
            least = magnitude(job.terms[number].stride)
    return least


cdef inline void order_scatter_dims(Loops* loops, Py_ssize_t spacing) noexcept nogil:
    """Sort the dims as the target lies in memory, and merge them.

    The dims that are not free all count as having a step of `spacing`, so they keep their order among themselves.
    """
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
    """Choose the free dim that threads share: the outermost with enough units, or else the one with the most.

    Each unit spans many bytes of the target, so that two threads seldom write the same cache line.
    """
    plan.shared = -1
    plan.units = 1
    for dim in reversed(range(loops.ndim)):
        if loops.dims[dim].step[TARGET] and plan.units < machine.tasks_per_thread:
            divisor = machine.indexed_unit_divisor if loops.dims[dim].step[INDICES] else machine.small_tile_divisor
            least_bytes = machine.tile_bytes // divisor
            grain = ceil_div(least_bytes, loops.dims[dim].step[TARGET])
            if loops.dims[dim].extent // grain > plan.units:
                plan.shared = dim
                plan.grain = grain
                plan.units = loops.dims[dim].extent // grain
