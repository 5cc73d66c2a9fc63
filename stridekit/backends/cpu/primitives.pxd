cimport cython

from stridekit._engine.recipes cimport has_format
from stridekit._kernels cimport (
    allocate, check, convert, copy_into_blocks, gather, join, join_padded, move, scatter, select, small_copy,
    small_join, small_take, triangle, widest_marked,
)
from stridekit._primitives cimport Conversion, Lookup, Parts, shared_dtype
from stridekit._view cimport View, host_view
from stridekit.backends.driver cimport Driver

cdef Py_ssize_t _max_lookups
cdef dict _primitives

cdef class KernelDriver(Driver):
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

cdef copy_pair(View target, View source, Conversion conversion)
cdef bint has_recipe(Conversion conversion, source, target) except -1
cdef bint share_a_recipe(Parts parts, Conversion conversion) except -1

@cython.locals(target=View, source=View)
cdef copy_parts(Parts parts, Conversion conversion)

@cython.locals(target=View, source=View)
cpdef copy_pairs(pairs, Conversion conversion)
cpdef gather_elements(View target, View source, lookups)
cpdef keep_triangle(View target, View source, Py_ssize_t diagonal, bint upper)
