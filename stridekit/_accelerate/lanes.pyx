"""The attempts that work on each lane of an array by itself. A "lane" is the elements along one axis."""

cimport numpy as cnp

from stridekit._accelerate.loops cimport (
    UNKNOWN_ORDER, UfuncLoop, finding_loop, grouping_of, is_computable, is_numpys_ufunc, reducing_loop, sorting_loop,
)
from stridekit._accelerate.offers cimport with_faults
from stridekit._accelerate.threads cimport call_count, call_on_threads
from stridekit._engine.plan.loops cimport TILE_DIMS
from stridekit._engine.plan.steps cimport INVALID
from stridekit._engine.plan.inner_loops cimport (
    IN_ARRAY, READ, SIDE_BY_SIDE, TRAVERSAL_BYTES, WHERE_QUICKEST, WRITTEN, GivenLoop,
)
from stridekit._faults cimport end_watch, start_watch
from stridekit._kernels cimport traverse
from stridekit._view cimport View, borrow
from stridekit.backends.table cimport view_of
from stridekit.numpy._attempts cimport new_like
from stridekit.numpy._casts cimport is_quiet_cast
from stridekit.numpy._estimates cimport (
    CYCLES_PER_NANOSECOND, SLOW_START, Estimate, declined, pays, stride_time, traffic_time,
)
from stridekit.numpy._operands cimport dim_of, integer_view, is_writable
from stridekit.numpy._orders cimport agreed_order
from stridekit.ops._support.overlap cimport overlaps
from stridekit.ops._support.results cimport driver_for, materialize

from functools import partial

import numpy as np

from stridekit.backends.driver import CAST

cnp.import_array()

cdef enum:
    SHORT_LANE = 16  # A running total along a lane of up to this many elements is taken across many lanes at once.
    # Each thread may let NumPy allocate a copy of a lane, so a lane may have at most this many bytes where it does.
    MOST_COPIED_BYTES = 512 << 10
    FFT_COPIES = 4  # An FFT allocates up to this many complex128 for each element of a lane.
    # An FFT takes up to this many lanes in one vector. Each lane must keep its place there, for the signs of its NaNs.
    FFT_LANES = 8

# NumPy takes about this many nanoseconds for each of these things, besides the time of the memory.
cdef double LANE = 5  # It starts a lane.
cdef double SORTED_ELEMENT = 2  # It sorts, partitions or transforms an element.
cdef double CHAINED_ELEMENT = 0.8  # It takes a step of a running total, which must wait for the step before.

cdef object INTP = np.dtype(np.intp)


cdef View lanes_of(View view, tuple order, Py_ssize_t dim):
    """Return a view with its dims in `order`, but for `dim`, which comes last."""
    return view.permuted((*[other for other in order if other != dim], dim))


cdef tuple memory_order(View view):
    return agreed_order([view], True) or tuple(range(view.ndim))


cdef bint has_lanes(array) except -1:
    """Return whether `array` has native numbers in several dims, as an array needs for several lanes."""
    if not is_computable(array) or cnp.PyArray_ISBYTESWAPPED(array):
        return False
    return 1 < cnp.PyArray_NDIM(array) <= TILE_DIMS and cnp.PyArray_SIZE(array) > 1


cdef Estimate lane_estimate(View lanes, double element_time, double copies) except *:
    """Estimate the work on lanes, which NumPy copies `copies` times if their elements do not adjoin."""
    cdef double count = lanes.count()
    cdef Py_ssize_t length = lanes.extents[lanes.ndim - 1]
    cdef Estimate estimate = Estimate(0, 0)
    if lanes.steps[lanes.ndim - 1] != lanes.itemsize:
        estimate.saved = copies * stride_time(borrow(lanes), False)
    if count > length:
        estimate.shared = count * element_time + count / length * LANE
    return estimate


# Sorts

def sort(a, /, axis=-1, kind=None, order=None, *, stable=None):
    if not has_lanes(a) or not is_writable(a) or order is not None:
        return NotImplemented
    cdef View whole = view_of(a)
    cdef View lanes = lanes_of(whole, memory_order(whole), dim_of(axis, whole.ndim))
    cdef GivenLoop loop
    if not prepare_sort(&loop, lanes, kind, stable, False):
        return NotImplemented
    if not traverse(loop, [(lanes, lanes.dtype, READ | WRITTEN, SIDE_BY_SIDE)], 0):
        return declined("its lanes are too long to copy")
    return None


