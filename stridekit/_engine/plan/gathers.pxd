# The strategies of a gather. Either a kernel picks by a row of indices, or the indices only displace the tiles of a
# copy, which suits large slices.

from stridekit._engine.plan.copies cimport add_ending, offer_stages, plan_copy, start_trying
from stridekit._engine.plan.drafts cimport (
    TILINGS, TileShape, Draft, TileLayout, TileRuns, add_operand, add_rows, add_stage, block_between, normalize_block,
)
from stridekit._engine.plan.formats cimport integer_format
from stridekit._engine.plan.layouts cimport lay_out_in_order, layout_in
from stridekit._engine.plan.loops cimport (
    INDICES, SOURCE, TARGET, TileLoops, Loops, Span, ceil_div, count_of, distinct_count, fold_run, has_run, magnitude,
    span_of, take_dim, widen,
)
from stridekit._engine.plan.machine cimport FAR, LANE, LINE, NEAR, Costs, Machine, distance_of
from stridekit._engine.plan.moves cimport choose_words, element_cost
from stridekit._engine.plan.plans cimport (
    BETWEEN, BUFFER, CHECK_INDICES, COLUMNS, FIRST, KEPT, MAX_LISTED, NEVER, PICK, PLANAR, RAISE, RESOLVE, ROWS,
    UNBUFFERED, Buffering, Converting, Job, Kernel, Plan, Stage, Strategy, IndexTerm, Tiling, is_read_in_place,
    moves_indices,
)
from stridekit._engine.plan.stages cimport add_cheapest_stage, add_conversion
from stridekit._engine.plan.steps cimport CAST, ROUND, Recipe
from stridekit._engine.plan.tiles cimport forget_tiles, leading_operand, memory_cost, runs_in


cdef inline void plan_gather(Draft* draft) noexcept nogil:
    cdef const Loops* loops = &draft.job.loops
    cdef unsigned long long indexed = 0
    cdef Py_ssize_t slice_bytes = draft.job.width
    for dim in range(loops.ndim):
        if moves_indices(loops, dim):
            indexed |= 1ULL << dim
        else:
            slice_bytes *= loops.dims[dim].extent
    cdef bint picks = loops.operands > INDICES, copies = slice_bytes >= LINE or not picks
    if draft.search.is_decided:
        picks, copies = draft.search.best.strategy.kernel == PICK, draft.search.best.strategy.kernel != PICK
    if picks:
        draft.plan.lookups = 0
        forget_tiles(draft, 0)
        for after in range(PLANAR + 1):
            for converting in range(BETWEEN + 1 if after else 1):
                try_tilings(draft, Strategy(ROWS, UNBUFFERED, <Buffering>after, <Converting>converting, PICK))
    if copies:
        draft.plan.lookups = loops.operands - INDICES
        forget_tiles(draft, indexed)
        plan_copy(draft)


cdef inline int repeated_indices(const Job* job) noexcept nogil:
    """The one dim along which a lone lookup moves, if it is short, innermost and used by many rows; else -1."""
    cdef const Loops* loops = &job.loops
    cdef int row = has_run(loops, job.width)
    for dim in range(loops.ndim):
        if (dim == row) != moves_indices(loops, dim):
            return -1
    if row + 1 >= loops.ndim or loops.dims[row].extent > MAX_LISTED:
        return -1
    return row if count_of(loops) >= LINE * loops.dims[row].extent * (loops.dims[0].extent if row else 1) else -1


cdef inline void plan_check(Draft* draft) noexcept nogil:
    """Of the indices alone, which are all three operands."""
    try_tilings(draft, Strategy(ROWS, UNBUFFERED, UNBUFFERED, NEVER, CHECK_INDICES))


