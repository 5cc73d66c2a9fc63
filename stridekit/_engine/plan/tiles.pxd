# Cutting a job into tiles: their shape, their order, and what their memory costs.
#
# A tile starts as one element, and is doubled along one dim at a time until it is full. Each doubling lengthens its
# runs in the target or in the source, and the `Tiling` says which. For a transpose, with the target's rows across:
#
#     SQUARE      ROWS                STRIP               COLUMNS
#     # # # #     # # # # # # # #     # # # # # #         # #
#     # # # #                         # # # # # #         # #
#     # # # #                                             # #
#     # # # #                                             # #
#
# All tiles have one shape, so the last along a dim overlaps the one before it. `evened` keeps that overlap small.
# A plan costs the work of its stages plus the lines and runs that a tile touches, less the time that these overlap.
# A "run" is contiguous bytes, and is "resumed" if the next tile continues it. A "listed" dim takes its offsets from a
# list instead of a stride.

from stridekit._engine.plan.drafts cimport ILLEGAL, TILINGS, Draft, TileRuns, TileShape, Tiles
from stridekit._engine.plan.loops cimport (
    INDICES, LISTED, MAX_DIMS, SOURCE, TARGET, Loop, Loops, Span, TileLoops, ceil_div, count_of, drop_dim, is_listed,
    listed_span, magnitude, sort_dims, start_tile_loops, widen,
)
from stridekit._engine.plan.machine cimport FAR, LANE, LINE, Costs, Distance, Machine, may_stream
from stridekit._engine.plan.moves cimport is_crowded
from stridekit._engine.plan.plans cimport (
    BAND, BUFFER, COLUMNS, COPY, GATHER, JOIN, JOINED, LARGE_SQUARE, LONG_ROWS, MAX_LISTED, ROWS, SHORT_ROWS,
    SMALL_SQUARE, SQUARE, STREAM, STRIP, TABLE_WORDS, TINY, Job, Plan, Tiling, moves_indices, step_in, width_in,
)


cdef inline bint choose_tiles(Draft* draft, Tiling tiling) noexcept nogil:
    """Point the draft at the tiles of a tiling.

    Return False if the search can skip this tiling, because an earlier one gave the same tiles.
    """
    cdef Tiles* tiles = &draft.tilings[<int>tiling]
    draft.tiles = tiles
    if not tiles.is_known:
        cut_tiles(draft, tiling)
        tiles.is_new = True
        for other in range(TILINGS):
            if draft.tilings[other].is_known and are_same_tiles(tiles, &draft.tilings[other]):
                tiles.is_new = False
        tiles.is_known = True
    return tiles.is_new or draft.search.is_decided


cdef inline void forget_tiles(Draft* draft, unsigned long long outer_dims) noexcept nogil:
    """Discard the tiles that have been worked out. New ones have only one element along each of `outer_dims`."""
    draft.outer_dims = outer_dims
    for tiling in range(TILINGS):
        draft.tilings[tiling].is_known = False


cdef inline bint are_same_tiles(const Tiles* one, const Tiles* other) noexcept nogil:
    if one.shape.ndim != other.shape.ndim or one.first_loop != other.first_loop:
        return False
    for dim in range(one.shape.ndim):
        if one.shape.dims[dim] != other.shape.dims[dim] or one.shape.extents[dim] != other.shape.extents[dim]:
            return False
    return True


cdef inline void order_dims(int* order, const Job* job, int operand) noexcept nogil:
    """Write the job's dims to `order`, from the finest step in an operand to the coarsest.

    Along a dim on which a gather's indices change, the source is taken to move by that lookup's stride.
    """
    cdef Py_ssize_t steps[MAX_DIMS]
    for dim in range(job.loops.ndim):
        steps[dim] = magnitude(job.loops.dims[dim].step[operand])
        if job.kind == GATHER and operand == SOURCE:
            for number in range(job.loops.operands - INDICES):
                if job.loops.dims[dim].step[INDICES + number]:
                    steps[dim] += magnitude(job.terms[number].stride)
    order_by_steps(order, steps, job.loops.ndim)


