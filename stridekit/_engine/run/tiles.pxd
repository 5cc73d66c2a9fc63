# Runs a plan of tiles. A unit of work is one tile, and each of the plan's stages is run on it in turn:
#
#     source array ──stage──▶ buffer ──stage──▶ buffer ──stage──▶ target array
#
# Meanwhile the source of a later tile may be prefetched.
#
# A kernel works on whole vectors, so it may read and write a few bytes past the end of its tile:
#
#     [ the tile's bytes | excess ]
#
# An excess read is an "overread", and an excess write is a "spill". Their handling depends on where the bytes fall:
#
#     the excess                                         is
#     -------------------------------------------------  ------------------------------------------------------------
#     is read or written past the data in a buffer       harmless, since each buffer has spare room at its end
#     is read within the source array                    harmless, since the kernel drops those bytes
#     is written where this thread's next tile begins    harmless, since that tile then writes the right bytes there
#     would be read past the end of the source array     avoided by `ends.pxd`, which reads from a copy
#     would be written anywhere else in the target       avoided by `ends.pxd`, which writes to a copy

from stridekit._engine.kernels.checks cimport CHECKED, require
from stridekit._engine.kernels.convert cimport Factors
from stridekit._engine.kernels.table cimport Kernels, Prefetcher, prefetch_rest
from stridekit._engine.kernels.words cimport i64, u8, u64
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.loops cimport INDICES, SCALE, SHIFT, SOURCE, TARGET, TILE_OPERANDS, ceil_div, unit_loop
from stridekit._engine.plan.machine cimport LINE
from stridekit._engine.plan.moves cimport choose_words
from stridekit._engine.plan.plans cimport (
    BUFFER, BUFFER_BYTES, CONVERT, MAX_STAGES, MOVE, PLACES, STREAM, IndexTerm, Job, Plan, Prefetching, Stage,
    mended_index,
)
from stridekit._engine.plan.small cimport start_small_stage
from stridekit._engine.plan.steps cimport Steps
from stridekit._engine.run.ends cimport run_on_copies
from stridekit._engine.run.scratch cimport (
    BUFFER_ROOM, CANARY_BYTES, Execution, Scratch, add_faults, has_canary, put_canary,
)
from stridekit._engine.run.walks cimport Walker, start_walk, walk
from stridekit._engine.runtime.system cimport atomic_set


cdef struct Tile:  # Where one tile lies.
    address at[PLACES]  # The tile starts here in each operand and each buffer.
    Py_ssize_t displacement  # `job.listed` and the per-tile indices have added this many bytes to `at[SOURCE]`.
    Py_ssize_t elements_after  # This many elements follow the tile along the innermost loop.
    address next_target  # This thread's next tile starts here in the target. It is 0 if there is none, or if unknown.

cdef struct Panel:  # A few consecutive upcoming tiles, whose sources are prefetched together.
    Walker ahead  # This walker keeps a fixed number of tiles ahead of the tile that is being run.
    Py_ssize_t tiles_left  # The next panel starts after this many more tiles have been run.
    Py_ssize_t lines_left  # This many of the panel's cache lines have yet to be prefetched.
    Py_ssize_t lines_per_tile  # This many are prefetched while one tile is run.


cdef inline void run_tiles(const void* shared, Py_ssize_t first, Py_ssize_t last, void* memory) noexcept nogil:
    """Run the tiles from number `first` up to `last`. This is a `Work` of the pool."""
    cdef Execution* execution = <Execution*>shared
    cdef Scratch* scratch = <Scratch*>memory
    cdef const Plan* plan = <const Plan*>execution.plan
    cdef const Job* job = execution.job
    cdef address kept_sources[MAX_STAGES]  # A stage with `is_kept` is skipped if its source is still at this address.
    cdef bint prefetches = plan.prefetching.run_count and execution.may_prefetch
    cdef Prefetcher prefetcher = Prefetcher(0, NULL, 0, 0, 0, 0, 0)
    cdef Walker walker
    cdef Panel panel
    cdef Tile tile
    cdef int faults = 0
    for place in range(BUFFER, PLACES):
        tile.at[place] = <address>scratch.buffers[place - BUFFER]
        put_canary(canary_of(tile.at[place]))
    for number in range(plan.stage_count):
        kept_sources[number] = 0
    start_walk(&walker, &plan.loops, plan.tile, job.loops.start, first)
    if prefetches:
        start_walk(&panel.ahead, &plan.loops, plan.tile, job.loops.start, first + plan.prefetching.distance)
        panel.tiles_left = 0
        prefetcher.pace = plan.prefetching.pace

    for unit in range(first, last):
        if not find_tile(&tile, &walker, plan, job):
            atomic_set(&execution.has_failed, 1)
            break
        tile.next_target = 0
        if unit + 1 < last:
            walk(&walker, &plan.loops, plan.tile)
            if plan.listed_operand != TARGET:
                tile.next_target = walker.at[TARGET]
        if prefetches:
            assign_prefetches(&panel, &prefetcher, plan, job)
        for number in range(plan.stage_count):
            stage = &plan.stages[number]
            if stage.is_kept:
                if kept_sources[number] == tile.at[stage.places[SOURCE]]:
                    continue
                kept_sources[number] = tile.at[stage.places[SOURCE]]
            if stage.kernel == CONVERT:
                faults |= convert_rows(execution.kernels, stage, plan.tables, &tile, scratch)
            elif run_stage(execution, stage, &tile, &prefetcher, scratch):
                atomic_set(&execution.has_failed, 1)
                break
            if CHECKED:
                check_buffers(stage, plan.tables, &tile)
        if prefetches:
            prefetch_rest(&prefetcher)

    if plan.stages[plan.stage_count - 1].kernel == STREAM:
        execution.kernels.end_streaming()
    add_faults(execution, faults)


