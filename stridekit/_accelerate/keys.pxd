"""Measures what ``x[key]`` selects. The hooks run this on many small calls, so it makes no object."""

cimport numpy as cnp
from cpython.object cimport PyObject, PyTypeObject

from stridekit._accelerate.rules cimport (
    INDEX_COST, PyList_CheckExact, PyLong_CheckExact, Py_SIZE, PyTuple_CheckExact, elements_from_dim, is_array,
    items_in, tuple_items,
)
from stridekit._view cimport Borrowed


cdef extern from *:
    bint PySlice_Check(PyObject* value)
    int PySlice_Unpack(PyObject* part, Py_ssize_t* start, Py_ssize_t* stop, Py_ssize_t* step)
    Py_ssize_t PySlice_AdjustIndices(Py_ssize_t extent, Py_ssize_t* start, Py_ssize_t* stop, Py_ssize_t step)
    Py_ssize_t PyArray_CountNonzero(cnp.ndarray mask)
    void PyErr_Clear()

    ctypedef struct PySliceObject:
        PyObject* start
        PyObject* stop
        PyObject* step

cdef enum:
    LONG_MASK = 1 << 14  # The hooks take a mask of this many flags to be all true, since it takes time even if false.
    NUMPYS_DIMS = 64

cdef struct KeyMeasure:  # A key makes some "picks", each of which is a "slice" of the array.
    double picks
    int arrays  # The key has this many arrays or lists.
    PyObject* long_mask  # This is a mask whose true flags have not been counted, or NULL.
    Py_ssize_t ndim  # A slice has this many dims.
    Py_ssize_t extents[NUMPYS_DIMS]
    Py_ssize_t steps[NUMPYS_DIMS]


cdef inline bint has_indices(PyObject* key) noexcept:
    """Return whether a key holds an array or a list."""
    cdef Py_ssize_t place
    if not PyTuple_CheckExact(key):
        return is_indices(key)
    for place in range(Py_SIZE(key)):
        if is_indices(tuple_items(key, 0)[place]):
            return True
    return False


cdef inline bint picks_few(PyObject* array, PyObject* key, Py_ssize_t least) noexcept:
    """Return whether the key is a short 1-D array on a 1-D array. That is the commonest key, so this test is quick."""
    if key.ob_type != <PyTypeObject*>cnp.ndarray:
        return False
    if cnp.PyArray_NDIM(<cnp.ndarray>key) != 1 or cnp.PyArray_NDIM(<cnp.ndarray>array) != 1:
        return False
    return cnp.PyArray_DIM(<cnp.ndarray>key, 0) * (cnp.PyArray_ITEMSIZE(<cnp.ndarray>array) + INDEX_COST) < least


cdef inline bint picks_much(PyObject* array, PyObject* key, Py_ssize_t least) noexcept:
    """Return whether a key selects `least` bytes or more, with the cost of its indices added."""
    cdef KeyMeasure measure
    cdef Py_ssize_t itemsize = cnp.PyArray_ITEMSIZE(<cnp.ndarray>array)
    cdef double most_picks = 1
    cdef Py_ssize_t place
    cdef bint is_tuple = PyTuple_CheckExact(key)
    for place in range(Py_SIZE(key) if is_tuple else 1):  # A cheap upper bound comes first, and turns most keys away.
        most_picks *= items_in(tuple_items(key, 0)[place] if is_tuple else key)
    if (elements_from_dim(array, 0) * itemsize + INDEX_COST) * most_picks < least:
        return False
    if not measure_key(&measure, array, key):
        return False
    return (slice_count(&measure) * itemsize + INDEX_COST) * measure.picks >= least


cdef inline bint measure_key(KeyMeasure* measure, PyObject* array, PyObject* key) noexcept:
    """Measure a key. Return False if it is bad, or if reading it could run the program's code."""
    cdef PyObject** parts = tuple_items(key, 0) if PyTuple_CheckExact(key) else &key
    cdef Py_ssize_t count = Py_SIZE(key) if PyTuple_CheckExact(key) else 1
    cdef Py_ssize_t place, start, stop, step
    cdef int ndim = cnp.PyArray_NDIM(<cnp.ndarray>array)
    cdef int dim = 0
    cdef int uncovered = ndim  # An ellipsis stands for the dims that no part covers.
    cdef PyObject* part
    for place in range(count):
        uncovered -= dims_under(parts[place])
        if uncovered < 0:
            return False
    measure.picks = 1
    measure.arrays = 0
    measure.long_mask = NULL
    measure.ndim = 0
    for place in range(count):
        part = parts[place]
        if part == <PyObject*>Ellipsis:
            add_whole_dims(measure, array, dim, dim + uncovered)
            dim += uncovered
            uncovered = 0
        elif PySlice_Check(part):
            if not is_plain_slice(<PySliceObject*>part):
                return False
            if PySlice_Unpack(part, &start, &stop, &step) < 0:
                PyErr_Clear()
                return False
            add_whole_dims(measure, array, dim, dim + 1)
            measure.extents[measure.ndim - 1] = PySlice_AdjustIndices(
                cnp.PyArray_DIM(<cnp.ndarray>array, dim), &start, &stop, step
            )
            measure.steps[measure.ndim - 1] *= step
        elif is_indices(part):
            add_picks(measure, part)
        dim += dims_under(part)
    add_whole_dims(measure, array, dim, ndim)
    return True


cdef inline void add_whole_dims(KeyMeasure* measure, PyObject* array, int first, int end) noexcept:
    for dim in range(first, end):
        measure.extents[measure.ndim] = cnp.PyArray_DIM(<cnp.ndarray>array, dim)
        measure.steps[measure.ndim] = cnp.PyArray_STRIDE(<cnp.ndarray>array, dim)
        measure.ndim += 1


cdef inline void add_picks(KeyMeasure* measure, PyObject* part) noexcept:
    """Count the picks of one array or list of a key, which broadcasts with the others."""
    cdef double count = items_in(part)
    if is_mask(part) and count < LONG_MASK:
        count = PyArray_CountNonzero(<cnp.ndarray>part)
    elif is_mask(part):
        measure.long_mask = part
    measure.picks = measure.picks * count if is_open_mesh(part) or not measure.arrays else max(measure.picks, count)
    measure.arrays += 1


cdef inline double slice_count(const KeyMeasure* measure) noexcept:
    """Return the number of elements in a slice."""
    cdef double count = 1
    for dim in range(measure.ndim):
        count *= measure.extents[dim]
    return count


cdef inline Borrowed slice_of(KeyMeasure* measure, PyObject* array) noexcept:
    """Return the layout of a slice, without an address or a dtype."""
    cdef Py_ssize_t itemsize = cnp.PyArray_ITEMSIZE(<cnp.ndarray>array)
    return Borrowed(NULL, measure.ndim, itemsize, &measure.extents[0], &measure.steps[0], NULL)


cdef inline bint is_indices(PyObject* part) noexcept:
    return part.ob_type == <PyTypeObject*>cnp.ndarray or PyList_CheckExact(part)


cdef inline bint is_mask(PyObject* part) noexcept:
    return part.ob_type == <PyTypeObject*>cnp.ndarray and cnp.PyArray_TYPE(<cnp.ndarray>part) == cnp.NPY_BOOL


cdef inline int dims_under(PyObject* part) noexcept:
    """Return how many dims of the array one part of a key covers. An ellipsis counts as none."""
    if part == <PyObject*>None or part == <PyObject*>Ellipsis:
        return 0
    return cnp.PyArray_NDIM(<cnp.ndarray>part) if is_mask(part) else 1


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
