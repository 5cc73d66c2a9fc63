"""NumPy data handlers that give large arrays their memory from `cache.pyx`.

Each handler lends blocks to large arrays, and passes all other requests to a fallback allocator:

    handler for      fallback                      is set
    results of ops   `malloc`, aligned to a line   only while we allocate
    `empty`          the same                      only while we allocate
    all arrays       NumPy's own allocator         under `accelerate`

NumPy calls a handler from any thread, and after the interpreter has ended, so the handlers use no Python.
"""

cimport numpy as cnp
from cpython.contextvars cimport PyContext_Copy, PyContext_Enter, PyContext_Exit
from cpython.pycapsule cimport PyCapsule_GetName, PyCapsule_GetPointer, PyCapsule_New
from cpython.ref cimport Py_INCREF, PyObject
from libc.stdlib cimport calloc, free, malloc, realloc
from libc.string cimport memcpy, strcpy

from stridekit._engine.runtime cimport locks, system
from stridekit._engine.runtime.cache cimport (
    FILLED, SMALLEST_BLOCK, UNKNOWN, ZEROED, PageBlock, Use, allow_huge_pages, obtain_block, release_block,
    shorten_block,
)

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
    ALIGNMENT = 64
    MOST_LOANS = 4096  # Linux allows a process about 65,000 mappings, and a block can take several.
    BUCKETS = 4093

cdef struct Handler:
    PyDataMem_Handler table  # What NumPy sees. Its context points back to this struct.
    PyDataMemAllocator fallback
    Use use  # What is known of the arrays that do not ask for zeros.

cdef struct Loan:  # A block that an array owns.
    PageBlock block
    Loan* next  # The next loan in the same bucket.

cdef size_t page = system.page_size()
cdef locks.Mutex mutex  # It guards the loans.
cdef Loan* loans[BUCKETS]  # A hash table, by the start of the block.
cdef Py_ssize_t loan_count = 0
cdef Handler for_results, for_empty, for_all_arrays


cdef cnp.ndarray new_result(cnp.dtype dtype, int ndim, Py_ssize_t* extents, Py_ssize_t* strides, bint is_empty):
    """Make an array with dense `strides`. If the user has set a NumPy data handler, that handler allocates it.

    `is_empty` says that the array is for `empty` or a similar function. Such an array is aligned even if it is small,
    and its pages may never be touched.
    """
    cdef size_t size = dtype.itemsize
    for dim in range(ndim):
        size *= extents[dim]
    if size < SMALLEST_BLOCK and not is_empty or is_custom_handler(PyDataMem_GetHandler()):
        return new_array(dtype, ndim, extents, strides)
    if size >= system.HUGE_PAGE:
        allow_huge_pages(_get_madvise_hugepage())
    context = PyContext_Copy(empty_context if is_empty else result_context)
    PyContext_Enter(context)
    try:
        return new_array(dtype, ndim, extents, strides)
    finally:
        PyContext_Exit(context)


cdef inline bint is_custom_handler(handler) noexcept:
    """Return whether a data handler is one that the user has set, and so neither NumPy's default nor ours."""
    return handler is not <object>PyDataMem_DefaultHandler and handler is not all_arrays_capsule


cdef inline cnp.ndarray new_array(cnp.dtype dtype, int ndim, Py_ssize_t* extents, Py_ssize_t* strides):
    Py_INCREF(dtype)
    return <cnp.ndarray>PyArray_NewFromDescr(
        cnp.ndarray, dtype, ndim, extents, NULL if ndim < 2 else strides, NULL, 0, NULL
    )


def handlers():
    """For `accelerate`: return the context variable with NumPy's handler, its default, and ours for all arrays."""
    allow_huge_pages(_get_madvise_hugepage())
    return next(iter(result_context)), <object>PyDataMem_DefaultHandler, all_arrays_capsule


# The functions that NumPy calls

cdef void* allocate(void* context, size_t size) noexcept nogil:
    cdef const Handler* handler = <Handler*>context
    cdef void* data = lend(size, handler.use) if size >= SMALLEST_BLOCK else NULL
    return data if data != NULL else handler.fallback.malloc(handler.fallback.ctx, size)


cdef void* allocate_zeros(void* context, size_t count, size_t size) noexcept nogil:
    cdef const Handler* handler = <Handler*>context
    cdef void* data = lend(count * size, ZEROED) if count * size >= SMALLEST_BLOCK else NULL
    return data if data != NULL else handler.fallback.calloc(handler.fallback.ctx, count, size)


cdef void release(void* context, void* data, size_t size) noexcept nogil:
    cdef const Handler* handler = <Handler*>context
    cdef Loan* loan = remove_loan(data)
    if loan == NULL:
        handler.fallback.free(handler.fallback.ctx, data, size)
    else:
        end_loan(loan)


cdef void* reallocate(void* context, void* data, size_t size) noexcept nogil:
    """A block shrinks in place. An array that outgrows its block moves to the fallback, which is good at growing."""
    cdef const Handler* handler = <Handler*>context
    cdef Loan* loan = remove_loan(data)
    if loan == NULL:
        return handler.fallback.realloc(handler.fallback.ctx, data, size)
    if SMALLEST_BLOCK <= size <= loan.block.size and shorten_block(&loan.block, size):
        add_loan(loan)
        return data
    cdef void* moved = handler.fallback.realloc(handler.fallback.ctx, NULL, size)
    if moved == NULL:
        add_loan(loan)
        return NULL
    memcpy(moved, data, min(size, loan.block.size))
    end_loan(loan)
    return moved


