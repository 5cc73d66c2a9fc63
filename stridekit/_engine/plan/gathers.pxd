# The planner of gathers. The source is called the "table", and each element or run that an index chooses is a "pick".
# There are two kinds of candidate:
#
#     by picks     indices --> [buffer] --> [offsets] --+
#                                                       v
#                  table ----------------------------- PICK --> [buffer] --> target
#
#     by copies    Each tile lies within one slice of the table. The tile's indices are read once and offset its
#                  source address, and its stages are those of a copy. This suits large slices.
#
# Indices go through a buffer if kernels cannot read them where they lie. A "lookup" is one array of indices. Several
# lookups are first summed into one buffer of byte offsets.

from stridekit._engine.plan.copies cimport add_ending, offer_stages, plan_copy, start_trying
from stridekit._engine.plan.drafts cimport (
    TILINGS, Draft, TileLayout, TileRuns, TileShape, add_operand, add_rows, add_stage, loops_between,
    normalize_tile_loops,
)
from stridekit._engine.plan.formats cimport integer_format
from stridekit._engine.plan.layouts cimport lay_out_in_order, layout_in
from stridekit._engine.plan.loops cimport (
    INDICES, SOURCE, TARGET, Loops, Span, TileLoops, ceil_div, count_of, distinct_count, fold_run, has_run, magnitude,
    span_of, take_loop, widen,
)
from stridekit._engine.plan.machine cimport FAR, LINE, NEAR, Costs, Distance, Machine, distance_of
from stridekit._engine.plan.moves cimport choose_words, element_cost
from stridekit._engine.plan.plans cimport (
    BETWEEN, BUFFER, CHECK_INDICES, COLUMNS, FIRST, KEPT, MAX_LISTED, NEVER, PICK, PLANAR, RAISE, RESOLVE, ROWS,
    UNBUFFERED, Buffering, Converting, IndexTerm, Job, Kernel, Plan, Stage, Strategy, Tiling, is_read_in_place,
    moves_indices,
)
from stridekit._engine.plan.stages cimport add_cheapest_stage, add_conversion
from stridekit._engine.plan.steps cimport CAST, ROUND, Recipe
from stridekit._engine.plan.tiles cimport forget_tiles, leading_operand, memory_cost, runs_in


cdef inline void plan_gather(Draft* draft) noexcept nogil:
    """Try the candidates for a gather: by picks if it has indices, and by copies if its slices are large."""
    cdef const Loops* loops = &draft.job.loops
    cdef unsigned long long indexed = 0
    cdef Py_ssize_t slice_bytes = draft.job.width
    for dim in range(loops.ndim):
        if moves_indices(loops, dim):
            indexed |= 1ULL << dim
        else:
            slice_bytes *= loops.dims[dim].extent
    cdef bint tries_picks = loops.operands > INDICES
    cdef bint tries_copies = slice_bytes >= draft.machine.least_copied_slice or not tries_picks
    if draft.search.is_decided:
        tries_picks = draft.search.best.strategy.kernel == PICK
        tries_copies = not tries_picks
    if tries_picks:
        draft.plan.lookups = 0
        forget_tiles(draft, 0)
        for after in range(PLANAR + 1):
            last_converting = NEVER if after == UNBUFFERED else BETWEEN  # Picks can only be converted from a buffer.
            for converting in range(<int>last_converting + 1):
                try_tilings(draft, Strategy(ROWS, UNBUFFERED, <Buffering>after, <Converting>converting, PICK))
    if tries_copies:
        draft.plan.lookups = loops.operands - INDICES
        forget_tiles(draft, indexed)
        plan_copy(draft)


cdef inline int repeated_indices(const Job* job, const Machine* machine) noexcept nogil:
    """Return the dim of a short list of indices that many rows of a gather share, or -1 if there is none.

    The indices must change along that dim alone, and it must be the innermost apart from a run that each pick moves.
    """
    cdef const Loops* loops = &job.loops
    cdef int row = 1 if has_run(loops, job.width) else 0
    for dim in range(loops.ndim):
        if (dim == row) != moves_indices(loops, dim):
            return -1
    if row + 1 >= loops.ndim or loops.dims[row].extent > MAX_LISTED:
        return -1
    cdef Py_ssize_t row_count = loops.dims[row].extent * (loops.dims[0].extent if row else 1)
    return row if count_of(loops) >= machine.least_index_reuse * row_count else -1


