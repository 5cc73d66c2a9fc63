"""Indices for gathers, where NumPy would take longer to make them than the gather takes."""

cimport cython
cimport numpy as cnp

import numpy as np

cnp.import_array()

cdef extern from *:
    bint __builtin_add_overflow(Py_ssize_t a, Py_ssize_t b, Py_ssize_t* total)

cdef enum:
    SPARE = 8


@cython.final
cdef class Repeater:
    """Gives each index as often as its count says. `counts` are contiguous `intp`s that never change."""

    cdef cnp.ndarray counts, block
    cdef readonly Py_ssize_t total
    cdef Py_ssize_t done, item, used  # `used` of the copies of `item` are among those done.

    def __init__(self, cnp.ndarray counts not None, Py_ssize_t block_size):
        cdef const Py_ssize_t* each = <Py_ssize_t*>cnp.PyArray_DATA(counts)
        cdef Py_ssize_t total = 0
        for item in range(cnp.PyArray_SIZE(counts)):
            if each[item] < 0:
                raise ValueError(f"count {item} of repeats is negative or does not fit 64 bits")
            if __builtin_add_overflow(total, each[item], &total):
                raise ValueError("repeats add up to more than 64 bits hold")
        cdef cnp.npy_intp room = min(block_size, total) + SPARE
        self.counts, self.total, self.block = counts, total, cnp.PyArray_EMPTY(1, &room, cnp.NPY_INTP, False)

    def next_block(self):
        """It holds until the next call."""
        cdef Py_ssize_t size = min(cnp.PyArray_SIZE(self.block) - SPARE, self.total - self.done)
        cdef Py_ssize_t item = self.item, used = self.used, filled = 0, run = 0, place
        cdef Py_ssize_t* indices = <Py_ssize_t*>cnp.PyArray_DATA(self.block)
        cdef const Py_ssize_t* counts = <Py_ssize_t*>cnp.PyArray_DATA(self.counts)
        while filled < size:
            run = min(counts[item] - used, size - filled)
            for place in range(SPARE):  # Too many, which is quicker than a branch on each count.
                indices[filled + place] = item
            for place in range(SPARE, run):
                indices[filled + place] = item
            filled += run
            if filled < size:
                item, used = item + 1, 0
        self.done, self.item, self.used = self.done + size, item, used + run
        return self.block[:size]


def wrapped(indices, Py_ssize_t extent):
    """Each one modulo `extent`, which is 1 or more."""
    result = np.array(indices, np.intp, order="C")
    cdef Py_ssize_t* values = <Py_ssize_t*>cnp.PyArray_DATA(result)
    cdef Py_ssize_t place, value, count = result.size
    with nogil:
        for place in range(count):
            value = values[place]
            value += extent * ((value < 0) - (value >= extent))  # Most need no division.
            values[place] = value if 0 <= value < extent else value % extent
    return result
