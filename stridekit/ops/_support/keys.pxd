cimport cython

from stridekit._primitives cimport Lookup, lookup
from stridekit._view cimport View
from stridekit.backends.table cimport view_of
from stridekit.ops._support.arguments cimport clamped
from stridekit.ops._support.broadcasts cimport broadcast, common_shape
from stridekit.ops.gathers cimport checked_indices, indices_on_backend
from stridekit.ops._support.results cimport backend_for, driver_for, same_place

cdef object _ndarray, _integer


@cython.final
@cython.no_gc
@cython.freelist(4)
cdef class Selection:
    cdef readonly View view
    cdef readonly Py_ssize_t dim, spare
    cdef readonly list picks, names, items
    cdef readonly tuple order


@cython.locals(
    parts=tuple, names=tuple, selection=Selection, view=View, pick=View, dim=Py_ssize_t, first_dim=Py_ssize_t,
    last_place=Py_ssize_t, added_dims=Py_ssize_t, rank=Py_ssize_t, place=Py_ssize_t,
)
cpdef Selection selected(View data, key)
cpdef bint is_mask(View pick) noexcept

@cython.locals(pick=View, term=Lookup, dim=Py_ssize_t)
cpdef tuple gather_terms(Selection selection)

@cython.locals(view=View)
cdef _checked_item(part, str name)

@cython.locals(spare=Py_ssize_t)
cdef Py_ssize_t _ellipsis_dims(list items, tuple names, View data) except -1

@cython.locals(start=Py_ssize_t, stop=Py_ssize_t, clamped_step=Py_ssize_t, count=Py_ssize_t)
cdef View _sliced(View view, Py_ssize_t dim, slice part, str name)
cdef Py_ssize_t _position(value, Py_ssize_t extent, str name) except -1
cdef Py_ssize_t _covered_dims(View pick, View view, Py_ssize_t first, str name) except -1
cdef list _mask_lookups(View mask, View view, Py_ssize_t first, str name)
