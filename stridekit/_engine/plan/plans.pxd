# The types that go into a planner and come out of it.
#
#     Job --> planner --> Plan:  loops over tiles, all of one shape
#                                stages, which run in turn on each tile:   source --> buffer --> ... --> target
#                                tables, which hold the stages' offsets and programs
#
# A `Strategy` names the choices that the planner made. A plan holds no address, so it serves every job with the same
# shapes, strides and formats.
#
# A dim is "listed" if its offsets come from a list (`Job.listed`) instead of a stride. A "run" is contiguous bytes.
# A "lookup" is one array of indices, and a "pick" is an element that indices choose. shuffles.pxd defines the "cells",
# "passes" and "windows" of a shuffle.

from stridekit._engine.plan.loops cimport (
    INDICES, MAX_DIMS, MAX_OPERANDS, MAX_PARTS, SOURCE, TILE_OPERANDS, Loop, Loops, Span, TileLoop, count_of, magnitude,
    span_of,
)
from stridekit._engine.plan.machine cimport LANE, LINE
from stridekit._engine.plan.steps cimport Recipe


cdef enum:
    MAX_LISTED = 256  # A tile can hold a listed dim of at most this extent.
    MAX_STAGES = 3 * MAX_PARTS + 4
    TABLE_WORDS = 2048  # All the tables of a plan share this many words.
    BUFFER_BYTES = 64 << 10  # A tile may take up this many bytes of a buffer.
    JOINED = -1  # In a tile's shape, this number stands for the dim along which parts are joined.

cdef enum:  # The kernels are compiled for these limits.
    MOST_LANES = 8  # INTERLEAVE and SPLIT take at most this many planes.
    WIDEST_PIXEL = 32  # For INTERLEAVE and SPLIT, one element of every plane makes at most this many bytes together.
    MOST_LOADS = 8  # A shuffle combines at most this many loads into one store.
    PASS_WORDS = 2  # In a shuffle's program, each pass has this many words before its loads.

cdef enum:  # A "place" is an operand or a buffer. The four buffers are numbered after the operands.
    BUFFER = MAX_OPERANDS  # Stages hand a tile on through BUFFER and BUFFER + 1, by turns.
    KEPT = BUFFER + 2  # KEPT and KEPT + 1 keep a stage's result from tile to tile, while its source stays the same.
    PLACES = KEPT + 2

cdef enum JobKind:
    COPY  # The job copies one view to another, and may convert it.
    GATHER  # The job copies the elements that indices choose.
    CHECK  # The job only checks that indices are in range.
    JOIN  # The job copies several parts, each with its own strides, into one target.

cdef enum Mode:  # A mode says what becomes of an index outside its range. The values match those of `Lookup`.
    RAISE  # Every such index is bad.
    WRAP  # A negative index counts from the end. One that is then still out of range is bad.
    CLIP  # The index is moved to the nearer end of the range.

cdef struct IndexTerm:  # This describes one lookup of a gather or a scatter, which adds index * stride to an address.
    Py_ssize_t extent  # A valid index is less than this.
    Py_ssize_t stride  # The entries of the indexed dim lie this many bytes apart.
    int width  # An index has this many bytes.
    Mode mode
    bint is_signed
    bint is_swapped  # This says whether the indices have the opposite byte order to the CPU's.

cdef struct Job:  # A job describes a primitive's work. Planners read neither the starts of its loops nor any array.
    JobKind kind
    Loops loops  # The loops are in normal form.
    Py_ssize_t width  # An element of the source has this many bytes.
    Py_ssize_t target_width  # An element of the target has this many bytes.
    Py_ssize_t footprint  # The whole call brings this many bytes into the caches.
    bint converts  # This says whether numbers are converted. Otherwise bytes are only moved.
    Recipe recipe  # The recipe describes the conversion, if there is one.
    const Py_ssize_t* listed  # These are the offsets along the listed dim. It is NULL if no dim is listed.
    bint lists_arrays  # This says whether the offsets lead to separate arrays, between which nothing may be read.
    IndexTerm terms[MAX_PARTS]  # There is one term for each operand that holds indices.
    Loop joined  # A join lays its parts along this dim, which `loops` leaves out.
    Py_ssize_t extents[MAX_PARTS]  # Each part of a join has this extent along the joined dim.
    double pieces_cost  # The same join would take this many cycles by pieces. It is 0 if pieces cannot do it.

