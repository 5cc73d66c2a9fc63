"""Whether a call to NumPy would move enough bytes to be worth an attempt.

Every call asks, so this reads the arguments as they lie and makes no object. A wrong answer costs only time.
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
    PICK = 16  # The bytes that NumPy copies in the time that it takes to follow an index.
    KEYED = 2  # An attempt on a key or a mask takes longer to start, so it needs this many times the bytes.
    LONG_MASK = 1 << 14

cdef enum Rule:  # One for each method, one for each built-in function, and then those that other functions share.
    COPY, FLATTEN, TOBYTES, COMPRESS, ASTYPE, RESHAPE, RAVEL, TAKE, REPEAT
    ARRAY, AS_ARRAY, AS_ANY_ARRAY, AS_C, AS_F, EMPTY
    JOIN, FIRST, SECOND, WHERE, EMPTY_LIKE
    RULES

cdef struct Call:
    PyObject* first
    PyObject** rest
    Py_ssize_t count  # Of the positional ones in `rest`.
    PyObject* keywords  # NULL, a dict, or the names of the values that follow in `rest`.


cdef inline bint is_large(Rule rule, Call call, Py_ssize_t least) noexcept:
    if rule == EMPTY or rule == EMPTY_LIKE:
        return False
    cdef Py_ssize_t size = bytes_of(call.first)
    if rule == RESHAPE or rule == RAVEL:
        return size >= least and not lies_in_order(call.first, argument(call, 0 if rule == RAVEL else 64, "order"))
    if rule == ASTYPE:
        return size >= least and not (argument(call, 4, "copy") == Py_False and keeps_dtype(call))
    if rule == TAKE:
        return call.count and (size + PICK) * items_in(call.rest[0]) >= least and taken_bytes(call) >= least
    if rule == REPEAT:
        return call.count and size * max(small_integer(call.rest[0]), 1) >= least
    if rule == JOIN or size < 0 and is_builtin(rule):
        return holds_bytes(call.first, least)
    if rule == AS_ARRAY or rule == AS_ANY_ARRAY:
        return size >= least and not (keeps_dtype(call) and asks_only_for_dtype(call))
    if rule == AS_C or rule == AS_F:
        order = <PyObject*>"C" if rule == AS_C else <PyObject*>"F"
        return size >= least and not (keeps_dtype(call) and lies_in_order(call.first, order))
    if rule == COMPRESS:
        return size >= KEYED * least
    if rule == SECOND:
        return call.count and bytes_of(call.rest[0]) >= least
    if rule == WHERE:
        return call.count == 2 and max(size * 4, bytes_of(call.rest[0]), bytes_of(call.rest[1])) >= least
    return size >= least


cdef inline bint is_builtin(int rule) noexcept:
    return ARRAY <= rule <= EMPTY


cdef inline bint is_array(PyObject* value) noexcept:
    return value.ob_type == <PyTypeObject*>cnp.ndarray or value.ob_type == <PyTypeObject*>memmap


cdef inline Py_ssize_t count_from(PyObject* array, int first) noexcept:
    cdef Py_ssize_t count = 1
    cdef int dim
    for dim in range(first, cnp.PyArray_NDIM(<cnp.ndarray>array)):
        count *= cnp.PyArray_DIM(<cnp.ndarray>array, dim)
    return count


cdef inline Py_ssize_t bytes_of(PyObject* value) noexcept:
    """-1 for what is no array of ours."""
    return count_from(value, 0) * cnp.PyArray_ITEMSIZE(<cnp.ndarray>value) if is_array(value) else -1


cdef inline Py_ssize_t items_in(PyObject* value) noexcept:
    return count_from(value, 0) if is_array(value) else Py_SIZE(value) if PyList_CheckExact(value) else 1


cdef inline Py_ssize_t small_integer(PyObject* value) noexcept:
    """0 for anything else."""
    cdef int overflow = 0
    cdef Py_ssize_t number = PyLong_AsLongLongAndOverflow(value, &overflow) if PyLong_CheckExact(value) else 0
    return 0 if overflow else number


cdef inline bint holds_bytes(PyObject* items, Py_ssize_t least) noexcept:
    """Whether a list or tuple starts with arrays of so many bytes."""
    cdef Py_ssize_t place, size
    cdef PyObject* item
    for place in range(Py_SIZE(items) if PyList_CheckExact(items) or PyTuple_CheckExact(items) else 0):
        item = held_item(items, place)
        if item == NULL:  # Another thread has cut the list.
            PyErr_Clear()
            break
        size = bytes_of(item)
        Py_DECREF(item)
        least -= size
        if size < 0 or least <= 0:
            return size >= 0
    return False


cdef inline PyObject* argument(Call call, Py_ssize_t position, str name) noexcept:
    """`None` for one that is not given."""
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
    if order == <PyObject*>"F":
        return cnp.PyArray_IS_F_CONTIGUOUS(<cnp.ndarray>array)
    return cnp.PyArray_IS_C_CONTIGUOUS(<cnp.ndarray>array)


cdef inline bint keeps_dtype(Call call) noexcept:
    cdef PyObject* dtype = argument(call, 0, "dtype")
    cdef PyObject* own = <PyObject*>cnp.PyArray_DESCR(<cnp.ndarray>call.first)
    if dtype == <PyObject*>None or dtype == own:
        return True
    if cnp.PyArray_ISBYTESWAPPED(<cnp.ndarray>call.first):
        return False
    if dtype == <PyObject*>float:
        return (<cnp.dtype>own).type_num == cnp.NPY_DOUBLE
    return dtype == <PyObject*>(<cnp.dtype>own).typeobj


cdef inline bint asks_only_for_dtype(Call call) noexcept:
    return argument(call, 1, "order") == <PyObject*>None and argument(call, 64, "copy") != Py_True


@cython.cdivision(True)
cdef inline Py_ssize_t taken_bytes(Call call) noexcept:
    cdef PyObject* axis = argument(call, 1, "axis")
    cdef Py_ssize_t row = 1, ndim = cnp.PyArray_NDIM(<cnp.ndarray>call.first), dim = small_integer(axis)
    if axis != <PyObject*>None and -ndim <= dim < ndim:
        row = count_from(call.first, 0) // max(cnp.PyArray_DIM(<cnp.ndarray>call.first, dim + ndim * (dim < 0)), 1)
    return items_in(call.rest[0]) * (row * cnp.PyArray_ITEMSIZE(<cnp.ndarray>call.first) + PICK)


# Keys

cdef inline bint has_indices(PyObject* key) noexcept:
    """Whether a key holds an array or a list."""
    cdef Py_ssize_t place
    if not PyTuple_CheckExact(key):
        return is_indices(key)
    for place in range(Py_SIZE(key)):
        if is_indices(tuple_items(key, 0)[place]):
            return True
    return False


cdef inline bint starts_with_indices(PyObject* key) noexcept:
    """NumPy lays out what later parts pick with their dims outermost, which it can do sooner than the kernels."""
    if PyTuple_CheckExact(key) and Py_SIZE(key):
        return is_indices(tuple_items(key, 0)[0])
    return is_indices(key)


cdef inline bint picks_few(PyObject* array, PyObject* key, Py_ssize_t least) noexcept:
    """A quick answer for the commonest key, which NumPy too has a short way for."""
    if key.ob_type != <PyTypeObject*>cnp.ndarray:
        return False
    if cnp.PyArray_NDIM(<cnp.ndarray>key) != 1 or cnp.PyArray_NDIM(<cnp.ndarray>array) != 1:
        return False
    return cnp.PyArray_DIM(<cnp.ndarray>key, 0) * (cnp.PyArray_ITEMSIZE(<cnp.ndarray>array) + PICK) < least


cdef inline bint is_indices(PyObject* part) noexcept:
    return part.ob_type == <PyTypeObject*>cnp.ndarray or PyList_CheckExact(part)


cdef inline bint is_mask(PyObject* part) noexcept:
    return part.ob_type == <PyTypeObject*>cnp.ndarray and cnp.PyArray_TYPE(<cnp.ndarray>part) == cnp.NPY_BOOL


cdef inline int dims_under(PyObject* part) noexcept:
    if part == <PyObject*>None or part == <PyObject*>Ellipsis:
        return 0
    return cnp.PyArray_NDIM(<cnp.ndarray>part) if is_mask(part) else 1


cdef inline bint picks_much(PyObject* array, PyObject* key, Py_ssize_t least) noexcept:
    """For a key that `has_indices`."""
    cdef Py_ssize_t row
    if not is_array(array):
        return False
    least *= KEYED
    if PyTuple_CheckExact(key):
        return parts_pick_much(array, tuple_items(key, 0), Py_SIZE(key), least)
    row = count_from(array, dims_under(key)) * cnp.PyArray_ITEMSIZE(<cnp.ndarray>array) + PICK
    return row * items_in(key) >= least and (not is_mask(key) or row * picks_in(key) >= least)


cdef inline Py_ssize_t picks_in(PyObject* part) noexcept:
    """A long mask is work even where it is false."""
    cdef Py_ssize_t count = items_in(part)
    return PyArray_CountNonzero(<cnp.ndarray>part) if is_mask(part) and count < LONG_MASK else count


cdef inline bint parts_pick_much(PyObject* array, PyObject** parts, Py_ssize_t count, Py_ssize_t least) noexcept:
    cdef Py_ssize_t place, start, stop, step, row = cnp.PyArray_ITEMSIZE(<cnp.ndarray>array), picks = 1
    cdef int dim = 0, left = cnp.PyArray_NDIM(<cnp.ndarray>array)
    cdef PyObject* part
    for place in range(count):
        left -= dims_under(parts[place])
        picks *= items_in(parts[place])
    if left < 0 or (count_from(array, 0) * row + PICK) * picks < least:
        return False
    picks = 1
    for place in range(count):
        part = parts[place]
        if part == <PyObject*>Ellipsis:
            for _ in range(left):
                row *= cnp.PyArray_DIM(<cnp.ndarray>array, dim)
                dim += 1
            left = 0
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
    return (row * count_from(array, dim) + PICK) * picks >= least


cdef inline bint is_plain_slice(PySliceObject* part) noexcept:
    """Whether it can be read without a call of the program's `__index__`, whose exception would be lost here."""
    return is_plain_bound(part.start) and is_plain_bound(part.stop) and is_plain_bound(part.step)


cdef inline bint is_plain_bound(PyObject* bound) noexcept:
    return bound == <PyObject*>None or PyLong_CheckExact(bound) or cnp.PyArray_CheckAnyScalar(<object>bound)


cdef inline bint is_open_mesh(PyObject* part) noexcept:
    """Whether indices have several dims and fill only one, as those of `np.ix_` do."""
    cdef int dim, ndim = cnp.PyArray_NDIM(<cnp.ndarray>part) if is_array(part) and not is_mask(part) else 0
    for dim in range(ndim if ndim > 1 else 0):
        if cnp.PyArray_DIM(<cnp.ndarray>part, dim) == count_from(part, 0):
            return True
    return False
