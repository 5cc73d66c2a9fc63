# The planners of the stages that move an element at a time. These take any strides, so every job has a legal plan.
#
# Like the planners of all kernels, each one takes the dims of one row out of the loops that it is given, fills in the
# stage, and returns the cycles for one row, or ILLEGAL. `plan_stage` makes the stage loop over the dims that are left.
#
# An element is moved as "words", which are loads and stores whose size is a power of two. There are two ways to move
# an element of 6 bytes:
#
#     element               a a a a a a b b ...
#     two words of 4        [-----]                 The words overlap, and stay within the element.
#                               [-----]
#     one oversized word    [-------------]         The next element's word writes over the excess.

from stridekit._engine.plan.drafts cimport ILLEGAL, Draft, add_offsets
from stridekit._engine.plan.loops cimport (
    LISTED, SOURCE, TARGET, TileLoops, ceil_div, count_of, is_listed, magnitude, move_dim, start_tile_loops,
)
from stridekit._engine.plan.machine cimport LINE, Machine, may_stream
from stridekit._engine.plan.plans cimport TABLE_WORDS, Stage


cdef enum:
    WIDEST_WORD = 32  # The widest word has this many bytes.
    SETS = 64  # The nearest cache has this many sets, so addresses that are 4096 bytes apart share a set.


cdef inline void choose_words(Stage* stage, bint spills) noexcept nogil:
    """Choose the size and the number of the words that each element of a stage is moved as.

    If `spills` is set, any element but the last of a row may be moved as one oversized word that reaches past its end.
    """
    cdef Py_ssize_t word = 1
    while 2 * word <= stage.width and word < WIDEST_WORD:
        word *= 2
    stage.move.word = word
    stage.move.words = 1 if word == stage.width else 2
    if stage.width > 2 * WIDEST_WORD:
        stage.move.word = 0
    elif spills and word < stage.width < WIDEST_WORD:
        stage.move.word = 2 * word
        stage.move.words = 1


cdef inline double element_cost(const Machine* machine, const Stage* stage) noexcept nogil:
    """Return the cycles that it takes to move one element, once its words have been chosen."""
    cdef double word = machine.costs.load + machine.costs.store
    if stage.move.word:
        return stage.move.words * word * ceil_div(stage.move.word, machine.vector)
    return ceil_div(stage.width, machine.vector) * word + machine.costs.row


