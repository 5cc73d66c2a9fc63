# Running a triangle. A unit of work is a row, or one mask's worth of matrices.

from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.loops cimport SOURCE, TARGET, Loops, ceil_div, count_of
from stridekit._engine.plan.plans cimport TRIANGLE
from stridekit._engine.plan.triangles cimport Triangle, kept_columns
from stridekit._engine.run.scratch cimport Execution
from stridekit._engine.run.tiles cimport move_spaced
from stridekit._engine.run.walks cimport Walker, start_walk, walk
from stridekit._engine.run.writers cimport Writer, close_writer, open_writer, write_run


cdef inline Py_ssize_t triangle_units(const Triangle* plan) noexcept nogil:
    cdef Py_ssize_t rows = plan.rows.extent * count_of(&plan.job.loops)
    if plan.kernel == TRIANGLE:
        return rows
    return ceil_div(rows * plan.columns.extent * plan.job.width, plan.mask_size)


cdef inline void run_triangle(const void* shared, Py_ssize_t first, Py_ssize_t last, void* scratch) noexcept nogil:
    cdef Execution* call = <Execution*>shared
    cdef const Triangle* plan = <const Triangle*>call.plan
    cdef Writer writer
    open_writer(&writer, call, plan.streams, scratch)
    if plan.kernel == TRIANGLE:
        write_rows(plan, &writer, first, last)
    else:
        write_masked(plan, &writer, first, last)
    close_writer(&writer, call)


cdef inline void write_masked(const Triangle* plan, Writer* writer, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    cdef const Loops* loops = &plan.job.loops
    cdef Py_ssize_t total = loops.dims[0].extent * loops.dims[0].step[TARGET]
    cdef address buffer = <address>writer.scratch.buffers[0]
    for unit in range(first, last):
        target, source = loops.start[TARGET] + unit * plan.mask_size, loops.start[SOURCE] + unit * plan.mask_size
        size = min(plan.mask_size, total - unit * plan.mask_size)
        writer.kernels.mask_run(buffer if writer.streams else target, source, <address>plan.mask, size)
        if writer.streams:
            write_run(writer, target, buffer, size, source + size)


cdef inline void write_rows(const Triangle* plan, Writer* writer, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    cdef const Loops* loops = &plan.job.loops
    cdef Py_ssize_t row = first % plan.rows.extent if first else 0, step = plan.columns.step[TARGET], count
    cdef Walker walker
    start_walk(&walker, loops, NULL, loops.start, first // plan.rows.extent if first else 0)
    while first < last:
        kept, count = kept_columns(plan, row), min(rows_alike(plan, row), last - first)
        target = walker.at[TARGET] + row * plan.rows.step[TARGET]
        write_zeros(writer, target, step, count * kept.low, plan.job.width)
        if plan.copies:
            source = walker.at[SOURCE] + row * plan.rows.step[SOURCE] + kept.low * step
            size = count * (kept.high - kept.low) * step
            write_run(writer, target + kept.low * step, source, size, source + plan.rows.step[SOURCE])
        write_zeros(writer, target + kept.high * step, step, count * (plan.columns.extent - kept.high), plan.job.width)
        first, row = first + count, row + count
        if row == plan.rows.extent:
            row = 0
            walk(&walker, loops, NULL)


cdef inline Py_ssize_t rows_alike(const Triangle* plan, Py_ssize_t row) noexcept nogil:
    """How many rows from this one on make a single run or need no work, since the edge crosses none of them."""
    cdef Py_ssize_t edge = row + plan.diagonal + (not plan.upper), size = plan.columns.extent * plan.job.width
    cdef bint adjoin = plan.columns.step[TARGET] == plan.job.width
    cdef bint are_done = not plan.copies and (edge > 0) != plan.upper
    adjoin &= plan.rows.step[TARGET] == size == plan.rows.step[SOURCE]
    if 0 < edge < plan.columns.extent or not (adjoin or are_done):
        return 1
    return plan.rows.extent - row if edge > 0 else min(1 - edge, plan.rows.extent - row)


cdef extern from *:
    """
    static const char ZEROS[4096];
    """
    const char ZEROS[4096]


cdef inline void write_zeros(
    Writer* writer, address target, Py_ssize_t step, Py_ssize_t count, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t done = 0, size
    if step == width:
        count, width = min(count, 1), count * width
    while count and done < width:
        size = min(width - done, <Py_ssize_t>sizeof(ZEROS))
        if count == 1:
            write_run(writer, target + done, <address>ZEROS, size, 0)
        else:
            move_spaced(writer.kernels, target + done, step, <address>ZEROS, 0, count, size, False)
        done += size
