cimport cython

from stridekit._primitives cimport Lookup, lookup
from stridekit._view cimport View
from stridekit.backends.table cimport view_of
from stridekit.ops._support.broadcasts cimport broadcast, broadcasts
from stridekit.ops.gathers cimport small_row_gather, run_gather, take_slices
from stridekit.ops._support.keys cimport Selection, is_mask, gather_terms, selected
from stridekit.ops._support.overlap cimport overlaps
from stridekit.ops._support.results cimport backend_for, checked_out, deliver, destination, driver_for, materialize
from stridekit.ops.scatters cimport run_scatter, write_fields
from stridekit.ops._support.values cimport (
    apart, as_dtype, castable, in_runs, is_array, is_best_in_portions, lies_in_runs, run_start, values_for,
)


@cython.locals(pick=View)
cpdef read_selection(Selection selection, out)

@cython.locals(target=View, term=Lookup, first=Py_ssize_t, dim=Py_ssize_t)
cpdef write_selection(Selection selection, value, str casting)
cdef _write_marked(View target, View mask, marks, View source)
cdef _counted_mask(Selection selection)
cdef View _marked_slices_like(Selection selection, Py_ssize_t count)
cdef View _fitted_value(value, View like, View target, str casting)
