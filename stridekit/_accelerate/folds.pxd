"""The ways to fold values into totals with the inner loop of a reduction. `reductions.pyx` chooses among them.

The two views have one shape, with no dim of extent 1, and their dims are in the order in which NumPy walks them. The
totals have a stride of 0 along each dim that is reduced, and start as the identity or as their first value.

    across rows       total[j] += x[i, j]      for each i in turn, with the loop running along j
    along lanes       total[i] += x[i, :]      with one call of the loop for each lane
"""

cimport cython
cimport numpy as cnp
from libc.string cimport memcpy, memmove

from stridekit._accelerate.loops cimport UfuncLoop
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.inner_loops cimport (
    IN_ARRAY, IN_BUFFER, READ, SIDE_BY_SIDE, WHERE_QUICKEST, WRITTEN, GivenLoop, Placement,
)
from stridekit._engine.runtime.pool cimport thread_limit
from stridekit._kernels cimport has_odd_float, move, traverse
from stridekit._view cimport View
from stridekit.numpy._attempts cimport new_like


cdef enum:
    FOLDED_ROW = 512  # A narrow row is widened to about this many elements.
    MOST_PARTIAL_BYTES = 256 << 10  # Partial totals may take up this many bytes.
    PARTS_PER_THREAD = 4

cdef struct Folding:  # This is what the ways have in common.
    GivenLoop loop
    Placement placement  # The loop needs the values to be placed like this.

cdef struct WrappedLoop:  # This is the context of an inner loop of ours that calls one of NumPy's.
    GivenLoop inner
    Py_ssize_t width  # An element has this many bytes.
    Py_ssize_t totals  # For `run_down_columns`, a row has this many elements.


cdef inline int fold(Folding folding, View values, View totals, Placement placement) except -1:
    """Fold with the last dim as the loop's row, and the totals in `placement`. Raise `TypeError` if that fails."""
    cdef unsigned long long reduced = 0
    for dim in range(totals.ndim):
        reduced |= <unsigned long long>(totals.steps[dim] == 0) << dim
    operands = [(values, totals.dtype, READ, folding.placement), (totals, totals.dtype, READ | WRITTEN, placement)]
    if not traverse(folding.loop, operands, reduced):
        raise TypeError
    return 0


cdef inline int fold_in_place(Folding folding, View values, View totals) except -1:
    """Fold across rows or along lanes, whichever the last dim asks for."""
    # A thread that goes down a few columns keeps their totals to itself, since they share cache lines with others.
    return fold(folding, values, totals, IN_BUFFER if totals.steps[totals.ndim - 1] else IN_ARRAY)


cdef inline int fold_by_planes(Folding folding, View values, View totals, Py_ssize_t row_dim) except -1:
    """Fold across rows that run along an outer dim. The kernels transpose each tile, as from pixels to planes."""
    order = (*[dim for dim in range(values.ndim) if dim != row_dim], row_dim)
    return fold(folding, values.permuted(order), totals.permuted(order), WHERE_QUICKEST)


cdef inline int fold_whole_lanes(Folding folding, View values, View totals) except -1:
    """Fold along lanes, with exactly one call of the loop for each."""
    folding.loop.takes_lanes = True
    folding.placement = IN_ARRAY
    return fold(folding, values, totals, IN_ARRAY)


