# The kernels of scatters. They copy each element of a row to the place in the target that its index names.
#
# They take the elements in order, so the last one wins where an index repeats. They write only the elements' own bytes.
#
# Threads that cannot divide the indices divide the target into stripes instead. A stripe is a range of the values of an
# index. Each thread reads all the indices, with vectors, and then visits only the elements that fall in its stripes:
#
#     index              0 to 3     4 to 7     8 to 11    12 to 15
#     owner            | thread 0 | thread 1 | thread 0 | thread 1 |
#
#     indices            9   5  14   2   6  11
#     thread 0's bits    1   0   0   1   0   1
#
# A kernel makes an address only from a value that it has just checked. So it stays within the target even if another
# thread changes the indices meanwhile.
#
# The argument `word` is the element width as a constant (1, 2, 4 or 8), or 0 for any other width.

from stridekit._engine.kernels.cells cimport move_cell
from stridekit._engine.kernels.checks cimport require
from stridekit._engine.kernels.prefetches cimport LineCursor, expect, prefetch
from stridekit._engine.kernels.runs cimport stream_run
from stridekit._engine.kernels.table cimport Placing
from stridekit._engine.kernels.vectors cimport VECTOR, load, top_bits, trailing_zeros
from stridekit._engine.kernels.words cimport i32, i64, u8, u32, u64
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.loops cimport INDICES, SOURCE, TARGET, ceil_div
from stridekit._engine.plan.machine cimport LIBRARY_RUN, LINE, SCATTER_BATCH, SCATTER_QUEUE, SCATTER_READ_AHEAD
from stridekit._engine.plan.plans cimport CLIP, mended_index


cdef enum:
    LINE_INDICES = LINE // 8  # A cache line holds this many indices.

cdef struct Move:  # The addresses of one element that is yet to be written.
    address target
    address source


cdef inline bint place_rows(const Placing* placing) noexcept nogil:
    """Scatter all the rows. Stop and return True at an index that is out of range, and otherwise return False."""
    require(placing.stripes.size == placing.stripes.period, "only a scatter by stripes leaves elements out")
    return place_by_width(placing, False)


cdef inline bint place_stripes(const Placing* placing) noexcept nogil:
    """Do as `place_rows` does, but only for the elements in `placing.stripes`. Only this kernel can stream.

    It is a function of its own because the loops of `place_rows` would otherwise run short of registers.
    """
    require(placing.stripes.period & (placing.stripes.period - 1) == 0, "the period of stripes is a power of two")
    return place_by_width(placing, True)


cdef inline bint place_by_width(const Placing* placing, bint in_stripes) noexcept nogil:
    require(placing.width > 0, "the elements of a scatter have bytes")
    require(placing.term.width == 8, "the indices of a scatter are int64")
    require(placing.ahead >= 0, "a scatter reads no index before its row")
    require(placing.term.mode != CLIP, "a scatter clips no index")
    if placing.width == 1:
        return place_rows_of(placing[0], 1, in_stripes)
    if placing.width == 2:
        return place_rows_of(placing[0], 2, in_stripes)
    if placing.width == 4:
        return place_rows_of(placing[0], 4, in_stripes)
    if placing.width == 8:
        return place_rows_of(placing[0], 8, in_stripes)
    return place_rows_of(placing[0], 0, in_stripes)


cdef inline bint place_rows_of(Placing row, Py_ssize_t word, bint in_stripes) noexcept nogil:
    """Scatter the rows, for a constant `word` and a constant `in_stripes`. Return True at an index out of range."""
    for _ in range(row.outer.extent):
        # Both branches do the same. In the first, the compiler knows the row's steps and multiplies by none of them.
        if is_dense(&row, word):
            is_good = place_in_stripes(&row, word) if in_stripes else place_all(&row, word)
        else:
            is_good = place_in_stripes(&row, word) if in_stripes else place_all(&row, word)
        if not is_good:
            return True
        for operand in range(INDICES + 1):
            row.at[operand] += row.outer.step[operand]
    return False


cdef inline bint is_dense(const Placing* row, Py_ssize_t word) noexcept nogil:
    """Return whether a row's values are contiguous words, its indices are contiguous, and only they move the target."""
    return word and row.inner.step[TARGET] == 0 and row.inner.step[SOURCE] == word and row.inner.step[INDICES] == 8


