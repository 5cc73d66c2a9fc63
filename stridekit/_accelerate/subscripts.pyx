"""``x[key]`` and ``x[key] = value`` as attempts, for `accelerate`. `numpy/_attempts.pyx` explains attempts."""

cimport numpy as cnp
from cpython.object cimport PyObject

from stridekit._accelerate.keys cimport KeyMeasure, measure_key, slice_count, slice_of
from stridekit._faults cimport end_watch, start_watch
from stridekit._view cimport View
from stridekit.backends.table cimport view_of
from stridekit.numpy._attempts cimport strict_context
from stridekit.numpy._estimates cimport SLOW_START, Estimate, attempting, declined, pays, stride_time, traffic_time
from stridekit.numpy._masks cimport copy_where, is_strided_and_blank
from stridekit.numpy._operands cimport checked_broadcast, is_list_of_numbers, is_ordinary, is_writable, without_fields
from stridekit.numpy._orders cimport agreed_order
from stridekit.numpy._picks cimport value_to_write
from stridekit.ops._support.overlap cimport overlaps
from stridekit.ops._support.results cimport deliver, destination
from stridekit.ops.casts cimport kept_order

import numpy as np

from stridekit.numpy._functions import FUNCTIONS
from stridekit.ops._support.broadcasts import common_shape
from stridekit.ops.indexing import read_selection, write_selection
from stridekit.ops._support.keys import selected

cnp.import_array()

cdef enum:
    MOST_DIMS = 32  # A key of at most this many parts is within all of NumPy's limits on parts and dims.
    MOST_LISTED_VALUES = 1 << 14
    FEW_SLICES = 6

# The kernels take this many nanoseconds less than NumPy for each flag of a mask, and for each single element that NumPy
# finds by its general way.
cdef double SAVED_ON_A_FLAG = 0.15
cdef double SAVED_ON_A_PICK = 1

cdef object copyto = FUNCTIONS["copyto"].attempt


def getitem(a, key):
    if not is_ordinary(a) or not key_pays(a, key, False):
        return NotImplemented
    cdef tuple parts = plain_parts(key)
    cdef bint is_only_mask = type(a) is cnp.ndarray and len(parts) == 1 and is_mask_of(parts[0], a)
    if is_only_mask and is_strided_and_blank(parts[0]):
        return np.empty(0, a.dtype)
    selection = selected(view_of(a), parts)
    if not selection.picks:
        return NotImplemented
    result = result_for(selection)
    if result is None:
        result = read_selection(selection, None)
    else:
        if a.dtype.names is not None:
            selection = selected(view_of(without_fields(a)), parts)
        read_selection(selection, without_fields(result))
        deliver(view_of(result), None)
    if not cnp.PyArray_SIZE(result):  # NumPy's empty results have strides of their own.
        return np.empty(0, a.dtype) if is_only_mask else NotImplemented
    # NumPy returns a view in these cases. Ours must be one too, since arithmetic reuses only arrays that own memory.
    return result.view(type(a)) if selection.dim or type(a) is not cnp.ndarray else result


def setitem(a, key, value):
    if not is_writable(a):
        return NotImplemented
    cdef tuple parts = plain_parts(key)
    cdef list arrays = [part for part in parts if type(part) is cnp.ndarray]
    if not arrays:
        return sliced_write(a, parts, value)
    if not key_pays(a, parts, True):
        return NotImplemented
    if len(parts) == 1 and is_mask_of(parts[0], a) and is_strided_and_blank(parts[0]):
        return declined("the mask is all false")
    cdef View target = view_of(a)
    cdef Py_ssize_t most_dims = target.ndim - len(parts)  # A list of values may have at least this many dims.
    for part in arrays:
        if overlaps(target, view_of(part)) or not (cnp.PyArray_ISBOOL(part) or is_followed_in_order(part)):
            return NotImplemented
        if cnp.PyArray_ISBOOL(part) and part.ndim == target.ndim and is_ordinary(value) and value.ndim > 1:
            return NotImplemented  # With a mask over all dims, NumPy refuses a value of several dims.
        most_dims -= part.ndim - 1 if cnp.PyArray_ISBOOL(part) else 0
    selection = selected(target, parts)
    value = value_to_write(array_of(value, target, max(most_dims, 0) + 1), target)
    if len(parts) == 1 and cnp.PyArray_ISBOOL(parts[0]) and value.ndim <= most_dims:
        # Each marked slice gets the same values, so the writes may go in the order of memory.
        mask = view_of(parts[0])
        if mask.count() and runs_along_mask(target, mask):
            return copy_where(target, checked_broadcast(view_of(value), target), mask.spread(target, 0))
    cdef int outer = start_watch()
    write_selection(selection, value, "unsafe")
    return NotImplemented if end_watch(outer) else None  # After a fault, NumPy writes again and reports it.


