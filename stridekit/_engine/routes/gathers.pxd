# The router of gathers. The first matching row of this table applies.
#
#     the gather                                      its way
#     ----------------------------------------------  ---------------------------------------------------------------
#     is a small `table[indices]`, of a few rows      `take_small_rows` copies each row, without a job
#     is a small `table[indices]`, of more rows       `take_small_rows` runs the pick kernel, without a job
#     is small, with one or two loops                 SMALL_STAGE: the pick kernel, without a search
#     picks many of the same columns from each row    DIRECT_GATHER by bands (see `plan/direct_gathers.pxd`)
#     uses the same few indices for many rows         It is routed as a copy, with a list of offsets along one dim
#     picks within each column of a table             DIRECT_GATHER by strips
#     has its indices in rows, and does not stream    DIRECT_GATHER by rows
#     is anything else                                BY_TILES: the cheapest strategy that `plan/gathers.pxd` offers
#
# A direct gather suits data that is in no cache. Most give way to the later rows once the job has been repeated enough.
# `take_small_rows` also spares a `table[indices]` of middling size the op's checks, and routes its job by this table.
# A bounds check of indices is a SMALL_STAGE, or takes one of the last two ways. No way reads through an out-of-range
# index, even if another thread changes the indices during the call.

cimport numpy as cnp

from stridekit._engine.kernels.table cimport Kernels
from stridekit._engine.kernels.words cimport i64
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.direct_gathers cimport BY_BANDS, BY_ROWS, DirectGather, plan_direct_gather
from stridekit._engine.plan.gathers cimport gather_footprint, repeated_indices
from stridekit._engine.plan.loops cimport (
    INDICES, LISTED, SOURCE, TARGET, Loop, Loops, count_of, drop_dim, unit_loop, normalize,
)
from stridekit._engine.plan.machine cimport Machine
from stridekit._engine.plan.moves cimport choose_words
from stridekit._engine.plan.planner cimport KeptPlan, entry_for
from stridekit._engine.plan.plans cimport (
    CHECK, CHECK_INDICES, COPY, GATHER, PICK, RAISE, WRAP, IndexTerm, Job, JobKind, Stage, mended_index, start_job,
)
from stridekit._engine.plan.small cimport plan_small_stage, start_small_stage
from stridekit._engine.plan.steps cimport Recipe
from stridekit._engine.routes.copies cimport route_job
from stridekit._engine.routes.follow cimport follow
from stridekit._engine.routes.jobs cimport add_lookups, add_view, describe_pair, term_of
from stridekit._engine.routes.routes cimport BAD_INDEX, DIRECT_GATHER, Route, dead_end, new_route
from stridekit._engine.routes.small cimport (
    DenseShape, contiguous_bytes, is_simple, largest_small_result, set_extents, set_steps, small_target,
)
from stridekit._engine.run.places cimport read_index
from stridekit._engine.run.scratch cimport Engine, Scratch
from stridekit._engine.run.tiles cimport run_small_stage
from stridekit._primitives cimport Lookup
from stridekit._view cimport INLINE_DIMS, Borrowed, View, borrow, bounds_meet


cdef enum:
    MOST_COPIED_ROWS = 64  # `copy_rows` has room for this many indices.


cdef inline Route route_gather(
    Scratch* scratch, View target, View source, tuple lookups, const Recipe* recipe
) except *:
    cdef Job* job = &scratch.job
    describe_pair(job, GATHER, target, source, recipe)
    if not add_lookups(job, lookups):
        return dead_end(BAD_INDEX)
    return route_picks(scratch)


cdef inline Route route_picks(Scratch* scratch) noexcept:
    """Route the gather that is described in the scratch."""
    cdef Job* job = &scratch.job
    cdef const Machine* machine = &scratch.engine.machine
    normalize(&job.loops)
    job.footprint = gather_footprint(job)
    if job.loops.operands != INDICES + 1 or job.footprint <= machine.small_bytes:
        return route_job(scratch)
    cdef int listed_dim = repeated_indices(job, machine)
    cdef bint is_direct = has_direct_plan(scratch) and (listed_dim < 0 or scratch.direct_gather.method == BY_BANDS)
    if is_direct and keeps_direct_plan(scratch):
        return route_directly(scratch)
    if listed_dim >= 0 and not turn_into_listed_copy(job, listed_dim, scratch.listed):
        return dead_end(BAD_INDEX)
    return route_job(scratch)


cdef inline bint has_direct_plan(Scratch* scratch) noexcept:
    """Plan the job as a direct gather. Return False if it is none, is a small stage, or if a strategy is forced."""
    cdef const Engine* engine = scratch.engine
    if engine.forced != NULL or plan_small_stage(&scratch.small_stage, &scratch.job, &engine.machine):
        return False
    return plan_direct_gather(&scratch.direct_gather, &scratch.job, &engine.machine)


