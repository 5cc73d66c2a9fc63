"""A call of one of NumPy's ufuncs as an attempt: a traversal of its operands, with NumPy's own inner loop."""

cimport numpy as cnp

from stridekit._accelerate.loops cimport UfuncLoop, ignores_strides, is_computable, is_simple_ufunc, ufunc_loop
from stridekit._accelerate.offers cimport with_faults
from stridekit._engine.plan.loops cimport TILE_DIMS
from stridekit._engine.plan.inner_loops cimport READ, WHERE_QUICKEST, WRITTEN
from stridekit._faults cimport end_watch, start_watch
from stridekit._kernels cimport traverse
from stridekit._view cimport View, borrow
from stridekit.backends.table cimport view_of
from stridekit.numpy._attempts cimport new_like, strict_context
from stridekit.numpy._casts cimport MAY_UNDERFLOW, CastTraits, cast_between, covers, is_quiet_cast
from stridekit.numpy._estimates cimport (
    CYCLES_PER_NANOSECOND, SLOW_START, Estimate, declined, pays, stride_time, traffic_time,
)
from stridekit.numpy._operands cimport checked_broadcast, is_writable
from stridekit.numpy._orders cimport agreed_order, in_order
from stridekit.ops._support.broadcasts cimport common_shape
from stridekit.ops._support.overlap cimport overlaps
from stridekit.ops.casts cimport kept_order

import numpy as np

cnp.import_array()

# NumPy takes about this many nanoseconds for each element, besides the time of the memory.
cdef double SIMPLE_ELEMENT = 0.02  # This is for a ufunc that keeps up with memory.
cdef double DIVIDED_ELEMENT = 0.15  # This is for a division or a square root.
cdef double HARD_ELEMENT = 0.6  # This is for any other ufunc, and for any ufunc on float16.
cdef double CAST_ELEMENT = 0.15  # This is added if an operand must be cast.

cdef double FLOAT16_MAX = 65504
cdef bint OUT_MAY_BE_ELLIPSIS = np.lib.NumpyVersion(np.__version__) >= "2.3.0"
cdef tuple DIVISIONS = (np.divide, np.sqrt, np.reciprocal)
cdef tuple BASIC_OPERATIONS = (np.add, np.subtract, np.multiply, np.divide)
cdef object power = np.power


def elementwise(ufunc, /, *arguments, out=None, dtype=None, casting="same_kind", order="K", subok=True, where=True):
    cdef Py_ssize_t input_count = ufunc.nin
    cdef list operands = [*arguments[:input_count], *given_outputs(ufunc, arguments, out)]
    cdef list arrays = []  # These are the operands that have dims.
    for operand in operands:
        if is_computable(operand) and cnp.PyArray_NDIM(operand):
            arrays.append(operand)
        elif operand is not None and not is_scalar(operand):
            return NotImplemented
    if not arrays or where is not True or order != "K" or type(subok) is not bool or len(arguments) < input_count:
        return NotImplemented
    cdef double element_time = time_for_an_element(ufunc, operands, arrays)
    if lie_alike(arrays) and not pays(alike_estimate(arrays, len(operands), element_time), SLOW_START):
        return NotImplemented

    cdef list views = [view_of(array) for array in arrays]
    cdef View like = (<View>views[0]).restrided(common_shape(views), None)
    if like.count() < 2 or like.ndim > TILE_DIMS:
        return NotImplemented
    views = [checked_broadcast(view, like) for view in views]
    cdef tuple new_order = agreed_order(views, True)
    if not pays(estimate_for(views, new_order, operands[-1] is None, element_time), SLOW_START):
        return NotImplemented

    cdef UfuncLoop loop = ufunc_loop(ufunc, tuple([dtype_to_resolve(operand) for operand in operands]), dtype, casting)
    loop.given.cycles = element_time * CYCLES_PER_NANOSECOND
    cdef list inputs = [input_view(operands[place], loop.dtypes[place], like) for place in range(input_count)]
    if ufunc is power and loop.dtypes[1].kind == "i" and not (is_scalar(operands[1]) and operands[1] >= 0):
        return NotImplemented  # The loop raises an error at a negative exponent.
    cdef list outputs = [
        output_view(ufunc, operands[place], loop.dtypes[place], like, inputs)
        for place in range(input_count, len(operands))
    ]
    if len(outputs) > 1 and None not in outputs and overlaps(outputs[0], outputs[1]):
        return NotImplemented
    walk_order = new_order if outputs[-1] is None else kept_order(outputs[-1])
    if not ignores_strides(ufunc, loop) and not have_dense_rows(views, walk_order):
        return declined("its bits depend on these strides")
    for place, output in enumerate(outputs):
        if output is None:
            outputs[place] = new_like(like, loop.dtypes[input_count + place], new_order)
    return run(ufunc, loop, inputs, outputs, walk_order)