cdef inline void plan_check(Draft* draft) noexcept nogil:
    """Try the candidates for a job that only checks indices. All three of its operands are those indices."""
    try_tilings(draft, Strategy(ROWS, UNBUFFERED, UNBUFFERED, NEVER, CHECK_INDICES))


cdef inline void try_tilings(Draft* draft, Strategy candidate) noexcept nogil:
    """Try a candidate of PICK or CHECK_INDICES with each tiling that suits those kernels."""
    cdef bint is_suitable, is_legal
    for tiling in range(TILINGS):
        candidate.tiling = <Tiling>tiling
        is_suitable = leading_operand(candidate.tiling) == TARGET or candidate.tiling == COLUMNS
        if is_suitable and candidate.converting != FIRST and start_trying(draft, candidate):
            is_legal = add_picks(draft, candidate) if candidate.kernel == PICK else add_check(draft)
            if is_legal:
                offer_stages(draft, candidate)


cdef inline bint add_check(Draft* draft) noexcept nogil:
    """Add the stages that check a tile of indices. Return False if the tile does not fit a buffer that it needs."""
    cdef IndexTerm term = draft.job.terms[0]
    cdef TileLayout indices
    if not read_indices(&indices, draft, &draft.tiles.shape, 0, INDICES, &term, KEPT):
        return False
    add_index_stage(draft, &draft.tiles.shape, &indices, &indices, CHECK_INDICES, term)
    return True


cdef inline Stage* add_index_stage(
    Draft* draft, const TileShape* shape, const TileLayout* target, const TileLayout* indices, Kernel kernel,
    IndexTerm term
) noexcept nogil:
    """Add a stage of RESOLVE or CHECK_INDICES, and return it."""
    cdef Stage* stage = add_stage(draft, target, indices)
    cdef TileLoops loops
    loops_between(stage, &loops, shape, target, indices)
    normalize_tile_loops(&loops)
    stage.kernel = kernel
    stage.indices.term = term
    stage.is_kept = False
    take_loop(&stage.inner, &loops, 0)
    stage.indices.bytes_ahead = draft.machine.bytes_ahead // draft.machine.index_ahead_divisor
    stage.cost = add_rows(draft, stage, &loops, stage.inner.extent * draft.machine.costs.pick)
    return stage


cdef inline bint add_picks(Draft* draft, Strategy candidate) noexcept nogil:
    """Add all the stages of a candidate that gathers by PICK. Return False if the candidate is illegal."""
    cdef const Job* job = draft.job
    cdef const Machine* machine = draft.machine
    cdef TileShape shape = draft.tiles.shape
    cdef TileLayout after, source, indices
    cdef IndexTerm term = job.terms[0]
    cdef TileLoops loops
    if candidate.after == PLANAR and not lead_with_indices(&shape, job):
        return False
    layout_in(&after, &shape, job, TARGET, job.target_width)
    layout_in(&source, &shape, job, SOURCE, job.width)
    if candidate.after and not lay_out_in_order(&after, &shape, BUFFER, job.width):
        return False
    cdef int row = row_of_picks(&shape, job, &after, &source)
    if row < 0:
        return False
    # The kernel needs an index for each pick of a row. Along other dims, indices that only repeat are read once.
    cdef TileShape index_shape = shape
    for dim in range(shape.ndim):
        if dim != row and not moves_indices(&job.loops, shape.dims[dim]):
            index_shape.extents[dim] = 1
    if job.loops.operands == INDICES + 1:
        if not read_indices(&indices, draft, &index_shape, row, INDICES, &term, KEPT):
            return False
    elif not resolve_indices(&indices, &source, draft, &index_shape, row, &term):
        return False

    cdef Stage* stage = add_stage(draft, &after, &source)
    loops_between(stage, &loops, &shape, &after, &source)
    add_operand(stage, &loops, &shape, &indices)
    normalize_tile_loops(&loops)
    stage.kernel = PICK
    stage.indices.term = term
    stage.width = fold_run(&loops, job.width)
    take_loop(&stage.inner, &loops, 0)
    choose_pick_words(stage, machine)
    stage.pick.looks_beyond = indices.place == INDICES and not loops.ndim and shape.ndim == row + 1
    stage.pick.looks_beyond = stage.pick.looks_beyond and shape.dims[row] == draft.tiles.first_loop
    cost = plan_fetching(stage, draft, shape.dims[row] + 1 if row < shape.ndim else job.loops.ndim)
    stage.cost = add_rows(draft, stage, &loops, cost)
    stage.indices.bytes_ahead = index_lead(stage, machine)
    if distinct_count(&job.loops, INDICES) * term.width > draft.machine.nearest_cache:
        stage.cost += memory_cost(&draft.machine.costs, runs_in(draft, INDICES, NULL), SOURCE, draft.distances[TARGET])
    return not candidate.after or add_ending(draft, &shape, &after, candidate.converting)


