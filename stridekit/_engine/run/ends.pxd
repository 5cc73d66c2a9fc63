# Runs a stage whose kernel would pass the end of an array. That end is worked on in a copy, which has room to spare.
#
# A kernel loads and stores whole vectors, so it may read `stage.overread` bytes past its tile's source, and write
# `stage.spill` bytes past its tile's target. `tiles.pxd` sends a tile here if the read would leave the source
# array, or if the write would hit bytes that this thread does not rewrite next, such as another thread's tile.
#
#     source array    [ . . . . head . . . . | end ]             The head is run where it lies. Its excess bytes
#                                               │ copy           fall on the end, which is written afterwards.
#                                               ▼
#     scratch.copies[SOURCE]                 [ end | overread ]
#                                               │ kernel
#                                               ▼
#     scratch.copies[TARGET]                 [ end | spill ]
#                                               │ copy           Only the wanted bytes go back.
#                                               ▼
#     target array    [ . . . . head . . . . | end ]
#
# Only a side that is in danger is copied. If the tile cannot be split in this way, all of it counts as the end.
# `guard_ends` in `plan/stages.pxd` refuses any plan whose tile would not fit in a copy.

from stridekit._engine.kernels.checks cimport require
from stridekit._engine.kernels.prefetches cimport Prefetcher
from stridekit._engine.kernels.table cimport Kernels
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.loops cimport SOURCE, TARGET, TileLoop, ceil_div
from stridekit._engine.plan.plans cimport SHUFFLE, SHUFFLE_WIDE, Stage
from stridekit._engine.run.scratch cimport BUFFER_ROOM, CANARY_BYTES, Scratch, has_canary, put_canary


cdef inline void run_on_copies(
    const Kernels* kernels, Stage stage, const Py_ssize_t* tables, address* at, Prefetcher* prefetcher, bint overreads,
    bint spills, Scratch* scratch,
) noexcept nogil:
    """Run a stage on one tile. The source's end is copied if the stage `overreads`, and the target's if it `spills`.

    The stage is passed by value, because it is cut down to the tile's end. The addresses in `at` are changed too.
    """
    run_head(kernels, &stage, tables, at, prefetcher, stage.overread if overreads else 0, stage.spill if spills else 0)
    cdef address target = at[TARGET]
    cdef address source_copy = <address>scratch.copies[SOURCE]
    cdef address target_copy = <address>scratch.copies[TARGET]
    if overreads:
        source_bytes = stage.source_span.high - stage.source_span.low
        require(0 < source_bytes <= BUFFER_ROOM - stage.overread, "the end of a source and its overread fit in a copy")
        kernels.move_run(source_copy, at[SOURCE] + stage.source_span.low, source_bytes)
        at[SOURCE] = source_copy - stage.source_span.low
    if spills:
        require(
            0 < stage.target_bytes <= BUFFER_ROOM - stage.spill - CANARY_BYTES,
            "the end of a target and its spill fit in a copy",
        )
        put_canary(target_copy + stage.target_bytes + stage.spill)
        at[TARGET] = target_copy
    kernels.stages[<int>stage.kernel](&stage, tables, at, prefetcher)
    if spills:
        require(has_canary(target_copy + stage.target_bytes + stage.spill), "a kernel spills no more than is planned")
        kernels.move_run(target, target_copy, stage.target_bytes)


cdef inline void run_head(
    const Kernels* kernels, Stage* stage, const Py_ssize_t* tables, address* at, Prefetcher* prefetcher,
    Py_ssize_t overread, Py_ssize_t spill,
) noexcept nogil:
    """Run as much of a tile as is safe where it lies, and change `stage` and `at` to describe the end that is left.

    The tile is split along one loop. Nothing is run unless the stage has a single start, that loop's last iterations
    hold the last bytes of each side that is in danger, and the head gets at least half of the iterations.
    """
    # A tile is split between rows. A shuffle of one row is split within the row, leaving at least one store to the end.
    cdef TileLoop* loop = &stage.outer
    cdef Py_ssize_t end_extent = 1
    if stage.outer.extent == 1 and SHUFFLE <= stage.kernel <= SHUFFLE_WIDE:
        loop = &stage.inner
        end_extent = stage.shuffle.group
    cdef Py_ssize_t source_step = loop.step[SOURCE]
    cdef Py_ssize_t target_step = loop.step[TARGET]
    if stage.start_count > 1:
        return

    # The end must be long enough to hold all the excess bytes of the head.
    if overread:
        if source_step <= 0:
            return
        end_extent = max(end_extent, ceil_div(overread, source_step))
    if spill:
        if loop.extent * target_step != stage.target_bytes:
            return
        end_extent = max(end_extent, ceil_div(spill, target_step))
    cdef Py_ssize_t head_extent = loop.extent - end_extent
    if head_extent < end_extent:
        return

    loop.extent = head_extent
    kernels.stages[<int>stage.kernel](stage, tables, at, prefetcher)
    loop.extent = end_extent
    at[TARGET] += head_extent * target_step
    at[SOURCE] += head_extent * source_step
    if spill:
        stage.target_bytes -= head_extent * target_step
    if overread:
        stage.source_span.high -= head_extent * source_step
