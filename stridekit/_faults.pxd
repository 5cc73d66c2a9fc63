cdef int* thread_faults() noexcept
cpdef int start_watch() noexcept
cpdef int end_watch(int outer) noexcept
cpdef int report(int faults) except -1
cdef int report_for(const char* function, int faults) except -1
