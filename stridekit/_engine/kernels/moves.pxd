# Kernels that move an element of any width at a time: evenly spaced ones, listed ones, or those that indices pick.

from stridekit._engine.kernels.byte_tables cimport look_up_bytes
from stridekit._engine.kernels.runs cimport move_ends, move_vectors
from stridekit._engine.kernels.table cimport prefetch, prefetch_run, row_at
from stridekit._engine.kernels.vectors cimport expect
from stridekit._engine.kernels.words cimport i32, i64, line, point_view, u128, u16, u256, u32, u64, u8, word
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.loops cimport INDICES, SOURCE, TARGET, TileLoop
from stridekit._engine.plan.machine cimport LINE
from stridekit._engine.plan.plans cimport Stage, mended_index


cdef enum:
    DENSE_PICKS = 8  # So many at a time, from a table of adjoining words.
    PREFETCHED = 2048  # The bytes of a long pick, after which the CPU's own prefetch has caught on.

cdef enum Finding:  # How the source's elements are found.
    SPACED, IN_LIST, BY_UINT8, BY_INT32, BY_INT64

cdef struct Row:  # What is left of one. Loops move its addresses on, since compilers spill registers over indexing.
    address target, source
    address offsets  # The list, or the indices.
    Py_ssize_t count, target_step, source_step, width
    Py_ssize_t stride, extent  # Of the table that indices pick from. The extent leaves out an entry that needs care.


cdef inline bint move_rows(
    const Stage* stage, const Py_ssize_t* tables, const address* at, Finding finding
) noexcept nogil:
    """Chooses the loops that are built for the stage's words."""
    if stage.move.word == 0:
        return move_rows_of(<u256*>NULL, 0, stage, tables, at, finding)
    if stage.move.word == 1:
        return move_rows_of(<u8*>NULL, 1, stage, tables, at, finding)
    if stage.move.word == 2:
        return move_rows_by(<u16*>NULL, stage, tables, at, finding)
    if stage.move.word == 4:
        return move_rows_by(<u32*>NULL, stage, tables, at, finding)
    if stage.move.word == 8:
        return move_rows_by(<u64*>NULL, stage, tables, at, finding)
    if stage.move.word == 16:
        return move_rows_by(<u128*>NULL, stage, tables, at, finding)
    return move_rows_by(<u256*>NULL, stage, tables, at, finding)


cdef inline bint move_rows_by(
    word* kind, const Stage* stage, const Py_ssize_t* tables, const address* at, Finding finding
) noexcept nogil:
    if stage.move.words == 1:
        return move_rows_of(kind, 1, stage, tables, at, finding)
    return move_rows_of(kind, 2, stage, tables, at, finding)


cdef inline bint move_rows_of(
    word* kind, Py_ssize_t words, const Stage* stage, const Py_ssize_t* tables, const address* at, Finding finding
) noexcept nogil:
    """Only the type of `kind` matters. An element is one word, two that overlap or, for 0, a loop of vectors."""
    cdef Py_ssize_t width = sizeof(word) if words == 1 and sizeof(word) <= 2 else stage.width
    cdef Row row = Row(0, 0, 0, stage.inner.extent, stage.inner.step[TARGET], stage.inner.step[SOURCE], width, 0, 0)
    if finding <= IN_LIST:
        row.source_step = row.source_step if finding == SPACED else 0
        return run_rows(kind, words, row, finding, stage, tables, at, 1)
    row.target_step, row.stride = width, stage.indices.term.stride
    row.extent = stage.indices.term.extent - is_spilling(kind, words, row)
    if finding == BY_INT64 and words == 1 and sizeof(word) <= 8 and row.source_step == width == sizeof(word):
        row.target_step = row.source_step = row.width = sizeof(word)  # As constants, these are free.
        return run_rows(kind, words, row, finding, stage, tables, at, DENSE_PICKS)
    if words != 1 or row.source_step:
        return run_rows(kind, words, row, finding, stage, tables, at, 4 if words else 1)
    row.source_step = 0
    if sizeof(word) <= 8 and row.stride == width == sizeof(word):
        row.target_step = row.stride = row.width = sizeof(word)
        return run_rows(kind, words, row, finding, stage, tables, at, DENSE_PICKS)
    return run_rows(kind, words, row, finding, stage, tables, at, 4)