cdef inline bint keeps_direct_plan(Scratch* scratch) noexcept:
    """Return whether this call is to run the job's direct plan, and not a plan that a search finds.

    A direct plan that is not final serves only until the job's earlier calls have been long enough to pay for a search.
    Those calls are counted in the entry that will keep the searched plan.
    """
    cdef const Engine* engine = scratch.engine
    cdef double budget_per_use = engine.machine.planning_share * scratch.direct_gather.cost
    if scratch.direct_gather.is_final:
        return True
    if engine == &scratch.explainer.engine:
        return (scratch.explainer.uses - 1) * budget_per_use < engine.machine.least_search_cycles
    cdef KeptPlan* entry = entry_for(&scratch.cache, &scratch.job, engine.edition, True)
    if entry.uses * budget_per_use >= engine.machine.least_search_cycles:
        return False
    entry.uses += 1
    entry.plan.holds_list = False  # The entry may still have the plan of another job.
    return True


cdef inline Route route_directly(Scratch* scratch) noexcept:
    """Return the route of the direct plan that is in the scratch."""
    cdef const DirectGather* plan = &scratch.direct_gather
    if plan.method == BY_BANDS and not list_columns(scratch):
        return dead_end(BAD_INDEX)
    cdef Route route = new_route(DIRECT_GATHER, plan, plan.tile_count, plan.cost)
    route.prefetches = plan.method != BY_ROWS or plan.stage.pick.ahead or plan.stage.pick.sweep
    return route


cdef inline bint list_columns(Scratch* scratch) noexcept:
    """Read the indices of a gather by bands once, and give its plan their values. Return False at a bad index.

    The values lie in a buffer of this thread's that the gather has no other use for. The workers read them there.
    """
    cdef DirectGather* plan = &scratch.direct_gather
    cdef int* columns = <int*>scratch.copies[0]
    cdef address indices = scratch.job.loops.start[INDICES]
    for number in range(plan.stage.inner.extent):
        index = read_index(indices + number * plan.stage.inner.step[INDICES], &scratch.job.terms[0])
        if index < 0:
            return False
        columns[number] = <int>index
    plan.banding.columns = columns
    return True


cdef inline bint turn_into_listed_copy(Job* job, int dim, Py_ssize_t* listed) noexcept:
    """Read the indices along `dim` once, and list the offsets that they lead to. Return False at a bad index."""
    cdef Loop* loop = &job.loops.dims[dim]
    for number in range(loop.extent):
        index = read_index(job.loops.start[INDICES] + number * loop.step[INDICES], &job.terms[0])
        if index < 0:
            return False
        listed[number] = index * job.terms[0].stride + number * loop.step[SOURCE]
    job.kind = COPY
    job.listed = listed
    job.loops.operands = INDICES
    loop.step[SOURCE] = LISTED
    return True


cdef inline Route route_check(Scratch* scratch, Lookup lookup) noexcept:
    """Route a pass over the indices of a lookup. The indices stand in for the target and the source too."""
    cdef Loops* loops = &scratch.job.loops
    describe_pair(&scratch.job, CHECK, lookup.index, lookup.index, NULL)
    add_view(loops, lookup.index)
    for dim in reversed(range(loops.ndim)):
        if loops.dims[dim].step[INDICES] == 0:
            drop_dim(loops, dim)
    scratch.job.terms[0] = term_of(lookup)
    return route_index_check(scratch)


cdef inline Route route_index_check(Scratch* scratch) noexcept:
    """Route the check of indices that is described in the scratch."""
    normalize(&scratch.job.loops)
    scratch.job.footprint = count_of(&scratch.job.loops) * scratch.job.width
    if has_direct_plan(scratch) and keeps_direct_plan(scratch):
        return route_directly(scratch)
    return route_job(scratch)


