from stridekit._primitives cimport lookup
from stridekit._view cimport View
from stridekit.backends.table cimport view_of
from stridekit.ops._support.broadcasts cimport broadcast, common_shape
from stridekit.ops.casts cimport kept_order
from stridekit.ops._support.results cimport backend_for, deliver, destination, driver_for, on_backend_of, safe_target
from stridekit.ops._support.values cimport as_dtype, castable, in_runs, is_best_in_portions, literal


cdef _operand(value, str name)
cdef _common_dtype(x, y)
cdef _select_in_portions(View target, View mask, View chosen, View other)
cdef View _broadcast_input(View source, dtype, View target)
cdef bint _is_ready(View source, dtype, View target) except -1
cdef bint _is_transposed(View source, View target) except -1
cdef View _made_ready(View source, dtype, View target)
cdef _select(View target, View mask, View chosen, View other)
