# The state of a plan in the making, and the helpers with which every planner adds stages and tables to it.
#
# A planner runs twice over the same code:
#
#     1. search    for each candidate: add its stages, only count its tables, and `offer` it with its cost
#     2. build     for the cheapest candidate alone: add its stages again, and now fill in its tables
#
# So an estimate always describes the plan that is built. A search ends early if it takes too long for its job.

from stridekit._engine.plan.loops cimport (
    SOURCE, TARGET, TILE_DIMS, TileLoops, count_of, drop_dim, is_listed, list_offsets, normalize, start_tile_loops,
    take_loop,
)
from stridekit._engine.plan.machine cimport FAR, Costs, Distance, Machine
from stridekit._engine.plan.plans cimport BAND, BUFFER, KEPT, TINY, Job, Plan, Stage, Strategy


cdef extern from "<math.h>":
    const double ILLEGAL "INFINITY"  # This is the cost of a stage or a plan that cannot do the job.

cdef enum:
    TILINGS = TINY + 1
    MAX_OFFERS = 512

cdef struct TileShape:  # The shape of a tile lists only the dims along which it has more than one element.
    int ndim  # The tile has this many such dims.
    int dims[TILE_DIMS]  # Each entry is the number of one of the job's dims, or JOINED.
    Py_ssize_t extents[TILE_DIMS]  # The tile has this many elements along each of those dims.
    Py_ssize_t count  # The tile has this many elements in all.

cdef struct TileLayout:  # A layout says how a tile lies in an operand or a buffer.
    int place  # This is the number of the operand or the buffer.
    Py_ssize_t width  # An element has this many bytes.
    Py_ssize_t start  # The first element lies this many bytes from where the tile begins.
    Py_ssize_t room  # Each run of a join's part is followed by this many bytes that later parts overwrite.
    Py_ssize_t steps[TILE_DIMS]  # There is one step, in bytes, for each dim of the tile's shape.

cdef struct TileRuns:  # These are the runs of memory that one tile touches in one operand.
    Py_ssize_t count  # The tile touches this many runs.
    Py_ssize_t size  # Each run has this many bytes.
    bint are_resumed  # This says whether the next tile goes on where each run ends.
    bint are_crowded  # This says whether so many runs share cache sets that they evict each other.

cdef struct Tiles:  # This is the result of cutting the job by one `Tiling`.
    bint is_known  # This says whether the other fields have been worked out.
    bint is_new  # This says whether no tiling that was tried earlier gave the same tiles.
    TileShape shape  # All the tiles have this shape.
    Py_ssize_t count  # The job has this many tiles.
    int first_loop  # One tile follows another along this dim of the job. It is -1 if there is only one tile.
    TileRuns runs[2]  # A tile touches these runs of the target and of the source.

cdef struct Offer:  # An offer is a legal strategy with its estimated cycles.
    Strategy strategy
    double cost

cdef struct Search:  # A search compares the candidates for one job.
    double uses  # The job has run this many times, which limits how long the search may take. Infinity lifts the limit.
    const Strategy* forced  # This strategy wins wherever it is legal. It may be NULL.
    bint is_decided  # This says whether the winner is known, so that no other candidate needs to be tried.
    bint is_cut_short  # This says whether the search ran out of time before it had tried every candidate.
    bint was_hasty  # This says whether the search skipped a shuffle that would have taken long to plan.
    Offer best  # This is the winner so far. Its cost is ILLEGAL until there is one.
    Py_ssize_t candidates  # The search has tried this many candidates.
    Py_ssize_t offer_count  # This many entries of `offers` are in use.
    Offer offers[MAX_OFFERS]  # The offers are kept for contests and for `explain`.

