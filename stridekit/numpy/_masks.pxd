from stridekit._view cimport View


cdef object copy_where(View target, View source, View mask)
cdef object nonzero_of(mask)
cdef bint is_strided_and_blank(mask) except -1
cdef bint selecting_pays(list views, tuple order, Py_ssize_t width) except -1
