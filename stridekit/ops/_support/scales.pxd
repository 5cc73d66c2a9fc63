from stridekit._view cimport View
from stridekit.backends.table cimport view_of
from stridekit.ops._support.results cimport backend_for, converted

cdef Py_ssize_t _MOST_CHECKED_SINGLY

cpdef View real_numbers(value, str name)
cpdef View as_working(View numbers, dtype)
cpdef check_range(View numbers, limits)
cpdef View checked_factor(value, limits, dtype)
