"""Estimates whether a call to NumPy would move enough bytes to be worth an attempt.

Every hooked call runs these tests, so they read raw pointers and make no object. A wrong answer costs only time.
"""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject, PyTypeObject

from stridekit.numpy._operands cimport memmap


cdef extern from *:
    """
    #ifdef Py_GIL_DISABLED
    #define held_item PySequence_GetItem
    #else
    #define held_item(items, place) Py_NewRef(PySequence_Fast_GET_ITEM(items, place))
    #endif
    #define tuple_items(items, first) (&PyTuple_GET_ITEM(items, first))
    """
    PyObject* Py_False
    PyObject* Py_True
    bint PyDict_CheckExact(PyObject* value)
    bint PyList_CheckExact(PyObject* value)
    bint PyLong_CheckExact(PyObject* value)
    bint PySlice_Check(PyObject* value)
    bint PyTuple_CheckExact(PyObject* value)
    PyObject* PyDict_GetItem(PyObject* keywords, PyObject* name)
    Py_ssize_t Py_SIZE(PyObject* sequence)
    PyObject** tuple_items(PyObject* items, Py_ssize_t first)
    PyObject* held_item(PyObject* items, Py_ssize_t place)
    void Py_DECREF(PyObject* value)
    long long PyLong_AsLongLongAndOverflow(PyObject* value, int* overflow)
    int PySlice_Unpack(PyObject* part, Py_ssize_t* start, Py_ssize_t* stop, Py_ssize_t* step)
    Py_ssize_t PySlice_AdjustIndices(Py_ssize_t extent, Py_ssize_t* start, Py_ssize_t* stop, Py_ssize_t step)
    Py_ssize_t PyArray_CountNonzero(cnp.ndarray mask)
    void PyErr_Clear()

    ctypedef struct PySliceObject:
        PyObject* start
        PyObject* stop
        PyObject* step

cdef enum:
    INDEX_COST = 16  # NumPy copies this many bytes in the time that it takes to follow one index.
    KEY_FACTOR = 2  # An attempt on a key or a mask takes longer to start, so it needs this many times the bytes.
    LONG_MASK = 1 << 14  # A mask of this many elements is worth an attempt however few of them are true.
    WHERE_ITEMSIZE = 4  # `where` is taken to write this many bytes for each element of its condition.
    KEYWORD_ONLY = 64  # This stands for the position of an argument that has none.

# Each kind of hook has its own rule for the size of a call. The C macros in `hooks.pyx` rely on this order.
cdef enum HookKind:
    # Each of these kinds is one method of `ndarray`.
    COPY, FLATTEN, TOBYTES, COMPRESS, ASTYPE, RESHAPE, RAVEL, TAKE, REPEAT
    # Each of these kinds is one built-in function.
    ARRAY, AS_ARRAY, AS_ANY_ARRAY, AS_C, AS_F, EMPTY
    # The other functions share these kinds. BY_FIRST and BY_SECOND go by the size of that argument.
    JOIN, BY_FIRST, BY_SECOND, WHERE, EMPTY_LIKE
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
    cdef Py_ssize_t size = bytes_of(call.first)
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
        return call.count == 2 and max(size * WHERE_ITEMSIZE, bytes_of(call.rest[0]), bytes_of(call.rest[1])) >= least
    return size >= least


cdef inline bint is_builtin(int kind) noexcept:
    return ARRAY <= kind <= EMPTY


cdef inline bint is_array(PyObject* value) noexcept:
    """Return whether `value` is exactly an `ndarray` or a `memmap`."""
    return value.ob_type == <PyTypeObject*>cnp.ndarray or value.ob_type == <PyTypeObject*>memmap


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


# The functions below judge the key of ``x[key]``.

cdef inline bint has_indices(PyObject* key) noexcept:
    """Return whether a key holds an array or a list."""
    cdef Py_ssize_t place
    if not PyTuple_CheckExact(key):
        return is_indices(key)
    for place in range(Py_SIZE(key)):
        if is_indices(tuple_items(key, 0)[place]):
            return True
    return False


cdef inline bint starts_with_indices(PyObject* key) noexcept:
    """Return whether the first part of a key is an array or a list.

    If the indices come later, NumPy lays the result out with their dims outermost, and is quicker than the kernels.
    """
    if PyTuple_CheckExact(key) and Py_SIZE(key):
        return is_indices(tuple_items(key, 0)[0])
    return is_indices(key)


cdef inline bint picks_few(PyObject* array, PyObject* key, Py_ssize_t least) noexcept:
    """Return whether the key is a short 1-D array on a 1-D array. That is the commonest key, so this test is quick."""
    if key.ob_type != <PyTypeObject*>cnp.ndarray:
        return False
    if cnp.PyArray_NDIM(<cnp.ndarray>key) != 1 or cnp.PyArray_NDIM(<cnp.ndarray>array) != 1:
        return False
    return cnp.PyArray_DIM(<cnp.ndarray>key, 0) * (cnp.PyArray_ITEMSIZE(<cnp.ndarray>array) + INDEX_COST) < least


