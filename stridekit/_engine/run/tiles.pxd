# Running a plan: each stage in turn, on each tile in turn.

from stridekit._engine.kernels.convert cimport Factors
from stridekit._engine.kernels.table cimport Kernels, Prefetcher, prefetch_rest
from stridekit._engine.kernels.words cimport i64, u64, u8
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.loops cimport TILE_OPERANDS, INDICES, SCALE, SHIFT, SOURCE, TARGET, ceil_div, lone_loop
from stridekit._engine.plan.machine cimport LINE
from stridekit._engine.plan.moves cimport choose_words
from stridekit._engine.plan.plans cimport (
    BUFFER, CONVERT, MAX_STAGES, MOVE, PLACES, STREAM, Job, Plan, Prefetching, Stage, IndexTerm, mended_index,
)
from stridekit._engine.plan.steps cimport Steps
from stridekit._engine.plan.small cimport start_lone_stage
from stridekit._engine.run.ends cimport run_on_copies
from stridekit._engine.run.scratch cimport Execution, Scratch, add_faults
from stridekit._engine.run.walks cimport Walker, start_walk, walk
from stridekit._engine.runtime.system cimport atomic_set


cdef struct Tile:
    address at[PLACES]  # With the displacement of its list and its lookups,
    Py_ssize_t displacement  # which is this much in the source.
    Py_ssize_t beyond  # The elements after it along the innermost loop.
    address next_target  # Where this thread's next tile begins, or 0.

cdef struct Panel:  # The tiles that are being prefetched.
    Walker ahead
    Py_ssize_t tiles, lines  # That are left of it.
    Py_ssize_t share  # The lines for each tile.


cdef inline void run_tiles(const void* shared, Py_ssize_t first, Py_ssize_t last, void* room) noexcept nogil:
    cdef Execution* call = <Execution*>shared
    cdef Scratch* scratch = <Scratch*>room
    cdef const Plan* plan = <const Plan*>call.plan
    cdef address kept[MAX_STAGES]
    cdef bint prefetches = plan.prefetching.run_count and call.may_prefetch
    cdef Prefetcher prefetcher = Prefetcher(0, NULL, 0, 0, 0, 0, 0)
    cdef Walker walker
    cdef Panel panel
    cdef Tile tile
    cdef int faults = 0
    for place in range(BUFFER, PLACES):
        tile.at[place] = <address>scratch.buffers[place - BUFFER]
    for number in range(plan.stage_count):
        kept[number] = 0
    start_walk(&walker, &plan.loops, plan.tile, call.job.loops.start, first)
    if prefetches:
        start_walk(&panel.ahead, &plan.loops, plan.tile, call.job.loops.start, first + plan.prefetching.distance)
        panel.tiles, prefetcher.pace = 0, plan.prefetching.pace
    for unit in range(first, last):
        if not find_tile(&tile, &walker, plan, call.job):
            atomic_set(&call.has_bad_index, 1)
            break
        tile.next_target = 0
        if unit + 1 < last:
            walk(&walker, &plan.loops, plan.tile)
            tile.next_target = walker.at[TARGET] if plan.listed_operand != TARGET else 0
        if prefetches:
            plan_fetches(&panel, &prefetcher, plan, call.job)
        for number in range(plan.stage_count):
            stage = &plan.stages[number]
            if stage.is_kept:
                if kept[number] == tile.at[stage.places[SOURCE]]:
                    continue
                kept[number] = tile.at[stage.places[SOURCE]]
            if stage.kernel == CONVERT:
                faults |= convert_rows(call.kernels, stage, plan.tables, &tile, scratch)
            elif run_stage(call, stage, &tile, &prefetcher, scratch):
                atomic_set(&call.has_bad_index, 1)
                break
        if prefetches:
            prefetch_rest(&prefetcher)
    if plan.stages[plan.stage_count - 1].kernel == STREAM:
        call.kernels.end_streaming()
    add_faults(call, faults)


cdef inline void run_backwards(const void* shared, Py_ssize_t first, Py_ssize_t last, void* room) noexcept nogil:
    """For a check of indices, which so leaves in each core's cache those that its share of the gather needs first."""
    cdef Py_ssize_t unit
    for unit in reversed(range(first, last)):
        run_tiles(shared, unit, unit + 1, room)


cdef inline bint find_tile(Tile* tile, const Walker* walker, const Plan* plan, const Job* job) noexcept nogil:
    """Returns False at a bad index."""
    tile.at[TARGET], tile.at[SOURCE] = walker.at[TARGET], walker.at[SOURCE]
    for operand in range(SOURCE + 1, plan.loops.operands):
        tile.at[operand] = walker.at[operand]
    if plan.listed_loop >= 0:
        tile.at[plan.listed_operand] += job.listed[walker.position[plan.listed_loop]]
    for number in range(plan.lookups):
        index = read_index(walker.at[INDICES + number], &job.terms[number])
        if index < 0:
            return False
        tile.at[SOURCE] += index * job.terms[number].stride
    tile.beyond = plan.loops.dims[0].extent - plan.tile[0] - walker.position[0] if plan.loops.ndim else 0
    tile.displacement = tile.at[SOURCE] - walker.at[SOURCE]
    return True


