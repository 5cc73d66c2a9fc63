"""Views: an array fields through a shape, strides and an offset, and the algebra that ops do on them."""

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

    A view shows the elements of `array` that lie at ``offset + sum(index * strides)``, counted in bytes.

    `memory` is any object that stands for the storage. Views with different ones are known not to overlap; without
    it, a result for ``out=`` is always computed apart and then copied in.

    No method changes the view or moves any data. The methods do not check their arguments, so each dim must be in range
    and not negative.
    """

    def __init__(self, array, dtype, shape, strides, offset=0, *, device=0, memory=None):
        if len(shape) != len(strides):
            raise ValueError(f"shape {shape} and strides {strides} must have one length")
        self.array = array
        self.dtype = np.dtype(dtype)
        self.memory = memory
        self.offset = offset
        self.device = device
        self.itemsize = self.dtype.itemsize
        self.data = cnp.PyArray_BYTES(array) if cnp.PyArray_Check(array) else NULL
        self.reserve(len(shape))
        for dim in range(self.ndim):
            set_dim(self, dim, shape[dim], strides[dim])

    def __repr__(self):
        return f"View(dtype={self.dtype}, shape={self.shape}, strides={self.strides}, offset={self.offset})"

    @property
    def shape(self):
        """The extent of each dim."""
        return tuple([self.extents[dim] for dim in range(self.ndim)])

    @property
    def strides(self):
        """The distance in bytes between neighbours along each dim."""
        return tuple([self.steps[dim] for dim in range(self.ndim)])

    @property
    def bounds(self):
        """The offsets of the view's lowest byte and of the byte after its highest.

        A `ValueError` is raised if they do not fit 64 bits.
        """
        cdef Py_ssize_t low, high
        if not find_span(borrow(self), self.offset, &low, &high):
            raise ValueError(f"the span of shape {self.shape} with strides {self.strides} overflows 64 bits")
        return low, high

    @property
    def addresses(self):
        """The addresses of the view's lowest byte and of the byte after its highest, if `array` is NumPy's."""
        cdef Py_ssize_t low, high
        find_span(borrow(self), <Py_ssize_t>self.data + self.offset, &low, &high)
        return low, high

    cdef int reserve(self, Py_ssize_t ndim) except -1:
        """Give the view `ndim` dims. The caller must then fill in their extents and steps."""
        self.extents = &self.inline_storage[0] if ndim <= INLINE_DIMS else allocate_dims(self, ndim)
        self.steps = self.extents + ndim
        self.ndim = ndim
        return 0

    cdef View blank(self, Py_ssize_t ndim):
        """Return a view of the same array and offset, with `ndim` dims that the caller must fill in."""
        cdef View view = View.__new__(View)
        view.array = self.array
        view.dtype = self.dtype
        view.backend = self.backend
        if self.memory is not None:  # A new view already has None, and the test is cheaper than the assignment.
            view.memory = self.memory
        view.itemsize = self.itemsize
        view.offset = self.offset
        view.device = self.device
        view.data = self.data
        view.reserve(ndim)
        return view

    cdef View clone(self):
        cdef View view = self.blank(self.ndim)
        for dim in range(self.ndim):
            set_dim(view, dim, self.extents[dim], self.steps[dim])
        return view

    cdef void attach(self, cnp.ndarray array) noexcept:
        """Make a view that is still being built refer to a NumPy array, and take that array's dtype."""
        self.array = array
        self.dtype = <object>cnp.PyArray_DESCR(array)
        self.data = cnp.PyArray_BYTES(array)
        self.itemsize = cnp.PyArray_ITEMSIZE(array)

    cpdef Py_ssize_t extent(self, Py_ssize_t dim) noexcept:
        """Return the length of `dim`."""
        return self.extents[dim]

    cpdef Py_ssize_t stride(self, Py_ssize_t dim) noexcept:
        """Return the distance in bytes between neighbours along `dim`."""
        return self.steps[dim]

    cpdef Py_ssize_t count(self) noexcept:
        """Return the number of elements."""
        cdef Py_ssize_t count = 1
        for dim in range(self.ndim):
            count *= self.extents[dim]
        return count

    cpdef bint has_shape_of(self, View other) noexcept:
        """Return whether `other` has the same shape."""
        if self.ndim != other.ndim:
            return False
        for dim in range(self.ndim):
            if self.extents[dim] != other.extents[dim]:
                return False
        return True

    cpdef bint has_integers(self) noexcept:
        """Return whether the dtype is one of NumPy's own integers. Bools do not count."""
        return cnp.PyTypeNum_ISINTEGER((<cnp.dtype>self.dtype).type_num)

    cpdef bint has_numbers(self) noexcept:
        """Return whether the dtype is a bool, a number, or a type that a library such as `ml_dtypes` has added."""
        cdef int number = (<cnp.dtype>self.dtype).type_num
        return cnp.PyTypeNum_ISNUMBER(number) or cnp.PyTypeNum_ISUSERDEF(number)

    cpdef bint has_native_numbers(self) noexcept:
        """Return whether the view has numbers in this machine's byte order, and its dtype has no metadata.

        NumPy's promotion leaves such a dtype as it is.
        """
        cdef cnp.dtype dtype = <cnp.dtype>self.dtype
        return self.has_numbers() and cnp.PyArray_ISNBO(dtype.byteorder) and PyDataType_METADATA(dtype) == NULL

    cpdef bint has_references(self) noexcept:
        """Return whether the elements refer to other memory, as objects do, and so cannot be copied as bytes."""
        return PyDataType_REFCHK(<cnp.dtype>self.dtype)

    cpdef bint is_contiguous(self) noexcept:
        """Return whether the elements lie side by side in C order. An empty view counts as contiguous."""
        cdef Py_ssize_t dim
        cdef Py_ssize_t step = self.itemsize
        for dim in reversed(range(self.ndim)):
            if self.extents[dim] != 1 and self.steps[dim] != step:
                return self.count() == 0
            step *= self.extents[dim]
        return True

    cpdef bint is_read_only(self) noexcept:
        """Return whether `array` is a NumPy array that may not be written."""
        return cnp.PyArray_Check(self.array) and not cnp.PyArray_ISWRITEABLE(<cnp.ndarray>self.array)

    cpdef bint is_nested(self) noexcept:
        """Return whether each dim's stride passes all the bytes that the dims with smaller strides cover.

        No two elements of a nested view overlap.
        """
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
        """Return a view with the given dims in the given order. A dim that is left out is held at index 0."""
        cdef View view = self.blank(len(dims))
        cdef Py_ssize_t old_dim
        for dim in range(view.ndim):
            old_dim = dims[dim]
            set_dim(view, dim, self.extents[old_dim], self.steps[old_dim])
        return view

    cpdef View swapped(self, Py_ssize_t first, Py_ssize_t second):
        """Return a view in which two dims have changed places."""
        cdef View view = self.clone()
        set_dim(view, first, self.extents[second], self.steps[second])
        set_dim(view, second, self.extents[first], self.steps[first])
        return view

    cpdef View sliced(self, Py_ssize_t dim, Py_ssize_t start, Py_ssize_t count, Py_ssize_t step=1):
        """Return a view of `count` indices along `dim`, which begin at `start` and lie `step` apart."""
        cdef View view = self.clone()
        view.offset += start * self.steps[dim]
        set_dim(view, dim, count, self.steps[dim] * step)
        return view

    cpdef View selected(self, Py_ssize_t dim, Py_ssize_t index):
        """Return a view of the elements at one index of `dim`, without that dim."""
        cdef View view = self.blank(self.ndim - 1)
        cdef Py_ssize_t old_dim
        view.offset += index * self.steps[dim]
        for new_dim in range(view.ndim):
            old_dim = new_dim if new_dim < dim else new_dim + 1
            set_dim(view, new_dim, self.extents[old_dim], self.steps[old_dim])
        return view

    cpdef View inserted(self, Py_ssize_t dim, Py_ssize_t extent, Py_ssize_t stride=0):
        """Return a view with a new dim at position `dim`. With a stride of 0, the elements repeat along it."""
        cdef View view = self.blank(self.ndim + 1)
        cdef Py_ssize_t new_dim
        for old_dim in range(self.ndim):
            new_dim = old_dim if old_dim < dim else old_dim + 1
            set_dim(view, new_dim, self.extents[old_dim], self.steps[old_dim])
        set_dim(view, dim, extent, stride)
        return view

    cpdef View repeated(self, Py_ssize_t dim, Py_ssize_t extent):
        """Return a view that shows index 0 of `dim`, `extent` times over."""
        return self.sliced(dim, 0, extent, 0)

    cpdef View split(self, Py_ssize_t dim, Py_ssize_t outer, Py_ssize_t inner):
        """Return a view in which `dim` has become two dims: `outer` groups of `inner` neighbours each."""
        cdef View view = self.inserted(dim, outer, self.steps[dim] * inner)
        view.extents[dim + 1] = inner
        return view

    cpdef View diagonal(self, Py_ssize_t offset, Py_ssize_t first, Py_ssize_t second):
        """Return a view without the dims `first` and `second`, and with their diagonal as its last dim.

        A positive `offset` moves the diagonal's start along `second`, and a negative one along `first`.
        """
        cdef View view = self.blank(self.ndim - 1)
        cdef Py_ssize_t row = max(-offset, 0)
        cdef Py_ssize_t column = max(offset, 0)
        cdef Py_ssize_t kept = 0
        for dim in range(self.ndim):
            if dim != first and dim != second:
                set_dim(view, kept, self.extents[dim], self.steps[dim])
                kept += 1
        view.extents[kept] = max(min(self.extents[first] - row, self.extents[second] - column), 0)
        view.steps[kept] = self.steps[first] + self.steps[second]
        if view.extents[kept]:
            view.offset += row * self.steps[first] + column * self.steps[second]
        return view

    cpdef View spread(self, View like, Py_ssize_t first):
        """Return a view in the shape of `like`.

        This view's dims become the dims from `first` on, and its elements repeat along the others.
        """
        cdef View view = self.blank(like.ndim)
        for dim in range(like.ndim):
            view.extents[dim] = like.extents[dim]
            view.steps[dim] = self.steps[dim - first] if first <= dim < first + self.ndim else 0
        return view

    cpdef View restrided(self, shape, strides, Py_ssize_t shift=0):
        """Return a view of the same array with another shape and other strides, which begins `shift` bytes later.

        If `strides` is `None`, all the strides are 0.
        """
        cdef View view = self.blank(len(shape))
        view.offset += shift
        for dim in range(view.ndim):
            view.extents[dim] = shape[dim]
            view.steps[dim] = 0 if strides is None else strides[dim]
        return view

    cpdef View reshaped(self, tuple shape):
        """Return a view of the same elements, in C order, in another shape, or `None` if no strides can give that."""
        cdef View view = self.restrided(shape, None)
        return view if self.count() == 0 or restride(borrow(self), view.ndim, view.extents, view.steps) else None

    cpdef View retyped(self, dtype):
        """Return a view that reads the bytes at the same positions as another dtype."""
        cdef View view = self.clone()
        view.itemsize = (<cnp.dtype?>dtype).itemsize
        view.dtype = dtype
        return view

    cpdef View dense(self, dtype, tuple order):
        """Return the layout that a new array of this shape and `dtype` would have, as a view with no array.

        `order` lists the dims from the outermost in memory to the innermost. `None` stands for C order.
        """
        cdef View view = View.__new__(View)
        cdef Py_ssize_t place, dim
        cdef Py_ssize_t step = (<cnp.dtype?>dtype).itemsize
        cdef Py_ssize_t checked_size = max(step, 1)  # The test for overflow counts an itemsize of 0 as 1.
        if self.ndim > cnp.NPY_MAXDIMS:
            raise ValueError(f"the result would have {self.ndim} dims, but an array has {cnp.NPY_MAXDIMS} at most")
        view.dtype = dtype
        view.backend = self.backend
        view.itemsize = step
        view.device = self.device
        view.reserve(self.ndim)
        for place in reversed(range(self.ndim)):
            dim = place if order is None else order[place]
            set_dim(view, dim, self.extents[dim], step)
            step *= max(self.extents[dim], 1)
            if __builtin_mul_overflow(checked_size, max(self.extents[dim], 1), &checked_size):
                raise ValueError(f"the size of an array of {dtype} and shape {self.shape} overflows 64 bits")
        return view

    cpdef View placed(self, backend, Py_ssize_t device):
        """Return the same view, marked as belonging to another backend and device."""
        cdef View view = self.clone()
        view.backend = backend
        view.device = device
        return view

    cpdef View distinct(self):
        """Return a view without the dims that have an extent of 1 or that only repeat elements."""
        return self.permuted(tuple([
            dim for dim in range(self.ndim) if self.extents[dim] == 0 or self.extents[dim] > 1 and self.steps[dim]
        ]))

    cpdef numpy(self):
        """Return a NumPy array that shares this view's elements. `array` must be a NumPy array."""
        cdef int flags = cnp.PyArray_FLAGS(<cnp.ndarray?>self.array) & cnp.NPY_ARRAY_WRITEABLE
        Py_INCREF(self.dtype)  # PyArray_NewFromDescr steals a reference to the dtype.
        array = PyArray_NewFromDescr(
            cnp.ndarray, self.dtype, self.ndim, self.extents, self.steps, self.data + self.offset, flags, NULL
        )
        cnp.set_array_base(array, self.array)
        return array

    cpdef Py_ssize_t only_index(self) except? -1:
        """Return the value of a view that holds exactly one integer in a NumPy array, and -1 for any other view.

        The view must have integers. A value that does not fit `intp` is clipped to its range.
        """
        if self.data == NULL or self.count() != 1:
            return -1
        cdef Py_ssize_t index
        if self.dtype is INTP:
            memcpy(&index, self.data + self.offset, sizeof(index))
            return index
        return PyNumber_AsSsize_t(cnp.PyArray_GETITEM(<cnp.ndarray>self.array, self.data + self.offset), NULL)


