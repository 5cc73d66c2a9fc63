# Plans as Python's values, for `explain`. Enums stay numbers; `_explain.py` has their names.

from stridekit._plan.contests cimport NO_PREFETCH, NO_THREADS, Contest
from stridekit._plan.drafts cimport Search, start_search
from stridekit._plan.gathers cimport prefetches_picks
from stridekit._plan.loops cimport LISTED, Loops
from stridekit._plan.plans cimport MOVE, NEVER, STREAM, TINY, UNBUFFERED, Kernel, Plan, Strategy
from stridekit._plan.tiles cimport extent_in
from stridekit._run.scratch cimport Scratch, sharing_for
from stridekit._runtime.pool cimport Sharing


cdef inline tuple strategy_fields(Strategy strategy):
    return strategy.kernel, strategy.tiling, strategy.before, strategy.after, strategy.converting


cdef inline list described_loops(const Loops* loops):
    """Innermost first, as (extent, steps). A listed step is `None`."""
    cdef list described = []
    for dim in range(loops.ndim):
        steps = [loops.dims[dim].step[operand] for operand in range(loops.operands)]
        described.append((loops.dims[dim].extent, tuple([None if step == LISTED else step for step in steps])))
    return described


cdef inline dict report(Scratch* scratch, Strategy strategy, double cost, Py_ssize_t units, bint streams):
    """Add what all plans have to the explanations, and return it."""
    cdef const Search* search = &scratch.draft.search
    cdef Sharing sharing = sharing_for(&scratch.explained_machine, cost, units)
    cdef dict fields = {
        "loops": described_loops(&scratch.job.loops),
        "strategy": strategy_fields(strategy),
        "cycles": cost,
        "strategies": [(strategy_fields(each.strategy), each.cost) for each in search.offers[:search.offer_count]],
        "stages": [strategy.kernel],
        "tile": (),
        "tiles": units,
        "threads": sharing.threads,
        "wakes": sharing.wakes,
        "releases_gil": cost >= scratch.explained_machine.unlock_cycles,
        "streams": streams,
        "prefetches": False,
    }
    (<list>scratch.explanations).append(fields)
    return fields


cdef inline bint report_lone_stage(Scratch* scratch, Kernel kernel) except -1:
    return report_kernel(scratch, kernel, 0, 1, False, False)


cdef inline bint report_kernel(
    Scratch* scratch, kernel, double cost, Py_ssize_t units, bint streams, bint prefetches
) except -1:
    """For a job that has just one strategy. A kernel that is no `Kernel` is given by its name."""
    start_search(&scratch.draft.search, 0, NULL)
    fields = report(scratch, Strategy(TINY, UNBUFFERED, UNBUFFERED, NEVER, MOVE), cost, units, streams)
    fields["strategy"], fields["stages"], fields["prefetches"] = None, [kernel], prefetches
    return True


cdef inline bint report_switches(dict fields, const Contest* contest, bint prefetches) except -1:
    cdef int switches = 0 if contest == NULL else contest.switches
    if switches & NO_THREADS:
        fields["threads"] = 1
    fields["prefetches"] = prefetches and not switches & NO_PREFETCH
    return True


cdef inline bint report_plan(Scratch* scratch, const Plan* plan) except -1:
    cdef bint streams = plan.stages[plan.stage_count - 1].kernel == STREAM
    cdef dict fields = report(scratch, plan.strategy, plan.cost, plan.tile_count, streams)
    report_switches(fields, scratch.contest, plan.prefetching.run_count or prefetches_picks(plan))
    fields["stages"] = [plan.stages[number].kernel for number in range(plan.stage_count)]
    fields["tile"] = [extent_in(&scratch.draft.tiles.box, dim) for dim in range(scratch.job.loops.ndim)]
    return True
