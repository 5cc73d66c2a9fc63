from stridekit._view cimport View, dtype_of
from stridekit.backends.table cimport foreign_backend, view_of

cdef object _ndarray

cpdef asked_dtype(dtype, out)
cpdef View source_view(x, str name, dtype, out, rule, nan=*)
cpdef View cast_source(x, str name, dtype, out)
cpdef scaled_source(x, str name, dtype)
cpdef outline_if_dataless(x, backend, out)
