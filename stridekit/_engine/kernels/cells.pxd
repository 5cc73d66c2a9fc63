# The move of one element, for the kernels of scatters and masks.
#
# Those kernels are compiled five times: for a constant `word` of 1, 2, 4 or 8 bytes, where an element takes one load
# and one store, and for a `word` of 0, which stands for any other width.

from libc.string cimport memcpy

from stridekit._engine.kernels.runs cimport move_run
from stridekit._engine.plan.address cimport address


cdef inline void move_cell(address target, address source, Py_ssize_t width, Py_ssize_t word) noexcept nogil:
    """Copy one element of `width` bytes. `word` is a constant that equals the width, or is 0."""
    if word:
        memcpy(<void*>target, <void*>source, word)
    else:
        move_run(target, source, width)
