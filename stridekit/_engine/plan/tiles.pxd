# Cutting a job into tiles: their shape, their order, and what their memory costs.

from stridekit._engine.plan.drafts cimport ILLEGAL, TILINGS, TileShape, Draft, TileRuns, Tiles, add_offsets
from stridekit._engine.plan.loops cimport (
    INDICES, LISTED, MAX_DIMS, SOURCE, TARGET, TileLoops, Loop, Loops, Span, ceil_div, count_of, drop_dim, is_listed,
    listed_span, magnitude, sort_dims, start_block, widen,
)
from stridekit._engine.plan.machine cimport FAR, LANE, LINE, Costs, Distance, may_stream
from stridekit._engine.plan.moves cimport is_crowded
from stridekit._engine.plan.plans cimport (
    BAND, BUFFER, COLUMNS, CONVERT, COPY, GATHER, JOIN, JOINED, LARGE_SQUARE, LONG_ROWS, MAX_LISTED, PICK, ROWS,
    SHORT_ROWS, SMALL_SQUARE, SQUARE, STREAM, STRIP, TABLE_WORDS, TINY, Job, Plan, Prefetching, Tiling, moves_indices,
    step_in, width_in,
)
from stridekit._engine.plan.steps cimport THROUGH_FLOAT32, Steps


cdef inline bint choose_tiles(Draft* draft, Tiling tiling) noexcept nogil:
    """Returns False if an earlier tiling has given the same tiles."""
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
    draft.outer_dims = outer_dims
    for tiling in range(TILINGS):
        draft.tilings[tiling].is_known = False


cdef inline bint are_same_tiles(const Tiles* one, const Tiles* other) noexcept nogil:
    if one.box.ndim != other.box.ndim or one.first_loop != other.first_loop:
        return False
    for dim in range(one.box.ndim):
        if one.box.dims[dim] != other.box.dims[dim] or one.box.extents[dim] != other.box.extents[dim]:
            return False
    return True


cdef inline void order_dims(int* order, const Job* job, int operand) noexcept nogil:
    """The job's. Where an index moves, the source moves by its lookup's stride."""
    cdef Py_ssize_t steps[MAX_DIMS]
    for dim in range(job.loops.ndim):
        steps[dim] = magnitude(job.loops.dims[dim].step[operand])
        for number in range(job.loops.operands - INDICES if job.kind == GATHER and operand == SOURCE else 0):
            steps[dim] += magnitude(job.terms[number].stride) if job.loops.dims[dim].step[INDICES + number] else 0
    order_by_steps(order, steps, job.loops.ndim)


cdef inline void order_by_steps(int* order, const Py_ssize_t* steps, int count) noexcept nogil:
    """From the shortest step to the longest, with those that only repeat at the end."""
    cdef int dim, place
    for dim in range(count):
        place = dim
        while place and is_finer(steps[dim], steps[order[place - 1]]):
            order[place] = order[place - 1]
            place -= 1
        order[place] = dim


cdef inline bint is_finer(Py_ssize_t step, Py_ssize_t other) noexcept nogil:
    return <size_t>magnitude(step) - 1 < <size_t>magnitude(other) - 1


cdef inline int leading_operand(Tiling tiling) noexcept nogil:
    """The one in whose order tiles follow each other. Reads must be waited for, and writes need not be."""
    return TARGET if ROWS <= tiling <= SHORT_ROWS or tiling == TINY else SOURCE


cdef inline void cut_tiles(Draft* draft, Tiling tiling) noexcept nogil:
    cdef const Loops* loops = &draft.job.loops
    cdef Tiles* tiles = draft.tiles
    cdef TileShape* box = &tiles.box
    cdef Py_ssize_t tile[MAX_DIMS]
    cdef int orders[2][MAX_DIMS]
    cdef bint is_finest
    order_dims(orders[TARGET], draft.job, TARGET)
    order_dims(orders[SOURCE], draft.job, SOURCE)
    grow_tile(draft, tiling, tile, orders)
    box.ndim, box.count, tiles.count, tiles.first_loop = 0, 1, 1, -1
    for dim in range(loops.ndim):
        if 1 < tile[dim] < loops.dims[dim].extent:
            is_finest = dim == orders[TARGET][0] or dim == orders[SOURCE][0]
            tile[dim] = evened(tile[dim], loops.dims[dim].extent, alignment(draft.job, tile[dim], is_finest))
        tiles.count *= ceil_div(loops.dims[dim].extent, tile[dim])
        if tile[dim] > 1:
            box.dims[box.ndim], box.extents[box.ndim] = dim, tile[dim]
            box.ndim, box.count = box.ndim + 1, box.count * tile[dim]
    if draft.job.kind == JOIN:
        box.dims[box.ndim], box.extents[box.ndim] = JOINED, draft.job.joined.extent
        box.ndim, box.count = box.ndim + 1, box.count * draft.job.joined.extent
    for place in reversed(range(loops.ndim)):
        dim = orders[leading_operand(tiling)][place]
        if tile[dim] < loops.dims[dim].extent:
            tiles.first_loop = dim
    tiles.runs[TARGET], tiles.runs[SOURCE] = runs_in(draft, TARGET, NULL), runs_in(draft, SOURCE, NULL)