cdef inline void choose_pick_words(Stage* stage, const Machine* machine) noexcept nogil:
    """Choose the words of a PICK stage, whose width, row and term are set.

    A load that is wider than an element reads into the table's next entry. The last entry has no next entry, so the
    kernel moves it with loads of the exact size.
    """
    cdef const IndexTerm* term = &stage.indices.term
    cdef bint is_long = term.extent >= machine.least_widened_table and stage.inner.extent >= machine.least_widened_row
    choose_words(stage, term.stride >= stage.width and is_long)


cdef inline Py_ssize_t index_lead(const Stage* stage, const Machine* machine) noexcept nogil:
    """Return how many bytes ahead a stage prefetches its indices, once its two loops are set."""
    cdef Py_ssize_t lead = machine.bytes_ahead // machine.pick_ahead_divisor
    cdef Py_ssize_t row_bytes = stage.inner.extent * stage.indices.term.width
    if stage.outer.step[INDICES] > row_bytes:  # The rows of indices lie apart, so the prefetch goes whole rows ahead.
        return ceil_div(lead, row_bytes) * stage.outer.step[INDICES]
    return lead


cdef inline bint lead_with_indices(TileShape* shape, const Job* job) noexcept nogil:
    """Reorder a tile's shape so that the first dim along which indices change is innermost.

    Return False if there is no such dim, or if that dim is innermost already.
    """
    cdef int dim = 0
    while dim < shape.ndim and not moves_indices(&job.loops, shape.dims[dim]):
        dim += 1
    if not 0 < dim < shape.ndim:
        return False
    while dim:
        shape.dims[dim], shape.dims[dim - 1] = shape.dims[dim - 1], shape.dims[dim]
        shape.extents[dim], shape.extents[dim - 1] = shape.extents[dim - 1], shape.extents[dim]
        dim -= 1
    return True


cdef inline int row_of_picks(
    const TileShape* shape, const Job* job, const TileLayout* target, const TileLayout* source
) noexcept nogil:
    """Return the tile's dim along which PICK runs, which is the first after the run that each pick moves.

    Return -1 unless the picks lie side by side along that dim in the target.
    """
    cdef Py_ssize_t width = job.width
    cdef int row = 0
    while row < shape.ndim and target.steps[row] == width == source.steps[row]:
        if moves_indices(&job.loops, shape.dims[row]):
            break
        width *= shape.extents[row]
        row += 1
    return row if row == shape.ndim or target.steps[row] == width else -1


cdef inline Py_ssize_t working_set(const Draft* draft) noexcept nogil:
    """Estimate the size of the part of the table among which the picks of neighbouring tiles fall."""
    cdef const Job* job = draft.job
    cdef TileRuns runs = runs_in(draft, SOURCE, NULL)
    cdef Py_ssize_t size = reach_of(job) + runs.size
    cdef Py_ssize_t all_picks = picked_bytes(job)
    cdef int first_loop = draft.tiles.first_loop
    if job.loops.operands == INDICES + 1 and job.terms[0].stride:
        size = min(size, job.terms[0].extent * max(runs.size, <Py_ssize_t>LINE))
    size = <Py_ssize_t>min(<double>size * runs.count, all_picks)
    if first_loop >= 0 and job.loops.dims[first_loop].step[SOURCE] and size > draft.tiles.shape.count * LINE:
        return all_picks  # The next tile turns to another part of the table before this part is used up.
    return size


