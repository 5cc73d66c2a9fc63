"""The attempts that join arrays: `concatenate`, `stack` and their like."""

cimport numpy as cnp

from stridekit._faults cimport end_watch, start_watch
from stridekit._kernels cimport end_gil_hold, start_gil_hold
from stridekit._primitives cimport joined_extent, shared_dtype
from stridekit._view cimport View, borrow
from stridekit.backends.table cimport view_of
from stridekit.numpy._attempts cimport MOST_UNDER_GIL, new_like
from stridekit.numpy._casts cimport (
    MAY_SIGNAL, SAME, CastTraits, allowed_cast, cast_between, conversion_for, covers, may_signal, parsed_dtype,
    promoted,
)
from stridekit.numpy._estimates cimport QUICK_START, Estimate, attempting, copy_estimate, pays
from stridekit.numpy._operands cimport are_plain, dim_of, is_ordinary, is_writable, with_last_dim, with_rank
from stridekit.numpy._orders cimport agreed_order, in_order
from stridekit.ops._support.overlap cimport overlaps
from stridekit.ops._support.results cimport checked_out, deliver
from stridekit.ops.casts cimport kept_order
from stridekit.ops.joins cimport item_view, write_join

from stridekit.numpy._attempts import before_numpy

cnp.import_array()

cdef extern from *:
    bint __builtin_add_overflow(Py_ssize_t a, Py_ssize_t b, Py_ssize_t* total)

cdef enum:
    MANY_ARRAYS = 16
    SMALL_ARRAY = 4096  # The inputs of a join are small if they have fewer elements than this on average.
    SAVED_ON_AN_INPUT = 40  # NumPy takes this many nanoseconds longer than the kernels to start on each input.


@before_numpy
def concatenate(arrays, /, axis=0, out=None, *, dtype=None, casting="same_kind"):
    if not can_join(arrays):
        return NotImplemented
    cdef list items = list(arrays)
    if axis is None and cnp.PyArray_NDIM(items[0]) == 1 and joined_extent(items, 0) >= 0:
        axis = 0
    if axis is None and are_many_and_small(items):
        return NotImplemented
    return joined(items, axis, out, dtype, casting)


@before_numpy
def stack(arrays, axis=0, out=None, *, dtype=None, casting="same_kind"):
    if not can_join(arrays) or joined_extent(list(arrays), -1) < 0:
        return NotImplemented
    dim = dim_of(axis, cnp.PyArray_NDIM(arrays[0]) + 1)
    return joined([view_of(item).inserted(dim, 1) for item in arrays], dim, out, dtype, casting)


@before_numpy
def hstack(tup, *, dtype=None, casting="same_kind"):
    if not can_join(tup):
        return NotImplemented
    items = [item_of_rank(array, 1) for array in tup]
    return joined(items, 1 if cnp.PyArray_NDIM(tup[0]) > 1 else 0, None, dtype, casting)


@before_numpy
def vstack(tup, *, dtype=None, casting="same_kind"):
    if not can_join(tup):
        return NotImplemented
    return joined([item_of_rank(array, 2) for array in tup], 0, None, dtype, casting)


@before_numpy
def dstack(tup):
    if not can_join(tup):
        return NotImplemented
    return joined([with_last_dim(with_rank(view_of(array), 2), 2) for array in tup], 2, None, None, "same_kind")


@before_numpy
def column_stack(tup):
    if not can_join(tup):
        return NotImplemented
    return joined([with_last_dim(with_rank(view_of(array), 1), 1) for array in tup], 1, None, None, "same_kind")


cdef inline item_of_rank(array, Py_ssize_t ndim):
    """Return `array` if it has at least `ndim` dims, which spares the join a view of it, and otherwise such a view."""
    return array if cnp.PyArray_NDIM(array) >= ndim else with_rank(view_of(array), ndim)


cdef bint can_join(arrays) except -1:
    """Return whether `arrays` are plain, and are not a mix of dtypes that NumPy would join sooner."""
    if not are_plain(arrays):
        return False
    return len(arrays) < MANY_ARRAYS or shared_dtype(list(arrays)) is not None or not are_many_and_small(list(arrays))


cdef bint are_many_and_small(list arrays) except -1:
    """Return whether NumPy would win a join that takes one step for each input, since its steps are shorter.

    We take such steps if the dtypes are mixed, or if the inputs are flattened.
    """
    return len(arrays) >= MANY_ARRAYS and total_size(arrays) < SMALL_ARRAY * len(arrays)


