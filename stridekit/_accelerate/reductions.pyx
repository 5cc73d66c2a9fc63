"""`ufunc.reduce` as an attempt. The first matching row of this table gives its way, which is in `folds.pxd`.

    the innermost dim in memory is    and                                     the way
    --------------------------------  --------------------------------------  ----------------------------------------
    short                             an outer dim that is kept is long       by planes
    reduced, in a float sum           no reduced dim lies right outside it    along whole lanes, as NumPy cuts them
    reduced, in a float extreme       the lanes adjoin, and there are many    along whole lanes
    either                            any order will do, and totals are few   by partial totals
    kept and narrow, in a float sum                                           down the columns
    either                                                                    in place

Each way keeps NumPy's order of steps wherever that could change a bit of the result.
"""

cimport numpy as cnp

from stridekit._accelerate.folds cimport (
    Folding, WrappedLoop, fold_by_planes, fold_down_columns, fold_in_any_order, fold_in_place, fold_lanes_in_chunks,
    fold_whole_lanes, refusing_odd_floats,
)
from stridekit._accelerate.loops cimport (
    ANY_ORDER, EXTREME, IN_SEQUENCE, LEAST_PAIRWISE, PAIRWISE, UNKNOWN_ORDER, Grouping, UfuncLoop, grouping_of,
    is_computable, is_numpys_ufunc, most_reduced_at_once, pairwise_cut, reducing_loop,
)
from stridekit._accelerate.offers cimport with_faults
from stridekit._accelerate.threads cimport call_count, call_on_threads
from stridekit._engine.plan.loops cimport TILE_DIMS
from stridekit._engine.plan.steps cimport INVALID
from stridekit._engine.plan.inner_loops cimport WHERE_QUICKEST
from stridekit._engine.runtime.pool cimport thread_limit
from stridekit._faults cimport end_watch, start_watch
from stridekit._view cimport View, borrow
from stridekit.backends.table cimport view_of
from stridekit.numpy._attempts cimport new_like
from stridekit.numpy._casts cimport is_quiet_cast
from stridekit.numpy._estimates cimport (
    CYCLES_PER_NANOSECOND, SLOW_START, Estimate, declined, pays, stride_time, traffic_time,
)
from stridekit.numpy._operands cimport dim_of
from stridekit.numpy._orders cimport agreed_order
from stridekit.ops._support.results cimport driver_for

from functools import partial

import numpy as np

from stridekit.backends.driver import CAST

cnp.import_array()

cdef enum:
    SHORT_DIM = 16  # An innermost dim of up to this many elements is too short to be the loop's row.
    LONG_DIM = 32  # A dim of this many elements makes a good row.
    NARROW_ROW = 6  # Rows of up to this many floats are summed sooner down the columns than one by one.
    FEW_TOTALS_BYTES = 16 << 10  # Totals of up to this many bytes are too few to keep the threads' runs long.
    LONG_ROW_BYTES = 128 << 10  # Two threads read the halves of rows of this many bytes sooner than one reads all.
    SHARED_TOTALS_BYTES = 512  # Totals need this many bytes for two threads to share them.

cdef enum Folded:  # These are the ways of the table above.
    BY_PLANES
    SUMMING_LANES
    ALONG_WHOLE_LANES
    BY_PARTIAL_TOTALS
    DOWN_COLUMNS
    IN_PLACE
    BY_NUMPY

# NumPy takes about this many nanoseconds for each of these things, besides the time of the memory.
cdef double ROW = 6  # It starts a row or a lane.
cdef double SUMMED_ELEMENT = 0.08  # It adds or multiplies an element.
cdef double CAST_ELEMENT = 0.15  # It casts an element.
cdef double CHAINED_ELEMENT = 0.8  # It takes a step that must wait for the step before, or any step on float16.

cdef object add = np.add
cdef object multiply = np.multiply
cdef object NO_VALUE = np._NoValue


