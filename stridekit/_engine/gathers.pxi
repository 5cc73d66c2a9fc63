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
    Py_ssize_t sweeps  # Where most of each of many small tables is picked: its bytes for each pick.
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
    if call.recipe == NULL and picks_lanes(nest):
        return gather_lanes(call, nest, terms)
    job.count, job.width, job.lookups, job.reach, job.failed = count_of(nest), nest.width, nest.operands - INDICES, 0, 0
    take_axes(&job.target, nest, TARGET, nest.width)
    take_axes(&job.source, nest, SOURCE, 0)
    for number in range(job.lookups):
        plan_indices(&job.indices[number], nest, INDICES + number, &terms[number])
        job.reach += terms[number].extent * magnitude(terms[number].stride)
    job.batch, job.slices, job.sweeps = BATCH, 1, 0
    if job.source.ndim > 1 and job.source.step[0] == 0 and job.lookups == 1 and terms[0].stride > 0:
        if 8 * LINE <= job.reach <= min(2 * LINE * job.source.extent[0], <Py_ssize_t>FAR_REACH) and job.source.extent[0] >= 32:
            job.sweeps = ceil_div(job.reach, job.source.extent[0])
    if job.width > BLOCK:
        job.batch, job.slices = 1, ceil_div(job.width, BLOCK)
    elif job.width > LINE and job.count > 1:
        job.batch = 2 * BLOCK // job.width
    expect_runs(&job.outlet, job.width * (job.target.extent[0] if job.target.step[0] == job.width else 1))
    job.outlet.streams &= job.target.step[0] == job.width or job.width >= LONG_RUN
    share(
        run_gather, &job, job.slices * (1 if job.count <= job.batch else ceil_div(job.count, job.batch)),
        job.count * (2 * job.width + (LINE if job.reach > FAR_REACH else 16)), call.scratch,
    )
    return not job.failed


cdef inline bint picks_lanes(const Nest* nest) noexcept nogil:
    """Whether the same few indices pick a narrow row from each of many, as when channels are chosen."""
    cdef const Dim* row = &nest.dims[0]
    if nest.operands != INDICES + 1 or nest.ndim < 2 or row.extent > MAX_LANES or row.extent * nest.width > LONG_RUN:
        return False
    for dim in range(1, nest.ndim):
        if nest.dims[dim].step[INDICES]:
            return False
    return row.step[TARGET] == nest.width and row.step[SOURCE] == 0 and count_of(nest) >= 32 * row.extent


cdef bint gather_lanes(const Call* call, Nest* nest, const Term* term) noexcept nogil:
    cdef Py_ssize_t count = nest.dims[0].extent
    cdef i64 offsets[MAX_LANES]
    cdef Lane lanes[MAX_LANES]
    cdef Indices indices
    plan_indices(&indices, nest, INDICES, term)
    if not resolve(line(&offsets[0], count), read_indices(&indices, 0, count, <Scratch*>call.scratch), term[0], False):
        return False
    for number in range(count):
        lanes[number] = Lane(SOURCE, offsets[number], number * nest.width, nest.width)
    drop_dim(nest, 0)
    nest.operands = SOURCE + 1
    weave(call, nest, lanes, count)
    return True


cdef enum:
    FAR_REACH = 512 << 10  # A table larger than this is not in a core's own caches.


cdef inline void plan_indices(Indices* indices, const Nest* nest, int operand, const Term* term) noexcept nogil:
    cdef Recipe recipe = Recipe(ROUND if term.format & ~SWAPPED == U64 else CAST, term.format, I64, -1)
    indices.term = term[0]
    plan_steps(&indices.steps, &recipe)
    take_axes(&indices.axes, nest, operand, indices.steps.source_width)


cdef inline const i64[::1] read_indices(
    const Indices* indices, Py_ssize_t position, Py_ssize_t count, Scratch* scratch
) noexcept nogil:
    cdef address raw = packed(<address>scratch.tables[2], &indices.axes, position, count, indices.steps.source_width)
    if raw != <address>scratch.tables[2] and count == BATCH:
        prefetch_span(raw + count * indices.steps.source_width, count * indices.steps.source_width)
    return line(<i64*>(convert(&indices.steps, 0, raw, count, 0, 0, scratch) if indices.steps.count else raw), count)


