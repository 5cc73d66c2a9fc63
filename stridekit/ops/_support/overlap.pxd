cimport cython

from stridekit._view cimport View, bounds_meet, mapping_of
from stridekit.backends.backend cimport Backend

cdef Py_ssize_t _MOST_VIEWS_TESTED_IN_PAIRS

@cython.locals(backend=Backend)
cpdef bint overlaps(View first, View second) except -1
cpdef bint overlaps_itself(View view) except -1

@cython.locals(later=Py_ssize_t, place=Py_ssize_t)
cpdef tuple overlapping_pair(list views)
