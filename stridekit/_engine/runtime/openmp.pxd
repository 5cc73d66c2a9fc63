"""Borrowing OpenMP's threads. `openmp.pyx` or `no_openmp.pyx` is built as this module."""

# Each thread of the team calls a `Member` with its own number. The caller has the number 0.
ctypedef void (*Member)(Py_ssize_t number) noexcept nogil

cdef Py_ssize_t spinning_team(Py_ssize_t now) noexcept nogil
cdef void run_on_team(Member member) noexcept nogil
