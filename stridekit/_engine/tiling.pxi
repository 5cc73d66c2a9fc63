# Planning a transpose. A tile runs `across` the target's innermost dims and `down` the source's. Either may be
# several dims, flattened through a table of offsets, so that short dims still move whole cache lines.

cdef enum:
    SMALL_TILE = 128  # Elements.
    SHORT_ROW = 8  # Elements. Tiles that are narrower and cannot be zipped are moved by columns.
    TILE_BYTES = 64 << 10
    TARGET_RUN = 1024  # Bytes across a tile, and
    SOURCE_RUN = 256  # the least down it.

cdef struct Side:
    Py_ssize_t extent
    Py_ssize_t tile, count  # The size of a tile, and how many there are.
    Py_ssize_t skew  # How much shorter the first tile is, so that the others begin at a cache line.
    int dim  # The dim of the nest that counts tiles.
    Axes source, target
    const Piece* pieces  # For a join: they give the far side's offsets.

cdef struct Tiles:
    Side across, down
    Py_ssize_t width, target_step
    Py_ssize_t depth  # The lanes that a transpose reads from a row at a time.
    bint adjacent  # Whether the source's elements lie side by side going down.
    Py_ssize_t pitch  # From one of the target's rows to the next, if that is always the same; else 0.
    bint zips, staged, fetches
    Span source
    # Elements that are spaced out or of an odd width are shuffled into slots that can be zipped, and back.
    Py_ssize_t slot
    Cell spread, squeeze
    Dim dims[MAX_DIMS]  # The nest's, kept for a second try at the sides.


cdef inline void start_side(Side* side, Py_ssize_t width) noexcept nogil:
    side.extent, side.skew, side.pieces = 1, 0, NULL
    start_axes(&side.source, 0, width)
    start_axes(&side.target, 0, width)


cdef inline void extend_side(Side* side, Nest* nest, int dim) noexcept nogil:
    add_axis(&side.source, nest.dims[dim].extent, nest.dims[dim].step[SOURCE])
    add_axis(&side.target, nest.dims[dim].extent, nest.dims[dim].step[TARGET])
    side.extent *= nest.dims[dim].extent
    drop_dim(nest, dim)


cdef inline int finest_dim(const Nest* nest) noexcept nogil:
    """The dim with the shortest step in the source, other than 0; else -1."""
    cdef int finest = -1
    for dim in range(nest.ndim):
        if nest.dims[dim].step[SOURCE] and (
            finest < 0 or magnitude(nest.dims[dim].step[SOURCE]) < magnitude(nest.dims[finest].step[SOURCE])
        ):
            finest = dim
    return finest


cdef inline bint zippable(Py_ssize_t width) noexcept nogil:
    return width <= 16 and width & width - 1 == 0


