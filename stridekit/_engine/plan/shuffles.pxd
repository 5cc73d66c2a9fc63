# The planner of the stages that build rows of narrow cells by byte shuffles. One kernel takes every nth element,
# reverses, swaps channels, repeats and transposes small matrices, by a program that is planned from the strides.
#
# A "cell" is an element, or a few elements that are dense in the target. A "group" is the cells that one store writes.
# To store a group, the kernel loads windows of the source and picks bytes from each. A "window" is the bytes
# that one shuffle instruction can pick from. This example turns RGB into BGR:
#
#     loaded window    r g b r g b r g b ...
#     picks            2 1 0 5 4 3 8 7 6 ...
#     stored bytes     b g r b g r b g r ...
#
# A cell that is wider than a window takes several stores, or "passes". The program has these words for each pass:
#
#     [offset of the store] [number of loads]   and for each load:   [offset in the source] [a pick for each byte ...]
#
# Loads and stores cover whole windows, so the kernel may pass the tile's end by less than a window. See `stages.pxd`.

from libc.string cimport memset

from stridekit._engine.plan.drafts cimport ILLEGAL, Draft, add_table, is_hasty, spill_of
from stridekit._engine.plan.loops cimport (
    SOURCE, TARGET, Span, TileLoops, ceil_div, copy_tile_loops, count_of, is_listed, list_offsets, magnitude, move_dim,
    start_tile_loops, take_loop,
)
from stridekit._engine.plan.machine cimport LANE, LINE, SHARED, Costs, Machine
from stridekit._engine.plan.plans cimport (
    IN_WINDOWS, MOST_LOADS, PASS_WORDS, SHUFFLE, WIDE_BYTES, WIDE_WORDS, Stage, load_words, window_of,
)
from stridekit._engine.plan.transposes cimport is_dense_target


cdef enum:
    WIDEST_CELL = 256  # A cell of several elements has at most this many bytes.
    NO_PICK = 0x80  # This pick gives a zero, for a byte that another load supplies.


