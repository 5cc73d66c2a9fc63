# What a planner is given, a job, and what it gives, a plan. A plan is a value: it holds no address.

from stridekit._engine.plan.loops cimport (
    TILE_OPERANDS, INDICES, MAX_DIMS, MAX_OPERANDS, MAX_PARTS, SOURCE, TileLoop, Loop, Loops, Span, count_of,
    magnitude, span_of,
)
from stridekit._engine.plan.machine cimport LANE, LINE
from stridekit._engine.plan.steps cimport Recipe


cdef enum:
    MAX_LISTED = 256  # The longest listed dim that a tile can hold.
    MAX_STAGES = 3 * MAX_PARTS + 4
    TABLE_WORDS = 2048
    BUFFER_BYTES = 64 << 10
    JOINED = -1  # The number of a join's dim.

cdef enum:  # What the kernels are built for.
    MOST_LANES = 8  # To interleave or split,
    WIDEST_PIXEL = 32  # and the bytes of one element of each.
    MOST_LOADS = 8  # For one store of a shuffle.
    PASS_WORDS = 2  # Before the loads, in a shuffle's program.

cdef enum:  # The places that stages work on are the operands and these buffers.
    BUFFER = MAX_OPERANDS  # This and the next take turns.
    KEPT = BUFFER + 2  # This and the next keep what a stage has put there, for as long as its source stays the same.
    PLACES = KEPT + 2

cdef enum JobKind:
    COPY, GATHER, CHECK, JOIN

cdef enum Mode:  # Those of `Lookup`.
    RAISE, WRAP, CLIP

cdef struct IndexTerm:  # One lookup of a gather.
    Py_ssize_t extent, stride
    int width  # Of an index.
    Mode mode
    bint is_signed, is_swapped

cdef struct Job:  # Planners look at neither the loops' starts nor any array.
    JobKind kind
    Loops loops  # In normal form.
    Py_ssize_t width, target_width
    Py_ssize_t footprint  # The bytes that the whole call brings into the caches.
    bint converts
    Recipe recipe
    const Py_ssize_t* listed  # The offsets along a listed dim.
    bint lists_arrays  # Whether those lead to different arrays, between which nothing may be read.
    IndexTerm terms[MAX_PARTS]
    Loop joined  # A join's dim, which its loops leave out,
    Py_ssize_t extents[MAX_PARTS]  # and each part's share of it.
    double pieces_cost  # That of doing the same by pieces, or 0 where they cannot.

cdef enum Kernel:
    MOVE  # Elements of any width, evenly spaced,
    MOVE_TURNED  # the same along the longest dim,
    MOVE_LISTED  # or at listed offsets.
    SHUFFLE  # Narrow cells, by a program of byte shuffles,
    SHUFFLE_WIDE  # or of shuffles that reach across two windows.
    INTERLEAVE  # A few planes into packed rows,
    SPLIT  # and back.
    TRANSPOSE  # Squares that lie side by side across, along the target's rows,
    TRANSPOSE_DOWN  # or along the source's.
    TRANSPOSE_TALL  # Squares that lie one below the other,
    TRANSPOSE_SMALL  # or alone.
    TRANSPOSE_TRIPLES  # Elements of three bytes, as RGB pixels are.
    STREAM  # TileRuns, past the caches.
    CONVERT
    PICK  # Elements by their indices.
    RESOLVE  # Indices into offsets.
    CHECK_INDICES
    PIECES  # From here on they have no stages.
    TRIANGLE
    TRIANGLE_MASK

cdef enum Picking:  # What a shuffle picks from one load.
    IN_WINDOWS  # Bytes, within each window.
    WIDE_BYTES  # From two windows as if they were one: bytes, with picks for the same one and for the other,
    WIDE_WORDS  # or words of four bytes.

cdef enum Tiling:  # The shape of a tile.
    SQUARE  # With runs of one length in target and source.
    ROWS  # Following the target,
    LONG_ROWS  # and larger than the nearest cache,
    SHORT_ROWS  # or much smaller.
    STRIP  # Long in the target, and just one vector in the source.
    COLUMNS  # Long in the source, and just one line in the target.
    BAND  # The same, with a few lines in the target.
    SMALL_SQUARE
    LARGE_SQUARE
    TINY  # Few enough elements for any strides.

cdef enum Buffering:  # The layout of a buffer between the main kernel and an array.
    UNBUFFERED
    ALIKE  # As the array's.
    PLANAR  # With the few lanes of the kernel's other side as planes,
    PACKED  # or with the array's few lanes packed, and all else in the order of that other side.

