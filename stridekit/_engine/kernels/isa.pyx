"""The table of kernels. This file is compiled once for each instruction set, and each build exports its own table.

    moves.pxd, transposes.pxd, ...           isa.pyx               baseline, avx2, avx512 or neon
    inline functions, written once    -->    one entry for    -->  an extension module, whose capsule
    with the vectors of simd.h               each kernel           `kernels` points to the table

The functions below pass constants to the inline kernels. The compiler then drops the branches on those constants and
unrolls the loops over them, so each entry of the table gets machine code of its own.
"""

from cpython.pycapsule cimport PyCapsule_New

from stridekit._engine.kernels.blockings cimport fill_blocks
from stridekit._engine.kernels.checks cimport require
from stridekit._engine.kernels.columns cimport pick_columns
from stridekit._engine.kernels.convert cimport convert
from stridekit._engine.kernels.extremes cimport find_scales, find_shifts, measure
from stridekit._engine.kernels.indices cimport index_rows
from stridekit._engine.kernels.lanes cimport lane_rows
from stridekit._engine.kernels.masks cimport copy_marked, count_flags, fill_mask_tables, list_flags, pack, select
from stridekit._engine.kernels.moves cimport BY_INT32, BY_INT64, BY_UINT8, IN_LIST, SPACED, move_rows
from stridekit._engine.kernels.nibbles cimport repack
from stridekit._engine.kernels.oddities cimport has_odd_float
from stridekit._engine.kernels.pieces cimport join_rows
from stridekit._engine.kernels.prefetches cimport Prefetcher
from stridekit._engine.kernels.runs cimport mask_run, move_run, stream_rows, stream_run
from stridekit._engine.kernels.scatters cimport place_rows, place_stripes
from stridekit._engine.kernels.shuffles cimport shuffle_rows
from stridekit._engine.kernels.symmetric cimport code_symmetric
from stridekit._engine.kernels.table cimport Kernels
from stridekit._engine.kernels.transposes cimport transpose_rows
from stridekit._engine.kernels.triples cimport triple_rows
from stridekit._engine.kernels.vectors cimport STREAMS, VECTOR, WINDOW, end_streaming
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.machine cimport LANE
from stridekit._engine.plan.plans cimport (
    CHECK_INDICES, INTERLEAVE, MOVE, MOVE_LISTED, MOVE_TURNED, PICK, RESOLVE, SHUFFLE, SHUFFLE_WIDE, SPLIT, STREAM,
    TRANSPOSE, TRANSPOSE_DOWN, TRANSPOSE_SMALL, TRANSPOSE_TALL, TRANSPOSE_TRIPLES, Stage,
)


cdef bint move_spaced(
    const Stage* stage, const Py_ssize_t* tables, const address* at, Prefetcher* prefetcher
) noexcept nogil:
    return move_rows(stage, tables, at, prefetcher, SPACED)


cdef bint move_listed(
    const Stage* stage, const Py_ssize_t* tables, const address* at, Prefetcher* prefetcher
) noexcept nogil:
    return move_rows(stage, tables, at, prefetcher, IN_LIST)


cdef bint pick_by_index(
    const Stage* stage, const Py_ssize_t* tables, const address* at, Prefetcher* prefetcher
) noexcept nogil:
    if stage.indices.term.width == 8:
        return move_rows(stage, tables, at, prefetcher, BY_INT64)
    if stage.indices.term.width == 4:
        return move_rows(stage, tables, at, prefetcher, BY_INT32)
    return move_rows(stage, tables, at, prefetcher, BY_UINT8)


cdef bint resolve_indices(
    const Stage* stage, const Py_ssize_t* tables, const address* at, Prefetcher* prefetcher
) noexcept nogil:
    return index_rows(stage, tables, at, True)


cdef bint check_indices(
    const Stage* stage, const Py_ssize_t* tables, const address* at, Prefetcher* prefetcher
) noexcept nogil:
    return index_rows(stage, tables, at, False)


cdef bint interleave(
    const Stage* stage, const Py_ssize_t* tables, const address* at, Prefetcher* prefetcher
) noexcept nogil:
    return lane_rows(stage, tables, at, prefetcher, False)


cdef bint split(
    const Stage* stage, const Py_ssize_t* tables, const address* at, Prefetcher* prefetcher
) noexcept nogil:
    return lane_rows(stage, tables, at, prefetcher, True)


cdef bint transpose_wide(
    const Stage* stage, const Py_ssize_t* tables, const address* at, Prefetcher* prefetcher
) noexcept nogil:
    require(VECTOR > LANE, "squares lie side by side only in vectors of two lanes")
    return VECTOR > LANE and transpose_rows(stage, tables, at, prefetcher, TRANSPOSE)


cdef bint transpose_down(
    const Stage* stage, const Py_ssize_t* tables, const address* at, Prefetcher* prefetcher
) noexcept nogil:
    return transpose_rows(stage, tables, at, prefetcher, TRANSPOSE_DOWN)


cdef bint transpose_tall(
    const Stage* stage, const Py_ssize_t* tables, const address* at, Prefetcher* prefetcher
) noexcept nogil:
    require(VECTOR > LANE, "squares lie one below the other only in vectors of two lanes")
    return VECTOR > LANE and transpose_rows(stage, tables, at, prefetcher, TRANSPOSE_TALL)


cdef bint transpose_small(
    const Stage* stage, const Py_ssize_t* tables, const address* at, Prefetcher* prefetcher
) noexcept nogil:
    return transpose_rows(stage, tables, at, prefetcher, TRANSPOSE_SMALL)


cdef void fence() noexcept nogil:
    """Wait until all streamed stores are visible. The table needs a function, and `end_streaming` is a macro."""
    end_streaming()


cdef Kernels table
table.vector = VECTOR
table.window = WINDOW
table.streams = STREAMS

table.stages[<int>MOVE] = table.stages[<int>MOVE_TURNED] = move_spaced
table.stages[<int>MOVE_LISTED] = move_listed
table.stages[<int>SHUFFLE] = table.stages[<int>SHUFFLE_WIDE] = shuffle_rows
table.stages[<int>INTERLEAVE] = interleave
table.stages[<int>SPLIT] = split
table.stages[<int>TRANSPOSE] = transpose_wide
table.stages[<int>TRANSPOSE_DOWN] = transpose_down
table.stages[<int>TRANSPOSE_TALL] = transpose_tall
table.stages[<int>TRANSPOSE_SMALL] = transpose_small
table.stages[<int>TRANSPOSE_TRIPLES] = triple_rows
table.stages[<int>STREAM] = stream_rows
table.stages[<int>PICK] = pick_by_index
table.stages[<int>RESOLVE] = resolve_indices
table.stages[<int>CHECK_INDICES] = check_indices

table.convert = convert
table.measure = measure
table.find_scales = find_scales
table.find_shifts = find_shifts
table.code_symmetric = code_symmetric
table.repack = repack

table.move_run = move_run
table.stream_run = stream_run
table.end_streaming = fence
table.mask_run = mask_run
table.join_rows = join_rows
table.pick_columns = pick_columns
table.fill_blocks = fill_blocks
table.place = place_rows
table.place_stripes = place_stripes
table.select = select
table.count_flags = count_flags
table.pack = pack
table.list_flags = list_flags
table.copy_marked = copy_marked
table.has_odd_float = has_odd_float

fill_mask_tables()
kernels = PyCapsule_New(&table, NULL, NULL)
