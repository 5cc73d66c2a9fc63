# Moving one element, for kernels that are built for each common width and once more for all the others.

from libc.string cimport memcpy

from stridekit._engine.kernels.runs cimport move_run
from stridekit._engine.plan.address cimport address


cdef inline void move_cell(address target, address source, Py_ssize_t width, Py_ssize_t word) noexcept nogil:
    """`word` is a constant: the width, or 0 for any."""
    if word:
        memcpy(<void*>target, <void*>source, word)
    else:
        move_run(target, source, width)
