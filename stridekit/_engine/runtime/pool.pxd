"""What the engine uses of the thread pool in `pool.pyx`."""

# A `Work` does the units of a job from `first` up to `last`, with the scratch memory of the thread that calls it.
ctypedef void (*Work)(const void* job, Py_ssize_t first, Py_ssize_t last, void* scratch) noexcept nogil

cdef enum:
    SCRATCH_BYTES = 17 << 16  # Each thread has this much scratch memory, in pages of its own that begin as zeros.

cdef struct Sharing:  # How one job is to be shared.
    Py_ssize_t threads  # At most this many threads are worth using. It is no more than `thread_limit()`.
    Py_ssize_t tasks  # The units are cut into about this many tasks. A thread takes one task at a time.
    Py_ssize_t wakes  # This many workers are worth waking or starting. A tight loop wakes all that it can use.
    bint goes_back  # Each thread takes the tasks of its own range of units from the last to the first.
    Py_ssize_t spin_microseconds  # After the job, a worker looks for another for this long before it sleeps.

cdef Py_ssize_t thread_limit() noexcept nogil
cdef void heed_data_loader() noexcept
cdef void* thread_scratch() noexcept nogil
cdef void wake_early() noexcept nogil
cdef void share(Work work, const void* job, Py_ssize_t units, Sharing sharing, void* scratch) noexcept nogil
