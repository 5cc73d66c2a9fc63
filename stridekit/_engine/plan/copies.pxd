# The strategies of a copy: a tiling, a candidate through buffers, and a main kernel.

from stridekit._engine.plan.drafts cimport (
    ILLEGAL, TileShape, Draft, TileLayout, add_stage, block_between, is_worth_trying, normalize_block, offer,
)
from stridekit._engine.plan.layouts cimport lay_out_alike, lay_out_buffer, layout_in, other_buffer
from stridekit._engine.plan.loops cimport SOURCE, TARGET, TileLoops, has_run
from stridekit._engine.plan.plans cimport (
    ALIKE, BETWEEN, BUFFER, CONVERT, FIRST, LAST, MOVE, NEVER, STREAM, TINY, UNBUFFERED, Buffering, Converting, Job,
    Kernel, Stage, Strategy, Tiling,
)
from stridekit._engine.plan.stages cimport add_cheapest_stage, add_conversion, plan_stage
from stridekit._engine.plan.tiles cimport choose_tiles, finish_plan, plan_cost


cdef enum:
    BUFFER_SCHEMES = 4 * 4 * 4


cdef inline void plan_copy(Draft* draft) noexcept nogil:
    """The simplest candidates come first, since a short job does not get to see them all."""
    cdef Strategy candidate
    if draft.search.is_decided:
        try_copy(draft, draft.search.best.strategy)
        return
    for number in range(BUFFER_SCHEMES):
        for tiling in range(TINY if find_buffer_scheme(&candidate, number) else 0):
            candidate.tiling = <Tiling>tiling
            try_copy(draft, candidate)
        if draft.search.is_cut_short:
            return
    try_copy(draft, Strategy(TINY, UNBUFFERED, UNBUFFERED, NEVER, MOVE))
    try_copy(draft, Strategy(TINY, UNBUFFERED, ALIKE, BETWEEN, MOVE))


cdef inline bint find_buffer_scheme(Strategy* candidate, int number) noexcept nogil:
    """Returns False for a number that stands for none."""
    candidate.converting, candidate.after = <Converting>(number % 4), <Buffering>(number // 4 % 4)
    candidate.before = <Buffering>(number // 16)
    if candidate.before > ALIKE and candidate.after > ALIKE:
        return False
    if candidate.converting == FIRST:
        return candidate.before != UNBUFFERED or candidate.after == UNBUFFERED
    return candidate.converting == NEVER or candidate.after != UNBUFFERED


cdef inline bint start_trying(Draft* draft, Strategy candidate) noexcept nogil:
    """Returns False for a candidate that is to be passed over."""
    if draft.job.converts != (candidate.converting != NEVER):
        return False
    if not (is_worth_trying(draft, candidate) and choose_tiles(draft, candidate.tiling)):
        return False
    draft.plan.stage_count = draft.plan.table_size = 0
    draft.search.candidates += 1
    return True


cdef inline void try_copy(Draft* draft, Strategy candidate) noexcept nogil:
    cdef const Job* job = draft.job
    cdef TileLayout target, source, before
    if not job.converts and (candidate.before or candidate.after) and job.loops.ndim == has_run(&job.loops, job.width):
        return  # One run gains nothing from a buffer.
    if not start_trying(draft, candidate):
        return
    cdef const TileShape* box = &draft.tiles.box
    cdef Py_ssize_t width = job.target_width if candidate.converting == FIRST else job.width
    layout_in(&target, box, draft.job, TARGET, job.target_width)
    layout_in(&source, box, draft.job, SOURCE, job.width)
    if candidate.converting == FIRST and candidate.before == UNBUFFERED:
        add_conversion(draft, box, &target, &source, &job.recipe)
        candidate.kernel = CONVERT
        offer_stages(draft, candidate)
    elif candidate.before == UNBUFFERED:
        offer_kernels(draft, &source, candidate)
    elif lay_out_buffer(&before, draft, candidate.before, &source, &target, BUFFER, width):
        if candidate.converting == FIRST:
            add_conversion(draft, box, &before, &source, &job.recipe)
        else:
            add_cheapest_stage(draft, box, &before, &source)
        offer_kernels(draft, &before, candidate)


cdef inline void offer_kernels(Draft* draft, const TileLayout* source, Strategy candidate) noexcept nogil:
    """Add the main stage and those after it, and offer them with each kernel."""
    cdef const TileShape* box = &draft.tiles.box
    cdef TileLayout target, after
    cdef TileLoops block
    layout_in(&target, box, draft.job, TARGET, draft.job.target_width)
    after = target
    if candidate.after:
        if not lay_out_buffer(&after, draft, candidate.after, &target, source, other_buffer(source.place), source.width):
            return
    cdef Stage* main = add_stage(draft, &after, source)
    if candidate.after and not add_ending(draft, box, &after, candidate.converting):
        return
    cdef Py_ssize_t table_size = draft.plan.table_size
    block_between(main, &block, box, &after, source)
    normalize_block(&block)
    for kernel in range(STREAM + 1):
        candidate.kernel = <Kernel>kernel
        if not draft.search.is_decided or candidate.kernel == draft.search.best.strategy.kernel:
            draft.plan.table_size = table_size
            if plan_stage(draft, main, &block, source.width, candidate.kernel) != ILLEGAL:
                offer_stages(draft, candidate)


cdef inline bint add_ending(Draft* draft, const TileShape* box, const TileLayout* buffer, Converting converting) noexcept nogil:
    """The stages from a buffer to the target. Returns whether they fit."""
    cdef const Job* job = draft.job
    cdef TileLayout target, converted
    layout_in(&target, box, draft.job, TARGET, job.target_width)
    if converting == LAST:
        add_conversion(draft, box, &target, buffer, &job.recipe)
        return True
    if converting == BETWEEN:
        if not lay_out_alike(&converted, box, buffer, other_buffer(buffer.place), job.target_width):
            return False
        add_conversion(draft, box, &converted, buffer, &job.recipe)
        buffer = &converted
    add_cheapest_stage(draft, box, &target, buffer)
    return True


cdef inline void offer_stages(Draft* draft, Strategy strategy) noexcept nogil:
    if draft.builds:
        finish_plan(draft)
    else:
        offer(&draft.search, strategy, plan_cost(draft))