cdef inline bint run_rows(
    word* kind, Py_ssize_t words, Row row, Finding finding, const Stage* stage, const Py_ssize_t* tables,
    const address* at, Py_ssize_t unrolled,
) noexcept nogil:
    """Returns whether it met a bad index."""
    cdef bint picks = finding > IN_LIST
    cdef TileLoop outer = stage.outer
    for start in range(stage.start_count):
        row.target, row.source = row_at(stage, tables, at, TARGET, start), row_at(stage, tables, at, SOURCE, start)
        if picks:
            row.offsets = row_at(stage, tables, at, INDICES, start)
        elif finding == IN_LIST:
            row.offsets = <address>&tables[stage.move.source_offsets]
        for _ in range(outer.extent):
            if not picks:
                move_row(kind, words, row, finding)
            elif not pick_row(kind, words, row, finding, stage, at[3], unrolled):
                return True
            row.target, row.source = row.target + outer.step[TARGET], row.source + outer.step[SOURCE]
            row.offsets += outer.step[INDICES] if picks else 0
    return False


cdef inline word[:, :] elements_of(word* kind, Py_ssize_t words, Row row) noexcept nogil:
    cdef word[:, :] view = None
    point_view(view, row.target, row.count, words, row.target_step, row.width - sizeof(word))
    return view


cdef inline void move_element(word[:, :] target, Py_ssize_t i, address source, Py_ssize_t width) noexcept nogil:
    if target.shape[1] == 0:
        move_vectors(line(<u8*>target._data + i * target.strides[0], width), line(<u8*>source, width))
    for j in range(target.shape[1]):
        target[i, j] = (<word*>(source + j * target.strides[1]))[0]


cdef inline Py_ssize_t entry(Row row, Py_ssize_t i, Finding finding) noexcept nogil:
    """Of the list or the indices."""
    if finding == BY_UINT8:
        return line(<u8*>row.offsets, row.count)[i]
    if finding == BY_INT32:
        return line(<i32*>row.offsets, row.count)[i]
    return line(<i64*>row.offsets, row.count)[i]


cdef inline address source_of(Row row, Finding finding) noexcept nogil:
    return row.source + (entry(row, 0, finding) if finding == IN_LIST else 0)


cdef inline bint is_spilling(word* kind, Py_ssize_t words, Row row) noexcept nogil:
    """Whether an element is one word that reaches into the next. A row's last one must then be two that overlap."""
    return words == 1 and sizeof(word) > 2 and <Py_ssize_t>sizeof(word) > row.width