cdef inline void run_backwards(const void* shared, Py_ssize_t first, Py_ssize_t last, void* memory) noexcept nogil:
    """Run a range of tiles from the last to the first.

    The bounds check before a gather runs in this order. Each core's cache is then left holding the indices that the
    gather reads first.
    """
    cdef Py_ssize_t unit
    for unit in reversed(range(first, last)):
        run_tiles(shared, unit, unit + 1, memory)


# Finding a tile

cdef inline bint find_tile(Tile* tile, const Walker* walker, const Plan* plan, const Job* job) noexcept nogil:
    """Fill in where the walker's tile lies in each operand. Return False if a lookup meets a bad index."""
    tile.at[TARGET] = walker.at[TARGET]
    tile.at[SOURCE] = walker.at[SOURCE]
    for operand in range(SOURCE + 1, plan.loops.operands):
        tile.at[operand] = walker.at[operand]
    if plan.listed_loop >= 0:
        tile.at[plan.listed_operand] += job.listed[walker.position[plan.listed_loop]]
    for number in range(plan.lookups):
        index = read_index(walker.at[INDICES + number], &job.terms[number])
        if index < 0:
            return False
        tile.at[SOURCE] += index * job.terms[number].stride
    tile.elements_after = plan.loops.dims[0].extent - plan.tile[0] - walker.position[0] if plan.loops.ndim else 0
    tile.displacement = tile.at[SOURCE] - walker.at[SOURCE]
    return True


cdef inline Py_ssize_t read_index(address place, const IndexTerm* term) noexcept nogil:
    """Read one index of any integer dtype, and apply the lookup's mode. The result is negative if the index is bad."""
    cdef u64 bits = 0
    cdef int unused_bits = 64 - 8 * term.width
    if term.width == 8 and not term.is_swapped:
        bits = (<u64*>place)[0]
    else:
        for byte in range(term.width):
            bits = bits << 8 | (<u8*>place)[byte if term.is_swapped else term.width - 1 - byte]
    # A signed index is sign-extended. An unsigned one saturates at 2**63 - 1, so that it cannot turn negative.
    cdef i64 index = <i64>(bits << unused_bits) >> unused_bits if term.is_signed else <i64>min(bits, ~0ULL >> 1)
    return mended_index(index, term)


# Prefetching

cdef inline void assign_prefetches(
    Panel* panel, Prefetcher* prefetcher, const Plan* plan, const Job* job
) noexcept nogil:
    """Tell the prefetcher how many lines of the panel to fetch while the present tile is run."""
    if not panel.tiles_left:
        start_panel(panel, prefetcher, plan, job)
    prefetcher.lines = min(panel.lines_per_tile, panel.lines_left)
    panel.lines_left -= prefetcher.lines
    panel.tiles_left -= 1
    walk(&panel.ahead, &plan.loops, plan.tile)


cdef inline void start_panel(Panel* panel, Prefetcher* prefetcher, const Plan* plan, const Job* job) noexcept nogil:
    """Point the prefetcher at the source of the panel that starts at `panel.ahead`."""
    cdef const Prefetching* prefetching = &plan.prefetching
    cdef Py_ssize_t elements_left = plan.loops.dims[0].extent - panel.ahead.position[0]
    cdef Tile tile
    panel.tiles_left = prefetching.panel
    if elements_left < prefetching.panel * plan.tile[0]:  # A panel stops at the end of the innermost loop.
        panel.tiles_left = ceil_div(elements_left, plan.tile[0])
    panel.lines_left = 0
    if find_tile(&tile, &panel.ahead, plan, job):
        prefetcher.base = tile.at[SOURCE]
        prefetcher.run = &plan.tables[prefetching.runs]
        prefetcher.end = 0
        prefetcher.size = prefetching.run_bytes + (panel.tiles_left - 1) * prefetching.advance
        if not prefetching.are_resumed:  # No later panel fetches the cache line in which a run ends, so this one must.
            prefetcher.size += LINE - 1
        panel.lines_left = prefetching.run_count * ceil_div(prefetcher.size, LINE)
    panel.lines_per_tile = panel.lines_left if panel.tiles_left == 1 else ceil_div(panel.lines_left, panel.tiles_left)


# Running one stage

