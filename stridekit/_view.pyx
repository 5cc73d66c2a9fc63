"""Views: an array seen through a shape, strides and an offset, and the algebra that ops do on them."""

cimport cython
cimport numpy as cnp
from cpython.ref cimport Py_INCREF
from libc.stdlib cimport llabs
from libc.string cimport memcpy

import mmap

import numpy as np

cnp.import_array()

cdef extern from *:
    Py_ssize_t PyNumber_AsSsize_t(object number, void* error) except? -1
    void* PyDataType_METADATA(cnp.dtype dtype)
    bint PyDataType_REFCHK(cnp.dtype dtype)
    bint __builtin_mul_overflow(Py_ssize_t a, Py_ssize_t b, Py_ssize_t* product)
    bint __builtin_add_overflow(Py_ssize_t a, Py_ssize_t b, Py_ssize_t* total)

cdef object INTP = np.dtype(np.intp)


@cython.final
@cython.no_gc
@cython.freelist(32)
cdef class View:
    """View(array, dtype, shape, strides, offset=0, *, device=0, memory=None)

    The elements of `array` that lie at ``offset + sum(index * strides)``, in bytes.

    `memory` is any object that stands for the storage. Views with different ones are known not to overlap; without
    it, a result for ``out=`` is always computed apart and then copied in.

    The methods return new views and check nothing: dims must be in range and not negative.
    """

    def __init__(self, array, dtype, shape, strides, offset=0, *, device=0, memory=None):
        if len(shape) != len(strides):
            raise ValueError(f"shape {shape} and strides {strides} must have one length")
        self.array, self.dtype, self.memory, self.offset, self.device = array, np.dtype(dtype), memory, offset, device
        self.itemsize = self.dtype.itemsize
        self.data = cnp.PyArray_BYTES(array) if cnp.PyArray_Check(array) else NULL
        self.reserve(len(shape))
        for dim in range(self.ndim):
            self.extents[dim], self.steps[dim] = shape[dim], strides[dim]

    def __repr__(self):
        return f"View(dtype={self.dtype}, shape={self.shape}, strides={self.strides}, offset={self.offset})"

    @property
    def shape(self):
        return tuple([self.extents[dim] for dim in range(self.ndim)])

    @property
    def strides(self):
        return tuple([self.steps[dim] for dim in range(self.ndim)])

    @property
    def bounds(self):
        """The offset of the lowest byte, and of the one after the highest. Past 64 bits it is a `ValueError`."""
        cdef Py_ssize_t low, high
        if not span(borrow(self), self.offset, &low, &high):
            raise ValueError(f"the span of shape {self.shape} with strides {self.strides} overflows 64 bits")
        return low, high

    @property
    def addresses(self):
        """`bounds` as addresses, for a view of a NumPy array."""
        cdef Py_ssize_t low, high
        span(borrow(self), <Py_ssize_t>self.data + self.offset, &low, &high)
        return low, high

    cdef int reserve(self, Py_ssize_t ndim) except -1:
        self.extents = &self.room[0] if ndim <= INLINE_DIMS else more_room(self, ndim)
        self.ndim, self.steps = ndim, self.extents + ndim
        return 0

    cdef View blank(self, Py_ssize_t ndim):
        cdef View view = View.__new__(View)
        view.array = self.array  # One by one: assigning them together would count each reference twice.
        view.dtype = self.dtype
        view.backend = self.backend
        if self.memory is not None:
            view.memory = self.memory
        view.itemsize, view.offset, view.device, view.data = self.itemsize, self.offset, self.device, self.data
        view.reserve(ndim)
        return view

    cdef View clone(self):
        cdef View view = self.blank(self.ndim)
        for dim in range(self.ndim):
            view.extents[dim], view.steps[dim] = self.extents[dim], self.steps[dim]
        return view

    cdef void attach(self, cnp.ndarray array) noexcept:
        self.array = array
        self.dtype = <object>cnp.PyArray_DESCR(array)
        self.data, self.itemsize = cnp.PyArray_BYTES(array), cnp.PyArray_ITEMSIZE(array)

    cpdef Py_ssize_t extent(self, Py_ssize_t dim) noexcept:
        return self.extents[dim]

    cpdef Py_ssize_t stride(self, Py_ssize_t dim) noexcept:
        return self.steps[dim]

    cpdef Py_ssize_t count(self) noexcept:
        """The number of elements."""
        cdef Py_ssize_t count = 1
        for dim in range(self.ndim):
            count *= self.extents[dim]
        return count

    cpdef bint has_shape_of(self, View other) noexcept:
        if self.ndim != other.ndim:
            return False
        for dim in range(self.ndim):
            if self.extents[dim] != other.extents[dim]:
                return False
        return True

    cpdef bint has_integers(self) noexcept:
        return cnp.PyTypeNum_ISINTEGER((<cnp.dtype>self.dtype).type_num)

    cpdef bint has_numbers(self) noexcept:
        cdef int number = (<cnp.dtype>self.dtype).type_num
        return cnp.PyTypeNum_ISNUMBER(number) or cnp.PyTypeNum_ISUSERDEF(number)

    cpdef bint has_native_numbers(self) noexcept:
        """In this machine's byte order and with no metadata, so that promotion leaves the dtype as it is."""
        cdef cnp.dtype dtype = <cnp.dtype>self.dtype
        return self.has_numbers() and cnp.PyArray_ISNBO(dtype.byteorder) and PyDataType_METADATA(dtype) == NULL

    cpdef bint has_references(self) noexcept:
        return PyDataType_REFCHK(<cnp.dtype>self.dtype)

    cpdef bint is_contiguous(self) noexcept:
        cdef Py_ssize_t dim, step = self.itemsize
        for dim in reversed(range(self.ndim)):
            if self.extents[dim] != 1 and self.steps[dim] != step:
                return self.count() == 0
            step *= self.extents[dim]
        return True

    cpdef bint is_read_only(self) noexcept:
        return cnp.PyArray_Check(self.array) and not cnp.PyArray_ISWRITEABLE(<cnp.ndarray>self.array)

    cpdef bint is_nested(self) noexcept:
        """Whether each dim steps past all that the finer ones cover, so that no two elements overlap."""
        if self.is_contiguous():
            return True
        for dim in range(self.ndim):
            covered = self.itemsize
            for finer in range(self.ndim):
                if finer != dim and llabs(self.steps[finer]) <= llabs(self.steps[dim]):
                    covered += (self.extents[finer] - 1) * llabs(self.steps[finer])
            if self.extents[dim] > 1 and llabs(self.steps[dim]) < covered:
                return self.count() == 0
        return True

    cpdef View permuted(self, tuple dims):
        """The given dims in the given order; any other is held at index 0."""
        cdef View view = self.blank(len(dims))
        cdef Py_ssize_t old
        for dim in range(view.ndim):
            old = dims[dim]
            view.extents[dim], view.steps[dim] = self.extents[old], self.steps[old]
        return view

    cpdef View swapped(self, Py_ssize_t first, Py_ssize_t second):
        cdef View view = self.clone()
        view.extents[first], view.steps[first] = self.extents[second], self.steps[second]
        view.extents[second], view.steps[second] = self.extents[first], self.steps[first]
        return view

    cpdef View sliced(self, Py_ssize_t dim, Py_ssize_t start, Py_ssize_t count, Py_ssize_t step=1):
        cdef View view = self.clone()
        view.offset += start * self.steps[dim]
        view.extents[dim], view.steps[dim] = count, self.steps[dim] * step
        return view

    cpdef View selected(self, Py_ssize_t dim, Py_ssize_t index):
        cdef View view = self.blank(self.ndim - 1)
        view.offset += index * self.steps[dim]
        for kept in range(view.ndim):
            view.extents[kept], view.steps[kept] = self.extents[kept + (kept >= dim)], self.steps[kept + (kept >= dim)]
        return view

    cpdef View inserted(self, Py_ssize_t dim, Py_ssize_t extent, Py_ssize_t stride=0):
        cdef View view = self.blank(self.ndim + 1)
        for old in range(self.ndim):
            view.extents[old + (old >= dim)], view.steps[old + (old >= dim)] = self.extents[old], self.steps[old]
        view.extents[dim], view.steps[dim] = extent, stride
        return view

    cpdef View repeated(self, Py_ssize_t dim, Py_ssize_t extent):
        """Index 0 of `dim`, `extent` times over."""
        return self.sliced(dim, 0, extent, 0)

    cpdef View split(self, Py_ssize_t dim, Py_ssize_t outer, Py_ssize_t inner):
        cdef View view = self.inserted(dim, outer, self.steps[dim] * inner)
        view.extents[dim + 1] = inner
        return view

    cpdef View diagonal(self, Py_ssize_t offset, Py_ssize_t first, Py_ssize_t second):
        cdef View view = self.blank(self.ndim - 1)
        cdef Py_ssize_t kept = 0, row = max(-offset, 0), column = max(offset, 0)
        for dim in range(self.ndim):
            if dim != first and dim != second:
                view.extents[kept], view.steps[kept] = self.extents[dim], self.steps[dim]
                kept += 1
        view.extents[kept] = max(min(self.extents[first] - row, self.extents[second] - column), 0)
        view.steps[kept] = self.steps[first] + self.steps[second]
        if view.extents[kept]:
            view.offset += row * self.steps[first] + column * self.steps[second]
        return view

    cpdef View spread(self, View like, Py_ssize_t first):
        """In the shape of `like`: our dims become its dims from `first` on, and we repeat along the others."""
        cdef View view = self.blank(like.ndim)
        for dim in range(like.ndim):
            view.extents[dim] = like.extents[dim]
            view.steps[dim] = self.steps[dim - first] if first <= dim < first + self.ndim else 0
        return view

    cpdef View restrided(self, shape, strides, Py_ssize_t shift=0):
        """Another shape over the same array, `shift` bytes on. `None` stands for strides of 0."""
        cdef View view = self.blank(len(shape))
        view.offset += shift
        for dim in range(view.ndim):
            view.extents[dim] = shape[dim]
            view.steps[dim] = 0 if strides is None else strides[dim]
        return view

    cpdef View reshaped(self, tuple shape):
        """The same elements, in C order, in another shape; `None` where no strides can give that."""
        cdef View view = self.restrided(shape, None)
        return view if self.count() == 0 or restride(borrow(self), view.ndim, view.extents, view.steps) else None

    cpdef View retyped(self, dtype):
        cdef View view = self.clone()
        view.dtype, view.itemsize = dtype, (<cnp.dtype?>dtype).itemsize
        return view

    cpdef View dense(self, dtype, tuple order):
        """The layout of a new array of our shape, with its dims in `order` (C order for `None`)."""
        cdef View view = View.__new__(View)
        cdef Py_ssize_t place, dim, step = (<cnp.dtype?>dtype).itemsize, bound = max(step, 1)
        if self.ndim > cnp.NPY_MAXDIMS:
            raise ValueError(f"the result would have {self.ndim} dims, but an array has {cnp.NPY_MAXDIMS} at most")
        view.dtype = dtype
        view.backend = self.backend
        view.itemsize, view.device = step, self.device
        view.reserve(self.ndim)
        for place in reversed(range(self.ndim)):
            dim = place if order is None else order[place]
            view.extents[dim], view.steps[dim] = self.extents[dim], step
            step *= max(self.extents[dim], 1)
            if __builtin_mul_overflow(bound, max(self.extents[dim], 1), &bound):
                raise ValueError(f"the size of an array of {dtype} and shape {self.shape} overflows 64 bits")
        return view

    cpdef View placed(self, backend, Py_ssize_t device):
        cdef View view = self.clone()
        view.backend, view.device = backend, device
        return view

    cpdef View distinct(self):
        """Without the dims that only repeat elements or have one."""
        return self.permuted(tuple([
            dim for dim in range(self.ndim) if self.extents[dim] == 0 or self.extents[dim] > 1 and self.steps[dim]
        ]))

    cpdef numpy(self):
        """This view of a NumPy array, as a NumPy array that shares its memory."""
        cdef int flags = cnp.PyArray_FLAGS(<cnp.ndarray?>self.array) & cnp.NPY_ARRAY_WRITEABLE
        Py_INCREF(self.dtype)
        array = PyArray_NewFromDescr(
            cnp.ndarray, self.dtype, self.ndim, self.extents, self.steps, self.data + self.offset, flags, NULL
        )
        cnp.set_array_base(array, self.array)
        return array

    cpdef Py_ssize_t only_index(self) except? -1:
        """The value of a view of one integer in a NumPy array, if it could be an index; else a negative number."""
        if self.data == NULL or self.count() != 1:
            return -1
        cdef Py_ssize_t index
        if self.dtype is INTP:
            memcpy(&index, self.data + self.offset, sizeof(index))
            return index
        return PyNumber_AsSsize_t(cnp.PyArray_GETITEM(<cnp.ndarray>self.array, self.data + self.offset), NULL)


