# The kernels that each instruction set's module exports, and what they are given.

from stridekit._engine.kernels.convert cimport Buffers, Factors
from stridekit._engine.kernels.extremes cimport Batch
from stridekit._engine.kernels.nibbles cimport NibbleRuns
from stridekit._engine.kernels.symmetric cimport Row
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.codings cimport Scaling
from stridekit._engine.plan.formats cimport Format
from stridekit._engine.plan.loops cimport TileLoop
from stridekit._engine.plan.machine cimport LINE
from stridekit._engine.plan.pieces cimport Pieces
from stridekit._engine.plan.plans cimport CHECK_INDICES, Stage, IndexTerm
from stridekit._engine.plan.steps cimport Steps


cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void* place, int for_writing, int nearness)
    bint expect "__builtin_expect"(bint value, bint likely)

# NibbleRuns a stage on one tile, whose operands are `at` those places. Returns whether it met a bad index.
ctypedef bint (*StageKernel)(const Stage* stage, const Py_ssize_t* tables, const address* at) noexcept nogil

cdef struct Prefetcher:  # Goes through runs of the source a line at a time, between other work.
    address base
    const Py_ssize_t* run
    Py_ssize_t size
    address next, end  # Within the present run.
    Py_ssize_t lines  # That are due by the end of this tile.
    Py_ssize_t pace  # How many go with each streamed line.

cdef enum:
    STRIPES = 64  # Of a scatter's target. They repeat; one bit for each fills a word.

cdef struct Placing:  # A scatter's rows of elements, with one int64 index for each.
    address at[3]
    TileLoop inner, outer
    Py_ssize_t width
    IndexTerm term
    Py_ssize_t ahead  # How many targets are prefetched,
    Py_ssize_t sweep, lead  # or how many bytes with each element, of the row that lies so far on.
    bint streams
    unsigned long long stripes  # A bit for each that it may write to.
    int stripe_bits  # The log of their size.

cdef struct Packing:  # One row of the elements that a mask marks.
    address packed, spread, mask
    Py_ssize_t packed_step, spread_step, width
    Py_ssize_t count, room  # Of the spread elements and of the packed ones.
    bint unpacks
    bint is_dense  # Whether it pays to shuffle them all.

cdef struct Kernels:
    Py_ssize_t vector, window
    bint streams
    # By Kernel. STREAM finds a Prefetcher as its third operand. PICK's fourth is how many indices follow, or -1 if it
    # is not to prefetch its table.
    StageKernel stages[<int>CHECK_INDICES + 1]
    int (*convert)(
        const Steps* steps, address target, address source, Py_ssize_t count, Factors scale, Factors shift,
        Buffers* buffers,
    ) noexcept nogil
    void (*measure)(const Batch* batch, const Format* format, address row, Py_ssize_t ahead, bint first) noexcept nogil
    bint (*find_scales)(const Batch* batch, const Scaling* scaling) noexcept nogil
    void (*find_shifts)(const Batch* batch, const Scaling* scaling) noexcept nogil
    bint (*code_symmetric)(const Batch* batch, const Steps* steps, Row row, bint are_powers) noexcept nogil
    void (*repack)(NibbleRuns runs, address loose, bint packs) noexcept nogil
    void (*move_run)(address target, address source, Py_ssize_t size) noexcept nogil
    void (*stream_run)(address target, address source, Py_ssize_t size, Prefetcher* prefetcher) noexcept nogil
    void (*end_streaming)() noexcept nogil
    void (*mask_run)(address target, address source, address mask, Py_ssize_t size) noexcept nogil
    void (*join_rows)(const Pieces* pieces, address target, Py_ssize_t top, Py_ssize_t rows) noexcept nogil
    bint (*place)(const Placing* placing) noexcept nogil
    void (*select)(
        address target, address mask, address chosen, address other, Py_ssize_t count, Py_ssize_t width
    ) noexcept nogil
    Py_ssize_t (*count_flags)(address mask, Py_ssize_t count) noexcept nogil
    Py_ssize_t (*pack)(const Packing* packing) noexcept nogil


cdef inline void prefetch_rest(Prefetcher* prefetcher) noexcept nogil:
    cdef Prefetcher own = prefetcher[0]  # In registers.
    for _ in range(own.lines):
        prefetch_line(&own)
    prefetcher.run, prefetcher.next, prefetcher.end = own.run, own.next, own.end


cdef inline void prefetch_line(Prefetcher* prefetcher) noexcept nogil:
    if expect(prefetcher.next >= prefetcher.end, False):
        prefetcher.next, prefetcher.run = prefetcher.base + prefetcher.run[0], prefetcher.run + 1
        prefetcher.end = prefetcher.next + prefetcher.size
    prefetch(<void*>prefetcher.next, 0, 3)
    prefetcher.next += LINE


cdef inline void prefetch_run(address start, Py_ssize_t size) noexcept nogil:
    cdef address end = start + size
    while start < end:
        prefetch(<void*>start, 0, 3)
        start += LINE


cdef inline address row_at(
    const Stage* stage, const Py_ssize_t* tables, const address* at, int operand, Py_ssize_t start
) noexcept nogil:
    """Where an operand's first row is, for one of a stage's starts."""
    return at[operand] + tables[stage.starts + operand * stage.start_count + start]
