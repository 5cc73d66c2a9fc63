# The kernels that copy a run, which is bytes that lie side by side. None of them reads or writes outside its run.
#
#     the run's size         how `move_run` copies it
#     up to a line           as two fixed-size moves that overlap: one at its start, and one at its end
#     under LIBRARY_RUN      as vectors, of which the last overlaps the one before
#     any larger             by `memcpy`, or backwards where `memcpy` would be slow
#
# `stream_run` "streams": it uses non-temporal stores. It writes whole lines as vectors, and the ends 8 bytes at a time:
#
#     target     |     head|  line   |  line   |tail     |        the bars are the borders of cache lines

from libc.string cimport memcpy

from stridekit._engine.kernels.checks cimport require
from stridekit._engine.kernels.prefetches cimport LineCursor, Prefetcher, prefetch_line
from stridekit._engine.kernels.table cimport row_at
from stridekit._engine.kernels.vectors cimport WIDEST, move_widest, stream_widest, stream_word
from stridekit._engine.kernels.words cimport line, u256, u64, u8
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.loops cimport SOURCE, TARGET, ceil_div
from stridekit._engine.plan.machine cimport ALIGNED_RUN, CLOSE_BEHIND, LIBRARY_PIECE, LIBRARY_RUN, LINE
from stridekit._engine.plan.plans cimport Stage


cdef enum:
    PAGE = 4096  # A load falsely depends on an earlier store whose address is equal modulo this (4K aliasing).


cdef inline void move_ends(address target, address source, Py_ssize_t size, Py_ssize_t half) noexcept nogil:
    """Copy a run as two words of `half` bytes, one at each of its ends. `half` must be a constant."""
    require(half <= size <= 2 * half, "two words cover a run and stay within it")
    memcpy(<void*>target, <void*>source, half)
    memcpy(<void*>(target + size - half), <void*>(source + size - half), half)