@cython.cdivision(True)
cdef inline int fold_in_any_order(Folding folding, View values, View totals) except -1:
    """Fold few totals by way of many partial ones, so that rows are long and each thread has work.

    The longest reduced dim is split in three. Only the middle one is reduced at first, and then the other two:

        [parts, steps, width]     The parts go to different threads, and `width` short rows make one long row.
    """
    cdef Py_ssize_t last = values.ndim - 1
    cdef Py_ssize_t kept = totals.distinct().count()
    cdef Py_ssize_t room = MOST_PARTIAL_BYTES // (kept * totals.itemsize)
    cdef Py_ssize_t dim = longest_reduced_dim(totals)
    cdef Py_ssize_t width = 1
    if totals.steps[last] and values.ndim > 1:
        dim = last - 1 if totals.steps[last - 1] == 0 and values.extents[last - 1] >= FOLDED_ROW else dim
        width = max(min(FOLDED_ROW // values.extents[last], values.extents[dim] // 16, room), 1)
    cdef Py_ssize_t parts = max(min(PARTS_PER_THREAD * thread_limit(), values.extents[dim] // width, room // width), 1)
    cdef Py_ssize_t steps = values.extents[dim] // (parts * width)
    cdef Py_ssize_t done = parts * steps * width
    if parts * width == 1:
        return fold_in_place(folding, values, totals)

    cdef View regrouped = values.split(dim, parts, steps * width).split(dim + 1, steps, width)
    cdef View spread_totals = totals.split(dim, parts, steps * width).split(dim + 1, steps, width)
    cdef View partials = new_partials(spread_totals, (dim, dim + 2))
    fold_in_place(folding, regrouped, partials)
    if done < values.extents[dim]:
        rest = values.extents[dim] - done
        fold_in_place(folding, values.sliced(dim, done, rest), totals.sliced(dim, done, rest))
    return fold_partials(folding, partials, spread_totals)


cdef inline Py_ssize_t longest_reduced_dim(View totals) noexcept:
    cdef Py_ssize_t longest = -1
    for dim in range(totals.ndim):
        if totals.steps[dim] == 0 and (longest < 0 or totals.extents[dim] > totals.extents[longest]):
            longest = dim
    return longest


cdef inline View new_partials(View totals, tuple spared):
    """Return a copy of the totals that has elements of its own along the reduced dims in `spared` too."""
    cdef View once = totals
    cdef Py_ssize_t dim
    for dim in range(totals.ndim):
        if totals.steps[dim] == 0 and dim not in spared:
            once = once.sliced(dim, 0, 1)
    cdef View partials = new_like(once, totals.dtype, None)
    move(partials, once)
    for dim in range(totals.ndim):
        if totals.steps[dim] == 0 and dim not in spared:
            partials = partials.repeated(dim, totals.extents[dim])
    return partials


cdef inline int fold_partials(Folding folding, View partials, View totals) except -1:
    """Fold each partial total once, in C order."""
    dims = tuple([dim for dim in range(partials.ndim) if partials.steps[dim]])
    return fold(folding, partials.permuted(dims), totals.permuted(dims), IN_ARRAY)


cdef inline int fold_lanes_in_chunks(Folding folding, View values, View totals, Py_ssize_t chunk) except -1:
    """Sum each chunk of each lane by itself, and then add those sums in sequence, as NumPy does with its buffers."""
    cdef Py_ssize_t last = values.ndim - 1
    cdef Py_ssize_t whole_chunks = values.extents[last] // chunk
    cdef Py_ssize_t rest = values.extents[last] % chunk
    cdef View spread_totals = totals.repeated(last, whole_chunks + (rest > 0))
    cdef View sums = new_partials(spread_totals, tuple(range(values.ndim)))
    fold_whole_lanes(
        folding, values.split(last, whole_chunks, chunk), sums.sliced(last, 0, whole_chunks).inserted(last + 1, chunk)
    )
    if rest:
        rest_sums = sums.sliced(last, whole_chunks, rest, 0)
        fold_whole_lanes(folding, values.sliced(last, whole_chunks * chunk, rest), rest_sums)
    return fold_whole_lanes(folding, sums.inserted(last + 1, 1), spread_totals.inserted(last + 1, 1))


# Inner loops that wrap NumPy's

cdef inline Folding refusing_odd_floats(WrappedLoop* wrapped, UfuncLoop loop) noexcept:
    """Return a folding for a minimum or a maximum of floats that may take any order, since it fails at an odd one."""
    wrapped.inner = loop.given
    wrapped.width = (<cnp.dtype>loop.dtypes[0]).itemsize
    return Folding(GivenLoop(fold_unless_odd, wrapped, NULL, loop.given.cycles, False, True), SIDE_BY_SIDE)


cdef inline int fold_unless_odd(
    void* context, const address* at, const Py_ssize_t* count, const Py_ssize_t* steps, void* unused
) noexcept nogil:
    cdef const WrappedLoop* wrapped = <WrappedLoop*>context
    if has_odd_float(at[1], count[0], wrapped.width):
        return -1
    return wrapped.inner.function(wrapped.inner.context, at, count, steps, wrapped.inner.data)


cdef inline int fold_down_columns(UfuncLoop loop, View values, View totals) except -1:
    """Fold across narrow rows, in NumPy's order, with two calls of the loop for a whole tile."""
    cdef Py_ssize_t last = values.ndim - 1
    cdef WrappedLoop wrapped = WrappedLoop(loop.given, totals.itemsize, totals.extents[last])
    cdef GivenLoop running = GivenLoop(run_down_columns, &wrapped, NULL, loop.given.cycles, False, False)
    return fold(Folding(running, IN_BUFFER), values, totals.repeated(last, totals.extents[last]), IN_ARRAY)


cdef inline int run_down_columns(
    void* context, const address* at, const Py_ssize_t* count, const Py_ssize_t* steps, void* unused
) noexcept nogil:
    """Turn a buffer of values into running totals, in which each builds on the one that lies a row before it.

    The arguments are the buffer and the totals. A buffer may end within a row, so the totals rotate: the first one is
    always that of the column which comes next.
    """
    cdef const WrappedLoop* wrapped = <WrappedLoop*>context
    cdef Py_ssize_t width = wrapped.width
    cdef Py_ssize_t started = min(wrapped.totals, count[0])  # This many values build on the old totals.
    cdef Py_ssize_t following = count[0] - started
    cdef Py_ssize_t waiting_bytes = (wrapped.totals - started) * width
    cdef Py_ssize_t[3] dense = [width, width, width]
    cdef address[3] first_row = [at[1], at[0], at[0]]
    cdef address[3] later_rows = [at[0], at[0] + started * width, at[0] + started * width]
    wrapped.inner.function(wrapped.inner.context, first_row, &started, dense, wrapped.inner.data)
    if following:
        wrapped.inner.function(wrapped.inner.context, later_rows, &following, dense, wrapped.inner.data)
    memmove(<void*>at[1], <void*>(at[1] + started * width), waiting_bytes)
    memcpy(<void*>(at[1] + waiting_bytes), <void*>(at[0] + following * width), started * width)
    return 0
