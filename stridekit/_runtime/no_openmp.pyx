"""`openmp.pxd` on systems other than Linux, which do not show cheaply whether a thread is on its core."""

from stridekit._runtime.system cimport Thread


cdef void note_worker(Thread thread) noexcept nogil:
    pass


cdef void look_for_team(Py_ssize_t now) noexcept nogil:
    pass


cdef Py_ssize_t spinning_team(Py_ssize_t now) noexcept nogil:
    return 0


cdef void run_on_team(Member member) noexcept nogil:
    pass
