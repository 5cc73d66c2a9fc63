# The planners of the stages that change which dim is innermost: the transposes, INTERLEAVE and SPLIT.
#
# A transpose sees its tile as a matrix. The side `across` is made of the dims along which the target is dense, and the
# side `down` of those along which the source is dense. A table of offsets flattens each side, so it may have many dims.
#
# The kernel works on squares of `side` by `side` elements, where `side` elements fill one lane of 16 bytes. It loads
# `side` rows of the source, zips (interleaves) them, and stores the results as rows of the target. Along a side that is
# longer than a square, the last square overlaps the one before it, so the kernel stays within the tile.
#
# A side that is shorter than a square makes the kernel pass the tile's end, because it always loads and stores whole
# lanes. That is much quicker than moving parts of lanes. With elements of 4 bytes, `side` is 4:
#
#     down = 3: each load reads too much           across = 3: each store writes too much
#
#     source   a0 a1 a2 b0 b1 b2 c0 c1 c2 ??       target   a0 b0 c0 a1 b1 c1 a2 b2 c2 !!
#     load 0   [---------]                         store 0  [---------]
#     load 1            [---------]                store 1           [---------]
#     load 2                     [---------]       store 2                    [---------]
#
# - The kernel reads (side - down) * width bytes past each row of the source. This is the stage's `overread`. The extra
#   elements would make rows of the target that do not exist, so they are never stored.
# - The kernel writes (side - across) * width bytes of junk past each row of the target. This is the stage's `spill`.
#   It is legal only if the rows adjoin and are stored in rising order, so that later stores write over the junk, or
#   if it fits the `room` that a later part of a join writes over.
#
# Both are under 16 bytes. Only the bytes marked ?? and !!, after the tile's last row, can do harm. `guard_ends` in
# `stages.pxd` makes those safe.

from stridekit._engine.plan.drafts cimport ILLEGAL, Draft, add_offsets, add_table, spill_of
from stridekit._engine.plan.loops cimport (
    SOURCE, TARGET, TileLoops, ceil_div, count_of, flip, is_listed, magnitude, move_dim, start_tile_loops, take_loop,
)
from stridekit._engine.plan.machine cimport LANE, LINE, Costs, Machine
from stridekit._engine.plan.moves cimport is_crowded
from stridekit._engine.plan.plans cimport (
    MOST_LANES, TABLE_WORDS, TRANSPOSE_DOWN, TRANSPOSE_SMALL, WIDEST_PIXEL, Stage, TransposeFields, across_at_once,
    down_at_once,
)


cdef enum:
    TRIPLE = 3  # An element of TRANSPOSE_TRIPLES has this many bytes.
    TRIPLES_SIDE = 4  # A square of TRANSPOSE_TRIPLES has this many elements along each side.


cdef inline bint is_zippable(Py_ssize_t width) noexcept nogil:
    """Return whether zips can move elements of this width, which must be 1, 2, 4 or 8 bytes."""
    return width < LANE and width & width - 1 == 0


cdef inline int log2(Py_ssize_t count) noexcept nogil:
    """Return the binary logarithm of `count`, rounded up."""
    cdef int bits = 0
    while 1 << bits < count:
        bits += 1
    return bits


cdef inline bint extend_side(TileLoops* side, TileLoops* loops, int operand, Py_ssize_t width) noexcept nogil:
    """Move a dim from `loops` to `side`, if it continues that side without a gap in the operand.

    Return whether a dim was moved.
    """
    cdef Py_ssize_t count = count_of(side)
    for dim in range(loops.ndim):
        step = loops.dims[dim].step[operand]
        if magnitude(step) == count * width and count * loops.dims[dim].extent <= TABLE_WORDS // 2:
            if step < 0 and (is_listed(loops, dim) or operand == TARGET):
                return False
            if step < 0:
                flip(loops, dim)
            move_dim(side, loops, dim)
            return True
    return False