cdef inline Py_ssize_t index_at(const Placing* row, Py_ssize_t i) noexcept nogil:
    return (<i64*>(row.at[INDICES] + i * row.inner.step[INDICES]))[0]


cdef inline address source_at(const Placing* row, Py_ssize_t i) noexcept nogil:
    return row.at[SOURCE] + i * row.inner.step[SOURCE]


cdef inline address target_at(const Placing* row, Py_ssize_t i, Py_ssize_t index) noexcept nogil:
    return row.at[TARGET] + i * row.inner.step[TARGET] + index * row.term.stride


cdef inline bint find_target(address* target, const Placing* row, Py_ssize_t i) noexcept nogil:
    """Set `target` to the address that element `i` goes to. Return False if its index is out of range."""
    cdef Py_ssize_t index = index_at(row, i)
    if expect(<size_t>index >= <size_t>row.term.extent, False):
        index = mended_index(index, &row.term)
        if index < 0:
            return False
    target[0] = target_at(row, i, index)
    return True


cdef inline void prefetch_cell(address target, address source, Py_ssize_t width, Py_ssize_t word) noexcept nogil:
    """Prefetch an element's target. If the element is not a single word, prefetch the start of its source too."""
    cdef Py_ssize_t reach = min(width, <Py_ssize_t>LIBRARY_RUN)
    for number in range(1 if word else ceil_div(reach, LINE)):
        prefetch(<void*>(target + number * LINE), 1, 3)
    if not word:
        prefetch(<void*>(target + reach - 1), 1, 3)
        prefetch(<void*>source, 0, 3)


cdef inline Py_ssize_t place_groups(
    const Placing* row, Py_ssize_t i, Py_ssize_t stride, Py_ssize_t word
) noexcept nogil:
    """Scatter from element `i` on, one cache line of indices at a time.

    The values must be contiguous, and so must the indices. Return the position of the first element that is not yet
    written. The loop stops early at an index that is negative or too large.
    """
    cdef address target = row.at[TARGET]
    cdef address source = source_at(row, i)
    cdef address swept = target + row.lead + i * row.sweep  # The prefetch of a later row has come this far.
    cdef const i64* indices = <i64*>row.at[INDICES] + i
    cdef const i64* end = indices + (row.inner.extent - i) // LINE_INDICES * LINE_INDICES
    cdef Py_ssize_t extent = row.term.extent
    cdef Py_ssize_t sweep = LINE_INDICES * row.sweep
    cdef Py_ssize_t index
    while indices != end:
        prefetch(indices + SCATTER_READ_AHEAD, 0, 3)
        prefetch(<void*>(source + SCATTER_READ_AHEAD * word), 0, 3)
        prefetch(<void*>swept, 1, 3)
        for k in range(LINE_INDICES):
            index = indices[k]
            if expect(<size_t>index >= <size_t>extent, False):
                return indices + k - <i64*>row.at[INDICES]
            move_cell(target + index * stride, source + k * word, word, word)
        indices += LINE_INDICES
        source += LINE_INDICES * word
        swept += sweep
    return indices - <i64*>row.at[INDICES]


cdef inline bint place_all(const Placing* row, Py_ssize_t word) noexcept nogil:
    """Scatter every element of one row. Return False at an index that is out of range."""
    cdef Py_ssize_t i = 0
    cdef address target
    while row.ahead and i + row.ahead < row.inner.extent:
        later = i + row.ahead
        prefetch_cell(target_at(row, later, index_at(row, later)), source_at(row, later), row.width, word)
        if not find_target(&target, row, i):
            return False
        move_cell(target, source_at(row, i), row.width, word)
        i += 1
    if is_dense(row, word):
        stride = row.term.stride
        i = place_groups(row, i, word, word) if stride == word else place_groups(row, i, stride, word)
    while i < row.inner.extent:
        if not find_target(&target, row, i):
            return False
        move_cell(target, source_at(row, i), row.width, word)
        i += 1
    return True