def argsort(a, /, axis=-1, kind=None, order=None, *, stable=None):
    if not has_lanes(a) or order is not None:
        return NotImplemented
    cdef View whole = view_of(a)
    cdef Py_ssize_t dim = dim_of(axis, whole.ndim)
    cdef View lanes = lanes_of(whole, memory_order(whole), dim)
    cdef GivenLoop loop
    if not prepare_sort(&loop, lanes, kind, stable, True):
        return NotImplemented
    cdef View result = new_like(whole, INTP, None)
    indices = lanes_of(result, memory_order(whole), dim)
    if not traverse(loop, [(lanes, lanes.dtype, READ, SIDE_BY_SIDE), (indices, INTP, WRITTEN, SIDE_BY_SIDE)], 0):
        return declined("its lanes are too long to copy")
    return result.array


cdef bint prepare_sort(GivenLoop* loop, View lanes, kind, stable, bint gives_indices) except -1:
    """Set the loop of a sort. Return False if the sort is better left to NumPy."""
    if kind not in (None, "quicksort", "stable", "mergesort") or not (stable is None or type(stable) is bool):
        return False
    cdef Py_ssize_t length = lanes.extents[lanes.ndim - 1]
    cdef bint is_stable = stable or kind in ("stable", "mergesort")
    if kind is not None and stable is not None or length < 2:
        return False
    if is_stable and length * (INTP.itemsize if gives_indices else lanes.itemsize) > MOST_COPIED_BYTES:
        declined("its lanes are too long to copy")
        return False
    loop[0] = sorting_loop(<cnp.dtype>lanes.dtype, is_stable, gives_indices)
    loop.cycles = SORTED_ELEMENT * CYCLES_PER_NANOSECOND
    return pays(lane_estimate(lanes, SORTED_ELEMENT, 2), SLOW_START)


# The places of extremes

def argmax(a, /, axis=None, out=None, *, keepdims=False):
    return place_of_extreme(a, axis, out, keepdims, True)


def argmin(a, /, axis=None, out=None, *, keepdims=False):
    return place_of_extreme(a, axis, out, keepdims, False)


cdef place_of_extreme(a, axis, out, keepdims, bint finds_greatest):
    if not has_lanes(a) or axis is None or out is not None or type(keepdims) is not bool:
        return NotImplemented
    cdef View whole = view_of(a)
    cdef Py_ssize_t dim = dim_of(axis, whole.ndim)
    cdef View lanes = lanes_of(whole, tuple(range(whole.ndim)), dim)
    cdef double element_time = 0 if whole.dtype.kind == "b" else traffic_time(2 * whole.itemsize)
    cdef Estimate estimate = lane_estimate(lanes, element_time, 0)
    if not lanes.is_contiguous():  # NumPy copies the whole array, with the lanes last.
        estimate.saved = stride_time(borrow(lanes), False) + traffic_time(lanes.count() * lanes.itemsize)
    if not pays(estimate, SLOW_START):
        return NotImplemented

    cdef Py_ssize_t length = whole.extents[dim]
    cdef View result = new_like(whole.sliced(dim, 0, 1) if keepdims else whole.selected(dim, 0), INTP, None)
    cdef View places = result.repeated(dim, length) if keepdims else result.inserted(dim, length)
    cdef tuple order = memory_order(whole)
    if whole.steps[dim] != whole.itemsize and length * SHORT_LANE * whole.itemsize > 4 * TRAVERSAL_BYTES:
        order = tuple(range(whole.ndim))  # A buffer would hold too few lanes, so we too copy the whole array.
        lanes = view_of(materialize(lanes, None))
    else:
        lanes = lanes_of(whole, order, dim)
    cdef GivenLoop loop = finding_loop(<cnp.dtype>whole.dtype, finds_greatest)
    loop.cycles = (element_time + LANE / length) * CYCLES_PER_NANOSECOND
    operands = [(lanes, lanes.dtype, READ, SIDE_BY_SIDE), (lanes_of(places, order, dim), INTP, WRITTEN, IN_ARRAY)]
    return result.array if traverse(loop, operands, 0) else NotImplemented


# Running totals

