# Stages that change which dim is innermost. Each side is one or more dims, flattened by a table of offsets: `across`
# those along which the target is dense, and `down` those along which the source is.

from stridekit._engine.plan.drafts cimport ILLEGAL, Draft, add_offsets, add_table, spill_of
from stridekit._engine.plan.loops cimport (
    SOURCE, TARGET, TileLoops, ceil_div, count_of, flip, is_listed, magnitude, move_dim, start_block, take_dim,
)
from stridekit._engine.plan.machine cimport LANE, LINE, Costs, Machine
from stridekit._engine.plan.moves cimport is_crowded
from stridekit._engine.plan.plans cimport (
    MOST_LANES, TABLE_WORDS, TRANSPOSE_DOWN, TRANSPOSE_SMALL, WIDEST_PIXEL, Stage, across_at_once, down_at_once,
)


cdef inline bint is_zippable(Py_ssize_t width) noexcept nogil:
    return width < LANE and width & width - 1 == 0


cdef inline int log2(Py_ssize_t count) noexcept nogil:
    """Rounded up."""
    cdef int bits = 0
    while 1 << bits < count:
        bits += 1
    return bits


cdef inline bint extend_side(TileLoops* side, TileLoops* block, int operand, Py_ssize_t width) noexcept nogil:
    """By the dim along which the operand goes on without a gap, if there is one."""
    cdef Py_ssize_t count = count_of(side)
    for dim in range(block.ndim):
        step = block.dims[dim].step[operand]
        if magnitude(step) == count * width and count * block.dims[dim].extent <= TABLE_WORDS // 2:
            if step < 0 and (is_listed(block, dim) or operand == TARGET):
                return False
            if step < 0:
                flip(block, dim)
            move_dim(side, block, dim)
            return True
    return False


cdef inline double plan_lanes(Draft* draft, Stage* stage, TileLoops* block, int packed) noexcept nogil:
    """The operand `packed` has a few lanes side by side, which the other has as planes."""
    cdef const Machine* machine = draft.machine
    cdef const Costs* costs = &machine.costs
    cdef int planar = TARGET + SOURCE - packed, row = -1
    cdef Py_ssize_t width = stage.width, count
    cdef TileLoops lanes
    for dim in range(block.ndim):
        if block.dims[dim].step[planar] == width and not is_listed(block, dim):
            row = dim
    if row < 0 or not is_zippable(width) or block.dims[row].extent * width < machine.vector:
        return ILLEGAL
    stage.inner = take_dim(block, row)
    if not 2 * width <= stage.inner.step[packed] <= min(MOST_LANES * width, <Py_ssize_t>WIDEST_PIXEL):
        return ILLEGAL
    start_block(&lanes, 2)
    while count_of(&lanes) * width < stage.inner.step[packed] and extend_side(&lanes, block, packed, width):
        pass
    count = stage.lanes.count = count_of(&lanes)
    if count * width != stage.inner.step[packed]:
        return ILLEGAL
    stage.lanes.plane_offsets = add_offsets(draft, &lanes, planar)
    cdef double vector = costs.plane + costs.load * (packed == SOURCE) + costs.shuffle * (log2(count) + 1)
    return count * ceil_div(stage.inner.extent * width, machine.vector) * vector + costs.row


