# The kernel of scatters. It copies each element of a row to the place in the target that its index names.
#
# It takes the elements in order, so the last one wins where an index repeats. It writes only the elements' own bytes.
#
# Threads that cannot divide the indices divide the target into stripes instead. Each thread then reads all the indices,
# and moves only the elements that fall in its stripes:
#
#     the target     | thread 0 | thread 1 | thread 0 | thread 1 | ...
#
# The kernel reads an index once and uses the value that it has checked. So it stays within the target even if another
# thread changes the indices meanwhile.
#
# The argument `word` is the element width as a constant (1, 2, 4 or 8), or 0 for any other width.

from stridekit._engine.kernels.cells cimport move_cell
from stridekit._engine.kernels.checks cimport require
from stridekit._engine.kernels.prefetches cimport LineCursor, expect, prefetch
from stridekit._engine.kernels.runs cimport stream_run
from stridekit._engine.kernels.table cimport STRIPES, Placing
from stridekit._engine.kernels.words cimport i64
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.loops cimport INDICES, SOURCE, TARGET, ceil_div
from stridekit._engine.plan.machine cimport LIBRARY_RUN, LINE, SCATTER_BATCH, SCATTER_READ_AHEAD
from stridekit._engine.plan.plans cimport mended_index


cdef enum:
    LINE_INDICES = LINE // 8  # A cache line holds this many indices.


cdef inline bint place_rows(const Placing* placing) noexcept nogil:
    """Scatter all the rows. Stop and return True at an index that is out of range, and otherwise return False."""
    require(placing.width > 0, "the elements of a scatter have bytes")
    require(placing.term.width == 8, "the indices of a scatter are int64")
    require(placing.ahead >= 0, "a scatter reads no index before its row")
    require(0 <= placing.stripe_bits < 64, "the size of a stripe fits an address")
    if placing.width == 1:
        return place_rows_of(placing[0], 1)
    if placing.width == 2:
        return place_rows_of(placing[0], 2)
    if placing.width == 4:
        return place_rows_of(placing[0], 4)
    if placing.width == 8:
        return place_rows_of(placing[0], 8)
    return place_rows_of(placing[0], 0)


cdef inline bint place_rows_of(Placing row, Py_ssize_t word) noexcept nogil:
    """Do the work of `place_rows` for a constant `word`."""
    for _ in range(row.outer.extent):
        if ~row.stripes or (not word and row.streams):  # Some stripes belong to other threads, or stores are streamed.
            is_good = place_in_stripes(&row, word)
        else:
            is_good = place_all(&row, word)
        if not is_good:
            return True
        for operand in range(INDICES + 1):
            row.at[operand] += row.outer.step[operand]
    return False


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


cdef inline bint is_in_stripes(const Placing* row, address target) noexcept nogil:
    """Return whether an address lies in one of the stripes that this thread may write to."""
    return (row.stripes >> ((target >> row.stripe_bits) & (STRIPES - 1))) & 1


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
    if word and row.inner.step[TARGET] == 0 and row.inner.step[SOURCE] == word and row.inner.step[INDICES] == 8:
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

    For each batch of indices, it first lists the elements that are this thread's, and then moves them.
    """
    cdef address targets[2 * SCATTER_BATCH]
    cdef address sources[2 * SCATTER_BATCH]
    cdef Py_ssize_t i = 0
    cdef Py_ssize_t listed = 0
    cdef Py_ssize_t due
    cdef Py_ssize_t ahead = min(row.ahead, <Py_ssize_t>SCATTER_BATCH)
    cdef address target
    while i < row.inner.extent:
        end = min(i + SCATTER_BATCH, row.inner.extent)
        while i < end:
            if not find_target(&target, row, i):
                return False
            if word:
                prefetch(<void*>(row.at[INDICES] + (i + 2 * SCATTER_BATCH) * row.inner.step[INDICES]), 0, 3)
                prefetch(<void*>source_at(row, i + 2 * SCATTER_BATCH), 0, 3)
            targets[listed] = target
            sources[listed] = source_at(row, i)
            listed += is_in_stripes(row, target)  # A branch here would be mispredicted too often.
            i += 1

        # The last `ahead` elements wait for the next batch, so that their prefetches have time to arrive.
        due = max(listed - ahead, 0)
        place_listed(row, targets, sources, due, ahead, word)
        listed -= due
        for k in range(listed):
            targets[k] = targets[due + k]
            sources[k] = sources[due + k]
    place_listed(row, targets, sources, listed, 0, word)
    return True


cdef inline void place_listed(
    const Placing* row, const address* targets, const address* sources, Py_ssize_t count, Py_ssize_t ahead,
    Py_ssize_t word,
) noexcept nogil:
    """Move or stream the first `count` listed elements. With each, prefetch the one `ahead` places later."""
    require(count + ahead <= 2 * SCATTER_BATCH, "a scatter stays within its list of elements")
    for k in range(count):
        if not word and row.streams:
            stream_cell(targets[k], sources[k], row.width, sources[k + ahead])
        else:
            if ahead:
                prefetch_cell(targets[k + ahead], sources[k + ahead], row.width, word)
            move_cell(targets[k], sources[k], row.width, word)


cdef inline void stream_cell(address target, address source, Py_ssize_t width, address later) noexcept nogil:
    """Write one element with non-temporal stores, and meanwhile prefetch the element whose source is at `later`."""
    cdef LineCursor cursor = LineCursor(0, NULL, 0, later + LINE, later + LINE + width, width // LINE, 1)
    prefetch(<void*>later, 0, 3)
    prefetch(<void*>(later + width - 1), 0, 3)
    stream_run(target, source, width, &cursor)
