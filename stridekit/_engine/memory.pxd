cdef object handler
