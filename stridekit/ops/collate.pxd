cimport cython

from stridekit._primitives cimport (
    Conversion, distinct_dtypes, joined_extent, largest_extents, parts, shared_dtype, stacked,
)
from stridekit._view cimport View
from stridekit.backends.driver cimport Driver
from stridekit.backends.table cimport is_plain_list, view_of
from stridekit.ops._support.arguments cimport checked_dim, checked_size, choice
from stridekit.ops.joins cimport joined_destination, join_inputs, item_view
from stridekit.ops.reorder cimport (
    checked_factors, checked_nan, has_wide_integers, placed_factors, refuse_nan, rounding_conversion, target_dtype,
)
from stridekit.ops._support.results cimport deliver, driver_for, on_backend_of

cdef object _ndarray

cdef bint are_plain_arrays(arrays) except -1
cdef bint checked_flag(flag, str name) except -1
cpdef Py_ssize_t item_dim(key, tuple names, Py_ssize_t ndim, str name) except -1
cpdef dict extents_by_dim(given, str name, tuple names, Py_ssize_t ndim)
cpdef list padded_extents(list items, size, multiple, bint truncate, tuple names)

@cython.locals(view=View, dim=Py_ssize_t, excess=Py_ssize_t)
cdef cut_item(item, dict limits, Py_ssize_t halves_before)
cpdef fill_values(fill, View like, extent)
cdef list spread_factors(factors, View slot, Py_ssize_t dim)

@cython.locals(
    driver=Driver, item=View, slot=View, place=Py_ssize_t, dim=Py_ssize_t, spare=Py_ssize_t, before=Py_ssize_t,
    factors=list, factor=View, fills=View,
)
cdef write_items(View whole, list items, dict scalings, tuple order, View padding, Py_ssize_t halves_before)
cdef fill_slab(View slot, Py_ssize_t dim, Py_ssize_t start, Py_ssize_t count, View fills)
