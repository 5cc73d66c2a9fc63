from stridekit._view cimport View
from stridekit.numpy._casts cimport CastTraits


cdef bint try_join(View target, Py_ssize_t dim, list items, CastTraits cast) except -1
cdef stacked(arrays, dtype)
