# The kernel that transposes elements of 1 to 16 bytes, between rows at listed offsets.

cdef void transpose(
    address target, const Py_ssize_t* targets, address source, const Py_ssize_t* rows, Py_ssize_t across,
    Py_ssize_t down, Py_ssize_t width, bint padded,
) noexcept nogil:
    """With `padded`, rows are listed up to a whole vector, and a target row may spill into the next."""
    cdef bint wide = across * width > (VECTOR // 2 if padded else VECTOR - 1)
    across = max(across, (VECTOR if wide else 16) // width)
    if width == 4:
        transpose_either(target, offsets_view(targets, down), source, offsets_view(rows, across), 4, wide)
    elif width == 8:
        transpose_either(target, offsets_view(targets, down), source, offsets_view(rows, across), 8, wide)
    elif width == 2:
        transpose_either(target, offsets_view(targets, down), source, offsets_view(rows, across), 2, wide)
    elif width == 1:
        transpose_either(target, offsets_view(targets, down), source, offsets_view(rows, across), 1, wide)
    else:
        transpose_either(target, offsets_view(targets, down), source, offsets_view(rows, across), 16, wide)


cdef inline void transpose_either(
    address target, const Py_ssize_t[::1] targets, address source, const Py_ssize_t[::1] rows, Py_ssize_t width,
    bint wide,
) noexcept nogil:
    if wide or VECTOR == 16:
        transpose_blocks(target, targets, source, rows, width, True)
    else:
        transpose_blocks(target, targets, source, rows, width, False)


cdef inline void transpose_blocks(
    address target, const Py_ssize_t[::1] targets, address source, const Py_ssize_t[::1] rows, Py_ssize_t width,
    bint wide,
) noexcept nogil:
    """Each lane holds a square, which log2(side) rounds of zips transpose. The last blocks overlap those before."""
    cdef Py_ssize_t side = 16 // width, block = (VECTOR if wide else 16) // width, i, j
    cdef vector now[16]
    cdef vector zipped[16]
    for down in range(ceil_div(targets.shape[0], side)):
        j = min(down * side, targets.shape[0] - side)
        column = source + j * width
        for across in range(ceil_div(rows.shape[0], block)):
            i = min(across * block, rows.shape[0] - block)
            for k in range(side):
                now[k] = load_lanes(column, &rows[i + k], side) if wide else load_lane(column + rows[i + k])
            for _ in range(__builtin_ctz(side)):
                for k in range(side // 2):
                    zipped[2 * k] = zip_first(width, now[k], now[k + side // 2])
                    zipped[2 * k + 1] = zip_second(width, now[k], now[k + side // 2])
                for k in range(side):
                    now[k] = zipped[k]
            for k in range(side):
                if wide:
                    store(<void*>(target + targets[j + k] + i * width), now[k])
                else:
                    store_lane(<void*>(target + targets[j + k] + i * width), now[k])
