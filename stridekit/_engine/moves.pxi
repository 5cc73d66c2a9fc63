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
    word* target, Py_ssize_t target_step, address source, Py_ssize_t step, const Py_ssize_t* offsets, Py_ssize_t count,
    Py_ssize_t words, Py_ssize_t width,
) noexcept nogil:
    cdef Py_ssize_t second = width - sizeof(word)
    if offsets == NULL:
        move_words(grid(target, count, words, target_step, second), grid(<word*>source, count, words, step, second))
    else:
        pick_words(grid(target, count, words, target_step, second), source, offsets_view(offsets, count))


cdef inline void move_elements(
    address target, Py_ssize_t target_step, address source, Py_ssize_t step, const Py_ssize_t* offsets,
    Py_ssize_t count, Py_ssize_t width,
) noexcept nogil:
    if width == 4:
        move_as(<u32*>target, target_step, source, step, offsets, count, 1, 4)
    elif width == 8:
        move_as(<u64*>target, target_step, source, step, offsets, count, 1, 8)
    elif width == 1:
        move_as(<u8*>target, target_step, source, step, offsets, count, 1, 1)
    elif width == 2:
        move_as(<u16*>target, target_step, source, step, offsets, count, 1, 2)
    elif width == 16:
        move_as(<u128*>target, target_step, source, step, offsets, count, 1, 16)
    elif width == 3:
        move_as(<u16*>target, target_step, source, step, offsets, count, 2, 3)
    elif width < 8:
        move_as(<u32*>target, target_step, source, step, offsets, count, 2, width)
    elif width < 16:
        move_as(<u64*>target, target_step, source, step, offsets, count, 2, width)
    elif width <= 32:
        move_as(<u128*>target, target_step, source, step, offsets, count, 2, width)
    elif width <= 64:
        move_as(<u256*>target, target_step, source, step, offsets, count, 2, width)
    else:
        for i in range(count):
            move_bytes(target + i * target_step, source + (i * step if offsets == NULL else offsets[i]), width)


cdef void move_spaced(
    address target, Py_ssize_t target_step, address source, Py_ssize_t step, Py_ssize_t count, Py_ssize_t width
) noexcept nogil:
    move_elements(target, target_step, source, step, NULL, count, width)


cdef void pick(
    address target, Py_ssize_t target_step, address source, const Py_ssize_t* offsets, Py_ssize_t count,
    Py_ssize_t width,
) noexcept nogil:
    if offsets != NULL:
        move_elements(target, target_step, source, 0, offsets, count, width)


cdef inline void drop_numbers(const Py_ssize_t[::1] places, const number[::1] source) noexcept nogil:
    for i in range(source.shape[0]):
        (<number*>places[i])[0] = source[i]


cdef void drop(const Py_ssize_t* places, address source, Py_ssize_t count, Py_ssize_t width) noexcept nogil:
    """The inverse of `pick`."""
    if width == 1:
        drop_numbers(offsets_view(places, count), line(<u8*>source, count))
    elif width == 2:
        drop_numbers(offsets_view(places, count), line(<u16*>source, count))
    elif width == 4:
        drop_numbers(offsets_view(places, count), line(<u32*>source, count))
    else:
        for i in range(count):
            move_bytes(places[i], source + i * width, width)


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
