"""Estimates whether a call to NumPy is large enough to be offered to an attempt.

Every hooked call runs these tests, so they read raw pointers and make no object. A wrong answer costs only time.
The attempt then makes a closer estimate, by `numpy/_estimates.pyx`.
"""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject, PyTypeObject


cdef extern from *:
    """
    #ifdef Py_GIL_DISABLED
    #define HAS_GIL 0
    #define held_item PySequence_GetItem
    #else
    #define HAS_GIL 1
    #define held_item(items, place) Py_NewRef(PySequence_Fast_GET_ITEM(items, place))
    #endif
    #define object_size(value) Py_TYPE(value)->tp_basicsize
    #define tuple_items(items, first) (&PyTuple_GET_ITEM(items, first))
    """
    bint HAS_GIL
    PyObject* Py_False
    PyObject* Py_True
    bint PyDict_CheckExact(PyObject* value)
    bint PyList_CheckExact(PyObject* value)
    bint PyLong_CheckExact(PyObject* value)
    bint PyTuple_CheckExact(PyObject* value)
    PyObject* PyDict_GetItem(PyObject* keywords, PyObject* name)
    Py_ssize_t object_size(PyObject* value)
    Py_ssize_t Py_SIZE(PyObject* sequence)
    PyObject** tuple_items(PyObject* items, Py_ssize_t first)
    PyObject* held_item(PyObject* items, Py_ssize_t place)
    void Py_DECREF(PyObject* value)
    long long PyLong_AsLongLongAndOverflow(PyObject* value, int* overflow)
    void PyErr_Clear()

cdef enum:
    INDEX_COST = 16  # NumPy copies this many bytes in the time that it takes to follow one index.
    KEY_FACTOR = 2  # An attempt on a key or a mask takes longer to start, so it needs this many times the bytes.
    FLAG_BYTES = 4  # A call that follows a mask is taken to write this many bytes for each flag.
    LANE_FACTOR = 4  # A sort takes longer for each byte than a copy, so it needs this many times fewer bytes.
    KEYWORD_ONLY = 64  # This stands for the position of an argument that has none.

# Each kind of hook has its own rule for the size of a call. The C macros in `hooks.pyx` rely on this order.
cdef enum HookKind:
    # Each of these kinds is one method of `ndarray`.
    COPY, FLATTEN, TOBYTES, COMPRESS, ASTYPE, RESHAPE, RAVEL, TAKE, REPEAT
    CHOOSE, TOFILE, SORT, ARGSORT, PARTITION, ARGMAX, ARGMIN, NONZERO
    # Each of these kinds is one method of `ufunc`.
    REDUCE, ACCUMULATE
    # Each of these kinds is one built-in function.
    ARRAY, AS_ARRAY, AS_ANY_ARRAY, AS_C, AS_F, EMPTY
    # The other functions share these kinds. BY_FIRST and BY_SECOND go by the size of that argument.
    JOIN, BY_FIRST, BY_SECOND, WHERE, EMPTY_LIKE, UFUNC
    HOOK_KINDS  # This is the number of kinds.

cdef struct NumpyCall:  # This holds borrowed references to the arguments of one call.
    PyObject* first  # This is a method's array, or a function's first argument.
    PyObject** rest  # These are the other arguments.
    Py_ssize_t count  # `rest` starts with this many positional arguments.
    PyObject* keywords  # This is NULL, a dict, or a tuple that names the values after the positional ones in `rest`.


