"""Calls that NumPy is so quick to finish that a hook before them would show. These go past its parser of arguments.

Unlike those of `_sizes.pxd`, the answers here must be right.
"""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject, PyTypeObject

from stridekit._view cimport INLINE_DIMS, borrow, restride
from stridekit._accelerate.rules cimport (
    ARRAY, AS_ARRAY, AS_C, AS_F, ASTYPE, RAVEL, REPEAT, Call, Py_DECREF, Py_False, Py_SIZE, PyDict_CheckExact,
    PyList_CheckExact, PyLong_AsLongLongAndOverflow, PyLong_CheckExact, PyTuple_CheckExact, Rule, argument, count_from,
    keeps_dtype, lies_in_order, small_integer, tuple_items,
)


cdef extern from *:
    PyObject* Py_NotImplemented
    PyObject* usual_dtype "(PyObject*)PyArray_DescrFromType"(int number)
    PyObject* from_any "PyArray_FROM_OF"(PyObject* value, int flags)
    PyObject* new_copy "PyArray_NewCopy"(cnp.ndarray array, cnp.NPY_ORDER order)
    PyObject* new_shape "PyArray_Newshape"(cnp.ndarray array, cnp.PyArray_Dims* shape, cnp.NPY_ORDER order)
    PyObject* raveled "PyArray_Ravel"(cnp.ndarray array, cnp.NPY_ORDER order)
    PyObject* taken "PyArray_TakeFrom"(cnp.ndarray array, PyObject* indices, int axis, void* out, cnp.NPY_CLIPMODE mode)
    PyObject* repeated "PyArray_Repeat"(cnp.ndarray array, PyObject* counts, int axis)
    PyObject* unwrapped "PyArray_Return"(cnp.PyArrayObject* array)
    Py_ssize_t PyDict_GET_SIZE(PyObject* keywords)


cdef inline bint is_bare(Rule rule, Call call) noexcept:
    """Whether it is ``np.array(x)`` or ``x.ravel()``, with no other argument."""
    if rule != ARRAY and rule != RAVEL:
        return False
    if call.count or call.keywords != NULL:
        return False
    return call.first.ob_type == <PyTypeObject*>cnp.ndarray or rule == ARRAY and PyList_CheckExact(call.first)


cdef inline PyObject* bare_result(Rule rule, PyObject* array) noexcept:
    if rule == ARRAY and PyList_CheckExact(array):
        return from_any(array, cnp.NPY_ARRAY_ENSURECOPY | cnp.NPY_ARRAY_FORCECAST)
    if rule == ARRAY:
        return new_copy(<cnp.ndarray>array, cnp.NPY_KEEPORDER)
    return raveled(<cnp.ndarray>array, cnp.NPY_CORDER)


cdef inline PyObject* picked(Rule rule, Call call) noexcept:
    """``x.take(indices)`` or ``x.repeat(counts)``, with at most an axis; else a borrowed `NotImplemented`."""
    cdef long long dim = cnp.NPY_RAVEL_AXIS
    cdef int overflow = 0
    if call.count != 1 or call.keywords != NULL:
        axis = argument(call, 1, "axis")
        if not (PyLong_CheckExact(axis) and call.count and call.count + keyword_count(call) == 2):
            return Py_NotImplemented
        dim = PyLong_AsLongLongAndOverflow(axis, &overflow)
        if overflow or not -<int>INLINE_DIMS <= dim < INLINE_DIMS:
            return Py_NotImplemented
    if rule == REPEAT:
        return unwrapped(<cnp.PyArrayObject*>repeated(<cnp.ndarray>call.first, call.rest[0], dim))
    return unwrapped(<cnp.PyArrayObject*>taken(<cnp.ndarray>call.first, call.rest[0], dim, NULL, cnp.NPY_RAISE))


cdef inline Py_ssize_t keyword_count(Call call) noexcept:
    if call.keywords == NULL:
        return 0
    return PyDict_GET_SIZE(call.keywords) if PyDict_CheckExact(call.keywords) else Py_SIZE(call.keywords)


cdef inline bint is_its_own_result(Rule rule, Call call) noexcept:
    """Whether it is ``np.asarray(x)`` or its like, where `x` is already all that is asked for."""
    if not (AS_ARRAY <= rule <= AS_F or rule == ASTYPE) or call.first.ob_type != <PyTypeObject*>cnp.ndarray:
        return False
    if rule == AS_C or rule == AS_F:
        order = <PyObject*>"C" if rule == AS_C else <PyObject*>"F"
        if not cnp.PyArray_NDIM(<cnp.ndarray>call.first) or not lies_in_order(call.first, order):
            return False
    cdef Py_ssize_t given = call.count + (0 if call.keywords == NULL else Py_SIZE(call.keywords))
    if rule == ASTYPE:
        if given != 2 or argument(call, 4, "copy") != Py_False:
            return False
    elif given != 1:
        return given == 0
    cdef PyObject* dtype = argument(call, 0, "dtype")
    cdef PyObject* own = <PyObject*>cnp.PyArray_DESCR(<cnp.ndarray>call.first)
    if dtype == own or dtype == <PyObject*>None:
        return dtype == own
    cdef int number = (<cnp.dtype>own).type_num
    return cnp.PyTypeNum_ISNUMBER(number) and keeps_dtype(call) and is_usual(own, number)


cdef inline bint is_usual(PyObject* dtype, int number) noexcept:
    """For any other object of an equal dtype, NumPy makes a view."""
    cdef PyObject* usual = usual_dtype(number)
    Py_DECREF(usual)
    return usual == dtype


@cython.cdivision(True)
cdef inline PyObject* reshaped_view(Call call) noexcept:
    """``x.reshape(...)`` where that needs no copy; else a borrowed `NotImplemented`. A wrong yes costs only time."""
    cdef Py_ssize_t given[INLINE_DIMS]
    cdef Py_ssize_t extents[INLINE_DIMS]
    cdef Py_ssize_t steps[INLINE_DIMS]
    cdef Py_ssize_t dim, known = 1
    if call.count == 1 and call.keywords == NULL and PyTuple_CheckExact(call.rest[0]):
        call.rest, call.count = tuple_items(call.rest[0], 0), Py_SIZE(call.rest[0])
    if call.keywords != NULL or not 0 < call.count <= INLINE_DIMS:
        return Py_NotImplemented
    for dim in range(call.count):
        given[dim] = small_integer(call.rest[dim])
        if given[dim] < -1 or given[dim] == 0:
            return Py_NotImplemented
        known *= max(given[dim], 1)
    for dim in range(call.count):
        extents[dim] = given[dim] if given[dim] > 0 else count_from(call.first, 0) // max(known, 1)
    if not restride(borrow(<object>call.first), call.count, extents, steps):
        return Py_NotImplemented
    cdef cnp.PyArray_Dims shape = cnp.PyArray_Dims(<cnp.npy_intp*>given, call.count)
    return new_shape(<cnp.ndarray>call.first, &shape, cnp.NPY_CORDER)
