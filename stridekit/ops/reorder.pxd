cimport cython

from stridekit._faults cimport end_watch, report, start_watch
from stridekit._primitives cimport Conversion, parts
from stridekit._view cimport View
from stridekit.backends.table cimport foreign_backend, host_backend, view_of
from stridekit.ops._support.arguments cimport integer, result_dtype
from stridekit.ops._support.loans cimport Loans, holds_tensors
from stridekit.ops._support.results cimport backend_for, deliver, destination, driver_for, on_backend_of, safe_target
from stridekit.ops._support.scales cimport checked_factor
from stridekit.ops._support.sources cimport scaled_source, source_view, outline_if_dataless
from stridekit.ops._support.transfers cimport run_with_transfer

cdef object _CPU

@cython.locals(total=Py_ssize_t, dim=Py_ssize_t, amount=Py_ssize_t)
cdef Py_ssize_t byte_distance(View view, tuple terms) except? -1
cdef View as_vector(View factor, View source, str name)
cpdef View box_view(View view, tuple shape, walk)
cpdef bint has_wide_integers(View view) noexcept
cpdef target_dtype(source, dtype, out, bint is_scaled)
cpdef list checked_factors(scale, shift, str keyword, along, extent, source, target)
cpdef tuple placed_factors(factors, View target, out)
cpdef Conversion rounding_conversion(source, target, factors, nan)
cpdef checked_nan(nan, source, target)
cpdef refuse_nan(nan, View target)

@cython.locals(described=tuple, digits=tuple, blocks=tuple, shape=list, dim=Py_ssize_t, weight=Py_ssize_t, target=View)
cdef blocked_copy(View source, src, dst, dtype, out)
cdef bint lacks_zero(dtype) except -1

@cython.locals(target=View, zeros=View, into=View, shape=tuple, boxes=tuple)
cpdef run_boxes(plan, factors, nan, View source, dtype, out, order)
