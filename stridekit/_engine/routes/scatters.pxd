# The router of scatters. They have one way, PLACING, whose plan says how threads share the writes.

from stridekit._engine.plan.plans cimport GATHER, IndexTerm, Job
from stridekit._engine.plan.scatters cimport Scatter, plan_scatter
from stridekit._engine.routes.jobs cimport add_lookups, describe_pair
from stridekit._engine.routes.routes cimport BAD_INDEX, PLACING, Route, dead_end, new_route
from stridekit._engine.run.scratch cimport Scratch
from stridekit._engine.runtime.pool cimport thread_limit
from stridekit._view cimport View


cdef inline Route route_scatter(Scatter* plan, Scratch* scratch, View target, View source, tuple lookups) except *:
    cdef Job* job = &scratch.job
    describe_pair(job, GATHER, target, source, NULL)
    if not add_lookups(job, lookups):
        return dead_end(BAD_INDEX)
    for number in range(len(lookups)):
        read_as_signed_if_alike(&job.terms[number])
    job.footprint = 2 * target.count() * target.itemsize
    plan_scatter(plan, job, &scratch.engine.machine, thread_limit())
    cdef Route route = new_route(PLACING, plan, plan.units, plan.cost)
    route.streams = plan.streams
    route.prefetches = plan.ahead > 0
    return route


cdef inline void read_as_signed_if_alike(IndexTerm* term) noexcept:
    """Treat uint32 and uint64 indices as signed if every valid index has its top bit clear.

    Kernels read 4- and 8-byte indices without a copy only if they are signed. Valid indices have the same bits either
    way, and the caller has checked the bounds.
    """
    if term.width >= 4 and term.extent >> (8 * term.width - 1) == 0:
        term.is_signed = True
