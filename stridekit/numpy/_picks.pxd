from stridekit._view cimport View


cdef object value_to_write(value, View target)
