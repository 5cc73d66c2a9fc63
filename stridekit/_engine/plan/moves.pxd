# Stages that move an element at a time. They take any strides, and so are the floor under every plan.
#
# As for all kernels, a planner takes the dims of one row out of the block, and returns what that row costs.

from stridekit._engine.plan.drafts cimport ILLEGAL, Draft, add_offsets
from stridekit._engine.plan.loops cimport (
    LISTED, SOURCE, TARGET, TileLoops, ceil_div, count_of, is_listed, magnitude, move_dim, start_block,
)
from stridekit._engine.plan.machine cimport LINE, Machine, may_stream
from stridekit._engine.plan.plans cimport TABLE_WORDS, Stage


cdef enum:
    WIDEST_WORD = 32
    SETS = 64  # Of the nearest cache, each way of which is a page.


cdef inline void choose_words(Stage* stage, bint spills) noexcept nogil:
    """If it `spills`, an element before a row's last may be moved as one word that reaches into the next."""
    cdef Py_ssize_t word = 1
    while 2 * word <= stage.width and word < WIDEST_WORD:
        word *= 2
    stage.move.word, stage.move.words = word, 1 if word == stage.width else 2
    if stage.width > 2 * WIDEST_WORD:
        stage.move.word = 0
    elif spills and word < stage.width < WIDEST_WORD:
        stage.move.word, stage.move.words = 2 * word, 1


cdef inline double element_cost(const Machine* machine, const Stage* stage) noexcept nogil:
    cdef double word = machine.costs.load + machine.costs.store
    if stage.move.word:
        return stage.move.words * word * ceil_div(stage.move.word, machine.vector)
    return ceil_div(stage.width, machine.vector) * word + machine.costs.row


cdef inline bint is_crowded(const Machine* machine, const TileLoops* rows, int operand) noexcept nogil:
    """Whether these rows fill most ways of the sets that they have in the nearest cache."""
    cdef Py_ssize_t lines = 1, sets = 1, step
    for dim in range(rows.ndim):
        step = magnitude(rows.dims[dim].step[operand])
        if step >= LINE and step != LISTED:
            lines, sets = lines * rows.dims[dim].extent, min(sets * sets_used(rows.dims[dim].extent, step), SETS)
    return 4 * lines > 3 * sets * (machine.nearest_cache // (SETS * LINE))


cdef inline Py_ssize_t sets_used(Py_ssize_t count, Py_ssize_t step) noexcept nogil:
    """By evenly spaced rows, about. Where each `period` of them comes round to the same place, only drift adds more."""
    cdef Py_ssize_t sets = min(count, <Py_ssize_t>SETS), period = 1
    while period < sets:
        drift = magnitude((period * step + SETS * LINE // 2) % (SETS * LINE) - SETS * LINE // 2)
        sets, period = min(sets, period + count * drift // LINE), 2 * period
    return sets


cdef inline double row_cost(const Machine* machine, const Stage* stage, const TileLoops* row) noexcept nogil:
    cdef double cost = element_cost(machine, stage)
    for operand in range(2 if stage.width < LINE else 0):
        cost += machine.costs.conflict[operand] * is_crowded(machine, row, operand)
    return count_of(row) * cost + (3 * machine.costs.row if stage.move.word > stage.width else 0)


cdef inline bint may_spill(const TileLoops* row, const Stage* stage, bint is_spaced) noexcept nogil:
    """Whether what follows each element is written later, and only the row's ends can be the furthest in the source."""
    for dim in range(row.ndim):
        step = row.dims[dim].step[SOURCE]
        if (magnitude(step) if is_spaced else step) < stage.width or step == LISTED:
            return False
    return row.ndim and (row.dims[0].step[TARGET] == stage.width or stage.room >= stage.width) and count_of(row) >= 4


cdef inline double plan_move(const Machine* machine, Stage* stage, TileLoops* block, bint turned) noexcept nogil:
    cdef int inner = 0
    cdef TileLoops row
    for dim in range(block.ndim if turned else 0):
        if not is_listed(block, dim) and (is_listed(block, inner) or block.dims[dim].extent > block.dims[inner].extent):
            inner = dim
    if turned and inner == 0:
        return ILLEGAL
    start_block(&row, 2)
    move_dim(&row, block, block.ndim if block.ndim and is_listed(block, inner) else inner)
    stage.inner = row.dims[0]
    choose_words(stage, may_spill(&row, stage, True))
    return row_cost(machine, stage, &row)


cdef inline double plan_listed_move(Draft* draft, Stage* stage, TileLoops* block) noexcept nogil:
    """The target's innermost dims make one row, and a table says where its elements are in the source."""
    cdef TileLoops row
    if not block.ndim or block.dims[0].step[TARGET] == LISTED:
        return ILLEGAL
    start_block(&row, 2)
    move_dim(&row, block, 0)
    stage.inner = row.dims[0]
    while block.ndim and block.dims[0].step[TARGET] == stage.inner.extent * stage.inner.step[TARGET]:
        if stage.inner.extent * block.dims[0].extent > TABLE_WORDS // 4:
            break
        stage.inner.extent *= block.dims[0].extent
        move_dim(&row, block, 0)
    if row.ndim == 1 and not is_listed(&row, 0):
        return ILLEGAL
    stage.move.source_offsets = add_offsets(draft, &row, SOURCE)
    choose_words(stage, may_spill(&row, stage, False))
    return row_cost(draft.machine, stage, &row) + stage.inner.extent * draft.machine.costs.offset


cdef inline double plan_stream(const Draft* draft, Stage* stage) noexcept nogil:
    cdef const Machine* machine = draft.machine
    if stage.places[TARGET] != TARGET or stage.width < machine.least_streamed:
        return ILLEGAL
    if not may_stream(machine, draft.job.footprint, draft.tiles.runs[TARGET].count + draft.tiles.runs[SOURCE].count):
        return ILLEGAL
    stage.move.word = 0
    return element_cost(machine, stage)