def reduce(ufunc, array, axis=0, dtype=None, out=None, keepdims=False, initial=NO_VALUE, where=True):
    if not is_computable(array) or not is_numpys_ufunc(ufunc) or type(keepdims) is not bool:
        return NotImplemented
    if out is not None or initial is not NO_VALUE or where is not True:
        return NotImplemented
    cdef View source = view_of(array)
    if source.count() < 2 or source.ndim > TILE_DIMS // 2 or source.distinct().count() != source.count():
        return NotImplemented
    cdef unsigned long long reduced = reduced_dims(axis, source.ndim)
    cdef tuple order = agreed_order([source], True) or tuple(range(source.ndim))
    cdef View values, layout
    values, layout = merged(source, order, reduced)
    if layout.distinct().count() == layout.count():  # Only dims of extent 1 are reduced.
        return NotImplemented
    cdef double element_time = SUMMED_ELEMENT + CAST_ELEMENT if ufunc is add or ufunc is multiply else 0
    if not pays(estimate_for(BY_PLANES, values, layout, element_time), SLOW_START):  # No way could gain more.
        return NotImplemented

    cdef UfuncLoop loop = reducing_loop(ufunc, <cnp.dtype>source.dtype, dtype)
    cdef cnp.dtype total_dtype = loop.dtypes[0]
    cdef Grouping grouping = grouping_of(ufunc, total_dtype)
    if not is_quiet_cast(source.dtype, total_dtype):
        return NotImplemented
    cdef Folded way = way_for(grouping, values, layout, total_dtype)
    if way == BY_NUMPY:
        return declined("only NumPy can keep the order of its steps")
    element_time = time_for_an_element(ufunc, grouping, values, layout, total_dtype)
    if not pays(estimate_for(way, values, layout.retyped(total_dtype), element_time), SLOW_START):
        return NotImplemented

    cdef View result = new_result(source, order, reduced, keepdims, total_dtype)
    cdef View totals = result.restrided(layout.shape, [step * result.itemsize for step in layout.strides])
    loop.given.cycles = (element_time + ROW / values.extents[values.ndim - 1]) * CYCLES_PER_NANOSECOND
    loop.given.repeats_target = True
    cdef int outer = start_watch()
    cdef int faults
    try:
        start_totals(ufunc, values, totals)
        run(way, grouping, loop, values, totals)
    finally:
        faults = end_watch(outer)
    if faults & INVALID:  # A new NaN may have met an old one, and which of them survives depends on NumPy's vectors.
        return declined("it makes a NaN")
    return with_faults(result.array if result.ndim else result.array[()], "reduce", faults)


# The views

cdef unsigned long long reduced_dims(axis, Py_ssize_t ndim) except? 0:
    """Return a bit for each dim that `axis` names. Raise `TypeError` or the like if NumPy would refuse it."""
    cdef unsigned long long dims = 0
    cdef unsigned long long bit
    for each in range(ndim) if axis is None else axis if type(axis) is tuple else (axis,):
        bit = 1ULL << dim_of(each, ndim)
        if dims & bit:
            raise ValueError
        dims |= bit
    return dims


cdef tuple merged(View source, tuple order, unsigned long long reduced):
    """Return the source as NumPy walks it, with its dims in `order` and merged, and the layout of its totals.

    The strides of that layout count elements, and are 0 along the reduced dims.
    """
    cdef list extents = []
    cdef list steps = []
    cdef list total_steps = []
    cdef Py_ssize_t dim
    cdef Py_ssize_t kept = 1
    cdef bint is_kept
    for dim in reversed(order):
        is_kept = not reduced >> dim & 1
        if source.extents[dim] == 1:
            continue
        if extents and is_kept == (total_steps[-1] != 0) and source.steps[dim] == steps[-1] * extents[-1]:
            extents[-1] *= source.extents[dim]
        else:
            extents.append(source.extents[dim])
            steps.append(source.steps[dim])
            total_steps.append(kept if is_kept else 0)
        kept *= source.extents[dim] if is_kept else 1
    return source.restrided(extents[::-1], steps[::-1]), source.restrided(extents[::-1], total_steps[::-1])