cdef inline void try_tilings(Draft* draft, Strategy candidate) noexcept nogil:
    for tiling in range(TILINGS):
        candidate.tiling = <Tiling>tiling
        if not (leading_operand(candidate.tiling) == TARGET or candidate.tiling == COLUMNS) or candidate.converting == FIRST:
            continue
        if start_trying(draft, candidate):
            if add_picks(draft, candidate) if candidate.kernel == PICK else add_check(draft):
                offer_stages(draft, candidate)


cdef inline bint add_check(Draft* draft) noexcept nogil:
    cdef IndexTerm term = draft.job.terms[0]
    cdef TileLayout indices
    if not read_indices(&indices, draft, &draft.tiles.box, 0, INDICES, &term, KEPT):
        return False
    add_index_stage(draft, &draft.tiles.box, &indices, &indices, CHECK_INDICES, term)
    return True


cdef inline Stage* add_index_stage(
    Draft* draft, const TileShape* box, const TileLayout* target, const TileLayout* indices, Kernel kernel, IndexTerm term
) noexcept nogil:
    cdef Stage* stage = add_stage(draft, target, indices)
    cdef TileLoops block
    block_between(stage, &block, box, target, indices)
    normalize_block(&block)
    stage.kernel, stage.indices.term, stage.is_kept, stage.inner = kernel, term, False, take_dim(&block, 0)
    stage.indices.bytes_ahead = draft.machine.bytes_ahead // 2
    stage.cost = add_rows(draft, stage, &block, stage.inner.extent * draft.machine.costs.pick)
    return stage


cdef inline bint add_picks(Draft* draft, Strategy candidate) noexcept nogil:
    """Returns whether that is legal."""
    cdef const Job* job = draft.job
    cdef TileShape box = draft.tiles.box
    cdef TileLayout after, source, indices
    cdef IndexTerm term = job.terms[0]
    cdef TileLoops block
    if candidate.after == PLANAR and not lead_with_indices(&box, job):
        return False
    layout_in(&after, &box, job, TARGET, job.target_width)
    layout_in(&source, &box, job, SOURCE, job.width)
    if candidate.after and not lay_out_in_order(&after, &box, BUFFER, job.width):
        return False
    cdef int row = row_of_picks(&box, job, &after, &source)
    if row < 0:
        return False
    cdef TileShape picks = box  # One index for each pick along a row, and none twice along another dim.
    for dim in range(box.ndim):
        if dim != row and not moves_indices(&job.loops, box.dims[dim]):
            picks.extents[dim] = 1
    if job.loops.operands == INDICES + 1:
        if not read_indices(&indices, draft, &picks, row, INDICES, &term, KEPT):
            return False
    elif not resolve_indices(&indices, &source, draft, &picks, row, &term):
        return False

    cdef Stage* stage = add_stage(draft, &after, &source)
    block_between(stage, &block, &box, &after, &source)
    add_operand(stage, &block, &box, &indices)
    normalize_block(&block)
    stage.kernel, stage.indices.term, stage.width = PICK, term, fold_run(&block, job.width)
    stage.inner = take_dim(&block, 0)
    # Only the table's last entry, which the kernel then moves with care, has none after it to read into.
    choose_words(stage, term.stride >= stage.width and term.extent >= LINE and stage.inner.extent >= 4)
    stage.pick.looks_beyond = indices.place == INDICES and not block.ndim and box.ndim == row + 1
    stage.pick.looks_beyond = stage.pick.looks_beyond and box.dims[row] == draft.tiles.first_loop
    cost = plan_fetching(stage, draft, box.dims[row] + 1 if row < box.ndim else job.loops.ndim)
    stage.cost = add_rows(draft, stage, &block, cost)
    stage.indices.bytes_ahead, size = draft.machine.bytes_ahead // 4, stage.inner.extent * term.width
    if stage.outer.step[INDICES] > size:
        stage.indices.bytes_ahead = ceil_div(stage.indices.bytes_ahead, size) * stage.outer.step[INDICES]
    if distinct_count(&job.loops, INDICES) * term.width > draft.machine.nearest_cache:
        stage.cost += memory_cost(&draft.machine.costs, runs_in(draft, INDICES, NULL), SOURCE, draft.distances[TARGET])
    return not candidate.after or add_ending(draft, &box, &after, candidate.converting)