cdef struct Draft:  # A draft holds all that a planner works with.
    Plan* plan  # Each candidate's stages are written into this plan, over those of the one before.
    const Job* job
    const Machine* machine
    Search search
    bint builds  # This says whether tables are filled in. During the search they are only counted.
    Distance distances[2]  # These say where the data of the target and of the source is likely to be.
    unsigned long long outer_dims  # A bit is set for each dim of the job along which a tile has only one element.
    Tiles* tiles  # This points to the entry of `tilings` that the present candidate uses.
    Tiles tilings[TILINGS]  # The tiles of each `Tiling` are worked out once, and shared by all candidates.


cdef inline bint has_same_tiles_and_buffers(Strategy one, Strategy other) noexcept nogil:
    return one.tiling == other.tiling and has_same_buffers(one, other)


cdef inline bint has_same_buffers(Strategy one, Strategy other) noexcept nogil:
    return one.before == other.before and one.after == other.after and one.converting == other.converting


cdef inline bint differ_in_tiles_alone(Strategy one, Strategy other) noexcept nogil:
    return has_same_buffers(one, other) and one.kernel == other.kernel


cdef inline bint is_same_strategy(Strategy one, Strategy other) noexcept nogil:
    return has_same_tiles_and_buffers(one, other) and one.kernel == other.kernel


cdef inline bint is_worth_trying(Draft* draft, Strategy candidate) noexcept nogil:
    """Return whether the search should try a candidate. If time has run out, mark the search as cut short.

    BAND tiles are tried only on data in main memory, and TINY tiles only if nothing else is legal.
    """
    cdef Search* search = &draft.search
    cdef double spent = search.candidates * draft.machine.costs.candidate
    cdef double budget = draft.machine.planning_share * search.uses * search.best.cost  # It is infinite at first.
    if search.is_decided:
        return has_same_tiles_and_buffers(candidate, search.best.strategy)
    if budget < max(spent, draft.machine.least_search_cycles):
        search.is_cut_short = True
        return False
    if candidate.tiling == BAND:
        return draft.distances[TARGET] == FAR
    return candidate.tiling != TINY or search.best.cost == ILLEGAL


cdef inline bint is_hasty(Draft* draft) noexcept nogil:
    """Return whether the job has moved too few bytes so far to pay for a slow piece of planning.

    A True answer sets `was_hasty`, so that the search does not count as complete.
    """
    cdef bint hasty = draft.search.uses * draft.job.footprint < draft.machine.thorough_bytes
    draft.search.was_hasty |= hasty
    return hasty


cdef inline void offer(Search* search, Strategy strategy, double cost) noexcept nogil:
    """Record a legal strategy, and make it the winner so far if it is the cheapest or the forced one."""
    if cost == ILLEGAL:
        return
    if search.offer_count < MAX_OFFERS:
        search.offers[search.offer_count] = Offer(strategy, cost)
        search.offer_count += 1
    if search.forced != NULL and search.best.cost != ILLEGAL:
        if is_same_strategy(search.best.strategy, search.forced[0]):
            return
        if is_same_strategy(strategy, search.forced[0]):
            search.best.cost = ILLEGAL
    if cost < search.best.cost:
        search.best = Offer(strategy, cost)


cdef inline void start_search(Search* search, double uses, const Strategy* forced) noexcept nogil:
    search.uses = uses
    search.forced = forced
    search.is_cut_short = False
    search.best.cost = ILLEGAL
    search.candidates = 0
    search.offer_count = 0
    search.was_hasty = False
    search.is_decided = False


cdef inline Py_ssize_t tiles_in_a_row(const Draft* draft) noexcept nogil:
    """Return how many neighbouring tiles a thread is expected to run. These tiles share any one-time cost."""
    return min(draft.tiles.count, draft.machine.tiles_in_a_row)


cdef inline Py_ssize_t add_table(Draft* draft, Py_ssize_t words) noexcept nogil:
    """Reserve some words of the plan's tables, and return the position of the first.

    The count may pass TABLE_WORDS during a search. Such a candidate is illegal, so it is never built.
    """
    draft.plan.table_size += words
    return draft.plan.table_size - words


