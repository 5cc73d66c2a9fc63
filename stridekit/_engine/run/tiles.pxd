# Runs a plan of tiles. A unit of work is one tile, and each of the plan's stages is run on it in turn:
#
#     source array ──stage──▶ buffer ──stage──▶ buffer ──stage──▶ target array
#
# Meanwhile a later tile is prefetched (see `prefetches.pxd`).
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
from stridekit._engine.kernels.prefetches cimport Prefetcher, note_progress
from stridekit._engine.kernels.table cimport Kernels
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.loops cimport SCALE, SHIFT, SOURCE, TARGET, TILE_OPERANDS, unit_loop
from stridekit._engine.plan.moves cimport choose_words
from stridekit._engine.plan.plans cimport (
    BUFFER, BUFFER_BYTES, CONVERT, MAX_STAGES, MOVE, PLACES, STREAM, Job, Plan, Stage,
)
from stridekit._engine.plan.prefetches cimport has_prefetches
from stridekit._engine.plan.small cimport start_small_stage
from stridekit._engine.plan.steps cimport Steps
from stridekit._engine.run.ends cimport run_on_copies
from stridekit._engine.run.places cimport Tile, find_tile
from stridekit._engine.run.prefetches cimport Panel, end_tile, start_idle, start_prefetching, start_tile
from stridekit._engine.run.scratch cimport (
    BUFFER_ROOM, CANARY_BYTES, Execution, Scratch, add_faults, has_canary, put_canary,
)
from stridekit._engine.run.walks cimport Walker, start_walk, walk
from stridekit._engine.runtime.system cimport atomic_set


cdef inline void run_tiles(const void* shared, Py_ssize_t first, Py_ssize_t last, void* memory) noexcept nogil:
    """Run the tiles from number `first` up to `last`. This is a `Work` of the pool."""
    cdef Execution* execution = <Execution*>shared
    cdef Scratch* scratch = <Scratch*>memory
    cdef const Plan* plan = <const Plan*>execution.plan
    cdef const Job* job = execution.job
    cdef address kept_sources[MAX_STAGES]  # A stage with `is_kept` is skipped if its source is still at this address.
    cdef bint prefetches = has_prefetches(plan) and execution.may_prefetch
    cdef Prefetcher prefetcher
    cdef Walker walker
    cdef Panel panels[2]
    cdef Tile tile
    cdef int faults = 0
    for place in range(BUFFER, PLACES):
        tile.at[place] = <address>scratch.buffers[place - BUFFER]
    for number in range(plan.stage_count):
        kept_sources[number] = 0
        if CHECKED:
            put_canaries(&plan.stages[number], &tile)
    start_walk(&walker, &plan.loops, plan.tile, job.loops.start, first)
    start_idle(&prefetcher)
    if prefetches:
        start_prefetching(&prefetcher, panels, plan, job, first)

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
            start_tile(&prefetcher, panels, plan, job)
        for number in range(plan.stage_count):
            stage = &plan.stages[number]
            if stage.is_kept:
                if kept_sources[number] == tile.at[stage.places[SOURCE]]:
                    continue
                kept_sources[number] = tile.at[stage.places[SOURCE]]
            if stage.kernel == CONVERT:
                faults |= convert_rows(execution.kernels, stage, plan.tables, &tile, &prefetcher, scratch)
            elif run_stage(execution, stage, &tile, &prefetcher, scratch):
                atomic_set(&execution.has_failed, 1)
                break
            if CHECKED:
                check_buffers(stage, plan.tables, &tile)
        if prefetches:
            end_tile(&prefetcher)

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
    at[2] = tile.at[stage.places[2]] if stage.operands > 2 else 0  # These are the stage's indices.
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
        run_on_copies(execution.kernels, stage[0], plan.tables, at, prefetcher, overreads, spills, scratch)
        return False
    return execution.kernels.stages[<int>stage.kernel](stage, plan.tables, at, prefetcher)


cdef inline int convert_rows(
    const Kernels* kernels, const Stage* stage, const Py_ssize_t* tables, const Tile* tile, Prefetcher* prefetcher,
    Scratch* scratch,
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
            note_progress(prefetcher, stage.inner.extent * steps.target_width)
            for operand in range(stage.operands):
                at[operand] += stage.outer.step[operand]
    return faults


cdef inline address canary_of(address buffer) noexcept nogil:
    """Return the address of a buffer's canary, which is at the far end of its spare room."""
    return buffer + BUFFER_ROOM - CANARY_BYTES


cdef inline void put_canaries(const Stage* stage, const Tile* tile) noexcept nogil:
    """Put a canary in each buffer that a stage uses. The other buffers may hold the operands of a traversal."""
    for operand in range(stage.operands):
        if stage.places[operand] >= BUFFER:
            put_canary(canary_of(tile.at[stage.places[operand]]))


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
    cdef Prefetcher prefetcher
    start_idle(&prefetcher)
    return kernels.stages[<int>stage.kernel](stage, zero_starts, at, &prefetcher)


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
