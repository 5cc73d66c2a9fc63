# The leaf for jobs that are best done in the target's order: rows of runs, of spaced elements or of woven cells.

cdef enum:
    LONG_RUN = 4 * LINE  # From this width on, an element is a row of bytes.
    BLOCK = 16 << 10  # The bytes in a unit of work.
    SMALL_SOURCE = 2 * LINE
    RUN_DISCOUNT = 3  # Plain runs move so much faster than other jobs that threads pay only this much later.

cdef struct Rows:
    # A unit of work is `row_block` cells of each of `down_block` rows. Only one of the two dims is ever cut.
    Dim row, down
    Py_ssize_t row_block, down_block
    int block_dim  # The dim of the nest that counts blocks.
    bint is_run
    Cell cell
    u8 copies[MAX_SOURCES][SMALL_SOURCE + 2 * LINE]


cdef inline int plan_cell(Cell* cell, const Nest* nest) noexcept nogil:
    """Gather the inner dims that fit a cache line into a cell, and return how many they are."""
    cdef int inner = 0
    cdef const Dim* dim = nest.dims
    start_cell(cell, nest.width)
    while inner + 1 < nest.ndim and dim.step[TARGET] == cell.width and dim.extent * cell.width <= LINE:
        for lane in range(cell.lanes, cell.lanes * dim.extent):
            cell.lane[lane] = cell.lane[lane - cell.lanes]
            cell.lane[lane].offset += dim.step[SOURCE]
            cell.lane[lane].place += cell.width
        cell.lanes *= dim.extent
        cell.width *= dim.extent
        inner += 1
        dim += 1
    return inner


cdef void guard_source(Rows* rows, Nest* nest, int operand, Span around) noexcept nogil:
    """Note what a source's windows may read. A tiny source is copied to where they always may."""
    cdef Span span = span_around(nest, operand, around)
    cdef address room = <address>rows.copies[operand - SOURCE]
    if span.high - span.low <= SMALL_SOURCE:
        move_bytes(room + LINE, span.low, span.high - span.low)
        nest.start[operand] += room + LINE - span.low
        span = Span(room, room + sizeof(rows.copies[0]))
    rows.cell.readable[operand] = span


cdef inline void plan_runs(Rows* rows, Nest* nest, Outlet* outlet) noexcept nogil:
    start_cell(&rows.cell, 1)
    rows.is_run, rows.row.extent, rows.row.step[TARGET], rows.row.step[SOURCE] = True, nest.width, 1, 1
    plan_blocks(rows, nest, outlet, BLOCK)


cdef inline void plan_rows(Rows* rows, Nest* nest, Outlet* outlet, int inner) noexcept nogil:
    """For a planned cell, which covers the `inner` dims."""
    for _ in range(inner):
        drop_dim(nest, 0)
    rows.is_run = False
    take_dim(nest, 0, &rows.row)
    plan_blocks(rows, nest, outlet, BLOCK if rows.cell.passes or rows.cell.lanes == 1 else CHUNK)


cdef inline Py_ssize_t distance_ahead(const Nest* nest, const Dim* row) noexcept nogil:
    """To what will be read soon: further along a long row, or some rows on."""
    cdef Py_ssize_t size = magnitude(row.step[SOURCE]) * row.extent, rows = ceil_div(CHUNK, max(size, 1))
    for dim in range(nest.ndim if 0 < size <= 2 * BLOCK else 0):
        if magnitude(nest.dims[dim].step[SOURCE]) >= size and nest.dims[dim].extent >= 4 * rows:
            return rows * nest.dims[dim].step[SOURCE]
    return CHUNK if row.step[SOURCE] > 0 else -CHUNK


