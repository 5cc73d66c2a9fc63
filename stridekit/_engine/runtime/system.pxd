"""The operating system. `linux.pyx`, `macos.pyx` or `windows.pyx` is built as this module."""

cdef enum:
    MAX_THREADS = 256
    HUGE_PAGE = 1 << 21

ctypedef void* Thread
ctypedef void* (*ThreadMain)(void* argument) noexcept nogil

cdef extern from "system.h" nogil:
    Py_ssize_t atomic_get(Py_ssize_t* place)
    void atomic_set(Py_ssize_t* place, Py_ssize_t value)
    Py_ssize_t atomic_add(Py_ssize_t* place, Py_ssize_t value)  # It returns the value from before the addition.
    void atomic_or(int* place, int bits)
    Py_ssize_t atomic_swap(Py_ssize_t* place, Py_ssize_t value)
    void relax()  # It tells the CPU that this thread is spinning.

cdef extern from "<fenv.h>" nogil:
    ctypedef struct fenv_t:
        pass
    int fegetenv(fenv_t* mode)
    int fesetenv(const fenv_t* mode)

# Return the size of a core's data cache at level 1 or 2, or of one cache at level 3. Return 0 if it is unknown.
cdef Py_ssize_t cache_size(int level) noexcept nogil
# Return the time on a clock that never goes back.
cdef Py_ssize_t microseconds() noexcept nogil

# Start a thread that may run on any of the process's cores. Return NULL if the system refuses.
cdef Thread start_thread(const char* name, ThreadMain main, void* argument) noexcept nogil
cdef void join_thread(Thread thread) noexcept nogil

# These take a `Condition` and a `Mutex` of `locks.pxd`. A wait ends once `microseconds()` reaches the deadline.
cdef void init_condition(void* condition) noexcept nogil
cdef void wait_until(void* condition, void* mutex, Py_ssize_t deadline) noexcept nogil

# Map whole pages of zeros, or return NULL. On Linux, a mapping that can hold a huge page starts at the edge of one.
cdef char* map_pages(size_t size) noexcept nogil
cdef void unmap_pages(char* start, size_t size) noexcept nogil
cdef void advise_huge_pages(char* start, size_t size) noexcept nogil
# Return whether `unmap_pages` can unmap a part of a mapping.
cdef bint can_cut_mappings() noexcept nogil
# Return whether this system has `move_huge_page`.
cdef bint can_move_pages() noexcept nogil
# Move an aligned range of the size of a huge page onto another without copying it, and leave the source unmapped.
# Return False if that fails, in which case the target may have been unmapped all the same.
cdef bint move_huge_page(char* target, char* source) noexcept nogil
cdef size_t page_size() noexcept nogil
# Return the bytes that the process has in RAM, or 0 if unknown. Mapped files are left out where the system allows.
cdef Py_ssize_t resident_bytes() noexcept nogil
# Return whether pages that we merely keep mapped could make another library's allocation fail.
cdef bint rations_address_space() noexcept nogil
