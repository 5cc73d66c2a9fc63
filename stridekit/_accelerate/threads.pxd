cdef Py_ssize_t call_count() noexcept
cdef list call_on_threads(list calls)
