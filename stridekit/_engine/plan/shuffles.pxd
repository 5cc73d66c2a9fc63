# Stages that build rows of narrow cells by byte shuffles. One kernel takes every nth element, reverses, swaps channels,
# repeats and turns small matrices, at any width, by a program that is planned from the strides.
#
# A program has a pass for each window of a cell. A pass is the words: where in the cell it stores, how many windows it
# loads, and for each of those its offset in the source and a pick for each stored byte.

from libc.string cimport memset

from stridekit._engine.plan.drafts cimport ILLEGAL, Draft, add_table, is_hasty, spill_of
from stridekit._engine.plan.loops cimport (
    SOURCE, TARGET, TileLoops, Span, ceil_div, copy_block, count_of, is_listed, list_offsets, magnitude, move_dim,
    start_block, take_dim,
)
from stridekit._engine.plan.machine cimport LANE, LINE, SHARED, Costs, Machine
from stridekit._engine.plan.plans cimport (
    IN_WINDOWS, MOST_LOADS, PASS_WORDS, SHUFFLE, WIDE_BYTES, WIDE_WORDS, Stage, load_words, window_of,
)
from stridekit._engine.plan.transposes cimport is_dense_target


cdef enum:
    WIDEST_CELL = 256
    NO_PICK = 0x80


