# Gathers: work out the source offsets of a batch of elements, checking each index, then pick them with prefetch.

cdef enum:
    FAR_REACH = 512 << 10  # A larger table is not in a core's own caches, so each pick costs a cache line.
    PICKS_AHEAD = 128  # How many are prefetched before their turn.
    LEAST_SLICE = 24  # Elements. For fewer, an offset for each is quicker.
    LONGEST_ROW = 16 * BATCH

cdef struct Gather:
    Py_ssize_t count, width, lookups
    Py_ssize_t batch  # Picks in a unit of work.
    Py_ssize_t reach  # How far apart the indices can lead.
    Py_ssize_t sweeps  # Where most of each of many small tables is picked: its bytes for each pick.
    Py_ssize_t failed
    Axes target, source
    Indices indices[MAX_SOURCES]
    # Where a pick is more than one short run, it is a copy of its own, planned once. This also holds the outlet.
    Copy slice
    Py_ssize_t slice_units, slice_shares  # A large slice is shared among several units of the gather.
    bint has_row  # Whether the same indices pick from each of several tables, so that their offsets are found once.
    i64 row[LONGEST_ROW]


cdef bint gather(const Call* call, Nest* nest, const Term* terms) noexcept nogil:
    """Returns False on a bad index. None is ever followed, even if another thread changes it meanwhile."""
    cdef Gather* job = &plans_of(call).gather
    cdef Nest* inner = &plans_of(call).nests[0]
    cdef Outlet* outlet = &job.slice.outlet
    sort_dims(nest)
    plan_outlet(outlet, call, nest)
    merge_dims(nest)
    fold_run(nest)
    if call.recipe == NULL and picks_lanes(nest):
        return gather_lanes(call, nest, terms)
    cdef Py_ssize_t size = nest.width
    job.lookups, job.reach, job.sweeps, job.failed = nest.operands - INDICES, 0, 0, 0
    job.width, job.slice_units, job.slice_shares = nest.width, 0, 1
    if take_slice(inner, nest):
        size *= count_of(inner)
        plan_slice(job, inner, nest, terms)
        job.slice_shares = min(ceil_div(size, BLOCK), job.slice_units)
    job.count = count_of(nest)
    job.batch = BATCH if size <= 32 else 1 if job.slice_shares > 1 else max(2 * BLOCK // size, 1)
    take_axes(&job.target, nest, TARGET, size)
    take_axes(&job.source, nest, SOURCE, 0)
    for number in range(job.lookups):
        plan_indices(&job.indices[number], nest, INDICES + number, &terms[number])
        job.reach += terms[number].extent * magnitude(terms[number].stride)
    job.has_row = repeats_row(job)
    if job.has_row and not resolve_row(job, <Scratch*>call.scratch):
        return False
    if not job.slice_units:
        expect_runs(outlet, size * (job.target.extent[0] if job.target.step[0] == size else 1))
        outlet.streams &= size >= LONG_RUN or has_long_runs(job)
        plan_sweeps(job, terms)
    cdef Py_ssize_t traffic = job.count * (2 * size + (LINE if job.reach > FAR_REACH else 16))
    if nest.width >= LONG_RUN and call.recipe == NULL:
        traffic //= RUN_DISCOUNT
    share(
        run_gather, job, job.slice_shares * (1 if job.count <= job.batch else ceil_div(job.count, job.batch)), traffic,
        call.scratch,
    )
    return not job.failed


cdef inline bint take_slice(Nest* inner, Nest* nest) noexcept nogil:
    """Move out the inner dims along which no index changes, if they make a slice worth a copy of its own."""
    cdef Py_ssize_t count = 1
    cdef int ndim = 0
    while ndim < nest.ndim and not moves_indices(nest, ndim):
        count *= nest.dims[ndim].extent
        ndim += 1
    if count < LEAST_SLICE and nest.width <= BLOCK:
        return False
    inner.ndim, inner.operands, inner.width = ndim, SOURCE + 1, nest.width
    for dim in range(ndim):
        take_dim(nest, 0, &inner.dims[dim])
    for operand in range(SOURCE + 1):
        inner.start[operand], nest.start[operand] = nest.start[operand], 0
    return True


cdef inline bint moves_indices(const Nest* nest, int dim) noexcept nogil:
    for operand in range(INDICES, nest.operands):
        if nest.dims[dim].step[operand]:
            return True
    return False


cdef void plan_slice(Gather* job, Nest* inner, const Nest* outer, const Term* terms) noexcept nogil:
    cdef Span around = span_around(outer, SOURCE, Span(0, inner.width))
    for number in range(job.lookups):
        widen(&around, (terms[number].extent - 1) * terms[number].stride)
        if terms[number].extent < 1:  # Every index is bad, and the source may have no bytes at all.
            job.slice_units = 1
            return
    merge_dims(inner)
    plan_leaf(&job.slice, inner, around)
    job.slice_units = count_of(inner)


cdef inline bint repeats_row(const Gather* job) noexcept nogil:
    cdef const Axes* index = &job.indices[0].axes
    if job.lookups != 1 or index.ndim != 2 or index.step[1] or job.source.step[0]:
        return False
    return 8 <= index.extent[0] == job.source.extent[0] <= LONGEST_ROW


cdef inline bint resolve_row(Gather* job, Scratch* scratch) noexcept nogil:
    cdef bint good = True
    for batch in range(ceil_div(job.source.extent[0], BATCH)):
        first = batch * BATCH
        count = min(job.source.extent[0] - first, <Py_ssize_t>BATCH)
        values = read_indices(&job.indices[0], first, count, scratch)
        good &= resolve(&job.row[first], values, job.indices[0].term, SET)
    return good


cdef inline void repeat_row(const Gather* plan, i64* offsets, Py_ssize_t position, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t column = position % plan.source.extent[0], done = 0
    cdef Patch patch
    while done < count:
        patch = patch_at(&plan.source, position + done, count - done, True)
        for r in range(patch.rows):
            row = line(<i64*>&plan.row[column], patch.count)
            add_to_offsets(line(offsets + done, patch.count), row, patch.at + r * patch.row_step)
            done += patch.count
        column = 0


cdef inline bint has_long_runs(const Gather* job) noexcept nogil:
    return job.target.step[0] == job.width and (job.target.ndim == 1 or job.target.extent[0] >= 64)


cdef inline void plan_sweeps(Gather* job, const Term* term) noexcept nogil:
    cdef Py_ssize_t picks = job.source.extent[0]
    if job.source.ndim > 1 and job.source.step[0] == 0 and picks >= 32 and job.lookups == 1 and term.stride > 0:
        if 8 * LINE <= job.reach <= min(2 * LINE * picks, <Py_ssize_t>FAR_REACH) and job.slice.outlet.fetches:
            job.sweeps = ceil_div(job.reach, picks)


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
    if not resolve(offsets, read_indices(&indices, 0, count, <Scratch*>call.scratch), term[0], SET):
        return False
    for number in range(count):
        lanes[number] = Lane(SOURCE, offsets[number], number * nest.width, nest.width)
    drop_dim(nest, 0)
    nest.operands = SOURCE + 1
    weave(call, nest, lanes, count)
    return True


cdef void run_gather(const void* job, Py_ssize_t first, Py_ssize_t last, void* scratch) noexcept nogil:
    cdef Gather* plan = <Gather*>job
    cdef Py_ssize_t position, count
    cdef address base
    cdef Sink sink
    open_sink(&sink, &plan.slice.outlet, scratch)
    for unit in range(first, last):
        position = unit * plan.batch if plan.slice_shares == 1 else unit // plan.slice_shares
        count = min(plan.batch, plan.count - position)
        if not find_offsets(plan, position, count, &base, sink.scratch):
            atomic_set(&plan.failed, 1)
            break
        if plan.slice_units:
            put_slices(plan, &sink, position, base, count, unit % plan.slice_shares)
        else:
            put_picked(plan, &sink, position, base, count)
    close_sink(&sink)


cdef inline bint find_offsets(
    const Gather* plan, Py_ssize_t position, Py_ssize_t count, address* base, Scratch* scratch
) noexcept nogil:
    """Fill `scratch.offsets`, which count from `base`. Returns whether all indices are good."""
    cdef i64* offsets = <i64*>scratch.offsets
    if plan.has_row:
        base[0] = 0
        repeat_row(plan, offsets, position, count)
        return True
    cdef Patch source = patch_at(&plan.source, position, count, False)
    cdef bint good = True, listed = source.step or source.count < count or not plan.lookups
    base[0] = 0 if listed else source.at
    if listed:
        list_offsets(scratch.offsets, &plan.source, position, count)
    for number in range(plan.lookups):
        values = read_indices(&plan.indices[number], position, count, scratch)
        if listed or number:
            good &= resolve(offsets, values, plan.indices[number].term, ADD)
        else:
            good &= resolve(offsets, values, plan.indices[number].term, SET)
    return good


cdef inline void put_slices(
    const Gather* plan, Sink* sink, Py_ssize_t position, address base, Py_ssize_t count, Py_ssize_t part
) noexcept nogil:
    cdef Py_ssize_t least = plan.slice_units // plan.slice_shares, more = plan.slice_units % plan.slice_shares
    cdef Py_ssize_t first = part * least + min(part, more), last = first + least + (part < more)
    for i in range(count):
        if i + 4 < count:
            prefetch(plan.slice.nest.start[SOURCE] + base + sink.scratch.offsets[i + 4])
        target = patch_at(&plan.target, position + i, 1, False).at
        run_leaf(&plan.slice, sink, first, last, Shift(target, base + sink.scratch.offsets[i]))


cdef inline void put_picked(
    const Gather* plan, Sink* sink, Py_ssize_t position, address base, Py_ssize_t count
) noexcept nogil:
    cdef const Py_ssize_t* offsets = sink.scratch.offsets
    cdef Py_ssize_t width = plan.width, done = 0, fetched = 0, group = 1, ahead = 0
    cdef bint fetches = count > 1 and is_past(plan.reach, FAR_TABLE)
    cdef address buffer = <address>sink.scratch.strips[0]
    cdef Patch patch
    if sink.direct and has_long_runs(plan) and not (fetches or plan.sweeps) and width < CHUNK:
        group = count
    elif width < LONG_RUN:
        group = min(PICKS_AHEAD if fetches or plan.sweeps else count, CHUNK // width)
    if fetches:
        ahead = PICKS_AHEAD if width <= LINE else 1 + CHUNK // width
    while done < count:
        patch = patch_at(&plan.target, position + done, min(group, count - done), False)
        if not has_long_runs(plan):
            patch.count = min(group, count - done)
        if plan.sweeps:
            fetch_next_table(plan, position + done, patch.count)
        while fetches and fetched < min(done + patch.count + ahead, count):
            if width <= 8:
                prefetch(base + offsets[fetched])
            else:
                prefetch_span(base + offsets[fetched], min(width, <Py_ssize_t>CHUNK))
            fetched += 1
        if width >= LONG_RUN and patch.count == 1:
            put(sink, patch.at, base + offsets[done], width, offsets[min(done + ahead, count - 1)] - offsets[done])
        elif has_long_runs(plan):
            pick(reserve(sink, patch.at, patch.count * width), width, base, offsets + done, patch.count, width)
        else:
            pick(buffer, width, base, offsets + done, patch.count, width)
            scatter(&plan.target, position + done, buffer, patch.count, width, sink.scratch)
        done += patch.count


cdef inline void fetch_next_table(const Gather* plan, Py_ssize_t position, Py_ssize_t count) noexcept nogil:
    """Fetch in order as much of the table after this one as `count` elements are of this one's picks."""
    cdef Py_ssize_t picks = plan.source.extent[0], share = plan.sweeps
    cdef address table = plan.source.start + (position // picks + 1) * plan.source.step[1]
    if plan.source.ndim > 2:
        table = patch_at(&plan.source, position + picks, 1, False).at
    prefetch_span(table + position % picks * share, count * share)
