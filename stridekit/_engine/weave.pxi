# Rows of narrow cells, built by byte shuffles. This one kernel interleaves, takes every nth element, reverses, swaps
# channels, repeats and pads, for any element width.

cdef enum:
    MAX_WINDOWS = 32

cdef struct Window:  # One load, and where its bytes go in the stored vector.
    int operand
    Py_ssize_t offset
    u8 picks[LINE]

cdef struct Cell:
    Py_ssize_t width, lanes
    Lane lane[MAX_LANES]
    # The shuffle program. Each pass stores one vector for every `group` cells; a cell wider than that takes several.
    Py_ssize_t passes, group
    Py_ssize_t first_window[5]
    Window windows[MAX_WINDOWS + 1]
    Span readable[MAX_OPERANDS]


cdef i64 NOWHERE = 1LL << 62
cdef Span ANYWHERE = Span(0, NOWHERE)


cdef inline void start_cell(Cell* cell, Py_ssize_t width) noexcept nogil:
    cell.width, cell.lanes, cell.passes, cell.lane[0] = width, 1, 0, Lane(SOURCE, 0, 0, width)


cdef bint plan_shuffles(Cell* cell, const Dim* row, Py_ssize_t loads) noexcept nogil:
    """Find a program with at most `loads` for each stored vector, and cheaper than the moves that it replaces."""
    cdef Py_ssize_t passes = ceil_div(cell.width, WINDOW), count = 0
    cdef i64 wanted[LINE]
    cell.passes = 0
    if cell.width > LINE or row.step[TARGET] != cell.width:
        return False
    cell.group = min(max(WINDOW // cell.width, 1), row.extent)
    loads = min(loads * passes, cell.lanes * cell.group // (2 if WINDOW > 16 else 1), <Py_ssize_t>MAX_WINDOWS)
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
    cdef Span span
    cdef bint guarded
    cdef u8[:, :] into
    for number in range(cell.passes):
        windows = &cell.windows[cell.first_window[number]]
        loads = cell.first_window[number + 1] - cell.first_window[number]
        guarded = False
        for k in range(loads):
            span.low = sources[windows[k].operand] + windows[k].offset
            span.high = span.low + WINDOW
            widen(&span, (count - 1) * row.step[windows[k].operand])
            widen(&span, (rows - 1) * down.step[windows[k].operand])
            guarded |= span.low < cell.readable[windows[k].operand].low
            guarded |= span.high > cell.readable[windows[k].operand].high
        into = grid(<u8*>(target + pass_place(cell, number)), rows, size, pitch, 1)
        if guarded:
            shuffle_rows(into, cell, windows, loads, sources, row, down, True)
        elif loads == 1:
            shuffle_rows(into, cell, windows, 1, sources, row, down, False)
        elif loads == 2:
            shuffle_rows(into, cell, windows, 2, sources, row, down, False)
        elif loads == 3:
            shuffle_rows(into, cell, windows, 3, sources, row, down, False)
        elif loads == 4:
            shuffle_rows(into, cell, windows, 4, sources, row, down, False)
        else:
            shuffle_rows(into, cell, windows, loads, sources, row, down, False)


cdef inline void shuffle_rows(
    u8[:, :] target, const Cell* cell, const Window* windows, Py_ssize_t loads, const address* sources, const Dim* row,
    const Dim* down, bint guarded,
) noexcept nogil:
    cdef window picks[MAX_WINDOWS]
    cdef address places[MAX_WINDOWS]
    cdef Py_ssize_t steps[MAX_WINDOWS]
    cdef Py_ssize_t done, size = target.shape[1], advance = cell.group * cell.width
    for k in range(loads):
        picks[k], steps[k] = load_window(windows[k].picks), cell.group * row.step[windows[k].operand]
    for r in range(target.shape[0]):
        for k in range(loads):
            places[k] = sources[windows[k].operand] + windows[k].offset + r * down.step[windows[k].operand]
        done = 0
        while not guarded and done + advance + WINDOW <= size:
            for turn in range(2):
                cells = woven(cell, windows, picks, places, steps, turn, loads, False)
                store_window(&target[r, done + turn * advance], cells)
            for k in range(loads):
                places[k] += 2 * steps[k]
            done += 2 * advance
        while done < size:
            store_first(&target[r, done], woven(cell, windows, picks, places, steps, 0, loads, guarded), size - done)
            for k in range(loads):
                places[k] += steps[k]
            done += advance


cdef inline window woven(
    const Cell* cell, const Window* windows, const window* picks, const address* places, const Py_ssize_t* steps,
    Py_ssize_t turn, Py_ssize_t loads, bint guarded,
) noexcept nogil:
    cdef window result = no_bytes(), loaded
    for k in range(loads):
        place = places[k] + turn * steps[k]
        loaded = load_within(place, cell.readable[windows[k].operand]) if guarded else load_window(<void*>place)
        result = shuffle(result, loaded, picks[k])
    return result


cdef inline window load_within(address start, Span readable) noexcept nogil:
    cdef u8 spare[LINE]
    if readable.low <= start <= readable.high - WINDOW:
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
