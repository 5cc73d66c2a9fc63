# Kernels that move elements of any width: one run, evenly spaced ones, or ones at listed offsets.

cdef inline void move_ends(address target, address source, Py_ssize_t size, Py_ssize_t half) noexcept nogil:
    memcpy(<void*>target, <void*>source, half)
    memcpy(<void*>(target + size - half), <void*>(source + size - half), half)


cdef inline void move_vectors(u8[::1] target, const u8[::1] source) noexcept nogil:
    """At least one vector, stored at aligned places but for the first and the last."""
    cdef Py_ssize_t last = target.shape[0] - VECTOR, i = VECTOR - <address>&target[0] % VECTOR
    store(&target[0], load(&source[0]))
    while i < last:
        store(&target[i], load(&source[i]))
        i += VECTOR
    store(&target[last], load(&source[last]))


cdef inline void move_bytes(address target, address source, Py_ssize_t size) noexcept nogil:
    if size > LINE:
        move_vectors(line(<u8*>target, size), line(<u8*>source, size))
    elif HAS_PARTS:
        store_part(<void*>target, load_part(source, 0, size), size)
    elif size >= 32:
        move_ends(target, source, size, 32)
    elif size >= 16:
        move_ends(target, source, size, 16)
    elif size >= 8:
        move_ends(target, source, size, 8)
    elif size >= 4:
        move_ends(target, source, size, 4)
    elif size >= 2:
        move_ends(target, source, size, 2)
    elif size:
        (<u8*>target)[0] = (<u8*>source)[0]


cdef void move_run(address target, address source, Py_ssize_t size) noexcept nogil:
    """In pieces, since the C library leaves its fastest method for sizes past a core's cache."""
    for piece in range(ceil_div(size, STAGE_BYTES)):
        done = piece * STAGE_BYTES
        memcpy(<void*>(target + done), <void*>(source + done), min(size - done, <Py_ssize_t>STAGE_BYTES))


cdef struct Patch:  # `rows` runs of `count` evenly spaced elements.
    address at
    Py_ssize_t count, step, rows, row_step


cdef inline void move_words(word[:, :] target, const word[:, :] source) noexcept nogil:
    """Each element is one word, or two that overlap."""
    for i in range(0, target.shape[0] - 3, 4):
        for k in range(4):
            for j in range(target.shape[1]):
                target[i + k, j] = source[i + k, j]
    for i in range(target.shape[0] & -4, target.shape[0]):
        for j in range(target.shape[1]):
            target[i, j] = source[i, j]


cdef inline void pick_words(word[:, :] target, address source, const Py_ssize_t[::1] offsets) noexcept nogil:
    for i in range(0, target.shape[0] - 3, 4):
        for k in range(4):
            pick_word(target, i + k, source + offsets[i + k])
    for i in range(target.shape[0] & -4, target.shape[0]):
        pick_word(target, i, source + offsets[i])


cdef inline void pick_word(word[:, :] target, Py_ssize_t i, address source) noexcept nogil:
    for j in range(target.shape[1]):
        target[i, j] = (<word*>(source + j * target.strides[1]))[0]


cdef inline void move_as(
    word* kind, Py_ssize_t words, Patch target, Patch source, const Py_ssize_t* offsets, Py_ssize_t width
) noexcept nogil:
    """Only the type of `kind` matters."""
    cdef Py_ssize_t second = width - sizeof(word)
    cdef word[:, :] row
    for r in range(target.rows):
        row = grid(<word*>(target.at + r * target.row_step), target.count, words, target.step, second)
        if offsets == NULL:
            move_words(row, grid(<word*>(source.at + r * source.row_step), target.count, words, source.step, second))
        else:
            pick_words(row, source.at + r * source.row_step, offsets_view(offsets, target.count))


