# The table of kernels that each instruction set's module exports, and the arguments that those kernels take.
#
# The runners call every kernel through a `Kernels` table, so one build of the runners serves all instruction sets. Most
# kernels run one stage of a plan on one tile, and all of those have the same three loops:
#
#     for each of `stage.start_count` starts:        `row_at` looks up the start's offset in the plan's tables
#         for each of `stage.outer.extent` rows:     each operand moves on by `stage.outer.step`
#             work on one row                        this part differs from kernel to kernel
#             report the row to the prefetcher       see `prefetches.pxd`
#
# A stage kernel gets the address of each operand's tile in `at`. PICK finds one more number there. `at[3]` says how
# many indices after the tile's row it may read in order to prefetch their picks, and is -1 if it must not.

from stridekit._engine.kernels.convert cimport Buffers, Factors
from stridekit._engine.kernels.extremes cimport BlockBatch
from stridekit._engine.kernels.nibbles cimport NibbleRuns
from stridekit._engine.kernels.prefetches cimport LineCursor, Prefetcher
from stridekit._engine.kernels.symmetric cimport RowToCode
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.blockings cimport Blocking
from stridekit._engine.plan.codings cimport Scaling
from stridekit._engine.plan.direct_gathers cimport Banding
from stridekit._engine.plan.formats cimport Format
from stridekit._engine.plan.loops cimport TileLoop
from stridekit._engine.plan.pieces cimport Pieces
from stridekit._engine.plan.plans cimport CHECK_INDICES, IndexTerm, Stage
from stridekit._engine.plan.steps cimport Steps
from stridekit._engine.plan.inner_loops cimport InnerLoop


# A stage kernel runs one stage on one tile. It returns whether it met an index that is out of range.
ctypedef bint (*StageKernel)(
    const Stage* stage, const Py_ssize_t* tables, const address* at, Prefetcher* prefetcher
) noexcept nogil

cdef struct Stripes:  # The values of a scatter's index that one thread writes to. They lie in evenly spaced ranges.
    int start  # The first range starts at this value.
    int size  # Each range has this many values. If that is the whole period, the thread writes to all.
    int period  # Each range starts this many values after the one before. It is a power of two.

cdef struct Placing:  # The arguments of `place`: rows of elements to scatter, with one int64 index for each element.
    address at[3]  # The target, the source and the indices start at these addresses.
    TileLoop inner  # This loop runs along a row.
    TileLoop outer  # This loop runs from row to row.
    Py_ssize_t width  # An element has this many bytes.
    IndexTerm term  # The term gives the extent and the stride of the dim that the indices point into.
    Py_ssize_t ahead  # The kernel prefetches the target of the element this many places ahead, unless this is 0.
    Py_ssize_t sweep  # With each element, the kernel prefetches this many more bytes of a later row of the target.
    Py_ssize_t lead  # That later row of the target starts this many bytes after the present row.
    bint streams  # Wide elements are written with non-temporal stores if this is set.
    Stripes stripes  # This thread writes only the elements whose indices lie in these stripes.

cdef struct Packing:  # The arguments of `pack`: one row of elements, of which a mask marks some.
    address packed  # The marked elements lie here, one after the other.
    address spread  # The whole row lies here, with marked and unmarked elements.
    address mask  # The mask has one byte for each element of the whole row.
    Py_ssize_t packed_step  # The packed elements lie this many bytes apart.
    Py_ssize_t spread_step  # The elements of the whole row lie this many bytes apart.
    Py_ssize_t width  # An element has this many bytes.
    Py_ssize_t count  # The whole row has this many elements.
    Py_ssize_t room  # The kernel may touch at most this many elements at `packed`.
    bint unpacks  # Elements move from `packed` to `spread` if this is set, and otherwise the other way.
    bint is_dense  # This is set if so many elements are marked that shuffling all of them beats visiting each.

