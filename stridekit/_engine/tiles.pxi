# The leaf for transposes. A tile runs `across` the target's innermost dims and `down` the source's. Either may be
# several dims, flattened through a table of offsets, so that short dims still move whole cache lines.

cdef enum:
    SMALL_TILE = 128  # Elements.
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
    bint adjacent  # Whether the source's elements lie side by side going down.
    bint zips, staged, fetches
    Span source
    address last_safe  # The last place for a tile whose rows can all be read as whole lanes.
    # Elements that are spaced out or of an odd width are shuffled into slots that can be zipped, and back.
    Py_ssize_t slot
    Cell spread, squeeze

cdef struct Tile:
    address target, source
    Py_ssize_t left, top, across, down
    Py_ssize_t* rows  # The offset in the source of each index across.
    Py_ssize_t* columns  # The same for each index down, unless those elements are adjacent.
    Py_ssize_t* targets  # The offset in the target of each index down.
    address stage
    Py_ssize_t fetched, staged  # How many of the rows have been.
    bint stages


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
    cdef Dim dims[MAX_DIMS]
    cdef int ndim = nest.ndim
    cdef address target = nest.start[TARGET], source = nest.start[SOURCE]
    tiles.width, tiles.target_step = nest.width, nest.dims[0].step[TARGET]
    tiles.source = span_around(nest, SOURCE, around)
    memcpy(dims, nest.dims, ndim * sizeof(Dim))
    grow_sides(tiles, nest, max(8 // nest.width, 1))
    # Where the sides stay too short to zip with profit, one long side at least saves the cost of many short picks.
    if nest.ndim and (
        tiles.across.extent * tiles.down.extent < SMALL_TILE
        or tiles.across.extent < 32 and not (zippable(nest.width) and is_adjacent(&tiles.down, nest.width))
    ):
        nest.ndim, nest.start[TARGET], nest.start[SOURCE] = ndim, target, source
        memcpy(nest.dims, dims, ndim * sizeof(Dim))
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
            or down.extent <= least or not least or not is_adjacent(down, width)
        )
        if grows_across and (
            not grows_down or across.extent < (down.extent if least else 64) or finest == 0 and across.extent <= least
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
    tiles.last_safe = tiles.source.high - 16
    for dim in range(across.source.ndim):
        tiles.last_safe -= max((across.source.extent[dim] - 1) * across.source.step[dim], 0)
    tiles.fetches = outlet.fetches and down.extent * width >= 32 and down.source.ndim == 1 and 0 < down.source.step[0] <= max(width, <Py_ssize_t>LINE)
    # Rows a power of two apart share few sets of the cache, and would push each other out before they are used up.
    tiles.staged = width < LINE and across.tile * min(row_step & -row_step, 4096) > 8 * 4096
    tiles.staged &= down.extent * width > 16 and (outlet.far or across.extent * down.extent * width > 4 * CHUNK)
    tiles.staged |= tiles.spread.passes > 0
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


cdef inline (Py_ssize_t, Py_ssize_t) stretch(const Side* side, const Walker* walker) noexcept nogil:
    """The first index and the size of the present tile."""
    cdef Py_ssize_t number = walker.index[side.dim], first = max(number * side.tile - side.skew, 0)
    return first, (side.extent if number == side.count - 1 else (number + 1) * side.tile - side.skew) - first


cdef inline void list_side(
    Py_ssize_t* offsets, const Side* side, const Axes* axes, Py_ssize_t first, Py_ssize_t count
) noexcept nogil:
    if side.pieces == NULL:
        list_offsets(offsets, axes, first, count)
    else:
        for i in range(count):
            offsets[i] = side.pieces[first + i].start


cdef inline void start_tile(Tile* tile, Scratch* scratch, int which) noexcept nogil:
    tile.rows, tile.columns, tile.targets = scratch.tables[which], scratch.tables[2 + which], scratch.tables[4 + which]
    tile.stage, tile.left, tile.top = <address>scratch.stages[which], -1, -1


cdef inline void find_tile(Tile* tile, const Tiles* tiles, const Walker* walker) noexcept nogil:
    """Describe the tile at the walker's place. Its tables are kept while they hold."""
    cdef const Axes* down = &tiles.down.source
    left, tile.across = stretch(&tiles.across, walker)
    top, tile.down = stretch(&tiles.down, walker)
    if left != tile.left:
        list_side(tile.rows, &tiles.across, &tiles.across.source, left, tile.across)
    if top != tile.top:
        list_side(tile.targets, &tiles.down, &tiles.down.target, top, tile.down)
        if not tiles.adjacent:
            list_offsets(tile.columns, down, top if down.ndim > 1 else 0, tile.down)
    tile.left, tile.top, tile.fetched, tile.staged = left, top, 0, 0
    tile.target = walker.at[TARGET] + left * tiles.target_step
    tile.source = walker.at[SOURCE] + (top * down.step[0] if down.ndim == 1 else 0)
    # A short row is loaded as a whole lane, which must not reach past the source.
    tile.stages = tiles.staged or (tiles.zips and tile.down * tiles.slot < 16 and tile.source > tiles.last_safe)


cdef void run_tiles(const Tiles* tiles, const Nest* nest, Sink* sink, Py_ssize_t first, Py_ssize_t last, Shift shift) noexcept nogil:
    cdef Tile tile, following
    cdef Walker walker
    start_tile(&tile, sink.scratch, 0)
    start_tile(&following, sink.scratch, 1)
    start_walk(&walker, nest, first, shift)
    find_tile(&following, tiles, &walker)
    for unit in range(first, last):
        tile, following = following, tile
        prepare(tiles, &tile, 1, 1)
        if unit + 1 < last:
            walk(&walker, nest)
            find_tile(&following, tiles, &walker)
        move_tile(tiles, tile, &following if unit + 1 < last and tiles.fetches else NULL, sink)


cdef inline Py_ssize_t stage_pitch(const Tiles* tiles, const Tile* tile) noexcept nogil:
    """An odd number of cache lines, so that rows spread over all sets of the cache."""
    return (ceil_div(tile.down * tiles.slot, LINE) | 1) * LINE


cdef void prepare(const Tiles* tiles, Tile* tile, Py_ssize_t part, Py_ssize_t whole) noexcept nogil:
    """Fetch a tile's source and stage it, up to a fraction. Done between the writes of the tile before, it overlaps them."""
    cdef Py_ssize_t size = tile.down * tiles.down.source.step[0], lag = 0, step = tile.across
    if tiles.fetches:
        lag, step = 1 + CHUNK // size if tile.stages else 0, 4
    cdef Py_ssize_t goal = (tile.across + lag) * part // whole
    while tile.fetched < goal:
        for i in range(tile.fetched, min(tile.fetched + step, goal, tile.across) if tiles.fetches else 0):
            prefetch_span(tile.source + tile.rows[i], size)
        tile.fetched = min(tile.fetched + step, goal)
        if tile.stages:
            stage(tiles, tile, tile.fetched - lag)


cdef inline void stage(const Tiles* tiles, Tile* tile, Py_ssize_t end) noexcept nogil:
    cdef Py_ssize_t pitch = stage_pitch(tiles, tile), width = tiles.width
    cdef address place
    cdef Patch patch
    while tile.staged < end:
        place = tile.stage + tile.staged * pitch
        if tiles.spread.passes:
            patch = patch_at(&tiles.across.source, tile.left + tile.staged, end - tile.staged, False)
            shuffle_one_source(
                &tiles.spread, place, pitch, tile.source + patch.at, tiles.down.source.step[0], tile.down, patch.step,
                patch.count,
            )
            tile.staged += patch.count
            continue
        if tiles.adjacent:
            move_bytes(place, tile.source + tile.rows[tile.staged], tile.down * width)
        else:
            pick(place, width, tile.source + tile.rows[tile.staged], tile.columns, tile.down, width)
        tile.staged += 1


cdef inline void move_tile(const Tiles* tiles, Tile tile, Tile* following, Sink* sink) noexcept nogil:
    """Strip by strip; `tile` is moved along to each."""
    cdef Py_ssize_t slot = tiles.slot, side = 16 // slot if tiles.zips else 1, done = 0, total = tile.down, strip = total
    cdef bint in_place = sink.direct and slot == tiles.width and min(tile.across, tile.down) >= side
    if tiles.adjacent or tile.stages:
        tile.columns = NULL
    if tile.stages:
        tile.source, tile.rows, pitch = tile.stage, sink.scratch.tables[6], stage_pitch(tiles, &tile)
        for i in range(tile.across):
            tile.rows[i] = i * pitch
    if following != NULL or not in_place:
        strip = max(CHUNK // (tile.across * slot * side), 1) * side
    while done < total:
        tile.down = total - done if total - done < strip + side else strip
        done += tile.down
        if following != NULL:
            prepare(tiles, following, done, total)
        if in_place:
            turn(tiles, &tile, tile.target, tile.targets, tile.down, False)
        else:
            put_strip(tiles, &tile, sink)
        tile.targets += tile.down
        if tile.columns == NULL:
            tile.source += tile.down * slot
        else:
            tile.columns += tile.down


cdef inline void turn(
    const Tiles* tiles, const Tile* tile, address target, const Py_ssize_t* targets, Py_ssize_t count, bint padded
) noexcept nogil:
    """Make the first `count` of a tile's target rows."""
    if tiles.zips:
        transpose(target, targets, tile.source, tile.rows, tile.across, count, tiles.slot, padded)
        return
    for i in range(count):
        source = tile.source + (i * tiles.width if tile.columns == NULL else tile.columns[i])
        pick(target + targets[i], tiles.target_step, source, tile.rows, tile.across, tiles.width)


cdef inline void put_strip(const Tiles* tiles, const Tile* tile, Sink* sink) noexcept nogil:
    """Make target rows in scratch, where short sides can be padded, and hand on those that adjoin as one run."""
    cdef Py_ssize_t size = tile.across * tiles.width, first = 0
    cdef Py_ssize_t made = max(tile.down, 16 // tiles.slot) if tiles.zips else tile.down
    cdef Py_ssize_t* places = sink.scratch.tables[7]
    cdef address strip = <address>sink.scratch.strips[0]
    for i in range(made):
        places[i] = i * tile.across * tiles.slot
    for i in range(tile.across, LINE // tiles.slot):
        tile.rows[i] = tile.rows[0]
    turn(tiles, tile, strip, places, made, True)
    if tiles.slot != tiles.width:
        slots, strip = strip, <address>sink.scratch.strips[1]
        shuffle_one_source(&tiles.squeeze, strip, 0, slots, tiles.slot, tile.down * tile.across, 0, 1)
    for i in range(1, tile.down + 1):
        if i == tile.down or tile.targets[i] != tile.targets[i - 1] + size:
            put(sink, tile.target + tile.targets[first], strip + first * size, (i - first) * size)
            first = i


cdef void transpose(
    address target, const Py_ssize_t* targets, address source, const Py_ssize_t* rows, Py_ssize_t across,
    Py_ssize_t down, Py_ssize_t width, bint padded,
) noexcept nogil:
    """With `padded`, rows are listed up to a whole vector, and a target row may spill into the next."""
    cdef bint wide = across * width > (VECTOR // 2 if padded else VECTOR - 1)
    across = max(across, (VECTOR if wide else 16) // width)
    if width == 4:
        transpose_either(target, offsets_view(targets, down), source, offsets_view(rows, across), 4, wide)
    elif width == 8:
        transpose_either(target, offsets_view(targets, down), source, offsets_view(rows, across), 8, wide)
    elif width == 2:
        transpose_either(target, offsets_view(targets, down), source, offsets_view(rows, across), 2, wide)
    elif width == 1:
        transpose_either(target, offsets_view(targets, down), source, offsets_view(rows, across), 1, wide)
    else:
        transpose_either(target, offsets_view(targets, down), source, offsets_view(rows, across), 16, wide)


cdef inline void transpose_either(
    address target, const Py_ssize_t[::1] targets, address source, const Py_ssize_t[::1] rows, Py_ssize_t width, bint wide
) noexcept nogil:
    if wide or VECTOR == 16:
        transpose_blocks(target, targets, source, rows, width, True)
    else:
        transpose_blocks(target, targets, source, rows, width, False)


cdef inline void transpose_blocks(
    address target, const Py_ssize_t[::1] targets, address source, const Py_ssize_t[::1] rows, Py_ssize_t width, bint wide
) noexcept nogil:
    """Each lane holds a square, which log2(side) rounds of zips transpose. The last blocks overlap those before."""
    cdef Py_ssize_t side = 16 // width, block = (VECTOR if wide else 16) // width, i, j
    cdef vector now[16]
    cdef vector zipped[16]
    for down in range(ceil_div(targets.shape[0], side)):
        j = min(down * side, targets.shape[0] - side)
        for across in range(ceil_div(rows.shape[0], block)):
            i = min(across * block, rows.shape[0] - block)
            for k in range(side):
                now[k] = load_lanes(source + j * width, &rows[i + k], side) if wide else load_lane(source + j * width + rows[i + k])
            for _ in range(__builtin_ctz(side)):
                for k in range(side // 2):
                    zipped[2 * k] = zip_first(width, now[k], now[k + side // 2])
                    zipped[2 * k + 1] = zip_second(width, now[k], now[k + side // 2])
                for k in range(side):
                    now[k] = zipped[k]
            for k in range(side):
                if wide:
                    store(<void*>(target + targets[j + k] + i * width), now[k])
                else:
                    store_lane(<void*>(target + targets[j + k] + i * width), now[k])