cdef Py_ssize_t* more_room(View view, Py_ssize_t ndim) except NULL:
    view.more_room = bytearray(2 * ndim * sizeof(Py_ssize_t))
    return <Py_ssize_t*><char*>view.more_room


cdef inline bint span(Borrowed seen, Py_ssize_t start, Py_ssize_t* low, Py_ssize_t* high) noexcept:
    """The bytes that a view reaches if its first element is at `start`. Returns whether they fit 64 bits."""
    cdef Py_ssize_t reach
    cdef bint overflows = __builtin_add_overflow(start, seen.itemsize, high)
    low[0] = start
    for dim in range(seen.ndim):
        if seen.extents[dim] == 0:
            low[0] = high[0] = start
            return True
        overflows |= __builtin_mul_overflow(seen.extents[dim] - 1, seen.steps[dim], &reach)
        overflows |= __builtin_add_overflow(low[0], min(reach, 0), low)
        overflows |= __builtin_add_overflow(high[0], max(reach, 0), high)
    return not overflows


cpdef bint bounds_meet(first, second) noexcept:
    """Whether the address ranges of two NumPy arrays, or of views of them, have a byte in common."""
    cdef Borrowed one = borrow(first), other = borrow(second)
    cdef Py_ssize_t low, high, other_low, other_high
    span(one, 0, &low, &high)
    span(other, other.data - one.data, &other_low, &other_high)
    return max(low, other_low) < min(high, other_high)


