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
    bint adjacent  # Whether the source's elements lie side by side going down.
    bint zips, staged
    address source_end

cdef struct Tile:
    address target, source
    Py_ssize_t first, across, down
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
    tiles.source_end = span_of(nest, SOURCE, width).high
    start_side(&tiles.across, width)
    start_side(&tiles.down, width)
    extend_side(&tiles.across, nest, 0)
    while nest.ndim:
        finest = finest_dim(nest)
        grows_across = tiles.across.extent < ample and nest.dims[0].step[TARGET] == tiles.target_step * tiles.across.extent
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
    cdef Py_ssize_t width = tiles.width, block = max(LINE // width, 1), row_step = tiles.across.source.step[0]
    cdef Side* across = &tiles.across
    cdef Side* down = &tiles.down
    cdef bint dense = tiles.target_step == width
    tiles.adjacent = is_adjacent(down, width)
    tiles.zips = zippable(width) and dense and tiles.adjacent and min(across.extent, down.extent) * width > 4
    cut_side(across, min(max(knobs[0] // width, 16), knobs[1]), block)
    cut_side(down, min(max(max(knobs[2], knobs[3] // across.tile) // width, 8), 1024), block)
    if across.count > 1 and dense and not outlet.converts and nest.start[TARGET] % width == 0 and block > 1:
        across.skew = nest.start[TARGET] % LINE // width if zippable(width) and across.tile >= 2 * block else 0
        across.count = (across.extent + across.skew - block) // across.tile + 1
    # Rows a power of two apart share few sets of the cache, and would push each other out before they are used up.
    tiles.staged = width < LINE and min(across.tile, across.extent) * min(row_step & -row_step, 4096) > 8 * 4096
    tiles.staged &= down.extent * width > 16 and (outlet.far or across.extent * down.extent * width > 4 * CHUNK)
    if knobs[4] and outlet.far and tiles.zips:
        tiles.staged = True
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
    if first != tile.first:
        list_side(tile.rows, &tiles.across, &tiles.across.source, first, tile.across)
    tile.first, tile.target, tile.source = first, walker.at[TARGET] + first * tiles.target_step, walker.at[SOURCE]
    first, tile.down = stretch(&tiles.down, walker)
    if tiles.adjacent:
        tile.source += first * tiles.width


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
                list_offsets(scratch.tables[3], &tiles.down.source, top, tile.down)
        following.across = 0
        if unit + 1 < last:
            walk(&walker, nest)
            find_tile(&following, tiles, &walker)
        move_tile(tiles, tile, &following, sink)


cdef inline void move_tile(const Tiles* tiles, Tile tile, const Tile* following, Sink* sink) noexcept nogil:
    cdef Py_ssize_t width = tiles.width, size = tile.across * width, done = 0, fetched = 0, strip, side = 16 // width
    cdef Py_ssize_t* targets = sink.scratch.tables[2]
    cdef Py_ssize_t* columns = NULL if tiles.adjacent else sink.scratch.tables[3]
    cdef bint fetches = sink.outlet.far and tiles.adjacent
    cdef bint is_short = tiles.zips and min(tile.across, tile.down) < side
    if tiles.staged or (tiles.zips and tile.down < side and reaches_end(tiles, &tile)):
        stage(&tile, columns, width, sink.scratch)
        columns = NULL
    if tiles.zips and sink.direct and not is_short and not fetches:
        transpose(tile.target, targets, tile.source, tile.rows, tile.across, tile.down, width, False)
        return
    while done < tile.down:
        strip = 1
        if tiles.zips:
            strip = max(CHUNK // size // side, 1) * side
            strip = tile.down - done if tile.down - done < strip + side else strip
        while fetches and fetched * tile.down < (done + strip) * following.across:
            prefetch_span(following.source + following.rows[fetched], following.down * width)
            fetched += 1
        if not tiles.zips:
            pick(
                reserve(sink, tile.target + targets[done], size), tiles.target_step,
                tile.source + (done * width if columns == NULL else columns[done]), tile.rows, tile.across, width,
            )
        elif sink.direct and not is_short:
            transpose(tile.target, targets + done, tile.source + done * width, tile.rows, tile.across, strip, width, False)
        else:
            put_strip(&tile, targets + done, tile.source + done * width, strip, width, sink)
        done += strip


cdef inline bint reaches_end(const Tiles* tiles, const Tile* tile) noexcept nogil:
    """Whether a whole lane of some row would be read from beyond the source."""
    cdef Py_ssize_t furthest = tile.rows[0]
    for i in range(tile.across):
        furthest = max(furthest, tile.rows[i])
    return tile.source + furthest + 16 > tiles.source_end


cdef void stage(Tile* tile, const Py_ssize_t* columns, Py_ssize_t width, Scratch* scratch) noexcept nogil:
    """Copy a tile's source to scratch, an odd number of cache lines to a row, and point the tile there."""
    cdef Py_ssize_t size = tile.down * width, pitch = (ceil_div(size, LINE) | 1) * LINE
    cdef address staged = <address>scratch.stage
    for i in range(tile.across):
        if columns == NULL:
            move_bytes(staged + i * pitch, tile.source + tile.rows[i], size)
        else:
            pick(staged + i * pitch, width, tile.source + tile.rows[i], columns, tile.down, width)
        scratch.tables[4][i] = i * pitch
    tile.source, tile.rows = staged, scratch.tables[4]


cdef inline void put_strip(
    const Tile* tile, const Py_ssize_t* targets, address source, Py_ssize_t count, Py_ssize_t width, Sink* sink
) noexcept nogil:
    """Transpose into scratch, where short sides can be padded, and hand on target rows that adjoin as one run."""
    cdef Py_ssize_t size = tile.across * width, side = 16 // width, first = 0
    cdef Py_ssize_t* places = sink.scratch.tables[5]
    cdef address strip = <address>sink.scratch.strip
    for i in range(max(count, side)):
        places[i] = i * size
    for i in range(tile.across, LINE // width):
        tile.rows[i] = tile.rows[0]
    for i in range(count if sink.outlet.streams and not sink.outlet.converts else 0):
        if (tile.target + targets[i] | size) % LINE and targets[count - 1] - targets[0] != (count - 1) * size:
            prefetch(tile.target + targets[i])
            prefetch(tile.target + targets[i] + size - 1)
    transpose(strip, places, source, tile.rows, tile.across, max(count, side), width, True)
    for i in range(1, count + 1):
        if i == count or targets[i] != targets[i - 1] + size:
            put(sink, tile.target + targets[first], strip + first * size, (i - first) * size)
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
