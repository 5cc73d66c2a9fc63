"""The attempts that follow a mask without packing its elements: `putmask`, `nonzero`, `choose` and masked copies."""

cimport numpy as cnp

from stridekit._kernels cimport copy_marked
from stridekit._primitives cimport lookup
from stridekit._view cimport View, borrow
from stridekit.backends.table cimport CPU, view_of
from stridekit.numpy._attempts cimport new_like, strict_context
from stridekit.numpy._casts cimport CONVERTS, SAME, allowed_cast, cast_between
from stridekit.numpy._estimates cimport QUICK_START, SLOW_START, Estimate, pays, stride_time, traffic_time
from stridekit.numpy._operands cimport (
    checked_broadcast, is_number, is_ordinary, is_plain, is_writable, one_element_like,
)
from stridekit.numpy._orders cimport in_order
from stridekit.ops._support.overlap cimport overlaps
from stridekit.ops._support.results cimport driver_for
from stridekit.ops.casts cimport kept_order

import numpy as np

from stridekit.backends.cpu.masks import marked
from stridekit.numpy._attempts import before_numpy, unless_small
from stridekit.ops._support.broadcasts import common_shape
from stridekit.ops._support.portions import portion_size, portions
from stridekit.ops.selects import where as where_op

cnp.import_array()

cdef enum:
    MOST_CHOICES = 8  # `choose` passes over the indices once for each choice, so it leaves more than these to NumPy.
    MOST_CHOSEN_DIMS = 32  # NumPy's `choose` refuses more dims than these.
    SAMPLED_FLAGS = 64  # The share of a mask's flags that are true is estimated from this many of them.

# NumPy takes about this many nanoseconds more than the kernels for each of these things.
cdef double SKIPPED_FLAG = 0.06  # It passes over a flag of a long run of false ones.
cdef double MARKED_RUN = 8  # It copies a run of marked elements.
cdef double LISTED_FLAG = 0.5  # It looks at a flag of a mask that has several dims, for `nonzero`.
cdef double CHOSEN_ELEMENT = 1  # It chooses an element.

cdef object INTP = np.dtype(np.intp)


cdef object copy_where(View target, View source, View mask):
    """Attempt a copy of the elements that a mask marks. All three views have one shape."""
    cast = cast_between(source.dtype, target.dtype)
    if cast & ~CONVERTS or target.backend is not CPU or overlaps(target, source) or overlaps(target, mask):
        return NotImplemented
    if cast != SAME and not np.can_cast(source.dtype, target.dtype):
        return NotImplemented  # The kernels cast the unmarked elements too, so the cast must have no faults.
    if cast != SAME and source.dtype.kind == "f":
        return NotImplemented  # The same goes for a signalling NaN.
    order = kept_order(target)
    target = in_order(target, order)
    source = in_order(source, order)
    mask = in_order(mask, order)
    if not pays(masked_copy_estimate(target, mask, cast != SAME), SLOW_START):
        return NotImplemented
    return None if copy_marked(target, source, mask) else NotImplemented


cdef Estimate masked_copy_estimate(View target, View mask, bint casts) except *:
    cdef double count = target.count()
    cdef double share = true_share(mask)
    cdef double runs = share * (1 - share) * mask.distinct().count()
    cdef double saved = count * SKIPPED_FLAG + runs * MARKED_RUN + stride_time(borrow(mask), False)
    # The kernels visit each marked element by itself, and they cast every element.
    saved -= traffic_time(count * (share * 16 + casts * 2 * target.itemsize))
    return Estimate(saved, traffic_time(count * (1 + 2 * share * target.itemsize)))


cdef bint selecting_pays(list views, tuple order, Py_ssize_t width) except -1:
    """Return whether it pays to attempt `np.where`. The views are the mask and the two choices, in one shape.

    Elements of over 8 bytes are selected singly, so only strides and a mask that is hard to foresee give a gain.
    """
    if width <= 8:
        return True
    cdef View mask = views[0]
    cdef double share = true_share(mask)
    cdef double saved = share * (1 - share) * mask.distinct().count() * MARKED_RUN
    for view in views:
        saved += stride_time(borrow(in_order(view, order)), False)
    return pays(Estimate(saved, 0), SLOW_START)


cdef bint is_strided_and_blank(mask) except -1:
    """Return whether a mask is not in C order and has no true flag, which NumPy sees sooner than we could order it."""
    if cnp.PyArray_IS_C_CONTIGUOUS(mask):
        return False
    return true_share(view_of(mask)) == 0 and np.count_nonzero(mask) == 0


