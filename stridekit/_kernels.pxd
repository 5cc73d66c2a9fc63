from stridekit._plan.formats cimport Format
from stridekit._primitives cimport Conversion, Lookup, Parts
from stridekit._view cimport View


cdef bint start_gil_hold(bint is_needed) except -1
cdef int end_gil_hold(bint outer) except -1
cpdef View allocate(View layout, bint aligned)
cpdef move(View target, View source)
cdef Format format_of(dtype) except *
cpdef bint has_format(dtype) except -1
cpdef convert(View target, View source, Conversion conversion)
cpdef bint join_padded(View whole, list items, View constant, Py_ssize_t lead, Conversion conversion) except -1
cpdef bint join(Parts parts, Conversion conversion) except -1
cpdef small_copy(View source, out)
cpdef small_join(list items, bint stacks, out)
cpdef small_take(table, indices, bint wraps, out)
cpdef bint gather(View target, View source, tuple lookups, bint casts) except -1
cpdef bint check(Lookup term) except -1
cpdef triangle(View target, View source, Py_ssize_t diagonal, bint upper)