cdef void plan_blocks(Rows* rows, Nest* nest, Outlet* outlet, Py_ssize_t block) noexcept nogil:
    cdef Py_ssize_t size = rows.row.extent * rows.cell.width, step = magnitude(rows.row.step[SOURCE])
    cdef Dim* cut = &rows.row
    cdef Dim moved
    if step > rows.cell.width and size <= block // 2:  # Short rows picked from longer ones are much like tiles.
        outlet.streams |= is_past(outlet.traffic, FAR_TILES)
    if outlet.streams or outlet.fetches and step > rows.cell.width:
        rows.cell.ahead = distance_ahead(nest, &rows.row)
    # Dims that step between the row's elements in the source go inside the blocks, to find those lines in the cache.
    rows.block_dim = 0
    for dim in range(nest.ndim if nest.operands == SOURCE + 1 or rows.cell.finish != AS_IT_IS else 0):
        if magnitude(nest.dims[dim].step[SOURCE]) < step and nest.dims[dim].step[SOURCE] and (dim or size > LINE * 8):
            take_dim(nest, dim, &moved)
            add_dim(nest, rows.block_dim, 0)[0] = moved
            rows.block_dim += 1
    if rows.block_dim and rows.cell.passes and size > LINE * 8 and nest.dims[0].extent <= 16 and is_direct(outlet):
        rows.block_dim -= 1
        take_dim(nest, 0, &rows.down)  # Rows that are woven from the same lines, as split channels are, go in step.
    else:
        if size <= block // 2 and not outlet.converts:
            skip_short_dims(rows, nest, outlet, size)
        take_dim(nest, rows.block_dim if size <= block // 2 else nest.ndim, &rows.down)
    rows.row_block, rows.down_block = rows.row.extent, rows.down.extent
    if size > block:
        count = rows.row_block = block // rows.cell.width
        if rows.cell.passes:
            count = rows.row_block = count - count % rows.cell.group
    elif size * rows.down.extent > block:
        count = rows.down_block = block // size
        cut = &rows.down
    else:
        count = cut.extent
    blocks = add_dim(nest, rows.block_dim, 1 if count == cut.extent else ceil_div(cut.extent, count))
    for operand in range(nest.operands):
        blocks.step[operand] = cut.step[operand] * count
    if rows.row.step[TARGET] != rows.cell.width and rows.row.extent > 1:
        expect_runs(outlet, 0)
    else:
        expect_runs(outlet, size * (rows.down.extent if rows.down.step[TARGET] == size else 1))


cdef inline void skip_short_dims(Rows* rows, const Nest* nest, Outlet* outlet, Py_ssize_t size) noexcept nogil:
    """Dims that would make a tiny unit go inside the blocks. The rows then do not adjoin, so they are not streamed."""
    cdef Py_ssize_t skipped = 1, enough = LONG_RUN if outlet.streams else 4 * LONG_RUN
    cdef int first = rows.block_dim
    for dim in range(first, nest.ndim):
        if nest.dims[dim].extent >= 2 * nest.dims[rows.block_dim].extent:
            rows.block_dim = dim
        skipped *= nest.dims[dim].extent
        if nest.dims[rows.block_dim].extent * size >= enough or skipped > 256:
            break
    outlet.streams &= rows.block_dim == first


cdef void run_rows(
    const Rows* rows, const Nest* nest, Sink* sink, Py_ssize_t first, Py_ssize_t last, Shift shift
) noexcept nogil:
    cdef Walker walker
    cdef Py_ssize_t count = rows.row.extent, height = rows.down.extent, block
    start_walk(&walker, nest, first, shift)
    if rows.is_run and nest.ndim == 1 and height == 1:
        count = min(last * rows.row_block, count) - first * rows.row_block
        put(sink, walker.at[TARGET], walker.at[SOURCE], count, rows.cell.ahead)
        return
    for _ in range(first, last):
        block = walker.index[rows.block_dim]
        if rows.row_block < rows.row.extent:
            count = min(rows.row_block, rows.row.extent - block * rows.row_block)
        else:
            height = min(rows.down_block, rows.down.extent - block * rows.down_block)
        if rows.is_run:
            put_runs(rows, sink, walker.at[TARGET], walker.at[SOURCE], count, height)
        else:
            put_cells(rows, sink, walker.at, nest.operands, count, height)
        walk(&walker, nest)


cdef inline void put_runs(
    const Rows* rows, Sink* sink, address target, address source, Py_ssize_t size, Py_ssize_t height
) noexcept nogil:
    cdef Py_ssize_t step = rows.down.step[SOURCE], ahead = rows.cell.ahead
    for r in range(height):
        if ahead and magnitude(step) > size:
            prefetch_span(source + r * step + ahead, min(size, 1024))
        put(sink, target + r * rows.down.step[TARGET], source + r * step, size, ahead)


cdef inline void put_cells(
    const Rows* rows, Sink* sink, const address* at, int operands, Py_ssize_t count, Py_ssize_t height
) noexcept nogil:
    """In pieces that the sink can take: parts of one row, or whole rows if they adjoin."""
    cdef Py_ssize_t width = rows.cell.width, pitch = rows.down.step[TARGET], top = 0, left, tall = 1, wide = count
    cdef address sources[MAX_OPERANDS]
    if sink.direct:
        fill_cells(rows, at[TARGET], at, count, height)
        return
    if count * width > CHUNK:
        wide = CHUNK // width
        wide -= wide % rows.cell.group if rows.cell.passes else 0
    elif pitch == count * width:
        tall = CHUNK // pitch
    while top < height:
        left, tall = 0, min(tall, height - top)
        while left < count:
            for operand in range(operands):
                sources[operand] = at[operand] + top * rows.down.step[operand] + left * rows.row.step[operand]
            cells = min(wide, count - left)
            fill_cells(rows, reserve(sink, sources[TARGET], tall * cells * width), sources, cells, tall)
            left += wide
        top += tall


cdef void fill_cells(
    const Rows* rows, address target, const address* sources, Py_ssize_t count, Py_ssize_t height
) noexcept nogil:
    cdef const Lane* lane
    if rows.cell.passes:
        weave_rows(&rows.cell, target, rows.down.step[TARGET], sources, &rows.row, count, &rows.down, height)
        return
    for number in range(rows.cell.lanes):
        lane = &rows.cell.lane[number]
        source, operand = sources[lane.operand] + lane.offset, lane.operand
        move_patch(
            Patch(target + lane.place, count, rows.row.step[TARGET], height, rows.down.step[TARGET]),
            Patch(source, count, rows.row.step[operand], height, rows.down.step[operand]), lane.width,
        )