cdef double true_share(View mask) noexcept:
    """Estimate the share of a mask's flags that are true, from a few that are spread over it."""
    cdef unsigned long long place
    cdef Py_ssize_t offset, dim
    cdef int found = 0
    cdef unsigned long long sample
    for sample in range(SAMPLED_FLAGS):
        place = sample * 0x9E3779B97F4A7C15ULL >> 8  # The golden ratio scatters the samples.
        offset = mask.offset
        for dim in range(mask.ndim):
            offset += <Py_ssize_t>(place % mask.extents[dim]) * mask.steps[dim]
            place //= mask.extents[dim]
        found += mask.data[offset] != 0
    return found / <double>SAMPLED_FLAGS


@unless_small(sized_place=0)
@before_numpy
def putmask(a, /, mask, values):
    if not is_writable(a) or not is_mask(mask) or mask.shape != a.shape:
        return NotImplemented
    if is_number(values):
        cell = np.empty(1, a.dtype)
        strict_context().run(np.putmask, cell, [True], values)
        values = cell
    if not is_plain(values) or values.shape != a.shape and values.size != 1:
        return NotImplemented  # NumPy repeats any other values in C order, which is no broadcast.
    cdef View target = view_of(a)
    if allowed_cast(values.dtype, a.dtype, "safe") & ~CONVERTS:
        return NotImplemented
    return copy_where(target, checked_broadcast(view_of(values), target), view_of(mask))


cdef inline bint is_mask(value) noexcept:
    return is_ordinary(value) and cnp.PyArray_ISBOOL(value)


@unless_small(sized_place=0)
@before_numpy
def nonzero(a):
    return nonzero_of(a)


cdef object nonzero_of(mask):
    """Attempt `np.nonzero`. As in NumPy, the results are the columns of one matrix."""
    if type(mask) is not cnp.ndarray or not is_mask(mask):
        return NotImplemented
    cdef View flags = view_of(mask)
    cdef double count = flags.count()
    cdef double saved = count * (LISTED_FLAG if flags.ndim > 1 else SKIPPED_FLAG)
    if flags.backend is not CPU or not pays(Estimate(saved, traffic_time(count)), SLOW_START):
        return NotImplemented
    marks = marked(flags, flags)
    cdef View indices = new_like(flags.restrided((marks.total, flags.ndim), None), INTP, None)
    marks.list_indices(indices, flags, 0)
    return tuple(indices.array.T)


@unless_small(sized_place=0)
@before_numpy
def choose(a, choices, out=None, mode="raise"):
    if type(a) is not cnp.ndarray or not is_ordinary(a) or out is not None or mode != "raise":
        return NotImplemented
    if type(choices) not in (list, tuple, cnp.ndarray) or not 1 < len(choices) <= MOST_CHOICES:
        return NotImplemented
    if not cnp.PyArray_CanCastSafely(cnp.PyArray_TYPE(a), cnp.NPY_INTP):
        return NotImplemented
    cdef list options = choice_views(list(choices))
    cdef View index = view_of(a)
    cdef View like = index.restrided(common_shape([index, *options]), None)
    cdef double count = like.count()
    if index.backend is not CPU or like.ndim > MOST_CHOSEN_DIMS:
        return NotImplemented
    if not pays(Estimate(count * CHOSEN_ELEMENT, 0), SLOW_START + QUICK_START):
        return NotImplemented
    cdef View target = new_like(like, options.pop().dtype, None)
    if cnp.PyArray_ISBOOL(a) and len(options) == 2:
        index = checked_broadcast(index, like)
        return where_op(index.numpy(), options[1].numpy(), options[0].numpy(), out=target.array)
    driver_for(index).check(lookup(index, len(options), 0, "raise", "a"))
    choose_in_portions([checked_broadcast(view, like) for view in (target, index, *options)])
    return target.array


cdef list choice_views(list choices):
    """Return a view of each choice, and last a 0-d view that has the result's dtype. Raise if they are not covered."""
    # NumPy's own call on one element of each finds the dtype, and what becomes of a number.
    stand_ins = [one_element_like(choice) for choice in choices]
    specimens = strict_context().run(np.choose, np.arange(len(choices)), stand_ins)
    cdef View cells = view_of(specimens)
    cdef list views = []
    if not cells.has_numbers():
        raise TypeError
    for place, choice in enumerate(choices):
        if not is_ordinary(choice):
            views.append(cells.selected(0, place))
        elif type(choice) is cnp.ndarray and not cast_between(choice.dtype, cells.dtype) & ~CONVERTS:
            views.append(view_of(choice))
        else:
            raise TypeError
    return [*views, cells.selected(0, 0)]


cdef choose_in_portions(list views):
    """Fill the first view from the third and later ones, as the indices in the second say."""
    cdef View target
    for target, index, *options in portions(views, 4 * portion_size(views[0], INTP), ()):
        indices = index.numpy()
        for number, option in enumerate(options):
            if not copy_marked(target, option, view_of(indices == number)):
                raise NotImplementedError
