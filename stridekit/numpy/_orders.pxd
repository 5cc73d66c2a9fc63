"""Works out the order in memory that NumPy gives the dims of a result.

An order is a tuple of the dims, outermost first. `None` stands for C order.
"""

cimport numpy as cnp

from stridekit._view cimport Borrowed, View, borrow
from stridekit.ops.casts cimport kept_order


cdef enum:
    NUMPYS_MOST_DIMS = 64

cdef enum Verdict:  # The operands give one of these verdicts on the order of two dims.
    NO_SAY  # No operand moves along both dims.
    KEEP  # At least one operand has the dims in C order.
    SWAP  # All operands that move along both dims have them the other way round.


cdef inline tuple fortran_order(Py_ssize_t ndim):
    return tuple([ndim - 1 - dim for dim in range(ndim)])


cdef inline bint is_only_fortran(array) noexcept:
    return cnp.PyArray_IS_F_CONTIGUOUS(array) and not cnp.PyArray_IS_C_CONTIGUOUS(array)


cdef inline tuple named_order(View source, order):
    """Return the order that NumPy's letter "C", "F", "A" or "K" gives a copy of `source`."""
    if order == "K":
        return kept_order(source)
    if order == "F" or order == "A" and is_only_fortran(source.array):
        return fortran_order(source.ndim)
    if order == "C" or order == "A":
        return None
    raise ValueError


cdef inline bint lies_in(array, order) except -1:
    """Return whether an array already has the order that a letter names. Any array has the orders "K" and "A"."""
    if order == "C" or order == "F":
        return cnp.PyArray_IS_C_CONTIGUOUS(array) if order == "C" else cnp.PyArray_IS_F_CONTIGUOUS(array)
    if order == "K" or order == "A":
        return True
    raise ValueError


cdef inline View in_order(View view, tuple order):
    return view if order is None else view.permuted(order)


cdef inline tuple agreed_order(list operands, bint iterated):
    """Return C order, changed by those swaps of dims on which all operands agree.

    This is an insertion sort, and it must visit the dims as NumPy does. `concatenate` starts from the outermost dim.
    NumPy's iterator, which lays out the result if `iterated` is true, starts from the innermost and ignores strides of
    0.
    """
    cdef Py_ssize_t placed[NUMPYS_MOST_DIMS]
    cdef Py_ssize_t count, dim, place, earlier
    cdef Py_ssize_t ndim = borrow(operands[0]).ndim
    cdef bint moved = False
    cdef Verdict verdict
    if ndim > NUMPYS_MOST_DIMS:
        raise ValueError
    for count in range(ndim):
        dim = ndim - 1 - count if iterated else count
        place = count
        for earlier in reversed(range(count)):
            verdict = verdict_on_swap(operands, min(dim, placed[earlier]), max(dim, placed[earlier]), iterated)
            if verdict == KEEP:
                break
            if verdict == SWAP:
                place = earlier
                moved = True
        for earlier in reversed(range(place, count)):
            placed[earlier + 1] = placed[earlier]
        placed[place] = dim
    return tuple([placed[ndim - 1 - place if iterated else place] for place in range(ndim)]) if moved else None


cdef inline Verdict verdict_on_swap(list operands, Py_ssize_t outer, Py_ssize_t inner, bint iterated) noexcept:
    """Return whether the operands' strides ask for dim `inner` to lie outside dim `outer`."""
    cdef Verdict verdict = NO_SAY
    cdef Borrowed operand
    for item in operands:
        operand = borrow(item)
        if operand.extents[outer] == 1 or operand.extents[inner] == 1:
            continue
        if iterated and (operand.steps[outer] == 0 or operand.steps[inner] == 0):
            continue
        if abs(operand.steps[inner]) <= abs(operand.steps[outer]):
            return KEEP
        verdict = SWAP
    return verdict
