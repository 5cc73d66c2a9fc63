# The plan of a triangle, which keeps one side of a diagonal in each matrix and sets the other side to zero.
#
#     a b c        a b c
#     d e f  -->   0 e f
#     g h i        0 0 i
#
# TRIANGLE writes each row as a run that is kept and a run of zeros. That is slow for short rows, so TRIANGLE_MASK takes
# a batch of small, dense matrices as one long run, and ANDs it with a mask of bytes.

from libc.string cimport memcpy, memset

from stridekit._engine.plan.drafts cimport Search, offer
from stridekit._engine.plan.loops cimport SOURCE, TARGET, Loop, Span, TileLoop, count_of, magnitude
from stridekit._engine.plan.machine cimport LINE, Costs, Distance, Machine, distance_of, may_stream
from stridekit._engine.plan.plans cimport NEVER, ROWS, TRIANGLE, TRIANGLE_MASK, UNBUFFERED, Job, Kernel, Strategy


cdef enum:
    MASK_BYTES = 4096

cdef struct Triangle:
    # These fields describe the job.
    const Job* job  # The job's loops lead from matrix to matrix.
    TileLoop rows  # This loop leads from row to row of a matrix.
    TileLoop columns  # This loop leads along a row.
    Py_ssize_t diagonal  # The last diagonal that is kept lies this many columns to the right of the main one.
    bint upper  # This says whether the side above the diagonal is kept. Otherwise the side below it is.
    bint copies  # This says whether the kept side is copied too. Otherwise the caller copies the matrices first.

    # `plan_triangle` sets these fields.
    Kernel kernel  # This is TRIANGLE or TRIANGLE_MASK.
    bint streams  # This says whether the stores are non-temporal.
    double cost  # The job is estimated to take this many cycles on one thread.
    Py_ssize_t mask_size  # This many bytes of `mask` are in use. They cover a whole number of matrices.
    unsigned char mask[MASK_BYTES]  # The mask has 0xFF for each byte that is kept, and 0 for the others.


cdef inline void orient_triangle(Triangle* triangle, Py_ssize_t width) noexcept nogil:
    """Swap rows and columns if need be, so that a row lies along the target's memory. Then set `copies`."""
    cdef TileLoop* rows = &triangle.rows
    cdef TileLoop* columns = &triangle.columns
    if columns.extent == 1 or rows.extent > 1 and magnitude(rows.step[TARGET]) < magnitude(columns.step[TARGET]):
        rows[0], columns[0] = columns[0], rows[0]
        triangle.diagonal = -triangle.diagonal
        triangle.upper = not triangle.upper
    cdef Py_ssize_t size = columns.extent * width
    if rows.extent == 1:
        rows.step[TARGET] = rows.step[SOURCE] = size
    if columns.extent == 1:
        columns.step[TARGET] = columns.step[SOURCE] = width
    triangle.copies = columns.step[TARGET] == width == columns.step[SOURCE]
    triangle.copies &= size >= LINE or rows.step[SOURCE] == size


cdef inline Span kept_columns(const Triangle* triangle, Py_ssize_t row) noexcept nogil:
    """Return the range of the columns that are kept in one row."""
    cdef Py_ssize_t edge = min(max(row + triangle.diagonal + (0 if triangle.upper else 1), 0), triangle.columns.extent)
    return Span(edge, triangle.columns.extent) if triangle.upper else Span(0, edge)


cdef inline void plan_triangle(Triangle* triangle, Search* search, const Machine* machine) noexcept nogil:
    """Offer the legal strategies for a triangle to a search, and complete the plan with the winner."""
    cdef const Job* job = triangle.job
    cdef const Loop* matrices = &job.loops.dims[0]
    cdef const Costs* costs = &machine.costs
    cdef Distance distance = distance_of(machine, job.footprint)
    cdef Py_ssize_t row_size = triangle.columns.extent * job.width
    cdef Py_ssize_t size = triangle.rows.extent * row_size
    cdef Py_ssize_t rows = triangle.rows.extent * count_of(&job.loops)
    cdef double memory = rows * row_size * (costs.read_line[<int>distance] + costs.written_line[<int>distance]) / LINE
    cdef Strategy strategy = Strategy(ROWS, UNBUFFERED, UNBUFFERED, NEVER, TRIANGLE)
    offer(search, strategy, memory + rows * costs.call)
    if (
        job.loops.ndim == 1 and size <= MASK_BYTES and triangle.columns.step[TARGET] == job.width
        and triangle.rows.step[TARGET] == row_size == triangle.rows.step[SOURCE]
        and matrices.step[TARGET] == size == matrices.step[SOURCE]
    ):
        strategy.kernel = TRIANGLE_MASK
        offer(search, strategy, 1.25 * memory + (triangle.rows.extent + 8) * costs.call)
    triangle.kernel = search.best.strategy.kernel
    triangle.cost = search.best.cost
    triangle.streams = triangle.copies and may_stream(machine, job.footprint, 1)
    if triangle.kernel == TRIANGLE_MASK:
        draw_mask(triangle, row_size, size)
    else:
        triangle.streams &= row_size >= machine.least_streamed


cdef inline void draw_mask(Triangle* triangle, Py_ssize_t row_size, Py_ssize_t size) noexcept nogil:
    """Draw the mask of one matrix of `size` bytes, and repeat it for as many matrices as fit."""
    cdef Py_ssize_t width = triangle.job.width
    cdef Py_ssize_t drawn = size
    triangle.mask_size = MASK_BYTES // size * size
    memset(triangle.mask, 0, size)
    for row in range(triangle.rows.extent):
        kept = kept_columns(triangle, row)
        memset(&triangle.mask[row * row_size] + kept.low * width, 0xFF, (kept.high - kept.low) * width)
    while drawn < triangle.mask_size:
        memcpy(&triangle.mask[drawn], triangle.mask, min(drawn, triangle.mask_size - drawn))
        drawn *= 2