cdef inline bint lead_with_indices(TileShape* box, const Job* job) noexcept nogil:
    """Make the first dim along which an index moves the innermost. Returns False if that changes nothing."""
    cdef int dim = 0
    while dim < box.ndim and not moves_indices(&job.loops, box.dims[dim]):
        dim += 1
    if not 0 < dim < box.ndim:
        return False
    while dim:
        box.dims[dim], box.dims[dim - 1] = box.dims[dim - 1], box.dims[dim]
        box.extents[dim], box.extents[dim - 1] = box.extents[dim - 1], box.extents[dim]
        dim -= 1
    return True


cdef inline int row_of_picks(const TileShape* box, const Job* job, const TileLayout* target, const TileLayout* source) noexcept nogil:
    """The first dim past the run that each pick moves; -1 unless the picks adjoin along it in the target."""
    cdef Py_ssize_t width = job.width
    cdef int row = 0
    while row < box.ndim and target.steps[row] == width == source.steps[row]:
        if moves_indices(&job.loops, box.dims[row]):
            break
        width, row = width * box.extents[row], row + 1
    return row if row == box.ndim or target.steps[row] == width else -1


cdef inline Py_ssize_t working_set(const Draft* draft) noexcept nogil:
    """The bytes of the table among which picks fall for a while."""
    cdef const Job* job = draft.job
    cdef TileRuns runs = runs_in(draft, SOURCE, NULL)
    cdef Py_ssize_t size = reach_of(job) + runs.size, picked = picked_bytes(job)
    cdef int first_loop = draft.tiles.first_loop
    if job.loops.operands == INDICES + 1 and job.terms[0].stride:
        size = min(size, job.terms[0].extent * max(runs.size, <Py_ssize_t>LINE))
    size = <Py_ssize_t>min(<double>size * runs.count, picked)
    if first_loop >= 0 and job.loops.dims[first_loop].step[SOURCE] and size > draft.tiles.box.count * LINE:
        return picked  # The next tile moves on before this one's share is used up.
    return size