# The loans

cdef void lock() noexcept nogil:
    locks.lock_mutex(&mutex)


cdef void unlock() noexcept nogil:
    locks.unlock_mutex(&mutex)


cdef void* lend(size_t size, Use use) noexcept nogil:
    """Return the start of a new loan, or NULL if there are too many loans or there is no memory."""
    if system.atomic_get(&loan_count) >= MOST_LOANS:
        return NULL
    cdef Loan* loan = <Loan*>malloc(sizeof(Loan))
    if loan == NULL:
        return NULL
    loan.block = obtain_block(size, use)
    if loan.block.start == NULL:
        free(loan)
        return NULL
    add_loan(loan)
    return loan.block.start


cdef void end_loan(Loan* loan) noexcept nogil:
    release_block(loan.block)
    free(loan)


cdef inline Loan** bucket_of(void* data) noexcept nogil:
    return &loans[(<size_t>data >> 12) % BUCKETS]


cdef void add_loan(Loan* loan) noexcept nogil:
    cdef Loan** bucket = bucket_of(loan.block.start)
    lock()
    loan.next = bucket[0]
    bucket[0] = loan
    unlock()
    system.atomic_add(&loan_count, 1)


cdef inline Loan* remove_loan(void* data) noexcept nogil:
    """Take the loan that starts at `data` out of the table. Return NULL if the memory is the fallback's."""
    if <size_t>data & (page - 1):
        return NULL
    cdef Loan** link = bucket_of(data)
    lock()
    while link[0] != NULL and link[0].block.start != data:
        link = &link[0].next
    cdef Loan* loan = link[0]
    if loan != NULL:
        link[0] = loan.next
        system.atomic_add(&loan_count, -1)
    unlock()
    return loan


# The aligned fallback. The byte before the data holds the data's offset from the start of the allocation.

cdef inline void* aligned_in(void* allocation) noexcept nogil:
    if allocation == NULL:
        return NULL
    cdef size_t offset = ALIGNMENT - <size_t>allocation % ALIGNMENT
    cdef unsigned char* data = <unsigned char*>allocation + offset
    (data - 1)[0] = offset
    return data


cdef inline size_t offset_of(void* data) noexcept nogil:
    return (<unsigned char*>data - 1)[0]


cdef void* aligned_malloc(void* context, size_t size) noexcept nogil:
    return aligned_in(malloc(size + ALIGNMENT))


cdef void* aligned_calloc(void* context, size_t count, size_t size) noexcept nogil:
    return aligned_in(calloc(count * size + ALIGNMENT, 1))


cdef void* aligned_realloc(void* context, void* data, size_t size) noexcept nogil:
    """The data keep their offset, so after a move they have only the alignment of `malloc`."""
    if data == NULL:
        return aligned_malloc(context, size)
    cdef size_t offset = offset_of(data)
    cdef char* allocation = <char*>realloc(<char*>data - offset, size + ALIGNMENT)
    return NULL if allocation == NULL else allocation + offset


cdef void aligned_release(void* context, void* data, size_t size) noexcept nogil:
    if data != NULL:
        free(<char*>data - offset_of(data))


# Making the handlers

cdef object capsule_of(Handler* handler, PyDataMemAllocator fallback, Use use):
    """Fill in a handler, and wrap it for NumPy."""
    strcpy(handler.table.name, b"stridekit")
    handler.table.version = 1
    handler.table.allocator = PyDataMemAllocator(handler, allocate, allocate_zeros, reallocate, release)
    handler.fallback = fallback
    handler.use = use
    # NumPy runs `strcmp` on the capsule's name for each array, at a speed that depends on the string's address. So the
    # capsule reuses NumPy's own string.
    capsule = PyCapsule_New(&handler.table, PyCapsule_GetName(<object>PyDataMem_DefaultHandler), NULL)
    Py_INCREF(capsule)  # Arrays may outlive this module.
    return capsule


cdef object context_with(capsule):
    """Return a context in which NumPy's handler is `capsule`. Entering it costs far less than setting the handler."""
    context = contextvars.Context()
    PyContext_Enter(context)
    PyDataMem_SetHandler(capsule)
    PyContext_Exit(context)
    return context


locks.init_mutex(&mutex)
locks.at_fork(lock, unlock, unlock)

cdef PyDataMemAllocator aligned = PyDataMemAllocator(
    NULL, aligned_malloc, aligned_calloc, aligned_realloc, aligned_release
)
cdef PyDataMem_Handler* numpy_handler = <PyDataMem_Handler*>PyCapsule_GetPointer(
    <object>PyDataMem_DefaultHandler, b"mem_handler"
)
cdef object result_context = context_with(capsule_of(&for_results, aligned, FILLED))
cdef object empty_context = context_with(capsule_of(&for_empty, aligned, UNKNOWN))
cdef object all_arrays_capsule = capsule_of(&for_all_arrays, numpy_handler.allocator, UNKNOWN)