cdef joined(list items, axis, out, dtype, casting):
    """Attempt `np.concatenate` on `items`, which are plain arrays or views of them."""
    cdef View target
    cdef Py_ssize_t extent
    cdef View like = item_view(items[0])
    cdef Py_ssize_t dim = 0 if axis is None else dim_of(axis, like.ndim)
    cdef CastTraits cast = SAME
    if axis is None:
        like = like.restrided((total_size(items),), None)
    elif (extent := joined_extent(items, dim)) >= 0:
        like = like.repeated(dim, extent)
    else:
        return NotImplemented
    if like.count() == 0 or out is not None and (dtype is not None or not can_join_into(out, items)):
        return NotImplemented

    dtypes = dtypes_of(items)
    if out is not None:
        dtype = out.dtype
    else:
        dtype = promoted(dtypes) if dtype is None else parsed_dtype(dtype)
    for kind in dtypes:
        cast |= allowed_cast(kind, dtype, casting)
    if not covers(cast, like):
        return NotImplemented

    order = None if axis is None or out is not None else agreed_order(items, False)
    target = like.dense(dtype, order) if out is None else checked_out(out, like, dtype)
    if not join_pays(target, -1 if axis is None else dim, items):
        return NotImplemented
    if out is None:
        target = new_like(like, dtype, order)
    return deliver(target, out) if try_join(target, -1 if axis is None else dim, items, cast) else NotImplemented


cdef bint join_pays(View target, Py_ssize_t dim, list items) except -1:
    """Return whether it pays to attempt a join along `dim`, or one of flattened inputs if `dim` is -1."""
    if not attempting().must_pay:
        return True
    cdef Estimate total = Estimate(len(items) * SAVED_ON_AN_INPUT, 0)
    cdef Estimate one
    cdef View part
    cdef Py_ssize_t sampled = min(len(items), <Py_ssize_t>MANY_ARRAYS)  # The first inputs stand for all of them.
    order = kept_order(target)
    for item in items[:sampled]:
        part = item_view(item)
        if dim < 0:
            one = copy_estimate(part.dense(target.dtype, None), part)
        else:
            one = copy_estimate(in_order(target.sliced(dim, 0, part.extents[dim]), order), in_order(part, order))
        total.saved += one.saved * len(items) / sampled
        total.shared += one.shared * len(items) / sampled
    return pays(total, 2 * QUICK_START)


cdef bint try_join(View target, Py_ssize_t dim, list items, CastTraits cast) except -1:
    """Join `items` into `target` along `dim`, or flattened if `dim` is -1.

    Return False if NumPy must do the join again. It must after a fault, since it warns once for each input.
    """
    if cast & MAY_SIGNAL and (are_copied_under_gil(items) or any([may_signal(item_view(item)) for item in items])):
        return False  # NumPy casts small inputs sooner than we could search them.
    cdef int outer = start_watch()
    cdef bint held = start_gil_hold(are_copied_under_gil(items))
    try:
        write_join(target, dim, items, conversion_for(cast))
    finally:
        end_gil_hold(held)
    return not end_watch(outer)


cdef bint are_copied_under_gil(list items) except -1:
    """Return whether each input is so small that NumPy would keep the GIL for the whole join."""
    for item in items:
        if ((<View>item).count() if type(item) is View else cnp.PyArray_SIZE(item)) > MOST_UNDER_GIL:
            return False
    return True


cdef bint can_join_into(out, list items) except -1:
    """Return whether `out` is writable and overlaps no input.

    NumPy copies the inputs in turn, so it reads an overlapped input as the earlier copies have left it.
    """
    if not is_writable(out):
        return False
    target = view_of(out)
    for item in items:
        if overlaps(target, item_view(item)):
            return False
    return True


cdef Py_ssize_t total_size(list items) except -1:
    """Return the number of elements in all the arrays. Raise `ValueError` if that number overflows."""
    cdef Py_ssize_t total = 0
    for item in items:
        if __builtin_add_overflow(total, cnp.PyArray_SIZE(item), &total):
            raise ValueError
    return total


cdef list dtypes_of(list items):
    """Return the items' dtypes without repeats. To stay linear, it looks for a repeat only among the first few."""
    cdef list dtypes = []
    cdef void* dtype
    cdef Py_ssize_t place
    for item in items:
        dtype = borrow(item).dtype
        for place in range(min(len(dtypes), MANY_ARRAYS)):
            if <void*>dtypes[place] == dtype:
                break
        else:
            dtypes.append(<object>dtype)
    return dtypes


cdef stacked(arrays, dtype):
    """Attempt ``np.array(arrays, dtype)`` for a sequence of arrays that have one shape and one dtype."""
    cdef list items = list(arrays)
    shared = shared_dtype(items)
    if shared is None or not shared.isbuiltin or not is_ordinary(items[0]) or joined_extent(items, -1) < 0:
        return NotImplemented
    dtype = shared if dtype is None else parsed_dtype(dtype)
    cdef View like = with_rank(view_of(items[0]), cnp.PyArray_NDIM(items[0]) + 1).repeated(0, len(items))
    cast = cast_between(shared, dtype)
    if not covers(cast, like) or cast == SAME and dtype is not shared:
        return NotImplemented
    if not join_pays(like.dense(dtype, None), -1, items):
        return NotImplemented
    target = new_like(like, dtype, None)
    # The first two dims are merged, so that the items can be joined as they are, without a new view of each.
    whole = target.reshaped((like.extents[0] * like.extents[1], *like.shape[2:]))
    return target.array if try_join(whole, 0, items, cast) else NotImplemented