cdef enum Kernel:
    MOVE  # This kernel moves evenly spaced elements of any width.
    MOVE_TURNED  # This kernel is MOVE with the tile's longest dim as its inner loop.
    MOVE_LISTED  # This kernel moves elements whose offsets in the source come from a table.
    SHUFFLE  # This kernel builds narrow cells by a program of byte shuffles.
    SHUFFLE_WIDE  # This kernel is SHUFFLE with shuffles that pick from two windows at once.
    INTERLEAVE  # This kernel turns a few planes into packed rows.
    SPLIT  # This kernel turns packed rows into a few planes.
    TRANSPOSE  # This kernel transposes a vector's worth of squares at a time, and goes along the target's rows.
    TRANSPOSE_DOWN  # This kernel is TRANSPOSE, but goes along the source's rows.
    TRANSPOSE_TALL  # This kernel transposes squares that lie side by side in the source, and not in the target.
    TRANSPOSE_SMALL  # This kernel transposes one square at a time.
    TRANSPOSE_TRIPLES  # This kernel transposes elements of three bytes, such as RGB pixels.
    STREAM  # This kernel copies runs with non-temporal stores.
    CONVERT  # This kernel converts runs of numbers.
    PICK  # This kernel copies the elements that a row of indices chooses.
    RESOLVE  # This kernel turns indices into offsets in bytes.
    CHECK_INDICES  # This kernel only looks for a bad index.

    # The last three name strategies that have plans of their own, without stages.
    PIECES
    TRIANGLE
    TRIANGLE_MASK

cdef enum Picking:  # This says which bytes a shuffle can select from one load.
    IN_WINDOWS  # The shuffle picks bytes from one window.
    WIDE_BYTES  # The shuffle picks bytes from two windows. Bytes that cross between windows need a second shuffle.
    WIDE_WORDS  # The shuffle picks words of four bytes from two windows.

cdef enum Tiling:  # A tiling is a rule for the shape of a tile.
    SQUARE  # The tile's runs are about as long in the target as in the source.
    ROWS  # The tile's runs in the target are as long as can be.
    LONG_ROWS  # The tile is shaped like ROWS, but is larger than the nearest cache.
    SHORT_ROWS  # The tile is shaped like ROWS, but is much smaller.
    STRIP  # The tile's runs are long in the target, and about one vector long in the source.
    COLUMNS  # The tile's runs are long in the source, and one cache line long in the target.
    BAND  # The tile's runs are long in the source, and a few cache lines long in the target.
    SMALL_SQUARE
    LARGE_SQUARE
    TINY  # The tile has so few elements that its tables fit, whatever the strides. It is the last resort.

cdef enum Buffering:  # This is the layout of a buffer between an array and the main kernel. See `layouts.pxd`.
    UNBUFFERED  # The main kernel works on the array itself.
    ALIKE  # The buffer has its dims in the same order as the array.
    PLANAR  # The buffer has a plane for each of the few channels that are interleaved on the kernel's other side.
    PACKED  # The buffer keeps the array's channels interleaved, and orders the other dims like the kernel's other side.

cdef enum Converting:  # This says at which point of a plan the numbers are converted.
    NEVER
    FIRST  # They are converted as the source is read.
    LAST  # They are converted as the target is written.
    BETWEEN  # They are converted from one buffer to another, after the main kernel.

cdef struct Strategy:  # A strategy names the choices that make a plan. While it is being tried it is a "candidate".
    Tiling tiling
    Buffering before  # This buffer lies between the source and the main kernel.
    Buffering after  # This buffer lies between the main kernel and the target.
    Converting converting
    Kernel kernel  # This is the main kernel. Each other stage takes whichever kernel is cheapest for it.

# The fields that only some kernels use. A field that is "in the tables" holds a position in the plan's `tables`.

