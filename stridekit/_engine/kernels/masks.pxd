# The kernels that follow a mask. A mask has one byte, a flag, for each element, and any flag but 0 marks its element.
#
#     mask        1 0 0 1 1        `count_flags` gives 3
#     spread      a b c d e        `pack` gives a d e, or unpacks three elements to those places
#     other       v w x y z        `select` gives a w x d e, and `copy_marked` makes that of `other` in place
#                                  `list_flags` gives 0 3 4
#
# `select` stretches the flags to the width of the elements by a shuffle, and blends two vectors by them. `pack` turns
# 64 flags into a 64-bit mask. It then visits each set bit or, if the mask is dense, packs a 16-byte lane at a time by a
# shuffle from a table. The argument `word` is the element width as a constant (1, 2, 4 or 8), or 0 for any other width.

from stridekit._engine.kernels.cells cimport move_cell
from stridekit._engine.kernels.checks cimport require
from stridekit._engine.kernels.prefetches cimport prefetch
from stridekit._engine.kernels.runs cimport move_run
from stridekit._engine.kernels.table cimport Listing, Packing
from stridekit._engine.kernels.vectors cimport (
    VECTOR, blend, load, load_in_each_lane, load_lane, shuffle_lanes, store, store_lane, top_bits, trailing_zeros,
    vector, zero_bytes, zip_second,
)
from stridekit._engine.kernels.words cimport i64, line, u64, u8
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.loops cimport MAX_DIMS
from stridekit._engine.plan.machine cimport LANE, LINE, PACK_AHEAD


cdef enum:
    FLAGS = 64  # This many flags are read at a time, as the bits of one u64.

cdef extern from * nogil:
    """
    static u8 SPREADS[17][16][sizeof(vector)], SPREAD_STARTS[17][16], PACKS[4][256][16];
    """
    # VECTOR elements of `width` bytes fill `width` vectors. For the nth of those vectors, `select` loads a lane of
    # flags from SPREAD_STARTS[width][n] on, and the picks SPREADS[width][n] give each byte its element's flag.
    u8 SPREADS[17][16][32]
    u8 SPREAD_STARTS[17][16]
    # The picks PACKS[log2(width)][flags] move the elements that the bits of `flags` mark to the start of a lane.
    u8 PACKS[4][256][16]
    int bit_count "__builtin_popcountll"(u64 bits)