cdef inline void set_dim(View view, Py_ssize_t dim, Py_ssize_t extent, Py_ssize_t step) noexcept:
    view.extents[dim] = extent
    view.steps[dim] = step


cdef Py_ssize_t* allocate_dims(View view, Py_ssize_t ndim) except NULL:
    """Return room for the extents and steps of a view that has too many dims to keep them inside itself."""
    view.heap_storage = bytearray(2 * ndim * sizeof(Py_ssize_t))
    return <Py_ssize_t*><char*>view.heap_storage


cdef inline bint find_span(Borrowed fields, Py_ssize_t start, Py_ssize_t* low, Py_ssize_t* high) noexcept:
    """Set `low` and `high` to the start and end of the bytes that a view reaches if its first element is at `start`.

    Return False if either overflows 64 bits.
    """
    cdef Py_ssize_t reach
    cdef bint overflows = __builtin_add_overflow(start, fields.itemsize, high)
    low[0] = start
    for dim in range(fields.ndim):
        if fields.extents[dim] == 0:
            low[0] = high[0] = start
            return True
        overflows |= __builtin_mul_overflow(fields.extents[dim] - 1, fields.steps[dim], &reach)
        overflows |= __builtin_add_overflow(low[0], min(reach, 0), low)
        overflows |= __builtin_add_overflow(high[0], max(reach, 0), high)
    return not overflows


