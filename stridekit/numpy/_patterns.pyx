"""The attempts that lay out the parts of one array anew: `tile`, `repeat`, `roll` and `pad`."""

cimport numpy as cnp

from stridekit._kernels cimport end_gil_hold, start_gil_hold
from stridekit._view cimport View
from stridekit.backends.table cimport view_of
from stridekit.numpy._attempts cimport strict_context, with_class_of
from stridekit.numpy._operands cimport dim_of, integer_view, integers, is_ordinary
from stridekit.numpy._orders cimport fortran_order, is_only_fortran
from stridekit.ops.casts cimport kept_order
from stridekit.ops.patterns cimport padded, repeated, rolled, rolled_flat, tiled

import numpy as np

from stridekit.numpy._attempts import before_numpy
from stridekit.numpy._copies import copy
from stridekit.ops.patterns import MODES

cnp.import_array()


@before_numpy
def tile(A, reps):
    if not is_ordinary(A):
        return NotImplemented
    counts = integers(reps)
    if counts.count(1) == len(counts):
        return copy(A, subok=True) if len(counts) <= cnp.PyArray_NDIM(A) else NotImplemented
    if min(counts) < 1:
        return NotImplemented
    cdef bint held = start_gil_hold(True)  # NumPy tiles with `repeat`, which never releases the GIL.
    try:
        return with_class_of(A, tiled(view_of(A), tuple(counts), None))
    finally:
        end_gil_hold(held)


@before_numpy
def repeat(a, repeats, axis=None):
    if not is_ordinary(a):
        return NotImplemented
    source = view_of(a)
    counts = repeats if type(repeats) is int else integer_view(repeats).array
    cdef bint held = start_gil_hold(True)  # NumPy's `repeat` never releases the GIL.
    try:
        result = repeated(source, counts, -1 if axis is None else dim_of(axis, source.ndim), None)
    finally:
        end_gil_hold(held)
    return with_class_of(a, result) if cnp.PyArray_SIZE(result) else NotImplemented


@before_numpy
def roll(a, shift, axis=None):
    if not is_ordinary(a):
        return NotImplemented
    source = view_of(a)
    shifts = integers(shift)
    axes = [0] if axis is None else integers(axis)
    if not shifts or not axes:
        return NotImplemented
    if axis is None:
        return with_class_of(a, rolled_flat(source, sum(shifts), None))
    if len(shifts) == 1:
        shifts *= len(axes)
    elif len(axes) == 1:
        axes *= len(shifts)
    if len(shifts) != len(axes):
        return NotImplemented
    return with_class_of(a, rolled(source, shifts, axes, None, kept_order(source)))


@before_numpy
def pad(array, pad_width, mode="constant", **options):
    if not is_ordinary(array) or type(mode) is not str or mode not in MODES:
        return NotImplemented
    cdef View source = view_of(array)
    cdef View constant = None
    widths = np.asarray(pad_width)
    if widths.dtype.kind != "i" or widths.ndim > 2:
        return NotImplemented
    pairs = np.empty((source.ndim, 2), np.intp)
    pairs[...] = widths
    cdef list margins = pairs.tolist()
    for pair in margins:
        if pair[0] < 0 or pair[1] < 0:
            return NotImplemented
    value = options.pop("constant_values", 0) if mode == "constant" else None
    if mode in ("reflect", "symmetric") and options.pop("reflect_type", "even") != "even" or options:
        return NotImplemented
    if mode == "constant":
        constant = constant_of(value, source.dtype)
    return padded(source, margins, mode, constant, None, fortran_order(source.ndim) if is_only_fortran(array) else None)


cdef View constant_of(value, dtype):
    """Return the one value that fills all margins, as a 0-d view.

    Raise if its conversion might warn, since NumPy converts it once for each side and so warns as many times.
    """
    values = np.asarray(value)
    if value is None or values.size != 1 or values.ndim > 2:
        raise TypeError
    if values.dtype.kind not in "biuf" and not np.can_cast(values.dtype, dtype, "same_kind"):
        raise TypeError  # A complex number or a text may warn whatever the error state is.
    cell = np.empty(1, dtype)
    strict_context().run(cell.__setitem__, slice(None), values.flat[0])
    return view_of(cell).selected(0, 0)
