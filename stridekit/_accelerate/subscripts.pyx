"""``x[key]`` and ``x[key] = value`` as attempts, for `accelerate`. `numpy/_attempts.pyx` explains attempts."""

cimport numpy as cnp

from stridekit._faults cimport end_watch, start_watch
from stridekit._view cimport View
from stridekit.backends.table cimport view_of
from stridekit.numpy._operands cimport checked_broadcast, is_ordinary, is_writable
from stridekit.numpy._orders cimport agreed_order
from stridekit.numpy._picks cimport value_to_write
from stridekit.ops._support.overlap cimport overlaps
from stridekit.ops._support.results cimport deliver, destination

import numpy as np

from stridekit.numpy._functions import FUNCTIONS
from stridekit.ops._support.broadcasts import common_shape
from stridekit.ops.indexing import read_selection, write_selection
from stridekit.ops._support.keys import selected

cnp.import_array()

cdef enum:
    MOST_DIMS = 32  # A key of at most this many parts is within all of NumPy's limits on parts and dims.

cdef object copyto = FUNCTIONS["copyto"].attempt


def getitem(a, key):
    if not is_ordinary(a):
        return NotImplemented
    selection = selected(view_of(a), plain_parts(key))
    if not selection.picks:
        return NotImplemented
    result = read_selection(selection, result_for(selection))
    if not cnp.PyArray_SIZE(result):
        return NotImplemented
    # NumPy returns a view in these cases. Ours must be one too, since arithmetic reuses only arrays that own memory.
    return result.view(type(a)) if selection.dim or type(a) is not cnp.ndarray else result


def setitem(a, key, value):
    if not is_writable(a):
        return NotImplemented
    cdef tuple parts = plain_parts(key)
    cdef list arrays = [part for part in parts if type(part) is cnp.ndarray]
    if not arrays:
        return sliced_write(a, parts, value)
    target = view_of(a)
    for part in arrays:
        if overlaps(target, view_of(part)) or not (cnp.PyArray_ISBOOL(part) or is_followed_in_order(part)):
            return NotImplemented
        if cnp.PyArray_ISBOOL(part) and part.ndim == target.ndim and is_ordinary(value) and value.ndim > 1:
            return NotImplemented  # With a mask over all dims, NumPy refuses a value of several dims.
    selection = selected(target, parts)
    value = value_to_write(value, target)
    cdef int outer = start_watch()
    write_selection(selection, value, "unsafe")
    return NotImplemented if end_watch(outer) else None  # After a fault, NumPy writes again and reports it.


cdef sliced_write(a, tuple parts, value):
    """Attempt ``a[parts] = value`` for a key that holds no array."""
    part = cnp.ndarray.__getitem__(a, parts)
    if not cnp.PyArray_Check(part) or not is_ordinary(value):
        return NotImplemented
    if cnp.PyArray_BYTES(part) == cnp.PyArray_BYTES(value):  # ``a[key] += 1`` writes a part onto itself.
        return NotImplemented
    return copyto(part, value, "unsafe")


cdef tuple plain_parts(key):
    """Return the parts of a key, with arrays in place of its lists. Raise `TypeError` for a part of an unusual kind."""
    cdef list parts = []
    for part in <tuple>key if type(key) is tuple else (key,):
        if type(part) is list:
            part = np.array(part)
        if type(part) is cnp.ndarray:
            if not is_ordinary(part) or not (cnp.PyArray_ISBOOL(part) or cnp.PyArray_ISINTEGER(part)):
                raise TypeError
        elif not (type(part) in (slice, int) or part is None or part is ... or is_integer_scalar(part)):
            raise TypeError
        parts.append(part)
    if len(parts) > MOST_DIMS:
        raise TypeError
    return tuple(parts)


cdef inline bint is_integer_scalar(part) except -1:
    return isinstance(part, np.integer) and part.dtype.kind != "m"


cdef inline bint is_followed_in_order(indices) noexcept:
    """Return whether NumPy follows these indices in C order, as we do.

    The order matters where an index repeats: NumPy keeps the value whose index comes last in memory.
    """
    return cnp.PyArray_IS_C_CONTIGUOUS(indices) or cnp.PyArray_NDIM(indices) == 1 and cnp.PyArray_STRIDE(indices, 0) > 0


cdef result_for(selection):
    """Return a new array that is laid out as NumPy's result would be, or `None` if that is C order.

    NumPy puts the dims of the indices outermost, and the other dims keep their order in memory. If the other dims hold
    only one element, the result takes the order of the indices.
    """
    cdef View pick
    cdef Py_ssize_t dim
    cdef View view = selection.view
    cdef list picks = selection.picks
    cdef Py_ssize_t first = selection.dim
    cdef Py_ssize_t covered = 0
    for pick in picks:
        covered += 1 if pick.has_integers() else pick.ndim
    cdef list others = [dim for dim in range(view.ndim) if not first <= dim < first + covered]
    cdef list kept = [dim for _, dim in sorted([(-abs(view.steps[dim]), dim) for dim in others])]
    cdef list indices = [pick for pick in picks if pick.has_integers()]
    cdef bint indices_decide = view.permuted(tuple(others)).count() == 1 and any([pick.ndim > 1 for pick in indices])
    if not first and kept == others and not indices_decide:
        return None
    counts = [view.restrided((np.count_nonzero(pick.array),), None) for pick in picks if not pick.has_integers()]
    shape = common_shape(indices + counts)
    cdef View block = view.restrided(shape, None)
    outer = range(block.ndim)
    if indices_decide:
        outer = agreed_order([checked_broadcast(pick, block) for pick in indices], True) or outer
    order = [first + dim for dim in outer] + [dim if dim < first else dim - covered + block.ndim for dim in kept]
    like = view.restrided(view.shape[:first] + shape + view.shape[first + covered:], None)
    # `deliver` zeroes the gaps of a record now, since they stay as they are when the array serves as `out`.
    return deliver(destination(like, view.dtype, None, like, tuple(order)), None)
