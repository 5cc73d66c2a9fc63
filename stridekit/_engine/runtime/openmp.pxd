ctypedef void (*Member)(Py_ssize_t place) noexcept nogil

cdef Py_ssize_t spinning_team(Py_ssize_t now) noexcept nogil
cdef void run_on_team(Member member) noexcept nogil