cdef run(ufunc, UfuncLoop loop, list inputs, list outputs, tuple order):
    """Run the loop on views of one shape, with their dims in `order`, and return what the attempt is to return."""
    cdef list traversed = []
    for place, view in enumerate(inputs + outputs):
        uses = READ if place < len(inputs) else WRITTEN
        traversed.append((in_order(view, order), loop.dtypes[place], uses, WHERE_QUICKEST))
    cdef int outer = start_watch()
    cdef bint is_done = traverse(loop.given, traversed, 0)
    cdef int faults = end_watch(outer)
    if not is_done:
        raise SystemError(f"NumPy's loop for {ufunc.__name__} has failed")
    result = outputs[0].array if len(outputs) == 1 else tuple([output.array for output in outputs])
    return with_faults(result, ufunc.__name__, faults)


# The arguments

cdef tuple given_outputs(ufunc, tuple arguments, out):
    """Return the array or `None` that a call gives for each output. Raise `TypeError` for any unusual way of that."""
    cdef tuple outputs = arguments[ufunc.nin:]
    if out is None or out is ... and OUT_MAY_BE_ELLIPSIS and not outputs:
        outputs += (None,) * (ufunc.nout - len(outputs))
    elif outputs:
        raise TypeError
    else:
        outputs = out if type(out) is tuple else (out,)
    if len(outputs) != ufunc.nout:
        raise TypeError
    return outputs


cdef inline bint is_python_number(value) noexcept:
    """Return whether `value` is one of the numbers that take the dtype of the arrays beside them."""
    return type(value) is int or type(value) is float or type(value) is complex


cdef bint is_scalar(value) except -1:
    """Return whether `value` is a bool or a number, of Python's or of NumPy's, or a 0-d array of one."""
    if is_python_number(value) or type(value) is bool:
        return True
    if type(value) is cnp.ndarray:
        return is_computable(value) and cnp.PyArray_NDIM(value) == 0
    return isinstance(value, np.generic) and type(value) is value.dtype.type and value.dtype.kind in "biufc"


cdef dtype_to_resolve(operand):
    if operand is None:
        return None
    if is_python_number(operand):
        return type(operand)
    return np.dtype(bool) if type(operand) is bool else operand.dtype


cdef View input_view(operand, dtype, View like):
    """Return an input in the shape of `like`. A scalar gets the loop's dtype here, and an array on the way there."""
    if operand is None:
        raise TypeError
    if is_scalar(operand):
        return view_of(scalar_array(operand, dtype)).spread(like, 0)
    cdef View view = view_of(operand)
    if not is_quiet_cast(view.dtype, dtype):
        raise TypeError
    return checked_broadcast(view, like)


cdef scalar_array(value, dtype):
    """Return a scalar as a 0-d array of `dtype`. Raise `TypeError` or the like if NumPy would warn or refuse."""
    if is_python_number(value):
        if dtype.kind not in ("iufc" if type(value) is int else "fc" if type(value) is float else "c"):
            raise TypeError
        if abs(value) <= FLOAT16_MAX:
            return np.array(value, dtype)
    elif not np.can_cast(dtype_to_resolve(value), dtype):
        raise TypeError
    elif value == value:
        return np.array(value, dtype)
    return strict_context().run(np.array, value, dtype)