cdef struct Listing:  # The arguments of `list_flags`: a stretch of a mask, whose true flags are to be listed.
    address mask  # The stretch's flags start at this address.
    Py_ssize_t count  # The stretch has this many flags.
    Py_ssize_t first  # This many flags of the whole mask come before the stretch, in C order.
    address indices  # The indices of the true flags go here, `ndim` for each flag.
    Py_ssize_t room  # The kernel may list at most this many flags.
    Py_ssize_t ndim  # The whole mask has this many dims.
    const Py_ssize_t* extents  # The whole mask has these extents, outermost first.

cdef struct Matrices:  # The arguments of `fill_blocks`: one unit of work, in the terms of `plan/blockings.pxd`.
    address target  # The first block goes to this address.
    address source  # The first block's first element lies at this address.
    Py_ssize_t count  # The unit has this many matrices, which adjoin in the target.
    Py_ssize_t length  # This many blocks of each matrix are filled.
    Py_ssize_t source_step  # The matrices start this many bytes apart in the source.
    int edges  # All the matrices but the last have these edges.
    int last_edges  # The last matrix has these edges.
    address upcoming  # If blocks are copied whole, the source is prefetched from this address on.
    address spare  # The kernel may copy short rows to this address, a lane for each element of a block.

cdef struct Kernels:  # `isa.pyx` fills this table. The function that it puts in a slot says what the slot does.
    Py_ssize_t vector  # A vector has this many bytes.
    Py_ssize_t window  # One shuffle picks from this many bytes.
    bint streams  # This is set if the instruction set has non-temporal stores.
    StageKernel stages[<int>CHECK_INDICES + 1]  # A stage's `kernel` is its index in this array.
    int (*convert)(
        const Steps* steps, address target, address source, Py_ssize_t count, Factors scale, Factors shift,
        Buffers* buffers,
    ) noexcept nogil
    void (*measure)(
        const BlockBatch* batch, const Format* format, address row, Py_ssize_t ahead, bint first
    ) noexcept nogil
    bint (*find_scales)(const BlockBatch* batch, const Scaling* scaling) noexcept nogil
    void (*find_shifts)(const BlockBatch* batch, const Scaling* scaling) noexcept nogil
    bint (*code_symmetric)(const BlockBatch* batch, const Steps* steps, RowToCode row, bint are_powers) noexcept nogil
    void (*repack)(NibbleRuns runs, address loose, bint packs) noexcept nogil
    void (*move_run)(address target, address source, Py_ssize_t size) noexcept nogil
    void (*stream_run)(address target, address source, Py_ssize_t size, LineCursor* cursor) noexcept nogil
    void (*end_streaming)() noexcept nogil
    void (*mask_run)(address target, address source, address mask, Py_ssize_t size) noexcept nogil
    void (*join_rows)(
        const Pieces* pieces, address target, Py_ssize_t top, Py_ssize_t rows, bint prefetches
    ) noexcept nogil
    void (*pick_columns)(const Banding* banding, address target, address table, address buffer) noexcept nogil
    void (*fill_blocks)(const Blocking* plan, const Matrices* matrices) noexcept nogil
    bint (*place)(const Placing* placing) noexcept nogil
    bint (*place_stripes)(const Placing* placing) noexcept nogil
    void (*select)(
        address target, address mask, address chosen, address other, Py_ssize_t count, Py_ssize_t width
    ) noexcept nogil
    Py_ssize_t (*count_flags)(address mask, Py_ssize_t count) noexcept nogil
    Py_ssize_t (*pack)(const Packing* packing) noexcept nogil
    void (*list_flags)(const Listing* listing) noexcept nogil
    InnerLoop copy_marked
    bint (*has_odd_float)(address start, Py_ssize_t count, Py_ssize_t width) noexcept nogil


cdef inline address row_at(
    const Stage* stage, const Py_ssize_t* tables, const address* at, int operand, Py_ssize_t start
) noexcept nogil:
    """Return the address of an operand's first row, for the stage's start with the number `start`."""
    return at[operand] + tables[stage.starts + operand * stage.start_count + start]
