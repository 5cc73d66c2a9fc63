cimport cython

from stridekit._primitives cimport parts, stacked
from stridekit._view cimport View
from stridekit.backends.table cimport foreign_backend, view_of
from stridekit.ops._support.arguments cimport checked_size
from stridekit.ops.joins cimport is_stack, joined_destination
from stridekit.ops.reorder cimport (
    box_view, checked_factors, checked_nan, has_wide_integers, placed_factors, refuse_nan, rounding_conversion,
    run_boxes, target_dtype,
)
from stridekit.ops._support.results cimport deliver, driver_for
from stridekit.ops._support.sources cimport asked_dtype, scaled_source, source_view

cdef object _ndarray

cpdef tuple axis_sizes(dict sizes)
@cython.locals(first=View, target=View, whole=View)
cdef rearranged_list(list items, plan, factors, nan, dtype, out)
