cimport cython

from stridekit._primitives cimport parts
from stridekit._view cimport View
from stridekit.backends.table cimport view_of
from stridekit.ops._support.results cimport destination, driver_for, materialize

cdef Py_ssize_t _MOST_CUTS_PER_PASS, _FEWEST_FOLDED_PERIODS

cpdef list padded_runs(Py_ssize_t extent, Py_ssize_t before, Py_ssize_t after, str mode)

@cython.locals(
    start=Py_ssize_t, count=Py_ssize_t, step=Py_ssize_t, skipped=Py_ssize_t, remaining=Py_ssize_t,
    run_length=Py_ssize_t,
)
cpdef list periodic_runs(list period, Py_ssize_t lead, Py_ssize_t length)

@cython.locals(length=Py_ssize_t, count=Py_ssize_t)
cpdef Py_ssize_t length_of(list runs) except? -1
cpdef assemble(View target, View source, list cuts, View constant)

@cython.locals(dim=Py_ssize_t, count=Py_ssize_t, done=Py_ssize_t, size=Py_ssize_t, runs=list)
cdef fill(View target, View source, list cuts, View constant)

cpdef View flattened(View view)
