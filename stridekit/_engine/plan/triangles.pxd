# The strategies of a triangle: each row as a run that is kept and a run of zeros, or small matrices through a mask.

from libc.string cimport memcpy, memset

from stridekit._engine.plan.drafts cimport Search, offer
from stridekit._engine.plan.loops cimport SOURCE, TARGET, TileLoop, Loop, Span, count_of, magnitude
from stridekit._engine.plan.machine cimport LINE, Costs, Distance, Machine, distance_of, may_stream
from stridekit._engine.plan.plans cimport NEVER, ROWS, TRIANGLE, TRIANGLE_MASK, UNBUFFERED, Job, Kernel, Strategy


cdef enum:
    MASK_BYTES = 4096

cdef struct Triangle:
    const Job* job  # Its loops are over the matrices.
    TileLoop rows, columns
    Py_ssize_t diagonal
    bint upper
    bint copies  # Whether what is kept has yet to be copied.
    # The plan.
    Kernel kernel
    bint streams
    double cost
    Py_ssize_t mask_size
    unsigned char mask[MASK_BYTES]  # 0xFF for each byte that is kept.


cdef inline void orient_triangle(Triangle* triangle, Py_ssize_t width) noexcept nogil:
    """Make the rows those that lie along the target, and see whether the source's can be copied as runs."""
    cdef TileLoop* rows = &triangle.rows
    cdef TileLoop* columns = &triangle.columns
    if columns.extent == 1 or rows.extent > 1 and magnitude(rows.step[TARGET]) < magnitude(columns.step[TARGET]):
        rows[0], columns[0] = columns[0], rows[0]
        triangle.diagonal, triangle.upper = -triangle.diagonal, not triangle.upper
    cdef Py_ssize_t size = columns.extent * width
    if rows.extent == 1:
        rows.step[TARGET] = rows.step[SOURCE] = size
    if columns.extent == 1:
        columns.step[TARGET] = columns.step[SOURCE] = width
    triangle.copies = columns.step[TARGET] == width == columns.step[SOURCE]
    triangle.copies &= size >= LINE or rows.step[SOURCE] == size


cdef inline Span kept_columns(const Triangle* triangle, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t edge = min(max(row + triangle.diagonal + (not triangle.upper), 0), triangle.columns.extent)
    return Span(edge, triangle.columns.extent) if triangle.upper else Span(0, edge)


cdef inline void plan_triangle(Triangle* triangle, Search* search, const Machine* machine) noexcept nogil:
    cdef const Job* job = triangle.job
    cdef const Loop* matrices = &job.loops.dims[0]
    cdef const Costs* costs = &machine.costs
    cdef Distance distance = distance_of(machine, job.footprint)
    cdef Py_ssize_t row_size = triangle.columns.extent * job.width, size = triangle.rows.extent * row_size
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
    triangle.kernel, triangle.cost = search.best.strategy.kernel, search.best.cost
    triangle.streams = triangle.copies and may_stream(machine, job.footprint, 1)
    if triangle.kernel == TRIANGLE_MASK:
        draw_mask(triangle, row_size, size)
    else:
        triangle.streams &= row_size >= machine.least_streamed


cdef inline void draw_mask(Triangle* triangle, Py_ssize_t row_size, Py_ssize_t size) noexcept nogil:
    """For as many matrices as fit."""
    cdef Py_ssize_t width = triangle.job.width, drawn = size
    triangle.mask_size = MASK_BYTES // size * size
    memset(triangle.mask, 0, size)
    for row in range(triangle.rows.extent):
        kept = kept_columns(triangle, row)
        memset(&triangle.mask[row * row_size] + kept.low * width, 0xFF, (kept.high - kept.low) * width)
    while drawn < triangle.mask_size:
        memcpy(&triangle.mask[drawn], triangle.mask, min(drawn, triangle.mask_size - drawn))
        drawn *= 2
