# Runs a direct gather, whose three methods `plan/direct_gathers.pxd` describes. A unit of work is one tile.
#
# By strips, a tile has a few columns of the result. Its picks would each touch another line and another page of the
# table, so those columns of the table are first packed together:
#
#     table                   buffer        result
#     . . a b . . . .         a b           . . e b . . . .
#     . . c d . . . .   -->   c d    -->    . . a f . . . .
#     . . e f . . . .         e f           . . e d . . . .

from stridekit._engine.kernels.checks cimport require
from stridekit._engine.kernels.prefetches cimport prefetch_run
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.direct_gathers cimport BY_BANDS, BY_STRIPS, PACKED_BYTES, DirectGather
from stridekit._engine.plan.loops cimport INDICES, SOURCE, TARGET, TILE_OPERANDS, Loops, ceil_div
from stridekit._engine.plan.machine cimport LINE
from stridekit._engine.plan.plans cimport Stage
from stridekit._engine.run.scratch cimport Execution, Scratch
from stridekit._engine.run.tiles cimport run_small_stage
from stridekit._engine.run.walks cimport Walker, start_walk, walk
from stridekit._engine.runtime.system cimport atomic_set


cdef inline void run_direct_gather(const void* shared, Py_ssize_t first, Py_ssize_t last, void* memory) noexcept nogil:
    """Run the tiles from number `first` up to `last`. This is a `Work` of the pool."""
    cdef Execution* execution = <Execution*>shared
    cdef const DirectGather* plan = <const DirectGather*>execution.plan
    cdef const Loops* loops = &execution.job.loops
    cdef address buffer = <address>(<Scratch*>memory).buffers
    cdef bint is_bad = False
    cdef Walker walker
    if first == 0:
        prefetch_run(loops.start[SOURCE] + plan.warmed.low, plan.warmed.high - plan.warmed.low)
    start_walk(&walker, loops, plan.tile, loops.start, first)
    for _ in range(first, last):
        if plan.method == BY_BANDS:
            execution.kernels.pick_columns(&plan.banding, walker.at[TARGET], walker.at[SOURCE], buffer)
        elif plan.method == BY_STRIPS:
            pack_strip(execution, buffer, walker.at[SOURCE])
            is_bad = pick_from_strip(execution, &walker, buffer)
        else:
            is_bad = run_on_rows(execution, &walker)
        if is_bad:
            atomic_set(&execution.has_failed, 1)
            return
        walk(&walker, loops, plan.tile)


cdef inline bint run_on_rows(const Execution* execution, const Walker* walker) noexcept nogil:
    """Run the plan's stage on the walker's tile. Return whether it met a bad index."""
    cdef const DirectGather* plan = <const DirectGather*>execution.plan
    cdef Py_ssize_t row_end = walker.position[plan.row_dim] + plan.stage.inner.extent
    cdef Py_ssize_t indices_after = execution.job.loops.dims[plan.row_dim].extent - row_end
    cdef address[TILE_OPERANDS] at = [walker.at[TARGET], walker.at[SOURCE], walker.at[INDICES], indices_after]
    return run_small_stage(execution.kernels, &plan.stage, at)


cdef inline void pack_strip(const Execution* execution, address buffer, address table) noexcept nogil:
    """Copy a tile's columns of every row of the table into the buffer, without gaps."""
    cdef const DirectGather* plan = <const DirectGather*>execution.plan
    cdef Py_ssize_t row_bytes = plan.stage.indices.term.stride
    cdef Py_ssize_t step = execution.job.terms[0].stride
    cdef Py_ssize_t ahead = rows_ahead(execution, row_bytes) * step
    require(plan.stage.indices.term.extent * row_bytes <= PACKED_BYTES, "a strip fits the buffers")
    for row in range(plan.stage.indices.term.extent):
        prefetch_run(table + row * step + ahead, row_bytes + LINE - 1)
        execution.kernels.move_run(buffer + row * row_bytes, table + row * step, row_bytes)


cdef inline bint pick_from_strip(const Execution* execution, const Walker* walker, address strip) noexcept nogil:
    """Fill the walker's tile from a packed strip, a few rows at a time. Return whether an index is bad.

    The CPU cannot foresee such short rows, so those of the target are prefetched between the calls of the kernel. The
    kernel itself prefetches the indices, except for the line in which each row of them ends.
    """
    cdef const DirectGather* plan = <const DirectGather*>execution.plan
    cdef const Stage* stage = &plan.stage
    cdef Py_ssize_t rows = plan.tile[plan.row_dim + 1]
    cdef Py_ssize_t batch = stage.outer.extent
    cdef Py_ssize_t target_bytes = stage.inner.extent * stage.width
    cdef Py_ssize_t index_bytes = stage.inner.extent * stage.indices.term.width
    cdef Py_ssize_t target_ahead = rows_ahead(execution, index_bytes) * stage.outer.step[TARGET]
    cdef address[TILE_OPERANDS] at = [0, strip, 0, 0]
    for number in range(ceil_div(rows, batch)):
        top = min(number * batch, rows - batch)
        at[TARGET] = walker.at[TARGET] + top * stage.outer.step[TARGET]
        at[INDICES] = walker.at[INDICES] + top * stage.outer.step[INDICES]
        for row in range(batch):
            prefetch_run(at[TARGET] + row * stage.outer.step[TARGET] + target_ahead, target_bytes + LINE - 1)
            prefetch_run(at[INDICES] + row * stage.outer.step[INDICES] + stage.indices.bytes_ahead + index_bytes - 1, 1)
        if run_small_stage(execution.kernels, stage, at):
            return True
    return False


cdef inline Py_ssize_t rows_ahead(const Execution* execution, Py_ssize_t row_bytes) noexcept nogil:
    """Return how many rows of `row_bytes` bytes a prefetch goes ahead."""
    return ceil_div(execution.machine.bytes_ahead // execution.machine.pick_ahead_divisor, row_bytes)
