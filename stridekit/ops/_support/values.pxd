from stridekit._view cimport View
from stridekit.backends.table cimport view_of
from stridekit.ops._support.broadcasts cimport broadcast
from stridekit.ops._support.overlap cimport overlaps
from stridekit.ops._support.results cimport converted, driver_for, on_backend_of

cdef Py_ssize_t _FEWEST_IN_PORTION
cdef object _ndarray, _integer, _float16, _FLOAT16_MAX, _FLOAT32_MAX
cdef frozenset _INTEGER_TYPES, _FLOAT_TYPES

cpdef bint is_array(value) except -1
cpdef bint is_literal(value, dtype) except -1
cdef bint _suits_numpy(value, dtype) except -1
cdef bint _is_ordinary(number, dtype) except -1
cpdef View literal(value, str name, dtype)
cpdef View values_for(View data, value, str name, casting=*)
cpdef View as_dtype(View source, dtype)
cpdef View apart(View source, View target)
cpdef View in_runs(View source, dtype, Py_ssize_t first)
cpdef bint lies_in_runs(View source, dtype, Py_ssize_t first) except -1
cpdef bint is_best_in_portions(View source, dtype) except -1
cpdef View castable(View source, dtype)
cpdef Py_ssize_t run_start(View view, Py_ssize_t first) noexcept
cpdef View without_repeats(View source, Py_ssize_t first)
cdef View _copied(View source, dtype, Py_ssize_t first)
