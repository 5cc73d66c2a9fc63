# Triangles: each row is a run that is kept and a run of zeros.

cdef struct Triangle:
    Nest* nest  # Over the matrices and, unless there is a mask, their rows.
    Dim columns
    Py_ssize_t width, diagonal
    bint upper
    bint copies  # Whether what is kept has yet to be copied.
    Py_ssize_t total, mask_size
    Outlet outlet
    u8 mask[CHUNK]  # For small matrices that lie side by side: 0xFF for each byte that is kept.

cdef u8 ZEROS[CHUNK]


cdef void triangle(const Call* call, Nest* nest, Dim rows, Dim columns, Py_ssize_t diagonal, bint upper) noexcept nogil:
    """`nest` loops over the matrices."""
    cdef Triangle* job = &plans_of(call).triangle
    if columns.extent == 1 or (rows.extent > 1 and magnitude(rows.step[TARGET]) < magnitude(columns.step[TARGET])):
        rows, columns, diagonal, upper = columns, rows, -diagonal, not upper
    job.nest, job.columns, job.width, job.diagonal, job.upper = nest, columns, nest.width, diagonal, upper
    cdef Py_ssize_t row_size = columns.extent * nest.width, size = rows.extent * row_size
    if rows.extent == 1:
        rows.step[TARGET] = rows.step[SOURCE] = row_size
    job.copies = columns.step[TARGET] == nest.width == columns.step[SOURCE]
    job.copies &= row_size >= LINE or rows.step[SOURCE] == row_size
    start_outlet(&job.outlet, call)
    job.outlet.streams &= job.copies
    if not job.copies:  # Copy all, and then work on the target alone.
        copy_matrices(call, nest, &rows, &columns)
        nest.start[SOURCE], rows.step[SOURCE] = nest.start[TARGET], rows.step[TARGET]
        for dim in range(nest.ndim):
            nest.dims[dim].step[SOURCE] = nest.dims[dim].step[TARGET]
    sort_dims(nest)
    merge_dims(nest)
    job.total = size * count_of(nest)
    if (
        columns.step[TARGET] == nest.width and nest.ndim == 1 and size <= CHUNK and job.total >= 4 * CHUNK
        and rows.step[TARGET] == row_size == rows.step[SOURCE]
        and nest.dims[0].step[TARGET] == size == nest.dims[0].step[SOURCE]
    ):
        job.mask_size = CHUNK // size * size
        memset(job.mask, 0, CHUNK)
        for row in range(job.mask_size // row_size):
            first, last = kept_columns(job, row % rows.extent)
            memset(&job.mask[row * row_size] + first * job.width, 0xFF, (last - first) * job.width)
        share(run_mask, job, ceil_div(job.total, job.mask_size), call.traffic, call.scratch)
    else:
        add_dim(nest, 0, 0)[0] = rows
        expect_runs(&job.outlet, row_size)
        share(run_triangle, job, count_of(nest), call.traffic, call.scratch)


cdef void copy_matrices(const Call* call, const Nest* nest, const Dim* rows, const Dim* columns) noexcept nogil:
    cdef Nest* whole = &plans_of(call).nests[0]
    whole[0] = nest[0]
    if rows.extent > 1:
        add_dim(whole, 0, 0)[0] = rows[0]
    if columns.extent > 1:
        add_dim(whole, 0, 0)[0] = columns[0]
    copy(call, whole)


cdef inline (Py_ssize_t, Py_ssize_t) kept_columns(const Triangle* job, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t edge = min(max(row + job.diagonal + (not job.upper), 0), job.columns.extent)
    return edge if job.upper else 0, job.columns.extent if job.upper else edge


cdef inline Py_ssize_t rows_alike(const Triangle* job, Py_ssize_t row) noexcept nogil:
    """How many rows from this one on make a single run or need no work, since the edge crosses none of them."""
    cdef const Dim* rows = &job.nest.dims[0]
    cdef Py_ssize_t edge = row + job.diagonal + (not job.upper), size = job.columns.extent * job.width
    cdef bint adjoin = job.columns.step[TARGET] == job.width and rows.step[TARGET] == size == rows.step[SOURCE]
    cdef bint are_done = not job.copies and (edge > 0) != job.upper
    if 0 < edge < job.columns.extent or not (adjoin or are_done):
        return 1
    return rows.extent - row if edge > 0 else min(1 - edge, rows.extent - row)


cdef void run_triangle(const void* job, Py_ssize_t first, Py_ssize_t last, void* scratch) noexcept nogil:
    cdef const Triangle* plan = <const Triangle*>job
    cdef Py_ssize_t step = plan.columns.step[TARGET]
    cdef Walker walker
    cdef Sink sink
    open_sink(&sink, &plan.outlet, scratch)
    start_walk(&walker, plan.nest, first, Shift(0, 0))
    while first < last:
        left, right = kept_columns(plan, walker.index[0])
        rows = min(rows_alike(plan, walker.index[0]), last - first)
        put_zeros(&sink, walker.at[TARGET], step, rows * left, plan.width)
        if plan.copies:
            target, source = walker.at[TARGET] + left * step, walker.at[SOURCE] + left * step
            put(&sink, target, source, rows * (right - left) * step, plan.nest.dims[0].step[SOURCE])
        put_zeros(&sink, walker.at[TARGET] + right * step, step, rows * (plan.columns.extent - right), plan.width)
        first += rows
        if rows == 1:
            walk(&walker, plan.nest)
        else:
            start_walk(&walker, plan.nest, first, Shift(0, 0))
    close_sink(&sink)


cdef inline void put_zeros(
    Sink* sink, address target, Py_ssize_t step, Py_ssize_t count, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t done = 0, size
    if step == width:
        count, width = min(count, 1), count * width
    while count and done < width:
        size = min(width - done, <Py_ssize_t>CHUNK)
        if count == 1:
            put(sink, target + done, <address>ZEROS, size, 0)
        else:
            move_spaced(target + done, step, <address>ZEROS, 0, count, size)
        done += size


cdef inline void apply_mask(u8[::1] target, const u8[::1] source, const u8[::1] mask) noexcept nogil:
    for i in range(target.shape[0]):
        target[i] = source[i] & mask[i]


cdef void run_mask(const void* job, Py_ssize_t first, Py_ssize_t last, void* scratch) noexcept nogil:
    cdef const Triangle* plan = <const Triangle*>job
    cdef Py_ssize_t start, size
    cdef Sink sink
    open_sink(&sink, &plan.outlet, scratch)
    for unit in range(first, last):
        start = unit * plan.mask_size
        size = min(plan.mask_size, plan.total - start)
        apply_mask(
            line(<u8*>reserve(&sink, plan.nest.start[TARGET] + start, size), size),
            line(<u8*>(plan.nest.start[SOURCE] + start), size), line(<u8*>plan.mask, size),
        )
    close_sink(&sink)