cdef inline Py_ssize_t read_index(address place, const IndexTerm* term) noexcept nogil:
    """Negative for a bad one."""
    cdef u64 bits = 0
    cdef int spare = 64 - 8 * term.width
    if term.width == 8 and not term.is_swapped:
        bits = (<u64*>place)[0]
    else:
        for byte in range(term.width):
            bits = bits << 8 | (<u8*>place)[byte if term.is_swapped else term.width - 1 - byte]
    return mended_index(<i64>(bits << spare) >> spare if term.is_signed else <i64>min(bits, ~0ULL >> 1), term)


cdef inline void plan_fetches(Panel* panel, Prefetcher* prefetcher, const Plan* plan, const Job* job) noexcept nogil:
    """Give the prefetcher this tile's share of a later panel."""
    if not panel.tiles:
        start_panel(panel, prefetcher, plan, job)
    prefetcher.lines = min(panel.share, panel.lines)
    panel.tiles, panel.lines = panel.tiles - 1, panel.lines - prefetcher.lines
    walk(&panel.ahead, &plan.loops, plan.tile)


cdef inline void start_panel(Panel* panel, Prefetcher* prefetcher, const Plan* plan, const Job* job) noexcept nogil:
    cdef const Prefetching* wanted = &plan.prefetching
    cdef Py_ssize_t left = plan.loops.dims[0].extent - panel.ahead.position[0]
    cdef Tile tile
    panel.tiles, panel.lines = wanted.panel if left >= wanted.panel * plan.tile[0] else ceil_div(left, plan.tile[0]), 0
    if find_tile(&tile, &panel.ahead, plan, job):
        prefetcher.base, prefetcher.run, prefetcher.end = tile.at[SOURCE], &plan.tables[wanted.runs], 0
        prefetcher.size = wanted.run_bytes + (panel.tiles - 1) * wanted.advance + (LINE - 1) * (not wanted.are_resumed)
        panel.lines = wanted.run_count * ceil_div(prefetcher.size, LINE)
    panel.share = panel.lines if panel.tiles == 1 else ceil_div(panel.lines, panel.tiles)


cdef inline bint run_stage(
    const Execution* call, const Stage* stage, const Tile* tile, Prefetcher* prefetcher, Scratch* scratch
) noexcept nogil:
    """Returns whether it met a bad index."""
    cdef const Plan* plan = <const Plan*>call.plan
    cdef address at[4]
    cdef int place = stage.places[SOURCE]
    cdef bint overreads = False, spills = False
    at[TARGET], at[SOURCE] = tile.at[stage.places[TARGET]], tile.at[place]
    at[2] = tile.at[stage.places[2]] if stage.operands > 2 else <address>prefetcher
    at[3] = -1 if not call.may_prefetch else tile.beyond if stage.pick.looks_beyond else 0
    if stage.overread:
        position = at[SOURCE] - call.job.loops.start[place] - (tile.displacement if place == SOURCE else 0)
        overreads = position > stage.last_safe
    if stage.spill and stage.target_bytes:  # That is harmless where this thread's next tile writes over it.
        spills = not at[TARGET] + stage.spill <= tile.next_target <= at[TARGET] + stage.target_bytes
    if overreads or spills:
        run_on_copies(call.kernels, stage[0], plan.tables, at, overreads, spills, scratch)
        return False
    return call.kernels.stages[<int>stage.kernel](stage, plan.tables, at)


cdef inline int convert_rows(
    const Kernels* kernels, const Stage* stage, const Py_ssize_t* tables, const Tile* tile, Scratch* scratch
) noexcept nogil:
    cdef address at[TILE_OPERANDS]
    cdef int faults = 0
    at[SCALE] = at[SHIFT] = 0
    for start in range(stage.start_count):
        for operand in range(stage.operands):
            at[operand] = tile.at[stage.places[operand]] + tables[stage.starts + operand * stage.start_count + start]
        for _ in range(stage.outer.extent):
            faults |= kernels.convert(
                <const Steps*>&tables[stage.convert.steps], at[TARGET], at[SOURCE], stage.inner.extent,
                Factors(at[SCALE], stage.convert.repeats[0]), Factors(at[SHIFT], stage.convert.repeats[1]), &scratch.numbers,
            )
            for operand in range(stage.operands):
                at[operand] += stage.outer.step[operand]
    return faults


cdef inline bint run_lone_stage(const Kernels* kernels, const Stage* stage, const address* at) noexcept nogil:
    cdef Py_ssize_t[TILE_OPERANDS] zeros = [0, 0, 0, 0]
    return kernels.stages[<int>stage.kernel](stage, zeros, at)


cdef inline void move_spaced(
    const Kernels* kernels, address target, Py_ssize_t target_step, address source, Py_ssize_t source_step,
    Py_ssize_t count, Py_ssize_t width, bint may_spill,
) noexcept nogil:
    cdef address[4] at = [target, source, 0, 0]
    cdef Stage stage
    stage.inner = stage.outer = lone_loop()
    stage.inner.extent, stage.inner.step[TARGET], stage.inner.step[SOURCE] = count, target_step, source_step
    start_lone_stage(&stage, MOVE, width)
    choose_words(&stage, may_spill)
    run_lone_stage(kernels, &stage, at)