cdef inline bint is_indices(PyObject* part) noexcept:
    return part.ob_type == <PyTypeObject*>cnp.ndarray or PyList_CheckExact(part)


cdef inline bint is_mask(PyObject* part) noexcept:
    return part.ob_type == <PyTypeObject*>cnp.ndarray and cnp.PyArray_TYPE(<cnp.ndarray>part) == cnp.NPY_BOOL


cdef inline int dims_under(PyObject* part) noexcept:
    """Return how many dims of the array one part of a key covers. An ellipsis counts as none."""
    if part == <PyObject*>None or part == <PyObject*>Ellipsis:
        return 0
    return cnp.PyArray_NDIM(<cnp.ndarray>part) if is_mask(part) else 1


cdef inline bint picks_much(PyObject* array, PyObject* key, Py_ssize_t least) noexcept:
    """Return whether a key that holds indices selects enough bytes to be worth an attempt."""
    cdef Py_ssize_t row
    if not is_array(array):
        return False
    least *= KEY_FACTOR
    if PyTuple_CheckExact(key):
        return parts_pick_much(array, tuple_items(key, 0), Py_SIZE(key), least)
    row = elements_from_dim(array, dims_under(key)) * cnp.PyArray_ITEMSIZE(<cnp.ndarray>array) + INDEX_COST
    return row * items_in(key) >= least and (not is_mask(key) or row * picks_in(key) >= least)


cdef inline Py_ssize_t picks_in(PyObject* part) noexcept:
    """Return how many picks indices or a mask make. A long mask counts in full, since it takes time even where false.
    """
    cdef Py_ssize_t count = items_in(part)
    return PyArray_CountNonzero(<cnp.ndarray>part) if is_mask(part) and count < LONG_MASK else count


cdef inline bint parts_pick_much(PyObject* array, PyObject** parts, Py_ssize_t count, Py_ssize_t least) noexcept:
    """Return whether the `count` parts of a tuple key select `least` bytes or more."""
    cdef Py_ssize_t place, start, stop, step
    cdef Py_ssize_t row = cnp.PyArray_ITEMSIZE(<cnp.ndarray>array)  # Each pick moves this many bytes.
    cdef Py_ssize_t picks = 1
    cdef int dim = 0
    cdef int uncovered = cnp.PyArray_NDIM(<cnp.ndarray>array)  # An ellipsis stands for the dims that no part covers.
    cdef PyObject* part
    # A cheap upper bound comes first, and turns most keys away.
    for place in range(count):
        uncovered -= dims_under(parts[place])
        picks *= items_in(parts[place])
    if uncovered < 0 or (elements_from_dim(array, 0) * row + INDEX_COST) * picks < least:
        return False
    picks = 1
    for place in range(count):
        part = parts[place]
        if part == <PyObject*>Ellipsis:
            for _ in range(uncovered):
                row *= cnp.PyArray_DIM(<cnp.ndarray>array, dim)
                dim += 1
            uncovered = 0
        elif PySlice_Check(part):
            if not is_plain_slice(<PySliceObject*>part):
                return False
            if PySlice_Unpack(part, &start, &stop, &step) < 0:
                PyErr_Clear()
                return False
            row *= PySlice_AdjustIndices(cnp.PyArray_DIM(<cnp.ndarray>array, dim), &start, &stop, step)
        elif is_indices(part):
            picks = picks * items_in(part) if is_open_mesh(part) else max(picks, picks_in(part))
        dim += dims_under(part)
    return (row * elements_from_dim(array, dim) + INDEX_COST) * picks >= least


cdef inline bint is_plain_slice(PySliceObject* part) noexcept:
    """Return whether a slice can be read without calling the program's `__index__`, whose error would be lost here."""
    return is_plain_bound(part.start) and is_plain_bound(part.stop) and is_plain_bound(part.step)


cdef inline bint is_plain_bound(PyObject* bound) noexcept:
    return bound == <PyObject*>None or PyLong_CheckExact(bound) or cnp.PyArray_CheckAnyScalar(<object>bound)


cdef inline bint is_open_mesh(PyObject* part) noexcept:
    """Return whether indices have several dims and extend along only one, as those of `np.ix_` do."""
    cdef int dim
    if not is_array(part) or is_mask(part) or cnp.PyArray_NDIM(<cnp.ndarray>part) < 2:
        return False
    for dim in range(cnp.PyArray_NDIM(<cnp.ndarray>part)):
        if cnp.PyArray_DIM(<cnp.ndarray>part, dim) == elements_from_dim(part, 0):
            return True
    return False