cdef inline bint place_in_stripes(const Placing* row, Py_ssize_t word) noexcept nogil:
    """Scatter the elements of one row that fall in this thread's stripes. Return False at an index out of range.

    Each element is prefetched when it is found. A word is stored at once, since the CPU queues many stores by itself.
    Any other element waits in a queue until `row.ahead` more have been found.
    """
    cdef Move queue[SCATTER_QUEUE]  # Move number n is at `n % SCATTER_QUEUE`.
    cdef size_t delay = 0 if word else min(row.ahead, <Py_ssize_t>SCATTER_QUEUE - 1)
    cdef size_t found = 0
    cdef size_t number
    cdef Py_ssize_t first = 0
    cdef u64 owned
    cdef Move move
    while first < row.inner.extent:
        owned = owned_in_batch(row, first, word)
        while owned:
            i = first + trailing_zeros(owned)
            owned &= owned - 1
            if not find_target(&move.target, row, i):
                return False
            move.source = source_at(row, i)
            if word or (delay and not row.streams):
                prefetch_cell(move.target, move.source, row.width, word)
            if word:
                move_cell(move.target, move.source, word, word)
                continue
            queue[found % SCATTER_QUEUE] = move
            if found >= delay:
                make_move(row, queue[(found - delay) % SCATTER_QUEUE], move.source)
            found += 1
        first += SCATTER_BATCH
    for number in range(found - min(found, delay), found):
        move = queue[number % SCATTER_QUEUE]
        make_move(row, move, move.source)
    return True


cdef inline u64 owned_in_batch(const Placing* row, Py_ssize_t first, Py_ssize_t word) noexcept nogil:
    """Return a bit for each element of the batch that starts at `first`. It is set if the element is this thread's."""
    cdef Py_ssize_t count = min(row.inner.extent - first, <Py_ssize_t>SCATTER_BATCH)
    cdef u64 owned = 0
    if count < SCATTER_BATCH or row.inner.step[INDICES] != 8:
        for k in range(count):
            owned |= <u64>(ownership(row, index_at(row, first + k)) & 1) << k
        return owned

    cdef const i64* indices = <i64*>row.at[INDICES] + first
    cdef u8 flags[SCATTER_BATCH]
    for line in range(SCATTER_BATCH // LINE_INDICES):
        prefetch(indices + SCATTER_READ_AHEAD + line * LINE_INDICES, 0, 3)
    for line in range(SCATTER_BATCH * word // LINE):
        prefetch(<void*>(source_at(row, first + SCATTER_READ_AHEAD) + line * LINE), 0, 3)
    for k in range(SCATTER_BATCH):  # This loop has no branch, so the compiler vectorises it.
        flags[k] = ownership(row, indices[k])
    for k in range(SCATTER_BATCH // VECTOR):
        owned |= <u64>top_bits(load(flags + k * VECTOR)) << (k * VECTOR)
    return owned


cdef inline u8 ownership(const Placing* row, i64 index) noexcept nogil:
    """Return 255 if an index lies in one of this thread's stripes, or else 0. A bad index has an owner too.

    The period of the stripes is a power of two, so the low 32 bits of an index decide its owner.
    """
    cdef u32 place = <u32>index + (<u32>(index >> 63) & <u32>row.term.extent)  # A negative index counts from the end.
    cdef i32 past_start = (place - row.stripes.start) & (row.stripes.period - 1)
    return -(past_start < row.stripes.size)


cdef inline void make_move(const Placing* row, Move move, address later) noexcept nogil:
    """Copy or stream an element that is not a single word. While it streams, the source at `later` is prefetched."""
    if row.streams:
        stream_cell(move.target, move.source, row.width, later)
    else:
        move_cell(move.target, move.source, row.width, 0)


cdef inline void stream_cell(address target, address source, Py_ssize_t width, address later) noexcept nogil:
    """Write one element with non-temporal stores, and meanwhile prefetch the element whose source is at `later`."""
    cdef LineCursor cursor = LineCursor(0, NULL, 0, later + LINE, later + LINE + width, width // LINE, 1)
    prefetch(<void*>later, 0, 3)
    prefetch(<void*>(later + width - 1), 0, 3)
    stream_run(target, source, width, &cursor)
