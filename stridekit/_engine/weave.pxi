# Rows of narrow cells, built by byte shuffles. This one kernel interleaves, takes every nth element, reverses, swaps
# channels, repeats and pads, for any element width.

cdef enum:
    MAX_WINDOWS = 32
    MAX_PASSES = 4
    STRETCH = 32  # Vectors.

cdef struct Window:  # One load, and where its bytes go in the stored vector.
    int operand
    Py_ssize_t offset
    u8 picks[LINE]

cdef enum Finish:  # What becomes of a woven vector.
    AS_IT_IS
    FLOATS  # Its slots of 32 bits are integers, which become floats,
    SCALED_FLOATS  # and are scaled by the row's SCALE and SHIFT.

cdef struct Cell:
    Finish finish
    Py_ssize_t width, lanes
    Lane lane[MAX_LANES]
    # The shuffle program. Each pass stores one vector for every `group` cells; a cell wider than that takes several.
    Py_ssize_t passes, group
    Py_ssize_t first_window[MAX_PASSES + 1]
    Window windows[MAX_WINDOWS + 1]
    Span readable[MAX_OPERANDS]
    Py_ssize_t ahead  # How far from each load to prefetch; 0 for not at all.


cdef i64 NOWHERE = 1LL << 62
cdef Span ANYWHERE = Span(0, NOWHERE)


cdef inline void start_cell(Cell* cell, Py_ssize_t width) noexcept nogil:
    cell.width, cell.lanes, cell.passes, cell.ahead, cell.finish = width, 1, 0, 0, AS_IT_IS
    cell.lane[0] = Lane(SOURCE, 0, 0, width)


