# The router of gathers. The first matching row of this table applies.
#
#     the gather                                      its way
#     ----------------------------------------------  ---------------------------------------------------------------
#     is a small `table[indices]`, of a few rows      `take_small_rows` copies each row, without a job
#     is a small `table[indices]`, of more rows       `take_small_rows` runs the pick kernel, without a job
#     uses the same few indices for many rows         It is routed as a copy, with a list of offsets along one dim
#     is small, with one or two loops                 SMALL_STAGE: the pick kernel, without a search
#     is anything else                                BY_TILES: the cheapest strategy that `plan/gathers.pxd` offers
#
# A bounds check of indices takes one of the last two ways. No way reads through an out-of-range index, even if another
# thread changes the indices during the call.

cimport numpy as cnp

from stridekit._engine.kernels.table cimport Kernels
from stridekit._engine.kernels.words cimport i64
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.gathers cimport gather_footprint, repeated_indices
from stridekit._engine.plan.loops cimport (
    INDICES, LISTED, SOURCE, TARGET, Loop, Loops, count_of, drop_dim, unit_loop, normalize,
)
from stridekit._engine.plan.moves cimport choose_words
from stridekit._engine.plan.plans cimport (
    CHECK, CHECK_INDICES, COPY, GATHER, PICK, RAISE, WRAP, IndexTerm, Job, Stage, mended_index,
)
from stridekit._engine.plan.small cimport start_small_stage
from stridekit._engine.plan.steps cimport Recipe
from stridekit._engine.routes.copies cimport route_job
from stridekit._engine.routes.jobs cimport add_lookups, add_view, describe_pair, term_of
from stridekit._engine.routes.routes cimport BAD_INDEX, Route, dead_end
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
    normalize(&job.loops)
    job.footprint = gather_footprint(job)
    if len(lookups) == 1 and job.footprint > scratch.engine.machine.small_bytes:
        dim = repeated_indices(job, &scratch.engine.machine)
        if dim >= 0 and not turn_into_listed_copy(job, dim, scratch.listed):
            return dead_end(BAD_INDEX)
    return route_job(scratch)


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
    scratch.job.footprint = count_of(loops) * lookup.index.itemsize
    return route_job(scratch)


cdef inline object take_small_rows(const Engine* engine, table, indices, bint wraps, out):
    """Do all of a small ``table[indices]``, for contiguous rows and contiguous `intp`s, or return None.

    With `wraps`, a negative index counts from the end.
    """
    if type(table) is not cnp.ndarray or type(indices) is not cnp.ndarray or not engine.takes_small_calls:
        return None
    cdef Borrowed rows = borrow(table)
    cdef Borrowed picks = borrow(indices)
    cdef Py_ssize_t index_bytes = contiguous_bytes(&picks)
    if not 0 < index_bytes <= engine.machine.small_bytes:
        return None
    if not is_simple(&picks) or (<cnp.dtype>picks.dtype).type_num != cnp.NPY_INTP:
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
    if not set_steps(&shape, row.itemsize, largest_small_result(&engine.machine, row_bytes)):
        return None
    result = small_target(&shape, &row, out)
    if result is None or out is not None and (bounds_meet(out, table) or bounds_meet(out, indices)):
        return None

    cdef Py_ssize_t count = index_bytes // <Py_ssize_t>sizeof(Py_ssize_t)
    cdef IndexTerm term = IndexTerm(
        rows.extents[0], rows.steps[0], sizeof(Py_ssize_t), WRAP if wraps else RAISE, True, False
    )
    cdef address[4] at = [<address>cnp.PyArray_BYTES(<cnp.ndarray>result), <address>rows.data, <address>picks.data, 0]
    if count <= MOST_COPIED_ROWS:
        return result if copy_rows(engine.kernels, at, &term, count, row_bytes) else None
    return result if pick_rows(engine.kernels, at, term, count, row_bytes, out is not None) else None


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
