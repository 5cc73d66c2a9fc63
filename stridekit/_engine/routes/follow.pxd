# Following a route: it is run, or reported if the call is being explained.
#
# The estimated cost decides how it runs. A short job keeps the GIL and stays on the calling thread. A longer one
# releases the GIL, and a still longer one shares its units among the threads of the pool.

from cpython.pystate cimport PyThreadState
from cpython.time cimport perf_counter

from stridekit._engine.kernels.convert cimport Factors
from stridekit._engine.plan.contests cimport NO_PREFETCH, NO_THREADS, is_open, note_time, switches_of
from stridekit._engine.plan.loops cimport SCALE, SHIFT, SOURCE, TARGET, Loops
from stridekit._engine.plan.machine cimport Machine
from stridekit._engine.plan.plans cimport CHECK, Stage
from stridekit._engine.plan.steps cimport Steps, plan_steps
from stridekit._engine.routes.reports cimport report_route
from stridekit._engine.routes.routes cimport (
    BAD_INDEX, BLOCKING, BY_PIECES, BY_TILES, BY_TRIANGLE, CODING, COUNTING, DIRECT_GATHER, LISTING, NO_WAY, PLACING,
    SELECTING, SMALL_CONVERSION, SMALL_STAGE, TRAVERSING, Route,
)
from stridekit._engine.routes.sharing cimport sharing_for
from stridekit._engine.run.blockings cimport run_blocking
from stridekit._engine.run.codings cimport run_coding
from stridekit._engine.run.direct_gathers cimport run_direct_gather
from stridekit._engine.run.masks cimport run_compress, run_count, run_listing, run_select
from stridekit._engine.run.pieces cimport run_pieces
from stridekit._engine.run.scatters cimport run_scatter
from stridekit._engine.run.scratch cimport Execution, Scratch
from stridekit._engine.run.tiles cimport run_backwards, run_small_stage, run_tiles
from stridekit._engine.run.traversals cimport run_traversal
from stridekit._engine.run.triangles cimport run_triangle
from stridekit._engine.runtime.pool cimport Work, heed_data_loader, share
from stridekit._faults cimport thread_faults


cdef extern from *:
    PyThreadState* PyEval_SaveThread()
    void PyEval_RestoreThread(PyThreadState* state)


cdef inline bint follow(Scratch* scratch, Route route) except -1:
    """Do the job in the scratch by `route`.

    Return False at a bad index, at a block of values with no valid scale, or if a traversal's inner loop fails.
    """
    if route.way == NO_WAY:
        raise SystemError("stridekit has found no plan for this call, which is a bug")
    if route.way == BAD_INDEX:
        return False
    if scratch.explainer.reports != NULL:
        (<list>scratch.explainer.reports).append(report_route(scratch, &route))
        if route.way != COUNTING:  # A mask is counted even for `explain`, since the shape of the result depends on it.
            return True
    if route.way == SMALL_STAGE:
        return not run_small_stage(scratch.engine.kernels, <const Stage*>route.plan, scratch.job.loops.start)
    if route.way == SMALL_CONVERSION:
        run_small_conversion(scratch)
        return True
    return run_units(scratch, &route)


cdef inline void run_small_conversion(Scratch* scratch) noexcept:
    cdef const Loops* loops = &scratch.job.loops
    cdef Py_ssize_t count = loops.dims[0].extent
    cdef Steps steps
    plan_steps(&steps, &scratch.job.recipe)
    cdef int faults = scratch.engine.kernels.convert(
        &steps, loops.start[TARGET], loops.start[SOURCE], count, Factors(loops.start[SCALE], count),
        Factors(loops.start[SHIFT], count), &scratch.numbers,
    )
    if faults:
        thread_faults()[0] |= faults


cdef inline bint run_units(Scratch* scratch, const Route* route) noexcept:
    """Run all the units of a route, on as many threads as its cost justifies. Return False as `follow` does."""
    cdef const Machine* machine = &scratch.engine.machine
    cdef int switches = 0 if route.contest == NULL else switches_of(route.contest)
    cdef bint is_timed = route.contest != NULL and is_open(route.contest)
    cdef Work work = work_for(scratch, route)
    cdef Execution execution = Execution(
        scratch.engine.kernels, machine, &scratch.job, route.plan, not switches & NO_PREFETCH, NULL, 0
    )
    if scratch.job.converts:
        execution.faults = thread_faults()

    if route.cost >= machine.thread_cycles:
        heed_data_loader()
    cdef PyThreadState* released = NULL
    if route.cost >= machine.unlock_cycles and not scratch.holds_gil:
        released = PyEval_SaveThread()
    cdef double start = perf_counter() if is_timed else 0
    if route.cost >= machine.thread_cycles and not switches & NO_THREADS:
        sharing = sharing_for(machine, route.cost, route.units, scratch.job.footprint)
        sharing.goes_back = work == run_backwards
        share(work, &execution, route.units, sharing, scratch)
    else:
        work(&execution, 0, route.units, scratch)
    if is_timed and not execution.has_failed:
        note_time(route.contest, (perf_counter() - start) * route.contest_share, machine)
    if released != NULL:
        PyEval_RestoreThread(released)
    return not execution.has_failed


cdef inline Work work_for(const Scratch* scratch, const Route* route) noexcept:
    """Return the function of `run/` that does a range of the route's units."""
    if route.way == BY_TILES and scratch.job.kind == CHECK:
        return run_backwards
    if route.way == BY_TILES:
        return run_tiles
    if route.way == DIRECT_GATHER:
        return run_direct_gather
    if route.way == BY_PIECES:
        return run_pieces
    if route.way == BY_TRIANGLE:
        return run_triangle
    if route.way == BLOCKING:
        return run_blocking
    if route.way == PLACING:
        return run_scatter
    if route.way == SELECTING:
        return run_select
    if route.way == COUNTING:
        return run_count
    if route.way == LISTING:
        return run_listing
    if route.way == TRAVERSING:
        return run_traversal
    if route.way == CODING:
        return run_coding
    return run_compress