cdef enum Converting:  # When.
    NEVER
    FIRST  # As the source is read.
    LAST  # As the target is written.
    BETWEEN  # From one buffer to another, after the main kernel.

cdef struct Strategy:
    Tiling tiling
    Buffering before, after
    Converting converting
    Kernel kernel  # The main one.

# The fields that only some kernels use. A field that is "in the tables" holds a position in the plan's `tables`.

cdef struct MoveFields:  # For MOVE, MOVE_TURNED, MOVE_LISTED and PICK.
    Py_ssize_t word  # The bytes of each word that an element is moved as, or 0 if it is moved by a loop of vectors.
    Py_ssize_t words  # An element is one word, or two that overlap.
    Py_ssize_t source_offsets  # MOVE_LISTED finds each element of a row by these offsets, in the tables.

cdef struct ShuffleFields:  # For SHUFFLE and SHUFFLE_WIDE.
    Py_ssize_t program  # The program of shuffles, in the tables.
    Picking picking
    Py_ssize_t group  # The number of cells that one store writes.
    Py_ssize_t passes  # The number of stores that one cell takes.
    Py_ssize_t stored_bytes  # The bytes of each store that are wanted.

cdef struct LaneFields:  # For INTERLEAVE and SPLIT.
    Py_ssize_t count  # The number of planes.
    Py_ssize_t plane_offsets  # The offset of each plane, in the tables.

cdef struct TransposeFields:  # For the five kernels whose names start with TRANSPOSE.
    Py_ssize_t across  # The length of a row of the target, which is the number of rows of the source.
    Py_ssize_t down  # The length of a row of the source, which is the number of rows of the target.
    Py_ssize_t source_rows  # The offset of each row of the source, in the tables.
    Py_ssize_t target_rows  # The offset of each row of the target, in the tables.
    bint is_even  # Whether the rows of both sides are evenly spaced, so that the kernel needs no tables.
    Py_ssize_t row_steps[2]  # The bytes between two evenly spaced rows, by operand.

cdef struct ConvertFields:  # For CONVERT.
    Py_ssize_t steps  # The `Steps` of the conversion, in the tables.
    Py_ssize_t repeats[2]  # How many numbers in a row share one scale, and how many share one shift.

cdef struct IndexFields:  # For PICK, RESOLVE and CHECK_INDICES.
    IndexTerm term
    Py_ssize_t bytes_ahead  # How far ahead the indices themselves are prefetched.
    Py_ssize_t base  # RESOLVE starts each offset from this value. If it is -1, it adds to the offsets that are there.

cdef struct PickFields:  # For PICK. It prefetches either single picks, or the whole table of a later row.
    Py_ssize_t ahead  # How many picks ahead it prefetches, or 0.
    bint looks_beyond  # Whether it may read the indices of the tiles that follow, in order to prefetch their picks.
    Py_ssize_t next_table  # The offset of the later row's table from this row's.
    Py_ssize_t sweep  # The bytes of that table that are prefetched with each pick, or 0.

cdef struct Stage:  # One kernel's work on a tile. From each of its starts, the kernel works on `outer.extent` rows.
    Kernel kernel  # It says which of the groups of fields below are set.
    bint is_kept  # Whether its result stays good, so that it need not run again until its source moves.
    int operands
    int places[TILE_OPERANDS]  # For each operand of the kernel, the job's operand or the buffer that it stands for.
    Py_ssize_t width  # The bytes of an element.
    TileLoop inner  # The loop along a row.
    TileLoop outer  # The loop from row to row.
    Py_ssize_t starts  # The offsets of the starts, in the tables: all those of one operand, then those of the next.
    Py_ssize_t start_count
    double cost

    MoveFields move
    ShuffleFields shuffle
    LaneFields lanes
    TransposeFields transpose
    ConvertFields convert
    IndexFields indices
    PickFields pick

    # Some kernels pass the end of their tile. Where that could do harm, `run/ends.pxd` runs them on a copy of that end.
    Py_ssize_t overread  # The bytes that the kernel may read past the end of the tile's source.
    Py_ssize_t spill  # The bytes that it may write past the end of the tile's target, unless they fit in `room`.
    Py_ssize_t room  # The bytes after each run of the target that a later stage writes over in any case.
    Py_ssize_t target_bytes  # The size of the tile's target if it spills into an array, and 0 for a buffer.
    Span source_span  # The bytes that the tile covers in its source, if it overreads.
    Py_ssize_t last_safe  # A tile whose source starts further than this into its array would read past the array.

