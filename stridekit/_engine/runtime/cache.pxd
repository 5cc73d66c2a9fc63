"""The interface of the page cache in `cache.pyx`. NumPy's allocator hooks in `memory.pyx` call it."""

cdef enum:
    SMALLEST_BLOCK = 1 << 18  # For a smaller array, switching NumPy's allocator costs more than the cache gains.

cdef enum Use:  # What is known of how an array will be written.
    FILLED  # Every byte is written at once, as in the result of an op.
    UNKNOWN  # Some pages may never be touched, as in the result of `empty`.
    ZEROED  # Some pages may never be touched, and all must read as zeros.

cdef struct PageBlock:  # Whole pages that lie side by side.
    char* start
    size_t size
    Py_ssize_t mapping  # The serial number of the mapping that the pages were cut from.
    bint is_recycled  # Whether the block came from the cache, and not from the system.
    bint was_cleared  # Whether the block came from the cache and was filled with zeros.
    Py_ssize_t freed_at  # When the block entered the cache, in microseconds.

cdef void allow_huge_pages(bint allowed) noexcept nogil
cdef PageBlock obtain_block(size_t size, Use use) noexcept nogil
cdef void release_block(PageBlock block) noexcept nogil
cdef bint shorten_block(PageBlock* block, size_t size) noexcept nogil
cpdef void empty_cache() noexcept nogil
