# Gathers: work out the source offsets of a batch of elements, checking each index, then pick them with prefetch.

cdef struct Indices:
    Term term
    Axes axes
    Steps steps  # To int64, saturating.

cdef struct Gather:
    Py_ssize_t count, width, lookups
    Py_ssize_t batch  # Elements in a unit of work.
    Py_ssize_t slices  # Units to an element, where one is very wide.
    Py_ssize_t reach  # How far apart the indices can lead.
    Py_ssize_t failed
    Outlet outlet
    Axes target, source
    Indices indices[MAX_SOURCES]


cdef bint gather(const Call* call, Nest* nest, const Term* terms) noexcept nogil:
    """Returns False on a bad index. None is ever followed, even if another thread changes it meanwhile."""
    cdef Gather job
    sort_dims(nest)
    plan_outlet(&job.outlet, call, nest)
    merge_dims(nest)
    fold_run(nest)
    job.count, job.width, job.lookups, job.reach, job.failed = count_of(nest), nest.width, nest.operands - INDICES, 0, 0
    take_axes(&job.target, nest, TARGET, nest.width)
    take_axes(&job.source, nest, SOURCE, 0)
    for number in range(job.lookups):
        plan_indices(&job.indices[number], nest, INDICES + number, &terms[number])
        job.reach += terms[number].extent * magnitude(terms[number].stride)
    job.batch, job.slices = BATCH, 1
    if job.width > RUN_BLOCK:
        job.batch, job.slices = 1, ceil_div(job.width, RUN_BLOCK)
    elif job.width > LINE and job.count > 1:
        job.batch = 2 * RUN_BLOCK // job.width
    expect_runs(&job.outlet, job.width * (job.target.extent[0] if job.target.step[0] == job.width else 1))
    job.outlet.streams &= job.target.step[0] == job.width or job.width >= LONG_RUN
    share(
        run_gather, &job, job.slices * (1 if job.count <= job.batch else ceil_div(job.count, job.batch)),
        job.count * (2 * job.width + (LINE if job.reach > FAR_REACH else 16)), call.scratch,
    )
    return not job.failed


cdef enum:
    FAR_REACH = 512 << 10  # A table larger than this is not in a core's own caches.


cdef inline void plan_indices(Indices* indices, const Nest* nest, int operand, const Term* term) noexcept nogil:
    cdef Recipe recipe = Recipe(ROUND if term.format & ~SWAPPED == U64 else CAST, term.format, I64, -1)
    indices.term = term[0]
    plan_steps(&indices.steps, &recipe)
    take_axes(&indices.axes, nest, operand, indices.steps.source_width)


cdef inline address read_indices(
    const Indices* indices, address target, Py_ssize_t position, Py_ssize_t count, Scratch* scratch
) noexcept nogil:
    cdef address raw = packed(<address>scratch.tables[2], &indices.axes, position, count, indices.steps.source_width)
    return convert(&indices.steps, target, raw, count, 0, 0, scratch)


cdef inline bint all_good(const i64[::1] values, Term term) noexcept nogil:
    cdef i64 low = -term.extent if term.mode == WRAP else 0, outside = 0
    if term.mode == CLIP:
        return term.extent > 0
    for i in range(values.shape[0]):
        outside |= (values[i] - low) | (term.extent - 1 - values[i])
    return outside >= 0


cdef inline void add_offsets(i64[::1] offsets, const i64[::1] values, Term term) noexcept nogil:
    if term.mode == CLIP:
        for i in range(values.shape[0]):
            offsets[i] += min(max(values[i], 0), term.extent - 1) * term.stride
    else:
        for i in range(values.shape[0]):
            offsets[i] += (values[i] + (values[i] >> 63 & term.extent)) * term.stride


cdef void run_gather(const void* job, Py_ssize_t first, Py_ssize_t last, void* scratch) noexcept nogil:
    cdef Gather* plan = <Gather*>job
    cdef Sink sink
    cdef Py_ssize_t* offsets = (<Scratch*>scratch).tables[0]
    cdef i64* values = <i64*>(<Scratch*>scratch).tables[1]
    cdef Py_ssize_t position, count, start
    open_sink(&sink, &plan.outlet, scratch)
    for unit in range(first, last):
        position = unit * plan.batch if plan.slices == 1 else unit // plan.slices
        count = min(plan.batch, plan.count - position)
        list_offsets(offsets, &plan.source, position, count)
        for number in range(plan.lookups):
            read_indices(&plan.indices[number], <address>values, position, count, sink.scratch)
            if not all_good(line(values, count), plan.indices[number].term):
                atomic_set(&plan.failed, 1)
                close_sink(&sink)
                return
            add_offsets(line(<i64*>offsets, count), line(values, count), plan.indices[number].term)
        if plan.slices == 1:
            put_picked(plan, &sink, position, offsets, count)
        else:
            start = unit % plan.slices * RUN_BLOCK
            put(
                &sink, patch_at(&plan.target, position, 1).at + start, offsets[0] + start,
                min(<Py_ssize_t>RUN_BLOCK, plan.width - start),
            )
    close_sink(&sink)


cdef inline void put_picked(
    const Gather* plan, Sink* sink, Py_ssize_t position, const Py_ssize_t* offsets, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t width = plan.width, done = 0, fetched = 0, group = 1, ahead = 0
    cdef bint fetches = plan.reach > FAR_REACH and count > 1
    cdef Patch patch
    if width < LONG_RUN:
        group = 16 if fetches else count if width <= 8 else CHUNK // width
    if fetches:
        ahead = knobs[6] if width <= LINE else 1 + knobs[7] // width
    while done < count:
        patch = patch_at(&plan.target, position + done, min(group, count - done))
        while fetches and fetched < min(done + patch.count + ahead, count):
            if width <= 8:
                prefetch(offsets[fetched])
            else:
                prefetch_span(offsets[fetched], min(width, knobs[7]))
            fetched += 1
        if width >= LONG_RUN:
            put(sink, patch.at, offsets[done], width)
        else:
            pick(reserve(sink, patch.at, patch.count * width), patch.step, 0, offsets + done, patch.count, width)
        done += patch.count


cdef struct Check:
    Indices indices
    Py_ssize_t count, failed


cdef bint check(const Call* call, Nest* nest, const Term* term) noexcept nogil:
    """Whether all indices are good. They are the nest's only operand."""
    cdef Check job
    sort_dims(nest)
    plan_indices(&job.indices, nest, 0, term)
    job.count, job.failed = count_of(nest), 0
    share(run_check, &job, ceil_div(job.count, BATCH), job.count * 8, call.scratch)
    return not job.failed


cdef void run_check(const void* job, Py_ssize_t first, Py_ssize_t last, void* scratch) noexcept nogil:
    cdef Check* plan = <Check*>job
    cdef Py_ssize_t count
    cdef address values
    for unit in range(first, last):
        count = min(<Py_ssize_t>BATCH, plan.count - unit * BATCH)
        values = read_indices(&plan.indices, 0, unit * BATCH, count, <Scratch*>scratch)
        if not all_good(line(<i64*>values, count), plan.indices.term):
            atomic_set(&plan.failed, 1)
