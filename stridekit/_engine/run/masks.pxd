# Runs the jobs that follow a mask. Each `run_` function is a `Work` of the pool, and does a range of units.
#
# A select goes tile by tile. Its kernel needs contiguous elements, so a strided operand passes through a buffer.
#
# A compress takes two passes, in which a unit is a stretch of the mask. The first counts the true flags of each
# stretch. The prefix sums of those counts then tell each thread where its elements go:
#
#     mask       [1 0 1 1 | 0 0 1 0 | 1 1 0 0]
#     spread     [a b c d | e f g h | i j k l]
#     starts      0         3         4         6
#     packed     [a c d | g | i j]

from stridekit._engine.kernels.checks cimport require
from stridekit._engine.kernels.table cimport Kernels, Listing, Packing
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.loops cimport TARGET, Loops
from stridekit._engine.plan.machine cimport LINE
from stridekit._engine.plan.masks cimport CHOSEN, MASK, OTHER, Compress, Select
from stridekit._engine.plan.plans cimport BUFFER_BYTES
from stridekit._engine.run.scratch cimport Execution, Scratch
from stridekit._engine.run.tiles cimport move_spaced
from stridekit._engine.run.walks cimport Walker, move_along, start_walk, walk
from stridekit._engine.run.writers cimport stream_and_prefetch


cdef inline void run_select(const void* shared, Py_ssize_t first, Py_ssize_t last, void* memory) noexcept nogil:
    """Fill a range of the target's tiles from two sources, as the mask chooses."""
    cdef Execution* execution = <Execution*>shared
    cdef Scratch* scratch = <Scratch*>memory
    cdef const Kernels* kernels = execution.kernels
    cdef const Select* plan = <const Select*>execution.plan
    cdef const Loops* loops = &execution.job.loops
    cdef Py_ssize_t width = execution.job.width
    cdef Py_ssize_t elements = plan.extents[0] * plan.extents[1]
    cdef Py_ssize_t flags = plan.extents[1] if plan.flags_rows else elements
    cdef address[MASK + 1] at
    # This records the address that each buffer was filled from, so that a broadcast tile is not copied again.
    cdef address[MASK + 1] buffered_from = [0, 0, 0, 0]
    cdef Walker walker
    start_walk(&walker, loops, plan.tile, loops.start, first)
    for _ in range(first, last):
        for operand in range(MASK + 1):
            at[operand] = <address>scratch.buffers[operand] if plan.is_buffered[operand] else walker.at[operand]
            if operand != TARGET and plan.is_buffered[operand] and buffered_from[operand] != walker.at[operand]:
                buffered_from[operand] = walker.at[operand]
                move_tile(kernels, plan, operand, walker.at[operand], at[operand], width)
        if plan.streams:
            at[TARGET] = <address>scratch.buffers[TARGET]
        kernels.select(at[TARGET], at[MASK], at[CHOSEN], at[OTHER], flags, elements // flags * width)
        if plan.streams:
            stream_and_prefetch(kernels, walker.at[TARGET], at[TARGET], elements * width, 0, 0)
        elif plan.is_buffered[TARGET]:
            move_tile(kernels, plan, TARGET, walker.at[TARGET], at[TARGET], width)
        walk(&walker, loops, plan.tile)
    if plan.streams:
        kernels.end_streaming()


cdef inline void move_tile(
    const Kernels* kernels, const Select* plan, int operand, address array, address buffer, Py_ssize_t width
) noexcept nogil:
    """Copy one operand's tile from its array to its buffer. The target's tile is copied the other way."""
    cdef const Py_ssize_t* array_steps = plan.steps[operand]
    cdef Py_ssize_t[2] extents = [plan.extents[0], plan.extents[1]]
    if operand == MASK:
        width = 1
        if plan.flags_rows:
            extents[0] = 1
    cdef Py_ssize_t[2] buffer_steps = [width, extents[0] * width]
    require(extents[1] * buffer_steps[1] <= BUFFER_BYTES, "a tile of a select fits in a buffer")
    if array_steps[0] == width:  # A contiguous row is moved as one wide element.
        width = buffer_steps[1]
        extents[0] = 1

    # Each call of the kernel goes along the longer dim, so that there are few calls.
    cdef int inner = 1 if extents[1] > extents[0] else 0
    cdef int outer = 1 - inner
    for _ in range(extents[outer]):
        if operand == TARGET:
            move_spaced(kernels, array, array_steps[inner], buffer, buffer_steps[inner], extents[inner], width, False)
        else:
            move_spaced(kernels, buffer, buffer_steps[inner], array, array_steps[inner], extents[inner], width, False)
        array += array_steps[outer]
        buffer += buffer_steps[outer]


cdef inline void run_count(const void* shared, Py_ssize_t first, Py_ssize_t last, void* scratch) noexcept nogil:
    """Count the true flags of each stretch into `starts[stretch + 1]`. The caller turns those into prefix sums."""
    cdef Execution* execution = <Execution*>shared
    cdef const Compress* plan = <const Compress*>execution.plan
    for unit in range(first, last):
        start = unit * plan.stretch
        plan.starts[unit + 1] = execution.kernels.count_flags(plan.mask + start, min(plan.stretch, plan.flags - start))


cdef inline void run_compress(const void* shared, Py_ssize_t first, Py_ssize_t last, void* scratch) noexcept nogil:
    """Pack or unpack the marked elements of a range of stretches, with one call for each row of the spread array."""
    cdef Execution* execution = <Execution*>shared
    cdef const Compress* plan = <const Compress*>execution.plan
    cdef const Loops* loops = &execution.job.loops
    cdef Py_ssize_t first_flag = first * plan.stretch
    cdef Py_ssize_t flags_left = min(last * plan.stretch, plan.flags) - first_flag
    cdef Packing row
    row.mask = plan.mask + first_flag
    row.width = execution.job.width
    row.unpacks = plan.unpacks
    row.packed = plan.packed + plan.starts[first] * plan.packed_step
    row.packed_step = plan.packed_step
    row.spread_step = loops.dims[0].step[TARGET] if loops.ndim else 0
    row.room = plan.starts[last] - plan.starts[first]
    row.is_dense = LINE * row.room >= flags_left * row.width  # On average, each cache line has a marked element.

    cdef Walker walker
    start_walk(&walker, loops, NULL, loops.start, first_flag)
    while flags_left and row.room:
        row.spread = walker.at[TARGET]
        row.count = min(flags_left, loops.dims[0].extent - walker.position[0]) if loops.ndim else 1
        moved = execution.kernels.pack(&row)
        row.packed += moved * row.packed_step
        row.room -= moved
        row.mask += row.count
        flags_left -= row.count
        if flags_left:  # One step from the last element of this row leads to the start of the next.
            move_along(&walker, loops, 0, row.count - 1)
            walk(&walker, loops, NULL)


cdef inline void run_listing(const void* shared, Py_ssize_t first, Py_ssize_t last, void* scratch) noexcept nogil:
    """Write the indices of the true flags of a range of stretches."""
    cdef Execution* execution = <Execution*>shared
    cdef const Compress* plan = <const Compress*>execution.plan
    cdef Py_ssize_t first_flag = first * plan.stretch
    cdef Listing listing
    listing.mask = plan.mask + first_flag
    listing.count = min(last * plan.stretch, plan.flags) - first_flag
    listing.first = plan.flags_before + first_flag
    listing.indices = plan.packed + plan.starts[first] * plan.packed_step
    listing.room = plan.starts[last] - plan.starts[first]
    listing.ndim = plan.ndim
    listing.extents = plan.extents
    if listing.room:
        execution.kernels.list_flags(&listing)