cdef View new_result(View source, tuple order, unsigned long long reduced, bint keeps_dims, dtype):
    """Return a new array for the totals, whose dims lie in memory as those of the source do."""
    cdef list dims = [dim for dim in range(source.ndim) if keeps_dims or not reduced >> <int>dim & 1]
    shape = [1 if reduced >> <int>dim & 1 else source.extent(dim) for dim in dims]
    return new_like(source.restrided(shape, None), dtype, tuple([dims.index(dim) for dim in order if dim in dims]))


cdef start_totals(ufunc, View values, View totals):
    """Fill the totals with the ufunc's identity. If it has none, as `maximum`, give each its first value."""
    kept = tuple([dim for dim in range(totals.ndim) if totals.steps[dim]])
    totals = totals.permuted(kept)
    if ufunc.identity is None:
        values = values.permuted(kept)
    else:
        values = view_of(np.array(ufunc.identity).astype(totals.dtype)).spread(totals, 0)
    driver_for(totals).move(totals, values, CAST)


# The ways

cdef Folded way_for(Grouping grouping, View values, View totals, cnp.dtype dtype) except *:
    cdef Py_ssize_t last = values.ndim - 1
    cdef Py_ssize_t length = values.extents[last]
    cdef Py_ssize_t kept = totals.distinct().count()
    cdef bint has_lanes = totals.steps[last] == 0
    cdef bint has_one_lane_each = has_lanes and kept * length == values.count()
    cdef bint is_real = dtype.type_num == cnp.NPY_FLOAT or dtype.type_num == cnp.NPY_DOUBLE
    cdef bint casts = values.dtype != dtype
    if grouping == UNKNOWN_ORDER or grouping == EXTREME and casts:
        return BY_NUMPY
    cdef bint is_short = length <= SHORT_DIM
    if has_lanes and grouping == PAIRWISE:
        is_short = length < LEAST_PAIRWISE and has_one_lane_each and is_real
    if is_short and outer_row_dim(totals) >= 0:
        return BY_PLANES

    if has_lanes and grouping == PAIRWISE:
        # NumPy may put several lanes in one buffer and sum them as one, if no kept dim lies between them.
        return SUMMING_LANES if last == 0 or totals.steps[last - 1] else BY_NUMPY
    if has_one_lane_each and grouping == EXTREME and values.steps[last] == values.itemsize:
        return ALONG_WHOLE_LANES if length <= most_reduced_at_once(False) else BY_NUMPY
    cdef bint are_few = kept * dtype.itemsize <= FEW_TOTALS_BYTES
    if are_few and (grouping == ANY_ORDER or grouping == EXTREME and (has_lanes or length < LONG_DIM)):
        return BY_PARTIAL_TOTALS
    if not has_lanes and length <= NARROW_ROW and is_real and grouping != EXTREME and totals.steps[last - 1] == 0:
        return DOWN_COLUMNS
    return IN_PLACE


cdef Py_ssize_t outer_row_dim(View totals) noexcept:
    """Return the innermost kept dim, other than the last, that is long enough for a row. Return -1 if there is none."""
    for dim in reversed(range(totals.ndim - 1)):
        if totals.steps[dim] and totals.extents[dim] >= LONG_DIM:
            return dim
    return -1


cdef run(Folded way, Grouping grouping, UfuncLoop loop, View values, View totals):
    cdef Py_ssize_t last = values.ndim - 1
    cdef Py_ssize_t rest = values.extents[last] - 1
    cdef Folding folding = Folding(loop.given, WHERE_QUICKEST)
    cdef WrappedLoop wrapped
    if grouping == EXTREME and way != ALONG_WHOLE_LANES and (totals.steps[last] == 0 or way == BY_PARTIAL_TOTALS):
        folding = refusing_odd_floats(&wrapped, loop)
    if way == BY_PLANES:
        fold_by_planes(folding, values, totals, outer_row_dim(totals))
    elif way == SUMMING_LANES:
        sum_lanes(folding, values, totals)
    elif way == ALONG_WHOLE_LANES:  # As in NumPy, the loop does not see the first value of a lane again.
        fold_whole_lanes(folding, values.sliced(last, 1, rest), totals.sliced(last, 1, rest))
    elif way == BY_PARTIAL_TOTALS:
        fold_in_any_order(folding, values, totals)
    elif way == DOWN_COLUMNS:
        fold_down_columns(loop, values, totals)
    else:
        fold_in_place(folding, values, totals)