cdef inline bint is_large(HookKind kind, NumpyCall call, Py_ssize_t least) noexcept:
    """Return whether a call would move about `least` bytes or more. A call that gives a view moves none."""
    if kind == EMPTY or kind == EMPTY_LIKE:
        return False
    if kind == UFUNC:
        return has_large_operands(call, least)
    if kind == REDUCE or kind == ACCUMULATE:
        return call.count and bytes_of(call.rest[0]) >= least
    cdef Py_ssize_t size = bytes_of(call.first)
    if kind == NONZERO or kind == CHOOSE:
        return size * FLAG_BYTES >= least
    if kind == SORT or kind == ARGSORT or kind == PARTITION:
        return size * LANE_FACTOR >= least
    if kind == TOFILE:
        return size >= least and not cnp.PyArray_IS_C_CONTIGUOUS(<cnp.ndarray>call.first)
    if kind == RESHAPE or kind == RAVEL:
        position = 0 if kind == RAVEL else <int>KEYWORD_ONLY
        return size >= least and not lies_in_order(call.first, argument(call, position, "order"))
    if kind == ASTYPE:
        return size >= least and not (argument(call, 4, "copy") == Py_False and keeps_dtype(call))
    if kind == TAKE:
        return call.count and (size + INDEX_COST) * items_in(call.rest[0]) >= least and taken_bytes(call) >= least
    if kind == REPEAT:
        return call.count and size * max(small_integer(call.rest[0]), 1) >= least
    if kind == JOIN or size < 0 and is_builtin(kind):
        return starts_with_bytes(call.first, least)
    if kind == AS_ARRAY or kind == AS_ANY_ARRAY:
        return size >= least and not (keeps_dtype(call) and asks_only_for_dtype(call))
    if kind == AS_C or kind == AS_F:
        order = <PyObject*>"C" if kind == AS_C else <PyObject*>"F"
        return size >= least and not (keeps_dtype(call) and lies_in_order(call.first, order))
    if kind == COMPRESS:
        return size >= KEY_FACTOR * least
    if kind == BY_SECOND:
        return call.count and bytes_of(call.rest[0]) >= least
    if kind == WHERE:
        size *= FLAG_BYTES
        return size >= least or call.count == 2 and max(bytes_of(call.rest[0]), bytes_of(call.rest[1])) >= least
    return size >= least


cdef inline bint is_builtin(int kind) noexcept:
    return ARRAY <= kind <= EMPTY


cdef inline bint is_array(PyObject* value) noexcept:
    """Return whether `value` is an `ndarray` or of a subclass. The small size of a number or a list rules it out."""
    if value.ob_type == <PyTypeObject*>cnp.ndarray:
        return True
    return object_size(value) >= (<PyTypeObject*>cnp.ndarray).tp_basicsize and cnp.PyArray_Check(<object>value)


cdef inline Py_ssize_t elements_from_dim(PyObject* array, int first) noexcept:
    """Return the product of the array's extents from dim `first` on."""
    cdef Py_ssize_t count = 1
    cdef int dim
    for dim in range(first, cnp.PyArray_NDIM(<cnp.ndarray>array)):
        count *= cnp.PyArray_DIM(<cnp.ndarray>array, dim)
    return count


cdef inline Py_ssize_t bytes_of(PyObject* value) noexcept:
    """Return the size of an array in bytes, or -1 if `value` is no array."""
    return elements_from_dim(value, 0) * cnp.PyArray_ITEMSIZE(<cnp.ndarray>value) if is_array(value) else -1


cdef inline Py_ssize_t items_in(PyObject* value) noexcept:
    """Return the number of elements in an array or a list, or 1 for any other value."""
    if is_array(value):
        return elements_from_dim(value, 0)
    return Py_SIZE(value) if PyList_CheckExact(value) else 1


cdef inline Py_ssize_t small_integer(PyObject* value) noexcept:
    """Return the value of an `int` that fits 64 bits, or 0 for any other value."""
    cdef int overflow = 0
    cdef Py_ssize_t number = PyLong_AsLongLongAndOverflow(value, &overflow) if PyLong_CheckExact(value) else 0
    return 0 if overflow else number


cdef inline bint starts_with_bytes(PyObject* items, Py_ssize_t least) noexcept:
    """Return whether `items` is a list or a tuple whose leading arrays hold `least` bytes or more."""
    cdef Py_ssize_t place, size
    cdef PyObject* item
    if not PyList_CheckExact(items) and not PyTuple_CheckExact(items):
        return False
    for place in range(Py_SIZE(items)):
        item = held_item(items, place)
        if item == NULL:  # Another thread has shortened the list.
            PyErr_Clear()
            break
        size = bytes_of(item)
        Py_DECREF(item)
        least -= size
        if size < 0 or least <= 0:
            return size >= 0
    return False


