# The kernels that move one element at a time, of any width. They differ in how they find an element in the source:
#
#     MOVE, MOVE_TURNED     source + i * step
#     MOVE_LISTED           source + offsets[i]
#     PICK                  source + i * step + indices[i] * stride
#
# A "word" is 1 to 32 bytes that one load and one store move. An element is moved in one of four ways, which the planner
# records in `stage.move`:
#
#     the element      [a a a a]      [a a a a a a]      [a a a]        more than a cache line
#     its words        [-------]      [-------]          [-------]      a loop of vectors
#                                         [-------]
#                      one word       two that overlap   one that spills
#
# A word that spills reads and writes a few bytes after its element. It writes them on the next element, or on a gap
# that a later stage fills. The last element of a row, and the element that lies furthest on in the source, are moved as
# two smaller words instead. So these kernels never pass the ends of a row, and need no `overread` or `spill`.
#
# The functions below share three constant arguments. `kind` is a null pointer whose type is that of a word. `words` is
# the number of words in an element, or 0 for a loop of vectors. `finding` says how the source's elements are found.

from stridekit._engine.kernels.byte_tables cimport look_up_bytes
from stridekit._engine.kernels.checks cimport CHECKED, require
from stridekit._engine.kernels.prefetches cimport Prefetcher, expect, note_progress, prefetch, prefetch_run
from stridekit._engine.kernels.runs cimport move_ends, move_vectors
from stridekit._engine.kernels.table cimport row_at
from stridekit._engine.kernels.words cimport i32, i64, line, point_view, u128, u16, u256, u32, u64, u8, word
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.loops cimport INDICES, SOURCE, TARGET, TileLoop, magnitude
from stridekit._engine.plan.machine cimport DENSE_PICKS, LINE, PREFETCHED_PICK_BYTES, SINGLY_PICKED_GROUPS
from stridekit._engine.plan.plans cimport WRAP, Stage, mended_index


cdef enum Finding:  # How a kernel finds the elements of the source. The last three name the dtype of a PICK's indices.
    SPACED, IN_LIST, BY_UINT8, BY_INT32, BY_INT64

# This struct holds what is left of one row. The loops advance its addresses, because indexing takes more registers.
cdef struct ElementRow:
    address target  # The next element goes to this address.
    address source  # The next element comes from this address, plus its listed offset or its index times `stride`.
    address offsets  # The next element's listed offset or index lies at this address.
    Py_ssize_t count  # This many elements are left.
    Py_ssize_t target_step  # `target` moves by this many bytes with each element.
    Py_ssize_t source_step  # `source` moves by this many bytes with each element.
    Py_ssize_t width  # An element has this many bytes.
    Py_ssize_t stride  # The entries of the table that indices pick from lie this many bytes apart.
    # Indices below `extent` take the fast path. It is the table's length, less 1 if words spill, because a spilling
    # load of the last entry would read past the table.
    Py_ssize_t extent


cdef inline bint move_rows(
    const Stage* stage, const Py_ssize_t* tables, const address* at, Prefetcher* prefetcher, Finding finding
) noexcept nogil:
    """Run a stage with the loops that are compiled for its size of word. Return whether an index is out of range."""
    if CHECKED:
        check_moves(stage, tables, finding)
    if stage.move.word == 0:
        return choose_row_loop(<u256*>NULL, 0, stage, tables, at, prefetcher, finding)
    if stage.move.word == 1:
        return choose_row_loop(<u8*>NULL, 1, stage, tables, at, prefetcher, finding)
    if stage.move.word == 2:
        return choose_word_count(<u16*>NULL, stage, tables, at, prefetcher, finding)
    if stage.move.word == 4:
        return choose_word_count(<u32*>NULL, stage, tables, at, prefetcher, finding)
    if stage.move.word == 8:
        return choose_word_count(<u64*>NULL, stage, tables, at, prefetcher, finding)
    if stage.move.word == 16:
        return choose_word_count(<u128*>NULL, stage, tables, at, prefetcher, finding)
    return choose_word_count(<u256*>NULL, stage, tables, at, prefetcher, finding)


