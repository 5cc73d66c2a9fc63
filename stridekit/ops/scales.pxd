from stridekit._view cimport View
from stridekit.backends.table cimport view_of
from stridekit.ops.results cimport converted, server

cdef Py_ssize_t _FEW

cpdef View real_numbers(value, str name)
cpdef View as_working(View numbers, dtype)
cpdef check_range(View numbers, str name, low, high, str fits)
cdef _check_value(value, str name, low, high, str fits)
cpdef View finite_numbers(value, str name, dtype, bint is_signed)
