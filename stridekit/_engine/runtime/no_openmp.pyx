"""Implements `openmp.pxd` by never finding a team. Only Linux shows cheaply whether a thread is on its core."""


cdef Py_ssize_t spinning_team(Py_ssize_t now) noexcept nogil:
    return 0


cdef void run_on_team(Member member) noexcept nogil:
    pass
