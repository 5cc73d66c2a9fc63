"""The attempts that pick elements by indices or by a mask: `take`, `where` and their like."""

cimport numpy as cnp

from stridekit._faults cimport end_watch, start_watch
from stridekit._primitives cimport lookup
from stridekit._view cimport View
from stridekit.backends.table cimport host_backend, view_of
from stridekit.numpy._attempts cimport new_like, strict_context, with_class_of
from stridekit.numpy._casts cimport CONVERTS, MAY_SIGNAL, cast_between, covers, may_signal
from stridekit.numpy._estimates cimport QUICK_START, SLOW_START, Estimate, pays, traffic_time
from stridekit.numpy._joins cimport try_join
from stridekit.numpy._masks cimport nonzero_of, selecting_pays
from stridekit.numpy._operands cimport (
    checked_broadcast, dim_of, integer_view, is_number, is_ordinary, is_plain, is_writable, one_element_like,
    without_fields,
)
from stridekit.numpy._orders cimport agreed_order
from stridekit.ops._support.overlap cimport overlaps
from stridekit.ops._support.results cimport deliver, driver_for
from stridekit.ops._support.runs cimport flattened
from stridekit.ops._support.values cimport is_best_in_portions, without_repeats
from stridekit.ops.gathers cimport take_slices
from stridekit.ops.scatters cimport scatter_along

import numpy as np

from stridekit._errors import is_foreign
from stridekit.numpy._attempts import before_numpy, unless_it_faults, unless_small
from stridekit.ops._support.broadcasts import common_shape
from stridekit.ops._support.indices import wrapped
from stridekit.ops.indexing import index as index_op
from stridekit.ops.selects import where as where_op

cnp.import_array()

# The kernels take this many nanoseconds less than NumPy's `take` for each single number, and for each longer run.
cdef double SAVED_ON_A_WORD = 0.2
cdef double SAVED_ON_A_RUN = 1

# Before version 2.3, `take_along_axis` has no default axis. The attempt declines `...`, so NumPy raises its own error.
cdef object LAST_AXIS = -1 if np.lib.NumpyVersion(np.__version__) >= "2.3.0" else ...


@before_numpy
def take(a, indices, axis=None, out=None, mode="raise"):
    if not is_ordinary(a) or mode not in ("raise", "wrap", "clip") or out is not None and not is_writable(out):
        return NotImplemented
    cdef View data = view_of(a)
    cdef View index = integer_view(indices)
    cdef Py_ssize_t dim = 0 if axis is None else dim_of(axis, data.ndim)
    if index.ndim == 0 and (axis is None or data.ndim == 1):
        return NotImplemented  # The result is a scalar.
    # NumPy first copies any other array whole, and it fills a temporary for `out`.
    cdef bint suits_numpy = data.is_contiguous() and out is None
    if suits_numpy and not pays(take_estimate(data, dim, index, axis is None), 2 * QUICK_START):
        return NotImplemented
    if axis is None:
        data = flattened(data)
    try:
        result = take_slices(data, dim, index, "clip" if mode == "clip" else "wrap", "indices", data.dtype, out)
    except IndexError as error:
        if mode != "wrap" or is_foreign(error, host_backend().primitives.values()):
            raise
        index = view_of(wrapped(index.array, data.extents[dim]))  # A lookup wraps only indices from -extent to -1.
        result = take_slices(data, dim, index, "raise", "indices", data.dtype, out)
    return with_class_of(a, result) if out is None else result


cdef Estimate take_estimate(View data, Py_ssize_t dim, View index, bint is_flat) noexcept:
    cdef double picks = index.count()
    cdef double width = data.itemsize
    for other in range(0 if is_flat else data.ndim):
        picks *= data.extents[other] if other < dim else 1
        width *= data.extents[other] if other > dim else 1
    cdef double saved = SAVED_ON_A_RUN if width > 8 else SAVED_ON_A_WORD
    return Estimate(picks * saved, traffic_time(picks * (2 * width + 2 * index.itemsize)))


@before_numpy
def take_along_axis(arr, indices, axis=LAST_AXIS):
    if not is_ordinary(arr) or not is_ordinary(indices) or not cnp.PyArray_ISINTEGER(indices):
        return NotImplemented
    cdef View data = view_of(arr)
    cdef View index = view_of(indices)
    cdef View like = index
    if index.ndim != (1 if axis is None else data.ndim):
        return NotImplemented
    if axis is None:
        if type(arr) is not cnp.ndarray:  # The class of the result then depends on NumPy's version.
            return NotImplemented
        data = flattened(data)
        axis = 0
    cdef Py_ssize_t dim = dim_of(axis, data.ndim)
    for other in range(data.ndim):
        if other != dim and index.extents[other] == 1:
            like = like.repeated(other, data.extents[other])
    source = checked_broadcast(data.repeated(dim, 1), like)
    target = new_like(like, data.dtype, agreed_order([index], True))  # NumPy's result has the indices' order.
    driver_for(data).gather(target, source, (lookup(like, data.extents[dim], data.steps[dim], "wrap", "indices"),))
    return deliver(target, None)