cdef inline void fill_mask_tables() noexcept nogil:
    """Fill SPREADS, SPREAD_STARTS and PACKS. The module calls this once, when it is imported."""
    cdef Py_ssize_t width, flags, kept
    for width in range(2, LANE + 1):
        for number in range(width):
            SPREAD_STARTS[width][number] = min(number * VECTOR // width, VECTOR - LANE)
            for byte in range(VECTOR):
                SPREADS[width][number][byte] = (number * VECTOR + byte) // width - SPREAD_STARTS[width][number]
    for log in range(4):
        for flags in range(1 << elements_per_shuffle(1 << log)):
            kept = 0
            for byte in range(LANE):
                PACKS[log][flags][kept] = byte
                if (flags >> (byte >> log)) & 1:
                    kept += 1


cdef inline void select(
    address target, address mask, address chosen, address other, Py_ssize_t count, Py_ssize_t width
) noexcept nogil:
    """Copy each of `count` elements from `chosen` if its flag is set, and otherwise from `other`.

    The elements adjoin in all four operands, and the kernel stays within them.
    """
    require(count >= 0 and width > 0, "a selection has a count and a width")
    cdef u8[::1] flags = line(<u8*>mask, count)
    cdef Py_ssize_t i = 0
    cdef vector spread
    if count < VECTOR or width > LANE:
        for i in range(count):
            # The bit operations choose an address without a branch, which a random mask would mispredict.
            source = other ^ ((chosen ^ other) & -<address>(flags[i] != 0))
            move_run(target + i * width, source + i * width, width)
        return
    while i < count:
        i = min(i, count - VECTOR)  # The last vectors overlap those before them.
        if width == 1:
            choose(target, load(&flags[i]), chosen, other, i)
        else:
            for number in range(width):
                spread = load_in_each_lane(&flags[i + SPREAD_STARTS[width][number]])
                spread = shuffle_lanes(spread, load(SPREADS[width][number]))
                choose(target, spread, chosen, other, i * width + number * VECTOR)
        i += VECTOR


cdef inline void choose(address target, vector flags, address chosen, address other, Py_ssize_t i) noexcept nogil:
    """Store the vector at byte `i`, with the bytes of `chosen` where `flags` is not zero and of `other` elsewhere."""
    store(<void*>(target + i), blend(load(<void*>(chosen + i)), load(<void*>(other + i)), zero_bytes(flags)))


cdef inline u64 flags_at(address mask, Py_ssize_t count) noexcept nogil:
    """Return a bit mask in which bit n is set if flag n is, for `count` flags."""
    require(0 <= count <= FLAGS, "the flags fit the bits of a word")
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
    """Return how many of `count` flags are set."""
    cdef Py_ssize_t total = 0
    for number in range(count // FLAGS):
        total += bit_count(flags_at(mask + number * FLAGS, FLAGS))
    return total + bit_count(flags_at(mask + count - count % FLAGS, count % FLAGS))


cdef inline Py_ssize_t pack(const Packing* packing) noexcept nogil:
    """Pack or unpack the marked elements of one row, and return how many were moved.

    The kernel touches at most `packing.room` packed elements, even if another thread changes the mask meanwhile.
    """
    require(packing.count >= 0 and packing.room >= 0, "a packed row has no negative count or room")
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
    """Do the work of `pack` for a constant `word`."""
    cdef bint adjoin = row.packed_step == row.width == row.spread_step
    cdef bint shuffles = word and adjoin and row.is_dense and not row.unpacks
    cdef Py_ssize_t i = 0
    cdef Py_ssize_t done = 0
    cdef Py_ssize_t found
    cdef u64 bits
    while i < row.count:
        bits = flags_at(row.mask + i, min(row.count - i, <Py_ssize_t>FLAGS))
        found = bit_count(bits)
        packed = row.packed + done * row.packed_step
        spread = row.spread + i * row.spread_step
        if found > row.room - done:  # Another thread has changed the mask since it was counted.
            break
        if shuffles and i + FLAGS <= row.count and (row.room - done - found) * word >= LANE:
            pack_lanes(packed, spread, bits, word, row.packed + row.room * word)
        elif found == FLAGS and adjoin:
            move_run(spread if row.unpacks else packed, packed if row.unpacks else spread, FLAGS * row.width)
        elif row.unpacks:
            while bits:
                move_cell(spread + trailing_zeros(bits) * row.spread_step, packed, row.width, word)
                bits &= bits - 1  # This clears the lowest set bit.
                packed += row.packed_step
        else:
            while bits:
                move_cell(packed, spread + trailing_zeros(bits) * row.spread_step, row.width, word)
                bits &= bits - 1  # This clears the lowest set bit.
                packed += row.packed_step
        i += FLAGS
        done += found
    return done


cdef inline Py_ssize_t elements_per_shuffle(Py_ssize_t width) noexcept nogil:
    """Return how many elements one shuffle packs. The limit of 8 keeps PACKS to 256 entries for a width."""
    return min(LANE // width, 8)


cdef inline void pack_lanes(address packed, address spread, u64 bits, Py_ssize_t word, address end) noexcept nogil:
    """Pack the elements that `bits` marks, out of FLAGS that adjoin.

    Each store writes a whole lane, so junk may follow the packed elements. No store may pass the address `end`.
    """
    cdef Py_ssize_t group = elements_per_shuffle(word or 1)
    cdef vector bytes
    for number in range(word):
        prefetch(<void*>(spread + PACK_AHEAD + number * LINE), 0, 3)
        prefetch(<void*>(packed + PACK_AHEAD + number * LINE), 1, 3)
    for number in range(FLAGS // group):
        flags = (bits >> (number * group)) & ((1 << group) - 1)
        if word == 1:  # A group is half a lane. An odd group is loaded with the one before, so as not to overread.
            bytes = load_lane(<void*>(spread + number // 2 * LANE))
            bytes = zip_second(8, bytes, bytes) if number % 2 else bytes
        else:
            bytes = load_lane(<void*>(spread + number * LANE))
        require(packed + LANE <= end, "a packed lane stays within the room for packed elements")
        store_lane(<void*>packed, shuffle_lanes(bytes, load_lane(PACKS[trailing_zeros(word or 1)][flags])), 0)
        packed += bit_count(flags) * word


cdef inline int copy_marked(
    void* width, const address* at, const Py_ssize_t* count, const Py_ssize_t* steps, void* unused
) noexcept nogil:
    """Copy the marked elements of one row, and touch no others. This is an inner loop for a traversal.

    Its arguments are the mask, the source and the target. Its context is the width of an element.
    """
    require(steps[0] == 1 or count[0] == 1, "the flags of a row adjoin")
    if <Py_ssize_t>width == 1:
        copy_marked_cells(at, count[0], steps, 1, 1)
    elif <Py_ssize_t>width == 2:
        copy_marked_cells(at, count[0], steps, 2, 2)
    elif <Py_ssize_t>width == 4:
        copy_marked_cells(at, count[0], steps, 4, 4)
    elif <Py_ssize_t>width == 8:
        copy_marked_cells(at, count[0], steps, 8, 8)
    else:
        copy_marked_cells(at, count[0], steps, <Py_ssize_t>width, 0)
    return 0


cdef inline void copy_marked_cells(
    const address* at, Py_ssize_t count, const Py_ssize_t* steps, Py_ssize_t width, Py_ssize_t word
) noexcept nogil:
    """Do the work of `copy_marked` for a constant `word`."""
    cdef address mask = at[0]
    cdef address source = at[1]
    cdef address target = at[2]
    cdef Py_ssize_t source_step = steps[1]
    cdef Py_ssize_t target_step = steps[2]
    cdef u64 bits
    while count > 0:
        bits = flags_at(mask, min(count, <Py_ssize_t>FLAGS))
        if bit_count(bits) == FLAGS and source_step == width == target_step:
            move_run(target, source, FLAGS * width)
        else:
            while bits:
                place = trailing_zeros(bits)
                move_cell(target + place * target_step, source + place * source_step, width, word)
                bits &= bits - 1  # This clears the lowest set bit.
        mask += FLAGS
        source += FLAGS * source_step
        target += FLAGS * target_step
        count -= FLAGS


cdef inline void list_flags(const Listing* listing) noexcept nogil:
    """Write the indices of each true flag of a stretch. This makes a constant of the commonest numbers of dims."""
    require(0 < listing.ndim <= MAX_DIMS and listing.first + listing.count < 1LL << 50, "a double holds a flag's place")
    if listing.ndim == 1:
        list_flags_of(listing[0], 1)
    elif listing.ndim == 2:
        list_flags_of(listing[0], 2)
    elif listing.ndim == 3:
        list_flags_of(listing[0], 3)
    else:
        list_flags_of(listing[0], listing.ndim)


cdef inline void list_flags_of(Listing stretch, Py_ssize_t ndim) noexcept nogil:
    """Do the work of `list_flags`. It stays within its room even if another thread changes the mask meanwhile."""
    cdef i64* indices = <i64*>stretch.indices
    cdef double inverses[MAX_DIMS]  # Multiplying by the inverse of an extent is much quicker than dividing by it.
    cdef Py_ssize_t done = 0
    cdef i64 place, outer
    cdef u64 bits
    for dim in range(1, ndim):
        inverses[dim] = 1.0 / stretch.extents[dim]
    while done < stretch.count:
        bits = flags_at(stretch.mask + done, min(stretch.count - done, <Py_ssize_t>FLAGS))
        stretch.room -= bit_count(bits)
        if stretch.room < 0:
            return
        while bits:
            place = stretch.first + done + trailing_zeros(bits)
            for dim in reversed(range(1, ndim)):
                outer = <i64>((place + 0.5) * inverses[dim])
                indices[dim] = place - outer * stretch.extents[dim]
                place = outer
            indices[0] = place
            indices += ndim
            bits &= bits - 1  # This clears the lowest set bit.
        done += FLAGS
