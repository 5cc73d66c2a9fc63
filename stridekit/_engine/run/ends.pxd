# Running a stage whose kernel would pass the end of its source or its target. That end is worked on in a copy.

from stridekit._engine.kernels.table cimport Kernels
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.loops cimport SOURCE, TARGET, TileLoop, ceil_div
from stridekit._engine.plan.plans cimport SHUFFLE, SHUFFLE_WIDE, Stage
from stridekit._engine.run.scratch cimport Scratch


cdef inline void run_on_copies(
    const Kernels* kernels, Stage stage, const Py_ssize_t* tables, address* at, bint overreads, bint spills,
    Scratch* scratch,
) noexcept nogil:
    run_all_but_end(kernels, &stage, tables, at, stage.overread * overreads, stage.spill * spills)
    cdef address target = at[TARGET]
    if overreads:
        span = stage.source_span
        kernels.move_run(<address>scratch.copies[SOURCE], at[SOURCE] + span.low, span.high - span.low)
        at[SOURCE] = <address>scratch.copies[SOURCE] - span.low
    if spills:
        at[TARGET] = <address>scratch.copies[TARGET]
    kernels.stages[<int>stage.kernel](&stage, tables, at)
    if spills:
        kernels.move_run(target, at[TARGET], stage.target_bytes)


cdef inline void run_all_but_end(
    const Kernels* kernels, Stage* stage, const Py_ssize_t* tables, address* at, Py_ssize_t overread, Py_ssize_t spill
) noexcept nogil:
    """If one loop leads to both ends. The stage and its places are then those of what is left."""
    cdef bint by_cells = stage.outer.extent == 1 and SHUFFLE <= stage.kernel <= SHUFFLE_WIDE
    cdef TileLoop* loop = &stage.inner if by_cells else &stage.outer
    cdef Py_ssize_t left = stage.shuffle.group if by_cells else 1, target_step = loop.step[TARGET], step = loop.step[SOURCE]
    if stage.start_count > 1 or overread and step <= 0 or spill and loop.extent * target_step != stage.target_bytes:
        return
    left = max(left, ceil_div(overread, step) if overread else 0, ceil_div(spill, target_step) if spill else 0)
    cdef Py_ssize_t done = loop.extent - left
    if done < left:
        return
    loop.extent = done
    kernels.stages[<int>stage.kernel](stage, tables, at)
    loop.extent, at[TARGET], at[SOURCE] = left, at[TARGET] + done * target_step, at[SOURCE] + done * step
    stage.target_bytes -= done * target_step if spill else 0
    stage.source_span.high -= done * step if overread else 0
