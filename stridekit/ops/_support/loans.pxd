cimport cython

from stridekit._tensors cimport TensorLibrary, array_of, lent_view, library_of, note_write, torch_state
from stridekit.backends.table cimport foreign_backend

cdef object _ndarray


@cython.final
cdef class Loans:
    cdef dict tensors
    cdef bint outlives_call
    cdef int state

    @cython.locals(library=TensorLibrary, place=Py_ssize_t, items=list)
    cpdef lend(self, value, str name, backend)

    @cython.locals(library=TensorLibrary)
    cdef array(self, tensor, str name, Py_ssize_t place)
    cpdef returned(self, result)


@cython.locals(library=TensorLibrary)
cpdef TensorLibrary lender(value, str name)
cpdef bint holds_tensors(value, str name) except -1
