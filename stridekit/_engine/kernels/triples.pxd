# The kernel that transposes elements of three bytes. They are widened to four as they are loaded, and narrowed again.

from libc.string cimport memcpy

from stridekit._engine.kernels.table cimport row_at
from stridekit._engine.kernels.vectors cimport VECTOR, load_in_each_lane, load_lanes, shuffle_lanes, store_lane, vector, zip_rounds
from stridekit._engine.kernels.words cimport i64, line, u8
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.loops cimport SOURCE, TARGET
from stridekit._engine.plan.machine cimport LANE
from stridekit._engine.plan.plans cimport Stage


cdef inline bint triple_rows(const Stage* stage, const Py_ssize_t* tables, const address* at) noexcept nogil:
    cdef const i64[::1] sources = line(<i64*>&tables[stage.transpose.source_rows], stage.transpose.across)
    cdef const i64[::1] targets = line(<i64*>&tables[stage.transpose.target_rows], stage.transpose.down)
    cdef Py_ssize_t top, down = targets.shape[0]
    for start in range(stage.start_count):
        target, source = row_at(stage, tables, at, TARGET, start), row_at(stage, tables, at, SOURCE, start)
        for _ in range(stage.outer.extent):
            top = 0
            while top < down:
                top = min(top, down - 4)
                # A load has four bytes to spare. They lie behind the elements, unless the row ends there.
                make_four_rows(target, &targets[top], source + 3 * top, sources, 4 if top + 6 > down else 0)
                top += 4
            target, source = target + stage.outer.step[TARGET], source + stage.outer.step[SOURCE]
    return False


cdef inline void make_four_rows(
    address target, const i64* targets, address source, const i64[::1] sources, Py_ssize_t lead
) noexcept nogil:
    cdef Py_ssize_t wide = VECTOR // 4, left = 0, last = sources.shape[0] - wide
    cdef vector widening = widening_picks(4) if lead else widening_picks(0)
    cdef address rows[4]
    for k in range(4):
        rows[k] = target + targets[k]
    while left + 2 <= last:
        transpose_triples(rows, left, source - lead, &sources[left], widening, True)
        left += wide
    while left < sources.shape[0]:
        left = min(left, last)
        transpose_triples(rows, left, source - lead, &sources[left], widening, False)
        left += wide


cdef inline void transpose_triples(
    const address* rows, Py_ssize_t left, address source, const i64* sources, vector widening, bint spills
) noexcept nogil:
    """A square in each lane. A store has four bytes too many, so at the end of a row it goes by way of a buffer."""
    cdef vector now[4]
    cdef u8 buffer[LANE]
    for k in range(4):
        now[k] = load_lanes(<void*>(source + sources[k]), <void*>(source + sources[VECTOR // 4 - 4 + k]))
        now[k] = shuffle_lanes(now[k], widening)
    zip_rounds(now, 4, 4, 4)
    for k in range(4):
        triples, into = shuffle_lanes(now[k], narrowing_picks()), <u8*>rows[k] + 3 * left
        for lane in range(VECTOR // LANE):
            if spills or lane < VECTOR // LANE - 1:
                store_lane(into + 12 * lane, triples, lane)
            else:
                store_lane(buffer, triples, lane)
                memcpy(into + 12 * lane, buffer, 12)


cdef inline vector widening_picks(Py_ssize_t lead) noexcept nogil:
    cdef u8 picks[LANE]
    for byte in range(LANE):
        picks[byte] = lead + byte // 4 * 3 + min(byte % 4, 2)
    return load_in_each_lane(picks)


cdef inline vector narrowing_picks() noexcept nogil:
    cdef u8 picks[LANE]
    for byte in range(LANE):
        picks[byte] = (byte // 3 * 4 + byte % 3) % LANE
    return load_in_each_lane(picks)
