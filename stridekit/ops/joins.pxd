cimport cython

from stridekit._primitives cimport Conversion, distinct_dtypes, joined_extent, parts, shared_dtype
from stridekit._tensors cimport is_lent
from stridekit._view cimport View, bounds_meet, dtype_of, mapping_of
from stridekit.backends.table cimport host_backend, view_of
from stridekit.ops._support.arguments cimport checked_dim, choice, integer, result_dtype
from stridekit.ops._support.overlap cimport overlapping_pair, overlaps
from stridekit.ops._support.results cimport (
    checked_out, deliver, destination, driver_for, materialize, safe_target, same_place,
)
from stridekit.ops._support.sources cimport source_view

cdef object _ndarray

cdef small_join_result(arrays, dim, bint stacks, out)
cdef literal_rule(casting)

@cython.locals(place=Py_ssize_t, is_plain=bint)
cpdef list join_inputs(arrays, dtype, rule, out, nan=*)
cpdef bint is_stack(x) except -1
cpdef View item_view(item)
cdef bint promotes_to_itself(View like) except -1
cdef join(arrays, list items, list places, View like, Py_ssize_t dim, dtype, casting, out)

@cython.locals(by_bounds=bint)
cpdef View joined_destination(View like, dtype, out, list items, bint cannot_fail)
cpdef write_join(View target, Py_ssize_t dim, list items, Conversion conversion)

@cython.locals(piece=View, target=View, place=Py_ssize_t)
cdef tuple split_into(View source, Py_ssize_t dim, list pieces, out)