cdef inline bint resolve(i64[::1] offsets, const i64[::1] values, Term term, bint adds) noexcept nogil:
    """Returns whether all are good. What it checks is what it uses, whatever other threads do to the values."""
    cdef i64 index, outside = 0, wrap = term.extent if term.mode == WRAP else 0, last = term.extent - 1
    if term.mode == CLIP:
        for i in range(values.shape[0]):
            offsets[i] = (offsets[i] if adds else 0) + min(max(values[i], 0), last) * term.stride
        return last >= 0
    for i in range(values.shape[0]):
        index = values[i] + (values[i] >> 63 & wrap)
        outside |= index | last - index
        offsets[i] = (offsets[i] if adds else 0) + index * term.stride
    return outside >= 0


cdef void run_gather(const void* job, Py_ssize_t first, Py_ssize_t last, void* scratch) noexcept nogil:
    cdef Gather* plan = <Gather*>job
    cdef Sink sink
    cdef Py_ssize_t* offsets = (<Scratch*>scratch).tables[0]
    cdef Py_ssize_t position, count, start
    cdef Patch source
    cdef const Indices* indices
    cdef bint good = True, listed
    open_sink(&sink, &plan.outlet, scratch)
    for unit in range(first, last):
        position = unit * plan.batch if plan.slices == 1 else unit // plan.slices
        count = min(plan.batch, plan.count - position)
        source = patch_at(&plan.source, position, count)
        listed = source.step or source.count < count or not plan.lookups
        if listed:
            list_offsets(offsets, &plan.source, position, count)
            source.at = 0
        for number in range(plan.lookups):
            indices = &plan.indices[number]
            if listed or number:
                good &= resolve(line(<i64*>offsets, count), read_indices(indices, position, count, sink.scratch), indices.term, True)
            else:
                good &= resolve(line(<i64*>offsets, count), read_indices(indices, position, count, sink.scratch), indices.term, False)
        if not good:
            atomic_set(&plan.failed, 1)
            break
        if plan.slices == 1:
            put_picked(plan, &sink, position, source.at, offsets, count)
        else:
            start = unit % plan.slices * BLOCK
            put(
                &sink, patch_at(&plan.target, position, 1).at + start, source.at + offsets[0] + start,
                min(<Py_ssize_t>BLOCK, plan.width - start),
            )
    close_sink(&sink)


cdef inline void put_picked(
    const Gather* plan, Sink* sink, Py_ssize_t position, address source, const Py_ssize_t* offsets, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t width = plan.width, done = 0, fetched = 0, group = 1, ahead = 0
    cdef bint fetches = plan.reach > FAR_REACH and count > 1
    cdef Patch patch
    if width < LONG_RUN:
        group = min(knobs[14] if fetches or plan.sweeps else count, CHUNK // width)
    if fetches:
        ahead = knobs[6] if width <= LINE else 1 + knobs[7] // width
    while done < count:
        patch = patch_at(&plan.target, position + done, min(group, count - done))
        if plan.sweeps:
            fetch_next_table(plan, position + done, patch.count)
        while fetches and fetched < min(done + patch.count + ahead, count):
            if width <= 8:
                prefetch_far(source + offsets[fetched])
            else:
                prefetch_span(source + offsets[fetched], min(width, knobs[7]))
            fetched += 1
        if width >= LONG_RUN:
            put(sink, patch.at, source + offsets[done], width)
        else:
            pick(reserve(sink, patch.at, patch.count * width), patch.step, source, offsets + done, patch.count, width)
        done += patch.count


cdef inline void fetch_next_table(const Gather* plan, Py_ssize_t position, Py_ssize_t count) noexcept nogil:
    """Fetch in order as much of the table after this one as `count` elements are of this one's picks."""
    cdef Py_ssize_t picks = plan.source.extent[0], share = plan.sweeps
    cdef address table = plan.source.start + (position // picks + 1) * plan.source.step[1]
    if plan.source.ndim > 2:
        table = patch_at(&plan.source, position + picks, 1).at
    prefetch_span(table + position % picks * share, count * share)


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


cdef inline bint all_good(const i64[::1] values, Term term) noexcept nogil:
    cdef i64 low = -term.extent if term.mode == WRAP else 0, outside = 0
    if term.mode == CLIP:
        return term.extent > 0
    for i in range(values.shape[0]):
        outside |= (values[i] - low) | (term.extent - 1 - values[i])
    return outside >= 0


cdef void run_check(const void* job, Py_ssize_t first, Py_ssize_t last, void* scratch) noexcept nogil:
    cdef Check* plan = <Check*>job
    cdef Py_ssize_t count
    for unit in range(first, last):
        count = min(<Py_ssize_t>BATCH, plan.count - unit * BATCH)
        if not all_good(read_indices(&plan.indices, unit * BATCH, count, <Scratch*>scratch), plan.indices.term):
            atomic_set(&plan.failed, 1)
