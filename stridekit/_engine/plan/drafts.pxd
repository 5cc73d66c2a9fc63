# A plan in the making. A planner runs twice: it offers each legal strategy with its cost, then builds the cheapest.

from stridekit._engine.plan.loops cimport (
    TILE_DIMS, SOURCE, TARGET, TileLoops, count_of, drop_dim, is_listed, list_offsets, normalize, start_block, take_dim,
)
from stridekit._engine.plan.machine cimport FAR, LINE, Costs, Distance, Machine
from stridekit._engine.plan.plans cimport BAND, BUFFER, KEPT, TINY, Job, Plan, Stage, Strategy


cdef extern from "<math.h>":
    const double ILLEGAL "INFINITY"  # As a cost.

cdef enum:
    TILINGS = TINY + 1
    MAX_OFFERS = 512

cdef struct TileShape:  # The shape of a tile: those of the job's dims of which it has more than one index.
    int ndim
    int dims[TILE_DIMS]
    Py_ssize_t extents[TILE_DIMS]
    Py_ssize_t count  # Of its elements.

cdef struct TileLayout:  # How a tile lies in an operand or a buffer.
    int place
    Py_ssize_t width, start
    Py_ssize_t room  # The bytes after each run of a join's part, which the parts after it write over.
    Py_ssize_t steps[TILE_DIMS]

cdef struct TileRuns:  # The stretches of memory that a tile touches in an operand.
    Py_ssize_t count, size
    bint are_resumed  # By the next tile.
    bint are_crowded

cdef struct Tiles:  # One way to cut the job.
    bint is_known, is_new
    TileShape box
    Py_ssize_t count
    int first_loop  # The job's dim along which they follow each other, or -1.
    TileRuns runs[2]

cdef struct Offer:
    Strategy strategy
    double cost

cdef struct Search:
    double uses  # How often the plan will have run, which says how long a search may take.
    const Strategy* forced  # Wins wherever it is legal; or NULL.
    bint is_decided  # Whether `best` has the only strategy that is still of interest.
    bint is_cut_short, was_hasty
    Offer best
    Py_ssize_t candidates, offer_count
    Offer offers[MAX_OFFERS]

cdef struct Draft:
    Plan* plan
    const Job* job
    const Machine* machine
    Search search
    bint builds  # Until then tables are only counted.
    Distance distances[2]  # Of the target and the source.
    unsigned long long outer_dims  # A bit for each of the job's dims that a tile must not move along.
    Tiles* tiles  # Those being tried.
    Tiles tilings[TILINGS]


cdef inline bint has_same_tiles_and_buffers(Strategy one, Strategy other) noexcept nogil:
    return one.tiling == other.tiling and has_same_buffers(one, other)


cdef inline bint has_same_buffers(Strategy one, Strategy other) noexcept nogil:
    return one.before == other.before and one.after == other.after and one.converting == other.converting


cdef inline bint differ_in_tiles_alone(Strategy one, Strategy other) noexcept nogil:
    return has_same_buffers(one, other) and one.kernel == other.kernel


cdef inline bint is_same_strategy(Strategy one, Strategy other) noexcept nogil:
    return has_same_tiles_and_buffers(one, other) and one.kernel == other.kernel


cdef inline bint is_worth_trying(Draft* draft, Strategy candidate) noexcept nogil:
    cdef Search* search = &draft.search
    cdef double spent = search.candidates * draft.machine.costs.candidate
    if search.is_decided:
        return has_same_tiles_and_buffers(candidate, search.best.strategy)
    if spent > draft.machine.planning_share * search.uses * search.best.cost:
        search.is_cut_short = True
        return False
    if candidate.tiling == BAND:
        return draft.distances[TARGET] == FAR
    return candidate.tiling != TINY or search.best.cost == ILLEGAL


