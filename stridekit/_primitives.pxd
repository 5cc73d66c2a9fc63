"""The C fields of the arguments of primitives. The classes' docstrings in _primitives.pyx say what they mean."""

cimport cython

from stridekit._view cimport Borrowed, View


@cython.final
cdef class Conversion:
    cdef readonly str rule
    cdef readonly View scale, shift
    cdef readonly object nan
    cdef readonly tuple limits  # Under the internal rule "encode", codes saturate at this lowest and highest value.


@cython.final
cdef class Lookup:
    cdef readonly View index
    cdef readonly Py_ssize_t extent, stride
    cdef readonly str mode
    cdef readonly str name  # An error calls the indices by this name.


@cython.final
cdef class Parts:
    cdef readonly View whole  # This is the target of a join, or the source of a cut.
    cdef readonly list items  # These Views or NumPy arrays follow one another along `dim`.
    cdef readonly Py_ssize_t dim
    cdef readonly bint joins  # If this is set, the items are copied into `whole`. Otherwise they are copied out of it.
    cdef bint stacks  # If this is set, every item must lack `dim`.
    cdef bint pads  # If this is set, an item may be smaller than `whole` along the other dims.

    cdef View view(self, Py_ssize_t number)
    cdef Py_ssize_t end_of(self, const Borrowed* part, Py_ssize_t start, Py_ssize_t number, Py_ssize_t width) except -1
    cpdef View item(self, Py_ssize_t number, Py_ssize_t width=*)
    cdef View slot(self, View part, Py_ssize_t start)


cpdef Lookup lookup(View index, Py_ssize_t extent, Py_ssize_t stride, str mode, str name)
cpdef Parts parts(View whole, Py_ssize_t dim, list items, bint joins)
cpdef Parts stacked(View whole, list items, bint pads)
cpdef Py_ssize_t joined_extent(list items, Py_ssize_t dim) except? -1
cpdef list largest_extents(list items)
cpdef shared_dtype(list items)
cpdef list distinct_dtypes(list items)
