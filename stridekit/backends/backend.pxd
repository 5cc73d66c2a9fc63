from stridekit._primitives cimport Conversion, Lookup, Parts, lookup
from stridekit._view cimport View


cdef class Backend:
    cdef readonly str name
    cdef readonly object array_type
    cdef readonly dict primitives, overrides
    cdef readonly bint on_host
    cdef public bint holds_data
    cdef bint as_built, wraps

    cpdef View view(self, array)
    cpdef View allocate(self, View layout)
    cpdef move(self, View target, View source, Conversion conversion)
    cpdef copy(self, pairs, Conversion conversion)
    cpdef gather(self, View target, View source, tuple lookups)
    cpdef check(self, Lookup term)
    cpdef triangle(self, View target, View source, Py_ssize_t diagonal, bint upper)
