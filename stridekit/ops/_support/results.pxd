cimport cython

from stridekit._primitives cimport Conversion
from stridekit._view cimport View
from stridekit.backends.backend cimport Backend
from stridekit.backends.driver cimport Driver
from stridekit.backends.table cimport foreign_backend, host_backend, view_of
from stridekit.ops._support.overlap cimport overlaps, overlaps_itself

cdef object _ndarray
cdef Conversion _CAST

cpdef Backend backend_for(View view)
cpdef Driver driver_for(View view)
cpdef View checked_out(out, View like, dtype, str name=*)
cpdef View destination(View like, dtype, out, View source, tuple order=*)
cpdef View safe_target(View target, View source)
cpdef deliver(View target, out)
cpdef materialize(View source, out)
cpdef converted(View source, dtype, out, tuple order)
cpdef View on_backend_of(View operand, View data, str name)
cpdef View stand_in(View source, View place)
cpdef same_place(View operand, View data, str name)