cdef inline double plan_shuffle(Draft* draft, Stage* stage, TileLoops* loops) noexcept nogil:
    """Plan SHUFFLE or SHUFFLE_WIDE, and return the cycles for one row, or ILLEGAL.

    It tries cells of one element, and then of more and more of the target's dense inner dims, and keeps the cheapest.
    """
    cdef Py_ssize_t size = stage.width
    cdef Py_ssize_t table_size = draft.plan.table_size
    cdef double cost
    cdef double least = ILLEGAL
    cdef int best = 0
    cdef bint builds = draft.builds
    cdef TileLoops rest
    if stage.width >= max(draft.machine.window // 2, LANE + 1):
        return ILLEGAL
    if stage.kernel == SHUFFLE:
        stage.shuffle.picking = IN_WINDOWS
    elif draft.machine.vector <= draft.machine.window or is_hasty(draft):
        return ILLEGAL
    else:
        stage.shuffle.picking = WIDE_WORDS if has_words(loops, size) else WIDE_BYTES
    draft.builds = False
    for dims in range(loops.ndim + 1):
        copy_tile_loops(&rest, loops)
        cost = plan_cells(draft, stage, &rest, dims)
        cost = (cost + draft.machine.costs.row) * count_of(&rest)
        if cost < least:
            best = dims
            least = cost
        if dims == loops.ndim or loops.dims[dims].step[TARGET] != size or size * loops.dims[dims].extent > WIDEST_CELL:
            break
        if draft.job.lists_arrays and is_listed(loops, dims):  # One load must not span two arrays.
            break
        size *= loops.dims[dims].extent
        if size > draft.machine.short_program * draft.machine.window and is_hasty(draft):
            break
    draft.builds = builds
    draft.plan.table_size = table_size
    return ILLEGAL if least == ILLEGAL else plan_cells(draft, stage, loops, best)


cdef inline bint has_words(const TileLoops* loops, Py_ssize_t width) noexcept nogil:
    """Return whether the width and all steps in the source are multiples of 4, so that 4-byte words can be picked."""
    for dim in range(loops.ndim):
        width |= 1 if is_listed(loops, dim) else loops.dims[dim].step[SOURCE]
    return width & 3 == 0


cdef inline double plan_cells(Draft* draft, Stage* stage, TileLoops* loops, int dims) noexcept nogil:
    """Plan a shuffle whose cell is made of the first `dims` dims. Return the cycles for one row, or ILLEGAL."""
    cdef const Machine* machine = draft.machine
    cdef Py_ssize_t offsets[WIDEST_CELL]
    cdef Py_ssize_t window = window_of(machine.window, stage.shuffle.picking)
    cdef Py_ssize_t size
    cdef Py_ssize_t loads = 0
    cdef bint is_dense = is_dense_target(loops, stage.width)
    cdef TileLoops cell
    start_tile_loops(&cell, 2)
    for _ in range(dims):
        move_dim(&cell, loops, 0)
    size = count_of(&cell) * stage.width
    take_loop(&stage.inner, loops, loops.ndim if loops.ndim and is_listed(loops, 0) else 0)
    stage.shuffle.group = group_of(machine, stage, size, window) if stage.inner.step[TARGET] == size else 1
    cell.dims[cell.ndim] = stage.inner
    cell.dims[cell.ndim].extent = stage.shuffle.group
    cell.ndim += 1
    size *= stage.shuffle.group
    stage.shuffle.passes = ceil_div(size, window)
    stage.shuffle.stored_bytes = min(size, window)
    stage.spill = 0 if machine.stores_parts else spill_of(stage, window - stage.shuffle.stored_bytes)
    if size == stage.width or stage.spill and not is_dense:
        return ILLEGAL
    list_offsets(offsets, &cell, SOURCE, draft.job.listed)
    stage.shuffle.program = draft.plan.table_size
    stage.overread = 0
    for number in range(stage.shuffle.passes):
        first = min(number * window, size - stage.shuffle.stored_bytes)  # The last pass overlaps the one before it.
        count = plan_pass(draft, stage, offsets, count_of(&cell), first)
        if count > (1 if stage.shuffle.picking == WIDE_BYTES else MOST_LOADS):
            return ILLEGAL
        loads += count
    return shuffle_cost(draft, stage, size, loads)


cdef inline double shuffle_cost(
    const Draft* draft, const Stage* stage, Py_ssize_t size, Py_ssize_t loads
) noexcept nogil:
    """Return the cycles for one row of a shuffle, in which each group has `size` bytes and takes `loads` loads."""
    cdef const Machine* machine = draft.machine
    cdef const Costs* costs = &machine.costs
    # The costs were fitted on AVX2. They count twice for AVX-512's wider windows, and 1.3 times for SSE and NEON.
    cdef double weight = 2 if machine.window > LANE else 1 if machine.vector > LANE else 1.3
    cdef double group = (loads * costs.window + stage.shuffle.passes * costs.window_store) * weight
    if stage.shuffle.picking != IN_WINDOWS:
        shuffles_per_load = 2 if stage.shuffle.picking == WIDE_BYTES else 1
        group = loads * costs.wide_window * shuffles_per_load + stage.shuffle.passes * costs.wide_store
    if 2 * draft.tiles.shape.count * draft.job.width > machine.nearest_cache:  # Each pass must fetch the tile anew.
        group += (stage.shuffle.passes - 1) * 2 * costs.read_line[<int>SHARED] * size / LINE
    if stage.shuffle.passes > machine.foreseen_passes and stage.places[TARGET] == TARGET:
        group += costs.unforeseen_line[<int>draft.distances[TARGET]] * size / LINE
    return ceil_div(stage.inner.extent, stage.shuffle.group) * group + stage.shuffle.passes * 2 * costs.row


cdef inline Py_ssize_t group_of(
    const Machine* machine, const Stage* stage, Py_ssize_t size, Py_ssize_t window
) noexcept nogil:
    """Return how many cells of `size` bytes one store should write.

    That is as many as fill a window. But if the cells lie only a little further apart in the source, it is as many as
    one load covers, which saves a second load.
    """
    cdef Py_ssize_t step = magnitude(stage.inner.step[SOURCE])
    if size < step <= window and (step <= machine.close_cells * size or stage.shuffle.picking == WIDE_BYTES):
        return min((window - size) // step + 1, stage.inner.extent)
    return max(min(window // size, stage.inner.extent), 1)


cdef inline Py_ssize_t plan_pass(
    Draft* draft, Stage* stage, const Py_ssize_t* offsets, Py_ssize_t count, Py_ssize_t first
) noexcept nogil:
    """Add the pass that stores a group's bytes from `first` on. Return its number of loads, which may be too many.

    `offsets` says where each of the group's `count` elements lies in the source. Each load starts at the lowest byte
    that is still wanted, and supplies all the wanted bytes in its window.
    """
    # Each stored byte comes from this offset in the source. An entry is set to `span.high` once a load supplies its
    # byte.
    cdef Py_ssize_t wanted[LINE]
    cdef Py_ssize_t window = window_of(draft.machine.window, stage.shuffle.picking)
    cdef Py_ssize_t width = stage.width
    cdef Py_ssize_t loads = 0
    cdef Py_ssize_t lowest
    cdef Py_ssize_t words = load_words(draft.machine.window, stage.shuffle.picking)
    cdef Py_ssize_t place
    cdef Py_ssize_t header = add_table(draft, PASS_WORDS)
    cdef Py_ssize_t element = first // width
    cdef Py_ssize_t byte = first % width
    cdef Span span = Span(offsets[0], offsets[0])
    cdef Py_ssize_t* tables = draft.plan.tables
    for i in range(count):
        span = Span(min(span.low, offsets[i]), max(span.high, offsets[i] + width))
    for i in range(stage.shuffle.stored_bytes):
        wanted[i] = offsets[element] + byte
        byte += 1
        if byte == width:
            element += 1
            byte = 0
    while loads <= MOST_LOADS:
        lowest = span.high
        for i in range(stage.shuffle.stored_bytes):
            lowest = min(lowest, wanted[i])
        if lowest == span.high:
            break
        # The load starts earlier if that keeps it from reading past the group.
        lowest = max(min(lowest, span.high - window), span.low)
        stage.overread = max(stage.overread, lowest + window - span.high)
        place = add_table(draft, words)
        loads += 1
        if draft.builds:
            tables[header] = first
            tables[header + 1] = loads
            tables[place] = lowest
            memset(&tables[place + 1], NO_PICK, (words - 1) * sizeof(Py_ssize_t))
        for i in range(stage.shuffle.stored_bytes):
            if wanted[i] < min(lowest + window, span.high):
                if draft.builds:
                    write_pick(<unsigned char*>&tables[place + 1], i, wanted[i] - lowest, stage)
                wanted[i] = span.high
    return loads


cdef inline void write_pick(unsigned char* picks, Py_ssize_t place, Py_ssize_t pick, const Stage* stage) noexcept nogil:
    """Record that byte `place` of a store comes from byte `pick` of a load."""
    cdef bint crosses = stage.shuffle.picking == WIDE_BYTES and place // LANE != pick // LANE
    if crosses:  # A byte that changes lanes belongs to the second set of picks.
        place += 2 * LANE
    picks[place] = pick // 4 if stage.shuffle.picking == WIDE_WORDS else pick
