"""Memory for large results: aligned, on huge pages, and recycled, since page faults cost more than a copy.

NumPy calls the allocator from any thread, and after the interpreter has ended, so that uses no Python.
"""

cimport numpy as cnp
from cpython.contextvars cimport PyContext_Copy, PyContext_Enter, PyContext_Exit
from cpython.pycapsule cimport PyCapsule_GetName, PyCapsule_GetPointer, PyCapsule_New
from cpython.ref cimport Py_INCREF, PyObject
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memmove, memset, strcpy

from stridekit._runtime cimport locks, system

import contextvars

from numpy._core.multiarray import _get_madvise_hugepage

cnp.import_array()

cdef extern from *:
    PyObject* PyDataMem_DefaultHandler
    object PyDataMem_GetHandler()
    object PyDataMem_SetHandler(object handler)
    object PyArray_NewFromDescr(
        type kind, cnp.dtype stolen, int ndim, Py_ssize_t* shape, Py_ssize_t* strides, void* data, int flags, void* like
    )

    ctypedef struct PyDataMemAllocator:
        void* ctx
        void* (*malloc)(void* context, size_t size) noexcept nogil
        void* (*calloc)(void* context, size_t count, size_t size) noexcept nogil
        void* (*realloc)(void* context, void* data, size_t size) noexcept nogil
        void (*free)(void* context, void* data, size_t size) noexcept nogil

    ctypedef struct PyDataMem_Handler:
        char name[127]
        unsigned char version
        PyDataMemAllocator allocator

cdef enum:
    HEADER = 64  # Before the data, and their alignment. It holds their `Block`.
    MAPPED_FROM = 1 << 18  # Below this, changing NumPy's allocator costs more than it gains.
    HUGE_FROM = 1 << 20
    FRESH_ZEROS_FROM = 1 << 25  # As in glibc. So large an array of zeros is often left mostly untouched.
    SLOTS = 128
    BUCKETS = 4093
    IDLE_MICROSECONDS = 1_500_000
    RECHECK_MICROSECONDS = 500

cdef struct Block:
    char* start
    size_t size
    bint is_mapped  # Then the data begin on its second page. Else it is from `malloc`.
    Py_ssize_t freed_at

cdef struct Sweeper:  # The thread that gives idle blocks back. It ends when the cache has fallen out of use.
    system.Thread thread  # NULL once it has been joined.
    locks.Condition alarm
    Py_ssize_t last_kept
    bint is_running

cdef Block cache[SLOTS]  # Oldest first.
cdef Py_ssize_t cached = 0
cdef size_t cached_bytes = 0, cache_limit = 0, page = system.page_size()
cdef Py_ssize_t huge_pages = True, rationed = False, checked_at = 0
cdef Sweeper sweeper
cdef locks.Mutex mutex  # For the cache, the sweeper and the loans.
cdef PyDataMem_Handler functions, general_functions
cdef PyDataMemAllocator numpys
cdef void* loans[BUCKETS]  # A hash set of the data that the allocator for all arrays has given out.


cdef cnp.ndarray new_result(cnp.dtype dtype, int ndim, Py_ssize_t* extents, Py_ssize_t* strides, bint aligned):
    """An array with dense `strides`. Large ones, and those that must be `aligned`, get recycled memory.

    An allocator that the user has given NumPy comes first.
    """
    cdef size_t size = dtype.itemsize
    for dim in range(ndim):
        size *= extents[dim]
    if size < MAPPED_FROM and not aligned or is_users(PyDataMem_GetHandler()):
        return new_array(dtype, ndim, extents, strides)
    if size >= HUGE_FROM:
        system.atomic_set(&huge_pages, _get_madvise_hugepage())
    context = PyContext_Copy(recycling)
    PyContext_Enter(context)
    try:
        return new_array(dtype, ndim, extents, strides)
    finally:
        PyContext_Exit(context)


cdef inline bint is_users(current) noexcept:
    return current is not <object>PyDataMem_DefaultHandler and current is not general_handler


cdef inline cnp.ndarray new_array(cnp.dtype dtype, int ndim, Py_ssize_t* extents, Py_ssize_t* strides):
    Py_INCREF(dtype)
    return <cnp.ndarray>PyArray_NewFromDescr(
        cnp.ndarray, dtype, ndim, extents, NULL if ndim < 2 else strides, NULL, 0, NULL
    )


def handlers():
    """For `accelerate`: the context variable with NumPy's allocator, its default, and ours for all arrays."""
    system.atomic_set(&huge_pages, _get_madvise_hugepage())
    return next(iter(recycling)), <object>PyDataMem_DefaultHandler, general_handler


def set_cache_limit(size_t limit):
    global cache_limit
    lock()
    cache_limit = limit
    shrink(limit, SLOTS)
    unlock()


def cache_state():
    """The bytes in the cache, and its limit."""
    lock()
    cdef size_t held = cached_bytes, limit = cache_limit
    unlock()
    return held, limit


