# From a job to its result: find the plan, share its units among threads, or only report it.

from cpython.pystate cimport PyThreadState
from cpython.time cimport perf_counter

from stridekit._cpu.convert cimport Factors
from stridekit._cpu.table cimport Kernels
from stridekit._faults cimport own_faults
from stridekit._plan.contests cimport NO_PREFETCH, NO_THREADS, Contest, is_open, note_time, switches_of
from stridekit._plan.drafts cimport ILLEGAL
from stridekit._plan.loops cimport SCALE, SHIFT, SOURCE, TARGET, Loops, normalize
from stridekit._plan.machine cimport Machine
from stridekit._plan.planner cimport entry_for, kept_plan, make_plan
from stridekit._plan.plans cimport CHECK, CONVERT, Job, Plan, Stage, Strategy
from stridekit._plan.steps cimport Steps, plan_steps
from stridekit._plan.unplanned cimport is_lone_conversion, plan_lone_stage
from stridekit._run.reports cimport report_lone_stage, report_plan
from stridekit._run.scratch cimport Call, Scratch, sharing_for
from stridekit._run.tiles cimport run_backwards, run_lone_stage, run_tiles
from stridekit._runtime.pool cimport Work, own_scratch, share


cdef extern from *:
    PyThreadState* PyEval_SaveThread()
    void PyEval_RestoreThread(PyThreadState* state)

cdef struct Engine:
    const Kernels* kernels
    Machine machine
    const Strategy* forced  # For tests and benchmarks; else NULL.
    Py_ssize_t edition  # Counts changes to the two above, which outdate the plans that are kept.


cdef inline Scratch* calling_scratch() except NULL:
    cdef Scratch* scratch = <Scratch*>own_scratch()
    if scratch == NULL:
        raise MemoryError("there is no memory for this thread's scratch")
    return scratch


cdef inline const Machine* machine_for(const Engine* engine, const Scratch* scratch) noexcept nogil:
    return &engine.machine if scratch.explanations == NULL else &scratch.explained_machine


cdef inline bint run_job(const Engine* engine, Scratch* scratch) except -1:
    """The one in the scratch, whose loops need not be in normal form yet. Returns False on a bad index."""
    cdef Job* job = &scratch.job
    cdef const Machine* machine = machine_for(engine, scratch)
    cdef Stage stage
    normalize(&job.loops)
    if engine.forced == NULL and plan_lone_stage(&stage, job, machine):
        if scratch.explanations != NULL:
            return report_lone_stage(scratch, stage.kernel)
        return not run_lone_stage(engine.kernels, &stage, job.loops.start)
    if engine.forced == NULL and is_lone_conversion(job, machine):
        if scratch.explanations != NULL:
            return report_lone_stage(scratch, CONVERT)
        return run_lone_conversion(engine.kernels, scratch)
    return run_plan(engine, scratch, find_plan(engine, scratch))


cdef inline bint run_lone_conversion(const Kernels* kernels, Scratch* scratch) except -1:
    cdef const Loops* loops = &scratch.job.loops
    cdef Py_ssize_t count = loops.dims[0].extent
    cdef Steps steps
    plan_steps(&steps, &scratch.job.recipe)
    cdef int faults = kernels.convert(
        &steps, loops.start[TARGET], loops.start[SOURCE], count, Factors(loops.start[SCALE], count),
        Factors(loops.start[SHIFT], count), &scratch.numbers,
    )
    if faults:
        own_faults()[0] |= faults
    return True


cdef inline const Plan* find_plan(const Engine* engine, Scratch* scratch) noexcept nogil:
    cdef const Strategy* forced = engine.forced
    cache = &scratch.cache if scratch.lent_cache == NULL else scratch.lent_cache
    if scratch.explanations == NULL:
        entry = kept_plan(cache, &scratch.draft, &scratch.job, &engine.machine, engine.edition, forced)
        scratch.contest = &entry.contest
        return &entry.plan
    entry = entry_for(cache, &scratch.job, engine.edition, False)
    scratch.contest = &entry.contest if scratch.explains_holders and entry != NULL and entry.is_contested else NULL
    if scratch.contest != NULL:
        forced = &scratch.contest.holder
    cdef const Machine* machine = &scratch.explained_machine
    make_plan(&scratch.explained_plan, &scratch.draft, &scratch.job, machine, scratch.explained_uses, forced)
    return &scratch.explained_plan


cdef inline bint run_plan(const Engine* engine, Scratch* scratch, const Plan* plan) except -1:
    if plan.cost == ILLEGAL:
        raise SystemError("stridekit has found no plan for this call, which is a bug")
    if scratch.explanations != NULL:
        return report_plan(scratch, plan)
    cdef Work work = run_tiles
    if scratch.job.primitive == CHECK:
        work = run_backwards
    return run_timed(engine, scratch, work, plan, plan.tile_count, plan.cost, scratch.contest, 1)


cdef inline bint run_shared(
    const Engine* engine, Scratch* scratch, Work work, const void* plan, Py_ssize_t units, double cost
) except -1:
    return run_timed(engine, scratch, work, plan, units, cost, NULL, 0)


cdef inline bint run_timed(
    const Engine* engine, Scratch* scratch, Work work, const void* plan, Py_ssize_t units, double cost,
    Contest* contest, double job_share,
) except -1:
    """The contest, if there is one, is for a job that is this share of the work."""
    cdef int switches = 0 if contest == NULL else switches_of(contest)
    cdef Call call = Call(engine.kernels, &scratch.job, plan, not switches & NO_PREFETCH, NULL, 0)
    cdef PyThreadState* state = NULL
    if scratch.job.converts:
        call.faults = own_faults()
    if cost >= engine.machine.unlock_cycles and not scratch.holds_gil:
        state = PyEval_SaveThread()
    cdef bint is_timed = contest != NULL and is_open(contest)
    cdef double start = perf_counter() if is_timed else 0
    if cost >= engine.machine.thread_cycles and not switches & NO_THREADS:
        sharing = sharing_for(&engine.machine, cost, units)
        sharing.goes_back = scratch.job.primitive == CHECK
        share(work, &call, units, sharing, scratch)
    else:
        work(&call, 0, units, scratch)
    if is_timed and not call.has_bad_index:
        note_time(contest, (perf_counter() - start) * job_share, &engine.machine)
    if state != NULL:
        PyEval_RestoreThread(state)
    return not call.has_bad_index
