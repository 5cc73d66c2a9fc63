# Keeps the upper or lower triangle of each matrix and zeroes the rest, in one of two ways.
#
# By rows, a unit of work is one row. It is written as a run that is kept and a run of zeros:
#
#     [x x x x]
#     [0 x x x]      The "edge" is the column at which a row changes between zeros and kept elements.
#     [0 0 x x]
#
# Small contiguous matrices are ANDed with a mask of bytes instead. A unit is then as many matrices as the mask covers.

from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.loops cimport SOURCE, TARGET, Loops, ceil_div, count_of
from stridekit._engine.plan.plans cimport TRIANGLE
from stridekit._engine.plan.triangles cimport Triangle, kept_columns
from stridekit._engine.run.scratch cimport Execution
from stridekit._engine.run.tiles cimport move_spaced
from stridekit._engine.run.walks cimport Walker, start_walk, walk
from stridekit._engine.run.writers cimport Writer, close_writer, open_writer, write_run


# Zeros are copied from this array. It is declared in C because a .pxd file cannot define a variable.
cdef extern from *:
    """
    static const char ZEROS[4096];
    """
    const char ZEROS[4096]


cdef inline Py_ssize_t triangle_units(const Triangle* plan) noexcept nogil:
    """Return the number of units of work in a triangle."""
    cdef Py_ssize_t rows = plan.rows.extent * count_of(&plan.job.loops)
    if plan.kernel == TRIANGLE:
        return rows
    return ceil_div(rows * plan.columns.extent * plan.job.width, plan.mask_size)


cdef inline void run_triangle(const void* shared, Py_ssize_t first, Py_ssize_t last, void* scratch) noexcept nogil:
    """Run the units from `first` up to `last`. This is a `Work` of the pool."""
    cdef Execution* execution = <Execution*>shared
    cdef const Triangle* plan = <const Triangle*>execution.plan
    cdef Writer writer
    open_writer(&writer, execution, plan.streams, scratch)
    if plan.kernel == TRIANGLE:
        write_rows(plan, &writer, first, last)
    else:
        write_masked(plan, &writer, first, last)
    close_writer(&writer, execution)


cdef inline void write_masked(const Triangle* plan, Writer* writer, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    """Write a range of units through the mask. If the writer streams, each unit passes through a buffer."""
    cdef const Loops* loops = &plan.job.loops
    cdef Py_ssize_t total_bytes = loops.dims[0].extent * loops.dims[0].step[TARGET]
    cdef address buffer = <address>writer.scratch.buffers[0]
    for unit in range(first, last):
        offset = unit * plan.mask_size
        target = loops.start[TARGET] + offset
        source = loops.start[SOURCE] + offset
        size = min(plan.mask_size, total_bytes - offset)
        writer.kernels.mask_run(buffer if writer.streams else target, source, <address>plan.mask, size)
        if writer.streams:
            write_run(writer, target, buffer, size, source + size)


cdef inline void write_rows(const Triangle* plan, Writer* writer, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    """Write a range of rows, which are numbered through all the matrices."""
    cdef const Loops* loops = &plan.job.loops
    cdef Py_ssize_t step = plan.columns.step[TARGET]
    cdef Py_ssize_t matrix = 0
    cdef Py_ssize_t row = 0
    cdef Py_ssize_t count
    cdef Walker walker
    if first:  # Skipping the division when `first` is 0 saves time on tiny arrays.
        matrix = first // plan.rows.extent
        row = first % plan.rows.extent
    start_walk(&walker, loops, NULL, loops.start, matrix)
    while first < last:
        kept = kept_columns(plan, row)
        count = min(rows_at_once(plan, row), last - first)
        target = walker.at[TARGET] + row * plan.rows.step[TARGET]
        write_zeros(writer, target, step, count * kept.low, plan.job.width)
        if plan.copies:
            source = walker.at[SOURCE] + row * plan.rows.step[SOURCE] + kept.low * step
            size = count * (kept.high - kept.low) * step
            write_run(writer, target + kept.low * step, source, size, source + plan.rows.step[SOURCE])
        write_zeros(writer, target + kept.high * step, step, count * (plan.columns.extent - kept.high), plan.job.width)
        first += count
        row += count
        if row == plan.rows.extent:
            row = 0
            walk(&walker, loops, NULL)


cdef inline Py_ssize_t rows_at_once(const Triangle* plan, Py_ssize_t row) noexcept nogil:
    """Return how many rows, from `row` on, can be handled in one step.

    Rows that the edge does not cross are all kept or all zeros. They can be taken together if they form one run, or if
    they are kept and have been copied already.
    """
    cdef Py_ssize_t edge = row + plan.diagonal + (0 if plan.upper else 1)
    cdef Py_ssize_t row_bytes = plan.columns.extent * plan.job.width
    cdef bint are_one_run = (
        plan.columns.step[TARGET] == plan.job.width and plan.rows.step[TARGET] == row_bytes == plan.rows.step[SOURCE]
    )
    cdef bint need_no_work = not plan.copies and (edge > 0) != plan.upper
    if 0 < edge < plan.columns.extent or not (are_one_run or need_no_work):
        return 1
    if edge > 0:  # The edge has left the matrix on the right.
        return plan.rows.extent - row
    return min(1 - edge, plan.rows.extent - row)


cdef inline void write_zeros(
    Writer* writer, address target, Py_ssize_t step, Py_ssize_t count, Py_ssize_t width
) noexcept nogil:
    """Clear `count` elements of `width` bytes, which lie `step` bytes apart."""
    cdef Py_ssize_t done = 0
    cdef Py_ssize_t size
    if step == width:  # Elements that lie side by side are cleared as one wide element.
        width *= count
        count = min(count, 1)
    while count and done < width:
        size = min(width - done, <Py_ssize_t>sizeof(ZEROS))
        if count == 1:
            write_run(writer, target + done, <address>ZEROS, size, 0)
        else:
            move_spaced(writer.kernels, target + done, step, <address>ZEROS, 0, count, size, False)
        done += size
