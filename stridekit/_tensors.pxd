cimport cython

from stridekit._dlpack cimport ExchangeTable
from stridekit._view cimport View


@cython.final
cdef class TensorLibrary:
    cdef ExchangeTable* table  # This is NULL if the tensors must be read through `__dlpack__`.
    cdef readonly object torch  # This is the `torch` module, or None for another library's tensors.
    cdef readonly bint suits_numpy  # This is true if NumPy can read the tensors itself, through `__array__`.
    # These attributes of PyTorch's classes are looked up once, and not for each tensor.
    cdef object requires_grad, is_neg, storage, storage_start, storage_size


cpdef bint is_traced() except -1
cpdef bint is_compiling() except -1
cpdef uncompiled(function)
cpdef int torch_state() except -1
cpdef TensorLibrary library_of(kind)
cpdef array_of(tensor, TensorLibrary library, bint lasts, int state)
cpdef View lent_view(tensor, TensorLibrary library, backend, int state)
cpdef bint is_lent(item) noexcept
cpdef note_write(tensor, array)
