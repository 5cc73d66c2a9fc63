# Describes a route in Python's values, for `explain`. Enums stay numbers here, and `_explain.py` has their names.

from stridekit._engine.plan.contests cimport NO_PREFETCH, NO_THREADS
from stridekit._engine.plan.direct_gathers cimport BY_BANDS, BY_STRIPS, DirectGather
from stridekit._engine.plan.loops cimport LISTED, Loops
from stridekit._engine.plan.plans cimport CONVERT, Plan, Stage, Strategy, by_pieces
from stridekit._engine.plan.tiles cimport extent_in
from stridekit._engine.routes.routes cimport (
    BLOCKING, BY_PIECES, BY_TILES, BY_TRIANGLE, CODING, COMPRESSING, COUNTING, DIRECT_GATHER, EXPANDING, LISTING,
    PLACING, SELECTING, SMALL_CONVERSION, SMALL_STAGE, TRAVERSING, Route,
)
from stridekit._engine.routes.sharing cimport sharing_for
from stridekit._engine.run.scratch cimport Scratch


cdef inline dict report_route(const Scratch* scratch, const Route* route):
    cdef int switches = 0 if route.contest == NULL else route.contest.switches
    sharing = sharing_for(&scratch.engine.machine, route.cost, route.units, scratch.job.footprint)
    return {
        "loops": [] if route.way == BY_PIECES else described_loops(&scratch.job.loops),
        "strategy": chosen_strategy(route),
        "strategies": legal_strategies(route),
        "stages": kernels_of(route),
        "tile": tile_extents(scratch, route),
        "tiles": route.units,
        "cycles": route.cost,
        "threads": 1 if switches & NO_THREADS else sharing.threads,
        "wakes": sharing.wakes > 0,
        "releases_gil": route.cost >= scratch.engine.machine.unlock_cycles,
        "streams": route.streams,
        "prefetches": route.prefetches and not switches & NO_PREFETCH,
    }


cdef inline list described_loops(const Loops* loops):
    """List the loops, innermost first, each as (extent, steps). A step is `None` if a list of offsets replaces it."""
    cdef list described = []
    for dim in range(loops.ndim):
        steps = [loops.dims[dim].step[operand] for operand in range(loops.operands)]
        described.append((loops.dims[dim].extent, tuple([None if step == LISTED else step for step in steps])))
    return described


cdef inline list tile_extents(const Scratch* scratch, const Route* route):
    if route.way == BY_TILES:
        return [extent_in(&scratch.draft.tiles.shape, dim) for dim in range(scratch.job.loops.ndim)]
    if route.way == DIRECT_GATHER:
        return [(<const DirectGather*>route.plan).tile[dim] for dim in range(scratch.job.loops.ndim)]
    return []


cdef inline tuple strategy_fields(Strategy strategy):
    return strategy.kernel, strategy.tiling, strategy.before, strategy.after, strategy.converting


cdef inline tuple chosen_strategy(const Route* route):
    """Return the fields of the route's strategy, or `None` if its way has no strategies."""
    if route.way == BY_PIECES:
        return strategy_fields(by_pieces())
    if route.way == BY_TILES or route.way == BY_TRIANGLE:
        return strategy_fields(route.search.best.strategy)
    return None


cdef inline list legal_strategies(const Route* route):
    """List the strategies that were compared, each with its estimated cycles."""
    cdef list offers = []
    if route.search != NULL:
        for offer in route.search.offers[:route.search.offer_count]:
            offers.append((strategy_fields(offer.strategy), offer.cost))
    if route.way == BY_PIECES:
        offers.append((strategy_fields(by_pieces()), route.cost * route.contest_share))
    return offers


cdef inline list kernels_of(const Route* route):
    """List the kernels that each unit goes through. One that has no number in `Kernel` is given by its name."""
    cdef const Plan* plan = <const Plan*>route.plan
    if route.way == BY_TILES:
        return [plan.stages[number].kernel for number in range(plan.stage_count)]
    if route.way == SMALL_STAGE:
        return [(<const Stage*>route.plan).kernel]
    if route.way == DIRECT_GATHER:
        direct = <const DirectGather*>route.plan
        if direct.method == BY_BANDS:
            return ["band pick"]
        return ["strip pick" if direct.method == BY_STRIPS else direct.stage.kernel]
    if route.way == SMALL_CONVERSION:
        return [CONVERT]
    if route.way == BY_PIECES or route.way == BY_TRIANGLE:
        return [chosen_strategy(route)[0]]
    names = {
        PLACING: "place", SELECTING: "select", COUNTING: "count", COMPRESSING: "compress", EXPANDING: "expand",
        CODING: "blocks", BLOCKING: "blocking", LISTING: "list", TRAVERSING: "traverse",
    }
    return [names[route.way]]
