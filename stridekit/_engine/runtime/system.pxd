"""The operating system. `linux.pyx`, `macos.pyx` or `windows.pyx` is built as this module."""

cdef enum:
    MAX_THREADS = 256
    HUGE_PAGE = 1 << 21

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

# Map whole pages of zeros, or return NULL. On Linux, a mapping that can hold a huge page starts at the edge of one.
cdef char* map_pages(size_t size) noexcept nogil
cdef void unmap_pages(char* start, size_t size) noexcept nogil
cdef void advise_huge_pages(char* start, size_t size) noexcept nogil
# Whether `unmap_pages` takes a part of a mapping.
cdef bint can_cut_mappings() noexcept nogil
# Whether `move_huge_page` can succeed. That moves an aligned range of the size of a huge page onto another, without
# copying it, and leaves the source unmapped. If it returns False, the target may have been unmapped all the same.
cdef bint can_move_pages() noexcept nogil
cdef bint move_huge_page(char* target, char* source) noexcept nogil
cdef size_t page_size() noexcept nogil
# The memory that the process has in RAM, without mapped files where the system tells them apart; 0 if it is unknown.
cdef Py_ssize_t resident_bytes() noexcept nogil
# Whether pages that we merely keep mapped could make another's allocation fail.
cdef bint rations_address_space() noexcept nogil