cdef struct Prefetching:  # Of the source of the next `panel` tiles, whose runs follow each other `advance` bytes apart.
    Py_ssize_t runs, run_count, run_bytes, panel, advance
    bint are_resumed  # Then a line that a run ends in comes with the next.
    Py_ssize_t distance  # In tiles.
    Py_ssize_t pace  # Lines for each one that is streamed.

cdef struct Plan:
    Strategy strategy
    double cost
    Py_ssize_t tile_count
    bint holds_list  # Whether its tables are made from the job's listed offsets.
    # Each tile is displaced by the list's entry for its place along this loop, or -1; and by so many lookups.
    int listed_loop, listed_operand, lookups
    Prefetching prefetching
    int stage_count
    Py_ssize_t table_size
    # The loops over tiles, which are all of one shape: the last along a loop overlaps the one before it.
    Py_ssize_t tile[MAX_DIMS]
    Loops loops
    Stage stages[MAX_STAGES]
    Py_ssize_t tables[TABLE_WORDS]


cdef inline void start_job(
    Job* job, JobKind kind, Py_ssize_t width, Py_ssize_t target_width, const Recipe* recipe
) noexcept nogil:
    job.kind, job.width, job.target_width, job.converts = kind, width, target_width, recipe != NULL
    job.listed, job.lists_arrays, job.loops.ndim, job.loops.operands = NULL, False, 0, 0
    job.pieces_cost = 0
    if job.converts:
        job.recipe, job.width = recipe[0], recipe.source.width


cdef inline Strategy by_pieces() noexcept nogil:
    return Strategy(ROWS, UNBUFFERED, UNBUFFERED, NEVER, PIECES)


cdef inline Py_ssize_t width_in(const Job* job, int operand) noexcept nogil:
    """Of the target, the source or a gather's indices."""
    return job.terms[operand - INDICES].width if operand >= INDICES else job.width if operand else job.target_width


cdef inline Py_ssize_t step_in(const Job* job, int dim, int operand) noexcept nogil:
    return job.joined.step[operand] if dim == JOINED else job.loops.dims[dim].step[operand]


cdef inline bint moves_indices(const Loops* loops, int dim) noexcept nogil:
    for operand in range(INDICES, loops.operands):
        if loops.dims[dim].step[operand]:
            return True
    return False


cdef inline Py_ssize_t footprint_of(const Job* job) noexcept nogil:
    """A repeated element counts once, and a spaced one with its gap."""
    cdef Py_ssize_t count = count_of(&job.loops), spacing = LINE
    cdef Span span = span_of(&job.loops, SOURCE, job.width)
    for dim in range(job.loops.ndim):
        spacing = min(spacing, magnitude(job.loops.dims[dim].step[SOURCE]) or spacing)
    return count * job.target_width + min(span.high - span.low, count * max(spacing, job.width))


cdef inline Py_ssize_t mended_index(Py_ssize_t index, const IndexTerm* term) noexcept nogil:
    """What the lookup's mode makes of an index; negative for a bad one."""
    if term.mode == CLIP:
        return min(max(index, 0), term.extent - 1)
    if index >= term.extent:
        return -1
    return index + term.extent if index < 0 and term.mode == WRAP else index


cdef inline bint is_read_in_place(const IndexTerm* term) noexcept nogil:
    """Kernels read indices of uint8, int32 and int64."""
    return not term.is_swapped and (term.width >= 4 if term.is_signed else term.width == 1)


cdef inline Py_ssize_t window_of(Py_ssize_t window, Picking picking) noexcept nogil:
    return window if picking == IN_WINDOWS else 2 * window


cdef inline Py_ssize_t load_words(Py_ssize_t window, Picking picking) noexcept nogil:
    """Of one load in a shuffle's program."""
    return 1 + window_of(window, picking) * (1 + (picking == WIDE_BYTES)) // <Py_ssize_t>sizeof(Py_ssize_t)


cdef inline Py_ssize_t across_at_once(Kernel kernel, Py_ssize_t vector, Py_ssize_t width) noexcept nogil:
    """The elements that a transposing kernel takes along the target's rows,"""
    return (vector if kernel == TRANSPOSE or kernel == TRANSPOSE_DOWN else LANE) // width


cdef inline Py_ssize_t down_at_once(Kernel kernel, Py_ssize_t vector, Py_ssize_t width) noexcept nogil:
    """and along the source's."""
    return (vector if kernel == TRANSPOSE_TALL else LANE) // width
