"""The operating system. `linux.pyx`, `macos.pyx` or `windows.pyx` is built as this module."""

cdef enum:
    MAX_THREADS = 256

ctypedef void* Thread
ctypedef void* (*ThreadMain)(void* argument) noexcept nogil

cdef extern from "system.h" nogil:
    Py_ssize_t atomic_get(Py_ssize_t* place)
    void atomic_set(Py_ssize_t* place, Py_ssize_t value)
    Py_ssize_t atomic_add(Py_ssize_t* place, Py_ssize_t value)
    void atomic_or(int* place, int bits)
    Py_ssize_t atomic_swap(Py_ssize_t* place, Py_ssize_t value)
    void relax()

cdef extern from "<fenv.h>" nogil:
    ctypedef struct fenv_t:
        pass
    int fegetenv(fenv_t* mode)
    int fesetenv(const fenv_t* mode)

# The bytes of a core's data cache at level 1 or 2, or of one instance at level 3; 0 if that is unknown.
cdef Py_ssize_t cache_size(int level) noexcept nogil
cdef Py_ssize_t microseconds() noexcept nogil

# A thread runs on all of the process's cores. NULL if none could be started.
cdef Thread start_thread(const char* name, ThreadMain main, void* argument) noexcept nogil
cdef void join_thread(Thread thread) noexcept nogil

# For a `Condition` and a `Mutex` of `locks.pxd`. The wait ends at the latest when `microseconds()` is at the deadline.
cdef void init_condition(void* condition) noexcept nogil
cdef void wait_until(void* condition, void* mutex, Py_ssize_t deadline) noexcept nogil

# Whole pages of zeros, or NULL. The first is small in any case, so that a header there costs little.
cdef char* map_pages(size_t size, bint huge) noexcept nogil
# NULL if the system cannot; then the pages stay as they are.
cdef char* remap_pages(char* start, size_t size, size_t new_size) noexcept nogil
cdef void unmap_pages(char* start, size_t size) noexcept nogil
cdef size_t page_size() noexcept nogil
# Whether pages that we merely keep mapped could make another's allocation fail.
cdef bint rations_address_space() noexcept nogil