cdef inline double plan_lanes(Draft* draft, Stage* stage, TileLoops* loops, int packed) noexcept nogil:
    """Plan INTERLEAVE or SPLIT, and return the cycles for one row, or ILLEGAL.

    The operand `packed` has a few interleaved channels, or "lanes", and the other operand has a plane for each.
    """
    cdef const Machine* machine = draft.machine
    cdef const Costs* costs = &machine.costs
    cdef int planar = SOURCE if packed == TARGET else TARGET
    cdef int row = -1
    cdef Py_ssize_t width = stage.width
    cdef Py_ssize_t count
    cdef TileLoops lanes
    for dim in range(loops.ndim):
        if loops.dims[dim].step[planar] == width and not is_listed(loops, dim):
            row = dim
    if row < 0 or not is_zippable(width) or loops.dims[row].extent * width < machine.vector:
        return ILLEGAL
    take_loop(&stage.inner, loops, row)
    if not 2 * width <= stage.inner.step[packed] <= min(MOST_LANES * width, <Py_ssize_t>WIDEST_PIXEL):
        return ILLEGAL
    start_tile_loops(&lanes, 2)
    while count_of(&lanes) * width < stage.inner.step[packed] and extend_side(&lanes, loops, packed, width):
        pass
    count = count_of(&lanes)
    stage.lanes.count = count
    if count * width != stage.inner.step[packed]:
        return ILLEGAL
    stage.lanes.plane_offsets = add_offsets(draft, &lanes, planar)
    cdef double vector = costs.plane + (costs.load if packed == SOURCE else 0) + costs.shuffle * (log2(count) + 1)
    return count * ceil_div(stage.inner.extent * width, machine.vector) * vector + costs.row


cdef inline double plan_transpose(Draft* draft, Stage* stage, TileLoops* loops) noexcept nogil:
    """Plan the transpose that `stage.kernel` names, and return the cycles for one matrix, or ILLEGAL."""
    cdef const Machine* machine = draft.machine
    cdef TransposeFields* matrix = &stage.transpose
    cdef Py_ssize_t width = stage.width
    cdef bint goes_down = stage.kernel == TRANSPOSE_DOWN
    cdef bint is_dense = is_dense_target(loops, width)
    cdef TileLoops across, down
    if not is_zippable(width):
        return ILLEGAL
    if machine.vector == LANE and stage.kernel != TRANSPOSE_SMALL and not goes_down:
        return ILLEGAL  # Where a vector has one lane, this kernel is the same as TRANSPOSE_SMALL.
    if not choose_sides(&across, &down, loops, width):
        return ILLEGAL
    cdef Py_ssize_t side = LANE // width
    cdef Py_ssize_t wide = across_at_once(stage.kernel, machine.vector, width)
    cdef Py_ssize_t tall = down_at_once(stage.kernel, machine.vector, width)
    matrix.across = count_of(&across)
    matrix.down = count_of(&down)

    # A side may be too short only if the kernel takes one square along it at a time, and is not TRANSPOSE_DOWN.
    if matrix.across < wide and (wide > side or goes_down):
        return ILLEGAL
    if matrix.down < tall and (tall > side or goes_down):
        return ILLEGAL
    stage.overread = max(side - matrix.down, 0) * width
    stage.spill = spill_of(stage, (side - matrix.across) * width)
    if stage.spill and not (is_dense and is_dense_target(&down, matrix.across * width)):
        return ILLEGAL  # No later store would write over the spill.

    matrix.source_rows = add_offsets(draft, &across, SOURCE)
    for _ in range(matrix.across, side):  # A square needs `side` rows, so the first stands in for the missing ones.
        place = add_table(draft, 1)
        if draft.builds:
            draft.plan.tables[place] = draft.plan.tables[matrix.source_rows]
    matrix.target_rows = add_offsets(draft, &down, TARGET)
    matrix.is_even = across.ndim == down.ndim == 1 and not (is_listed(&across, 0) or is_listed(&down, 0))
    matrix.is_even &= matrix.across >= wide and matrix.down >= tall
    matrix.row_steps[TARGET] = down.dims[0].step[TARGET]
    matrix.row_steps[SOURCE] = across.dims[0].step[SOURCE]
    cdef double cost = transpose_cost(machine, stage, &across, &down)
    matrix.across = max(matrix.across, side)  # The kernel treats the stand-in rows like real ones.
    return cost


