"""Which arguments the attempts take, and the views that they make of them."""

cimport numpy as cnp
from libc.limits cimport INT_MAX

from stridekit._view cimport View
from stridekit.backends.table cimport view_of
from stridekit.ops._support.arguments cimport checked_dim
from stridekit.ops._support.overlap cimport overlaps_itself


cdef extern from *:
    int PyDataType_REFCHK(cnp.PyArray_Descr* dtype)
    void* PyDataType_METADATA(cnp.dtype dtype)

    ctypedef class numpy.memmap [object PyObject, check_size ignore]:
        pass

cdef enum:
    WARNS_ON_WRITE = 31  # The bit in NumPy's flags on what `broadcast_arrays` returns.


cdef inline bint has_metadata(cnp.dtype dtype) noexcept:
    """NumPy keeps or drops it by rules that differ between its functions, and with the number of inputs."""
    if PyDataType_METADATA(dtype) != NULL:
        return True
    if cnp.PyDataType_HASFIELDS(dtype):
        for field in dtype.fields.values():
            if has_metadata(field[0]):
                return True
    return cnp.PyDataType_HASSUBARRAY(dtype) and has_metadata((<object>dtype).base)


cdef inline bint is_plain(array) noexcept:
    """Whether it is an array of no subclass, or a memory map, whose elements are bytes and nothing more."""
    return (
        (type(array) is cnp.ndarray or type(array) is memmap)
        and cnp.PyArray_ITEMSIZE(array) > 0
        and not PyDataType_REFCHK(cnp.PyArray_DESCR(array))
        and not has_metadata(<cnp.dtype>cnp.PyArray_DESCR(array))
    )


cdef inline bint are_plain(arrays) except -1:
    if type(arrays) is not list and type(arrays) is not tuple:
        return False
    if len(arrays) > INT_MAX:  # NumPy refuses these.
        return False
    for array in arrays:
        if not is_plain(array):
            return False
    return len(arrays) > 0


cdef inline bint is_ordinary(array) noexcept:
    """Whether it is plain, and neither 0-d nor empty. For those NumPy has many special rules, and no work to do."""
    return is_plain(array) and cnp.PyArray_NDIM(array) > 0 and cnp.PyArray_SIZE(array) > 0


cdef inline bint is_writable(array) except -1:
    """Whether we may fill it. The padding of a record may be another view's field, so records are left to NumPy."""
    return (
        is_ordinary(array)
        and cnp.PyArray_ISWRITEABLE(array)
        and not <unsigned>cnp.PyArray_FLAGS(array) >> WARNS_ON_WRITE
        and not cnp.PyDataType_HASFIELDS(<cnp.dtype>cnp.PyArray_DESCR(array))
        and not overlaps_itself(view_of(array))
    )


cdef inline bint is_integer(value) except -1:
    """NumPy's functions differ in what they make of bools, floats and narrow integers, so those are not covered."""
    return type(value) is int or type(value) is cnp.PyArray_TypeObjectFromType(cnp.NPY_INTP)


cdef inline Py_ssize_t integer(value) except? -1:
    if not is_integer(value):
        raise TypeError
    return value


cdef inline list integers(values):
    if type(values) is cnp.ndarray and values.dtype == cnp.PyArray_DescrFromType(cnp.NPY_INTP):
        values = values.tolist()
    if type(values) is tuple or type(values) is list:
        return [integer(value) for value in values]
    return [integer(values)]


cdef inline Py_ssize_t dim_of(axis, Py_ssize_t ndim) except -1:
    return checked_dim(integer(axis), ndim)


cdef inline View integer_view(values):
    """Indices or counts, of a dtype that NumPy would cast safely to `intp`."""
    if is_integer(values) or type(values) is list or type(values) is tuple:
        values = cnp.PyArray_FROM_O(values)
    if not is_plain(values) or not cnp.PyArray_ISINTEGER(values) or cnp.PyArray_SIZE(values) == 0:
        raise TypeError
    if not cnp.PyArray_CanCastSafely(cnp.PyArray_TYPE(values), cnp.NPY_INTP):
        raise TypeError
    return view_of(values)


cdef inline View with_rank(View view, Py_ssize_t ndim):
    while view.ndim < ndim:
        view = view.inserted(0, 1)
    return view


cdef inline View with_last_dim(View view, Py_ssize_t dim):
    return view.inserted(dim, 1) if view.ndim == dim else view


cdef inline View broadcast(View view, View like):
    view = with_rank(view, like.ndim)
    while view.ndim > like.ndim and view.extents[0] == 1:
        view = view.selected(0, 0)
    if view.ndim > like.ndim:
        raise ValueError
    for dim in range(like.ndim):
        if view.extents[dim] != like.extents[dim]:
            if view.extents[dim] != 1:
                raise ValueError
            view = view.repeated(dim, like.extents[dim])
    return view
