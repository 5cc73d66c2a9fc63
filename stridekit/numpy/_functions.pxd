from cpython.object cimport PyObject

from stridekit._view cimport View


cdef object tried(attempt, data, PyObject** values, size_t flags, PyObject* names)
cdef int clear_numpys_gaps(result) except -1
cdef object recast(View source, dtype, tuple order, casting=*)
cdef object copied(a, tuple order)
cdef object reshaped(a, shape, order, bint copies)
cdef object flat_copy(a, order)
cdef object same_kind_as(a, result)
cdef object written(value, View target)
