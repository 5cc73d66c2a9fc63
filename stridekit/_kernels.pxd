from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.inner_loops cimport GivenLoop
from stridekit._engine.runtime.pool cimport Work
from stridekit._primitives cimport Conversion, Lookup, Parts
from stridekit._view cimport View


cpdef View allocate(View layout, bint is_empty)
cdef bint start_gil_hold(bint is_needed) except -1
cdef int end_gil_hold(bint was_held) except -1
cpdef small_copy(View source, out)
cpdef move(View target, View source)
cpdef convert(View target, View source, Conversion conversion)
cpdef bint copy_into_blocks(View target, View source, tuple digits, Conversion conversion) except -1
cpdef triangle(View target, View source, Py_ssize_t diagonal, bint upper)
cpdef small_join(list items, bint stacks, out)
cpdef Py_ssize_t join(Parts parts, Conversion conversion, bint are_uniform) except -1
cpdef bint join_padded(View whole, list items, View constant, Py_ssize_t lead, Conversion conversion) except -1
cpdef small_take(table, indices, bint wraps, out)
cpdef bint gather(View target, View source, tuple lookups, bint casts) except -1
cpdef bint check(Lookup lookup) except -1
cpdef bint scatter(View target, View source, tuple lookups) except -1
cpdef select(View target, View mask, View chosen, View other)
cpdef Py_ssize_t widest_marked() noexcept
cpdef bint copy_marked(View target, View source, View mask) except -1
cdef bint traverse(GivenLoop loop, list operands, unsigned long long ordered) except -1
cdef bint has_odd_float(address start, Py_ssize_t count, Py_ssize_t width) noexcept nogil
cdef int share_units(Work work, const void* job, Py_ssize_t units) except -1
cdef bint would_stream(double size) noexcept
