cimport cython

from stridekit._primitives cimport (
    Conversion, distinct_dtypes, joined_extent, largest_extents, parts, shared_dtype, stacked,
)
from stridekit._view cimport View
from stridekit.backends.driver cimport Driver
from stridekit.backends.table cimport foreign_backend, view_of
from stridekit.ops.arguments cimport checked_dim, checked_size, choice
from stridekit.ops.joins cimport is_stack, joined_destination, operands, viewed
from stridekit.ops.reorder cimport (
    checked_factors, checked_nan, is_wide, placed_factors, refuse_nan, rounding, run, target_dtype, walked,
)
from stridekit.ops.results cimport deliver, driver_for, on_backend_of
from stridekit.ops.sources cimport asked_dtype, scaled_source, source_view

cdef object _ndarray

cpdef tuple named_sizes(dict sizes)
@cython.locals(first=View, target=View, whole=View)
cdef rearranged_list(list items, plan, factors, nan, dtype, out)
cpdef Py_ssize_t item_dim(key, tuple names, Py_ssize_t ndim, str name) except -1
cdef list vector_views(factors, View slot, Py_ssize_t dim)

@cython.locals(
    driver=Driver, item=View, slot=View, place=Py_ssize_t, dim=Py_ssize_t, spare=Py_ssize_t, before=Py_ssize_t,
    factors=list, factor=View,
)
cdef write_items(View whole, list items, dict scalings, tuple order, View constant, Py_ssize_t lead)
cdef fill_slab(View slot, Py_ssize_t dim, Py_ssize_t start, Py_ssize_t count, View constant)