@unless_small(sized_place=1)
@before_numpy
def put_along_axis(arr, indices, values, axis):
    if not is_writable(arr) or not is_ordinary(indices) or not cnp.PyArray_ISINTEGER(indices):
        return NotImplemented
    cdef View target = view_of(arr)
    cdef View index = view_of(indices)
    cdef Py_ssize_t dim = dim_of(axis, target.ndim)
    if index.ndim != target.ndim or overlaps(target, index):
        return NotImplemented
    if index.steps[dim] <= 0 and index.extents[dim] > 1:
        return NotImplemented  # Where an index repeats, NumPy may keep the value that comes last in memory.
    like = target.repeated(dim, index.extents[dim])
    source = checked_broadcast(view_of(value_to_write(values, target)), like)
    cdef int outer = start_watch()
    scatter_along(target, dim, checked_broadcast(index, like), 0, source, arr)
    return NotImplemented if end_watch(outer) else None  # After a fault, NumPy writes again and reports it.


cdef object value_to_write(value, View target):
    """Return an array or a number as an array to write to `target`. Raise `TypeError` if NumPy must see to it.

    A small array is cast here. The write casts a large one in portions, so the caller must watch for faults.
    """
    if is_number(value):
        value = strict_context().run(np.array, value, None if isinstance(value, np.generic) else target.dtype)
    if not is_plain(value) or overlaps(target, view_of(value)):
        raise TypeError
    if value.dtype == target.dtype:
        return value
    cdef View source = view_of(value)
    cast = cast_between(source.dtype, target.dtype)
    if not covers(cast, source):
        raise TypeError
    if is_best_in_portions(source, target.dtype):
        if cast & MAY_SIGNAL and may_signal(source):
            raise TypeError
        return value
    source = without_repeats(source, source.ndim)
    cdef View result = new_like(source, target.dtype, None)
    if not try_join(result.inserted(0, 1), 0, [source.inserted(0, 1)], cast):
        raise TypeError
    return checked_broadcast(result, view_of(value)).numpy()


@unless_small(sized_place=1)
@before_numpy
def compress(condition, a, axis=None, out=None):
    if not is_ordinary(a) or not is_ordinary(condition) or not cnp.PyArray_ISBOOL(condition) or out is not None:
        return NotImplemented
    cdef View data = view_of(a)
    if cnp.PyArray_NDIM(condition) != 1:
        return NotImplemented
    if axis is None:
        result = index_op(a, condition.reshape(data.shape))
    elif compress_pays(data, dim_of(axis, data.ndim), condition):
        result = index_op(a, (slice(None),) * dim_of(axis, data.ndim) + (condition,))
    else:
        return NotImplemented
    return with_class_of(a, result) if cnp.PyArray_SIZE(result) else NotImplemented


cdef bint compress_pays(View data, Py_ssize_t dim, condition) except -1:
    """Return whether it pays to attempt a `compress` along a dim, which NumPy turns into a `take`."""
    if data.ndim == 1 or not data.is_contiguous():
        return True
    cdef View index = data.restrided((np.count_nonzero(condition),), None).retyped(np.dtype(np.intp))
    return pays(take_estimate(data, dim, index, False), SLOW_START)


@unless_small(sized_place=0)
@before_numpy
@unless_it_faults
def where(condition, /, *choices):
    if not choices:
        return nonzero_of(condition)
    x, y = choices
    if not is_ordinary(condition) or not cnp.PyArray_ISBOOL(condition):
        return NotImplemented
    # NumPy's own call on one element of each finds the dtype, and what becomes of a number.
    specimens = np.where([True, False], one_element_like(x), one_element_like(y))
    if not is_ordinary(x):
        x = specimens[:1].reshape(())
    if not is_ordinary(y):
        y = specimens[1:].reshape(())
    if not is_plain(specimens):
        return NotImplemented
    if (cast_between(x.dtype, specimens.dtype) | cast_between(y.dtype, specimens.dtype)) & ~CONVERTS:
        return NotImplemented
    cdef list views = [view_of(condition), view_of(x), view_of(y)]
    like = (<View>views[0]).restrided(common_shape(views), None)
    views = [checked_broadcast(view, like) for view in views]
    order = agreed_order(views, True)
    if not selecting_pays(views, order, specimens.itemsize):
        return NotImplemented
    target = new_like(like, specimens.dtype, order)
    where_op(condition, without_fields(x), without_fields(y), out=without_fields(target.array))
    return deliver(target, None)