cdef inline bint is_crowded(const Machine* machine, const TileLoops* rows, int operand) noexcept nogil:
    """Return whether so many rows of an operand fall in the same sets of the nearest cache that they nearly fill them.
    """
    cdef Py_ssize_t lines = 1
    cdef Py_ssize_t sets = 1
    cdef Py_ssize_t step
    for dim in range(rows.ndim):
        step = magnitude(rows.dims[dim].step[operand])
        if step >= LINE and step != LISTED:
            lines *= rows.dims[dim].extent
            sets = min(sets * sets_used(rows.dims[dim].extent, step), SETS)
    return lines > machine.crowded_share * sets * (machine.nearest_cache // (SETS * LINE))


cdef inline Py_ssize_t sets_used(Py_ssize_t count, Py_ssize_t step) noexcept nogil:
    """Estimate how many cache sets `count` rows fall in, if they lie `step` bytes apart.

    If `period * step` is `drift` bytes from a multiple of 4096, the rows use about `period + count * drift / LINE`
    sets. The estimate is the least such number over the periods that are powers of two.
    """
    cdef Py_ssize_t sets = min(count, <Py_ssize_t>SETS)
    cdef Py_ssize_t period = 1
    while period < sets:
        drift = magnitude((period * step + SETS * LINE // 2) % (SETS * LINE) - SETS * LINE // 2)
        sets = min(sets, period + count * drift // LINE)
        period *= 2
    return sets


cdef inline double row_cost(const Machine* machine, const Stage* stage, const TileLoops* row) noexcept nogil:
    """Return the cycles that it takes to move one row, including any conflict misses in the cache."""
    cdef double cost = element_cost(machine, stage)
    if stage.width < LINE:
        for operand in range(2):
            if is_crowded(machine, row, operand):
                cost += machine.costs.conflict[operand]
    return count_of(row) * cost + (3 * machine.costs.row if stage.move.word > stage.width else 0)


cdef inline bint may_spill(
    const Machine* machine, const TileLoops* row, const Stage* stage, bint may_descend
) noexcept nogil:
    """Return whether the elements of a row may be moved as oversized words.

    In the target, the bytes after each element must be written later. In the source, the highest element must be at an
    end of the row, where the kernel moves it exactly. `may_descend` says whether that element may come first.
    """
    for dim in range(row.ndim):
        step = row.dims[dim].step[SOURCE]
        if (magnitude(step) if may_descend else step) < stage.width or step == LISTED:
            return False
    if not row.ndim or count_of(row) < machine.least_widened_row:
        return False
    return row.dims[0].step[TARGET] == stage.width or stage.room >= stage.width


cdef inline double plan_move(const Machine* machine, Stage* stage, TileLoops* loops, bint turned) noexcept nogil:
    """Plan MOVE, whose row is the innermost dim, or if `turned` is set MOVE_TURNED, whose row is the longest dim."""
    cdef int inner = 0
    cdef bint is_longer
    cdef TileLoops row
    if turned:
        for dim in range(loops.ndim):
            is_longer = loops.dims[dim].extent > loops.dims[inner].extent
            if not is_listed(loops, dim) and (is_longer or is_listed(loops, inner)):
                inner = dim
        if inner == 0:  # The stage would be the same as MOVE.
            return ILLEGAL
        if loops.dims[0].step[SOURCE] == LISTED and loops.dims[0].extent * stage.width >= LINE:
            return ILLEGAL  # Each store would go to another line. MOVE_LISTED writes such rows in order.
    start_tile_loops(&row, 2)
    # A dim whose offsets come from a list has no step, so it cannot be the row. The row is then one element.
    move_dim(&row, loops, loops.ndim if loops.ndim and is_listed(loops, inner) else inner)
    stage.inner = row.dims[0]
    choose_words(stage, may_spill(machine, &row, stage, True))
    return row_cost(machine, stage, &row)


cdef inline double plan_listed_move(Draft* draft, Stage* stage, TileLoops* loops) noexcept nogil:
    """Plan MOVE_LISTED. The target's innermost dims make one row, and a table has its offsets in the source."""
    cdef TileLoops row
    if not loops.ndim or loops.dims[0].step[TARGET] == LISTED:
        return ILLEGAL
    start_tile_loops(&row, 2)
    move_dim(&row, loops, 0)
    stage.inner = row.dims[0]
    while loops.ndim and loops.dims[0].step[TARGET] == stage.inner.extent * stage.inner.step[TARGET]:
        if stage.inner.extent * loops.dims[0].extent > TABLE_WORDS // 4:
            break
        if stage.inner.extent * stage.width >= draft.machine.listed_row_bytes:
            break
        stage.inner.extent *= loops.dims[0].extent
        move_dim(&row, loops, 0)
    if row.ndim == 1 and not is_listed(&row, 0):
        return ILLEGAL
    stage.move.source_offsets = add_offsets(draft, &row, SOURCE)
    choose_words(stage, may_spill(draft.machine, &row, stage, False))
    return row_cost(draft.machine, stage, &row) + stage.inner.extent * draft.machine.costs.offset


cdef inline double plan_stream(const Draft* draft, Stage* stage) noexcept nogil:
    """Plan STREAM, whose row is one long run. It is legal only for a large job, and only into the target itself."""
    cdef const Machine* machine = draft.machine
    if stage.places[TARGET] != TARGET or stage.width < machine.least_streamed:
        return ILLEGAL
    if not may_stream(machine, draft.job.footprint, draft.tiles.runs[TARGET].count + draft.tiles.runs[SOURCE].count):
        return ILLEGAL
    stage.move.word = 0
    return element_cost(machine, stage)
