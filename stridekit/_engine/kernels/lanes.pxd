# Kernels that interleave a few planes into packed rows, and split such rows. Each vector is loaded and stored once.
#
# Zips handle the factors of two. With an odd number of lanes, each element of a plane has a slot of its own within
# 16 packed bytes. So a shuffle puts it in that slot, and blends then rotate each slot among the vectors.

from stridekit._engine.kernels.table cimport row_at
from stridekit._engine.kernels.vectors cimport (
    VECTOR, blend, expect, join_lanes, load, load_in_each_lane, load_lanes, shuffle_lanes, store, vector, zip_first,
    zip_rounds, zip_second,
)
from stridekit._engine.kernels.words cimport line, u8
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.loops cimport SOURCE, TARGET
from stridekit._engine.plan.machine cimport LANE
from stridekit._engine.plan.plans cimport MOST_LANES, WIDEST_PIXEL, Stage


cdef struct Slots:
    vector picks[MOST_LANES]  # For each plane.
    vector turns[3]  # The slots that rotate by 1, 2 and 4 vectors.


cdef inline bint lane_rows(const Stage* stage, const Py_ssize_t* tables, const address* at, bint splits) noexcept nogil:
    if stage.width == 1:
        rows_of_width(stage, tables, at, splits, 1)
    elif stage.width == 2:
        rows_of_width(stage, tables, at, splits, 2)
    elif stage.width == 4:
        rows_of_width(stage, tables, at, splits, 4)
    else:
        rows_of_width(stage, tables, at, splits, 8)
    return False


cdef inline void rows_of_width(
    const Stage* stage, const Py_ssize_t* tables, const address* at, bint splits, Py_ssize_t width
) noexcept nogil:
    if stage.lanes.count == 2:
        rows_of_lanes(stage, tables, at, splits, width, 2)
    elif stage.lanes.count == 3:
        rows_of_lanes(stage, tables, at, splits, width, 3)
    elif stage.lanes.count == 4 or 5 * width > WIDEST_PIXEL:
        rows_of_lanes(stage, tables, at, splits, width, 4)
    elif stage.lanes.count == 5:
        rows_of_lanes(stage, tables, at, splits, width, 5)
    elif stage.lanes.count == 6:
        rows_of_lanes(stage, tables, at, splits, width, 6)
    elif stage.lanes.count == 7:
        rows_of_lanes(stage, tables, at, splits, width, 7)
    else:
        rows_of_lanes(stage, tables, at, splits, width, 8)


cdef inline void rows_of_lanes(
    const Stage* stage, const Py_ssize_t* tables, const address* at, bint splits, Py_ssize_t width, Py_ssize_t lanes
) noexcept nogil:
    cdef int packed = SOURCE if splits else TARGET, planar = TARGET if splits else SOURCE
    cdef Py_ssize_t size = stage.inner.extent * width
    cdef Slots slots
    find_slots(&slots, splits, width, lanes)
    for start in range(stage.start_count):
        row, first = row_at(stage, tables, at, packed, start), row_at(stage, tables, at, planar, start)
        for _ in range(stage.outer.extent):
            lane_row(line(<u8*>row, size * lanes), first, &tables[stage.lanes.plane_offsets], &slots, splits, width, lanes)
            row, first = row + stage.outer.step[packed], first + stage.outer.step[planar]


cdef inline void lane_row(
    u8[::1] pixels, address first, const Py_ssize_t* offsets, const Slots* slots, bint splits, Py_ssize_t width,
    Py_ssize_t lanes,
) noexcept nogil:
    cdef Py_ssize_t size = pixels.shape[0] // lanes, done = 0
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
            done = size - VECTOR  # The last vectors overlap those before.