cdef inline double plan_transpose(Draft* draft, Stage* stage, TileLoops* block) noexcept nogil:
    cdef const Machine* machine = draft.machine
    cdef const Costs* costs = &machine.costs
    cdef Py_ssize_t width = stage.width
    cdef bint goes_down = stage.kernel == TRANSPOSE_DOWN, is_dense = is_dense_target(block, width)
    cdef TileLoops across, down
    if not is_zippable(width) or machine.vector == LANE and stage.kernel != TRANSPOSE_SMALL and not goes_down:
        return ILLEGAL
    if not choose_sides(&across, &down, block, width):
        return ILLEGAL
    cdef Py_ssize_t wide = across_at_once(stage.kernel, machine.vector, width), side = LANE // width
    cdef Py_ssize_t tall = down_at_once(stage.kernel, machine.vector, width)
    stage.transpose.across, stage.transpose.down = count_of(&across), count_of(&down)
    if stage.transpose.across < wide and (wide > side or goes_down) or stage.transpose.down < tall and (tall > side or goes_down):
        return ILLEGAL
    stage.overread = max(side - stage.transpose.down, 0) * width
    stage.spill = spill_of(stage, (side - stage.transpose.across) * width)
    if stage.spill and not (is_dense and are_adjacent_rows(&down, stage.transpose.across * width)):
        return ILLEGAL
    stage.transpose.source_rows = add_offsets(draft, &across, SOURCE)
    for _ in range(stage.transpose.across, side):  # Short rows are made up with the first.
        place = add_table(draft, 1)
        if draft.builds:
            draft.plan.tables[place] = draft.plan.tables[stage.transpose.source_rows]
    stage.transpose.target_rows = add_offsets(draft, &down, TARGET)
    stage.transpose.is_even = across.ndim == down.ndim == 1 and not (is_listed(&across, 0) or is_listed(&down, 0))
    stage.transpose.is_even &= stage.transpose.across >= wide and stage.transpose.down >= tall
    stage.transpose.row_steps[TARGET], stage.transpose.row_steps[SOURCE] = down.dims[0].step[TARGET], across.dims[0].step[SOURCE]

    cdef Py_ssize_t stores = min(tall, stage.transpose.down), columns = ceil_div(stage.transpose.across, wide)
    cdef Py_ssize_t rows = ceil_div(stage.transpose.down, tall)
    cdef double loads = wide * (costs.load + costs.offset * (not goes_down))
    cdef double square = loads + side * log2(side) * costs.shuffle + stores * costs.store
    square += stores * costs.downward * goes_down
    square += stores * costs.crossing * crossing_share(&down, stage.transpose.across * width, wide * width)
    keep_first(&across if goes_down else &down, wide if goes_down else tall)  # Those rows that are in use at a time.
    if rows > 1 and is_crowded(machine, &across, SOURCE):
        square += wide * costs.conflict[SOURCE] * (1 - tall * width / <double>LINE)
    if columns > 1 and is_crowded(machine, &down, TARGET):
        square += stores * costs.conflict[TARGET] * (1 - wide * width / <double>LINE)
    stage.transpose.across = max(stage.transpose.across, side)
    return rows * columns * square + (columns if goes_down else rows) * costs.strip


cdef inline double plan_triples(Draft* draft, Stage* stage, TileLoops* block) noexcept nogil:
    cdef const Costs* costs = &draft.machine.costs
    cdef Py_ssize_t lanes = draft.machine.vector // LANE
    cdef TileLoops across, down
    if stage.width != 3 or not choose_sides(&across, &down, block, 3):
        return ILLEGAL
    stage.transpose.across, stage.transpose.down = count_of(&across), count_of(&down)
    if stage.transpose.across < 4 * lanes or stage.transpose.down < 8:
        return ILLEGAL
    stage.transpose.source_rows, stage.transpose.target_rows = add_offsets(draft, &across, SOURCE), add_offsets(draft, &down, TARGET)
    cdef double square = 4 * lanes * (costs.load + costs.offset) + 12 * costs.shuffle + 4 * lanes * costs.store
    if is_crowded(draft.machine, &across, SOURCE):
        square += 3 * lanes * costs.conflict[SOURCE]
    return ceil_div(stage.transpose.down, 4) * (ceil_div(stage.transpose.across, 4 * lanes) * square + 3 * costs.strip)


cdef inline double crossing_share(const TileLoops* rows, Py_ssize_t size, Py_ssize_t store) noexcept nogil:
    """Of the stores along rows of `size` bytes in the target, if the first row is aligned."""
    for dim in range(rows.ndim):
        size |= rows.dims[dim].step[TARGET]
    return max(store - (size & -size), 0) / <double>LINE


cdef inline bint choose_sides(TileLoops* across, TileLoops* down, TileLoops* block, Py_ssize_t width) noexcept nogil:
    """The shorter side grows first."""
    start_block(across, 2)
    start_block(down, 2)
    if not (extend_side(across, block, TARGET, width) and extend_side(down, block, SOURCE, width)):
        return False
    while count_of(across) * count_of(down) < TABLE_WORDS * LANE:
        if count_of(across) < count_of(down) and extend_side(across, block, TARGET, width):
            continue
        if not extend_side(down, block, SOURCE, width) and not extend_side(across, block, TARGET, width):
            break
    return True


cdef inline bint are_adjacent_rows(const TileLoops* rows, Py_ssize_t size) noexcept nogil:
    for dim in range(rows.ndim):
        if rows.dims[dim].step[TARGET] != size:
            return False
        size *= rows.dims[dim].extent
    return True


cdef inline bint is_dense_target(const TileLoops* block, Py_ssize_t width) noexcept nogil:
    return are_adjacent_rows(block, width)


cdef inline void keep_first(TileLoops* block, Py_ssize_t count) noexcept nogil:
    """About so many elements."""
    for dim in range(block.ndim):
        block.dims[dim].extent = min(block.dims[dim].extent, count)
        count = ceil_div(count, block.dims[dim].extent)
