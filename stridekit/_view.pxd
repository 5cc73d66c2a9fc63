"""The C fields and methods of a View, and `Borrowed`, which reads a View or a NumPy array in the same way."""

cimport cython
cimport numpy as cnp


cdef extern from *:
    object PyArray_NewFromDescr(
        type kind, cnp.dtype stolen, int ndim, Py_ssize_t* shape, Py_ssize_t* strides, void* data, int flags, void* like
    )

cdef enum:
    INLINE_DIMS = 8  # A view with no more dims than this keeps its shape and strides inside itself.


@cython.final
cdef class View:
    cdef readonly object array  # This array holds the elements. It is None in a view that only describes a layout.
    cdef readonly object dtype
    cdef readonly object backend  # This Backend runs the primitives on `array`.
    cdef readonly object memory  # Views on a device whose `memory` objects differ are known not to overlap.
    cdef readonly Py_ssize_t ndim
    cdef readonly Py_ssize_t itemsize
    cdef readonly Py_ssize_t offset  # The view's first element lies this many bytes after that of `array`.
    cdef readonly Py_ssize_t device  # This number tells the backend's devices apart.
    cdef char* data  # This is the address of the first element of `array`, or NULL if that is not a NumPy array.
    cdef Py_ssize_t* extents  # These are the lengths of the dims.
    cdef Py_ssize_t* steps  # These are the strides of the dims, in bytes.
    cdef Py_ssize_t inline_storage[2 * INLINE_DIMS]  # `extents` and `steps` point into this if they fit.
    cdef bytearray heap_storage  # `extents` and `steps` point into this if there are over INLINE_DIMS dims.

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


# These fields point into a View or a NumPy array and own nothing. They hold while that lives and is not reshaped.
cdef struct Borrowed:
    char* data  # This is the address of the first element, with a View's offset already added.
    Py_ssize_t ndim
    Py_ssize_t itemsize
    Py_ssize_t* extents  # These are the lengths of the dims.
    Py_ssize_t* steps  # These are the strides of the dims, in bytes.
    void* dtype  # This points to the NumPy dtype object.


cdef inline Borrowed borrow(item) noexcept:
    """Return the fields of a View or a NumPy array, so that a long list of arrays needs no View for each."""
    if type(item) is View:
        # A view that is not on the host has NULL for `data`. C forbids adding to that, so the sum is of integers.
        start = <Py_ssize_t>(<View>item).data + (<View>item).offset
        return Borrowed(
            <char*>start, (<View>item).ndim, (<View>item).itemsize, (<View>item).extents, (<View>item).steps,
            <void*>(<View>item).dtype,
        )
    return Borrowed(
        cnp.PyArray_BYTES(<cnp.ndarray>item), cnp.PyArray_NDIM(<cnp.ndarray>item),
        cnp.PyArray_ITEMSIZE(<cnp.ndarray>item), <Py_ssize_t*>cnp.PyArray_DIMS(<cnp.ndarray>item),
        <Py_ssize_t*>cnp.PyArray_STRIDES(<cnp.ndarray>item), <void*>cnp.PyArray_DESCR(<cnp.ndarray>item),
    )


@cython.cdivision(True)
cdef inline bint restride(Borrowed source, Py_ssize_t ndim, const Py_ssize_t* extents, Py_ssize_t* steps) noexcept:
    """Fill in the `steps` that show the elements of `source`, in C order, with the new `extents`.

    Return False if no steps can do that, so that the reshape needs a copy. From the innermost dim outwards, old dims
    are merged into a run of evenly spaced elements until the next new dim can be cut from that run.
    """
    cdef Py_ssize_t dim
    cdef Py_ssize_t old_dim = source.ndim
    cdef Py_ssize_t run = 1  # This many evenly spaced elements have not yet been given to a new dim.
    cdef Py_ssize_t step = source.itemsize  # The elements of the run lie this many bytes apart.
    for dim in reversed(range(ndim)):
        while extents[dim] < 1 or run % extents[dim]:
            old_dim -= 1
            if old_dim < 0:
                return False
            if run == 1:
                step = source.steps[old_dim]
            elif source.extents[old_dim] != 1 and source.steps[old_dim] != step * run:
                return False
            run *= source.extents[old_dim]
        steps[dim] = step
        step *= extents[dim]
        run //= extents[dim]
    return True
