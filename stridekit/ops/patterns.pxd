cimport cython

from stridekit._primitives cimport lookup
from stridekit._view cimport View
from stridekit.backends.table cimport view_of
from stridekit.ops._support.arguments cimport checked_dim, checked_size, choice, distinct_dims, integers
from stridekit.ops.joins cimport write_join
from stridekit.ops._support.results cimport backend_for, deliver, destination, driver_for, materialize, on_backend_of
from stridekit.ops._support.runs cimport assemble, flattened, padded_runs, periodic_runs

cdef Py_ssize_t _INDICES_PER_BLOCK, _FEWEST_REPEATS_FOR_NUMPY, _WIDE_SLICE_BYTES

cpdef tiled(View source, tuple counts, out)
cpdef repeated(View source, repeats, Py_ssize_t dim, out)

@cython.locals(total=Py_ssize_t, done=Py_ssize_t, slice_bytes=Py_ssize_t, inner=Py_ssize_t)
cdef repeated_unevenly(View source, counts, Py_ssize_t dim, out)
cpdef checked_counts(repeats, Py_ssize_t extent)
cdef repeated_by_numpy(View source, counts, Py_ssize_t dim, View like, out)
cpdef rolled(View source, shifts, dims, out, tuple order)

@cython.locals(rest=View, target=View, start=Py_ssize_t, index=Py_ssize_t)
cpdef rolled_flat(View source, shift, out)

cpdef padded(View source, list margins, str mode, View constant, out, tuple order)
cdef bint is_sequence(value) except -1
cpdef fill_scalar(value, View like, str name=*)
cdef View destination_of_shape(list shape, View source, out, tuple order)