cdef inline double plan_fetching(Stage* stage, Draft* draft, int next_dim) noexcept nogil:
    """From a large table each pick is prefetched. Where each row has a small one of its own, a later row's is.

    Returns the cost of a row.
    """
    cdef const Job* job = draft.job
    cdef const Machine* machine = draft.machine
    cdef const Costs* costs = &machine.costs
    cdef Py_ssize_t reach = reach_of(job), among = working_set(draft), step = 0, count = stage.inner.extent
    cdef double pick = element_cost(machine, stage) + costs.pick
    stage.pick.ahead = stage.pick.next_table = stage.pick.sweep = 0
    if next_dim < job.loops.ndim and stage.inner.step[SOURCE] == 0 and stage.indices.term.stride > 0:
        step = job.loops.dims[next_dim].step[SOURCE] if draft.distances[TARGET] != NEAR else 0
    cdef Py_ssize_t sparsest = 2 * LINE if draft.distances[SOURCE] == FAR else LANE
    if step and stage.move.word and machine.fetch_bytes <= reach <= sparsest * count:
        stage.pick.next_table, stage.pick.sweep = step * ceil_div(machine.bytes_ahead // 4, reach), ceil_div(reach, count)
    elif among >= machine.far_table_bytes:
        stage.pick.ahead = max(min(machine.picks_ahead, machine.bytes_ahead // stage.width), 1)
    if among > machine.nearest_cache:
        pick += costs.picked_line[<int>distance_of(machine, among)] * (1 + stage.width / <double>LINE)
    draft.tiles.runs[SOURCE] = TileRuns(1, picked_bytes(job) // draft.tiles.count, True, False)
    return count * pick + (0 if stage.pick.looks_beyond else min(stage.pick.ahead, count) * costs.picked_line[<int>FAR])


cdef inline bint prefetches_picks(const Plan* plan) noexcept nogil:
    for number in range(plan.stage_count if plan.strategy.kernel == PICK else 0):
        if plan.stages[number].kernel == PICK:
            return plan.stages[number].pick.ahead or plan.stages[number].pick.sweep
    return False


cdef inline Py_ssize_t reach_of(const Job* job) noexcept nogil:
    """How far apart the indices can lead."""
    cdef Py_ssize_t reach = 0
    for number in range(job.loops.operands - INDICES):
        reach += job.terms[number].extent * magnitude(job.terms[number].stride)
    return reach


cdef inline Py_ssize_t picked_bytes(const Job* job) noexcept nogil:
    """What a gather brings into the caches from its table, where each pick takes a line at least."""
    cdef bint folds = has_run(&job.loops, job.width)
    cdef Py_ssize_t picks = 1, size = job.width * (job.loops.dims[0].extent if folds else 1)
    cdef Span span = span_of(&job.loops, SOURCE, job.width)
    for dim in range(<int>folds, job.loops.ndim):
        picks *= job.loops.dims[dim].extent
    return min(span.high - span.low + reach_of(job), picks * max(size, <Py_ssize_t>LINE))


cdef inline Py_ssize_t gather_footprint(const Job* job) noexcept nogil:
    cdef Py_ssize_t size = count_of(&job.loops) * job.target_width + picked_bytes(job)
    for number in range(job.loops.operands - INDICES):
        size += distinct_count(&job.loops, INDICES + number) * job.terms[number].width
    return size


cdef inline bint read_indices(
    TileLayout* layout, Draft* draft, const TileShape* box, int row, int operand, IndexTerm* term, int place
) noexcept nogil:
    """Find them side by side along `row`, in a dtype that kernels read; in the buffer `place` if need be."""
    cdef bint is_native = is_read_in_place(term)
    cdef TileLayout own, raw
    cdef Recipe recipe
    layout_in(&own, box, draft.job, operand, term.width)
    raw = own
    if row < box.ndim and own.steps[row] != term.width or not is_native and box.ndim > 1:
        if not lay_out_in_order(&raw, box, place if is_native else BUFFER, term.width):
            return False
        add_cheapest_stage(draft, box, &raw, &own)
    layout[0] = raw
    if is_native:
        return True
    recipe.rule, recipe.scale_width = ROUND if term.width == 8 else CAST, 0  # The largest uint64 must not turn into -1.
    recipe.source = integer_format(term.width, term.is_signed, term.is_swapped)
    term.width, term.is_signed, term.is_swapped = 4 if term.width < 4 else 8, True, False
    recipe.target = integer_format(term.width, True, False)
    if not lay_out_in_order(layout, box, place, term.width):
        return False
    add_conversion(draft, box, layout, &raw, &recipe)
    return True


cdef inline bint resolve_indices(
    TileLayout* offsets, TileLayout* source, Draft* draft, const TileShape* box, int row, IndexTerm* total
) noexcept nogil:
    """Add up several lookups to one, whose indices count bytes from the lowest that they can lead to."""
    cdef const Job* job = draft.job
    cdef Span reach = Span(0, 1)
    cdef TileLayout indices
    cdef IndexTerm term
    for number in range(job.loops.operands - INDICES):
        widen(&reach, (job.terms[number].extent - 1) * job.terms[number].stride)
    if not lay_out_in_order(offsets, box, KEPT, 8):
        return False
    for number in range(job.loops.operands - INDICES):
        term = job.terms[number]
        if not read_indices(&indices, draft, box, row, INDICES + number, &term, BUFFER + 1):
            return False
        add_index_stage(draft, box, offsets, &indices, RESOLVE, term).indices.base = -1 if number else -reach.low
    source.start, total[0] = reach.low, IndexTerm(reach.high - reach.low, 1, 8, RAISE, True, False)
    return True
