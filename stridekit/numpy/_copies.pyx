"""The attempts that copy or cast one array: `array`, `copyto`, `tril`, `reshape` and their like."""

cimport numpy as cnp

from stridekit._view cimport View
from stridekit.backends.table cimport view_of
from stridekit.numpy._attempts cimport new_like, strict_context, with_class_of
from stridekit.numpy._casts cimport SAME, allowed_cast, cast_between, cast_into, covers, parsed_dtype, promoted
from stridekit.numpy._estimates cimport QUICK_START, attempting, copy_estimate, declined, pays
from stridekit.numpy._joins cimport stacked
from stridekit.numpy._masks cimport copy_where
from stridekit.numpy._operands cimport (
    are_plain, checked_broadcast, has_metadata, integer, integers, is_masked, is_number, is_ordinary, is_plain,
    is_writable,
)
from stridekit.numpy._orders cimport agreed_order, in_order, lies_in, named_order
from stridekit.ops._support.overlap cimport overlaps
from stridekit.ops._support.results cimport deliver, driver_for
from stridekit.ops.casts cimport kept_order

import numpy as np

from stridekit.numpy._attempts import before_numpy, unless_tiny

cnp.import_array()

RESHAPE_TAKES_COPY = np.lib.NumpyVersion(np.__version__) >= "2.1.0"


# These functions keep the shape.

@unless_tiny
@before_numpy
def array(object, dtype=None, *, copy=True, order="K", subok=False):
    return as_array(object, dtype, order, copy, subok) if type(subok) is bool else NotImplemented


@unless_tiny
@before_numpy
def asarray(a, dtype=None, order=None, *, copy=None):
    return as_array(a, dtype, order, copy, False)


@unless_tiny
@before_numpy
def asanyarray(a, dtype=None, order=None):
    return as_array(a, dtype, order, None, True)


@unless_tiny
@before_numpy
def ascontiguousarray(a, dtype=None):
    return as_array(a, dtype, "C", None, False)


@unless_tiny
@before_numpy
def asfortranarray(a, dtype=None):
    return as_array(a, dtype, "F", None, False)


@unless_tiny
@before_numpy
def copy(a, order="K", subok=False):
    if not is_ordinary(a) or type(subok) is not bool:
        return NotImplemented
    source = view_of(a)
    result = recast(source, None, named_order(source, order))
    return with_class_of(a, result) if subok else result


@unless_tiny
@before_numpy
def astype(x, dtype, /, *, copy=True):
    if not is_ordinary(x) or dtype is None or copy is not True and (copy is not False or x.dtype == dtype):
        return NotImplemented
    source = view_of(x)
    return with_class_of(x, recast(source, dtype, kept_order(source)))


@unless_tiny
@before_numpy
def copyto(dst, src, casting="same_kind", where=True):
    if not is_writable(dst) or where is not True and not (is_ordinary(where) and cnp.PyArray_ISBOOL(where)):
        return NotImplemented
    if where is not True and is_number(src):
        cell = np.empty(1, dst.dtype)
        strict_context().run(np.copyto, cell, src, casting)
        src = cell
    if not is_plain(src):
        return NotImplemented
    cdef View target = view_of(dst)
    cdef View source = checked_broadcast(view_of(src), target)
    cast = allowed_cast(source.dtype, target.dtype, casting)
    if not covers(cast, target):
        return NotImplemented
    if where is not True:
        if cnp.PyArray_NDIM(where) > target.ndim:
            return NotImplemented
        return copy_where(target, source, checked_broadcast(view_of(where), target))
    order = kept_order(target)
    if not pays(copy_estimate(in_order(target, order), in_order(source, order)), QUICK_START):
        return NotImplemented
    return declined("the arrays overlap") if overlaps(target, source) else cast_into(target, source, cast, None)


@before_numpy
def tril(m, k=0):
    return triangle(m, k, False)


@before_numpy
def triu(m, k=0):
    return triangle(m, k, True)


cdef as_array(a, dtype, order, copy, bint keeps_class):
    """Attempt `np.array` or one of its variants. The result has the class of `a` if `keeps_class` is true."""
    order = "K" if order is None else order
    if not keeps_class and is_masked(a):
        data = cnp.ndarray.view(a, cnp.ndarray)
        result = as_array(data, dtype, order, copy, False)
        return NotImplemented if result is data else result
    if not is_ordinary(a):
        may_stack = are_plain(a) and order in ("K", "C") and (copy is None or copy is True)
        return stacked(a, dtype) if may_stack else NotImplemented
    if copy is None and (dtype is None or a.dtype == dtype) and lies_in(a, order):
        return a if dtype is None and type(a) is cnp.ndarray else NotImplemented
    if copy is not None and copy is not True or order == "A":
        return NotImplemented
    source = view_of(a)
    result = recast(source, dtype, named_order(source, order))
    return with_class_of(a, result) if keeps_class else result