cdef struct MoveFields:  # For MOVE, MOVE_TURNED, MOVE_LISTED and PICK.
    # An element is moved by loads and stores ("words") of this many bytes. If `word` is 0, a loop of vectors moves the
    # element.
    Py_ssize_t word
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
    # RESOLVE writes `base + index * stride`. If `base` is -1, RESOLVE adds `index * stride` to the existing offset
    # instead.
    Py_ssize_t base

cdef struct PickFields:  # For PICK, which prefetches either single picks or all the source that a later row picks from.
    Py_ssize_t ahead  # How many picks ahead PICK prefetches, or 0.
    bint looks_beyond  # Whether PICK may read the indices of the tiles that follow, in order to prefetch their picks.
    Py_ssize_t next_table  # The offset of the later row's source (its "table") from this row's.
    Py_ssize_t sweep  # The bytes of that table that are prefetched with each pick, or 0.

# A stage is one kernel's work on a tile. The kernel works on `outer.extent` rows from each offset in a table of
# "starts".
cdef struct Stage:
    Kernel kernel  # The kernel decides which of the groups of fields below are set.
    bint is_kept  # Whether the stage's result stays valid, so that the stage is skipped until its source moves.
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

    # Some kernels read or write past the end of their tile. Where that could do harm, `run/ends.pxd` runs the kernel on
    # a copy of that end.
    Py_ssize_t overread  # The bytes that the kernel may read past the end of the tile's source.
    Py_ssize_t spill  # The bytes that the kernel may write past the tile's target, or 0 if they fit in `room`.
    Py_ssize_t room  # The bytes after each run of the target that a later stage writes over in any case.
    Py_ssize_t target_bytes  # The size of the tile's target if the kernel spills into an array, and otherwise 0.
    Span source_span  # The bytes that the tile covers in its source. It is set only if `overread` is not 0.
    Py_ssize_t last_safe  # A tile whose source starts further than this into its array would read past the array.

cdef struct Prefetching:  # This says how one operand of later tiles is prefetched, a "panel" of tiles at a time.
    Py_ssize_t runs  # The offsets of a tile's runs start at this position in the tables.
    Py_ssize_t run_count  # A tile has this many runs in the operand. It is 0 if nothing is prefetched.
    Py_ssize_t run_bytes  # Each run of one tile has this many bytes.
    Py_ssize_t panel  # A panel has this many tiles.
    Py_ssize_t advance  # Each tile starts this many bytes after the tile before.
    bint are_resumed  # This says whether the next panel continues each run, and so fetches the line that it ends in.
    Py_ssize_t distance  # The prefetch is this many tiles ahead of the work.
    Py_ssize_t batch_lines  # This many lines are prefetched in each batch.
    Py_ssize_t pace  # This many lines are prefetched for each line that is streamed.

cdef struct Plan:
    Strategy strategy
    double cost  # The job is estimated to take this many cycles on one thread.
    Py_ssize_t tile_count
    bint holds_list  # This says whether the tables are made from the job's list, so that a new list needs new tables.
    int listed_loop  # Along this loop over tiles, the job's list gives each tile's offset. It is -1 if there is none.
    int listed_operand  # The list's offsets apply to this operand.
    int lookups  # This many of the job's indices are read once for each tile, and displace its source.
    Prefetching prefetching[2]  # These say how the target and the source are prefetched.
    Py_ssize_t batch_credit  # The stages write this many bytes between two batches of prefetches.
    int stage_count  # This many entries of `stages` are in use.
    Py_ssize_t table_size  # This many words of `tables` are in use.
    Py_ssize_t tile[MAX_DIMS]  # A tile has this extent along each of `loops`.
    Loops loops  # These lead from tile to tile. The last tile along a loop overlaps the one before, to keep its shape.
    Stage stages[MAX_STAGES]  # The stages run on each tile in this order.
    Py_ssize_t tables[TABLE_WORDS]  # The stages keep their offsets and programs here.