cdef inline Py_ssize_t tile_elements(const Draft* draft, Tiling tiling) noexcept nogil:
    cdef const Job* job = draft.job
    cdef Py_ssize_t size = draft.machine.tile_bytes, widest = max(job.width, job.target_width), spacing = LANE
    if tiling == TINY:
        return max(min(<Py_ssize_t>LINE, size // widest), 1)
    if job.converts and job.loops.ndim == 1 and tiling != LONG_ROWS and may_stream(draft.machine, job.footprint, 2):
        tiling = SHORT_ROWS  # Memory idles while a tile is converted.
    size = 8 * size if tiling == LONG_ROWS else size // 2 if tiling == STRIP else size
    size = size // 4 if tiling == SMALL_SQUARE or tiling == SHORT_ROWS else 2 * size if tiling == LARGE_SQUARE else size
    for dim in range(job.loops.ndim):
        spacing = min(spacing, magnitude(job.loops.dims[dim].step[SOURCE]) or spacing)
    if job.kind == JOIN:
        widest *= job.joined.extent
    elif job.kind == COPY:
        widest = max(widest, spacing, job.recipe.scale_width if job.converts else 0)
    return max(size // widest, 1)


cdef inline void grow_tile(const Draft* draft, Tiling tiling, Py_ssize_t* tile, int[MAX_DIMS]* orders) noexcept nogil:
    """Double the run in the target or the source, by turns, until the tile is full."""
    cdef const Loops* loops = &draft.job.loops
    cdef Py_ssize_t most = tile_elements(draft, tiling), count = 1, grown
    cdef Py_ssize_t strip = ceil_div(2 * LANE, min(draft.job.width, draft.job.target_width))
    cdef Py_ssize_t runs[2]
    cdef int growing[2]
    cdef unsigned long long closed = draft.outer_dims
    cdef int side, dim
    cdef bint is_whole = not closed and count_of(loops) <= most and draft.job.listed == NULL
    for dim in range(loops.ndim):
        tile[dim] = loops.dims[dim].extent if is_whole else 1
    while not is_whole:
        for side in range(2):
            runs[side], growing[side] = 1, -1
            for place in range(loops.ndim):
                dim = orders[side][place]
                runs[side] *= tile[dim]
                if tile[dim] < loops.dims[dim].extent and not closed >> dim & 1:
                    growing[side] = dim
                    break
        if tiling == SQUARE or tiling == SMALL_SQUARE or tiling == LARGE_SQUARE:
            side = SOURCE if runs[SOURCE] < runs[TARGET] else TARGET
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
        if is_listed(loops, dim) and (grown > MAX_LISTED or count * grown > 2 * most):
            closed |= 1ULL << dim
        elif 4 * (count // tile[dim]) * grown > 5 * most and not is_listed(loops, dim):
            return
        else:
            count, tile[dim] = count // tile[dim] * grown, grown


cdef inline Py_ssize_t alignment(const Job* job, Py_ssize_t tile, bint is_finest) noexcept nogil:
    """What a tile's extent, which is a power of two, should stay a multiple of, so that vectors fill it."""
    cdef Py_ssize_t width = min(job.width, job.target_width), in_line = max(LINE // (width & -width), 1)
    if is_finest:
        return max(min(tile // 4, in_line), min(tile, in_line // 4), 1)
    return in_line if tile >= 8 * in_line else 1


cdef inline Py_ssize_t evened(Py_ssize_t tile, Py_ssize_t extent, Py_ssize_t multiple) noexcept nogil:
    """An extent near `tile` at which the last tile overlaps the one before as little as can be."""
    cdef Py_ssize_t best = tile, least = ceil_div(extent, tile) * (16 * tile + multiple), count, size, work
    for count in range(max(extent // tile - 1, 1), extent // tile + 3 if extent < 32 * tile else 0):
        size = min(ceil_div(ceil_div(extent, count), multiple) * multiple, extent)
        work = ceil_div(extent, size) * (16 * size + multiple)
        if 2 * size <= 3 * tile and work < least:
            best, least = size, work
    return best


cdef inline TileRuns runs_in(const Draft* draft, int operand, TileLoops* starts) noexcept nogil:
    """`starts`, if it is given, gets the loops over the runs."""
    cdef const Loops* loops = &draft.job.loops
    cdef const TileShape* box = &draft.tiles.box
    cdef TileLoops own
    cdef Span run = Span(0, width_in(draft.job, operand))
    cdef TileRuns runs
    starts = &own if starts == NULL else starts
    start_block(starts, 2)
    for dim in range(box.ndim):
        step = step_in(draft.job, box.dims[dim], operand)
        if step == LISTED and not draft.job.lists_arrays:  # Offsets that lie close make one run, whatever their order.
            listed = listed_span(draft.job.listed, box.extents[dim])
            spacing = ceil_div(listed.high - listed.low, box.extents[dim] - 1)
            if starts == &own or spacing <= LINE:
                step, starts.start[SOURCE] = spacing, listed.low
        if step:
            starts.dims[starts.ndim].extent = box.extents[dim]
            starts.dims[starts.ndim].step[TARGET] = starts.dims[starts.ndim].step[SOURCE] = step
            starts.ndim += 1
    sort_dims(starts)
    while starts.ndim and starts.dims[0].step[TARGET] <= run.high + LINE:
        widen(&run, (starts.dims[0].extent - 1) * starts.dims[0].step[TARGET])
        drop_dim(starts, 0)
    runs.count, runs.size, runs.are_resumed = count_of(starts), run.high, False
    runs.are_crowded = operand and draft.distances[SOURCE] == FAR and is_crowded(draft.machine, starts, SOURCE)
    if draft.tiles.first_loop >= 0:
        step = magnitude(loops.dims[draft.tiles.first_loop].step[operand])
        runs.are_resumed = step != LISTED and step * extent_in(box, draft.tiles.first_loop) <= runs.size + LINE
        if draft.job.kind == GATHER and operand == SOURCE and moves_indices(loops, draft.tiles.first_loop):
            runs.are_resumed = False
    return runs


cdef inline Py_ssize_t extent_in(const TileShape* box, int job_dim) noexcept nogil:
    for dim in range(box.ndim):
        if box.dims[dim] == job_dim:
            return box.extents[dim]
    return 1


cdef inline double lines_of(TileRuns runs) noexcept nogil:
    return runs.count * (runs.size + (0.0 if runs.are_resumed else 0.75 * LINE)) / LINE


cdef inline double memory_cost(const Costs* costs, TileRuns runs, int operand, Distance distance) noexcept nogil:
    cdef int level = distance
    cdef double line = costs.read_line[level] if operand else costs.written_line[level]
    cdef double run = costs.read_run[level] if operand else costs.written_run[level]
    run = costs.resumed_run[level] if runs.are_resumed else run
    return lines_of(runs) * line + runs.count * (run + costs.crowded_run * runs.are_crowded)


cdef inline double plan_cost(const Draft* draft) noexcept nogil:
    """Of the stages so far, over all tiles."""
    cdef const Plan* plan = draft.plan
    cdef const Costs* costs = &draft.machine.costs
    cdef TileRuns target_runs = draft.tiles.runs[TARGET], source_runs = draft.tiles.runs[SOURCE]
    cdef double work = costs.tile, reading = 0, writing = 0, hidden
    cdef double reads = memory_cost(costs, source_runs, SOURCE, draft.distances[SOURCE])
    cdef double writes = memory_cost(costs, target_runs, TARGET, draft.distances[TARGET])
    cdef double lines = draft.tiles.box.count * draft.job.width * (plan.stage_count - 1.0) / LINE
    for number in range(plan.stage_count):
        work += plan.stages[number].cost
        reading += plan.stages[number].cost if SOURCE <= plan.stages[number].places[SOURCE] < BUFFER else 0
        writing += plan.stages[number].cost if plan.stages[number].places[TARGET] == TARGET else 0
    if work == ILLEGAL or plan.table_size > TABLE_WORDS:
        return ILLEGAL
    cdef bint streams = plan.stages[plan.stage_count - 1].kernel == STREAM
    if target_runs.are_resumed and target_runs.count > 4 * draft.machine.foreseen_runs:  # Too many to follow.
        writes += lines_of(target_runs) * costs.unforeseen_line[<int>draft.distances[TARGET]]
    if streams:
        writes = lines_of(target_runs) * costs.streamed_line + target_runs.count * costs.streamed_run
    if plan.stage_count > 1 or source_runs.count > 1:  # Else no line is used twice.
        lines += lines_of(source_runs) + lines_of(target_runs)
        work += max(lines - draft.machine.nearest_cache / <double>LINE, 0) * costs.evicted_line
    hidden = min(reading, reads + writes) if plan.stage_count == 1 else min(reading, reads) + min(writing, writes)
    if plan.stage_count > 1 or streams:  # Other stages run while the last one's lines are on their way.
        in_flight = costs.in_flight if streams else min(costs.draining[<int>draft.distances[TARGET]], writes)
        work -= min((work - writing) * costs.hidden_share, in_flight)
    work += reads + writes - costs.overlap * hidden
    # Threads wait for the last tile, which speaks against very large ones.
    return work * (draft.tiles.count + (work * draft.tiles.count >= draft.machine.thread_cycles))


cdef inline void finish_plan(Draft* draft) noexcept nogil:
    """Give the plan its loops over the tiles."""
    cdef Plan* plan = draft.plan
    cdef const Loops* loops = &draft.job.loops
    cdef int order[MAX_DIMS]
    cdef Loop* loop
    plan.strategy, plan.tile_count = draft.search.best.strategy, draft.tiles.count
    plan.loops.ndim, plan.loops.operands, plan.listed_loop, plan.listed_operand = 0, loops.operands, -1, SOURCE
    order_dims(order, draft.job, leading_operand(plan.strategy.tiling))
    for place in range(loops.ndim):
        dim, loop = order[place], &plan.loops.dims[plan.loops.ndim]
        tile = extent_in(&draft.tiles.box, dim)
        if tile == loops.dims[dim].extent:
            plan.holds_list |= is_listed(loops, dim)
            continue
        loop[0], plan.tile[plan.loops.ndim] = loops.dims[dim], tile
        if is_listed(loops, dim):
            plan.listed_loop, plan.listed_operand = plan.loops.ndim, TARGET if loop.step[TARGET] == LISTED else SOURCE
            loop.step[plan.listed_operand] = 0
        plan.loops.ndim += 1
    plan_prefetching(draft)


cdef inline void plan_prefetching(Draft* draft) noexcept nogil:
    """The CPU's own prefetch follows only a few long runs, and stops while stores are streamed."""
    cdef Plan* plan = draft.plan
    cdef Prefetching* prefetching = &plan.prefetching
    cdef TileLoops starts
    cdef TileRuns runs = runs_in(draft, SOURCE, &starts)
    cdef bint streams = plan.stages[plan.stage_count - 1].kernel == STREAM
    cdef bint is_steady = plan.stage_count == 1 or draft.job.target_width >= 4 * draft.job.width  # Or little is read.
    cdef bint is_foreseen = runs.are_resumed and runs.count <= draft.machine.foreseen_runs and is_steady
    cdef bint is_scattered = draft.job.kind == COPY and runs.count > draft.machine.foreseen_runs
    is_scattered = is_scattered and starts.dims[0].step[SOURCE] > 2 * runs.size
    prefetching.run_count = 0
    if draft.job.kind == JOIN or plan.strategy.kernel >= PICK:
        return
    if draft.distances[SOURCE] != FAR and not (is_scattered and draft.job.footprint >= draft.machine.scattered_bytes):
        return
    if runs.count == 1 and runs.are_resumed and plan.stages[0].kernel == CONVERT:
        steps = <Steps*>&plan.tables[plan.stages[0].convert.steps]
        if steps.step[0].action == THROUGH_FLOAT32 and draft.job.width > 1 and plan.loops.dims[0].step[SOURCE] > 0:
            steps.ahead = draft.machine.bytes_ahead  # It does so as it goes, so that memory never idles.
            return
    if not streams and (is_foreseen or runs.count * runs.size > 3 * draft.machine.tile_bytes):
        return
    if plan.table_size + runs.count > TABLE_WORDS or not plan.loops.ndim:
        return
    prefetching.runs, prefetching.run_count = add_offsets(draft, &starts, SOURCE), runs.count
    prefetching.run_bytes, prefetching.panel, prefetching.are_resumed = runs.size, 1, runs.are_resumed
    prefetching.pace = <Py_ssize_t>(lines_of(runs) * LINE / (draft.tiles.box.count * draft.job.target_width) + 0.99)
    prefetching.advance = plan.loops.dims[0].step[SOURCE] * plan.tile[0]
    if runs.are_resumed and prefetching.advance > 0:
        prefetching.panel = ceil_div(draft.machine.fetch_bytes, prefetching.advance)
    ahead = draft.machine.bytes_ahead * (4 if plan.lookups else 1)  # A lookup waits for the address of a page, too.
    prefetching.distance = prefetching.panel + ceil_div(ahead, runs.count * runs.size)
