# The kernel that transposes elements of 1 to 16 bytes, between rows at listed offsets.

cdef enum Storing:
    PLAINLY
    PADDED  # Rows are listed up to a whole vector, and a target row may spill into the next.
    STREAMED  # Target rows are whole, aligned cache lines, and go past the caches.


cdef void transpose(
    address target, const Py_ssize_t* targets, address source, const Py_ssize_t* rows, Py_ssize_t across,
    Py_ssize_t down, Py_ssize_t width, Py_ssize_t depth, Storing storing,
) noexcept nogil:
    """Reads up to `depth` lanes of a row at a time."""
    cdef bint wide = across * width > (VECTOR // 2 if storing == PADDED else VECTOR - 1) or VECTOR == 16
    cdef bint streams = storing == STREAMED
    cdef const Py_ssize_t[::1] listed = offsets_view(rows, max(across, (VECTOR if wide else 16) // width))
    depth = min(depth, down * width // 16) if wide else 0
    if width == 4:
        transpose_at_depth(target, offsets_view(targets, down), source, listed, 4, depth, streams)
    elif width == 8:
        transpose_at_depth(target, offsets_view(targets, down), source, listed, 8, depth, streams)
    elif width == 2:
        transpose_at_depth(target, offsets_view(targets, down), source, listed, 2, depth, streams)
    elif width == 1:
        transpose_at_depth(target, offsets_view(targets, down), source, listed, 1, depth, streams)
    else:
        transpose_at_depth(target, offsets_view(targets, down), source, listed, 16, depth, streams)


cdef inline Py_ssize_t deepest(Py_ssize_t width) noexcept nogil:
    """The most at which a block has no more than 16 vectors."""
    return min(width, MAX_DEPTH)


cdef inline void transpose_at_depth(
    address target, const Py_ssize_t[::1] targets, address source, const Py_ssize_t[::1] rows, Py_ssize_t width,
    Py_ssize_t depth, bint streams,
) noexcept nogil:
    """A depth of 0 is for target rows that are shorter than a vector."""
    if deepest(width) >= 4 and depth >= 4:
        transpose_blocks(target, targets, source, rows, width, 4, streams)
    elif deepest(width) >= 2 and depth >= 2:
        transpose_blocks(target, targets, source, rows, width, 2, streams)
    elif depth or VECTOR == 16:
        transpose_blocks(target, targets, source, rows, width, 1, streams)
    elif targets.shape[0] * width >= VECTOR:
        transpose_to_lanes(target, targets, source, rows, width, VECTOR // 16)
    else:
        transpose_to_lanes(target, targets, source, rows, width, 1)


cdef inline void transpose_blocks(
    address target, const Py_ssize_t[::1] targets, address source, const Py_ssize_t[::1] rows, Py_ssize_t width,
    Py_ssize_t depth, bint streams,
) noexcept nogil:
    """Each lane holds a square, which zips transpose; then lanes are sorted. The last blocks overlap those before."""
    cdef Py_ssize_t side = 16 // width, tall = side * depth, block = VECTOR // width, i, j
    cdef vector now[16]
    for down in range(ceil_div(targets.shape[0], tall)):
        j = min(down * tall, targets.shape[0] - tall)
        column = source + j * width
        for across in range(ceil_div(rows.shape[0], block)):
            i = min(across * block, rows.shape[0] - block)
            for group in range(depth):
                for k in range(side):
                    now[group * side + k] = load_lanes(column, &rows[i + group * block // depth + k], side, depth)
                zip_squares(&now[group * side], width)
            sort_lanes(now, side, depth)
            if streams:
                for k in range(tall):
                    stream(<void*>(target + targets[j + k] + i * width), now[k])
                continue
            for k in range(tall):
                store(<void*>(target + targets[j + k] + i * width), now[k])


cdef inline void transpose_to_lanes(
    address target, const Py_ssize_t[::1] targets, address source, const Py_ssize_t[::1] rows, Py_ssize_t width,
    Py_ssize_t lanes,
) noexcept nogil:
    """Each lane is stored on its own, in the order of the target's rows."""
    cdef Py_ssize_t side = 16 // width, tall = side * lanes, i, j
    cdef vector now[16]
    for down in range(ceil_div(targets.shape[0], tall)):
        j = min(down * tall, targets.shape[0] - tall)
        for across in range(ceil_div(rows.shape[0], side)):
            i = min(across * side, rows.shape[0] - side)
            for k in range(side):
                place = source + j * width + rows[i + k]
                now[k] = load_lane(place) if lanes == 1 else load(<void*>place)
            zip_squares(now, width)
            for lane in range(lanes):
                for k in range(side):
                    store_lane(<void*>(target + targets[j + lane * side + k] + i * width), now[k], lane)


cdef inline void zip_squares(vector* now, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t side = 16 // width
    cdef vector zipped[16]
    for _ in range(__builtin_ctz(side)):
        for k in range(side // 2):
            zipped[2 * k] = zip_first(width, now[k], now[k + side // 2])
            zipped[2 * k + 1] = zip_second(width, now[k], now[k + side // 2])
        for k in range(side):
            now[k] = zipped[k]


cdef inline void sort_lanes(vector* now, Py_ssize_t side, Py_ssize_t depth) noexcept nogil:
    cdef vector parted[16]
    for _ in range(__builtin_ctz(depth)):
        for pair in range(depth // 2):
            for k in range(side):
                first, second = now[2 * pair * side + k], now[(2 * pair + 1) * side + k]
                parted[pair * side + k] = even_lanes(first, second)
                parted[(pair + depth // 2) * side + k] = odd_lanes(first, second)
        for k in range(side * depth):
            now[k] = parted[k]
