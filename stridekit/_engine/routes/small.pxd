# What small calls have in common.
#
# A "small call" moves so little data that the op's usual checks and setup would take longer than the copy. So the op
# first passes its arguments straight to the engine, which checks, allocates and copies in one go, or returns None
# having written nothing. The engine reports no bad argument: it returns None, and the op's own checks raise the error.

cimport numpy as cnp

from stridekit._engine.plan.machine cimport LINE, Machine
from stridekit._engine.runtime.memory cimport new_result
from stridekit._view cimport INLINE_DIMS, Borrowed, borrow, mapping_of


cdef extern from *:
    bint PyDataType_REFCHK(cnp.dtype dtype)
    void* PyDataType_METADATA(cnp.dtype dtype)
    bint __builtin_mul_overflow(Py_ssize_t a, Py_ssize_t b, Py_ssize_t* product)

cdef struct DenseShape:  # The shape and strides of a result in C order.
    Py_ssize_t ndim
    Py_ssize_t size  # In bytes.
    Py_ssize_t extents[INLINE_DIMS + 1]
    Py_ssize_t steps[INLINE_DIMS + 1]


cdef inline Py_ssize_t largest_small_result(const Machine* machine, Py_ssize_t run) noexcept:
    """Return the most bytes that a small call may write in runs of `run` bytes. Larger results gain from threads."""
    return machine.small_bytes if run < LINE else 2 * machine.small_run_bytes // 3


cdef inline bint is_simple(const Borrowed* array) noexcept:
    """Return whether an array has few dims, and holds numbers whose dtype any op would give its result unchanged."""
    cdef int number = (<cnp.dtype>array.dtype).type_num
    return (
        array.ndim <= INLINE_DIMS
        and (cnp.PyTypeNum_ISNUMBER(number) or cnp.PyTypeNum_ISUSERDEF(number))
        and not PyDataType_REFCHK(<cnp.dtype>array.dtype)
        and cnp.PyArray_ISNBO((<cnp.dtype>array.dtype).byteorder)
        and PyDataType_METADATA(<cnp.dtype>array.dtype) == NULL
    )


cdef inline Py_ssize_t contiguous_bytes(const Borrowed* array) noexcept:
    """Return the size of an array that is contiguous in C order, and -1 for any other."""
    cdef Py_ssize_t dim
    cdef Py_ssize_t size = array.itemsize
    for dim in reversed(range(array.ndim)):
        if array.steps[dim] != size and array.extents[dim] != 1:
            return -1
        size *= array.extents[dim]
    return size


cdef inline void set_extents(DenseShape* shape, const Borrowed* array, Py_ssize_t first) noexcept:
    """Give `shape` the extents of `array` as its dims from `first` on."""
    shape.ndim = first + array.ndim
    for dim in range(array.ndim):
        shape.extents[first + dim] = array.extents[dim]


cdef inline bint set_steps(DenseShape* shape, Py_ssize_t width, Py_ssize_t most_bytes) noexcept:
    """Work out the steps and the size for elements of `width` bytes. Return whether the size is 1 to `most_bytes`."""
    cdef Py_ssize_t dim
    cdef Py_ssize_t size = width
    for dim in reversed(range(shape.ndim)):
        shape.steps[dim] = size
        if __builtin_mul_overflow(size, shape.extents[dim], &size):
            return False
    shape.size = size
    return 0 < size <= most_bytes


cdef inline object small_target(DenseShape* shape, const Borrowed* source, out):
    """Return a new array with the dtype of `source`, or `out` if one is given. Return None if `out` is unsuitable."""
    if out is None:
        return new_result(<cnp.dtype>source.dtype, shape.ndim, shape.extents, shape.steps, False)
    if type(out) is not cnp.ndarray:
        return None
    cdef Borrowed given = borrow(out)
    if given.dtype != source.dtype or given.ndim != shape.ndim:
        return None
    for dim in range(shape.ndim):
        if given.extents[dim] != shape.extents[dim]:
            return None
    if not cnp.PyArray_CHKFLAGS(<cnp.ndarray>out, cnp.NPY_ARRAY_C_CONTIGUOUS | cnp.NPY_ARRAY_WRITEABLE):
        return None
    # A memory-mapped `out` is refused. It could alias an input through the same file, which only the op can detect.
    return out if cnp.PyArray_BASE(<cnp.ndarray>out) == NULL or mapping_of(out) is None else None