cpdef void empty_cache() noexcept nogil:
    lock()
    shrink(0, 0)
    unlock()


# The cache

cdef void lock() noexcept nogil:
    locks.lock_mutex(&mutex)


cdef void unlock() noexcept nogil:
    locks.unlock_mutex(&mutex)


cdef Block remove(Py_ssize_t slot) noexcept nogil:
    global cached, cached_bytes
    cdef Block block = cache[slot]
    cached -= 1
    cached_bytes -= block.size
    memmove(&cache[slot], &cache[slot + 1], (cached - slot) * sizeof(Block))
    return block


cdef void shrink(size_t size, Py_ssize_t slots) noexcept nogil:
    cdef Block oldest
    while cached_bytes > size or cached > slots:
        oldest = remove(0)
        system.unmap_pages(oldest.start, oldest.size)


cdef Block recycled(size_t size) noexcept nogil:
    """The newest block that fits with little to spare, as it is the likeliest to be in the CPU's caches."""
    cdef Block block = Block(NULL, 0, True, 0)
    cdef Py_ssize_t slot
    lock()
    for slot in reversed(range(cached)):
        if fits(size, cache[slot]):
            block = remove(slot)
            break
    unlock()
    return block


cdef inline bint fits(size_t size, Block block) noexcept nogil:
    return size <= block.size - page <= size + size // 4


cdef bint keep(Block block) noexcept nogil:
    global cached, cached_bytes
    block.freed_at = system.microseconds()
    if is_rationed(block.freed_at):
        empty_cache()
        return False
    lock()
    cdef bint kept = MAPPED_FROM <= block.size <= cache_limit and (sweeper.is_running or start_sweeper())
    if kept:
        shrink(cache_limit - block.size, SLOTS - 1)
        cache[cached], sweeper.last_kept = block, block.freed_at
        cached += 1
        cached_bytes += block.size
    unlock()
    return kept


cdef bint is_rationed(Py_ssize_t now) noexcept nogil:
    """A program may set its limits at any time, but asking for each result would slow the smaller ones."""
    if now - system.atomic_get(&checked_at) > RECHECK_MICROSECONDS:
        system.atomic_set(&rationed, system.rations_address_space())
        system.atomic_set(&checked_at, now)
    return system.atomic_get(&rationed)


cdef bint start_sweeper() noexcept nogil:
    join_sweeper()
    sweeper.thread = system.start_thread("stridekit-cache", sweep, NULL)
    sweeper.is_running = sweeper.thread != NULL
    return sweeper.is_running


cdef void join_sweeper() noexcept nogil:
    if sweeper.thread != NULL:
        system.join_thread(sweeper.thread)
    sweeper.thread = NULL


cdef void* sweep(void* unused) noexcept nogil:
    lock()
    while True:
        due = (cache[0].freed_at if cached else sweeper.last_kept) + IDLE_MICROSECONDS
        if system.microseconds() < due:
            system.wait_until(&sweeper.alarm, &mutex, due)
        elif cached:
            shrink(cached_bytes, cached - 1)
        else:
            break
    sweeper.is_running = False
    unlock()
    return NULL


cdef void before_fork() noexcept nogil:
    """Leave no sweeper, and no blocks, which both processes would have to copy before they could write to them."""
    lock()
    while sweeper.is_running:
        shrink(0, 0)
        sweeper.last_kept = -IDLE_MICROSECONDS
        locks.send_signal(&sweeper.alarm)
        unlock()
        locks.give_way()
        lock()
    join_sweeper()


# NumPy's allocator

cdef inline Block block_of(void* data) noexcept nogil:
    return (<Block*>(<char*>data - HEADER))[0]


cdef inline char* data_of(Block block) noexcept nogil:
    """Also writes the header."""
    if block.start == NULL:
        return NULL
    cdef char* data = block.start + (page if block.is_mapped else HEADER + -<size_t>block.start % HEADER)
    (<Block*>(data - HEADER))[0] = block
    return data


cdef size_t pages_for(size_t size) noexcept nogil:
    """The bytes to map: with the header's page, and with room for the next result to be a little larger."""
    cdef size_t room = 0 if is_rationed(system.microseconds()) else size // 16
    return (size + room + 2 * page - 1) // page * page


cdef void* obtain(size_t size, bint zeroed) noexcept nogil:
    cdef Block block
    if size < MAPPED_FROM:
        block = Block(<char*>malloc(size + 2 * HEADER), size + 2 * HEADER, False, 0)
    else:
        block = Block(NULL, 0, True, 0) if zeroed and size >= FRESH_ZEROS_FROM else recycled(size)
        if block.start == NULL:
            zeroed = False  # New pages are, and stay untouched until they are used.
            block.size = pages_for(size)
            block.start = system.map_pages(block.size, system.atomic_get(&huge_pages))
        if block.start == NULL:
            empty_cache()
            block.size = (size + 2 * page - 1) // page * page
            block.start = system.map_pages(block.size, system.atomic_get(&huge_pages))
    cdef char* data = data_of(block)
    return memset(data, 0, size) if zeroed and data != NULL else data


