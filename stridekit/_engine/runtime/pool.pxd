ctypedef void (*Work)(const void* job, Py_ssize_t first, Py_ssize_t last, void* scratch) noexcept nogil

cdef enum:
    SCRATCH_BYTES = 17 << 16  # Each thread's, in pages of its own that begin as zeros.

cdef struct Sharing:
    Py_ssize_t threads  # The most that are worth using, and no more than `thread_limit()`.
    Py_ssize_t tasks  # Into how many pieces to cut the units.
    bint wakes  # Whether the job pays for waking workers. Calls in a tight loop wake them all the same.
    bint goes_back  # Whether each thread begins at the end of its stretch.

cdef Py_ssize_t thread_limit() noexcept nogil
cdef void* own_scratch() noexcept nogil
cdef void share(Work work, const void* job, Py_ssize_t units, Sharing sharing, void* scratch) noexcept nogil
