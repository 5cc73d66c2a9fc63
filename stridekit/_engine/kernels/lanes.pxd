# The kernels that interleave two to eight planes into a packed row, and that split such a row into planes.
#
#     planes    r0 r1 r2 r3          INTERLEAVE -->
#               g0 g1 g2 g3                             packed    r0 g0 b0 r1 | g1 b1 r2 g2 | b2 r3 g3 b3
#               b0 b1 b2 b3            <-- SPLIT
#
# Each vector is loaded once and stored once. Rounds of zips (see `vectors.pxd`) handle 2, 4 or 8 planes. With an odd
# number of planes, the elements of one plane all land in different slots (positions within 16 bytes): above, r0 r1 r2
# r3 land in the slots 0 3 2 1. So one shuffle of each plane puts its elements in their slots, and blends then rotate
# each slot among the vectors until its elements are in the right ones. Six planes are zipped in pairs, and then
# interleaved as three.
#
# The last vectors of a row overlap those before them, so neither kernel reads or writes outside its rows.

from stridekit._engine.kernels.checks cimport require
from stridekit._engine.kernels.prefetches cimport Prefetcher, expect, note_progress
from stridekit._engine.kernels.table cimport row_at
from stridekit._engine.kernels.vectors cimport (
    VECTOR, blend, join_lanes, load, load_in_each_lane, load_lanes, shuffle_lanes, store, vector, zip_first,
    zip_rounds, zip_second,
)
from stridekit._engine.kernels.words cimport line, u8
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.loops cimport SOURCE, TARGET
from stridekit._engine.plan.machine cimport LANE
from stridekit._engine.plan.plans cimport MOST_LANES, WIDEST_PIXEL, Stage


cdef struct SlotShuffles:  # The constant vectors that move elements to their slots.
    vector picks[MOST_LANES]  # Each plane has one shuffle, which moves its elements to their slots or back.
    vector turns[3]  # These masks mark the slots that rotate by 1, by 2 and by 4 vectors.


cdef inline bint lane_rows(
    const Stage* stage, const Py_ssize_t* tables, const address* at, Prefetcher* prefetcher, bint splits
) noexcept nogil:
    """Run a SPLIT stage if `splits` is set, and otherwise an INTERLEAVE stage. Return False, as it reads no index."""
    require(stage.width in (1, 2, 4, 8), "planes have elements of 1, 2, 4 or 8 bytes")
    require(2 <= stage.lanes.count <= MOST_LANES, "there are two to MOST_LANES planes")
    require(stage.lanes.count * stage.width <= WIDEST_PIXEL, "a pixel has at most WIDEST_PIXEL bytes")
    require(stage.inner.extent * stage.width >= VECTOR, "a row of a plane holds a whole vector")
    require(stage.inner.step[TARGET if splits else SOURCE] == stage.width, "the elements of a plane adjoin")
    require(stage.inner.step[SOURCE if splits else TARGET] == stage.lanes.count * stage.width, "packed pixels adjoin")
    if stage.width == 1:
        rows_of_width(stage, tables, at, prefetcher, splits, 1)
    elif stage.width == 2:
        rows_of_width(stage, tables, at, prefetcher, splits, 2)
    elif stage.width == 4:
        rows_of_width(stage, tables, at, prefetcher, splits, 4)
    else:
        rows_of_width(stage, tables, at, prefetcher, splits, 8)
    return False


cdef inline void rows_of_width(
    const Stage* stage, const Py_ssize_t* tables, const address* at, Prefetcher* prefetcher, bint splits,
    Py_ssize_t width,
) noexcept nogil:
    """Make the number of planes a constant. No code is compiled for pixels of more than WIDEST_PIXEL bytes."""
    if stage.lanes.count == 2:
        rows_of_lanes(stage, tables, at, prefetcher, splits, width, 2)
    elif stage.lanes.count == 3:
        rows_of_lanes(stage, tables, at, prefetcher, splits, width, 3)
    elif stage.lanes.count == 4 or 5 * width > WIDEST_PIXEL:
        rows_of_lanes(stage, tables, at, prefetcher, splits, width, 4)
    elif stage.lanes.count == 5:
        rows_of_lanes(stage, tables, at, prefetcher, splits, width, 5)
    elif stage.lanes.count == 6:
        rows_of_lanes(stage, tables, at, prefetcher, splits, width, 6)
    elif stage.lanes.count == 7:
        rows_of_lanes(stage, tables, at, prefetcher, splits, width, 7)
    else:
        rows_of_lanes(stage, tables, at, prefetcher, splits, width, 8)


cdef inline void rows_of_lanes(
    const Stage* stage, const Py_ssize_t* tables, const address* at, Prefetcher* prefetcher, bint splits,
    Py_ssize_t width, Py_ssize_t lanes,
) noexcept nogil:
    """Interleave or split every row of a tile. `lanes` is the number of planes."""
    cdef int packed = SOURCE if splits else TARGET
    cdef int planar = TARGET if splits else SOURCE
    cdef Py_ssize_t size = stage.inner.extent * width
    cdef SlotShuffles slots
    find_slots(&slots, splits, width, lanes)
    for start in range(stage.start_count):
        row = row_at(stage, tables, at, packed, start)
        first = row_at(stage, tables, at, planar, start)
        for _ in range(stage.outer.extent):
            offsets = &tables[stage.lanes.plane_offsets]
            lane_row(line(<u8*>row, size * lanes), first, offsets, &slots, splits, width, lanes)
            note_progress(prefetcher, size * lanes)
            row += stage.outer.step[packed]
            first += stage.outer.step[planar]


