from stridekit._primitives cimport lookup
from stridekit._view cimport View
from stridekit.backends.table cimport view_of
from stridekit.ops._support.arguments cimport checked_dim, checked_size, choice, distinct_dims, integer, integers
from stridekit.ops.gathers cimport checked_indices, compacted_if_small, run_gather
from stridekit.ops._support.results cimport backend_for, driver_for, on_backend_of

cdef View _vector_entry(View index, Py_ssize_t vector_dim, Py_ssize_t entry)
cdef tuple _sorted_dims(values, Py_ssize_t ndim, str name)
cdef tuple _checked_offset_dims(offset_dims, Py_ssize_t within, Py_ssize_t batch)
cdef _check_index_dims(View data, View index, Py_ssize_t vector_dim, tuple batching, tuple mapped, tuple paired)
