cimport cython

from stridekit._primitives cimport Lookup, lookup
from stridekit._view cimport View
from stridekit.backends.table cimport view_of
from stridekit.ops._support.arguments cimport at_least_1d, checked_dim
from stridekit.ops.gathers cimport checked_indices, element_lookup, indices_on_backend
from stridekit.ops._support.results cimport backend_for, checked_out, deliver, destination, driver_for, materialize
from stridekit.ops._support.values cimport (
    apart, castable, in_runs, is_best_in_portions, lies_in_runs, run_start, values_for,
)


cpdef scatter_along(View data, Py_ssize_t dim, View index, Py_ssize_t first, View source, out)
cdef bint _is_same_memory(View target, View data) except -1

@cython.locals(term=Lookup)
cpdef run_scatter(View target, View source, tuple lookups, Py_ssize_t first)

@cython.locals(term=Lookup)
cpdef write_fields(View target, View source, tuple lookups)
cdef Lookup _with_index(Lookup term, View index)
cdef _write(View target, View source, tuple lookups)
