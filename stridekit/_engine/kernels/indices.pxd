# The kernels that read rows of indices: CHECK_INDICES and RESOLVE.
#
# CHECK_INDICES only reports whether any index is out of range. RESOLVE also turns each index into an offset in bytes.
# RESOLVE runs once for each index array of a gather or a scatter, and sums their offsets:
#
#     first array       offsets[i]  = base + index[i] * stride
#     later arrays      offsets[i] +=        index[i] * stride
#
# The loops have no branch on an index, so that the compiler vectorises them. Both kernels stay within their rows.

from stridekit._engine.kernels.checks cimport require
from stridekit._engine.kernels.prefetches cimport prefetch_run
from stridekit._engine.kernels.table cimport row_at
from stridekit._engine.kernels.words cimport i32, i64, line, u8
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.loops cimport SOURCE, TARGET
from stridekit._engine.plan.machine cimport INDEX_BATCH_BYTES
from stridekit._engine.plan.plans cimport CLIP, WRAP, IndexTerm, Stage


ctypedef fused index_type:
    u8
    i32
    i64


cdef inline bint index_rows(
    const Stage* stage, const Py_ssize_t* tables, const address* at, bint resolves
) noexcept nogil:
    """Resolve or only check the indices of a tile. Return whether any of them is out of range."""
    require(stage.indices.term.width in (1, 4, 8), "indices are uint8, int32 or int64")
    require(stage.inner.extent > 0, "a row of indices is not empty")
    cdef Py_ssize_t count = stage.inner.extent
    cdef bint is_bad = False
    for start in range(stage.start_count):
        target = row_at(stage, tables, at, TARGET, start)
        source = row_at(stage, tables, at, SOURCE, start)
        for _ in range(stage.outer.extent):
            if stage.indices.term.width == 8:
                is_bad |= index_row(line(<i64*>target, count), line(<i64*>source, count), stage, resolves)
            elif stage.indices.term.width == 4:
                is_bad |= index_row(line(<i64*>target, count), line(<i32*>source, count), stage, resolves)
            else:
                is_bad |= index_row(line(<i64*>target, count), line(<u8*>source, count), stage, resolves)
            target += stage.outer.step[TARGET]
            source += stage.outer.step[SOURCE]
    return is_bad


cdef inline bint index_row(i64[::1] offsets, index_type[::1] values, const Stage* stage, bint resolves) noexcept nogil:
    """Resolve or only check one row of indices. Return whether any of them is out of range."""
    cdef IndexTerm term = stage.indices.term
    cdef i64 index
    cdef i64 outside = 0  # Its sign bit is set once an index is below 0 or above `last`.
    cdef i64 last = term.extent - 1
    cdef i64 wrap = term.extent if term.mode == WRAP else 0
    cdef i64 base = stage.indices.base
    if not resolves:
        return is_any_outside(values, -wrap, last, stage.indices.bytes_ahead)
    for i in range(values.shape[0]):
        index = min(max(<i64>values[i], 0), last) if term.mode == CLIP else values[i]
        index += (index >> 63) & wrap  # This adds `wrap` to a negative index, without a branch.
        outside |= index | (last - index)
        offsets[i] = (offsets[i] if base < 0 else base) + index * term.stride
    return outside < 0


cdef inline bint is_any_outside(index_type[::1] values, i64 low, i64 high, Py_ssize_t ahead) noexcept nogil:
    """Return whether any value is below `low` or above `high`. Prefetch at a distance of `ahead` bytes."""
    cdef Py_ssize_t batch = INDEX_BATCH_BYTES // sizeof(index_type)
    cdef Py_ssize_t batches = values.shape[0] // batch
    cdef bint is_bad = False
    for number in range(batches):
        prefetch_run(<address>&values[number * batch] + ahead, INDEX_BATCH_BYTES)
        is_bad |= is_any_outside_in_batch(values, number * batch, batch, low, high)
    return is_bad or is_any_outside_in_batch(values, batches * batch, values.shape[0] - batches * batch, low, high)


cdef inline bint is_any_outside_in_batch(
    index_type[::1] values, Py_ssize_t first, Py_ssize_t count, i64 low, i64 high
) noexcept nogil:
    """Return whether any of `count` values from `first` on is below `low` or above `high`."""
    cdef index_type least = values[0]
    cdef index_type most = values[0]
    cdef i64 signs = 0
    for i in range(count):
        if index_type is i64:  # Few CPUs have a vector minimum of int64, so each value is compared.
            signs |= -<i64>(values[first + i] < low) | -<i64>(values[first + i] > high)
        else:
            least = min(least, values[first + i])
            most = max(most, values[first + i])
    return signs < 0 or least < low or most > high