cdef inline bint is_hasty(Draft* draft) noexcept nogil:
    """Whether the job has moved too little so far to pay for a thorough look at one candidate."""
    cdef bint hasty = draft.search.uses * draft.job.footprint < draft.machine.thorough_bytes
    draft.search.was_hasty |= hasty
    return hasty


cdef inline void offer(Search* search, Strategy strategy, double cost) noexcept nogil:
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
    search.uses, search.forced, search.is_cut_short, search.best.cost = uses, forced, False, ILLEGAL
    search.candidates = search.offer_count = search.was_hasty = search.is_decided = 0


cdef inline Py_ssize_t add_table(Draft* draft, Py_ssize_t words) noexcept nogil:
    """Returns its place. A plan whose tables overflow is never offered."""
    draft.plan.table_size += words
    return draft.plan.table_size - words


cdef inline Py_ssize_t add_offsets(Draft* draft, const TileLoops* block, int operand) noexcept nogil:
    cdef Py_ssize_t place = add_table(draft, count_of(block))
    if draft.builds:
        list_offsets(&draft.plan.tables[place], block, operand, draft.job.listed)
    return place


cdef inline Stage* add_stage(Draft* draft, const TileLayout* target, const TileLayout* source) noexcept nogil:
    cdef Stage* stage = &draft.plan.stages[draft.plan.stage_count]
    draft.plan.stage_count += 1
    stage.operands, stage.places[TARGET], stage.places[SOURCE] = 2, target.place, source.place
    stage.overread = stage.spill = stage.pick.looks_beyond = 0
    stage.room = target.room
    stage.cost, stage.is_kept = ILLEGAL, target.place >= KEPT and source.place < BUFFER
    return stage


cdef inline Py_ssize_t spill_of(const Stage* stage, Py_ssize_t excess) noexcept nogil:
    """For a kernel that stores so many bytes past the end of a run."""
    return excess if excess > stage.room else 0


cdef inline void add_operand(Stage* stage, TileLoops* block, const TileShape* box, const TileLayout* layout) noexcept nogil:
    """To a block whose dims are still those of the box."""
    stage.places[block.operands], block.start[block.operands] = layout.place, layout.start
    for dim in range(box.ndim):
        block.dims[dim].step[block.operands] = layout.steps[dim]
    block.operands += 1
    stage.operands = block.operands


cdef inline void block_between(
    Stage* stage, TileLoops* block, const TileShape* box, const TileLayout* target, const TileLayout* source
) noexcept nogil:
    start_block(block, 0)
    block.ndim = box.ndim
    for dim in range(box.ndim):
        block.dims[dim].extent = box.extents[dim]
    add_operand(stage, block, box, target)
    add_operand(stage, block, box, source)


cdef inline void normalize_block(TileLoops* block) noexcept nogil:
    for dim in reversed(range(block.ndim)):
        if block.dims[dim].extent == 1:
            drop_dim(block, dim)
    normalize(block)


cdef inline double add_rows(Draft* draft, Stage* stage, TileLoops* rest, double row_cost) noexcept nogil:
    """Have a stage loop over the dims that its kernel has left. Returns its whole cost."""
    cdef Py_ssize_t rows = count_of(rest)
    cdef int outer = 0 if rest.ndim and not is_listed(rest, 0) else rest.ndim
    if not stage.spill:  # What is spilled must be written over, so such rows keep their order.
        for dim in range(rest.ndim):
            extent = rest.dims[outer].extent if outer < rest.ndim else 1
            if rows > LINE * extent and rest.dims[dim].extent > extent and not is_listed(rest, dim):
                outer = dim
    stage.outer = take_dim(rest, outer)
    stage.starts, stage.start_count = draft.plan.table_size, count_of(rest)
    for operand in range(stage.operands):
        add_offsets(draft, rest, operand)
    cdef const Costs* costs = &draft.machine.costs
    return costs.call + stage.start_count * costs.row + rows * (row_cost + costs.row)