cdef inline double plan_shuffle(Draft* draft, Stage* stage, TileLoops* block) noexcept nogil:
    """Takes the cheapest cell: an element, or the first dims along which the target is dense."""
    cdef Py_ssize_t size = stage.width, table_size = draft.plan.table_size
    cdef double cost, least = ILLEGAL
    cdef int best = 0
    cdef bint builds = draft.builds
    cdef TileLoops rest
    if stage.width >= max(draft.machine.window // 2, LANE + 1):
        return ILLEGAL
    stage.shuffle.picking = IN_WINDOWS if stage.kernel == SHUFFLE else WIDE_WORDS if has_words(block, size) else WIDE_BYTES
    if stage.shuffle.picking and (draft.machine.vector <= draft.machine.window or is_hasty(draft)):
        return ILLEGAL
    draft.builds = False
    for dims in range(block.ndim + 1):
        copy_block(&rest, block)
        cost = plan_cells(draft, stage, &rest, dims)
        cost = (cost + draft.machine.costs.row) * count_of(&rest)
        if cost < least:
            best, least = dims, cost
        if dims == block.ndim or block.dims[dims].step[TARGET] != size or size * block.dims[dims].extent > WIDEST_CELL:
            break
        if draft.job.lists_arrays and is_listed(block, dims):  # A window would reach from one into the next.
            break
        size *= block.dims[dims].extent
        if size > 2 * draft.machine.window and is_hasty(draft):  # A long program takes long to plan.
            break
    draft.builds, draft.plan.table_size = builds, table_size
    return ILLEGAL if least == ILLEGAL else plan_cells(draft, stage, block, best)


cdef inline bint has_words(const TileLoops* block, Py_ssize_t width) noexcept nogil:
    for dim in range(block.ndim):
        width |= 1 if is_listed(block, dim) else block.dims[dim].step[SOURCE]
    return width & 3 == 0


cdef inline double plan_cells(Draft* draft, Stage* stage, TileLoops* block, int dims) noexcept nogil:
    cdef const Machine* machine = draft.machine
    cdef Py_ssize_t offsets[WIDEST_CELL]
    cdef Py_ssize_t window = window_of(machine.window, stage.shuffle.picking), size, loads = 0
    cdef bint is_dense = is_dense_target(block, stage.width)
    cdef TileLoops cell
    start_block(&cell, 2)
    for _ in range(dims):
        move_dim(&cell, block, 0)
    size = count_of(&cell) * stage.width
    stage.inner = take_dim(block, block.ndim if block.ndim and is_listed(block, 0) else 0)
    stage.shuffle.group = group_of(stage, size, window) if stage.inner.step[TARGET] == size else 1
    cell.dims[cell.ndim] = stage.inner
    cell.dims[cell.ndim].extent = stage.shuffle.group
    cell.ndim += 1
    size *= stage.shuffle.group
    stage.shuffle.passes, stage.shuffle.stored_bytes = ceil_div(size, window), min(size, window)
    stage.spill = 0 if machine.stores_parts else spill_of(stage, window - stage.shuffle.stored_bytes)
    if size == stage.width or stage.spill and not is_dense:
        return ILLEGAL
    list_offsets(offsets, &cell, SOURCE, draft.job.listed)
    stage.shuffle.program, stage.overread = draft.plan.table_size, 0
    for number in range(stage.shuffle.passes):
        count = plan_pass(draft, stage, offsets, count_of(&cell), min(number * window, size - stage.shuffle.stored_bytes))
        if count > (1 if stage.shuffle.picking == WIDE_BYTES else MOST_LOADS):
            return ILLEGAL
        loads += count
    cdef const Costs* costs = &machine.costs
    cdef double weight = 2 if window > LANE else 1 if machine.vector > LANE else 1.3
    cdef double group = (loads * costs.window + stage.shuffle.passes * costs.window_store) * weight
    if stage.shuffle.picking:
        group = loads * costs.wide_window * (2 if stage.shuffle.picking == WIDE_BYTES else 1) + stage.shuffle.passes * costs.wide_store
    if 2 * draft.tiles.box.count * draft.job.width > machine.nearest_cache:  # Each pass goes over the whole tile.
        group += (stage.shuffle.passes - 1) * 2 * costs.read_line[<int>SHARED] * size / LINE
    if stage.shuffle.passes > 2 and stage.places[TARGET] == TARGET:
        group += costs.unforeseen_line[<int>draft.distances[TARGET]] * size / LINE
    return ceil_div(stage.inner.extent, stage.shuffle.group) * group + stage.shuffle.passes * 2 * costs.row


cdef inline Py_ssize_t group_of(const Stage* stage, Py_ssize_t size, Py_ssize_t window) noexcept nogil:
    """The cells that fill a store; or, where they lie only a little further apart in the source, a load."""
    cdef Py_ssize_t step = magnitude(stage.inner.step[SOURCE])
    if size < step <= window and (2 * step <= 3 * size or stage.shuffle.picking == WIDE_BYTES):
        return min((window - size) // step + 1, stage.inner.extent)
    return max(min(window // size, stage.inner.extent), 1)


cdef inline Py_ssize_t plan_pass(
    Draft* draft, Stage* stage, const Py_ssize_t* offsets, Py_ssize_t count, Py_ssize_t first
) noexcept nogil:
    """For the stored bytes from `first` on. Each load starts at the lowest byte still wanted. Returns how many."""
    cdef Py_ssize_t wanted[LINE]
    cdef Py_ssize_t window = window_of(draft.machine.window, stage.shuffle.picking), width = stage.width, loads = 0, lowest
    cdef Py_ssize_t words = load_words(draft.machine.window, stage.shuffle.picking), place
    cdef Py_ssize_t header = add_table(draft, PASS_WORDS), element = first // width, byte = first % width
    cdef Span span = Span(offsets[0], offsets[0])
    cdef Py_ssize_t* tables = draft.plan.tables
    for i in range(count):
        span = Span(min(span.low, offsets[i]), max(span.high, offsets[i] + width))
    for i in range(stage.shuffle.stored_bytes):
        wanted[i] = offsets[element] + byte
        byte += 1
        if byte == width:
            element, byte = element + 1, 0
    while loads <= MOST_LOADS:
        lowest = span.high
        for i in range(stage.shuffle.stored_bytes):
            lowest = min(lowest, wanted[i])
        if lowest == span.high:
            break
        lowest = max(min(lowest, span.high - window), span.low)  # So as not to read past the cell, if it can be helped.
        stage.overread = max(stage.overread, lowest + window - span.high)
        place, loads = add_table(draft, words), loads + 1
        if draft.builds:
            tables[header], tables[header + 1], tables[place] = first, loads, lowest
            memset(&tables[place + 1], NO_PICK, (words - 1) * sizeof(Py_ssize_t))
        for i in range(stage.shuffle.stored_bytes):
            if wanted[i] < min(lowest + window, span.high):
                if draft.builds:
                    write_pick(<unsigned char*>&tables[place + 1], i, wanted[i] - lowest, stage)
                wanted[i] = span.high
    return loads


cdef inline void write_pick(unsigned char* picks, Py_ssize_t place, Py_ssize_t pick, const Stage* stage) noexcept nogil:
    cdef bint crosses = stage.shuffle.picking == WIDE_BYTES and place // LANE != pick // LANE
    picks[place + 2 * LANE * crosses] = pick // 4 if stage.shuffle.picking == WIDE_WORDS else pick
