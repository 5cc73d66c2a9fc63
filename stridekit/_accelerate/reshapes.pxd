"""Finishes a large ``x.reshape(...)`` that needs no copy, which spares it the cost of an attempt."""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject

from stridekit._accelerate.rules cimport (
    NumpyCall, Py_SIZE, PyTuple_CheckExact, elements_from_dim, small_integer, tuple_items,
)
from stridekit._view cimport INLINE_DIMS, borrow, restride


cdef extern from *:
    PyObject* Py_NotImplemented
    PyObject* new_shape "PyArray_Newshape"(cnp.ndarray array, cnp.PyArray_Dims* shape, cnp.NPY_ORDER order)


@cython.cdivision(True)
cdef inline PyObject* reshaped_view(NumpyCall call) noexcept:
    """Return the result of a reshape that needs no copy, or a borrowed `NotImplemented` for any other.

    NumPy makes the result, so if this takes a reshape that copies after all, only time is lost.
    """
    cdef Py_ssize_t given[INLINE_DIMS]
    cdef Py_ssize_t extents[INLINE_DIMS]
    cdef Py_ssize_t steps[INLINE_DIMS]
    cdef Py_ssize_t dim
    cdef Py_ssize_t product = 1
    if call.count == 1 and call.keywords == NULL and PyTuple_CheckExact(call.rest[0]):
        call.count = Py_SIZE(call.rest[0])
        call.rest = tuple_items(call.rest[0], 0)
    if call.keywords != NULL or not 0 < call.count <= INLINE_DIMS:
        return Py_NotImplemented
    for dim in range(call.count):
        given[dim] = small_integer(call.rest[dim])
        if given[dim] < -1 or given[dim] == 0:
            return Py_NotImplemented
        product *= max(given[dim], 1)
    for dim in range(call.count):
        extents[dim] = given[dim] if given[dim] > 0 else elements_from_dim(call.first, 0) // max(product, 1)
    if not restride(borrow(<object>call.first), call.count, extents, steps):
        return Py_NotImplemented
    cdef cnp.PyArray_Dims shape = cnp.PyArray_Dims(<cnp.npy_intp*>given, call.count)
    return new_shape(<cnp.ndarray>call.first, &shape, cnp.NPY_CORDER)