cdef inline void find_slots(Slots* slots, bint splits, Py_ssize_t width, Py_ssize_t lanes) noexcept nogil:
    """All of this is constant, and worked out by the compiler."""
    cdef u8 bytes[LANE]
    if lanes == 6 and not splits:
        width, lanes = 2 * width, 3
    cdef Py_ssize_t count = LANE // width
    if lanes % 2 == 0:  # The elements of each plane side by side.
        for byte in range(LANE):
            bytes[byte] = (byte // width * lanes % count + byte // width * lanes // count) * width + byte % width
        slots.picks[0] = load_in_each_lane(bytes)
        return
    for k in range(lanes):
        for byte in range(LANE):
            slot = (byte // width * lanes + k) % count * width + byte % width
            bytes[byte if splits else slot] = slot if splits else byte
        slots.picks[k] = load_in_each_lane(bytes)
    for bit in range(3):
        for byte in range(LANE):
            bytes[byte] = 0xFF * (byte // width % lanes >> bit & 1)
        slots.turns[bit] = load_in_each_lane(bytes)


cdef inline void rotate_slots(
    vector* vectors, const Slots* slots, Py_ssize_t count, Py_ssize_t lanes, Py_ssize_t way
) noexcept nogil:
    cdef vector turned[MOST_LANES]
    for bit in range(3):
        if 1 << bit < min(count, lanes):
            for k in range(lanes):
                turned[k] = blend(vectors[k], vectors[(k + lanes + way * (1 << bit)) % lanes], slots.turns[bit])
            for k in range(lanes):
                vectors[k] = turned[k]


cdef inline void interleave_odd(vector* vectors, const Slots* slots, Py_ssize_t width, Py_ssize_t lanes) noexcept nogil:
    cdef vector slotted[MOST_LANES]
    for k in range(lanes):
        slotted[k] = shuffle_lanes(vectors[k], slots.picks[k])
    rotate_slots(slotted, slots, LANE // width, lanes, 1)
    for k in range(lanes):
        vectors[k] = slotted[k * (LANE // width) % lanes]


cdef inline void interleave_vectors(
    u8[::1] pixels, u8** planes, Py_ssize_t done, const Slots* slots, Py_ssize_t width, Py_ssize_t lanes
) noexcept nogil:
    cdef vector now[MOST_LANES]
    cdef vector pairs[MOST_LANES]
    for k in range(lanes):
        now[k] = load(planes[k] + done)
    if lanes % 2:
        interleave_odd(now, slots, width, lanes)
    elif lanes == 6:  # As three lanes of pairs.
        for k in range(3):
            pairs[k] = zip_first(width, now[2 * k], now[2 * k + 1])
            pairs[3 + k] = zip_second(width, now[2 * k], now[2 * k + 1])
        for k in range(6):
            now[k] = pairs[k]
        interleave_odd(now, slots, 2 * width, 3)
        interleave_odd(now + 3, slots, 2 * width, 3)
    else:
        zip_rounds(now, lanes, width, lanes)
    for k in range(lanes):  # The vectors' first lanes come first, and then their second ones.
        one, other = k * (VECTOR // LANE), k * (VECTOR // LANE) + 1
        store(
            &pixels[done * lanes + k * VECTOR],
            join_lanes(now[one % lanes], one // lanes, now[other % lanes], other // lanes),
        )


cdef inline void split_vectors(
    u8** planes, const u8[::1] pixels, Py_ssize_t done, const Slots* slots, Py_ssize_t width, Py_ssize_t lanes
) noexcept nogil:
    cdef Py_ssize_t count = LANE // width
    cdef vector now[MOST_LANES]
    for k in range(lanes):
        place = &pixels[done * lanes + k * LANE]
        now[k * count % lanes if lanes % 2 else k] = load_lanes(place, place + lanes * LANE)
    if lanes % 2:
        rotate_slots(now, slots, count, lanes, -1)
        for k in range(lanes):
            now[k] = shuffle_lanes(now[k], slots.picks[k])
    elif lanes != 6 and 2 * lanes < count:
        for k in range(lanes):
            now[k] = shuffle_lanes(now[k], slots.picks[0])
        zip_rounds(now, lanes, LANE // lanes, lanes)
    else:
        zip_rounds(now, lanes, width, count)
    for k in range(lanes):
        store(planes[k] + done, now[k])
