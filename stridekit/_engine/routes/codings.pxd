# The router of quantization that finds its own scales, or whose codes are packed. It has one way, CODING, which does
# all of that in one pass. If the strides do not suit CODING, the way is NO_WAY, and the backend takes several passes.

from stridekit._engine.plan.codings cimport CODES, GIVEN, CodingPlan, plan_coding
from stridekit._engine.plan.loops cimport Loops
from stridekit._engine.plan.plans cimport COPY
from stridekit._engine.plan.steps cimport Recipe
from stridekit._engine.routes.jobs cimport add_view, describe_pair
from stridekit._engine.routes.routes cimport CODING, NO_WAY, Route, dead_end, new_route
from stridekit._engine.run.scratch cimport Scratch
from stridekit._view cimport View


cdef inline Route route_coding(
    CodingPlan* plan, Scratch* scratch, View values, View codes, View scale, View shift, const Recipe* recipe
) noexcept:
    """Route a plan whose conversions are filled in. The steps of packed `codes` count nibbles, and not bytes."""
    cdef Loops* loops = &scratch.job.loops
    describe_pair(&scratch.job, COPY, values, codes if plan.has_codes else values, recipe)
    if plan.is_packed:
        loops.start[CODES] <<= 1
    add_view(loops, scale)
    add_view(loops, shift)
    if not plan_coding(plan, loops, &scratch.engine.machine):
        return dead_end(NO_WAY)
    cdef Route route = new_route(CODING, plan, plan.units, plan.cost)
    route.streams = plan.streams
    route.prefetches = plan.scaling.scheme != GIVEN
    return route
