cimport cython

from stridekit._view cimport View
from stridekit.ops._support.arguments cimport checked_dim, distinct_dims, integers, positive
from stridekit.ops._support.results cimport on_backend_of

cpdef dict checked_blocks(dim, block_size, View source)
cdef bint has_lengths(dict blocks) except -1

@cython.locals(dim=Py_ssize_t, length=Py_ssize_t)
cpdef View grid_of(View source, dict blocks)
cpdef tuple scale_shape(View grid, dict blocks)

@cython.locals(grid=View, spread=View, dim=Py_ssize_t)
cpdef View spread_factor(View factor, str name, View source, dict blocks)

@cython.locals(view=View, dim=Py_ssize_t, added_dims=Py_ssize_t, source_dim=Py_ssize_t, block=Py_ssize_t)
cpdef list pieces(View target, View source, View scales, View zeros, dict blocks)