cdef inline void order_by_steps(int* order, const Py_ssize_t* steps, int count) noexcept nogil:
    """Write the numbers of `count` dims to `order`, from the shortest step to the longest. Steps of 0 come last."""
    cdef int dim, place
    for dim in range(count):
        place = dim
        while place and is_finer(steps[dim], steps[order[place - 1]]):
            order[place] = order[place - 1]
            place -= 1
        order[place] = dim


cdef inline bint is_finer(Py_ssize_t step, Py_ssize_t other) noexcept nogil:
    """Return whether `step` is shorter than `other`. The unsigned `- 1` makes a step of 0 count as the longest."""
    return <size_t>magnitude(step) - 1 < <size_t>magnitude(other) - 1


cdef inline int leading_operand(Tiling tiling) noexcept nogil:
    """Return the operand in whose order the tiles follow each other.

    That is the target for TINY tiles and for tiles that are rows of the target. Otherwise it is the source, because the
    CPU stalls on reads and not on writes.
    """
    return TARGET if ROWS <= tiling <= SHORT_ROWS or tiling == TINY else SOURCE


cdef inline void cut_tiles(Draft* draft, Tiling tiling) noexcept nogil:
    """Fill in `draft.tiles` for one tiling: the shape, the count, the order and the runs."""
    cdef const Loops* loops = &draft.job.loops
    cdef Tiles* tiles = draft.tiles
    cdef TileShape* shape = &tiles.shape
    cdef Py_ssize_t tile[MAX_DIMS]
    cdef int orders[2][MAX_DIMS]
    cdef bint is_finest
    order_dims(orders[TARGET], draft.job, TARGET)
    order_dims(orders[SOURCE], draft.job, SOURCE)
    grow_tile(draft, tiling, tile, orders)
    shape.ndim = 0
    shape.count = 1
    tiles.count = 1
    tiles.first_loop = -1
    for dim in range(loops.ndim):
        if 1 < tile[dim] < loops.dims[dim].extent:
            is_finest = dim == orders[TARGET][0] or dim == orders[SOURCE][0]
            multiple = alignment(draft, tile[dim], is_finest)
            tile[dim] = evened(draft.machine, tile[dim], loops.dims[dim].extent, multiple)
        tiles.count *= ceil_div(loops.dims[dim].extent, tile[dim])
        if tile[dim] > 1:
            shape.dims[shape.ndim] = dim
            shape.extents[shape.ndim] = tile[dim]
            shape.ndim += 1
            shape.count *= tile[dim]
    if draft.job.kind == JOIN:
        shape.dims[shape.ndim] = JOINED
        shape.extents[shape.ndim] = draft.job.joined.extent
        shape.ndim += 1
        shape.count *= draft.job.joined.extent
    for place in reversed(range(loops.ndim)):
        dim = orders[leading_operand(tiling)][place]
        if tile[dim] < loops.dims[dim].extent:
            tiles.first_loop = dim
    tiles.runs[TARGET] = runs_in(draft, TARGET, NULL)
    tiles.runs[SOURCE] = runs_in(draft, SOURCE, NULL)