cdef inline object take_small_rows(Scratch* scratch, table, indices, bint wraps, out):
    """Do all of a small ``table[indices]``, for contiguous rows and contiguous `intp`s, or return None.

    With `wraps`, a negative index counts from the end.
    """
    cdef const Engine* engine = scratch.engine
    if type(table) is not cnp.ndarray or type(indices) is not cnp.ndarray or not engine.takes_small_calls:
        return None
    cdef Borrowed rows = borrow(table)
    cdef Borrowed picks = borrow(indices)
    cdef Py_ssize_t index_bytes = contiguous_bytes(&picks)
    if index_bytes <= 0 or not is_simple(&picks) or (<cnp.dtype>picks.dtype).type_num != cnp.NPY_INTP:
        return None
    if not (rows.ndim and picks.ndim and rows.ndim + picks.ndim <= INLINE_DIMS and is_simple(&rows)):
        return None

    cdef Borrowed row = Borrowed(rows.data, rows.ndim - 1, rows.itemsize, rows.extents + 1, rows.steps + 1, rows.dtype)
    cdef Py_ssize_t row_bytes = contiguous_bytes(&row)
    cdef DenseShape shape
    set_extents(&shape, &picks, 0)
    set_extents(&shape, &row, picks.ndim)
    if row_bytes < 0 or rows.extents[0] == 0:
        return None
    if not set_steps(&shape, row.itemsize, engine.machine.small_take_bytes):
        return None
    cdef Py_ssize_t count = index_bytes // <Py_ssize_t>sizeof(Py_ssize_t)
    cdef bint needs_job = shape.size > largest_small_result(&engine.machine, row_bytes)
    needs_job |= index_bytes > engine.machine.small_bytes
    if needs_job and (count == 1 or rows.steps[0] != row_bytes):  # The op has better ways to do these.
        return None
    result = small_target(&shape, &row, out)
    if result is None or out is not None and (bounds_meet(out, table) or bounds_meet(out, indices)):
        return None

    cdef IndexTerm term = IndexTerm(
        rows.extents[0], rows.steps[0], sizeof(Py_ssize_t), WRAP if wraps else RAISE, True, False
    )
    cdef address[4] at = [<address>cnp.PyArray_BYTES(<cnp.ndarray>result), <address>rows.data, <address>picks.data, 0]
    if needs_job:
        return result if take_rows_as_jobs(scratch, at, term, count, row.itemsize, out is not None) else None
    if count <= MOST_COPIED_ROWS:
        return result if copy_rows(engine.kernels, at, &term, count, row_bytes) else None
    return result if pick_rows(engine.kernels, at, term, count, row_bytes, out is not None) else None


cdef inline bint take_rows_as_jobs(
    Scratch* scratch, const address* at, IndexTerm term, Py_ssize_t count, Py_ssize_t width, bint checks_first
) except -1:
    """Gather `count` rows from a contiguous table whose elements have `width` bytes. Return False at a bad index.

    With `checks_first`, a failure writes nothing.
    """
    cdef Job* job = &scratch.job
    cdef address[3] for_check = [at[INDICES], at[INDICES], at[INDICES]]
    if checks_first:
        start_indexed_job(job, CHECK, term.width, for_check, term)
        add_loop(&job.loops, count, term.width, term.width, term.width)
        if not follow(scratch, route_index_check(scratch)):
            return False
    start_indexed_job(job, GATHER, width, at, term)
    add_loop(&job.loops, term.stride // width, width, width, 0)
    add_loop(&job.loops, count, term.stride, 0, term.width)
    return follow(scratch, route_picks(scratch))


cdef inline void start_indexed_job(
    Job* job, JobKind kind, Py_ssize_t width, const address* at, IndexTerm term
) noexcept:
    """Begin a job that has no loops yet. Its target, its source and its indices start at the addresses in `at`."""
    start_job(job, kind, width, width, NULL)
    job.terms[0] = term
    job.loops.operands = INDICES + 1
    for operand in range(INDICES + 1):
        job.loops.start[operand] = at[operand]


cdef inline void add_loop(
    Loops* loops, Py_ssize_t extent, Py_ssize_t target_step, Py_ssize_t source_step, Py_ssize_t index_step
) noexcept:
    """Add an outer loop to a job that has one array of indices, unless the loop's extent is 1."""
    cdef Loop* loop = &loops.dims[loops.ndim]
    loop.extent = extent
    loop.step[TARGET] = target_step
    loop.step[SOURCE] = source_step
    loop.step[INDICES] = index_step
    loops.ndim += extent > 1


cdef inline bint copy_rows(
    const Kernels* kernels, const address* at, const IndexTerm* term, Py_ssize_t count, Py_ssize_t row_bytes
) noexcept:
    """Copy a few rows, in less time than the pick kernel takes to start. At a bad index, copy none and return False."""
    cdef Py_ssize_t indices[MOST_COPIED_ROWS]
    for number in range(count):
        indices[number] = mended_index((<i64*>at[INDICES])[number], term)
        if indices[number] < 0:
            return False
    for number in range(count):
        kernels.move_run(at[TARGET] + number * row_bytes, at[SOURCE] + indices[number] * term.stride, row_bytes)
    return True


cdef inline bint pick_rows(
    const Kernels* kernels, const address* at, IndexTerm term, Py_ssize_t count, Py_ssize_t row_bytes, bint checks_first
) noexcept:
    """Run the pick kernel, and return False at a bad index. With `checks_first`, a failure writes nothing."""
    cdef address[2] for_check = [0, at[INDICES]]
    cdef Stage stage
    stage.inner = unit_loop()
    stage.outer = unit_loop()
    stage.inner.extent = count
    stage.indices.term = term
    start_small_stage(&stage, CHECK_INDICES, row_bytes)
    if checks_first and run_small_stage(kernels, &stage, for_check):
        return False
    stage.kernel = PICK
    choose_words(&stage, False)
    return not run_small_stage(kernels, &stage, at)