cdef bint plan_shuffles(Cell* cell, const Dim* row, Py_ssize_t loads) noexcept nogil:
    """Find a program with at most `loads` for each stored vector, and cheaper than the moves that it replaces."""
    cdef Py_ssize_t passes = ceil_div(cell.width, WINDOW), count = 0
    cdef i64 wanted[LINE]
    cell.passes = 0
    if passes > MAX_PASSES or row.step[TARGET] != cell.width:
        return False
    cell.group = min(max(WINDOW // cell.width, 1), row.extent)
    # A wide load costs two moves; more in short rows, and where there are too many for the registers.
    cdef Py_ssize_t moves = cell.lanes * cell.group
    if WINDOW > 16:
        moves = min(moves // 2, 2 * passes + moves // 5 + (row.extent >= 8 * cell.group))
    loads = min(loads * passes, moves, <Py_ssize_t>MAX_WINDOWS)
    cell.first_window[0] = 0
    for number in range(passes):
        list_wanted(wanted, cell, row, pass_place(cell, number))
        while open_window(&cell.windows[count], line(&wanted[0], WINDOW)):
            count += 1
            if count > loads:
                return False
        cell.first_window[number + 1] = count
    cell.passes = passes
    return True


cdef inline Py_ssize_t pass_place(const Cell* cell, Py_ssize_t number) noexcept nogil:
    return min(number * WINDOW, max(cell.width - WINDOW, 0))


cdef inline void list_wanted(i64* wanted, const Cell* cell, const Dim* row, Py_ssize_t first) noexcept nogil:
    """Where each byte of a stored vector comes from: an operand in the top bits, and an offset around the middle."""
    cdef const Lane* lane
    for place in range(WINDOW):
        wanted[place] = NOWHERE
    for number in range(cell.lanes):
        lane = &cell.lane[number]
        for byte in range(max(first - lane.place, 0), min(lane.width, WINDOW + first - lane.place)):
            for member in range(cell.group):
                wanted[member * cell.width + lane.place + byte - first] = (
                    (2LL * lane.operand + 1 << 56) + lane.offset + byte + member * row.step[lane.operand]
                )


cdef inline bint open_window(Window* opened, i64[::1] wanted) noexcept nogil:
    """At the lowest byte that is still wanted, if there is one."""
    cdef i64 lowest = NOWHERE
    cdef bint inside
    for i in range(wanted.shape[0]):
        lowest = min(lowest, wanted[i])
    if lowest == NOWHERE:
        return False
    opened.operand = lowest >> 57
    opened.offset = lowest - (2LL * opened.operand + 1 << 56)
    for i in range(wanted.shape[0]):
        inside = wanted[i] < lowest + WINDOW
        opened.picks[i] = wanted[i] - lowest if inside else 0x80
        wanted[i] = NOWHERE if inside else wanted[i]
    return True


cdef inline void shuffle_one_source(
    const Cell* cell, address target, Py_ssize_t pitch, address source, Py_ssize_t step, Py_ssize_t count,
    Py_ssize_t row_step, Py_ssize_t rows,
) noexcept nogil:
    cdef address sources[SOURCE + 1]
    cdef Dim row, down
    sources[SOURCE], row.step[SOURCE], down.step[SOURCE] = source, step, row_step
    weave_rows(cell, target, pitch, sources, &row, count, &down, rows)


cdef void weave_rows(
    const Cell* cell, address target, Py_ssize_t pitch, const address* sources, const Dim* row, Py_ssize_t count,
    const Dim* down, Py_ssize_t rows,
) noexcept nogil:
    """`rows` rows of `count` cells."""
    cdef Py_ssize_t size = count * cell.width if cell.passes == 1 else (count - 1) * cell.width + WINDOW, loads
    cdef const Window* windows
    cdef u8[:, :] into
    cdef bint is_even
    for number in range(cell.passes):
        windows = &cell.windows[cell.first_window[number]]
        loads = cell.first_window[number + 1] - cell.first_window[number]
        into = grid(<u8*>(target + pass_place(cell, number)), rows, size, pitch, 1)
        is_even = True  # Whether all windows move at one pace, which saves registers.
        for k in range(1, loads):
            is_even &= row.step[windows[k].operand] == row.step[windows[0].operand]
        if cell.finish != AS_IT_IS:
            shuffle_rows(into, cell, windows, 1, sources, row, count, down, False, True)
        elif loads == 1:
            shuffle_rows(into, cell, windows, 1, sources, row, count, down, False, False)
        elif loads == 2:
            shuffle_rows(into, cell, windows, 2, sources, row, count, down, False, False)
        elif loads == 3:
            shuffle_rows(into, cell, windows, 3, sources, row, count, down, False, False)
        elif loads == 4:
            shuffle_rows(into, cell, windows, 4, sources, row, count, down, False, False)
        elif loads == 5 and is_even:
            shuffle_rows(into, cell, windows, 5, sources, row, count, down, True, False)
        elif loads == 6 and is_even:
            shuffle_rows(into, cell, windows, 6, sources, row, count, down, True, False)
        elif loads == 7 and is_even:
            shuffle_rows(into, cell, windows, 7, sources, row, count, down, True, False)
        else:
            shuffle_rows(into, cell, windows, loads, sources, row, count, down, False, False)


cdef struct Reader:  # A window at work.
    window picks
    address start, place
    Py_ssize_t step, row_step
    Span readable


cdef inline void shuffle_rows(
    u8[:, :] target, const Cell* cell, const Window* windows, Py_ssize_t loads, const address* sources, const Dim* row,
    Py_ssize_t count, const Dim* down, bint is_even, bint floats,
) noexcept nogil:
    cdef Reader readers[MAX_WINDOWS]
    cdef Py_ssize_t size = target.shape[1], advance = cell.group * cell.width, first = 0, stretch = size
    cdef Py_ssize_t done, end, plain, ahead = cell.ahead
    cdef bint guarded = False
    cdef float scale = 1, shift = 0
    cdef Span span
    for k in range(loads):
        operand = windows[k].operand
        readers[k].picks, readers[k].readable = load_window(windows[k].picks), cell.readable[operand]
        readers[k].start = sources[operand] + windows[k].offset
        readers[k].step = readers[0].step if is_even and k else cell.group * row.step[operand]
        readers[k].row_step = down.step[operand]
        span = Span(readers[k].start, readers[k].start + WINDOW)
        widen(&span, (count - 1) * row.step[operand])
        widen(&span, (target.shape[0] - 1) * down.step[operand])
        guarded |= (span.low < cell.readable[operand].low) | (span.high > cell.readable[operand].high)
    if target.shape[0] > 1 and magnitude(readers[0].row_step) < magnitude(row.step[windows[0].operand]):
        stretch = STRETCH  # Rows that share their source's lines take turns.
    while first * advance < size:
        end = min((first + stretch) * advance, size)
        for r in range(target.shape[0]):
            for k in range(loads):
                readers[k].place = readers[k].start + r * readers[k].row_step + first * readers[k].step
            if floats and cell.finish == SCALED_FLOATS:
                scale = (<f32*>(sources[SCALE] + r * down.step[SCALE]))[0]
                shift = (<f32*>(sources[SHIFT] + r * down.step[SHIFT]))[0]
            done, plain = first * advance, min(end, size - WINDOW + 1)
            if guarded:
                plain = min(plain, done + readable_groups(readers, loads, ceil_div(end - done, advance)) * advance)
            while done < plain:
                if ahead:
                    for k in range(loads):
                        prefetch(readers[k].place + ahead)
                cells = woven(readers, loads, False)
                store_window(&target[r, done], scaled_floats(cells, scale, shift) if floats else cells)
                done += advance
            while done < end:
                cells = woven(readers, loads, guarded)
                store_first(&target[r, done], scaled_floats(cells, scale, shift) if floats else cells, size - done)
                done += advance
        first += stretch


cdef inline Py_ssize_t readable_groups(const Reader* readers, Py_ssize_t loads, Py_ssize_t groups) noexcept nogil:
    """How many of the next groups can be loaded whole."""
    for k in range(loads):
        if not is_readable(readers[k].place, readers[k].readable):
            return 0
        while not is_readable(readers[k].place + (groups - 1) * readers[k].step, readers[k].readable):
            groups -= 1
    return groups


cdef inline bint is_readable(address start, Span readable) noexcept nogil:
    return readable.low <= start <= readable.high - WINDOW


cdef inline window woven(Reader* readers, Py_ssize_t loads, bint guarded) noexcept nogil:
    """The next group of cells."""
    cdef window result = no_bytes(), loaded
    for k in range(loads):
        loaded = load_within(readers[k].place, readers[k].readable) if guarded else load_window(<void*>readers[k].place)
        result = shuffle(result, loaded, readers[k].picks)
        readers[k].place += readers[k].step
    return result


cdef inline window load_within(address start, Span readable) noexcept nogil:
    cdef u8 spare[LINE]
    if is_readable(start, readable):
        return load_window(<void*>start)
    cdef Py_ssize_t first = min(max(readable.low - start, 0), WINDOW)
    cdef Py_ssize_t last = max(min(readable.high - start, WINDOW), first)
    if HAS_PARTS:
        return load_part(start, first, last)
    store_window(spare, no_bytes())
    move_bytes(<address>spare + first, start + first, last - first)
    return load_window(spare)


cdef inline void store_first(u8* target, window value, Py_ssize_t count) noexcept nogil:
    cdef u8 spare[LINE]
    if count >= WINDOW:
        store_window(target, value)
    elif HAS_PARTS:
        store_part(target, value, count)
    else:
        store_window(spare, value)
        move_bytes(<address>target, <address>spare, count)
