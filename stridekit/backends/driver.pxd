from stridekit._primitives cimport Conversion, Lookup, lookup
from stridekit._view cimport View


cdef class Driver:
    cdef readonly object backend
    cdef bint has_inner_views

    cpdef primitive(self, str name)
    cpdef View view(self, array)
    cpdef View allocate(self, View layout)
    cpdef move(self, View target, View source, Conversion conversion)
    cpdef copy(self, pairs, Conversion conversion)
    cpdef small_copy(self, View source, out)
    cpdef small_join(self, list items, bint stacks, out)
    cpdef small_take(self, table, indices, bint wraps, out)
    cpdef bint join_padded(self, View whole, list items, View constant, lead, Conversion conversion) except -1
    cpdef bint copy_into_blocks(self, View target, View source, tuple digits, Conversion conversion) except -1
    cpdef gather(self, View target, View source, tuple lookups)
    cpdef triangle(self, View target, View source, Py_ssize_t diagonal, bint upper)
    cpdef check(self, Lookup term)