cdef inline bint run_stage(
    const Execution* execution, const Stage* stage, const Tile* tile, Prefetcher* prefetcher, Scratch* scratch
) noexcept nogil:
    """Run a stage on a tile, in such a way that its excess bytes do no harm. Return whether it met a bad index."""
    cdef const Plan* plan = <const Plan*>execution.plan
    cdef int source_place = stage.places[SOURCE]
    cdef address at[TILE_OPERANDS]
    at[TARGET] = tile.at[stage.places[TARGET]]
    at[SOURCE] = tile.at[source_place]
    # `at[2]` is the address of the stage's indices. If the stage has none, it is the prefetcher, which STREAM uses.
    at[2] = tile.at[stage.places[2]] if stage.operands > 2 else <address>prefetcher
    # `at[3]` is how many indices past the tile's end PICK may read in order to prefetch. -1 turns its prefetches off.
    if not execution.may_prefetch:
        at[3] = -1
    else:
        at[3] = tile.elements_after if stage.pick.looks_beyond else 0

    cdef bint overreads = False
    cdef bint spills = False
    if stage.overread:
        require(source_place < BUFFER, "only a stage that reads an array has an overread")
        position = at[SOURCE] - execution.job.loops.start[source_place]
        if source_place == SOURCE:
            position -= tile.displacement
        overreads = position > stage.last_safe
    if stage.spill and stage.target_bytes:
        # A spill is harmless if this thread's next tile starts within this one or at its end, and covers the spill.
        spills = not at[TARGET] + stage.spill <= tile.next_target <= at[TARGET] + stage.target_bytes
    if overreads or spills:
        require(stage.operands == 2, "a kernel that passes the end of its tile reads no indices")
        run_on_copies(execution.kernels, stage[0], plan.tables, at, overreads, spills, scratch)
        return False
    return execution.kernels.stages[<int>stage.kernel](stage, plan.tables, at)


cdef inline int convert_rows(
    const Kernels* kernels, const Stage* stage, const Py_ssize_t* tables, const Tile* tile, Scratch* scratch
) noexcept nogil:
    """Run a CONVERT stage on a tile, with one call of the kernel for each row. Return the floating-point faults."""
    cdef const Steps* steps = <const Steps*>&tables[stage.convert.steps]
    cdef address at[TILE_OPERANDS]
    cdef int faults = 0
    at[SCALE] = 0
    at[SHIFT] = 0
    for start in range(stage.start_count):
        for operand in range(stage.operands):
            at[operand] = tile.at[stage.places[operand]] + tables[stage.starts + operand * stage.start_count + start]
        for _ in range(stage.outer.extent):
            faults |= kernels.convert(
                steps, at[TARGET], at[SOURCE], stage.inner.extent, Factors(at[SCALE], stage.convert.repeats[0]),
                Factors(at[SHIFT], stage.convert.repeats[1]), &scratch.numbers,
            )
            for operand in range(stage.operands):
                at[operand] += stage.outer.step[operand]
    return faults


cdef inline address canary_of(address buffer) noexcept nogil:
    """Return the address of a buffer's canary, which is at the far end of its spare room."""
    return buffer + BUFFER_ROOM - CANARY_BYTES


cdef inline void check_buffers(const Stage* stage, const Py_ssize_t* tables, const Tile* tile) noexcept nogil:
    """Assert that a stage which has just run has stayed within the buffers that it uses."""
    for operand in range(stage.operands):
        if stage.places[operand] < BUFFER:
            continue
        require(has_canary(canary_of(tile.at[stage.places[operand]])), "a stage writes only within its buffer")
        for start in range(stage.start_count):
            first_row = tables[stage.starts + operand * stage.start_count + start]
            last_row = first_row + (stage.outer.extent - 1) * stage.outer.step[operand]
            require(0 <= first_row < BUFFER_BYTES and 0 <= last_row < BUFFER_BYTES, "a stage's rows lie in its buffer")


# Stages without a plan

cdef inline bint run_small_stage(const Kernels* kernels, const Stage* stage, const address* at) noexcept nogil:
    """Run a stage made by `start_small_stage`, on the addresses in `at`. Return whether it met a bad index."""
    cdef Py_ssize_t[TILE_OPERANDS] zero_starts = [0, 0, 0, 0]
    return kernels.stages[<int>stage.kernel](stage, zero_starts, at)


cdef inline void move_spaced(
    const Kernels* kernels, address target, Py_ssize_t target_step, address source, Py_ssize_t source_step,
    Py_ssize_t count, Py_ssize_t width, bint may_spill,
) noexcept nogil:
    """Copy `count` evenly spaced elements of `width` bytes.

    With `may_spill`, an element may be moved by one load and store that are wider than the element.
    """
    cdef address[TILE_OPERANDS] at = [target, source, 0, 0]
    cdef Stage stage
    stage.outer = unit_loop()
    stage.inner = unit_loop()
    stage.inner.extent = count
    stage.inner.step[TARGET] = target_step
    stage.inner.step[SOURCE] = source_step
    start_small_stage(&stage, MOVE, width)
    choose_words(&stage, may_spill)
    run_small_stage(kernels, &stage, at)
