# The router of copies, with or without a conversion. The first matching row of this table applies.
#
#     the copy                                        its way
#     ----------------------------------------------  ---------------------------------------------------------------
#     has a small contiguous source                   `small_copy` moves the run, without a job
#     has a few 4- or 8-byte elements, in 1 or 2 dims `small_copy` runs the plain loop of `_kernels.pyx`, without a job
#     is small, with one or two loops                 SMALL_STAGE: one kernel, without a search
#     converts one short run                          SMALL_CONVERSION
#     is anything else                                BY_TILES: the cheapest strategy that `plan/copies.pxd` offers
#
# The first two rows apply only to the "small calls" of `small.pxd`, in which the engine does all of an op.
# Gathers and joins also end in `route_job` or `route_by_tiles`, once they have described their jobs.

from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.drafts cimport ILLEGAL
from stridekit._engine.plan.gathers cimport prefetches_picks
from stridekit._engine.plan.loops cimport SOURCE, TARGET, Loop, normalize
from stridekit._engine.plan.planner cimport KeptPlan, PlanCache, entry_for, kept_plan, make_plan
from stridekit._engine.plan.plans cimport COPY, PIECES, STREAM, Job, Plan, Strategy, footprint_of, start_job
from stridekit._engine.plan.prefetches cimport has_prefetches
from stridekit._engine.plan.small cimport is_small_conversion, plan_small_stage
from stridekit._engine.routes.routes cimport BY_TILES, NO_WAY, SMALL_CONVERSION, SMALL_STAGE, Route, new_route
from stridekit._engine.routes.small cimport DenseShape, contiguous_bytes
from stridekit._engine.run.scratch cimport Engine, Explainer, Scratch
from stridekit._engine.runtime.pool cimport wake_early
from stridekit._view cimport Borrowed


cdef enum SmallCopy:  # How a small call fills its result.
    AS_ONE_RUN
    AS_FEW_WORDS
    AS_A_JOB


cdef inline SmallCopy route_small_copy(const Engine* engine, const Borrowed* source, Py_ssize_t size) noexcept:
    """Choose how to copy `source` into a contiguous result of `size` bytes."""
    if not engine.takes_small_calls:
        return AS_A_JOB
    if contiguous_bytes(source) > 0:
        return AS_ONE_RUN
    cdef bint has_words = source.itemsize == 4 or source.itemsize == 8
    if has_words and source.ndim <= 2 and size <= engine.machine.small_words * source.itemsize:
        return AS_FEW_WORDS
    return AS_A_JOB


cdef inline void describe_small_copy(Job* job, char* target, const DenseShape* shape, const Borrowed* source) noexcept:
    """Describe the copy into a contiguous result that has no View."""
    cdef Loop* loop = job.loops.dims
    start_job(job, COPY, source.itemsize, source.itemsize, NULL)
    for dim in reversed(range(source.ndim)):
        loop.extent = shape.extents[dim]
        loop.step[TARGET] = shape.steps[dim]
        loop.step[SOURCE] = source.steps[dim]
        loop += loop.extent > 1
    job.loops.start[TARGET] = <address>target
    job.loops.start[SOURCE] = <address>source.data
    job.loops.ndim = loop - job.loops.dims
    job.loops.operands = 2


cdef inline Route route_copy(Scratch* scratch) noexcept:
    """Route the copy that is described in the scratch."""
    scratch.job.footprint = footprint_of(&scratch.job)
    return route_job(scratch)


cdef inline Route route_job(Scratch* scratch) noexcept:
    """Route a copy, a gather or a check of indices whose footprint is known."""
    cdef const Engine* engine = scratch.engine
    normalize(&scratch.job.loops)
    if engine.forced == NULL:
        if plan_small_stage(&scratch.small_stage, &scratch.job, &engine.machine):
            return new_route(SMALL_STAGE, &scratch.small_stage, 1, 0)
        if is_small_conversion(&scratch.job, &engine.machine):
            return new_route(SMALL_CONVERSION, NULL, 1, 0)
    return route_by_tiles(scratch)


cdef inline Route route_by_tiles(Scratch* scratch) noexcept:
    """Find the plan of a job in normal form. Return NO_WAY if tiles are illegal or lose to pieces (joins only)."""
    cdef PlanCache* cache = &scratch.cache if scratch.lent_cache == NULL else scratch.lent_cache
    cdef const Engine* engine = scratch.engine
    cdef Route route = new_route(NO_WAY, NULL, 0, 0)
    cdef KeptPlan* entry
    if engine == &scratch.explainer.engine:
        plan_afresh(&route, scratch, cache)
    else:
        is_large = scratch.job.footprint >= engine.machine.wake_bytes
        if is_large and entry_for(cache, &scratch.job, engine.edition, False) == NULL:
            wake_early()
        entry = kept_plan(cache, &scratch.draft, &scratch.job, &engine.machine, engine.edition, engine.forced)
        route.plan = &entry.plan
        route.contest = &entry.contest

    cdef const Plan* plan = <const Plan*>route.plan
    if plan.cost != ILLEGAL and plan.strategy.kernel != PIECES:
        route.way = BY_TILES
        route.units = plan.tile_count
        route.cost = plan.cost
        route.streams = plan.stages[plan.stage_count - 1].kernel == STREAM
        route.prefetches = has_prefetches(plan) or prefetches_picks(plan)
    return route


cdef inline void plan_afresh(Route* route, Scratch* scratch, PlanCache* cache) noexcept:
    """Plan for `explain`, which shows every strategy that was compared and must leave the kept plans as they are."""
    cdef Explainer* explainer = &scratch.explainer
    cdef const Strategy* forced = explainer.engine.forced
    cdef KeptPlan* entry = entry_for(cache, &scratch.job, explainer.engine.edition, False)
    if explainer.shows_winners and entry != NULL and entry.is_contested:
        route.contest = &entry.contest
        forced = &entry.contest.holder
    make_plan(&explainer.plan, &scratch.draft, &scratch.job, &explainer.engine.machine, explainer.uses, forced)
    route.plan = &explainer.plan
    route.search = &scratch.draft.search
