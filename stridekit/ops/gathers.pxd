cimport cython

from stridekit._primitives cimport Lookup, lookup
from stridekit._view cimport View, rank_of
from stridekit.backends.table cimport host_backend, view_of
from stridekit.ops._support.arguments cimport at_least_1d, checked_dim, result_dtype
from stridekit.ops._support.results cimport (
    backend_for, converted, deliver, destination, driver_for, materialize, on_backend_of, safe_target,
)
from stridekit.ops._support.sources cimport cast_source

cpdef View checked_indices(indices, str name)
cpdef small_row_gather(table, indices, bint wraps, out)
cpdef Lookup element_lookup(View data, Py_ssize_t along, View positions)
cpdef View compacted_if_small(View table)
cpdef View indices_on_backend(View index, View data, Py_ssize_t extent, str mode, str name)

@cython.locals(index_lookup=Lookup)
cpdef run_gather(View source, tuple lookups, View data, dtype, out)

@cython.locals(added=Py_ssize_t)
cpdef take_slices(View data, Py_ssize_t dim, View index, str mode, str name, dtype, out)
