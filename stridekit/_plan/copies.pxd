# The strategies of a copy: a tiling, a route through buffers, and a main kernel.

from stridekit._plan.drafts cimport (
    ILLEGAL, Box, Draft, Layout, add_stage, block_between, is_worth_trying, normalize_block, offer,
)
from stridekit._plan.layouts cimport lay_out_alike, lay_out_buffer, layout_in, other_buffer
from stridekit._plan.loops cimport SOURCE, TARGET, Block, has_run
from stridekit._plan.plans cimport (
    ALIKE, BETWEEN, BUFFER, CONVERT, FIRST, LAST, MOVE, NEVER, STREAM, TINY, UNBUFFERED, Buffering, Converting, Job,
    Kernel, Stage, Strategy, Tiling,
)
from stridekit._plan.stages cimport add_cheapest_stage, add_conversion, plan_stage
from stridekit._plan.tiles cimport choose_tiles, finish_plan, plan_cost


cdef enum:
    ROUTES = 4 * 4 * 4


cdef inline void plan_copy(Draft* draft) noexcept nogil:
    """The simplest routes come first, since a short job does not get to see them all."""
    cdef Strategy route
    if draft.search.is_decided:
        try_copy(draft, draft.search.best.strategy)
        return
    for number in range(ROUTES):
        for tiling in range(TINY if find_route(&route, number) else 0):
            route.tiling = <Tiling>tiling
            try_copy(draft, route)
        if draft.search.is_cut_short:
            return
    try_copy(draft, Strategy(TINY, UNBUFFERED, UNBUFFERED, NEVER, MOVE))
    try_copy(draft, Strategy(TINY, UNBUFFERED, ALIKE, BETWEEN, MOVE))


cdef inline bint find_route(Strategy* route, int number) noexcept nogil:
    """Returns False for a number that stands for none."""
    route.converting, route.after = <Converting>(number % 4), <Buffering>(number // 4 % 4)
    route.before = <Buffering>(number // 16)
    if route.before > ALIKE and route.after > ALIKE:
        return False
    if route.converting == FIRST:
        return route.before != UNBUFFERED or route.after == UNBUFFERED
    return route.converting == NEVER or route.after != UNBUFFERED


cdef inline bint start_trying(Draft* draft, Strategy route) noexcept nogil:
    """Returns False for a route that is to be passed over."""
    if draft.job.converts != (route.converting != NEVER):
        return False
    if not (is_worth_trying(draft, route) and choose_tiles(draft, route.tiling)):
        return False
    draft.plan.stage_count = draft.plan.table_size = 0
    draft.search.routes += 1
    return True


cdef inline void try_copy(Draft* draft, Strategy route) noexcept nogil:
    cdef const Job* job = draft.job
    cdef Layout target, source, before
    if not job.converts and (route.before or route.after) and job.loops.ndim == has_run(&job.loops, job.width):
        return  # One run gains nothing from a buffer.
    if not start_trying(draft, route):
        return
    cdef const Box* box = &draft.tiles.box
    cdef Py_ssize_t width = job.target_width if route.converting == FIRST else job.width
    layout_in(&target, box, draft.job, TARGET, job.target_width)
    layout_in(&source, box, draft.job, SOURCE, job.width)
    if route.converting == FIRST and route.before == UNBUFFERED:
        add_conversion(draft, box, &target, &source, &job.recipe)
        route.kernel = CONVERT
        offer_stages(draft, route)
    elif route.before == UNBUFFERED:
        offer_kernels(draft, &source, route)
    elif lay_out_buffer(&before, draft, route.before, &source, &target, BUFFER, width):
        if route.converting == FIRST:
            add_conversion(draft, box, &before, &source, &job.recipe)
        else:
            add_cheapest_stage(draft, box, &before, &source)
        offer_kernels(draft, &before, route)


cdef inline void offer_kernels(Draft* draft, const Layout* source, Strategy route) noexcept nogil:
    """Add the main stage and those after it, and offer them with each kernel."""
    cdef const Box* box = &draft.tiles.box
    cdef Layout target, after
    cdef Block block
    layout_in(&target, box, draft.job, TARGET, draft.job.target_width)
    after = target
    if route.after:
        if not lay_out_buffer(&after, draft, route.after, &target, source, other_buffer(source.place), source.width):
            return
    cdef Stage* main = add_stage(draft, &after, source)
    if route.after and not add_ending(draft, box, &after, route.converting):
        return
    cdef Py_ssize_t table_size = draft.plan.table_size
    block_between(main, &block, box, &after, source)
    normalize_block(&block)
    for kernel in range(STREAM + 1):
        route.kernel = <Kernel>kernel
        if not draft.search.is_decided or route.kernel == draft.search.best.strategy.kernel:
            draft.plan.table_size = table_size
            if plan_stage(draft, main, &block, source.width, route.kernel) != ILLEGAL:
                offer_stages(draft, route)


cdef inline bint add_ending(Draft* draft, const Box* box, const Layout* buffer, Converting converting) noexcept nogil:
    """The stages from a buffer to the target. Returns whether they fit."""
    cdef const Job* job = draft.job
    cdef Layout target, converted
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
