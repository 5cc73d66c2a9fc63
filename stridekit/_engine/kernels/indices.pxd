# Kernels that check indices, and that add up the offsets of several lookups.

from stridekit._engine.kernels.table cimport prefetch_run, row_at
from stridekit._engine.kernels.words cimport i32, i64, line, u8
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.loops cimport SOURCE, TARGET
from stridekit._engine.plan.machine cimport LINE
from stridekit._engine.plan.plans cimport CLIP, WRAP, Stage, IndexTerm


ctypedef fused index_type:
    u8
    i32
    i64


cdef inline bint index_rows(
    const Stage* stage, const Py_ssize_t* tables, const address* at, bint resolves
) noexcept nogil:
    """Returns whether any is bad."""
    cdef Py_ssize_t count = stage.inner.extent
    cdef bint is_bad = False
    for start in range(stage.start_count):
        target, source = row_at(stage, tables, at, TARGET, start), row_at(stage, tables, at, SOURCE, start)
        for _ in range(stage.outer.extent):
            if stage.indices.term.width == 8:
                is_bad |= index_row(line(<i64*>target, count), line(<i64*>source, count), stage, resolves)
            elif stage.indices.term.width == 4:
                is_bad |= index_row(line(<i64*>target, count), line(<i32*>source, count), stage, resolves)
            else:
                is_bad |= index_row(line(<i64*>target, count), line(<u8*>source, count), stage, resolves)
            target, source = target + stage.outer.step[TARGET], source + stage.outer.step[SOURCE]
    return is_bad


cdef inline bint index_row(i64[::1] offsets, index_type[::1] values, const Stage* stage, bint resolves) noexcept nogil:
    cdef IndexTerm term = stage.indices.term
    cdef i64 index, outside = 0, last = term.extent - 1, wrap = term.extent if term.mode == WRAP else 0
    cdef i64 base = stage.indices.base
    if not resolves:
        return is_any_outside(values, -wrap, last, stage.indices.bytes_ahead)
    for i in range(values.shape[0]):
        index = min(max(<i64>values[i], 0), last) if term.mode == CLIP else values[i]
        index += index >> 63 & wrap
        outside |= index | last - index
        offsets[i] = (offsets[i] if base < 0 else base) + index * term.stride
    return outside < 0


cdef inline bint is_any_outside(index_type[::1] values, i64 low, i64 high, Py_ssize_t ahead) noexcept nogil:
    cdef Py_ssize_t batch = 8 * LINE // sizeof(index_type), whole = values.shape[0] // batch
    cdef bint is_bad = False
    for number in range(whole):
        prefetch_run(<address>&values[number * batch] + ahead, 8 * LINE)
        is_bad |= is_any_among(values, number * batch, batch, low, high)
    return is_bad or is_any_among(values, whole * batch, values.shape[0] - whole * batch, low, high)


cdef inline bint is_any_among(
    index_type[::1] values, Py_ssize_t first, Py_ssize_t count, i64 low, i64 high
) noexcept nogil:
    cdef index_type least = values[0], most = values[0]
    cdef i64 signs = 0
    for i in range(count):
        if index_type is i64:  # Few CPUs have a minimum of these.
            signs |= -<i64>(values[first + i] < low) | -<i64>(values[first + i] > high)
        else:
            least, most = min(least, values[first + i]), max(most, values[first + i])
    return signs < 0 or least < low or most > high