cdef void* allocate(void* context, size_t size) noexcept nogil:
    return obtain(size, False)


cdef void* allocate_zeros(void* context, size_t count, size_t size) noexcept nogil:
    return obtain(count * size, True)


cdef void release(void* context, void* data, size_t size) noexcept nogil:
    if data == NULL:
        return
    cdef Block block = block_of(data)
    if not block.is_mapped:
        free(block.start)
    elif not keep(block):
        system.unmap_pages(block.start, block.size)


cdef void* reallocate(void* context, void* data, size_t size) noexcept nogil:
    if data == NULL:
        return allocate(context, size)
    cdef Block block = block_of(data)
    cdef void* moved = NULL
    cdef size_t whole
    if block.is_mapped:
        if fits(size, block):
            return data
        whole = pages_for(size)
        moved = data_of(Block(system.remap_pages(block.start, block.size, whole), whole, True, 0))
    if moved == NULL:  # Only Linux moves pages, and not those that the program has locked or advised.
        moved = allocate(context, size)
        if moved != NULL:
            memcpy(moved, data, min(size, <size_t>(block.start + block.size - <char*>data)))
            release(context, data, 0)
    return moved


# The allocator for all of NumPy's arrays. Small ones go straight to NumPy's own, and so have no header.

cdef void* allocate_any(void* context, size_t size) noexcept nogil:
    return numpys.malloc(numpys.ctx, size) if size < MAPPED_FROM else lent(size, False)


cdef void* allocate_any_zeros(void* context, size_t count, size_t size) noexcept nogil:
    return numpys.calloc(numpys.ctx, count, size) if count * size < MAPPED_FROM else lent(count * size, True)


cdef void release_any(void* context, void* data, size_t size) noexcept nogil:
    if <size_t>data & (page - 1) == 0 and ends_loan(data):
        release(context, data, size)
    else:
        numpys.free(numpys.ctx, data, size)


cdef void* reallocate_any(void* context, void* data, size_t size) noexcept nogil:
    if not ends_loan(data):
        return numpys.realloc(numpys.ctx, data, size)
    cdef void* moved = reallocate(context, data, size) if size >= MAPPED_FROM else numpys.malloc(numpys.ctx, size)
    if moved == NULL or size >= MAPPED_FROM:
        start_loan(data if moved == NULL else moved)
    else:
        memcpy(moved, data, size)
        release(context, data, 0)
    return moved


cdef void* lent(size_t size, bint zeroed) noexcept nogil:
    cdef void* data = obtain(size, zeroed)
    if data != NULL:
        start_loan(data)
    return data


cdef inline void** link_of(void* data) noexcept nogil:
    """The room after the `Block` in a header, for the next loan in its bucket."""
    return <void**>(<char*>data - HEADER + sizeof(Block))


cdef inline void** bucket_of(void* data) noexcept nogil:
    return &loans[(<size_t>data >> 12) % BUCKETS]


cdef void start_loan(void* data) noexcept nogil:
    lock()
    link_of(data)[0] = bucket_of(data)[0]
    bucket_of(data)[0] = data
    unlock()


cdef bint ends_loan(void* data) noexcept nogil:
    """Returns whether the memory is ours."""
    lock()
    cdef void** link = bucket_of(data)
    while link[0] != NULL and link[0] != data:
        link = link_of(link[0])
    cdef bint is_ours = link[0] != NULL
    if is_ours:
        link[0] = link_of(data)[0]
    unlock()
    return is_ours


cdef object new_handler(PyDataMem_Handler* table, PyDataMemAllocator allocator):
    strcpy(table.name, b"stridekit")
    table.version, table.allocator = 1, allocator
    # NumPy compares the name for each array, in a time that depends on its address. So it is NumPy's very string.
    capsule = PyCapsule_New(table, PyCapsule_GetName(<object>PyDataMem_DefaultHandler), NULL)
    Py_INCREF(capsule)  # Results may outlive this module.
    return capsule


locks.init_mutex(&mutex)
system.init_condition(&sweeper.alarm)
locks.at_fork(before_fork, unlock, unlock)
numpys = (<PyDataMem_Handler*>PyCapsule_GetPointer(<object>PyDataMem_DefaultHandler, b"mem_handler")).allocator
cdef object handler = new_handler(&functions, PyDataMemAllocator(NULL, allocate, allocate_zeros, reallocate, release))
cdef object general_handler = new_handler(
    &general_functions, PyDataMemAllocator(NULL, allocate_any, allocate_any_zeros, reallocate_any, release_any)
)

# NumPy keeps its allocator in a context variable. Entering a context costs far less than setting and resetting that.
cdef object recycling = contextvars.Context()
PyContext_Enter(recycling)
PyDataMem_SetHandler(handler)
PyContext_Exit(recycling)
