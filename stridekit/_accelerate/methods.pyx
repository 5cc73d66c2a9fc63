"""The methods of `ndarray` as attempts, for `accelerate`. `numpy/_attempts.pyx` says what an attempt is."""

cimport numpy as cnp
from cpython.bytes cimport PyBytes_FromStringAndSize

from stridekit._kernels cimport end_gil_hold, start_gil_hold
from stridekit._view cimport View
from stridekit.backends.table cimport view_of
from stridekit.numpy._attempts cimport with_class_of
from stridekit.numpy._casts cimport allowed_cast, cast_into, covers, parsed_dtype
from stridekit.numpy._copies cimport copy_in_order, copy_pays, flat_copy, recast, reshaped_copy
from stridekit.numpy._operands cimport has_metadata, is_masked, is_ordinary
from stridekit.numpy._orders cimport in_order, lies_in, named_order
from stridekit.ops._support.results cimport deliver, driver_for

import numpy as np

from stridekit._accelerate import files, lanes
from stridekit.numpy._copies import RESHAPE_TAKES_COPY
from stridekit.numpy._functions import FUNCTIONS
from stridekit.ops._support.records import has_gaps

cnp.import_array()

METHODS = {name: FUNCTIONS[name].attempt for name in ("ravel", "take", "repeat", "choose", "nonzero")}
METHODS |= {name: getattr(lanes, name) for name in ("sort", "argsort", "partition", "argmax", "argmin")}
METHODS["tofile"] = files.tofile


def method(attempt):
    """List an attempt in `METHODS` under its own name."""
    return METHODS.setdefault(attempt.__name__, attempt)


@method
def copy(a, /, order="C"):
    return copy_in_order(a, named_order(view_of(a), order)) if is_ordinary(a) else NotImplemented


@method
def astype(a, /, dtype, order="K", casting="unsafe", subok=True, copy=True):
    if is_masked(a) and subok is True and copy is True:
        return masked_astype(a, dtype, order, casting)
    if not is_ordinary(a) or dtype is None or type(subok) is not bool or type(copy) is not bool:
        return NotImplemented
    if not copy and a.dtype == dtype and lies_in(a, order):
        return NotImplemented
    source = view_of(a)
    result = recast(source, dtype, named_order(source, order), casting)
    return with_class_of(a, result) if subok else result


cdef masked_astype(a, dtype, order, casting):
    """Attempt `astype` of a masked array. NumPy makes the result, which gives that its mask and its fill value."""
    data = cnp.ndarray.view(a, cnp.ndarray)
    if not is_ordinary(data) or dtype is None:
        return NotImplemented
    cdef View source = view_of(data)
    dtype = parsed_dtype(dtype)
    cast = allowed_cast(source.dtype, dtype, casting)
    if not covers(cast, source) or not source.has_numbers() or has_metadata(dtype):
        return NotImplemented
    if not copy_pays(in_order(source, named_order(source, order)), dtype):
        return NotImplemented
    result = np.empty_like(a, dtype, order)
    return cast_into(view_of(cnp.ndarray.view(result, cnp.ndarray)), source, cast, result)


@method
def reshape(a, /, *shape, order="C", **options):
    if options and not (RESHAPE_TAKES_COPY and len(options) == 1 and options.get("copy") is True):
        return NotImplemented
    return reshaped_copy(a, shape[0] if len(shape) == 1 else shape, order, len(options))


@method
def flatten(a, /, order="C"):
    return flat_copy(a, order)


@method
def compress(a, /, condition, axis=None, out=None):
    return FUNCTIONS["compress"].attempt(condition, a, axis, out)


@method
def tobytes(a, /, order="C"):
    if not is_ordinary(a) or order == "K":
        return NotImplemented
    cdef View source = view_of(a)
    if not copy_pays(in_order(source, named_order(source, order)), source.dtype) and not has_gaps(source.dtype):
        return NotImplemented
    cdef cnp.npy_intp size = cnp.PyArray_NBYTES(a)
    result = PyBytes_FromStringAndSize(NULL, size)
    layout = source.dense(source.dtype, named_order(source, order))
    # No one else has these bytes yet, so we may fill them. `np.frombuffer` would give a read-only array.
    data = cnp.PyArray_SimpleNewFromData(1, &size, cnp.NPY_UINT8, <char*>result)
    target = view_of(data).retyped(source.dtype).restrided(layout.shape, layout.strides)
    cdef bint held = start_gil_hold(True)  # As in NumPy, no other Python thread can change the array meanwhile.
    try:
        driver_for(source).move(target, source, None)
    finally:
        end_gil_hold(held)
    deliver(target, None)
    return result