def accumulate(ufunc, array, axis=0, dtype=None, out=None):
    if not has_lanes(array) or not is_numpys_ufunc(ufunc) or out is not None:
        return NotImplemented
    cdef View whole = view_of(array)
    cdef Py_ssize_t dim = dim_of(axis, whole.ndim)
    cdef Py_ssize_t length = whole.extents[dim]
    if length < 2 or length == whole.count() or whole.distinct().count() != whole.count():
        return NotImplemented
    cdef tuple order = memory_order(whole)
    cdef list walked = [other for other in order if whole.extent(other) > 1]
    if walked[-1] == dim and length <= SHORT_LANE:
        walked[-2:] = dim, walked[-2]
    cdef double chains = whole.count() * CHAINED_ELEMENT
    if not pays(Estimate(0, chains) if walked[-1] == dim else Estimate(chains / 2, 0), SLOW_START):
        return NotImplemented
    cdef UfuncLoop loop = reducing_loop(ufunc, <cnp.dtype>whole.dtype, dtype)
    total_dtype = loop.dtypes[0]
    if grouping_of(ufunc, total_dtype) == UNKNOWN_ORDER or not is_quiet_cast(whole.dtype, total_dtype):
        return NotImplemented

    cdef View result = new_like(whole, total_dtype, order)
    cdef tuple dims = tuple(walked)
    operands = [
        (result.sliced(dim, 0, length - 1).permuted(dims), total_dtype, READ, IN_ARRAY),
        (whole.sliced(dim, 1, length - 1).permuted(dims), total_dtype, READ, WHERE_QUICKEST),
        (result.sliced(dim, 1, length - 1).permuted(dims), total_dtype, WRITTEN, IN_ARRAY),
    ]
    loop.given.cycles = CHAINED_ELEMENT * CYCLES_PER_NANOSECOND
    cdef int outer = start_watch()
    driver_for(result).move(result.selected(dim, 0), whole.selected(dim, 0), CAST)
    cdef bint is_done = traverse(loop.given, operands, 1ULL << <int>walked.index(dim))
    cdef int faults = end_watch(outer)
    if faults & INVALID:  # A new NaN may have met an old one, and which of them survives depends on NumPy's vectors.
        return declined("it makes a NaN")
    return with_faults(result.array, "accumulate", faults) if is_done else NotImplemented


# Work that the threads give to NumPy in parts

def partition(a, /, kth, axis=-1, kind="introselect", order=None):
    if not has_lanes(a) or not is_writable(a) or kind != "introselect" or order is not None:
        return NotImplemented
    cdef View whole = view_of(a)
    cdef Py_ssize_t dim = dim_of(axis, whole.ndim)
    ranks = integer_view(kth).array.copy()
    if whole.steps[dim] != whole.itemsize and whole.extents[dim] * whole.itemsize > MOST_COPIED_BYTES:
        return declined("its lanes are too long to copy")
    if not pays(Estimate(0, lane_estimate(whole.swapped(dim, whole.ndim - 1), SORTED_ELEMENT, 0).shared), SLOW_START):
        return NotImplemented
    call_on_threads([partial(part.partition, ranks, dim) for part in parts_of(whole, cut_dim(whole, dim, 1), 1)])
    return None


def transform(ufunc, a, factor, /, *, axes, out):
    """Attempt one of the ufuncs behind `np.fft`, as that module calls them."""
    if not has_lanes(a) or not has_lanes(out) or not is_writable(out) or np.ndim(factor):
        return NotImplemented
    cdef View source = view_of(a)
    cdef View target = view_of(out)
    cdef Py_ssize_t dim = dim_of(axes[0][0], source.ndim)
    if axes != [(dim,), (), (dim,)] or target.ndim != source.ndim or overlaps(target, source):
        return NotImplemented
    if not target.selected(dim, 0).has_shape_of(source.selected(dim, 0)):
        return NotImplemented
    if max(source.extents[dim], target.extents[dim]) * FFT_COPIES * 16 > 2 * MOST_COPIED_BYTES:
        return declined("its lanes are too long to copy")
    if not pays(Estimate(0, lane_estimate(source.swapped(dim, source.ndim - 1), SORTED_ELEMENT, 0).shared), SLOW_START):
        return NotImplemented
    cdef Py_ssize_t cut = cut_dim(source, dim, FFT_LANES)
    if source.extents[cut] < 2 * FFT_LANES:
        return declined("it has too few lanes")
    pairs = zip(parts_of(source, cut, FFT_LANES), parts_of(target, cut, FFT_LANES))
    cdef int outer = start_watch()
    cdef int faults
    try:
        call_on_threads([partial(ufunc, part, factor, axes=axes, out=into) for part, into in pairs])
    finally:
        faults = end_watch(outer)
    return declined("it has faults") if faults else out  # NumPy reports some of them in the name of its casts.


cdef Py_ssize_t cut_dim(View whole, Py_ssize_t lane_dim, Py_ssize_t grain) except -1:
    """Return the dim along which to cut an array into parts: the outermost that is long enough, or else the longest."""
    cdef list dims = [dim for dim in memory_order(whole) if dim != lane_dim]
    for dim in dims:
        if whole.extent(dim) >= 2 * grain * call_count():
            return dim
    return max([(whole.extent(dim), dim) for dim in dims])[1]


cdef list parts_of(View whole, Py_ssize_t dim, Py_ssize_t grain):
    """Return NumPy arrays that cut a view along `dim` into about equal parts, at multiples of `grain`."""
    cdef Py_ssize_t grains = whole.extents[dim] // grain
    cdef Py_ssize_t count = min(call_count(), grains)
    starts = [grains * number // count * grain for number in range(count)] + [whole.extents[dim]]
    return [whole.sliced(dim, starts[number], starts[number + 1] - starts[number]).numpy() for number in range(count)]