cdef object copy_in_order(a, tuple order):
    """Return a copy of `a` that has its class, and has its dims in `order`."""
    return with_class_of(a, recast(view_of(a), None, order))


cdef object recast(View source, dtype, tuple order, casting="unsafe"):
    """Return a copy of `source` as `dtype` with its dims in `order`, or `NotImplemented` if that is not covered."""
    dtype = source.dtype if dtype is None else parsed_dtype(dtype)
    cast = cast_between(source.dtype, dtype) if casting == "unsafe" else allowed_cast(source.dtype, dtype, casting)
    if not covers(cast, source) or has_metadata(dtype):
        return NotImplemented
    if cast == SAME and (<cnp.dtype>dtype).type_num != (<cnp.dtype>source.dtype).type_num:
        return NotImplemented  # Of two equal dtypes, such as `long` and `long long`, NumPy may keep the old one.
    if not copy_pays(in_order(source, order), dtype):
        return NotImplemented
    target = new_like(source, dtype, order)
    if cast_into(target, source, cast, None) is NotImplemented:
        return NotImplemented
    return deliver(target, None)


cdef bint copy_pays(View source, dtype) except -1:
    """Return whether it pays to attempt a copy of `source` into a new array of `dtype`, in C order."""
    return not attempting().must_pay or pays(copy_estimate(source.dense(dtype, None), source), QUICK_START)


cdef triangle(m, k, bint upper):
    """Attempt `np.triu` if `upper` is true, and `np.tril` otherwise."""
    if not is_ordinary(m) or cnp.PyArray_NDIM(m) < 2 or not -2**31 < integer(k) < 2**31:
        return NotImplemented
    source = view_of(m)
    if promoted([source.dtype]) != source.dtype:
        return NotImplemented
    cdef Py_ssize_t rows = source.extents[source.ndim - 2]
    cdef Py_ssize_t columns = source.extents[source.ndim - 1]
    # NumPy takes the result's order from both `m` and a mask in C order.
    mask = source.restrided((rows, columns), (columns, 1)).spread(source, source.ndim - 2)
    order = agreed_order([mask, source], True)
    cdef bint are_interleaved = order is not None and order[-1] < source.ndim - 2
    if are_interleaved and attempting().must_pay:  # The kernel is slow unless each matrix lies by itself.
        return declined("the matrices are interleaved")
    target = new_like(source, source.dtype, order)
    driver_for(source).primitive("triangle")(target, source, min(max(integer(k), -rows), columns), upper)
    return deliver(target, None)


# NumPy gives a view for these functions where it can, so the attempts take only the calls that copy.

@unless_tiny
@before_numpy
def reshape(a, shape, /, order="C"):
    return reshaped_copy(a, shape, order, False)


@unless_tiny
@before_numpy
def ravel(a, order="C"):
    if not is_ordinary(a):
        return NotImplemented
    source = view_of(a)
    return NotImplemented if in_order(source, named_order(source, order)).is_contiguous() else flat_copy(a, order)


cdef object reshaped_copy(a, shape, order, bint copies):
    """Attempt a reshape that needs a copy, or one that `copies` asks to copy.

    As in NumPy, the result is a view of a copy that has the old shape.
    """
    if not is_ordinary(a) or order == "K":
        return NotImplemented
    cdef list extents = integers(shape)
    cdef View source = view_of(a)
    cdef tuple dims = named_order(source, order)
    product = 1
    for extent in extents:
        product *= extent
    if extents.count(-1) == 1 and product < 0:
        extents[extents.index(-1)] = source.count() // -product
        product *= -(source.count() // -product)
    if product != source.count() or min(extents) < 1 or len(extents) > cnp.NPY_MAXDIMS:
        return NotImplemented
    if not copies and in_order(source, dims).reshaped(tuple(extents if dims is None else extents[::-1])) is not None:
        return NotImplemented
    result = copy_in_order(a, dims)
    return result if result is NotImplemented else result.reshape(extents, order="C" if dims is None else "F")


cdef object flat_copy(a, order):
    """Attempt ``a.flatten(order)``."""
    if not is_ordinary(a):
        return NotImplemented
    cdef View source = view_of(a)
    source = in_order(source, agreed_order([source], True) if order == "K" else named_order(source, order))
    if not copy_pays(source, source.dtype):
        return NotImplemented
    target = new_like(source.restrided((source.count(),), None), source.dtype, None)
    driver_for(source).move(target.reshaped(source.shape), source, None)
    return with_class_of(a, deliver(target, None))
