cimport cython

from stridekit._view cimport View, dtype_of

cdef object _INT64_MAX, _dtype_type
cdef dict _COMMON_DTYPES

cpdef integer(value, str name)

@cython.locals(small=Py_ssize_t)
cpdef Py_ssize_t clamped(value, str name, Py_ssize_t low, Py_ssize_t high) except? -1
cpdef Py_ssize_t positive(value, str name) except -1
cpdef tuple integers(values, str name)
cpdef tuple checked_size(size, str name)

@cython.locals(dim=Py_ssize_t)
cpdef Py_ssize_t checked_dim(value, Py_ssize_t ndim, str name=*) except -1

@cython.locals(named_bits=cython.ulonglong, one=cython.ulonglong, dim=Py_ssize_t, has_negative=bint)
cdef tuple _distinct(tuple dims, Py_ssize_t ndim, str name)
cpdef tuple distinct_dims(values, Py_ssize_t ndim, str name)
cpdef tuple permutation(values, Py_ssize_t ndim, str name)
cpdef View at_least_1d(View view)
cpdef str choice(value, str name, tuple options)
cpdef torch_name(value)
cpdef checked_dtype(dtype, str name=*)
cpdef result_dtype(dtype, out, source)
