"""Estimates of NumPy's time for a call, by which an attempt under `accelerate` declines a call that it would not win.

NumPy's time is taken to be that of a plain copy of the call's bytes, plus a cost for each row that it starts and for
each element that it moves singly. The kernels save those two costs, and threads share the rest.

The figures are for a fast core on data that is in the last cache. On a slower core, or on colder data, an attempt gains
more than they say.
"""

cimport cython
cimport numpy as cnp

from stridekit._engine.plan.machine cimport LINE
from stridekit._engine.runtime.pool cimport thread_limit, wake_early
from stridekit._kernels cimport would_stream
from stridekit._view cimport borrow

cnp.import_array()
assert sizeof(Attempting) <= 2 * sizeof(void*)

cdef extern from *:
    """
    static _Thread_local void* this_threads_attempt[2];
    """
    void** this_threads_attempt  # This is the room for an `Attempting`, since Cython has no thread-local variables.

cdef double BYTE = 1 / 60.0  # A byte is read or written in this many nanoseconds.
cdef double ROW = 4  # NumPy starts a row in this many.
cdef double NEAR_ELEMENT = 0.25  # NumPy moves an element in this many if it lies in the cache line of the one before.
cdef double FAR_ELEMENT = 0.6  # It takes this many for any other element that does not adjoin the one before.
cdef double SLOW_CAST = 0.8  # NumPy takes this many to cast a swapped number, a float16, or another library's dtype.
cdef double WIDE_CAST = 0.1  # It takes this many to cast between a float and an integer of 64 bits.
cdef double CAST_START = 15_000  # An attempt takes this many more to start if it casts.
cdef double WAKING = 70_000  # A worker that was asleep begins to help after this many.
cdef double SHARING_GAIN = 1 / 3.0  # Threads save at least this share of the time, though they wait on the same memory.
cdef double STREAMING_SHARE = 0.125  # Stores that pass the caches by save this share of the time of a huge call.

cdef const char* NO_GAIN = "NumPy is as quick"


cdef Attempting* attempting() noexcept:
    return <Attempting*>this_threads_attempt


cdef object declined(const char* reason):
    """Return `NotImplemented`, and keep the reason for the profile."""
    attempting().reason = reason
    return NotImplemented


cdef bint pays(Estimate estimate, double start) noexcept:
    """Return whether an attempt that takes `start` nanoseconds to start is worth making.

    It always is for `stridekit.numpy`, and in the checks of hooks. A worker starts to wake now if it will be needed.
    """
    cdef bint shares = thread_limit() > 1 and estimate.shared > WAKING
    cdef double gain = estimate.saved + ((estimate.shared - WAKING) * SHARING_GAIN if shares else 0)
    if gain < start and attempting().must_pay:
        attempting().reason = NO_GAIN
        return False
    if shares:
        wake_early()
    return True


cdef bint has_found_no_gain() noexcept:
    """Return whether this thread's last attempt has declined because of its estimate."""
    return attempting().reason == NO_GAIN


cdef double traffic_time(double size) noexcept:
    """Return the time that it takes to read or write `size` bytes."""
    return size * BYTE


@cython.cdivision(True)
cdef double stride_time(Borrowed array, bint in_memory_order) noexcept:
    """Return what the strides of an array add to NumPy's time, if NumPy walks it in C order or in memory order."""
    cdef Py_ssize_t dim
    cdef Py_ssize_t inner = -1
    cdef double count = 1
    for dim in range(array.ndim):
        count *= array.extents[dim]
        if array.extents[dim] == 1:
            continue
        if inner < 0 or not in_memory_order or abs(array.steps[dim]) < abs(array.steps[inner]):
            inner = dim
    if inner < 0:
        return 0
    cdef Py_ssize_t step = array.steps[inner]
    cdef double element = NEAR_ELEMENT if abs(step) < LINE else FAR_ELEMENT
    if step == array.itemsize or step == 0:
        element = 0
    return count * element + count / row_length(array, inner, in_memory_order) * ROW


cdef double row_length(Borrowed array, Py_ssize_t inner, bint in_memory_order) noexcept:
    """Return how many elements lie evenly spaced along the dim `inner` and the dims that continue it."""
    cdef Py_ssize_t length = array.extents[inner]
    cdef Py_ssize_t dim
    for _ in range(array.ndim if in_memory_order and array.steps[inner] else 1):
        for dim in reversed(range(array.ndim if in_memory_order else inner)):
            if dim != inner and array.steps[dim] == array.steps[inner] * length:
                length *= array.extents[dim]
            elif array.extents[dim] > 1 and not in_memory_order:
                break
    return length


cdef Estimate copy_estimate(View target, View source) noexcept:
    """Estimate a copy or a cast between two views that have their dims in the order in which NumPy walks them."""
    cdef double count = target.count()
    cdef double size = count * target.itemsize + source.distinct().count() * source.itemsize
    cdef Estimate estimate = Estimate(0, traffic_time(size))
    estimate.saved = max(stride_time(borrow(target), False), stride_time(borrow(source), False))
    if target.dtype is not source.dtype:
        estimate.saved += count * cast_time(<cnp.dtype>source.dtype, <cnp.dtype>target.dtype) - CAST_START
    if would_stream(size):
        estimate.saved += estimate.shared * STREAMING_SHARE
    return estimate


cdef double cast_time(cnp.dtype source, cnp.dtype target) noexcept:
    """Return how much longer NumPy takes for each element of a cast than the kernels do."""
    if cnp.PyArray_EquivTypes(source, target):
        return 0
    if is_slow_to_cast(source) or is_slow_to_cast(target):
        return SLOW_CAST
    cdef bint crosses_kinds = cnp.PyTypeNum_ISFLOAT(source.type_num) != cnp.PyTypeNum_ISFLOAT(target.type_num)
    cdef cnp.dtype integers = target if cnp.PyTypeNum_ISFLOAT(source.type_num) else source
    return WIDE_CAST if crosses_kinds and integers.itemsize == 8 else 0


cdef inline bint is_slow_to_cast(cnp.dtype dtype) noexcept:
    is_swapped = not cnp.PyArray_ISNBO(dtype.byteorder)
    return is_swapped or dtype.type_num == cnp.NPY_FLOAT16 or cnp.PyTypeNum_ISUSERDEF(dtype.type_num)