cdef inline double transpose_cost(
    const Machine* machine, const Stage* stage, TileLoops* across, TileLoops* down
) noexcept nogil:
    """Return the cycles that it takes to transpose one matrix. This shortens `across` or `down` in place."""
    cdef const Costs* costs = &machine.costs
    cdef bint goes_down = stage.kernel == TRANSPOSE_DOWN
    cdef Py_ssize_t width = stage.width
    cdef Py_ssize_t side = LANE // width
    cdef Py_ssize_t wide = across_at_once(stage.kernel, machine.vector, width)
    cdef Py_ssize_t tall = down_at_once(stage.kernel, machine.vector, width)
    cdef Py_ssize_t stores = min(tall, stage.transpose.down)
    cdef Py_ssize_t columns = ceil_div(stage.transpose.across, wide)
    cdef Py_ssize_t rows = ceil_div(stage.transpose.down, tall)
    cdef double loads = wide * (costs.load if goes_down else costs.load + costs.offset)
    cdef double square = loads + side * log2(side) * costs.shuffle + stores * costs.store
    if goes_down:
        square += stores * costs.downward
    square += stores * costs.crossing * crossing_share(down, stage.transpose.across * width, wide * width)

    # The kernel finishes one row or column of squares, a "strip", before it starts the next. Only that strip's rows are
    # in use together, so only they can evict each other from the cache.
    if goes_down:
        keep_first(across, wide)
    else:
        keep_first(down, tall)
    if rows > 1 and is_crowded(machine, across, SOURCE):
        square += wide * costs.conflict[SOURCE] * (1 - tall * width / <double>LINE)
    if columns > 1 and is_crowded(machine, down, TARGET):
        square += stores * costs.conflict[TARGET] * (1 - wide * width / <double>LINE)
    return rows * columns * square + (columns if goes_down else rows) * costs.strip


cdef inline double plan_triples(Draft* draft, Stage* stage, TileLoops* loops) noexcept nogil:
    """Plan TRANSPOSE_TRIPLES, and return the cycles for one matrix, or ILLEGAL. This kernel stays within its tile."""
    cdef const Costs* costs = &draft.machine.costs
    cdef TransposeFields* matrix = &stage.transpose
    cdef Py_ssize_t lanes = draft.machine.vector // LANE
    cdef Py_ssize_t wide = TRIPLES_SIDE * lanes
    cdef TileLoops across, down
    if stage.width != TRIPLE or not choose_sides(&across, &down, loops, TRIPLE):
        return ILLEGAL
    matrix.across = count_of(&across)
    matrix.down = count_of(&down)
    if matrix.across < wide or matrix.down < 2 * TRIPLES_SIDE:  # The kernel needs sides of at least these lengths.
        return ILLEGAL
    matrix.source_rows = add_offsets(draft, &across, SOURCE)
    matrix.target_rows = add_offsets(draft, &down, TARGET)
    cdef double square = wide * (costs.load + costs.offset) + 12 * costs.shuffle + wide * costs.store
    if is_crowded(draft.machine, &across, SOURCE):
        square += 3 * lanes * costs.conflict[SOURCE]
    return ceil_div(matrix.down, TRIPLES_SIDE) * (ceil_div(matrix.across, wide) * square + 3 * costs.strip)


cdef inline double crossing_share(const TileLoops* rows, Py_ssize_t size, Py_ssize_t store) noexcept nogil:
    """Estimate the share of stores of `store` bytes that straddle two lines, in target rows of `size` bytes.

    If the first row is aligned, as is assumed, each row is aligned to the largest power of two that divides `size` and
    all the steps.
    """
    for dim in range(rows.ndim):
        size |= rows.dims[dim].step[TARGET]
    return max(store - (size & -size), 0) / <double>LINE


cdef inline bint choose_sides(TileLoops* across, TileLoops* down, TileLoops* loops, Py_ssize_t width) noexcept nogil:
    """Take the two sides of a matrix out of `loops`. Return False unless each side gets at least one dim.

    The shorter side grows first, which keeps the matrix near a square and its tables short.
    """
    start_tile_loops(across, 2)
    start_tile_loops(down, 2)
    if not (extend_side(across, loops, TARGET, width) and extend_side(down, loops, SOURCE, width)):
        return False
    while count_of(across) * count_of(down) < TABLE_WORDS * LANE:
        if count_of(across) < count_of(down) and extend_side(across, loops, TARGET, width):
            continue
        if not extend_side(down, loops, SOURCE, width) and not extend_side(across, loops, TARGET, width):
            break
    return True


cdef inline bint is_dense_target(const TileLoops* rows, Py_ssize_t size) noexcept nogil:
    """Return whether the loops fill the target in rising order without gaps, if each step writes `size` bytes."""
    for dim in range(rows.ndim):
        if rows.dims[dim].step[TARGET] != size:
            return False
        size *= rows.dims[dim].extent
    return True


cdef inline void keep_first(TileLoops* loops, Py_ssize_t count) noexcept nogil:
    """Shorten the loops so that they visit only about their first `count` elements."""
    for dim in range(loops.ndim):
        loops.dims[dim].extent = min(loops.dims[dim].extent, count)
        count = ceil_div(count, loops.dims[dim].extent)
