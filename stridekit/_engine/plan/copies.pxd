# The planner of copies. It tries every tiling with every scheme of buffers and every main kernel.
#
#     source --> [buffer before] -- main kernel --> [buffer after] --> [converted buffer] --> target
#            ^                                                     ^                      ^
#            FIRST                                                 BETWEEN                LAST
#
# Each arrow is a stage, and each buffer is optional. Each ^ marks the stage that converts for that `Converting`.
# A "buffer scheme" is one choice of the buffer before, the buffer after and the stage that converts.

from stridekit._engine.plan.drafts cimport (
    ILLEGAL, Draft, TileLayout, TileShape, add_stage, is_worth_trying, loops_between, normalize_tile_loops, offer,
)
from stridekit._engine.plan.layouts cimport lay_out_alike, lay_out_buffer, layout_in, other_buffer
from stridekit._engine.plan.loops cimport SOURCE, TARGET, TileLoops, has_run
from stridekit._engine.plan.plans cimport (
    ALIKE, BETWEEN, BUFFER, CONVERT, FIRST, LAST, MOVE, NEVER, PACKED, STREAM, TINY, UNBUFFERED, Buffering, Converting,
    Job, Kernel, Stage, Strategy, Tiling,
)
from stridekit._engine.plan.prefetches cimport plan_prefetching
from stridekit._engine.plan.stages cimport add_cheapest_stage, add_conversion, plan_stage
from stridekit._engine.plan.tiles cimport choose_tiles, finish_plan, plan_cost


cdef enum:
    BUFFERINGS = PACKED + 1
    CONVERTINGS = BETWEEN + 1
    BUFFER_SCHEMES = BUFFERINGS * BUFFERINGS * CONVERTINGS


cdef inline void plan_copy(Draft* draft) noexcept nogil:
    """Try the candidates for a copy. The simplest come first, because a short job's search ends early."""
    cdef Strategy candidate
    if draft.search.is_decided:
        try_copy(draft, draft.search.best.strategy)
        return
    for tiling in range(TINY):
        candidate.tiling = <Tiling>tiling
        for number in range(BUFFER_SCHEMES):
            if find_buffer_scheme(&candidate, number):
                try_copy(draft, candidate)
            if draft.search.is_cut_short:
                return
    # One of these last resorts is always legal: the first for a plain copy, and the second for a conversion.
    try_copy(draft, Strategy(TINY, UNBUFFERED, UNBUFFERED, NEVER, MOVE))
    try_copy(draft, Strategy(TINY, UNBUFFERED, ALIKE, BETWEEN, MOVE))


cdef inline bint find_buffer_scheme(Strategy* candidate, int number) noexcept nogil:
    """Give a candidate the buffer scheme with this number. Return False if that scheme is never used."""
    candidate.converting = <Converting>(number % CONVERTINGS)
    candidate.after = <Buffering>(number // CONVERTINGS % BUFFERINGS)
    candidate.before = <Buffering>(number // CONVERTINGS // BUFFERINGS)
    if candidate.before > ALIKE and candidate.after > ALIKE:
        return False
    if candidate.converting == FIRST:
        return candidate.before != UNBUFFERED or candidate.after == UNBUFFERED
    return candidate.converting == NEVER or candidate.after != UNBUFFERED


cdef inline bint start_trying(Draft* draft, Strategy candidate) noexcept nogil:
    """Choose a candidate's tiles and empty the plan for it. Return False if the candidate is to be skipped."""
    if draft.job.converts != (candidate.converting != NEVER):
        return False
    if not (is_worth_trying(draft, candidate) and choose_tiles(draft, candidate.tiling)):
        return False
    draft.plan.stage_count = draft.plan.table_size = 0
    draft.search.candidates += 1
    return True


cdef inline void try_copy(Draft* draft, Strategy candidate) noexcept nogil:
    """Add the stages that come before a candidate's main kernel, and then offer it with each main kernel."""
    cdef const Job* job = draft.job
    cdef TileLayout target, source, before
    if not job.converts and (candidate.before or candidate.after) and job.loops.ndim == has_run(&job.loops, job.width):
        return  # A copy of one contiguous run gains nothing from a buffer.
    if not start_trying(draft, candidate):
        return
    cdef const TileShape* shape = &draft.tiles.shape
    cdef Py_ssize_t width = job.target_width if candidate.converting == FIRST else job.width
    layout_in(&target, shape, draft.job, TARGET, job.target_width)
    layout_in(&source, shape, draft.job, SOURCE, job.width)
    if candidate.converting == FIRST and candidate.before == UNBUFFERED:
        add_conversion(draft, shape, &target, &source, &job.recipe)
        candidate.kernel = CONVERT
        offer_stages(draft, candidate)
    elif candidate.before == UNBUFFERED:
        offer_kernels(draft, &source, candidate)
    elif lay_out_buffer(&before, draft, candidate.before, &source, &target, BUFFER, width):
        if candidate.converting == FIRST:
            add_conversion(draft, shape, &before, &source, &job.recipe)
        else:
            add_cheapest_stage(draft, shape, &before, &source)
        offer_kernels(draft, &before, candidate)


cdef inline void offer_kernels(Draft* draft, const TileLayout* source, Strategy candidate) noexcept nogil:
    """Add the main stage, which reads `source`, and the stages after it. Offer them with each legal kernel."""
    cdef const TileShape* shape = &draft.tiles.shape
    cdef TileLayout target, after
    cdef TileLoops loops
    layout_in(&target, shape, draft.job, TARGET, draft.job.target_width)
    after = target
    if candidate.after:
        place = other_buffer(source.place)
        if not lay_out_buffer(&after, draft, candidate.after, &target, source, place, source.width):
            return
    cdef Stage* main = add_stage(draft, &after, source)
    if candidate.after and not add_ending(draft, shape, &after, candidate.converting):
        return
    cdef Py_ssize_t table_size = draft.plan.table_size
    loops_between(main, &loops, shape, &after, source)
    normalize_tile_loops(&loops)
    for kernel in range(STREAM + 1):
        candidate.kernel = <Kernel>kernel
        if not draft.search.is_decided or candidate.kernel == draft.search.best.strategy.kernel:
            draft.plan.table_size = table_size
            if plan_stage(draft, main, &loops, source.width, candidate.kernel) != ILLEGAL:
                offer_stages(draft, candidate)


cdef inline bint add_ending(
    Draft* draft, const TileShape* shape, const TileLayout* buffer, Converting converting
) noexcept nogil:
    """Add the stages that take a tile from a buffer to the target. Return False if the tile outgrows a buffer."""
    cdef const Job* job = draft.job
    cdef TileLayout target, converted
    layout_in(&target, shape, draft.job, TARGET, job.target_width)
    if converting == LAST:
        add_conversion(draft, shape, &target, buffer, &job.recipe)
        return True
    if converting == BETWEEN:
        if not lay_out_alike(&converted, draft.machine, shape, buffer, other_buffer(buffer.place), job.target_width):
            return False
        add_conversion(draft, shape, &converted, buffer, &job.recipe)
        buffer = &converted
    add_cheapest_stage(draft, shape, &target, buffer)
    return True


cdef inline void offer_stages(Draft* draft, Strategy strategy) noexcept nogil:
    """Offer the plan's present stages to the search. If the plan is being built, finish it instead."""
    if draft.builds:
        finish_plan(draft)
        plan_prefetching(draft)
    else:
        offer(&draft.search, strategy, plan_cost(draft))