cdef View output_view(ufunc, operand, dtype, View like, list inputs):
    """Return the view of an output that the call gives, or `None` if it gives none.

    Raise `TypeError` if the output overlaps an input, unless the two are the same elements.
    """
    if operand is None:
        return None
    if not is_writable(operand):
        raise TypeError
    cdef View view = view_of(operand)
    cdef View source
    if not view.has_shape_of(like) or not (is_quiet_cast(dtype, view.dtype) or may_narrow(ufunc, dtype, view)):
        raise TypeError
    for source in inputs:
        if overlaps(view, source) and not are_same_elements(view, source):
            raise TypeError
    return view


cdef bint may_narrow(ufunc, dtype, View output) except -1:
    """Return whether a result may be cast to narrower floats, as in ``x32 += y64``, with the faults in the loop's name.

    Other loops than those of the four basic operations may clear the faults of NumPy's casts.
    """
    cdef CastTraits cast = cast_between(dtype, output.dtype)
    return ufunc in BASIC_OPERATIONS and cast == MAY_UNDERFLOW and covers(cast, output)


cdef bint are_same_elements(View first, View second) noexcept:
    """Return whether two views of one shape have each element in the same bytes."""
    for dim in range(first.ndim):
        if first.extents[dim] > 1 and first.steps[dim] != second.steps[dim]:
            return False
    return first.data + first.offset == second.data + second.offset and first.itemsize == second.itemsize


cdef bint have_dense_rows(list views, tuple order) except -1:
    """Return whether the elements of all the views adjoin along the innermost dim in `order`.

    The loop then gets such rows from NumPy and from us alike, whichever operands either of us buffers.
    """
    cdef View view
    cdef Py_ssize_t inner
    for view in views:
        view = in_order(view, order)
        inner = view.ndim - 1
        while view.extents[inner] == 1:
            inner -= 1
        if view.steps[inner] != view.itemsize:
            return False
    return True


# The estimates

cdef double time_for_an_element(ufunc, list operands, list arrays) except -1:
    """Return the nanoseconds that NumPy's loop and its casts take for one element."""
    cdef int first_type = cnp.PyArray_TYPE(arrays[0])
    cdef bint is_simple = is_simple_ufunc(ufunc)
    cdef double time = SIMPLE_ELEMENT if is_simple else DIVIDED_ELEMENT if ufunc in DIVISIONS else HARD_ELEMENT
    cdef bint casts = False
    for array in arrays[:ufunc.nin]:
        casts |= cnp.PyArray_TYPE(array) != first_type
    if not cnp.PyTypeNum_ISFLOAT(first_type) and not cnp.PyTypeNum_ISCOMPLEX(first_type):
        casts |= not is_simple or any([isinstance(operand, (float, np.floating)) for operand in operands])
    if first_type == cnp.NPY_FLOAT16:
        time += HARD_ELEMENT
    return time + casts * CAST_ELEMENT


cdef bint lie_alike(list arrays) noexcept:
    """Return whether the arrays have one shape, and are all contiguous in the same order."""
    cdef int orders = cnp.NPY_ARRAY_C_CONTIGUOUS | cnp.NPY_ARRAY_F_CONTIGUOUS
    for array in arrays:
        orders &= cnp.PyArray_FLAGS(array)
        if not cnp.PyArray_SAMESHAPE(array, arrays[0]):
            return False
    return orders != 0


cdef Estimate alike_estimate(list arrays, Py_ssize_t operand_count, double element_time) noexcept:
    """Return an estimate that is at least that of `estimate_for`, for arrays that lie alike. It needs no views."""
    cdef double count = cnp.PyArray_SIZE(arrays[0])
    cdef Py_ssize_t widest = 0
    for array in arrays:
        widest = max(widest, cnp.PyArray_ITEMSIZE(array))
    return Estimate(0, traffic_time(count * widest * min(operand_count, len(arrays) + 1)) + count * element_time)


cdef Estimate estimate_for(list views, tuple order, bint makes_result, double element_time) except *:
    """Estimate a call on views of one shape, which NumPy walks with their dims in `order`."""
    cdef View view = views[0]
    cdef double count = view.count()
    cdef Estimate estimate = Estimate(0, count * element_time + traffic_time(makes_result * count * view.itemsize))
    for view in views:
        estimate.saved += stride_time(borrow(in_order(view, order)), False)
        estimate.shared += traffic_time(view.distinct().count() * view.itemsize)
    return estimate
