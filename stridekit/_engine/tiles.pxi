# The leaf for transposes: each tile is fetched, staged if need be, and turned a strip at a time.

cdef struct Tile:
    address target, source
    Py_ssize_t left, top, across, down
    Py_ssize_t* rows  # The offset in the source of each index across.
    Py_ssize_t* columns  # The same for each index down, unless those elements are adjacent.
    Py_ssize_t* targets  # The offset in the target of each index down.
    address stage
    Py_ssize_t fetched, staged  # How many of the rows have been.
    bint stages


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
    tile.stages = tiles.staged or tiles.zips and tile.down * tiles.slot < 16 and (
        tile.source + largest(offsets_view(tile.rows, tile.across)) > tiles.source.high - 16
    )


cdef inline Py_ssize_t largest(const Py_ssize_t[::1] offsets) noexcept nogil:
    cdef Py_ssize_t most = offsets[0]
    for i in range(offsets.shape[0]):
        most = max(most, offsets[i])
    return most


cdef void run_tiles(
    const Tiles* tiles, const Nest* nest, Sink* sink, Py_ssize_t first, Py_ssize_t last, Shift shift
) noexcept nogil:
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
    """Fetch a tile's source and stage it, up to a fraction. This overlaps the writes of the tile before."""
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
    cdef Py_ssize_t slot = tiles.slot, side = 16 // slot if tiles.zips else 1
    cdef Py_ssize_t done = 0, total = tile.down, strip = total
    cdef bint in_place = sink.direct and slot == tiles.width and min(tile.across, tile.down) >= side
    cdef bint streams = streams_directly(tiles, &tile, sink.outlet)
    in_place |= streams
    if tiles.adjacent or tile.stages:
        tile.columns = NULL
    if tile.stages:
        tile.source, tile.rows, pitch = tile.stage, sink.scratch.tables[6], stage_pitch(tiles, &tile)
        for i in range(tile.across):
            tile.rows[i] = i * pitch
    if following != NULL or not in_place:
        tall = side * (VECTOR // 16 if tile.across * slot < VECTOR else tiles.depth)
        strip = max(CHUNK // (tile.across * slot * tall), 1) * tall
    while done < total:
        tile.down = total - done if total - done < strip + side else strip
        done += tile.down
        if following != NULL:
            prepare(tiles, following, done, total)
        if in_place:
            turn(tiles, &tile, tile.target, tile.targets, tile.down, STREAMED if streams else PLAINLY, sink.scratch)
        else:
            put_strip(tiles, &tile, sink)
        tile.targets += tile.down
        if tile.columns == NULL:
            tile.source += tile.down * slot
        else:
            tile.columns += tile.down


cdef inline bint streams_directly(const Tiles* tiles, const Tile* tile, const Outlet* outlet) noexcept nogil:
    """Whether each vector of the transpose is a whole cache line, which needs no strip on its way past the caches."""
    cdef Py_ssize_t bits = tile.target | tile.across * tiles.width
    if VECTOR != LINE or not (outlet.streams and tiles.zips) or outlet.converts or tiles.slot != tiles.width:
        return False
    for i in range(tile.down):
        bits |= tile.targets[i]
    return bits % LINE == 0 and tile.down * tiles.width >= 16


cdef inline void turn(
    const Tiles* tiles, const Tile* tile, address target, const Py_ssize_t* targets, Py_ssize_t count, Storing storing,
    Scratch* scratch,
) noexcept nogil:
    """Make the first `count` of a tile's target rows."""
    if tiles.zips:
        transpose(target, targets, tile.source, tile.rows, tile.across, count, tiles.slot, tiles.depth, storing)
        return
    if tile.across < min(count, <Py_ssize_t>SHORT_ROW) and tiles.width <= 16:
        for i in range(tile.across):
            source = tile.source + tile.rows[i]
            if tile.columns != NULL:
                pick(<address>scratch.strips[1], tiles.width, source, tile.columns, count, tiles.width)
                source = <address>scratch.strips[1]
            drop(target + i * tiles.target_step, targets, source, count, tiles.width)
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
    turn(tiles, tile, strip, places, made, PADDED, sink.scratch)
    if tiles.slot != tiles.width and sink.direct and tiles.pitch:
        target, pitch = tile.target + tile.targets[0], tile.across * tiles.slot
        shuffle_one_source(&tiles.squeeze, target, tiles.pitch, strip, tiles.slot, tile.across, pitch, tile.down)
        return
    if tiles.slot != tiles.width:
        slots, strip = strip, <address>sink.scratch.strips[1]
        shuffle_one_source(&tiles.squeeze, strip, 0, slots, tiles.slot, tile.down * tile.across, 0, 1)
    for i in range(tile.down if tiles.pitch == size else 1, tile.down + 1):
        if i == tile.down or tile.targets[i] != tile.targets[i - 1] + size:
            put(sink, tile.target + tile.targets[first], strip + first * size, (i - first) * size, 0)
            first = i