cdef inline double plan_fetching(Stage* stage, Draft* draft, int next_dim) noexcept nogil:
    """Choose how a PICK stage prefetches, and return the cycles for one row of picks.

    `next_dim` is the job's dim that leads from row to row. This function also corrects the tile's runs in the source,
    which `runs_in` cannot know.
    """
    cdef const Job* job = draft.job
    cdef const Machine* machine = draft.machine
    cdef const Costs* costs = &machine.costs
    cdef Py_ssize_t working_bytes = working_set(draft)
    cdef Py_ssize_t step = 0
    cdef Py_ssize_t count = stage.inner.extent
    cdef double pick = element_cost(machine, stage) + costs.pick
    if next_dim < job.loops.ndim and draft.distances[TARGET] != NEAR:
        step = job.loops.dims[next_dim].step[SOURCE]
    plan_pick_prefetches(stage, job, machine, step, working_bytes, draft.distances[SOURCE])
    if working_bytes > machine.nearest_cache:
        pick += costs.picked_line[<int>distance_of(machine, working_bytes)] * (1 + stage.width / <double>LINE)
    draft.tiles.runs[SOURCE] = TileRuns(1, picked_bytes(job) // draft.tiles.count, True, False)
    if stage.pick.looks_beyond:
        return count * pick
    # Nothing has prefetched the first picks of each row, so they wait for memory.
    return count * pick + min(stage.pick.ahead, count) * costs.picked_line[<int>FAR]


cdef inline void plan_pick_prefetches(
    Stage* stage, const Job* job, const Machine* machine, Py_ssize_t step, Py_ssize_t working_bytes, Distance distance
) noexcept nogil:
    """Set the fields with which a PICK stage prefetches from its table.

    If each row picks from a small table of its own, `step` bytes after that of the row before, then the whole table of
    a later row is prefetched. Otherwise single picks are prefetched, if many of them are likely to miss the caches.
    The picks fall within `working_bytes` bytes, and `distance` says where these are likely to be.
    """
    cdef Py_ssize_t reach = reach_of(job)
    cdef Py_ssize_t count = stage.inner.extent
    cdef Py_ssize_t sparsest = machine.far_sweep_bytes if distance == FAR else machine.cached_sweep_bytes
    cdef bint has_own_table = step and stage.inner.step[SOURCE] == 0 and stage.indices.term.stride > 0
    # A new job's table is seldom in the caches, so the first pick from each of its lines is likely to miss them.
    cdef double line_uses = <double>count_of(&job.loops) * job.width / min(stage.width, <Py_ssize_t>LINE)
    cdef bint has_little_reuse = line_uses * LINE <= machine.fresh_reuse * working_bytes
    stage.pick.ahead = 0
    stage.pick.next_table = 0
    stage.pick.sweep = 0
    if has_own_table and stage.move.word and machine.fetch_bytes <= reach <= sparsest * count:
        stage.pick.next_table = step * ceil_div(machine.bytes_ahead // machine.pick_ahead_divisor, reach)
        stage.pick.sweep = ceil_div(reach, count)
    elif working_bytes >= machine.far_table_bytes or has_little_reuse and working_bytes > machine.nearest_cache:
        stage.pick.ahead = max(min(machine.picks_ahead, machine.bytes_ahead // stage.width), 1)


cdef inline bint prefetches_picks(const Plan* plan) noexcept nogil:
    """Return whether a plan has a PICK stage that prefetches from its table."""
    if plan.strategy.kernel != PICK:
        return False
    for number in range(plan.stage_count):
        if plan.stages[number].kernel == PICK:
            return plan.stages[number].pick.ahead or plan.stages[number].pick.sweep
    return False


cdef inline Py_ssize_t reach_of(const Job* job) noexcept nogil:
    """Return the size in bytes of the range that a job's indices can lead to."""
    cdef Py_ssize_t reach = 0
    for number in range(job.loops.operands - INDICES):
        reach += job.terms[number].extent * magnitude(job.terms[number].stride)
    return reach


cdef inline Py_ssize_t picked_bytes(const Job* job) noexcept nogil:
    """Return the bytes that a gather brings into the caches from its table. Each pick takes at least a line."""
    cdef bint folds = has_run(&job.loops, job.width)
    cdef Py_ssize_t picks = 1
    cdef Py_ssize_t size = job.width * (job.loops.dims[0].extent if folds else 1)
    cdef Span span = span_of(&job.loops, SOURCE, job.width)
    for dim in range(1 if folds else 0, job.loops.ndim):
        picks *= job.loops.dims[dim].extent
    return min(span.high - span.low + reach_of(job), picks * max(size, <Py_ssize_t>LINE))


cdef inline Py_ssize_t gather_footprint(const Job* job) noexcept nogil:
    """Return the bytes that a gather brings into the caches: its target, its picks and its indices."""
    cdef Py_ssize_t size = count_of(&job.loops) * job.target_width + picked_bytes(job)
    for number in range(job.loops.operands - INDICES):
        size += distinct_count(&job.loops, INDICES + number) * job.terms[number].width
    return size


cdef inline bint read_indices(
    TileLayout* layout, Draft* draft, const TileShape* shape, int row, int operand, IndexTerm* term, int place
) noexcept nogil:
    """Set `layout` to where a kernel finds a tile's indices. Return False if they do not fit a buffer.

    Kernels need indices side by side along `row`, in a dtype that they can read. Otherwise, stages are
    added that copy or convert the indices into the buffer `place`, and `term` is changed to describe the new dtype.
    """
    cdef bint is_native = is_read_in_place(term)
    cdef TileLayout in_array, unconverted
    cdef Recipe recipe
    layout_in(&in_array, shape, draft.job, operand, term.width)
    unconverted = in_array
    if row < shape.ndim and in_array.steps[row] != term.width or not is_native and shape.ndim > 1:
        if not lay_out_in_order(&unconverted, shape, place if is_native else BUFFER, term.width):
            return False
        add_cheapest_stage(draft, shape, &unconverted, &in_array)
    layout[0] = unconverted
    if is_native:
        return True
    # ROUND saturates, so that a huge uint64 stays out of range and does not wrap around to a valid negative index.
    recipe.rule = ROUND if term.width == 8 else CAST
    recipe.scale_width = 0
    recipe.source = integer_format(term.width, term.is_signed, term.is_swapped)
    term.width = 4 if term.width < 4 else 8
    term.is_signed = True
    term.is_swapped = False
    recipe.target = integer_format(term.width, True, False)
    if not lay_out_in_order(layout, shape, place, term.width):
        return False
    add_conversion(draft, shape, layout, &unconverted, &recipe)
    return True


cdef inline bint resolve_indices(
    TileLayout* offsets, TileLayout* source, Draft* draft, const TileShape* shape, int row, IndexTerm* total
) noexcept nogil:
    """Add the stages that sum a gather's lookups into one buffer of offsets. Return False if a buffer is too small.

    The offsets count bytes from the lowest address that the indices can lead to, which becomes the start of `source`.
    `total` receives the term with which PICK reads the offsets as if they were indices.
    """
    cdef const Job* job = draft.job
    cdef Span reach = Span(0, 1)
    cdef TileLayout indices
    cdef IndexTerm term
    for number in range(job.loops.operands - INDICES):
        widen(&reach, (job.terms[number].extent - 1) * job.terms[number].stride)
    if not lay_out_in_order(offsets, shape, KEPT, 8):
        return False
    for number in range(job.loops.operands - INDICES):
        term = job.terms[number]
        if not read_indices(&indices, draft, shape, row, INDICES + number, &term, BUFFER + 1):
            return False
        stage = add_index_stage(draft, shape, offsets, &indices, RESOLVE, term)
        stage.indices.base = -1 if number else -reach.low  # The first stage sets the offsets, and the others add.
    source.start = reach.low
    total[0] = IndexTerm(reach.high - reach.low, 1, 8, RAISE, True, False)
    return True
