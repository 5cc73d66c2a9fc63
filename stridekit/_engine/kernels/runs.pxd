# Kernels for bytes that lie side by side.

from libc.string cimport memcpy

from stridekit._engine.kernels.table cimport Prefetcher, prefetch_line, row_at
from stridekit._engine.kernels.vectors cimport WIDEST, move_widest, stream_widest, stream_word
from stridekit._engine.kernels.words cimport line, u256, u64, u8
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.loops cimport SOURCE, TARGET, ceil_div
from stridekit._engine.plan.machine cimport LINE
from stridekit._engine.plan.plans cimport Stage


cdef enum:
    ALIGNED_RUN = 8 * LINE  # From here on stores are aligned,
    LIBRARY_RUN = 96 * LINE  # and from here on the C library knows best.
    LIBRARY_PIECE = 256 << 10  # It leaves its fastest method for sizes past a core's cache.
    PAGE = 4096  # A CPU tells a load from an earlier store by its place in a page first, and by its address later.
    CLOSE_BEHIND = 4 * LINE  # A load that is this close behind a store, by that measure, has to wait for it.


cdef inline void move_ends(address target, address source, Py_ssize_t size, Py_ssize_t half) noexcept nogil:
    memcpy(<void*>target, <void*>source, half)
    memcpy(<void*>(target + size - half), <void*>(source + size - half), half)


cdef inline void move_short(address target, address source, Py_ssize_t size) noexcept nogil:
    """Up to a line."""
    if size > 32:
        (<u256*>target)[0], (<u256*>(target + size - 32))[0] = (<u256*>source)[0], (<u256*>(source + size - 32))[0]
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


cdef inline bint loads_trail_stores(address target, address source) noexcept nogil:
    """Return whether a forward copy would keep loading from the place in a page that it has just stored to.

    The string instruction that the C library uses is then several times slower on some CPUs, such as AMD's Zen 3.
    """
    return 0 < (target - source) & (PAGE - 1) < CLOSE_BEHIND


cdef inline void move_backwards(u8[::1] target, const u8[::1] source) noexcept nogil:
    """Copy a run of at least one vector from its end to its start, with aligned stores."""
    cdef Py_ssize_t place = target.shape[0] - WIDEST
    move_widest(&target[place], &source[place])
    place -= <address>&target[place] & (WIDEST - 1)
    while place > WIDEST:
        move_widest(&target[place], &source[place])
        move_widest(&target[place - WIDEST], &source[place - WIDEST])
        place -= 2 * WIDEST
    if place > 0:
        move_widest(&target[place], &source[place])
    move_widest(&target[0], &source[0])


cdef inline void move_vectors(u8[::1] target, const u8[::1] source) noexcept nogil:
    """More than a line."""
    cdef Py_ssize_t size = target.shape[0], last = size - WIDEST, i = WIDEST
    if size >= LIBRARY_RUN and loads_trail_stores(<address>&target[0], <address>&source[0]):
        move_backwards(target, source)
        return
    if size >= LIBRARY_RUN:
        for piece in range(ceil_div(size, LIBRARY_PIECE)):
            i = piece * LIBRARY_PIECE
            memcpy(&target[i], &source[i], min(size - i, <Py_ssize_t>LIBRARY_PIECE))
        return
    if size >= ALIGNED_RUN:
        i -= <address>&target[0] & WIDEST - 1
    move_widest(&target[0], &source[0])
    while i + WIDEST < last:
        move_widest(&target[i], &source[i])
        move_widest(&target[i + WIDEST], &source[i + WIDEST])
        i += 2 * WIDEST
    if i < last:
        move_widest(&target[i], &source[i])
    move_widest(&target[last], &source[last])


cdef inline void move_run(address target, address source, Py_ssize_t size) noexcept nogil:
    if size > LINE:
        move_vectors(line(<u8*>target, size), line(<u8*>source, size))
    else:
        move_short(target, source, size)


cdef inline void stream_words(u8[::1] target, const u8[::1] source, Py_ssize_t first, Py_ssize_t end) noexcept nogil:
    """A part of a line is streamed too: an ordinary store would hold up all later ones while the line is read."""
    while first < end:
        place = min(first, max(end - 8, 0))
        stream_word(&target[place], (<u64*>&source[place])[0])
        first += 8


cdef inline void stream_line(address target, address source) noexcept nogil:
    for k in range(LINE // WIDEST):
        stream_widest(<void*>(target + k * WIDEST), <void*>(source + k * WIDEST))


cdef inline void stream_run(address target, address source, Py_ssize_t size, Prefetcher* prefetcher) noexcept nogil:
    cdef Prefetcher own = prefetcher[0]  # In registers.
    stream_bytes(target, source, size, &own)
    prefetcher[0] = own


cdef inline void stream_bytes(address target, address source, Py_ssize_t size, Prefetcher* prefetcher) noexcept nogil:
    """Write past the caches, and prefetch meanwhile."""
    cdef Py_ssize_t head = min(-target & LINE - 1, size), lines = <size_t>(size - head) // LINE, pace = prefetcher.pace
    cdef address into = target + head, end = into + lines * LINE, apart = source - target
    if size < 8:
        move_short(target, source, size)
        return
    stream_words(line(<u8*>target, size), line(<u8*>source, size), 0, head)
    if pace == 1:
        paced = into + min(lines, prefetcher.lines) * LINE
        prefetcher.lines -= min(lines, prefetcher.lines)
        while into != paced:
            prefetch_line(prefetcher)
            stream_line(into, into + apart)
            into += LINE
    while into != end and 0 < pace <= prefetcher.lines:
        for _ in range(pace):
            prefetch_line(prefetcher)
        stream_line(into, into + apart)
        into, prefetcher.lines = into + LINE, prefetcher.lines - pace
    while into != end:
        stream_line(into, into + apart)
        into += LINE
    stream_words(line(<u8*>target, size), line(<u8*>source, size), end - target, size)


cdef inline bint stream_rows(const Stage* stage, const Py_ssize_t* tables, const address* at) noexcept nogil:
    cdef Prefetcher prefetcher = (<Prefetcher*>at[2])[0]
    for start in range(stage.start_count):
        target, source = row_at(stage, tables, at, TARGET, start), row_at(stage, tables, at, SOURCE, start)
        for _ in range(stage.outer.extent):
            stream_bytes(target, source, stage.width, &prefetcher)
            target, source = target + stage.outer.step[TARGET], source + stage.outer.step[SOURCE]
    (<Prefetcher*>at[2])[0] = prefetcher
    return False


cdef inline void mask_run(address target, address source, address mask, Py_ssize_t size) noexcept nogil:
    cdef u8[::1] into = line(<u8*>target, size), bytes = line(<u8*>source, size), kept = line(<u8*>mask, size)
    for i in range(size):
        into[i] = bytes[i] & kept[i]
