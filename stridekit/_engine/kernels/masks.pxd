# Kernels that follow a mask, in which any byte but 0 is true: they choose, count, and pack or unpack what it marks.

from stridekit._engine.kernels.cells cimport move_cell
from stridekit._engine.kernels.runs cimport move_run
from stridekit._engine.kernels.table cimport Packing, prefetch
from stridekit._engine.kernels.vectors cimport (
    VECTOR, blend, load, load_in_each_lane, load_lane, shuffle_lanes, store, store_lane, top_bits, trailing_zeros,
    vector, zero_bytes, zip_second,
)
from stridekit._engine.kernels.words cimport line, u64, u8
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.machine cimport LANE, LINE


cdef enum:
    FLAGS = 64  # Those that are read at a time.
    PACK_AHEAD = 2048  # Bytes.

cdef extern from * nogil:
    """
    static u8 SPREADS[17][16][sizeof(vector)], SPREAD_STARTS[17][16], PACKS[4][256][16];
    """
    # By width, for each vector of `VECTOR` elements: where a lane of flags starts, and which one each byte takes.
    u8 SPREADS[17][16][32]
    u8 SPREAD_STARTS[17][16]
    u8 PACKS[4][256][16]  # By the log of the width, and by flags: the bytes of a lane that are kept.
    int bit_count "__builtin_popcountll"(u64 bits)


cdef inline void draw_shuffles() noexcept nogil:
    cdef Py_ssize_t width, flags, kept
    for width in range(2, LANE + 1):
        for number in range(width):
            SPREAD_STARTS[width][number] = min(number * VECTOR // width, VECTOR - LANE)
            for byte in range(VECTOR):
                SPREADS[width][number][byte] = (number * VECTOR + byte) // width - SPREAD_STARTS[width][number]
    for log in range(4):
        for flags in range(1 << group_of(1 << log)):
            kept = 0
            for byte in range(LANE):
                PACKS[log][flags][kept] = byte
                kept += flags >> (byte >> log) & 1


cdef inline void select(
    address target, address mask, address chosen, address other, Py_ssize_t count, Py_ssize_t width
) noexcept nogil:
    """All lie side by side. The last vectors overlap those before them."""
    cdef u8[::1] flags = line(<u8*>mask, count)
    cdef Py_ssize_t i = 0
    cdef vector spread
    if count < VECTOR or width > LANE:
        for i in range(count):
            move_run(target + i * width, (other ^ (chosen ^ other) & -<address>(flags[i] != 0)) + i * width, width)
        return
    while i < count:
        i = min(i, count - VECTOR)
        if width == 1:
            choose(target, load(&flags[i]), chosen, other, i)
        else:
            for number in range(width):
                spread = load_in_each_lane(&flags[i + SPREAD_STARTS[width][number]])
                spread = shuffle_lanes(spread, load(SPREADS[width][number]))
                choose(target, spread, chosen, other, i * width + number * VECTOR)
        i += VECTOR


cdef inline void choose(address target, vector flags, address chosen, address other, Py_ssize_t i) noexcept nogil:
    store(<void*>(target + i), blend(load(<void*>(chosen + i)), load(<void*>(other + i)), zero_bytes(flags)))


cdef inline u64 flags_at(address mask, Py_ssize_t count) noexcept nogil:
    """A bit for each of up to `FLAGS`."""
    cdef u8[::1] bytes = line(<u8*>mask, count)
    cdef u64 bits = 0
    if count < FLAGS:
        for i in range(count):
            bits |= <u64>(bytes[i] != 0) << i
        return bits
    for k in range(FLAGS // VECTOR):
        bits |= <u64>top_bits(zero_bytes(load(&bytes[k * VECTOR]))) << k * VECTOR
    return ~bits


cdef inline Py_ssize_t count_flags(address mask, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t total = 0
    for number in range(count // FLAGS):
        total += bit_count(flags_at(mask + number * FLAGS, FLAGS))
    return total + bit_count(flags_at(mask + count - count % FLAGS, count % FLAGS))


cdef inline Py_ssize_t pack(const Packing* packing) noexcept nogil:
    """Returns how many it has moved, which is never more than there is room for, whatever other threads do."""
    if packing.width == 1:
        return pack_row(packing[0], 1)
    if packing.width == 2:
        return pack_row(packing[0], 2)
    if packing.width == 4:
        return pack_row(packing[0], 4)
    if packing.width == 8:
        return pack_row(packing[0], 8)
    return pack_row(packing[0], 0)


cdef inline Py_ssize_t pack_row(Packing row, Py_ssize_t word) noexcept nogil:
    cdef bint adjoin = row.packed_step == row.width == row.spread_step
    cdef bint shuffles = word and adjoin and row.is_dense and not row.unpacks
    cdef Py_ssize_t i = 0, done = 0, found
    cdef u64 bits
    while i < row.count:
        bits = flags_at(row.mask + i, min(row.count - i, <Py_ssize_t>FLAGS))
        found, packed, spread = bit_count(bits), row.packed + done * row.packed_step, row.spread + i * row.spread_step
        if found > row.room - done:
            break
        if shuffles and i + FLAGS <= row.count and (row.room - done - found) * word >= LANE:
            pack_lanes(packed, spread, bits, word)
        elif found == FLAGS and adjoin:
            move_run(spread if row.unpacks else packed, packed if row.unpacks else spread, FLAGS * row.width)
        elif row.unpacks:
            while bits:
                move_cell(spread + trailing_zeros(bits) * row.spread_step, packed, row.width, word)
                bits, packed = bits & bits - 1, packed + row.packed_step
        else:
            while bits:
                move_cell(packed, spread + trailing_zeros(bits) * row.spread_step, row.width, word)
                bits, packed = bits & bits - 1, packed + row.packed_step
        i, done = i + FLAGS, done + found
    return done


cdef inline Py_ssize_t group_of(Py_ssize_t width) noexcept nogil:
    """The elements that one shuffle packs."""
    return min(LANE // width, 8)


cdef inline void pack_lanes(address packed, address spread, u64 bits, Py_ssize_t word) noexcept nogil:
    """It may write up to a lane past what it packs."""
    cdef Py_ssize_t group = group_of(word or 1)
    cdef vector bytes
    for number in range(word):
        prefetch(<void*>(spread + PACK_AHEAD + number * LINE), 0, 3)
        prefetch(<void*>(packed + PACK_AHEAD + number * LINE), 1, 3)
    for number in range(FLAGS // group):
        flags = bits >> number * group & (1 << group) - 1
        if word == 1:  # Half a lane at a time, and no load may pass the end.
            bytes = load_lane(<void*>(spread + number // 2 * LANE))
            bytes = zip_second(8, bytes, bytes) if number % 2 else bytes
        else:
            bytes = load_lane(<void*>(spread + number * LANE))
        store_lane(<void*>packed, shuffle_lanes(bytes, load_lane(PACKS[trailing_zeros(word or 1)][flags])), 0)
        packed += bit_count(flags) * word