cdef bint runs_along_mask(View target, View mask) except -1:
    """Return whether a strided target has its innermost dim in memory among the first dims, which a mask covers."""
    if target.is_contiguous():
        return False
    cdef tuple order = kept_order(target) or tuple(range(target.ndim))
    return order[-1] < mask.ndim


cdef sliced_write(a, tuple parts, value):
    """Attempt ``a[parts] = value`` for a key that holds no array."""
    part = cnp.ndarray.__getitem__(a, parts)
    if not is_ordinary(part):
        return NotImplemented
    value = array_of(value, view_of(part), cnp.PyArray_NDIM(part))
    if not is_ordinary(value):
        return NotImplemented
    if cnp.PyArray_BYTES(part) == cnp.PyArray_BYTES(value):  # ``a[key] += 1`` writes a part onto itself.
        return declined("the arrays overlap")
    return copyto(part, value, "unsafe")


cdef array_of(value, View target, Py_ssize_t most_dims):
    """Return a short list or tuple of numbers as an array of the target's dtype, and any other value as it is.

    NumPy's time for a long list goes into reading it, which would be done twice if the attempt then declined.
    """
    if type(value) is not list and type(value) is not tuple or not target.has_numbers():
        return value
    if len(value) > MOST_LISTED_VALUES or not is_list_of_numbers(value, most_dims):
        return value
    return strict_context().run(np.array, value, target.dtype)


cdef bint key_pays(a, key, bint writes) except -1:
    """Return whether it pays to attempt a read or a write by a key that holds indices."""
    cdef KeyMeasure measure
    if not attempting().must_pay:
        return True
    if not measure_key(&measure, <PyObject*>a, <PyObject*>key):
        return False
    cdef Estimate estimate = Estimate(0, 0)
    cdef double cells = slice_count(&measure)
    if measure.long_mask != NULL and cells == 1:  # NumPy counts the flags, and then looks for each run of true ones.
        return pays(Estimate(measure.picks * SAVED_ON_A_FLAG, 0), SLOW_START)
    if measure.long_mask != NULL:
        estimate.saved = measure.picks * SAVED_ON_A_FLAG * (<object>measure.long_mask).ndim ** 2
        measure.picks = np.count_nonzero(<object>measure.long_mask)
    cdef double strides = measure.picks * stride_time(slice_of(&measure, <PyObject*>a), True)
    estimate.shared = traffic_time(measure.picks * (2 * cells * cnp.PyArray_ITEMSIZE(a) + 2 * sizeof(Py_ssize_t)))
    if cells == 1 and measure.arrays == 1 and cnp.PyArray_NDIM(a) == 1:
        estimate.shared = 0 if writes else estimate.shared
    elif cells == 1:
        estimate.saved += measure.picks * SAVED_ON_A_PICK
    elif writes and measure.picks <= FEW_SLICES:  # We too write a few slices one by one.
        estimate.shared += strides
    else:
        estimate.saved += strides
    return pays(estimate, 2 * SLOW_START if writes else SLOW_START)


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


cdef bint is_mask_of(part, a) except -1:
    return type(part) is cnp.ndarray and cnp.PyArray_ISBOOL(part) and cnp.PyArray_SAMESHAPE(part, a)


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
    return destination(like, view.dtype, None, like, tuple(order)).array
