from stridekit._runtime.system cimport Thread

ctypedef void (*Member)(Py_ssize_t place) noexcept nogil

cdef void note_worker(Thread thread) noexcept nogil
cdef void look_for_team(Py_ssize_t now) noexcept nogil
cdef Py_ssize_t spinning_team(Py_ssize_t now) noexcept nogil
cdef void run_on_team(Member member) noexcept nogil
