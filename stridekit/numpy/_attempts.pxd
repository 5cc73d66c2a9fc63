from cpython.object cimport PyObject

from stridekit._view cimport View


cdef enum:
    MOST_UNDER_GIL = 500  # NumPy keeps the GIL while it copies an array of at most this many elements.

cdef object try_attempt(attempt, data, PyObject** values, size_t flags, PyObject* names)
cdef object strict_context()
cdef int clear_numpys_gaps(result) except -1
cdef View new_like(View like, dtype, tuple order)
cdef object with_class_of(a, result)