cpdef bint bounds_meet(first, second) noexcept:
    """Return whether the address ranges of two NumPy arrays, or of views of them, have a byte in common."""
    cdef Borrowed one = borrow(first)
    cdef Borrowed other = borrow(second)
    cdef Py_ssize_t low, high, other_low, other_high
    find_span(one, 0, &low, &high)
    find_span(other, other.data - one.data, &other_low, &other_high)
    return max(low, other_low) < min(high, other_high)


cpdef mapping_of(array):
    """Return the `mmap` that holds an array's memory, or `None`. It is found by following the array's bases."""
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
    """Return an object's `dtype` attribute, or `None` if it has none."""
    if type(array) is cnp.ndarray:
        return <object>cnp.PyArray_DESCR(<cnp.ndarray>array)
    return getattr(array, "dtype", None)


cpdef int rank_of(array) noexcept:
    """Return the number of dims of a plain NumPy array, and -1 for anything else, a subclass included."""
    return cnp.PyArray_NDIM(<cnp.ndarray>array) if type(array) is cnp.ndarray else -1


cpdef View host_view(array, backend):
    """Return a view of all of a NumPy array, on the given backend."""
    cdef View view = View.__new__(View)
    cdef cnp.ndarray checked = <cnp.ndarray?>array
    if cnp.PyArray_ITEMSIZE(checked) == 0 and cnp.PyArray_ISSTRING(checked):
        # NumPy widens strings of length 0 to length 1 in a new array, so the source must be as wide as its copy.
        checked = np.broadcast_to(np.zeros((), checked.dtype), array.shape)
    view.attach(checked)
    view.backend = backend
    view.reserve(cnp.PyArray_NDIM(checked))
    for dim in range(view.ndim):
        set_dim(view, dim, cnp.PyArray_DIM(checked, dim), cnp.PyArray_STRIDE(checked, dim))
    return view