cdef inline Py_ssize_t tile_elements(const Draft* draft, Tiling tiling) noexcept nogil:
    """Return about how many elements a tile should have. For a join, an element is a whole row of the joined dim."""
    cdef const Job* job = draft.job
    cdef const Machine* machine = draft.machine
    cdef Py_ssize_t size = machine.tile_bytes
    cdef Py_ssize_t widest = max(job.width, job.target_width)
    cdef Py_ssize_t spacing = LANE  # The gap after a source element takes up cache too, and counts up to this size.
    if tiling == TINY:
        return max(min(machine.tiny_tile_count, size // widest), 1)
    if job.converts and job.loops.ndim == 1 and tiling != LONG_ROWS and may_stream(machine, job.footprint, 2):
        tiling = SHORT_ROWS  # Memory idles while a tile is converted, so short tiles keep it busier.
    if tiling == LONG_ROWS:
        size *= machine.long_tile_factor
    elif tiling == LARGE_SQUARE:
        size *= machine.large_tile_factor
    elif tiling == STRIP:
        size //= machine.strip_tile_divisor
    elif tiling == SMALL_SQUARE or tiling == SHORT_ROWS:
        size //= machine.small_tile_divisor
    for dim in range(job.loops.ndim):
        spacing = min(spacing, magnitude(job.loops.dims[dim].step[SOURCE]) or spacing)
    if job.kind == JOIN:
        widest *= job.joined.extent
    elif job.kind == COPY:
        widest = max(widest, spacing, job.recipe.scale_width if job.converts else 0)
    return max(size // widest, 1)


cdef inline void grow_tile(const Draft* draft, Tiling tiling, Py_ssize_t* tile, int[MAX_DIMS]* orders) noexcept nogil:
    """Write a tile's extent along each of the job's dims to `tile`.

    The tile starts as one element. Each round chooses the target or the source, as the tiling says, and doubles the
    tile along that side's innermost dim that can still grow. The rounds end when the tile is full.

    `orders` has the job's dims in the order of the target, and in that of the source. A tile takes all of a listed dim
    or only one element of it.
    """
    cdef const Loops* loops = &draft.job.loops
    cdef Py_ssize_t most = tile_elements(draft, tiling)
    cdef Py_ssize_t count = 1
    cdef Py_ssize_t grown
    cdef Py_ssize_t strip = ceil_div(draft.machine.strip_bytes, min(draft.job.width, draft.job.target_width))
    cdef Py_ssize_t runs[2]  # The tile's runs in the target and in the source have this many elements so far.
    cdef int growing[2]  # Each side's run would grow along this dim, or cannot grow if this is -1.
    cdef unsigned long long closed = draft.outer_dims  # A bit is set for each dim along which the tile may not grow.
    cdef int side, dim
    cdef bint is_whole = not closed and count_of(loops) <= most and draft.job.listed == NULL
    for dim in range(loops.ndim):
        tile[dim] = loops.dims[dim].extent if is_whole else 1
    while not is_whole:
        for side in range(2):
            runs[side] = 1
            growing[side] = -1
            for place in range(loops.ndim):
                dim = orders[side][place]
                runs[side] *= tile[dim]
                if tile[dim] < loops.dims[dim].extent and not closed >> dim & 1:
                    growing[side] = dim
                    break
        if tiling == SQUARE or tiling == SMALL_SQUARE or tiling == LARGE_SQUARE:
            side = SOURCE if runs[SOURCE] < runs[TARGET] and not only_repeats(draft.job, growing[TARGET]) else TARGET
        elif tiling == COLUMNS:
            side = TARGET if runs[TARGET] * draft.job.target_width < LINE else SOURCE
        elif tiling == BAND:
            side = TARGET if runs[TARGET] * max(draft.job.target_width, 2) < draft.machine.fetch_bytes else SOURCE
        else:
            side = SOURCE if tiling == STRIP and runs[SOURCE] < strip else TARGET
        dim = growing[side]
        if dim < 0:
            return
        grown = loops.dims[dim].extent if is_listed(loops, dim) else min(2 * tile[dim], loops.dims[dim].extent)
        if is_listed(loops, dim) and (grown > MAX_LISTED or count * grown > draft.machine.listed_tile_excess * most):
            closed |= 1ULL << dim
        elif count // tile[dim] * grown > draft.machine.tile_excess * most and not is_listed(loops, dim):
            return
        else:
            count = count // tile[dim] * grown
            tile[dim] = grown


cdef inline bint only_repeats(const Job* job, int dim) noexcept nogil:
    """Return whether a copy reads the same elements all along a dim, so that a longer tile has no more to read."""
    return job.kind == COPY and dim >= 0 and job.loops.dims[dim].step[SOURCE] == 0


cdef inline Py_ssize_t alignment(const Draft* draft, Py_ssize_t tile, bint is_finest) noexcept nogil:
    """Return the number that a tile's extent should stay a multiple of, so that whole vectors fill the tile.

    `tile` is the extent so far, which is a power of two. `is_finest` says whether the dim is innermost in target or
    source.
    """
    cdef Py_ssize_t width = min(draft.job.width, draft.job.target_width)
    cdef Py_ssize_t in_line = max(LINE // (width & -width), 1)  # This many elements fill whole cache lines.
    if is_finest:
        return max(min(tile // 4, in_line), min(tile, in_line // 4), 1)
    return in_line if tile >= draft.machine.aligned_lines * in_line else 1


cdef inline Py_ssize_t evened(
    const Machine* machine, Py_ssize_t tile, Py_ssize_t extent, Py_ssize_t multiple
) noexcept nogil:
    """Return an extent near `tile` with which tiles cover a dim of `extent` elements with the least work."""
    if extent >= machine.evened_tiles * tile:
        return tile
    cdef Py_ssize_t best = tile
    cdef Py_ssize_t least = covering_work(tile, extent, multiple)
    cdef Py_ssize_t count, size, work
    for count in range(max(extent // tile - 1, 1), extent // tile + 3):
        size = min(ceil_div(ceil_div(extent, count), multiple) * multiple, extent)
        work = covering_work(size, extent, multiple)
        if size <= machine.evened_excess * tile and work < least:
            best = size
            least = work
    return best


cdef inline Py_ssize_t covering_work(Py_ssize_t tile, Py_ssize_t extent, Py_ssize_t multiple) noexcept nogil:
    """Return a score for covering a dim with tiles, in sixteenths of an element.

    Overlapping elements count twice. Each tile adds a little, so that a tie goes to the cover with fewer tiles.
    """
    return ceil_div(extent, tile) * (16 * tile + multiple)


cdef inline TileRuns runs_in(const Draft* draft, int operand, TileLoops* starts) noexcept nogil:
    """Return the runs that a tile touches in an operand. Runs with a gap of up to a line between them count as one.

    Unless `starts` is NULL, it receives the loops that lead from run to run.
    """
    cdef const Loops* loops = &draft.job.loops
    cdef const TileShape* shape = &draft.tiles.shape
    cdef TileLoops unwanted_starts
    cdef Span run = Span(0, width_in(draft.job, operand))
    cdef TileRuns runs
    starts = &unwanted_starts if starts == NULL else starts
    start_tile_loops(starts, 2)
    for dim in range(shape.ndim):
        step = step_in(draft.job, shape.dims[dim], operand)
        if step == LISTED and not draft.job.lists_arrays:
            # For a cost estimate, listed offsets count as evenly spaced. If the caller wants `starts`, they count so
            # only when they are close enough to make one run.
            listed = listed_span(draft.job.listed, shape.extents[dim])
            spacing = ceil_div(listed.high - listed.low, shape.extents[dim] - 1)
            if starts == &unwanted_starts or spacing <= LINE:
                step = spacing
                starts.start[SOURCE] = listed.low
        if step:
            starts.dims[starts.ndim].extent = shape.extents[dim]
            starts.dims[starts.ndim].step[TARGET] = starts.dims[starts.ndim].step[SOURCE] = step
            starts.ndim += 1
    sort_dims(starts)
    while starts.ndim and starts.dims[0].step[TARGET] <= run.high + LINE:
        widen(&run, (starts.dims[0].extent - 1) * starts.dims[0].step[TARGET])
        drop_dim(starts, 0)
    runs.count = count_of(starts)
    runs.size = run.high
    runs.are_resumed = False
    cdef bint is_read_from_memory = operand != TARGET and draft.distances[SOURCE] == FAR
    runs.are_crowded = is_read_from_memory and is_crowded(draft.machine, starts, SOURCE)
    if draft.tiles.first_loop >= 0:
        step = magnitude(loops.dims[draft.tiles.first_loop].step[operand])
        runs.are_resumed = step != LISTED and step * extent_in(shape, draft.tiles.first_loop) <= runs.size + LINE
        if draft.job.kind == GATHER and operand == SOURCE and moves_indices(loops, draft.tiles.first_loop):
            runs.are_resumed = False
    return runs


cdef inline Py_ssize_t extent_in(const TileShape* shape, int job_dim) noexcept nogil:
    """Return a tile's extent along one of the job's dims."""
    for dim in range(shape.ndim):
        if shape.dims[dim] == job_dim:
            return shape.extents[dim]
    return 1


cdef inline double lines_of(TileRuns runs) noexcept nogil:
    """Estimate how many cache lines some runs touch. A run that is not resumed wastes parts of its end lines."""
    return runs.count * (runs.size + (0.0 if runs.are_resumed else 0.75 * LINE)) / LINE


cdef inline double memory_cost(const Costs* costs, TileRuns runs, int operand, Distance distance) noexcept nogil:
    """Return the cycles that it takes to write a tile's runs in the target, or to read them in another operand."""
    cdef int level = distance
    cdef double line = costs.read_line[level] if operand else costs.written_line[level]
    cdef double run = costs.read_run[level] if operand else costs.written_run[level]
    run = costs.resumed_run[level] if runs.are_resumed else run
    return lines_of(runs) * line + runs.count * (run + costs.crowded_run if runs.are_crowded else run)


cdef inline double plan_cost(const Draft* draft) noexcept nogil:
    """Return the cycles that the plan's present stages take over all tiles, or ILLEGAL."""
    cdef const Plan* plan = draft.plan
    cdef const Costs* costs = &draft.machine.costs
    cdef TileRuns target_runs = draft.tiles.runs[TARGET]
    cdef TileRuns source_runs = draft.tiles.runs[SOURCE]
    cdef double work = costs.tile
    cdef double reading = 0  # This is the work of the stages that read an array.
    cdef double writing = 0  # This is the work of the stages that write the target.
    cdef double hidden
    cdef double reads = memory_cost(costs, source_runs, SOURCE, draft.distances[SOURCE])
    cdef double writes = memory_cost(costs, target_runs, TARGET, draft.distances[TARGET])
    # Each stage but the last writes the tile to a buffer, whose lines take up cache too.
    cdef double lines = draft.tiles.shape.count * draft.job.width * (plan.stage_count - 1.0) / LINE
    for number in range(plan.stage_count):
        work += plan.stages[number].cost
        if SOURCE <= plan.stages[number].places[SOURCE] < BUFFER:
            reading += plan.stages[number].cost
        if plan.stages[number].places[TARGET] == TARGET:
            writing += plan.stages[number].cost
    if work == ILLEGAL or plan.table_size > TABLE_WORDS:
        return ILLEGAL
    cdef bint streams = plan.stages[plan.stage_count - 1].kernel == STREAM
    if target_runs.are_resumed and target_runs.count > draft.machine.unforeseen_factor * draft.machine.foreseen_runs:
        writes += lines_of(target_runs) * costs.unforeseen_line[<int>draft.distances[TARGET]]
    if streams:
        writes = lines_of(target_runs) * costs.streamed_line + target_runs.count * costs.streamed_run
    if plan.stage_count > 1 or source_runs.count > 1:  # Only such a plan uses a line twice, and suffers from evictions.
        lines += lines_of(source_runs) + lines_of(target_runs)
        work += max(lines - draft.machine.nearest_cache / <double>LINE, 0) * costs.evicted_line
    # A stage that touches an array does some of its work while it waits for that array's memory.
    hidden = min(reading, reads + writes) if plan.stage_count == 1 else min(reading, reads) + min(writing, writes)
    if plan.stage_count > 1 or streams:  # Other stages run while the last stage's stores are on their way.
        in_flight = costs.in_flight if streams else min(costs.draining[<int>draft.distances[TARGET]], writes)
        work -= min((work - writing) * costs.hidden_share, in_flight)
    work += reads + writes - costs.overlap * hidden
    if work * draft.tiles.count >= draft.machine.thread_cycles:
        return work * (draft.tiles.count + 1)  # The wait for the last thread's tile penalizes very large tiles.
    return work * draft.tiles.count


cdef inline void finish_plan(Draft* draft) noexcept nogil:
    """Complete the winning plan with its loops over the tiles."""
    cdef Plan* plan = draft.plan
    cdef const Loops* loops = &draft.job.loops
    cdef int order[MAX_DIMS]
    cdef Loop* loop
    plan.strategy = draft.search.best.strategy
    plan.tile_count = draft.tiles.count
    plan.loops.ndim = 0
    plan.loops.operands = loops.operands
    plan.listed_loop = -1
    plan.listed_operand = SOURCE
    order_dims(order, draft.job, leading_operand(plan.strategy.tiling))
    for place in range(loops.ndim):
        dim = order[place]
        loop = &plan.loops.dims[plan.loops.ndim]
        tile = extent_in(&draft.tiles.shape, dim)
        if tile == loops.dims[dim].extent:
            plan.holds_list |= is_listed(loops, dim)
            continue
        loop[0] = loops.dims[dim]
        plan.tile[plan.loops.ndim] = tile
        if is_listed(loops, dim):
            plan.listed_loop = plan.loops.ndim
            plan.listed_operand = TARGET if loop.step[TARGET] == LISTED else SOURCE
            loop.step[plan.listed_operand] = 0
        plan.loops.ndim += 1
