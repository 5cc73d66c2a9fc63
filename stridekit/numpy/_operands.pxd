"""Tests for the arguments that the attempts cover, and the views that they make of them.

A function here raises for an argument that is not covered. NumPy then gets the call, so the error needs no message.
"""

cimport numpy as cnp
from libc.limits cimport INT_MAX

from stridekit._view cimport View
from stridekit.backends.table cimport view_of
from stridekit.ops._support.arguments cimport checked_dim
from stridekit.ops._support.broadcasts cimport broadcast, broadcasts
from stridekit.ops._support.overlap cimport overlaps_itself


cdef extern from *:
    int PyDataType_REFCHK(cnp.PyArray_Descr* dtype)
    void* PyDataType_METADATA(cnp.dtype dtype)

    ctypedef class numpy.memmap [object PyObject, check_size ignore]:
        pass

cdef enum:
    WARNS_ON_WRITE = 31  # NumPy sets this bit in the flags of the arrays that `broadcast_arrays` returns.


cdef inline bint has_metadata(cnp.dtype dtype) noexcept:
    """Return whether a dtype or any part of it has metadata.

    NumPy keeps or drops metadata by rules that differ between its functions, so the attempts leave it to NumPy.
    """
    if PyDataType_METADATA(dtype) != NULL:
        return True
    if cnp.PyDataType_HASFIELDS(dtype):
        for field in dtype.fields.values():
            if has_metadata(field[0]):
                return True
    return cnp.PyDataType_HASSUBARRAY(dtype) and has_metadata((<object>dtype).base)


cdef inline bint is_plain(array) noexcept:
    """Return whether `array` is exactly an `ndarray` or a `memmap`, with elements that are bytes and nothing more."""
    return (
        (type(array) is cnp.ndarray or type(array) is memmap)
        and cnp.PyArray_ITEMSIZE(array) > 0
        and not PyDataType_REFCHK(cnp.PyArray_DESCR(array))
        and not has_metadata(<cnp.dtype>cnp.PyArray_DESCR(array))
    )


cdef inline bint is_masked(array) except -1:
    """Return whether `array` is exactly a `MaskedArray`. This does not import `numpy.ma`, which takes milliseconds."""
    return cnp.PyArray_Check(array) and type(array).__name__ == "MaskedArray" and type(array).__module__ in (
        "numpy.ma", "numpy.ma.core"
    )


cdef inline bint are_plain(arrays) except -1:
    """Return whether `arrays` is a list or a tuple of one or more plain arrays."""
    if type(arrays) is not list and type(arrays) is not tuple:
        return False
    if len(arrays) > INT_MAX:  # NumPy refuses to join so many arrays.
        return False
    for array in arrays:
        if not is_plain(array):
            return False
    return len(arrays) > 0


cdef inline bint is_ordinary(array) noexcept:
    """Return whether `array` is plain, and is neither 0-d nor empty.

    For 0-d and empty arrays NumPy has many special rules, and there is no time to gain.
    """
    return is_plain(array) and cnp.PyArray_NDIM(array) > 0 and cnp.PyArray_SIZE(array) > 0


cdef inline bint is_writable(array) except -1:
    """Return whether an attempt may write to `array`.

    Records are left to NumPy, because the padding of a record may be a field of another view.
    """
    return (
        is_ordinary(array)
        and cnp.PyArray_ISWRITEABLE(array)
        and not <unsigned>cnp.PyArray_FLAGS(array) >> WARNS_ON_WRITE
        and not cnp.PyDataType_HASFIELDS(<cnp.dtype>cnp.PyArray_DESCR(array))
        and not overlaps_itself(view_of(array))
    )


cdef inline bint is_integer(value) except -1:
    """Return whether `value` is an `int` or an `intp`. NumPy's functions differ in how they read other numbers."""
    return type(value) is int or type(value) is cnp.PyArray_TypeObjectFromType(cnp.NPY_INTP)


cdef inline bint is_number(value) except -1:
    """Return whether `value` is a real number of Python's, or a number or a bool of NumPy's."""
    if type(value) is bool or type(value) is int or type(value) is float:
        return True
    return cnp.PyArray_CheckScalar(value) and not cnp.PyArray_Check(value) and value.dtype.kind in "biufc"


cdef inline bint is_list_of_numbers(value, Py_ssize_t most_dims) except -1:
    """Return whether `value` is a list or a tuple of Python's real numbers, nested at most `most_dims` deep."""
    if type(value) is not list and type(value) is not tuple or most_dims < 1:
        return False
    for item in value:
        is_real = type(item) is float or type(item) is int or type(item) is bool
        if not is_real and not is_list_of_numbers(item, most_dims - 1):
            return False
    return True


cdef inline one_element_like(value):
    """Return a stand-in of one element that NumPy promotes as it would `value`."""
    if is_ordinary(value):
        return cnp.ndarray(1, value.dtype, bytes(value.itemsize))
    if not is_number(value) and not (is_plain(value) and cnp.PyArray_NDIM(value) == 0):
        raise TypeError
    return value


cdef inline Py_ssize_t integer(value) except? -1:
    if not is_integer(value):
        raise TypeError
    return value


cdef inline list integers(values):
    """Return one integer, or a sequence or array of them, as a list. Raise `TypeError` for anything else."""
    if type(values) is cnp.ndarray and values.dtype == cnp.PyArray_DescrFromType(cnp.NPY_INTP):
        values = values.tolist()
    if type(values) is tuple or type(values) is list:
        return [integer(value) for value in values]
    return [integer(values)]


cdef inline Py_ssize_t dim_of(axis, Py_ssize_t ndim) except -1:
    """Return the dim that a NumPy `axis` names, counted from the start."""
    return checked_dim(integer(axis), ndim)


cdef inline View integer_view(values):
    """Return a view of indices or counts. Raise `TypeError` unless NumPy would cast them safely to `intp`."""
    if is_integer(values) or type(values) is list or type(values) is tuple:
        values = cnp.PyArray_FROM_O(values)
    if not is_plain(values) or not cnp.PyArray_ISINTEGER(values) or cnp.PyArray_SIZE(values) == 0:
        raise TypeError
    if not cnp.PyArray_CanCastSafely(cnp.PyArray_TYPE(values), cnp.NPY_INTP):
        raise TypeError
    return view_of(values)


cdef inline View with_rank(View view, Py_ssize_t ndim):
    """Return `view` with dims of extent 1 in front, so that it has at least `ndim` dims."""
    while view.ndim < ndim:
        view = view.inserted(0, 1)
    return view


cdef inline View with_last_dim(View view, Py_ssize_t dim):
    """Return `view` with a new last dim of extent 1 if that would be its dim `dim`, and unchanged otherwise."""
    return view.inserted(dim, 1) if view.ndim == dim else view


cdef inline View checked_broadcast(View view, View like):
    """Return `view` in the shape of `like`. Raise `ValueError` if it does not broadcast to that shape."""
    if not broadcasts(view, like):
        raise ValueError
    return broadcast(view, like)


cdef inline object without_fields(array):
    """Return a view of records as plain bytes, and any other array as it is.

    An op spares the gaps of the records in its `out` by filling a second array first. Plain bytes need no such array.
    """
    return array if array.dtype.names is None else array.view(f"V{array.itemsize}")
