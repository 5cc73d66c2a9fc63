cimport numpy as cnp

from stridekit._engine.plan.inner_loops cimport GivenLoop


cdef enum:
    LEAST_PAIRWISE = 8  # NumPy sums a lane of fewer floats than this in sequence.

cdef enum Grouping:  # This says how far the order of a reduction's steps may change before its bits do.
    UNKNOWN_ORDER  # Nothing is known of the loop, so the reduction is left to NumPy.
    ANY_ORDER  # The order does not matter, as among integers.
    EXTREME  # The order matters only for the odd floats of `kernels/oddities.pxd`.
    IN_SEQUENCE  # The loop takes the elements one after the other, as in a product of floats.
    PAIRWISE  # The loop sums a lane pairwise, and goes from lane to lane in sequence.

cdef class UfuncLoop:
    cdef GivenLoop given
    cdef tuple dtypes  # The loop's arguments have these dtypes.
    cdef object capsule  # This owns the loop's context and data.

cdef bint is_computable(array) noexcept
cdef bint is_numpys_ufunc(ufunc) except -1
cdef UfuncLoop ufunc_loop(ufunc, tuple dtypes, dtype, casting)
cdef UfuncLoop reducing_loop(ufunc, cnp.dtype source, dtype)
cdef bint is_simple_ufunc(ufunc) except -1
cdef bint ignores_strides(ufunc, UfuncLoop loop) except -1
cdef Grouping grouping_of(ufunc, cnp.dtype dtype) except *
cdef Py_ssize_t most_reduced_at_once(bint casts) except -1
cdef Py_ssize_t pairwise_cut(Py_ssize_t count) noexcept
cdef GivenLoop sorting_loop(cnp.dtype dtype, bint is_stable, bint gives_indices) noexcept
cdef GivenLoop finding_loop(cnp.dtype dtype, bint finds_greatest) noexcept
