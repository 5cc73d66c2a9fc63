cimport cython
cimport numpy as cnp


cdef extern from *:
    object PyArray_NewFromDescr(
        type kind, cnp.dtype stolen, int ndim, Py_ssize_t* shape, Py_ssize_t* strides, void* data, int flags, void* like
    )

cdef enum:
    INLINE_DIMS = 8


@cython.final
cdef class View:
    cdef readonly object array, dtype, backend, memory
    cdef readonly Py_ssize_t ndim, itemsize, offset, device
    cdef char* data  # What `offset` counts from; NULL for an array that is not NumPy's.
    cdef Py_ssize_t* extents
    cdef Py_ssize_t* steps
    cdef Py_ssize_t room[2 * INLINE_DIMS]
    cdef bytearray more_room

    cdef int reserve(self, Py_ssize_t ndim) except -1
    cdef View blank(self, Py_ssize_t ndim)
    cdef View clone(self)
    cdef void attach(self, cnp.ndarray array) noexcept

    cpdef Py_ssize_t extent(self, Py_ssize_t dim) noexcept
    cpdef Py_ssize_t stride(self, Py_ssize_t dim) noexcept
    cpdef Py_ssize_t count(self) noexcept
    cpdef bint has_shape_of(self, View other) noexcept
    cpdef bint has_integers(self) noexcept
    cpdef bint has_numbers(self) noexcept
    cpdef bint has_native_numbers(self) noexcept
    cpdef bint has_references(self) noexcept
    cpdef bint is_contiguous(self) noexcept
    cpdef bint is_nested(self) noexcept
    cpdef bint is_read_only(self) noexcept

    cpdef View permuted(self, tuple dims)
    cpdef View swapped(self, Py_ssize_t first, Py_ssize_t second)
    cpdef View sliced(self, Py_ssize_t dim, Py_ssize_t start, Py_ssize_t count, Py_ssize_t step=*)
    cpdef View selected(self, Py_ssize_t dim, Py_ssize_t index)
    cpdef View inserted(self, Py_ssize_t dim, Py_ssize_t extent, Py_ssize_t stride=*)
    cpdef View repeated(self, Py_ssize_t dim, Py_ssize_t extent)
    cpdef View split(self, Py_ssize_t dim, Py_ssize_t outer, Py_ssize_t inner)
    cpdef View diagonal(self, Py_ssize_t offset, Py_ssize_t first, Py_ssize_t second)
    cpdef View spread(self, View like, Py_ssize_t first)
    cpdef View restrided(self, shape, strides, Py_ssize_t shift=*)
    cpdef View reshaped(self, tuple shape)
    cpdef View retyped(self, dtype)
    cpdef View dense(self, dtype, tuple order)
    cpdef View placed(self, backend, Py_ssize_t device)
    cpdef View distinct(self)
    cpdef numpy(self)
    cpdef Py_ssize_t only_index(self) except? -1


cpdef View host_view(array, backend)
cpdef dtype_of(array)
cpdef int rank_of(array) noexcept
cpdef mapping_of(array)
cpdef bint bounds_meet(first, second) noexcept


cdef struct Borrowed:
    char* data
    Py_ssize_t ndim, itemsize
    Py_ssize_t* extents
    Py_ssize_t* steps
    void* dtype


cdef inline Borrowed borrow(item) noexcept:
    """The fields of a View or a NumPy array, so that a long list of arrays needs no View for each."""
    if type(item) is View:
        return Borrowed(
            (<View>item).data + (<View>item).offset, (<View>item).ndim, (<View>item).itemsize, (<View>item).extents,
            (<View>item).steps, <void*>(<View>item).dtype,
        )
    return Borrowed(
        cnp.PyArray_BYTES(<cnp.ndarray>item), cnp.PyArray_NDIM(<cnp.ndarray>item),
        cnp.PyArray_ITEMSIZE(<cnp.ndarray>item), <Py_ssize_t*>cnp.PyArray_DIMS(<cnp.ndarray>item),
        <Py_ssize_t*>cnp.PyArray_STRIDES(<cnp.ndarray>item), <void*>cnp.PyArray_DESCR(<cnp.ndarray>item),
    )


@cython.cdivision(True)
cdef inline bint restride(Borrowed seen, Py_ssize_t ndim, const Py_ssize_t* extents, Py_ssize_t* steps) noexcept:
    """Find the steps that give the same elements, in C order, other extents. Returns False if there are none."""
    cdef Py_ssize_t dim, old = seen.ndim, run = 1, step = seen.itemsize
    for dim in reversed(range(ndim)):
        while extents[dim] < 1 or run % extents[dim]:  # `run` evenly spaced elements are left to share out
            old -= 1
            if old < 0 or run != 1 and seen.extents[old] != 1 and seen.steps[old] != step * run:
                return False
            if run == 1:
                step = seen.steps[old]
            run *= seen.extents[old]
        steps[dim] = step
        step *= extents[dim]
        run //= extents[dim]
    return True