cdef inline void check_moves(const Stage* stage, const Py_ssize_t* tables, Finding finding) noexcept nogil:
    """Require that the stage's words cover an element, and that a word that spills stays within its row or table."""
    cdef Py_ssize_t width = stage.width
    cdef Py_ssize_t size = stage.move.word
    cdef Py_ssize_t count = stage.inner.extent
    cdef Py_ssize_t target_step = stage.inner.step[TARGET]
    cdef Py_ssize_t excess = size - width  # A word that spills passes its element by this many bytes.
    cdef const Py_ssize_t* offsets
    require(size in (0, 1, 2, 4, 8, 16, 32), "a word has a power of two of bytes, up to 32")
    if size == 0:
        require(width > LINE, "an element that is moved as vectors has more than a line")
    elif stage.move.words == 1:
        require(size // 2 < width <= size, "one word covers an element, and half of it fits within the element")
    else:
        require(1 < size < width <= 2 * size, "two words cover an element and stay within it")
    if finding > IN_LIST:
        require(stage.indices.term.width == index_width(finding), "a pick has indices of uint8, int32 or int64")
        # The kernel takes the width as the target's step. A stage that has no plan may leave that step at 0.
        require(count <= 1 or target_step == width or target_step == 0, "the picks of a row adjoin in the target")

    if excess <= 0:
        return
    require(count > 0, "a row of words that spill has a last element")
    if finding > IN_LIST:
        require(excess <= stage.indices.term.stride, "a word that spills reads no further than the next entry")
        return
    require(target_step == width or size <= magnitude(target_step), "a word spills onto the next element or a gap")
    if finding == SPACED:
        require(excess <= magnitude(stage.inner.step[SOURCE]), "a word that spills reads only within its row")
    else:
        offsets = &tables[stage.move.source_offsets]
        for i in range(count - 1):
            require(offsets[i] + excess <= offsets[count - 1], "a listed word that spills reads only within its row")


cdef inline bint choose_word_count(
    word* kind, const Stage* stage, const Py_ssize_t* tables, const address* at, Prefetcher* prefetcher, Finding finding
) noexcept nogil:
    """Make the number of words in an element a constant."""
    if stage.move.words == 1:
        return choose_row_loop(kind, 1, stage, tables, at, prefetcher, finding)
    return choose_row_loop(kind, 2, stage, tables, at, prefetcher, finding)


cdef inline bint choose_row_loop(
    word* kind, Py_ssize_t words, const Stage* stage, const Py_ssize_t* tables, const address* at,
    Prefetcher* prefetcher, Finding finding,
) noexcept nogil:
    """Describe a row, and choose how far its loop is unrolled.

    Some branches assign a field the value that they have just tested it for. The compiler then knows it as a constant.
    """
    cdef Py_ssize_t width = sizeof(word) if words == 1 and sizeof(word) <= 2 else stage.width
    cdef ElementRow row = ElementRow(
        target=0, source=0, offsets=0, count=stage.inner.extent, target_step=stage.inner.step[TARGET],
        source_step=stage.inner.step[SOURCE], width=width, stride=0, extent=0,
    )
    if finding <= IN_LIST:
        if finding == IN_LIST:
            row.source_step = 0
        return run_rows(kind, words, row, finding, stage, tables, at, prefetcher, 1)
    row.target_step = width
    row.stride = stage.indices.term.stride
    row.extent = stage.indices.term.extent - is_spilling(kind, words, row)  # A spill would read past the table.
    if finding == BY_INT64 and words == 1 and sizeof(word) <= 8 and row.source_step == width == sizeof(word):
        row.target_step = row.source_step = row.width = sizeof(word)
        return run_rows(kind, words, row, finding, stage, tables, at, prefetcher, DENSE_PICKS)
    if words != 1 or row.source_step:
        return run_rows(kind, words, row, finding, stage, tables, at, prefetcher, 4 if words else 1)
    row.source_step = 0
    if sizeof(word) <= 8 and row.stride == width == sizeof(word):
        row.target_step = row.stride = row.width = sizeof(word)
        return run_rows(kind, words, row, finding, stage, tables, at, prefetcher, DENSE_PICKS)
    return run_rows(kind, words, row, finding, stage, tables, at, prefetcher, 4)


cdef inline bint run_rows(
    word* kind, Py_ssize_t words, ElementRow row, Finding finding, const Stage* stage, const Py_ssize_t* tables,
    const address* at, Prefetcher* prefetcher, Py_ssize_t unrolled,
) noexcept nogil:
    """Move or pick every row of a tile. Stop and return True at an index that is out of range."""
    cdef bint picks = finding > IN_LIST
    cdef TileLoop outer = stage.outer
    cdef Py_ssize_t row_bytes = row.count * row.width
    for start in range(stage.start_count):
        row.target = row_at(stage, tables, at, TARGET, start)
        row.source = row_at(stage, tables, at, SOURCE, start)
        if picks:
            row.offsets = row_at(stage, tables, at, INDICES, start)
        elif finding == IN_LIST:
            row.offsets = <address>&tables[stage.move.source_offsets]
        for _ in range(outer.extent):
            if not picks:
                move_row(kind, words, row, finding)
                note_progress(prefetcher, row_bytes)
            elif not pick_row(kind, words, row, finding, stage, at[3], unrolled):
                return True
            row.target += outer.step[TARGET]
            row.source += outer.step[SOURCE]
            if picks:
                row.offsets += outer.step[INDICES]
    return False


cdef inline word[:, :] elements_of(word* kind, Py_ssize_t words, ElementRow row) noexcept nogil:
    """Return a view of the row's target, in which `view[i, j]` is word j of element i."""
    cdef word[:, :] view = None
    point_view(view, row.target, row.count, words, row.target_step, row.width - sizeof(word))
    return view


cdef inline void move_element(word[:, :] target, Py_ssize_t i, address source, Py_ssize_t width) noexcept nogil:
    """Copy the element at `source` to element `i` of a view that `elements_of` has made."""
    if target.shape[1] == 0:
        move_vectors(line(<u8*>target._data + i * target.strides[0], width), line(<u8*>source, width))
    for j in range(target.shape[1]):
        target[i, j] = (<word*>(source + j * target.strides[1]))[0]


cdef inline Py_ssize_t entry(ElementRow row, Py_ssize_t i, Finding finding) noexcept nogil:
    """Return the listed offset or the index of element `i` of the row."""
    if finding == BY_UINT8:
        return line(<u8*>row.offsets, row.count)[i]
    if finding == BY_INT32:
        return line(<i32*>row.offsets, row.count)[i]
    return line(<i64*>row.offsets, row.count)[i]


cdef inline address source_of(ElementRow row, Finding finding) noexcept nogil:
    """Return the address of the next element of a row that is evenly spaced or listed."""
    return row.source + (entry(row, 0, finding) if finding == IN_LIST else 0)


cdef inline bint is_spilling(word* kind, Py_ssize_t words, ElementRow row) noexcept nogil:
    """Return whether an element is moved as one word that is wider than the element."""
    return words == 1 and sizeof(word) > 2 and <Py_ssize_t>sizeof(word) > row.width


cdef inline void move_row(word* kind, Py_ssize_t words, ElementRow row, Finding finding) noexcept nogil:
    """Move one row whose elements are evenly spaced or listed."""
    cdef bint spills = is_spilling(kind, words, row)  # As a number, it counts the last element, which is set aside.
    if spills and row.source_step < 0 and finding == SPACED:  # The first element lies furthest on in the source.
        move_ends(row.target, row.source, row.width, sizeof(word) // 2)
        advance(&row, 1, finding)
    while words and row.count >= 4 + spills:
        for _ in range(4):
            move_next(kind, words, &row, finding)
    while row.count > spills:
        move_next(kind, words, &row, finding)
    if spills and row.count:
        move_ends(row.target, source_of(row, finding), row.width, sizeof(word) // 2)


cdef inline void move_next(word* kind, Py_ssize_t words, ElementRow* row, Finding finding) noexcept nogil:
    """Move the row's next element, and advance the row past it."""
    cdef word[:, :] target = elements_of(kind, words, row[0])
    move_element(target, 0, source_of(row[0], finding), row.width)
    advance(row, 1, finding)


cdef inline bint pick_row(
    word* kind, Py_ssize_t words, ElementRow row, Finding finding, const Stage* stage, Py_ssize_t beyond,
    Py_ssize_t unrolled,
) noexcept nogil:
    """Pick one row, `unrolled` elements at a time. Return False at an index that is out of range.

    Each pick uses the very value that it has checked, so it stays in the table even if another thread changes the
    indices. To prefetch, the kernel may read `beyond` indices after the row. If `beyond` is -1, it prefetches no picks.
    """
    cdef bint spills = is_spilling(kind, words, row)  # As a number, it counts the last element, which is set aside.
    cdef address end = row.offsets + (row.count - spills) * index_width(finding)
    cdef Py_ssize_t group = unrolled * index_width(finding)
    if word is u8 and finding == BY_UINT8 and unrolled == DENSE_PICKS and row.extent > 0xFF:
        done = look_up_bytes(
            line(<u8*>row.target, row.count), line(<u8*>row.source, 0x100), line(<u8*>row.offsets, row.count)
        )
        advance(&row, done, finding)
    while row.offsets < end:
        if expect((stage.pick.ahead | stage.pick.sweep) != 0 and beyond >= 0, False):
            count = min(row.count - spills, row.count + beyond - stage.pick.ahead)
            pick_and_prefetch(kind, words, &row, finding, stage, count, unrolled)
        while row.offsets <= end - group:
            if words:
                prefetch(<void*>(row.offsets + stage.indices.bytes_ahead), 0, 3)
            if expect(not pick_group(kind, words, row, finding, unrolled), False):
                break
            advance(&row, unrolled, finding)
        else:
            if 2 * (end - row.offsets) > group and stage.inner.extent - spills >= unrolled:
                # Most of a group is left. Step back, so that one more group ends where the row does.
                advance(&row, (end - row.offsets) // index_width(finding) - unrolled, finding)
                continue
        # The row is nearly done, or this group has an index outside [0, row.extent). Negative indices seldom come
        # alone, so several groups are picked singly, in a way that wraps them without a branch.
        stop = min(end, row.offsets + SINGLY_PICKED_GROUPS * group)
        wrapping = <Py_ssize_t>(stage.indices.term.extent if stage.indices.term.mode == WRAP else 0)
        while row.offsets < stop:
            if not pick_next(kind, words, &row, finding, stage, wrapping):
                return False
    return not spills or pick_by_any_index(kind, words, row, entry(row, 0, finding), stage)


cdef inline void pick_and_prefetch(
    word* kind, Py_ssize_t words, ElementRow* row, Finding finding, const Stage* stage, Py_ssize_t count,
    Py_ssize_t unrolled,
) noexcept nogil:
    """Pick up to `count` elements in whole groups, and prefetch either later picks or the table of a later row.

    The loop stops before a group that `pick_group` refuses.
    """
    cdef address last = row.offsets + (count - unrolled) * index_width(finding)
    cdef address swept = row.source + stage.pick.next_table + (stage.inner.extent - row.count) * stage.pick.sweep
    cdef Py_ssize_t ahead = stage.pick.ahead
    cdef Py_ssize_t sweep = stage.pick.sweep * unrolled
    while row.offsets <= last:
        if words:
            prefetch(<void*>(row.offsets + stage.indices.bytes_ahead), 0, 3)
        if words and sweep:
            prefetch_run(swept, sweep)
            swept += sweep
        else:
            prefetch_picks(kind, words, row[0], finding, ahead, unrolled)
        if expect(not pick_group(kind, words, row[0], finding, unrolled), False):
            return
        advance(row, unrolled, finding)


cdef inline bint pick_group(
    word* kind, Py_ssize_t words, ElementRow row, Finding finding, Py_ssize_t count
) noexcept nogil:
    """Pick `count` elements without advancing the row. Return False at an index that needs `pick_by_any_index`."""
    cdef word[:, :] target = elements_of(kind, words, row)
    for i in range(count):
        index = entry(row, i, finding)
        if expect(<size_t>index >= <size_t>row.extent, False):
            return False
        move_element(target, i, row.source + i * row.source_step + index * row.stride, row.width)
    return True


cdef inline void prefetch_picks(
    word* kind, Py_ssize_t words, ElementRow row, Finding finding, Py_ssize_t ahead, Py_ssize_t count
) noexcept nogil:
    """Prefetch the sources of `count` picks, starting `ahead` elements further along the row."""
    cdef Py_ssize_t reach = min(row.width, <Py_ssize_t>PREFETCHED_PICK_BYTES)
    for i in range(count):
        later = row.source + (ahead + i) * row.source_step
        later += unchecked_entry(<u8*>row.offsets, ahead + i, finding) * row.stride
        prefetch(<void*>later, 0, 3)
        if words == 0:
            prefetch_run(later + LINE, reach - LINE)
        if words != 1 or sizeof(word) > 8:
            prefetch(<void*>(later + reach - 1), 0, 3)


cdef inline Py_ssize_t index_width(Finding finding) noexcept nogil:
    """Return the bytes of one index or listed offset."""
    return 1 if finding == BY_UINT8 else 4 if finding == BY_INT32 else 8


cdef inline Py_ssize_t unchecked_entry(const u8* indices, Py_ssize_t i, Finding finding) noexcept nogil:
    """Return index `i` without a check of bounds, since it may belong to the next tile."""
    return indices[i] if finding == BY_UINT8 else (<i32*>indices)[i] if finding == BY_INT32 else (<i64*>indices)[i]


cdef inline void advance(ElementRow* row, Py_ssize_t count, Finding finding) noexcept nogil:
    """Move the row's addresses past `count` elements."""
    row.target += count * row.target_step
    row.source += count * row.source_step
    row.offsets += count * index_width(finding)
    row.count -= count


cdef inline bint pick_next(
    word* kind, Py_ssize_t words, ElementRow* row, Finding finding, const Stage* stage, Py_ssize_t wrapping
) noexcept nogil:
    """Pick the row's next element, and advance the row past it. Return False if its index is out of range.

    `wrapping` is added to a negative index.
    """
    cdef Py_ssize_t index = entry(row[0], 0, finding)
    cdef Py_ssize_t wrapped = index + (index >> 63 & wrapping)
    cdef word[:, :] target = elements_of(kind, words, row[0])
    if expect(<size_t>wrapped < <size_t>row.extent, True):
        move_element(target, 0, row.source + wrapped * row.stride, row.width)
    elif not pick_by_any_index(kind, words, row[0], index, stage):
        return False
    advance(row, 1, finding)
    return True


cdef inline bint pick_by_any_index(
    word* kind, Py_ssize_t words, ElementRow row, Py_ssize_t index, const Stage* stage
) noexcept nogil:
    """Pick one element without spilling, after wrapping or clipping its index. Return False if that is out of range."""
    cdef word[:, :] target = elements_of(kind, words, row)
    index = mended_index(index, &stage.indices.term)
    if index >= 0 and words == 1 and sizeof(word) > 2:
        move_ends(row.target, row.source + index * row.stride, row.width, sizeof(word) // 2)
    elif index >= 0:
        move_element(target, 0, row.source + index * row.stride, row.width)
    return index >= 0
