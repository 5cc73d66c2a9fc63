# What a planner is given, a job, and what it gives, a plan. A plan is a value: it holds no address.

from stridekit._plan.loops cimport (
    BLOCK_OPERANDS, INDICES, MAX_DIMS, MAX_OPERANDS, MAX_PARTS, SOURCE, BlockLoop, Loop, Loops, Span, count_of,
    magnitude, span_of,
)
from stridekit._plan.machine cimport LANE, LINE
from stridekit._plan.steps cimport Recipe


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

cdef enum Primitive:
    COPY, GATHER, CHECK, JOIN

cdef enum Mode:  # Those of `Lookup`.
    RAISE, WRAP, CLIP

cdef struct Term:  # One lookup of a gather.
    Py_ssize_t extent, stride
    int width  # Of an index.
    Mode mode
    bint is_signed, is_swapped

cdef struct Job:  # Planners look at neither the loops' starts nor any array.
    Primitive primitive
    Loops loops  # In normal form.
    Py_ssize_t width, target_width
    Py_ssize_t footprint  # The bytes that the whole call brings into the caches.
    bint converts
    Recipe recipe
    const Py_ssize_t* listed  # The offsets along a listed dim.
    bint lists_arrays  # Whether those lead to different arrays, between which nothing may be read.
    Term terms[MAX_PARTS]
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
    STREAM  # Runs, past the caches.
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

cdef struct Stage:  # One kernel's work on a tile. It runs on `outer.extent` rows from each of its starts.
    Kernel kernel
    bint is_kept  # Whether it need not run again while its source stays where it is.
    int operands
    int places[BLOCK_OPERANDS]
    Py_ssize_t width
    BlockLoop inner, outer
    Py_ssize_t starts, start_count  # These three are places in the plan's tables. The starts are listed by operand.
    Py_ssize_t sources, targets
    Py_ssize_t across, down  # How many `sources` and `targets` list.

    bint is_even  # Transposes: whether those rows are evenly spaced,
    Py_ssize_t row_steps[2]  # and by how much.
    Py_ssize_t word, words  # Moves: an element is so many words of this size; or, for 0, a loop of vectors.
    Py_ssize_t group, passes  # Shuffles: the cells in a store, or the stores for a cell. Their program is at `sources`.
    Picking picking
    Py_ssize_t repeats[2]  # Conversions: those of the scale and the shift. Their Steps are at `sources`.
    Term term
    Py_ssize_t indices_ahead  # How far those are prefetched; the CPU falls behind in a loop that waits for picks.
    bint looks_beyond  # Whether it may prefetch by the indices of the tiles that follow.
    Py_ssize_t next_table, sweep  # Picks: where a later row's table is, and how much of it each pick prefetches.
    Py_ssize_t ahead  # Picks: how many are prefetched. Resolving: what the offsets start from, or -1 to add to them.

    # Some kernels pass the end of their source or target. Where that could do harm, they run on a copy of that end.
    Py_ssize_t overread, spill, target_bytes
    Py_ssize_t room  # As the target's layout has it. What stays within that is no spill.
    Span source_span
    Py_ssize_t last_safe  # The furthest from its start that the source may be.
    double cost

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
    Job* job, Primitive primitive, Py_ssize_t width, Py_ssize_t target_width, const Recipe* recipe
) noexcept nogil:
    job.primitive, job.width, job.target_width, job.converts = primitive, width, target_width, recipe != NULL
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


cdef inline Py_ssize_t mended_index(Py_ssize_t index, const Term* term) noexcept nogil:
    """What the lookup's mode makes of an index; negative for a bad one."""
    if term.mode == CLIP:
        return min(max(index, 0), term.extent - 1)
    if index >= term.extent:
        return -1
    return index + term.extent if index < 0 and term.mode == WRAP else index


cdef inline bint is_read_in_place(const Term* term) noexcept nogil:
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