cdef inline void move_row(word* kind, Py_ssize_t words, Row row, Finding finding) noexcept nogil:
    cdef bint spills = is_spilling(kind, words, row)
    if spills and row.source_step < 0 and finding == SPACED:  # Then this one has none after it in the source.
        move_ends(row.target, row.source, row.width, sizeof(word) // 2)
        move_on(&row, 1, finding)
    while words and row.count >= 4 + spills:
        for _ in range(4):
            move_next(kind, words, &row, finding)
    while row.count > spills:
        move_next(kind, words, &row, finding)
    if spills and row.count:
        move_ends(row.target, source_of(row, finding), row.width, sizeof(word) // 2)


cdef inline void move_next(word* kind, Py_ssize_t words, Row* row, Finding finding) noexcept nogil:
    cdef word[:, :] target = elements_of(kind, words, row[0])
    move_element(target, 0, source_of(row[0], finding), row.width)
    move_on(row, 1, finding)


cdef inline bint pick_row(
    word* kind, Py_ssize_t words, Row row, Finding finding, const Stage* stage, Py_ssize_t beyond, Py_ssize_t unrolled
) noexcept nogil:
    """Returns False at a bad index. What it checks is what it uses, whatever other threads do meanwhile."""
    cdef bint spills = is_spilling(kind, words, row)
    cdef address end = row.offsets + (row.count - spills) * index_width(finding)
    cdef Py_ssize_t group = unrolled * index_width(finding)
    if word is u8 and finding == BY_UINT8 and unrolled == DENSE_PICKS and row.extent > 0xFF:
        done = look_up_bytes(
            line(<u8*>row.target, row.count), line(<u8*>row.source, 0x100), line(<u8*>row.offsets, row.count)
        )
        move_on(&row, done, finding)
    while row.offsets < end:
        if expect(stage.pick.ahead | stage.pick.sweep != 0 and beyond >= 0, False):
            count = min(row.count - spills, row.count + beyond - stage.pick.ahead)
            pick_far(kind, words, &row, finding, stage, count, unrolled)
        while row.offsets <= end - group:
            if words:
                prefetch(<void*>(row.offsets + stage.indices.bytes_ahead), 0, 3)
            if expect(not pick_plainly(kind, words, row, finding, unrolled), False):
                break
            move_on(&row, unrolled, finding)
        stop = min(end, row.offsets + group)
        while row.offsets < stop:
            if not pick(kind, words, &row, finding, stage):
                return False
    return not spills or pick_with_care(kind, words, row, entry(row, 0, finding), stage)


cdef inline void pick_far(
    word* kind, Py_ssize_t words, Row* row, Finding finding, const Stage* stage, Py_ssize_t count, Py_ssize_t unrolled
) noexcept nogil:
    """Up to so many plain picks, while it prefetches later ones or a later row's table."""
    cdef address last = row.offsets + (count - unrolled) * index_width(finding)
    cdef address swept = row.source + stage.pick.next_table + (stage.inner.extent - row.count) * stage.pick.sweep
    cdef Py_ssize_t ahead = stage.pick.ahead, sweep = stage.pick.sweep * unrolled
    while row.offsets <= last:
        if words:
            prefetch(<void*>(row.offsets + stage.indices.bytes_ahead), 0, 3)
        if words and sweep:
            prefetch_run(swept, sweep)
            swept += sweep
        else:
            prefetch_picks(kind, words, row[0], finding, ahead, unrolled)
        if expect(not pick_plainly(kind, words, row[0], finding, unrolled), False):
            return
        move_on(row, unrolled, finding)


cdef inline bint pick_plainly(word* kind, Py_ssize_t words, Row row, Finding finding, Py_ssize_t count) noexcept nogil:
    """Returns False at an index that needs care."""
    cdef word[:, :] target = elements_of(kind, words, row)
    for i in range(count):
        index = entry(row, i, finding)
        if expect(<size_t>index >= <size_t>row.extent, False):
            return False
        move_element(target, i, row.source + i * row.source_step + index * row.stride, row.width)
    return True


cdef inline void prefetch_picks(
    word* kind, Py_ssize_t words, Row row, Finding finding, Py_ssize_t ahead, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t reach = min(row.width, <Py_ssize_t>PREFETCHED)
    for i in range(count):
        later = row.source + (ahead + i) * row.source_step
        later += unchecked_entry(<u8*>row.offsets, ahead + i, finding) * row.stride
        prefetch(<void*>later, 0, 3)
        if words == 0:
            prefetch_run(later + LINE, reach - LINE)
        if words != 1 or sizeof(word) > 8:
            prefetch(<void*>(later + reach - 1), 0, 3)


cdef inline Py_ssize_t index_width(Finding finding) noexcept nogil:
    return 1 if finding == BY_UINT8 else 4 if finding == BY_INT32 else 8


cdef inline Py_ssize_t unchecked_entry(const u8* indices, Py_ssize_t i, Finding finding) noexcept nogil:
    """It may lie beyond this tile's row."""
    return indices[i] if finding == BY_UINT8 else (<i32*>indices)[i] if finding == BY_INT32 else (<i64*>indices)[i]


cdef inline void move_on(Row* row, Py_ssize_t count, Finding finding) noexcept nogil:
    row.target, row.source = row.target + count * row.target_step, row.source + count * row.source_step
    row.offsets, row.count = row.offsets + count * index_width(finding), row.count - count


cdef inline bint pick(word* kind, Py_ssize_t words, Row* row, Finding finding, const Stage* stage) noexcept nogil:
    cdef Py_ssize_t index = entry(row[0], 0, finding)
    cdef word[:, :] target = elements_of(kind, words, row[0])
    if expect(<size_t>index < <size_t>row.extent, True):
        move_element(target, 0, row.source + index * row.stride, row.width)
    elif not pick_with_care(kind, words, row[0], index, stage):
        return False
    move_on(row, 1, finding)
    return True


cdef inline bint pick_with_care(
    word* kind, Py_ssize_t words, Row row, Py_ssize_t index, const Stage* stage
) noexcept nogil:
    """By any index, and without spilling."""
    cdef word[:, :] target = elements_of(kind, words, row)
    index = mended_index(index, &stage.indices.term)
    if index >= 0 and words == 1 and sizeof(word) > 2:
        move_ends(row.target, row.source + index * row.stride, row.width, sizeof(word) // 2)
    elif index >= 0:
        move_element(target, 0, row.source + index * row.stride, row.width)
    return index >= 0
