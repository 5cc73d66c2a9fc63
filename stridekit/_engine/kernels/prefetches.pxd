# Prefetching between a kernel's other work, so that memory stays busy while the kernel computes.
#
# A CPU waits for only a few dozen cache lines at a time. A long burst of prefetches therefore stalls it, and memory
# then idles while the kernel runs. So each kernel reports its progress after every row, and short batches go between:
#
#     the kernel      row row row     row row row     row row row             on the present tile
#     the prefetcher              ***             ***             ***         on a later tile
#
# The target is prefetched as well as the source, because the CPU must read a line before it can store to it.
# `plan/prefetches.pxd` decides what is prefetched, and `run/prefetches.pxd` points the cursors at it.

from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.machine cimport LINE


cdef extern from * nogil:
    # The kernels always pass a `nearness` of 3, which asks for the line in the nearest cache. No address can fault.
    void prefetch "__builtin_prefetch"(const void* place, int for_writing, int nearness)
    # `expect` returns `value`, and tells the compiler which branch to lay out as the straight path.
    bint expect "__builtin_expect"(bint value, bint likely)

cdef struct LineCursor:  # A cursor steps through the cache lines of some runs of memory, which all have one size.
    address base  # The offsets of the runs count from this address.
    const Py_ssize_t* run  # This points to the offset of the next run, in a list of such offsets.
    Py_ssize_t size  # Each run has this many bytes.
    address next  # The line at this address is prefetched next.
    address end  # The present run ends at this address.
    Py_ssize_t lines  # This many lines remain to be prefetched before the present tile is done.
    Py_ssize_t pace  # This many lines are prefetched for each line that is streamed to the target.

cdef struct Prefetcher:
    Py_ssize_t credit  # The kernels may write this many more bytes before the next batch of prefetches is due.
    # This function prefetches the batches that are due. Calling it through a pointer keeps it out of the kernels' code.
    void (*catch_up)(Prefetcher* prefetcher) noexcept nogil
    Py_ssize_t batch_credit  # Each batch adds this many bytes to the credit.
    Py_ssize_t batch_lines[2]  # A batch has this many lines of the target, and this many of the source.
    LineCursor cursors[2]  # These lead through the target and the source.


cdef inline void note_progress(Prefetcher* prefetcher, Py_ssize_t size) noexcept nogil:
    """Report that a kernel has written `size` bytes, and prefetch whatever is then due."""
    prefetcher.credit -= size
    if expect(prefetcher.credit < 0, False):
        prefetcher.catch_up(prefetcher)


cdef inline void prefetch_line(LineCursor* cursor) noexcept nogil:
    """Prefetch the next line, which may be the first of the next run. The caller counts `lines` down."""
    if expect(cursor.next >= cursor.end, False):
        cursor.next = cursor.base + cursor.run[0]
        cursor.run += 1
        cursor.end = cursor.next + cursor.size
    prefetch(<void*>cursor.next, 0, 3)
    cursor.next += LINE


cdef inline void prefetch_run(address start, Py_ssize_t size) noexcept nogil:
    """Prefetch `size` bytes from `start` on."""
    cdef address end = start + size
    while start < end:
        prefetch(<void*>start, 0, 3)
        start += LINE