cdef inline PyObject* argument(NumpyCall call, Py_ssize_t position, str name) noexcept:
    """Return the argument that is at `position` in `call.rest` or has the keyword `name`, or None if it is absent."""
    cdef Py_ssize_t place
    cdef PyObject* found = call.rest[position] if position < call.count else NULL
    if call.keywords != NULL and PyDict_CheckExact(call.keywords):
        found = found if found != NULL else PyDict_GetItem(call.keywords, <PyObject*>name)
    elif call.keywords != NULL:
        for place in range(Py_SIZE(call.keywords)):
            if tuple_items(call.keywords, 0)[place] == <PyObject*>name:
                found = call.rest[call.count + place]
    return <PyObject*>None if found == NULL else found


cdef inline bint lies_in_order(PyObject* array, PyObject* order) noexcept:
    """Return whether an array is contiguous in Fortran order if `order` is "F", and in C order otherwise."""
    if order == <PyObject*>"F":
        return cnp.PyArray_IS_F_CONTIGUOUS(<cnp.ndarray>array)
    return cnp.PyArray_IS_C_CONTIGUOUS(<cnp.ndarray>array)


cdef inline bint keeps_dtype(NumpyCall call) noexcept:
    """Return whether the call names no dtype, or plainly names the one that the array has."""
    cdef PyObject* dtype = argument(call, 0, "dtype")
    cdef PyObject* present = <PyObject*>cnp.PyArray_DESCR(<cnp.ndarray>call.first)
    if dtype == <PyObject*>None or dtype == present:
        return True
    if cnp.PyArray_ISBYTESWAPPED(<cnp.ndarray>call.first):
        return False
    if dtype == <PyObject*>float:
        return (<cnp.dtype>present).type_num == cnp.NPY_DOUBLE
    return dtype == <PyObject*>(<cnp.dtype>present).typeobj


cdef inline bint asks_only_for_dtype(NumpyCall call) noexcept:
    """Return whether a call of `asarray` asks for neither an order nor a copy."""
    return argument(call, 1, "order") == <PyObject*>None and argument(call, KEYWORD_ONLY, "copy") != Py_True


@cython.cdivision(True)
cdef inline Py_ssize_t taken_bytes(NumpyCall call) noexcept:
    """Return the bytes that a call of `take` moves, with the cost of its indices added."""
    cdef PyObject* axis = argument(call, 1, "axis")
    cdef Py_ssize_t row = 1
    cdef Py_ssize_t ndim = cnp.PyArray_NDIM(<cnp.ndarray>call.first)
    cdef Py_ssize_t dim = small_integer(axis)
    if axis != <PyObject*>None and -ndim <= dim < ndim:
        if dim < 0:
            dim += ndim
        row = elements_from_dim(call.first, 0) // max(cnp.PyArray_DIM(<cnp.ndarray>call.first, dim), 1)
    return items_in(call.rest[0]) * (row * cnp.PyArray_ITEMSIZE(<cnp.ndarray>call.first) + INDEX_COST)


cdef inline bint has_large_operands(NumpyCall call, Py_ssize_t least) noexcept:
    """Return whether a ufunc's positional arguments have `least` bytes, or its first two broadcast to as many."""
    cdef Py_ssize_t first_size = bytes_of(call.first)
    cdef Py_ssize_t second_size = bytes_of(call.rest[0]) if call.count else 0
    if first_size >= least or second_size >= least:
        return True
    if first_size <= 0 or second_size <= 0 or <double>first_size * second_size < least:
        return False
    cdef int first_ndim = cnp.PyArray_NDIM(<cnp.ndarray>call.first)
    cdef int second_ndim = cnp.PyArray_NDIM(<cnp.ndarray>call.rest[0])
    cdef double size = first_size
    for back in range(1, second_ndim + 1):
        if back > first_ndim or cnp.PyArray_DIM(<cnp.ndarray>call.first, first_ndim - back) == 1:
            size *= cnp.PyArray_DIM(<cnp.ndarray>call.rest[0], second_ndim - back)
    return size >= least