cpdef mapping_of(array):
    """The memory map that holds an array, if one does."""
    while True:
        if cnp.PyArray_Check(array):
            if cnp.PyArray_BASE(<cnp.ndarray>array) == NULL:
                return None
            array = <object>cnp.PyArray_BASE(<cnp.ndarray>array)
        elif array is None or isinstance(array, mmap.mmap):
            return array
        else:
            array = array.obj if type(array) is memoryview else getattr(array, "base", None)


cpdef dtype_of(array):
    """`None` for what has none."""
    if type(array) is cnp.ndarray:
        return <object>cnp.PyArray_DESCR(<cnp.ndarray>array)
    return getattr(array, "dtype", None)


cpdef int rank_of(array) noexcept:
    """-1 for all but a plain NumPy array."""
    return cnp.PyArray_NDIM(<cnp.ndarray>array) if type(array) is cnp.ndarray else -1


cpdef View host_view(array, backend):
    """All of a NumPy array."""
    cdef View view = View.__new__(View)
    cdef cnp.ndarray checked = <cnp.ndarray?>array
    if cnp.PyArray_ITEMSIZE(checked) == 0 and cnp.PyArray_ISSTRING(checked):  # NumPy allocates no strings so short.
        checked = np.broadcast_to(np.zeros((), checked.dtype), array.shape)
    view.attach(checked)
    view.backend = backend
    view.reserve(cnp.PyArray_NDIM(checked))
    for dim in range(view.ndim):
        view.extents[dim], view.steps[dim] = cnp.PyArray_DIM(checked, dim), cnp.PyArray_STRIDE(checked, dim)
    return view
