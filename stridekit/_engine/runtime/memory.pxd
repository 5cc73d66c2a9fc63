"""What the engine uses of `memory.pyx`, which allocates results."""

cimport numpy as cnp


cdef cnp.ndarray new_result(cnp.dtype dtype, int ndim, Py_ssize_t* extents, Py_ssize_t* strides, bint is_empty)
