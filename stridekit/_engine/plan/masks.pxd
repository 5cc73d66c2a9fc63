# The plans of the jobs that follow a mask: choosing between two sources, and packing what it marks.

from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.loops cimport MAX_DIMS, TARGET, Loops, ceil_div
from stridekit._engine.plan.machine cimport LINE, Distance, Machine, distance_of, may_stream
from stridekit._engine.plan.plans cimport Job


cdef enum:
    CHOSEN = 1  # The operands of a select.
    OTHER = 2
    MASK = 3
    MOST_STRETCHES = 1024

cdef struct Select:  # Its kernel needs a tile's elements side by side, so operands that lie otherwise use a buffer.
    Py_ssize_t tile[MAX_DIMS]
    Py_ssize_t units
    Py_ssize_t extents[2]  # A tile's columns and rows.
    Py_ssize_t steps[MASK + 1][2]
    bint is_buffered[MASK + 1]
    bint flags_rows  # Whether one flag stands for a whole row.
    bint streams
    double cost

cdef struct Compress:  # The job's loops are those of the array that is spread out, in the mask's order.
    address mask, packed
    Py_ssize_t flags, packed_step
    Py_ssize_t stretch  # The flags in a unit of work,
    Py_ssize_t* starts  # and how many are true before each.
    bint unpacks


cdef inline void plan_select(Select* plan, const Job* job, const Machine* machine) noexcept nogil:
    cdef const Loops* loops = &job.loops
    cdef Py_ssize_t room = max(machine.tile_bytes // 4 // job.width, 1)
    plan.units = plan.extents[0] = plan.extents[1] = 1
    for dim in range(loops.ndim):
        plan.tile[dim] = ceil_div(loops.dims[dim].extent, ceil_div(loops.dims[dim].extent, room))
        plan.tile[dim] = min(plan.tile[dim] + LINE - 1 & -LINE, room, loops.dims[dim].extent)
        plan.units *= ceil_div(loops.dims[dim].extent, plan.tile[dim])
        room = room // plan.tile[dim] if dim == 0 and plan.tile[dim] * job.width < 8 * LINE else 1
    for level in range(2):
        plan.extents[level] = plan.tile[level] if level < loops.ndim else 1
        for operand in range(MASK + 1):
            plan.steps[operand][level] = loops.dims[level].step[operand] if plan.extents[level] > 1 else 0
    plan.flags_rows = plan.steps[MASK][0] == 0
    for operand in range(MASK + 1):
        width = 1 if operand == MASK else job.width
        columns = 1 if operand == MASK and plan.flags_rows else plan.extents[0]
        plan.is_buffered[operand] = columns > 1 and plan.steps[operand][0] != width
        plan.is_buffered[operand] |= plan.extents[1] > 1 and plan.steps[operand][1] != columns * width
    size = plan.extents[0] * plan.extents[1] * job.width
    plan.streams = may_stream(machine, job.footprint, False) and not plan.is_buffered[TARGET]
    plan.streams &= machine.least_streamed <= size <= machine.tile_bytes
    plan.cost = traffic_cost(machine, job) + plan.units * machine.costs.tile


cdef inline double traffic_cost(const Machine* machine, const Job* job) noexcept nogil:
    cdef Distance distance = distance_of(machine, job.footprint)
    return job.footprint * (machine.costs.read_line[<int>distance] + machine.costs.written_line[<int>distance]) / LINE


cdef inline Py_ssize_t stretch_for(const Machine* machine, Py_ssize_t flags, Py_ssize_t width) noexcept nogil:
    return ceil_div(max(machine.tile_bytes // width, ceil_div(flags, MOST_STRETCHES), 1), LINE) * LINE
