from stridekit._view cimport View


cdef object copy_where(View target, View source, View mask)
cdef object nonzero_of(mask)
