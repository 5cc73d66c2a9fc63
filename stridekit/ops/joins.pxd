cimport cython

from stridekit._primitives cimport joined_extent, parts, shared_dtype
from stridekit._view cimport View, bounds_meet, dtype_of
from stridekit.backends.table cimport view_of
from stridekit.ops.arguments cimport checked_dim, choice, integer, result_dtype
from stridekit.ops.overlap cimport overlaps
from stridekit.ops.results cimport apart, checked_out, deliver, destination, materialize, same_place, server

cdef object _ndarray

@cython.locals(place=Py_ssize_t, plain=bint)
cdef list operands(arrays)
cdef View viewed(item)
cdef join(list items, list places, View like, Py_ssize_t dim, dtype, casting, out)

@cython.locals(piece=View, target=View)
cdef tuple cut(View source, Py_ssize_t dim, list pieces, out)