cdef inline Py_ssize_t add_offsets(Draft* draft, const TileLoops* loops, int operand) noexcept nogil:
    """Add a table with an operand's offset for each element of `loops`, and return its position."""
    cdef Py_ssize_t place = add_table(draft, count_of(loops))
    if draft.builds:
        list_offsets(&draft.plan.tables[place], loops, operand, draft.job.listed)
    return place


cdef inline Stage* add_stage(Draft* draft, const TileLayout* target, const TileLayout* source) noexcept nogil:
    """Append a stage between two layouts to the plan, and return it. Its cost is ILLEGAL until it is planned."""
    cdef Stage* stage = &draft.plan.stages[draft.plan.stage_count]
    draft.plan.stage_count += 1
    stage.operands = 2
    stage.places[TARGET] = target.place
    stage.places[SOURCE] = source.place
    stage.overread = 0
    stage.spill = 0
    stage.pick.looks_beyond = False
    stage.room = target.room
    stage.cost = ILLEGAL
    stage.is_kept = target.place >= KEPT and source.place < BUFFER
    return stage


cdef inline Py_ssize_t spill_of(const Stage* stage, Py_ssize_t excess) noexcept nogil:
    """Return `excess`, the bytes that a kernel stores past each run, or 0 if later stages overwrite them all anyway."""
    return excess if excess > stage.room else 0


cdef inline void add_operand(
    Stage* stage, TileLoops* loops, const TileShape* shape, const TileLayout* layout
) noexcept nogil:
    """Give a stage and its loops one more operand. The loops must still have exactly the dims of `shape`."""
    stage.places[loops.operands] = layout.place
    loops.start[loops.operands] = layout.start
    for dim in range(shape.ndim):
        loops.dims[dim].step[loops.operands] = layout.steps[dim]
    loops.operands += 1
    stage.operands = loops.operands


cdef inline void loops_between(
    Stage* stage, TileLoops* loops, const TileShape* shape, const TileLayout* target, const TileLayout* source
) noexcept nogil:
    """Make the loops that take a tile from one layout to another. They are not yet in normal form."""
    start_tile_loops(loops, 0)
    loops.ndim = shape.ndim
    for dim in range(shape.ndim):
        loops.dims[dim].extent = shape.extents[dim]
    add_operand(stage, loops, shape, target)
    add_operand(stage, loops, shape, source)


cdef inline void normalize_tile_loops(TileLoops* loops) noexcept nogil:
    """Drop the dims of extent 1, and bring the rest into normal form."""
    for dim in reversed(range(loops.ndim)):
        if loops.dims[dim].extent == 1:
            drop_dim(loops, dim)
    normalize(loops)


cdef inline double add_rows(Draft* draft, Stage* stage, TileLoops* rest, double row_cost) noexcept nogil:
    """Make a stage loop over `rest`, the dims that lie outside its kernel's row. Return the stage's whole cost.

    One dim becomes the stage's `outer` loop, and the others are flattened into a table of starts.
    """
    cdef Py_ssize_t rows = count_of(rest)
    cdef int outer = 0 if rest.ndim and not is_listed(rest, 0) else rest.ndim
    cdef bint has_many_starts
    # If the kernel stores past each row's end, the rows keep their order, so that each overwrites the previous excess.
    if not stage.spill:
        for dim in range(rest.ndim):
            extent = rest.dims[outer].extent if outer < rest.ndim else 1
            has_many_starts = rows > draft.machine.most_starts * extent
            if has_many_starts and rest.dims[dim].extent > extent and not is_listed(rest, dim):
                outer = dim
    take_loop(&stage.outer, rest, outer)
    stage.starts = draft.plan.table_size
    stage.start_count = count_of(rest)
    for operand in range(stage.operands):
        add_offsets(draft, rest, operand)
    cdef const Costs* costs = &draft.machine.costs
    return costs.call + stage.start_count * costs.row + rows * (row_cost + costs.row)
