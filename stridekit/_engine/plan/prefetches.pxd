# Decides what a plan prefetches. `kernels/prefetches.pxd` explains how the prefetches are spread among other work.
#
# A program seldom finds its data in the caches, so a plan prefetches both operands of later tiles. If a job is
# repeated on data that does stay in the caches, a contest turns the prefetches off (see `contests.pxd`).

from stridekit._engine.plan.drafts cimport Draft, TileRuns, add_offsets
from stridekit._engine.plan.loops cimport SOURCE, TARGET, TileLoops, ceil_div
from stridekit._engine.plan.machine cimport FAR, LINE, Machine
from stridekit._engine.plan.plans cimport (
    CONVERT, JOIN, MOVE_LISTED, MOVE_TURNED, PICK, STREAM, TABLE_WORDS, TRANSPOSE, TRANSPOSE_TRIPLES, Plan, Prefetching,
    Stage,
)
from stridekit._engine.plan.steps cimport THROUGH_FLOAT32, Steps
from stridekit._engine.plan.tiles cimport lines_of, runs_in


cdef inline void plan_prefetching(Draft* draft) noexcept nogil:
    """Complete a plan whose loops and stages are built. A tile's prefetches are spread evenly over all its stages."""
    cdef Plan* plan = draft.plan
    cdef double lines[2]
    lines[SOURCE] = plan_operand(draft, SOURCE)
    lines[TARGET] = plan_operand(draft, TARGET)
    cdef Py_ssize_t batches = <Py_ssize_t>((lines[TARGET] + lines[SOURCE]) / draft.machine.batch_lines) + 1
    for operand in range(2):
        plan.prefetching[operand].batch_lines = <Py_ssize_t>(lines[operand] / batches) + 1
    plan.batch_credit = written_bytes(draft) // batches + 1


cdef inline bint has_prefetches(const Plan* plan) noexcept nogil:
    return plan.prefetching[SOURCE].run_count or plan.prefetching[TARGET].run_count


cdef inline Py_ssize_t written_bytes(const Draft* draft) noexcept nogil:
    """Return how many bytes all the stages together write for one tile."""
    cdef Py_ssize_t width = draft.job.width
    cdef Py_ssize_t total = 0
    for number in range(draft.plan.stage_count):
        if draft.plan.stages[number].kernel == CONVERT:
            width = draft.job.target_width
        total += draft.tiles.shape.count * width
    return total


cdef inline double plan_operand(Draft* draft, int operand) noexcept nogil:
    """Plan the prefetches of the target or of the source. Return how many lines they fetch for each tile."""
    cdef Plan* plan = draft.plan
    cdef const Machine* machine = draft.machine
    cdef Prefetching* prefetching = &plan.prefetching[operand]
    cdef bint streams = plan.stages[plan.stage_count - 1].kernel == STREAM
    cdef TileLoops starts
    prefetching.run_count = 0
    prefetching.pace = 0
    if draft.job.kind == JOIN or plan.strategy.kernel >= PICK or not plan.loops.ndim:
        return 0
    if draft.job.footprint < machine.least_prefetched and not streams:
        return 0
    if operand == TARGET and streams:  # Non-temporal stores do not read their lines.
        return 0
    cdef TileRuns runs = runs_in(draft, operand, &starts)
    if operand == SOURCE and lets_conversion_prefetch(draft, runs):
        return 0
    if not streams and is_foreseen(draft, runs, operand):  # The CPU's own prefetch stops while stores are streamed.
        return 0
    if plan.table_size + runs.count > TABLE_WORDS:
        return 0

    prefetching.runs = add_offsets(draft, &starts, SOURCE)
    prefetching.run_count = runs.count
    prefetching.run_bytes = runs.size
    prefetching.are_resumed = runs.are_resumed
    prefetching.pace = <Py_ssize_t>(lines_of(runs) * LINE / (draft.tiles.shape.count * draft.job.target_width) + 0.99)
    prefetching.advance = plan.loops.dims[0].step[operand] * plan.tile[0]
    prefetching.panel = 1
    if runs.are_resumed and prefetching.advance > 0:
        prefetching.panel = ceil_div(machine.fetch_bytes, prefetching.advance)
    cdef Py_ssize_t ahead = machine.bytes_ahead
    if plan.lookups and operand == SOURCE:  # A tile whose address comes from an index is likely to miss the TLB.
        ahead *= machine.lookup_ahead_factor
    prefetching.distance = prefetching.panel - 1 + ceil_div(ahead, runs.count * runs.size)
    return lines_of(runs)


cdef inline bint lets_conversion_prefetch(Draft* draft, TileRuns runs) noexcept nogil:
    """If a first stage converts one long run from main memory, tell it to prefetch as it goes, and return True."""
    cdef Plan* plan = draft.plan
    if runs.count > 1 or not runs.are_resumed or plan.stages[0].kernel != CONVERT or draft.distances[SOURCE] != FAR:
        return False
    cdef Steps* steps = <Steps*>&plan.tables[plan.stages[0].convert.steps]
    if steps.step[0].action != THROUGH_FLOAT32 or draft.job.width == 1 or plan.loops.dims[0].step[SOURCE] < 0:
        return False
    steps.ahead = draft.machine.bytes_ahead
    return True


cdef inline bint is_foreseen(const Draft* draft, TileRuns runs, int operand) noexcept nogil:
    """Return whether the CPU's own prefetch serves an operand better than ours would.

    It does if a kernel goes forwards through a few runs in long rows, and seldom pauses for another stage.
    """
    cdef const Plan* plan = draft.plan
    cdef const Machine* machine = draft.machine
    cdef const Stage* stage = &plan.stages[0 if operand == SOURCE else plan.stage_count - 1]
    cdef bint reads_little = draft.job.target_width >= machine.steady_widening * draft.job.width
    if not runs.are_resumed or runs.count > machine.foreseen_runs or plan.stage_count > 1 and not reads_little:
        return False
    if stage.kernel in (MOVE_TURNED, MOVE_LISTED) or TRANSPOSE <= stage.kernel <= TRANSPOSE_TRIPLES:
        return False  # These kernels jump about within a tile.
    if stage.start_count > 1 or stage.kernel != CONVERT and stage.inner.step[operand] < 0:
        return False
    return runs.count * runs.size > stage.outer.extent * machine.foreseen_row_bytes
