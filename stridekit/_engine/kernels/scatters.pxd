# The kernel that places elements where their indices say, in order.

from stridekit._engine.kernels.cells cimport move_cell
from stridekit._engine.kernels.runs cimport LIBRARY_RUN, stream_run
from stridekit._engine.kernels.table cimport STRIPES, Placing, Prefetcher, prefetch
from stridekit._engine.kernels.words cimport i64
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.loops cimport INDICES, SOURCE, TARGET, ceil_div
from stridekit._engine.plan.machine cimport LINE
from stridekit._engine.plan.plans cimport mended_index


cdef enum:
    BATCH = 256
    GROUP = 8  # The indices in a line.
    READ_AHEAD = 1024  # Elements.

cdef extern from * nogil:
    bint expect "__builtin_expect"(bint value, bint likely)


cdef inline bint place_rows(const Placing* placing) noexcept nogil:
    """Returns whether it met a bad index. What it checks is what it uses, whatever other threads do meanwhile."""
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
    for _ in range(row.outer.extent):
        if ~row.stripes or not word and row.streams:
            is_good = place_own(&row, word)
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
    cdef Py_ssize_t index = index_at(row, i)
    if expect(<size_t>index >= <size_t>row.term.extent, False):
        index = mended_index(index, &row.term)
        if index < 0:
            return False
    target[0] = target_at(row, i, index)
    return True


cdef inline bint is_own(const Placing* row, address target) noexcept nogil:
    return row.stripes >> (target >> row.stripe_bits & STRIPES - 1) & 1


cdef inline void prefetch_cell(address target, address source, Py_ssize_t width, Py_ssize_t word) noexcept nogil:
    cdef Py_ssize_t reach = min(width, <Py_ssize_t>LIBRARY_RUN)
    for number in range(1 if word else ceil_div(reach, LINE)):
        prefetch(<void*>(target + number * LINE), 1, 3)
    if not word:
        prefetch(<void*>(target + reach - 1), 1, 3)
        prefetch(<void*>source, 0, 3)


cdef inline Py_ssize_t place_groups(
    const Placing* row, Py_ssize_t i, Py_ssize_t stride, Py_ssize_t word
) noexcept nogil:
    """For values and indices that lie side by side. Returns where it stopped, which it does at any negative index."""
    cdef address target = row.at[TARGET], source = source_at(row, i), swept = target + row.lead + i * row.sweep
    cdef const i64* indices = <i64*>row.at[INDICES] + i
    cdef const i64* end = indices + (row.inner.extent - i) // GROUP * GROUP
    cdef Py_ssize_t extent = row.term.extent, sweep = GROUP * row.sweep, index
    while indices != end:
        prefetch(indices + READ_AHEAD, 0, 3)
        prefetch(<void*>(source + READ_AHEAD * word), 0, 3)
        prefetch(<void*>swept, 1, 3)
        for k in range(GROUP):
            index = indices[k]
            if expect(<size_t>index >= <size_t>extent, False):
                return indices + k - <i64*>row.at[INDICES]
            move_cell(target + index * stride, source + k * word, word, word)
        indices, source, swept = indices + GROUP, source + GROUP * word, swept + sweep
    return indices - <i64*>row.at[INDICES]


cdef inline bint place_all(const Placing* row, Py_ssize_t word) noexcept nogil:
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


cdef inline bint place_own(const Placing* row, Py_ssize_t word) noexcept nogil:
    """A batch at a time: it lists those in its own stripes, which is too random for a branch, and then moves them."""
    cdef address targets[2 * BATCH]
    cdef address sources[2 * BATCH]
    cdef Py_ssize_t i = 0, listed = 0, due, ahead = min(row.ahead, <Py_ssize_t>BATCH)
    cdef address target
    while i < row.inner.extent:
        end = min(i + BATCH, row.inner.extent)
        while i < end:
            if not find_target(&target, row, i):
                return False
            if word:
                prefetch(<void*>(row.at[INDICES] + (i + 2 * BATCH) * row.inner.step[INDICES]), 0, 3)
                prefetch(<void*>source_at(row, i + 2 * BATCH), 0, 3)
            targets[listed], sources[listed] = target, source_at(row, i)
            listed, i = listed + is_own(row, target), i + 1
        due = max(listed - ahead, 0)
        for k in range(due):
            if not word and row.streams:
                stream_cell(targets[k], sources[k], row.width, sources[k + ahead])
                continue
            if ahead:
                prefetch_cell(targets[k + ahead], sources[k + ahead], row.width, word)
            move_cell(targets[k], sources[k], row.width, word)
        listed -= due
        for k in range(listed):
            targets[k], sources[k] = targets[due + k], sources[due + k]
    for k in range(listed):
        if not word and row.streams:
            stream_cell(targets[k], sources[k], row.width, sources[k])
        else:
            move_cell(targets[k], sources[k], row.width, word)
    return True


cdef inline void stream_cell(address target, address source, Py_ssize_t width, address later) noexcept nogil:
    """A later one's source is prefetched meanwhile."""
    cdef Prefetcher prefetcher = Prefetcher(0, NULL, 0, later + LINE, later + LINE + width, width // LINE, 1)
    prefetch(<void*>later, 0, 3)
    prefetch(<void*>(later + width - 1), 0, 3)
    stream_run(target, source, width, &prefetcher)