cdef inline void lane_row(
    u8[::1] pixels, address first, const Py_ssize_t* offsets, const SlotShuffles* slots, bint splits, Py_ssize_t width,
    Py_ssize_t lanes,
) noexcept nogil:
    """Interleave or split one row. The planes lie at the given `offsets` from the address `first`."""
    cdef Py_ssize_t size = pixels.shape[0] // lanes
    cdef Py_ssize_t done = 0
    cdef u8* planes[MOST_LANES]
    for k in range(lanes):
        planes[k] = <u8*>(first + offsets[k])
    while True:
        if splits:
            split_vectors(planes, pixels, done, slots, width, lanes)
        else:
            interleave_vectors(pixels, planes, done, slots, width, lanes)
        done += VECTOR
        if expect(done > size - VECTOR, False):
            if done == size:
                return
            done = size - VECTOR  # The last vectors overlap those before them.


cdef inline void find_slots(SlotShuffles* slots, bint splits, Py_ssize_t width, Py_ssize_t lanes) noexcept nogil:
    """Fill in `slots`. All the other arguments are constants, so the compiler works out the result."""
    cdef u8 bytes[LANE]
    if lanes == 6 and not splits:
        width *= 2
        lanes = 3
    cdef Py_ssize_t count = LANE // width
    if lanes % 2 == 0:  # One shuffle brings the elements of each plane together, within 16 packed bytes.
        for byte in range(LANE):
            bytes[byte] = (byte // width * lanes % count + byte // width * lanes // count) * width + byte % width
        slots.picks[0] = load_in_each_lane(bytes)
        return
    for k in range(lanes):
        for byte in range(LANE):
            slot = (byte // width * lanes + k) % count * width + byte % width
            if splits:
                bytes[byte] = slot
            else:
                bytes[slot] = byte
        slots.picks[k] = load_in_each_lane(bytes)
    for bit in range(3):
        for byte in range(LANE):
            bytes[byte] = 0xFF * (byte // width % lanes >> bit & 1)
        slots.turns[bit] = load_in_each_lane(bytes)


cdef inline void rotate_slots(
    vector* vectors, const SlotShuffles* slots, Py_ssize_t count, Py_ssize_t lanes, Py_ssize_t direction
) noexcept nogil:
    """Rotate slot n among the vectors by n places, in steps of 1, 2 and 4. `direction` is 1, or -1 to undo that.

    There are `count` slots in 16 bytes.
    """
    cdef vector turned[MOST_LANES]
    for bit in range(3):
        if 1 << bit < min(count, lanes):
            for k in range(lanes):
                turned[k] = blend(vectors[k], vectors[(k + lanes + direction * (1 << bit)) % lanes], slots.turns[bit])
            for k in range(lanes):
                vectors[k] = turned[k]


cdef inline void interleave_odd(
    vector* vectors, const SlotShuffles* slots, Py_ssize_t width, Py_ssize_t lanes
) noexcept nogil:
    """Turn one vector from each of an odd number of planes into packed vectors, in place."""
    cdef vector slotted[MOST_LANES]
    for k in range(lanes):
        slotted[k] = shuffle_lanes(vectors[k], slots.picks[k])
    rotate_slots(slotted, slots, LANE // width, lanes, 1)
    for k in range(lanes):
        vectors[k] = slotted[k * (LANE // width) % lanes]


cdef inline void interleave_vectors(
    u8[::1] pixels, u8** planes, Py_ssize_t done, const SlotShuffles* slots, Py_ssize_t width, Py_ssize_t lanes
) noexcept nogil:
    """Interleave one vector of each plane, which starts `done` bytes into that plane."""
    cdef vector vectors[MOST_LANES]
    cdef vector pairs[MOST_LANES]
    for k in range(lanes):
        vectors[k] = load(planes[k] + done)
    if lanes % 2:
        interleave_odd(vectors, slots, width, lanes)
    elif lanes == 6:  # Zips turn six planes into three planes of pairs.
        for k in range(3):
            pairs[k] = zip_first(width, vectors[2 * k], vectors[2 * k + 1])
            pairs[3 + k] = zip_second(width, vectors[2 * k], vectors[2 * k + 1])
        for k in range(6):
            vectors[k] = pairs[k]
        interleave_odd(vectors, slots, 2 * width, 3)
        interleave_odd(vectors + 3, slots, 2 * width, 3)
    else:
        zip_rounds(vectors, lanes, width, lanes)
    for k in range(lanes):  # The packed row takes the first 16 bytes of every vector, and then the second 16.
        one = k * (VECTOR // LANE)
        other = one + 1
        store(
            &pixels[done * lanes + k * VECTOR],
            join_lanes(vectors[one % lanes], one // lanes, vectors[other % lanes], other // lanes),
        )


cdef inline void split_vectors(
    u8** planes, const u8[::1] pixels, Py_ssize_t done, const SlotShuffles* slots, Py_ssize_t width, Py_ssize_t lanes
) noexcept nogil:
    """Split packed pixels into one vector for each plane, and store it `done` bytes into that plane."""
    cdef Py_ssize_t count = LANE // width
    cdef vector vectors[MOST_LANES]
    for k in range(lanes):
        place = &pixels[done * lanes + k * LANE]
        vectors[k * count % lanes if lanes % 2 else k] = load_lanes(place, place + lanes * LANE)
    if lanes % 2:
        rotate_slots(vectors, slots, count, lanes, -1)
        for k in range(lanes):
            vectors[k] = shuffle_lanes(vectors[k], slots.picks[k])
    elif lanes != 6 and 2 * lanes < count:
        for k in range(lanes):
            vectors[k] = shuffle_lanes(vectors[k], slots.picks[0])
        zip_rounds(vectors, lanes, LANE // lanes, lanes)
    else:
        zip_rounds(vectors, lanes, width, count)
    for k in range(lanes):
        store(planes[k] + done, vectors[k])