cdef inline void start_job(
    Job* job, JobKind kind, Py_ssize_t width, Py_ssize_t target_width, const Recipe* recipe
) noexcept nogil:
    """Begin a job that has no loops yet.

    `recipe` is NULL unless the job converts. The width of the recipe's source then replaces `width`.
    """
    job.kind = kind
    job.width = width
    job.target_width = target_width
    job.footprint = 0
    job.converts = recipe != NULL
    job.listed = NULL
    job.lists_arrays = False
    job.loops.ndim = 0
    job.loops.operands = 0
    job.pieces_cost = 0
    if job.converts:
        job.recipe = recipe[0]
        job.width = recipe.source.width


cdef inline Strategy by_pieces() noexcept nogil:
    """Return the strategy that stands for a join by pieces, so that it can compete with tiled plans."""
    return Strategy(ROWS, UNBUFFERED, UNBUFFERED, NEVER, PIECES)


cdef inline Py_ssize_t width_in(const Job* job, int operand) noexcept nogil:
    """Return the bytes of an element of the target, of the source, or of one of a gather's arrays of indices."""
    return job.terms[operand - INDICES].width if operand >= INDICES else job.width if operand else job.target_width


cdef inline Py_ssize_t step_in(const Job* job, int dim, int operand) noexcept nogil:
    """Return an operand's step along one of the job's dims, which may be JOINED."""
    return job.joined.step[operand] if dim == JOINED else job.loops.dims[dim].step[operand]


cdef inline bint moves_indices(const Loops* loops, int dim) noexcept nogil:
    """Return whether any array of indices changes along a dim."""
    for operand in range(INDICES, loops.operands):
        if loops.dims[dim].step[operand]:
            return True
    return False


cdef inline Py_ssize_t footprint_of(const Job* job) noexcept nogil:
    """Return the bytes that a copy brings into the caches.

    A source element that is repeated counts once. One that is followed by a gap counts with that gap, up to a cache
    line.
    """
    cdef Py_ssize_t count = count_of(&job.loops)
    cdef Py_ssize_t spacing = LINE
    cdef Span span = span_of(&job.loops, SOURCE, job.width)
    for dim in range(job.loops.ndim):
        spacing = min(spacing, magnitude(job.loops.dims[dim].step[SOURCE]) or spacing)
    return count * job.target_width + min(span.high - span.low, count * max(spacing, job.width))


cdef inline Py_ssize_t mended_index(Py_ssize_t index, const IndexTerm* term) noexcept nogil:
    """Apply a lookup's mode to an index. Return the index to use, or a negative number if it is bad."""
    if term.mode == CLIP:
        return min(max(index, 0), term.extent - 1)
    if index >= term.extent:
        return -1
    return index + term.extent if index < 0 and term.mode == WRAP else index


cdef inline bint is_read_in_place(const IndexTerm* term) noexcept nogil:
    """Return whether kernels can read these indices as they are: native uint8, int32 or int64."""
    return not term.is_swapped and (term.width >= 4 if term.is_signed else term.width == 1)


cdef inline Py_ssize_t window_of(Py_ssize_t window, Picking picking) noexcept nogil:
    """Return how many bytes one load of a shuffle covers, on a CPU whose window has `window` bytes."""
    return window if picking == IN_WINDOWS else 2 * window


cdef inline Py_ssize_t load_words(Py_ssize_t window, Picking picking) noexcept nogil:
    """Return how many words one load takes up in a shuffle's program: one for its offset, and the rest for picks."""
    cdef Py_ssize_t pick_sets = 2 if picking == WIDE_BYTES else 1
    return 1 + window_of(window, picking) * pick_sets // <Py_ssize_t>sizeof(Py_ssize_t)


cdef inline Py_ssize_t across_at_once(Kernel kernel, Py_ssize_t vector, Py_ssize_t width) noexcept nogil:
    """Return how many elements of a row of the target a transposing kernel takes at a time."""
    return (vector if kernel == TRANSPOSE or kernel == TRANSPOSE_DOWN else LANE) // width


cdef inline Py_ssize_t down_at_once(Kernel kernel, Py_ssize_t vector, Py_ssize_t width) noexcept nogil:
    """Return how many elements of a row of the source a transposing kernel takes at a time."""
    return (vector if kernel == TRANSPOSE_TALL else LANE) // width
