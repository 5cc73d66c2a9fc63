"""Making the indices for gathers, in the cases where NumPy would take longer to make them than the gather takes."""

cimport cython
cimport numpy as cnp

import numpy as np

cnp.import_array()

cdef extern from *:
    bint __builtin_add_overflow(Py_ssize_t a, Py_ssize_t b, Py_ssize_t* total)

cdef enum:
    # Each index is stored at least this often, whatever its count, since that is quicker than a branch on a small
    # count. The next index overwrites the excess, and a block has this much spare room at its end.
    MIN_STORES = 8


@cython.final
cdef class Repeater:
    """A source of indices, block by block, in which index `i` comes ``counts[i]`` times.

    `counts` must be a contiguous array of `intp` that never changes.
    """

    cdef cnp.ndarray counts
    cdef cnp.ndarray block  # Every block of indices is written into this one array.
    cdef readonly Py_ssize_t total  # This is the sum of the counts.
    cdef Py_ssize_t given  # The blocks so far have held this many indices.
    cdef Py_ssize_t item  # The next block begins with what is left of this index.
    cdef Py_ssize_t item_copies_given  # The blocks so far have held `item` this many times.

    def __init__(self, cnp.ndarray counts not None, Py_ssize_t block_size):
        cdef const Py_ssize_t* each = <Py_ssize_t*>cnp.PyArray_DATA(counts)
        cdef Py_ssize_t total = 0
        for item in range(cnp.PyArray_SIZE(counts)):
            if each[item] < 0:
                raise ValueError(f"count {item} of repeats is negative or does not fit 64 bits")
            if __builtin_add_overflow(total, each[item], &total):
                raise ValueError("repeats add up to more than 64 bits hold")
        cdef cnp.npy_intp room = min(block_size, total) + MIN_STORES
        self.block = cnp.PyArray_EMPTY(1, &room, cnp.NPY_INTP, False)
        self.counts = counts
        self.total = total

    def next_block(self):
        """Return the next block of indices. The following call overwrites it."""
        cdef Py_ssize_t size = min(cnp.PyArray_SIZE(self.block) - MIN_STORES, self.total - self.given)
        cdef Py_ssize_t item = self.item
        cdef Py_ssize_t item_copies_given = self.item_copies_given
        cdef Py_ssize_t filled = 0
        cdef Py_ssize_t run = 0
        cdef Py_ssize_t place
        cdef Py_ssize_t* indices = <Py_ssize_t*>cnp.PyArray_DATA(self.block)
        cdef const Py_ssize_t* counts = <Py_ssize_t*>cnp.PyArray_DATA(self.counts)
        while filled < size:
            run = min(counts[item] - item_copies_given, size - filled)
            for place in range(MIN_STORES):
                indices[filled + place] = item
            for place in range(MIN_STORES, run):
                indices[filled + place] = item
            filled += run
            if filled < size:
                item += 1
                item_copies_given = 0
        self.given += size
        self.item = item
        self.item_copies_given = item_copies_given + run
        return self.block[:size]


def wrapped(indices, Py_ssize_t extent):
    """Return a new `intp` array of the indices modulo `extent`, which must be 1 or more."""
    result = np.array(indices, np.intp, order="C")
    cdef Py_ssize_t* values = <Py_ssize_t*>cnp.PyArray_DATA(result)
    cdef Py_ssize_t count = result.size
    cdef Py_ssize_t place, value
    with nogil:
        for place in range(count):
            value = values[place]
            # Most indices are within one extent of the range. This moves them in with no branch and no division.
            value += extent * ((value < 0) - (value >= extent))
            values[place] = value if 0 <= value < extent else value % extent
    return result