cdef sum_lanes(Folding folding, View values, View totals):
    """Sum floats along lanes, with the same calls of the loop as NumPy makes."""
    cdef Py_ssize_t length = values.extents[values.ndim - 1]
    cdef Py_ssize_t chunk = most_reduced_at_once(values.dtype != totals.dtype)
    if length > chunk and totals.dtype.char == "e":
        raise TypeError  # NumPy adds the sum of a chunk to the total before it rounds that sum to float16.
    if length > chunk:
        fold_lanes_in_chunks(folding, values, totals, chunk)
    elif values.ndim == 1 and values.dtype == totals.dtype and totals.dtype.char in "fd":
        totals.array[...] = pairwise_sum(values.numpy())
    else:
        fold_whole_lanes(folding, values, totals)


cdef pairwise_sum(lane):
    """Sum one lane by threads. They take the branches of the tree of additions that NumPy would make."""
    cdef list branches = [lane]
    while len(branches) < call_count() and pairwise_cut(len(branches[0])):  # The first branch is the shortest.
        halves = [(branch[:pairwise_cut(len(branch))], branch[pairwise_cut(len(branch)):]) for branch in branches]
        branches = [half for pair in halves for half in pair]
    sums = np.array(call_on_threads([partial(add.reduce, branch) for branch in branches]))
    while len(sums) > 1:
        sums = call_on_threads([partial(add, sums[::2], sums[1::2])])[0]
    return sums[0]


# The estimates

cdef double time_for_an_element(ufunc, Grouping grouping, View values, View totals, cnp.dtype dtype) except -1:
    """Return the nanoseconds that NumPy's loop and its cast take for one element."""
    cdef double time = CAST_ELEMENT if values.dtype != dtype else 0
    if dtype.type_num == cnp.NPY_FLOAT16 or grouping == IN_SEQUENCE and totals.steps[totals.ndim - 1] == 0:
        return time + CHAINED_ELEMENT
    return time + SUMMED_ELEMENT if ufunc is add or ufunc is multiply else time


cdef Estimate estimate_for(Folded way, View values, View totals, double element_time) except *:
    cdef double count = values.count()
    cdef Py_ssize_t length = values.extents[values.ndim - 1]
    cdef Py_ssize_t kept = totals.distinct().count()
    cdef bint has_lanes = totals.steps[values.ndim - 1] == 0
    cdef double rows = count / length * ROW
    cdef double strides = stride_time(borrow(values), False)
    cdef double elements = count * element_time + traffic_time(count * values.itemsize)
    if has_lanes and totals.dtype.kind == "b" and values.dtype.kind == "b":
        elements = 0  # NumPy stops at the first flag that settles a lane.
    if way == BY_PLANES or way == BY_PARTIAL_TOTALS and not has_lanes:
        return Estimate(rows + strides, elements)
    if way == DOWN_COLUMNS:
        return Estimate(rows - count * CHAINED_ELEMENT, 0)
    if has_lanes and (kept > 1 or way == BY_PARTIAL_TOTALS or way == SUMMING_LANES and totals.dtype.char in "fd"):
        return Estimate(0, rows + strides + elements)
    if has_lanes or kept == length and length * totals.itemsize < SHARED_TOTALS_BYTES:
        return Estimate(0, 0)
    if kept > length:
        return Estimate(strides, elements + rows)
    # The threads share the columns, so each must start every row. Reading short rows in parts saves no time.
    if length * values.itemsize < LONG_ROW_BYTES:
        elements = count * max(element_time - SUMMED_ELEMENT, 0)
    return Estimate(strides, elements - rows / 2 * (thread_limit() - 1))
