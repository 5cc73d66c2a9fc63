# The plans of the jobs that follow a mask.
#
#     mask        1 0 0 1 1
#     select      a B C d e      It takes from a b c d e where the mask is true, and from A B C D E elsewhere.
#     compress    a d e          It packs the marked elements of a b c d e together, or puts them back.
#
# A select works on tiles of up to two dims. A compress cuts the mask into "stretches", and first counts the true flags
# in each. Every stretch then knows where its packed elements start, so threads can work on the stretches in any order.

from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.loops cimport MAX_DIMS, TARGET, Loops, ceil_div
from stridekit._engine.plan.machine cimport LINE, Distance, Machine, distance_of, may_stream
from stridekit._engine.plan.plans cimport Job


cdef enum:
    CHOSEN = 1  # A select takes from this operand where the mask is true.
    OTHER = 2  # A select takes from this operand where the mask is false.
    MASK = 3  # This operand of a select holds the flags.
    MOST_STRETCHES = 1024  # A compress cuts its mask into at most this many stretches.

cdef struct Select:
    Py_ssize_t tile[MAX_DIMS]  # A tile has this extent along each of the job's dims.
    Py_ssize_t units  # The job has this many tiles.
    Py_ssize_t extents[2]  # A tile has this many columns, and this many rows.
    Py_ssize_t steps[MASK + 1][2]  # Each operand moves by these bytes from column to column, and from row to row.
    bint is_buffered[MASK + 1]  # An operand whose tile is not dense is buffered, since the kernel needs dense tiles.
    bint flags_rows  # This says whether one flag stands for a whole row.
    bint streams  # This says whether the stores are non-temporal.
    double cost  # The job is estimated to take this many cycles on one thread.

cdef struct Compress:  # The loops of its job are those of the array that is not packed, in the order of the mask.
    address mask  # The flags start at this address.
    address packed  # The packed elements start at this address.
    Py_ssize_t flags  # The mask has this many flags.
    Py_ssize_t packed_step  # The packed elements lie this many bytes apart.
    Py_ssize_t stretch  # A stretch, which is one unit of work, has this many flags.
    Py_ssize_t* starts  # For each stretch, this has the number of true flags before it.
    bint unpacks  # This says whether elements go from the packed array to the other one.
    # A listing packs the indices of the true flags. Its mask may be a part of a larger one, which these describe.
    Py_ssize_t flags_before  # This many flags of the whole mask come before the part.
    Py_ssize_t ndim
    const Py_ssize_t* extents


cdef inline void plan_select(Select* plan, const Job* job, const Machine* machine) noexcept nogil:
    """Choose a select's tiles, and decide which operands need a buffer and whether the result is streamed."""
    cdef const Loops* loops = &job.loops
    cdef Py_ssize_t room = max(machine.tile_bytes // machine.small_tile_divisor // job.width, 1)
    plan.units = 1
    for dim in range(loops.ndim):
        # The dim is cut evenly into tiles of at most `room` elements, rounded up to whole lines of flags.
        plan.tile[dim] = ceil_div(loops.dims[dim].extent, ceil_div(loops.dims[dim].extent, room))
        plan.tile[dim] = min(ceil_div(plan.tile[dim], LINE) * LINE, room, loops.dims[dim].extent)
        plan.units *= ceil_div(loops.dims[dim].extent, plan.tile[dim])
        room = room // plan.tile[dim] if dim == 0 and plan.tile[dim] * job.width < machine.select_row_bytes else 1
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
    plan.streams = may_stream(machine, job.footprint, 0) and not plan.is_buffered[TARGET]
    plan.streams &= machine.least_streamed <= size <= machine.tile_bytes
    plan.cost = traffic_cost(machine, job) + plan.units * machine.costs.tile


cdef inline double traffic_cost(const Machine* machine, const Job* job) noexcept nogil:
    """Return the cycles that it takes to read and write a job's footprint."""
    cdef Distance distance = distance_of(machine, job.footprint)
    return job.footprint * (machine.costs.read_line[<int>distance] + machine.costs.written_line[<int>distance]) / LINE


cdef inline Py_ssize_t stretch_for(const Machine* machine, Py_ssize_t flags, Py_ssize_t width) noexcept nogil:
    """Return how many flags a stretch should have, for a mask of `flags` flags over elements of `width` bytes."""
    return ceil_div(max(machine.tile_bytes // width, ceil_div(flags, MOST_STRETCHES), 1), LINE) * LINE