cdef inline void move_elements(Patch target, Patch source, const Py_ssize_t* offsets, Py_ssize_t width) noexcept nogil:
    """In the target's shape. `offsets`, if there are any, take the place of the source's step."""
    if width == 4:
        move_as(<u32*>NULL, 1, target, source, offsets, 4)
    elif width == 8:
        move_as(<u64*>NULL, 1, target, source, offsets, 8)
    elif width == 1:
        move_as(<u8*>NULL, 1, target, source, offsets, 1)
    elif width == 2:
        move_as(<u16*>NULL, 1, target, source, offsets, 2)
    elif width == 16:
        move_as(<u128*>NULL, 1, target, source, offsets, 16)
    elif width == 3:
        move_as(<u16*>NULL, 2, target, source, offsets, 3)
    elif width < 8:
        move_as(<u32*>NULL, 2, target, source, offsets, width)
    elif width < 16:
        move_as(<u64*>NULL, 2, target, source, offsets, width)
    elif width <= 32:
        move_as(<u128*>NULL, 2, target, source, offsets, width)
    elif width <= 64:
        move_as(<u256*>NULL, 2, target, source, offsets, width)
    else:
        for r in range(target.rows):
            for i in range(target.count):
                place = source.at + r * source.row_step + (i * source.step if offsets == NULL else offsets[i])
                move_bytes(target.at + r * target.row_step + i * target.step, place, width)


cdef void move_rows(const Patch* target, const Patch* source, Py_ssize_t width) noexcept nogil:
    move_elements(target[0], source[0], NULL, width)


cdef inline void move_patch(Patch target, Patch source, Py_ssize_t width) noexcept nogil:
    """Two patches of one shape, along its longer side."""
    if target.step == width == source.step:
        target, source, width = turned(target), turned(source), target.count * width
        target.rows = 1
    elif target.count < min(target.rows, 8):
        target, source = turned(target), turned(source)
    move_rows(&target, &source, width)


cdef inline Patch turned(Patch patch) noexcept nogil:
    return Patch(patch.at, patch.rows, patch.row_step, patch.count, patch.step)


cdef void move_spaced(
    address target, Py_ssize_t target_step, address source, Py_ssize_t step, Py_ssize_t count, Py_ssize_t width
) noexcept nogil:
    move_elements(Patch(target, count, target_step, 1, 0), Patch(source, count, step, 1, 0), NULL, width)


cdef void pick(
    address target, Py_ssize_t target_step, address source, const Py_ssize_t* offsets, Py_ssize_t count,
    Py_ssize_t width,
) noexcept nogil:
    if offsets != NULL:
        move_elements(Patch(target, count, target_step, 1, 0), Patch(source, count, 0, 1, 0), offsets, width)


cdef inline void drop_numbers(address target, const Py_ssize_t[::1] offsets, const number[::1] source) noexcept nogil:
    for i in range(source.shape[0]):
        (<number*>(target + offsets[i]))[0] = source[i]


cdef void drop(
    address target, const Py_ssize_t* offsets, address source, Py_ssize_t count, Py_ssize_t width
) noexcept nogil:
    """The inverse of `pick`."""
    if width == 1:
        drop_numbers(target, offsets_view(offsets, count), line(<u8*>source, count))
    elif width == 2:
        drop_numbers(target, offsets_view(offsets, count), line(<u16*>source, count))
    elif width == 4:
        drop_numbers(target, offsets_view(offsets, count), line(<u32*>source, count))
    elif width == 8:
        drop_numbers(target, offsets_view(offsets, count), line(<u64*>source, count))
    else:
        for i in range(count):
            move_bytes(target + offsets[i], source + i * width, width)


cdef inline void repeat_numbers(
    number[::1] target, address source, Py_ssize_t step, Py_ssize_t count, Py_ssize_t times
) noexcept nogil:
    cdef number value
    for i in range(count):
        value = (<number*>(source + i * step))[0]
        for j in range(i * times, (i + 1) * times):
            target[j] = value


cdef void repeat(
    address target, address source, Py_ssize_t step, Py_ssize_t count, Py_ssize_t times, Py_ssize_t width
) noexcept nogil:
    """Each of `count` elements, `times` times over."""
    if width == 4:
        repeat_numbers(line(<u32*>target, count * times), source, step, count, times)
    elif width == 8:
        repeat_numbers(line(<u64*>target, count * times), source, step, count, times)
    else:
        for i in range(count):
            move_spaced(target + i * times * width, width, source + i * step, 0, times, width)