cdef void choose_sides(Tiles* tiles, Nest* nest, Span around) noexcept nogil:
    """Share the inner dims of target and source between the two sides."""
    cdef int ndim = nest.ndim
    cdef address target = nest.start[TARGET], source = nest.start[SOURCE]
    tiles.width, tiles.target_step = nest.width, nest.dims[0].step[TARGET]
    tiles.source = span_around(nest, SOURCE, around)
    memcpy(tiles.dims, nest.dims, ndim * sizeof(Dim))
    grow_sides(tiles, nest, max(8 // nest.width, 1))
    # Where the sides stay too short to zip with profit, one long side at least saves the cost of many short picks.
    if nest.ndim and (
        tiles.across.extent * tiles.down.extent < SMALL_TILE
        or tiles.across.extent < 32 and not (zippable(nest.width) and is_adjacent(&tiles.down, nest.width))
    ):
        nest.ndim, nest.start[TARGET], nest.start[SOURCE] = ndim, target, source
        memcpy(nest.dims, tiles.dims, ndim * sizeof(Dim))
        grow_sides(tiles, nest, 0)


cdef void grow_sides(Tiles* tiles, Nest* nest, Py_ssize_t least) noexcept nogil:
    """The shorter side first, keeping `down` adjacent once it passes `least`; or, for 0, `across` first."""
    cdef Py_ssize_t width = nest.width
    cdef Side* across = &tiles.across
    cdef Side* down = &tiles.down
    cdef int finest
    cdef bint grows_across, grows_down
    start_side(across, width)
    start_side(down, width)
    extend_side(across, nest, 0)
    while nest.ndim:
        finest = finest_dim(nest)
        grows_across = nest.dims[0].step[TARGET] == tiles.target_step * across.extent
        grows_down = down.extent * width < 4 * SOURCE_RUN and finest >= 0 and (
            magnitude(nest.dims[finest].step[SOURCE]) == width * down.extent
            or down.extent < max(least, 2) or not least or not is_adjacent(down, width)
        )
        if grows_across and (
            not grows_down or across.extent < (down.extent if least else 64) or finest == 0 and across.extent < least
        ):
            extend_side(across, nest, 0)
        elif grows_down:
            if nest.dims[finest].step[SOURCE] < 0:
                flip(nest, finest)
            extend_side(down, nest, finest)
        else:
            break


cdef inline bint is_adjacent(const Side* side, Py_ssize_t width) noexcept nogil:
    return side.source.ndim == 1 and side.source.step[0] == width


cdef void plan_tiles(Tiles* tiles, Nest* nest, Outlet* outlet) noexcept nogil:
    """Size and order the tiles, once the sides are chosen."""
    cdef Py_ssize_t width = tiles.width, row_step = tiles.across.source.step[0]
    cdef Side* across = &tiles.across
    cdef Side* down = &tiles.down
    cdef bint dense = tiles.target_step == width
    tiles.adjacent, tiles.slot, tiles.spread.passes = is_adjacent(down, width), width, 0
    tiles.zips = dense and min(across.extent, down.extent) * width > 4
    tiles.zips = tiles.zips and (tiles.adjacent and zippable(width) or plan_slots(tiles))
    cdef Py_ssize_t block = line_of(tiles.slot)
    cut_side(across, min(max(TARGET_RUN // tiles.slot, 16, block), 512), block)
    cut_side(down, min(max(max(<Py_ssize_t>SOURCE_RUN, TILE_BYTES // across.tile) // tiles.slot, 8), 1024), block)
    if across.count > 1 and dense and zippable(width) and across.tile >= 2 * block and not outlet.converts:
        across.skew = nest.start[TARGET] % LINE // width
        across.count = (across.extent + across.skew - block) // across.tile + 1
    tiles.pitch = down.target.step[0] if down.target.ndim == 1 and down.pieces == NULL else 0
    tiles.fetches = outlet.fetches and down.extent * width >= 32 and down.source.ndim == 1
    tiles.fetches &= 0 < down.source.step[0] <= max(width, <Py_ssize_t>LINE)
    # Rows a power of two apart share few sets of the cache, and would push each other out before they are used up.
    tiles.staged = width < LINE and across.tile * min(row_step & -row_step, 4096) > 8 * 4096
    tiles.staged &= down.extent * width > 16 and (outlet.fetches or across.extent * down.extent * width > 4 * CHUNK)
    tiles.staged |= tiles.spread.passes > 0
    # Deeper reads make taller strips, which overlap less well with the fetching of the next tile.
    tiles.depth = min(4 if tiles.staged else 1 if tiles.fetches else 2, deepest(tiles.slot)) if tiles.zips else 1
    outlet.streams = is_past(outlet.traffic, FAR_TILES)
    if not dense:
        expect_runs(outlet, 0)
    elif across.count == 1 and down.target.step[0] == across.extent * width and down.pieces == NULL:
        expect_runs(outlet, across.extent * width * down.target.extent[0])
    else:
        expect_runs(outlet, across.extent * width)
    # Tiles follow each other in the source's order, as reads must be waited for and writes need not be.
    sort_by_source(nest)
    down.dim, across.dim = 0, 1
    while across.dim <= nest.ndim and magnitude(nest.dims[across.dim - 1].step[SOURCE]) < magnitude(row_step):
        across.dim += 1
    memset(add_dim(nest, down.dim, down.count).step, 0, 2 * sizeof(Py_ssize_t))
    memset(add_dim(nest, across.dim, across.count).step, 0, 2 * sizeof(Py_ssize_t))


cdef inline Py_ssize_t line_of(Py_ssize_t width) noexcept nogil:
    """A power of two of elements that fill a cache line."""
    cdef Py_ssize_t count = 1
    while count * width < LINE:
        count *= 2
    return count


cdef bint plan_slots(Tiles* tiles) noexcept nogil:
    cdef Py_ssize_t width = tiles.width, slot = 4 if width == 3 else 8 if width > 4 else width
    cdef Dim row
    if width >= 8 or tiles.down.source.ndim > 1 or min(tiles.across.extent, tiles.down.extent) < 16:
        return False
    if tiles.across.pieces != NULL:
        return False
    start_cell(&tiles.spread, width)
    start_cell(&tiles.squeeze, width)
    tiles.spread.width, tiles.spread.readable[SOURCE], tiles.squeeze.readable[SOURCE] = slot, tiles.source, ANYWHERE
    row.extent, row.step[TARGET], row.step[SOURCE] = LINE, slot, tiles.down.source.step[0]
    if not plan_shuffles(&tiles.spread, &row, 4):
        return False
    row.step[TARGET], row.step[SOURCE] = width, slot
    if slot != width and not plan_shuffles(&tiles.squeeze, &row, 4):
        tiles.spread.passes = 0
        return False
    tiles.slot = slot
    return True


cdef inline void cut_side(Side* side, Py_ssize_t most, Py_ssize_t block) noexcept nogil:
    """Into even tiles of whole blocks. The last takes what is left over, so none is shorter than a block."""
    side.tile, side.count = side.extent, 1
    if side.extent >= most + block:
        side.tile = ceil_div(ceil_div(side.extent, ceil_div(side.extent, most)), block) * block
        side.count = (side.extent - block) // side.tile + 1


cdef inline void sort_by_source(Nest* nest) noexcept nogil:
    cdef int place
    for dim in range(1, nest.ndim):
        place = dim
        while place and magnitude(nest.dims[place].step[SOURCE]) < magnitude(nest.dims[place - 1].step[SOURCE]):
            nest.dims[place], nest.dims[place - 1] = nest.dims[place - 1], nest.dims[place]
            place -= 1
