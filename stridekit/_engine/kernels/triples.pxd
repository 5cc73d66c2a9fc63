# The kernel that transposes elements of three bytes, such as RGB pixels.
#
# A shuffle widens four elements to four bytes each, zips transpose squares of four by four as in `transposes.pxd`, and
# another shuffle narrows the elements again:
#
#     loaded     aaabbbcccddd....   -->   widened    aaa.bbb.ccc.ddd.   -->   zips   -->   stored    aaaeeeiiimmm....
#
# Each load and store of a lane has four bytes more than its elements, yet the kernel stays within its rows. At the end
# of a source row the load starts four bytes early, and at the end of a target row the store goes through a buffer.

from libc.string cimport memcpy

from stridekit._engine.kernels.checks cimport require
from stridekit._engine.kernels.prefetches cimport Prefetcher, note_progress
from stridekit._engine.kernels.table cimport row_at
from stridekit._engine.kernels.vectors cimport (
    VECTOR, load_in_each_lane, load_lanes, shuffle_lanes, store_lane, vector, zip_rounds,
)
from stridekit._engine.kernels.words cimport i64, line, u8
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.loops cimport SOURCE, TARGET
from stridekit._engine.plan.machine cimport LANE
from stridekit._engine.plan.plans cimport Stage


cdef enum:
    SQUARE_BYTES = 12  # A row of a square has four elements of three bytes.
    SPARE_BYTES = LANE - SQUARE_BYTES  # A lane has this many bytes more than a row of a square.
    LANE_REACH = 6  # A lane touches this many elements: five whole ones, and one byte of the sixth.


cdef inline bint triple_rows(
    const Stage* stage, const Py_ssize_t* tables, const address* at, Prefetcher* prefetcher
) noexcept nogil:
    """Run a TRANSPOSE_TRIPLES stage. Return False, as it reads no index."""
    require(stage.width == 3, "triples have three bytes")
    require(stage.transpose.across >= VECTOR // 4, "a transpose of triples has a source row for each load")
    require(stage.transpose.down >= LANE_REACH, "a source row of triples holds a whole lane")
    cdef const i64[::1] sources = line(<i64*>&tables[stage.transpose.source_rows], stage.transpose.across)
    cdef const i64[::1] targets = line(<i64*>&tables[stage.transpose.target_rows], stage.transpose.down)
    cdef Py_ssize_t down = targets.shape[0]
    cdef Py_ssize_t top, lead
    for start in range(stage.start_count):
        target = row_at(stage, tables, at, TARGET, start)
        source = row_at(stage, tables, at, SOURCE, start)
        for _ in range(stage.outer.extent):
            top = 0
            while top < down:
                top = min(top, down - 4)
                lead = SPARE_BYTES if top + LANE_REACH > down else 0
                make_four_rows(target, &targets[top], source + 3 * top, sources, lead)
                note_progress(prefetcher, SQUARE_BYTES * sources.shape[0])
                top += 4
            target += stage.outer.step[TARGET]
            source += stage.outer.step[SOURCE]
    return False


cdef inline void make_four_rows(
    address target, const i64* targets, address source, const i64[::1] sources, Py_ssize_t lead
) noexcept nogil:
    """Fill four rows of the target from left to right. Each load starts `lead` bytes before its elements."""
    cdef Py_ssize_t wide = VECTOR // 4
    cdef Py_ssize_t left = 0
    cdef Py_ssize_t last = sources.shape[0] - wide
    cdef vector widening = widening_picks(SPARE_BYTES) if lead else widening_picks(0)
    cdef address rows[4]
    for k in range(4):
        rows[k] = target + targets[k]
    while left + 2 <= last:  # Two more elements of the row follow, on which the spare bytes of a store can fall.
        transpose_triples(rows, left, source - lead, &sources[left], widening, True)
        left += wide
    while left < sources.shape[0]:
        left = min(left, last)
        transpose_triples(rows, left, source - lead, &sources[left], widening, False)
        left += wide


cdef inline void transpose_triples(
    const address* rows, Py_ssize_t left, address source, const i64* sources, vector widening, bint may_spill
) noexcept nogil:
    """Transpose one square in each lane, and store the squares to the four `rows` from the element `left` on.

    Unless the stores `may_spill` their spare bytes onto the elements that follow, the last goes through a buffer.
    """
    cdef vector vectors[4]
    cdef u8 buffer[LANE]
    for k in range(4):
        vectors[k] = load_lanes(<void*>(source + sources[k]), <void*>(source + sources[VECTOR // 4 - 4 + k]))
        vectors[k] = shuffle_lanes(vectors[k], widening)
    zip_rounds(vectors, 4, 4, 4)
    for k in range(4):
        triples = shuffle_lanes(vectors[k], narrowing_picks())
        into = <u8*>rows[k] + 3 * left
        for lane in range(VECTOR // LANE):
            if may_spill or lane < VECTOR // LANE - 1:
                store_lane(into + SQUARE_BYTES * lane, triples, lane)
            else:
                store_lane(buffer, triples, lane)
                memcpy(into + SQUARE_BYTES * lane, buffer, SQUARE_BYTES)


cdef inline vector widening_picks(Py_ssize_t lead) noexcept nogil:
    """Return the picks that skip `lead` bytes, and then widen four elements from three bytes to four."""
    cdef u8 picks[LANE]
    for byte in range(LANE):
        picks[byte] = lead + byte // 4 * 3 + min(byte % 4, 2)
    return load_in_each_lane(picks)


cdef inline vector narrowing_picks() noexcept nogil:
    """Return the picks that narrow four elements from four bytes to three."""
    cdef u8 picks[LANE]
    for byte in range(LANE):
        picks[byte] = (byte // 3 * 4 + byte % 3) % LANE
    return load_in_each_lane(picks)