cdef inline void move_short(address target, address source, Py_ssize_t size) noexcept nogil:
    """Copy a run of at most one cache line."""
    require(0 <= size <= LINE, "a short run has at most a line")
    cdef u256 head, tail
    if size > 32:
        head = (<u256*>source)[0]
        tail = (<u256*>(source + size - 32))[0]
        (<u256*>target)[0] = head
        (<u256*>(target + size - 32))[0] = tail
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
    """Return whether a forward copy would suffer 4K aliasing between its loads and its recent stores.

    The `rep movsb` that the C library uses is then several times slower on some CPUs, such as AMD's Zen 3.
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
    """Copy a run of more than one cache line."""
    require(LINE < target.shape[0] == source.shape[0], "a run of vectors has more than a line")
    cdef Py_ssize_t size = target.shape[0]
    cdef Py_ssize_t last = size - WIDEST
    cdef Py_ssize_t i = WIDEST
    if size >= LIBRARY_RUN and loads_trail_stores(<address>&target[0], <address>&source[0]):
        move_backwards(target, source)
        return
    if size >= LIBRARY_RUN:
        for piece in range(ceil_div(size, LIBRARY_PIECE)):
            i = piece * LIBRARY_PIECE
            memcpy(&target[i], &source[i], min(size - i, <Py_ssize_t>LIBRARY_PIECE))
        return
    if size >= ALIGNED_RUN:
        i -= <address>&target[0] & (WIDEST - 1)
    move_widest(&target[0], &source[0])
    while i + WIDEST < last:
        move_widest(&target[i], &source[i])
        move_widest(&target[i + WIDEST], &source[i + WIDEST])
        i += 2 * WIDEST
    if i < last:
        move_widest(&target[i], &source[i])
    move_widest(&target[last], &source[last])


cdef inline void move_run(address target, address source, Py_ssize_t size) noexcept nogil:
    """Copy a run of any size. The target and the source must not overlap."""
    if size > LINE:
        move_vectors(line(<u8*>target, size), line(<u8*>source, size))
    else:
        move_short(target, source, size)


cdef inline void stream_words(u8[::1] target, const u8[::1] source, Py_ssize_t first, Py_ssize_t end) noexcept nogil:
    """Stream the bytes from `first` to `end`, as words of 8 bytes that may overlap their neighbours in the run.

    Even a part of a line is streamed, because an ordinary store would hold up all later ones while its line is read.
    """
    require(target.shape[0] >= max(end, 8), "streamed words stay within their run")
    while first < end:
        place = min(first, max(end - 8, 0))
        stream_word(&target[place], (<u64*>&source[place])[0])
        first += 8


cdef inline void stream_line(address target, address source) noexcept nogil:
    """Stream one cache line."""
    require(target % LINE == 0, "a streamed line is aligned")
    for k in range(LINE // WIDEST):
        stream_widest(<void*>(target + k * WIDEST), <void*>(source + k * WIDEST))


cdef inline void stream_run(address target, address source, Py_ssize_t size, LineCursor* cursor) noexcept nogil:
    """Run `stream_bytes` for a caller outside the kernels, who must call `end_streaming` after its last run."""
    cdef LineCursor local = cursor[0]  # The compiler keeps a local copy in registers.
    stream_bytes(target, source, size, &local)
    cursor[0] = local


cdef inline void stream_bytes(address target, address source, Py_ssize_t size, LineCursor* cursor) noexcept nogil:
    """Copy a run with non-temporal stores. Per line, prefetch `cursor.pace` of the `cursor.lines` left."""
    require(size >= 0, "a streamed run has no negative size")
    cdef Py_ssize_t head = min(-target & (LINE - 1), size)  # These bytes come before the target's first whole line.
    cdef Py_ssize_t lines = <size_t>(size - head) // LINE
    cdef Py_ssize_t pace = cursor.pace
    cdef address into = target + head
    cdef address end = into + lines * LINE
    cdef address to_source = source - target
    if size < 8:
        move_short(target, source, size)
        return
    stream_words(line(<u8*>target, size), line(<u8*>source, size), 0, head)
    if pace == 1:  # The commonest pace has a loop of its own, which counts nothing down.
        prefetch_end = into + min(lines, cursor.lines) * LINE
        cursor.lines -= min(lines, cursor.lines)
        while into != prefetch_end:
            prefetch_line(cursor)
            stream_line(into, into + to_source)
            into += LINE
    while into != end and 0 < pace <= cursor.lines:
        for _ in range(pace):
            prefetch_line(cursor)
        stream_line(into, into + to_source)
        into += LINE
        cursor.lines -= pace
    while into != end:
        stream_line(into, into + to_source)
        into += LINE
    stream_words(line(<u8*>target, size), line(<u8*>source, size), end - target, size)


cdef inline bint stream_rows(
    const Stage* stage, const Py_ssize_t* tables, const address* at, Prefetcher* prefetcher
) noexcept nogil:
    """Run a STREAM stage, in which each row is one run of `stage.width` bytes. Return False, as it reads no index."""
    cdef LineCursor cursor = prefetcher.cursors[SOURCE]  # The compiler keeps a local copy in registers.
    for start in range(stage.start_count):
        target = row_at(stage, tables, at, TARGET, start)
        source = row_at(stage, tables, at, SOURCE, start)
        for _ in range(stage.outer.extent):
            stream_bytes(target, source, stage.width, &cursor)
            target += stage.outer.step[TARGET]
            source += stage.outer.step[SOURCE]
    prefetcher.cursors[SOURCE] = cursor
    return False


cdef inline void mask_run(address target, address source, address mask, Py_ssize_t size) noexcept nogil:
    """Copy a run, and clear each bit that is clear in the run at `mask`."""
    require(size >= 0, "a masked run has no negative size")
    cdef u8[::1] into = line(<u8*>target, size)
    cdef u8[::1] bytes = line(<u8*>source, size)
    cdef u8[::1] kept_bits = line(<u8*>mask, size)
    for i in range(size):
        into[i] = bytes[i] & kept_bits[i]
