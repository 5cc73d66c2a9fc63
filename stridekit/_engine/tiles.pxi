# The leaf for transposes. A tile runs `across` the target's innermost dims and `down` the source's. Either may be
# several dims, flattened through a table of offsets, so that short dims still move whole cache lines.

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
    Py_ssize_t overlap  # Elements that a tile also takes from the next, to end each target row at a cache line.
    bint adjacent  # Whether the source's elements lie side by side going down.
    bint zips, staged
    Span source
    # Elements that are spaced out or of an odd width are shuffled into slots that can be zipped, and back.
    Py_ssize_t slot
    Cell spread, squeeze

cdef struct Tile:
    address target, source
    Py_ssize_t first, across, down, overlap
    Py_ssize_t* rows  # The offset in the source of each index across.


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


cdef void choose_sides(Tiles* tiles, Nest* nest) noexcept nogil:
    """Share the inner dims of target and source between the two sides, the shorter side first."""
    cdef Py_ssize_t width = nest.width, ample = 2048 // width, least = 8 // width
    cdef int finest
    cdef bint grows_across, grows_down
    tiles.width, tiles.target_step = width, nest.dims[0].step[TARGET]
    tiles.source = span_of(nest, SOURCE, width)
    start_side(&tiles.across, width)
    start_side(&tiles.down, width)
    extend_side(&tiles.across, nest, 0)
    while nest.ndim:
        finest = finest_dim(nest)
        grows_across = nest.dims[0].step[TARGET] == tiles.target_step * tiles.across.extent
        grows_down = tiles.down.extent < ample and finest >= 0 and (
            magnitude(nest.dims[finest].step[SOURCE]) == width * tiles.down.extent
            or tiles.down.extent <= least or not is_adjacent(&tiles.down, width)
        )
        if grows_down and (tiles.down.extent <= tiles.across.extent or not grows_across) and not (
            grows_across and finest == 0 and tiles.across.extent <= least
        ):
            if nest.dims[finest].step[SOURCE] < 0:
                flip(nest, finest)
            extend_side(&tiles.down, nest, finest)
        elif grows_across:
            extend_side(&tiles.across, nest, 0)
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
    cdef Py_ssize_t block = line_of(min(width, outlet.steps.target_width) if outlet.converts else width)
    cut_side(across, min(max(knobs[0] // tiles.slot, 16, block), knobs[1]), block)
    cut_side(down, min(max(max(knobs[2], knobs[3] // across.tile) // tiles.slot, 8), 1024), line_of(tiles.slot))
    tiles.overlap = 0
    if across.count > 1 and dense:
        if not outlet.converts and zippable(width) and rows_line_up(tiles, nest) and across.tile >= 2 * block:
            across.skew = nest.start[TARGET] % LINE // width
            across.count = (across.extent + across.skew - block) // across.tile + 1
        elif outlet.streams:
            tiles.overlap = block
    # Rows a power of two apart share few sets of the cache, and would push each other out before they are used up.
    tiles.staged = width < LINE and across.tile * min(row_step & -row_step, 4096) > 8 * 4096
    tiles.staged &= down.extent * width > 16 and (outlet.far or across.extent * down.extent * width > 4 * CHUNK)
    tiles.staged |= tiles.spread.passes > 0
    if knobs[4] and outlet.far and tiles.zips:
        tiles.staged = knobs[4] == 1 or tiles.spread.passes > 0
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


cdef inline bint rows_line_up(const Tiles* tiles, const Nest* nest) noexcept nogil:
    """Whether the target's rows all begin at the same place in a cache line, and that between two elements."""
    cdef Py_ssize_t steps = nest.start[TARGET] % tiles.width | (tiles.down.pieces != NULL)
    for dim in range(tiles.down.target.ndim):
        steps |= tiles.down.target.step[dim]
    for dim in range(nest.ndim):
        steps |= nest.dims[dim].step[TARGET]
    return steps % LINE == 0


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


cdef inline void find_tile(Tile* tile, const Tiles* tiles, const Walker* walker) noexcept nogil:
    first, tile.across = stretch(&tiles.across, walker)
    tile.overlap = tiles.overlap if first + tile.across < tiles.across.extent else 0
    tile.across += tile.overlap
    if first != tile.first:
        list_side(tile.rows, &tiles.across, &tiles.across.source, first, tile.across)
    tile.first, tile.target, tile.source = first, walker.at[TARGET] + first * tiles.target_step, walker.at[SOURCE]
    first, tile.down = stretch(&tiles.down, walker)
    if tiles.down.source.ndim == 1:
        tile.source += first * tiles.down.source.step[0]


cdef void run_tiles(const Tiles* tiles, const Nest* nest, Sink* sink, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    cdef Scratch* scratch = sink.scratch
    cdef Tile tile, following
    cdef Walker walker
    cdef Py_ssize_t listed = -1
    tile.rows, tile.first, following.rows, following.first = scratch.tables[0], -1, scratch.tables[1], -1
    start_walk(&walker, nest, first)
    find_tile(&following, tiles, &walker)
    for unit in range(first, last):
        tile, following = following, tile
        top, _ = stretch(&tiles.down, &walker)
        if top != listed:
            listed = top
            list_side(scratch.tables[2], &tiles.down, &tiles.down.target, top, tile.down)
            if not tiles.adjacent:
                list_offsets(scratch.tables[3], &tiles.down.source, top if tiles.down.source.ndim > 1 else 0, tile.down)
        following.across = 0
        if unit + 1 < last:
            walk(&walker, nest)
            find_tile(&following, tiles, &walker)
        move_tile(tiles, tile, &following, sink)


cdef inline void move_tile(const Tiles* tiles, Tile tile, const Tile* following, Sink* sink) noexcept nogil:
    cdef Py_ssize_t width = tiles.width, slot = tiles.slot, side = 16 // slot if tiles.zips else 1
    cdef Py_ssize_t done = 0, fetched = 0, strip, step = tiles.down.source.step[0]
    cdef const Py_ssize_t* targets = sink.scratch.tables[2]
    cdef const Py_ssize_t* columns = NULL if tiles.adjacent else sink.scratch.tables[3]
    cdef bint fetches = sink.outlet.fetches and tiles.down.source.ndim == 1 and 0 < step <= max(width, <Py_ssize_t>LINE)
    cdef bint in_place = sink.direct and slot == width and min(tile.across, tile.down) >= side
    cdef address source
    if tiles.staged or (tile.down < side and reaches_end(tiles, &tile)):
        stage(tiles, &tile, columns, sink.scratch)
        columns = NULL
    while done < tile.down:
        strip = tile.down - done
        if fetches or not in_place:
            strip = max(CHUNK // (tile.across * slot * side), 1) * side
            strip = tile.down - done if tile.down - done < strip + side else strip
        while fetches and fetched * tile.down < (done + strip) * following.across:
            prefetch_span(following.source + following.rows[fetched], following.down * step)
            fetched += 1
        source = tile.source + (done * slot if columns == NULL else 0)
        if in_place:
            turn(tiles, &tile, tile.target, targets + done, source, columns, strip, False)
        else:
            put_strip(tiles, &tile, targets + done, source, columns, strip, sink)
        done += strip
        if columns != NULL:
            columns += strip


cdef inline void turn(
    const Tiles* tiles, const Tile* tile, address target, const Py_ssize_t* targets, address source,
    const Py_ssize_t* columns, Py_ssize_t count, bint padded,
) noexcept nogil:
    """Make `count` of a tile's target rows."""
    if tiles.zips:
        transpose(target, targets, source, tile.rows, tile.across, count, tiles.slot, padded)
        return
    for i in range(count):
        pick(
            target + targets[i], tiles.target_step, source + (i * tiles.width if columns == NULL else columns[i]),
            tile.rows, tile.across, tiles.width,
        )


cdef inline bint reaches_end(const Tiles* tiles, const Tile* tile) noexcept nogil:
    """Whether a whole lane of some row would be read from beyond the source."""
    cdef Py_ssize_t furthest = tile.rows[0]
    for i in range(tile.across):
        furthest = max(furthest, tile.rows[i])
    return tile.source + furthest + 16 > tiles.source.high


cdef void stage(const Tiles* tiles, Tile* tile, const Py_ssize_t* columns, Scratch* scratch) noexcept nogil:
    """Copy a tile's source to scratch, an odd number of cache lines to a row, and point the tile there."""
    cdef Py_ssize_t width = tiles.width, pitch = (ceil_div(tile.down * tiles.slot, LINE) | 1) * LINE, i = 0
    cdef address staged = <address>scratch.stage
    cdef Patch patch
    if tiles.spread.passes:
        while i < tile.across:
            patch = patch_at(&tiles.across.source, tile.first + i, tile.across - i)
            shuffle_one_source(
                &tiles.spread, staged + i * pitch, pitch, tile.source + patch.at, tiles.down.source.step[0], tile.down,
                patch.step, patch.count,
            )
            i += patch.count
    elif columns == NULL:
        for i in range(tile.across):
            move_bytes(staged + i * pitch, tile.source + tile.rows[i], tile.down * width)
    else:
        for i in range(tile.across):
            pick(staged + i * pitch, width, tile.source + tile.rows[i], columns, tile.down, width)
    for i in range(tile.across):
        scratch.tables[4][i] = i * pitch
    tile.source, tile.rows = staged, scratch.tables[4]


cdef inline void put_strip(
    const Tiles* tiles, const Tile* tile, const Py_ssize_t* targets, address source, const Py_ssize_t* columns,
    Py_ssize_t count, Sink* sink,
) noexcept nogil:
    """Make target rows in scratch, where short sides can be padded, and hand on those that adjoin as one run."""
    cdef Py_ssize_t size = tile.across * tiles.width, first = 0, begin, end
    cdef Py_ssize_t made = max(count, 16 // tiles.slot) if tiles.zips else count
    cdef Py_ssize_t* places = sink.scratch.tables[5]
    cdef address strip = <address>sink.scratch.strips[0], target
    for i in range(made):
        places[i] = i * tile.across * tiles.slot
    for i in range(tile.across, LINE // tiles.slot):
        tile.rows[i] = tile.rows[0]
    turn(tiles, tile, strip, places, source, columns, made, True)
    if tiles.slot != tiles.width:
        strip = <address>sink.scratch.strips[1]
        shuffle_one_source(&tiles.squeeze, strip, 0, <address>sink.scratch.strips[0], tiles.slot, count * tile.across, 0, 1)
    for i in range(1, count + 1):
        if i == count or targets[i] != targets[i - 1] + size or tiles.overlap:
            target, begin, end = tile.target + targets[first], 0, (i - first) * size - tile.overlap * tiles.width
            if tiles.overlap and tile.first:
                begin = to_next_line(sink.outlet, target)
            if tile.overlap:
                end += to_next_line(sink.outlet, target + end)
            put(sink, target + begin, strip + first * size + begin, end - begin)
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
