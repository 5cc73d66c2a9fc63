from stridekit._view cimport View


cdef object copy_in_order(a, tuple order)
cdef object recast(View source, dtype, tuple order, casting=*)
cdef object reshaped_copy(a, shape, order, bint copies)
cdef object flat_copy(a, order)
cdef bint copy_pays(View source, dtype) except -1
