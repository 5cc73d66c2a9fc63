"""NumPy's inner loops, and all that stridekit assumes of how NumPy calls them.

The bits of a result depend on more than the loop:

- Some loops have one code path for elements that adjoin and another for the rest, and the two may round differently.
- A float sum depends on the order of its steps, and so on where NumPy cuts a lane into calls of the loop.

On a NumPy that we have not tested, `checks.py` compares each attempt that leans on this file with NumPy before its use.
"""

cimport cython
from cpython.pycapsule cimport PyCapsule_GetPointer
from cpython.pyport cimport PY_SSIZE_T_MAX

from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.inner_loops cimport InnerLoop
from stridekit.numpy._casts cimport parsed_dtype
from stridekit.numpy._operands cimport is_plain

import numpy as np
from numpy._core import umath

cnp.import_array()

ctypedef int (*Sort)(void* lane, cnp.npy_intp count, void* array) noexcept nogil
ctypedef int (*ArgSort)(void* lane, cnp.npy_intp* indices, cnp.npy_intp count, void* array) noexcept nogil
ctypedef int (*Find)(void* lane, cnp.npy_intp count, cnp.npy_intp* place, void* array) noexcept nogil

cdef extern from *:
    ctypedef struct PyArray_ArrFuncs:
        void* sort[3]
        void* argsort[3]
        void* argmax
        void* argmin

    PyArray_ArrFuncs* PyDataType_GetArrFuncs(cnp.dtype dtype)
    int NPY_STABLESORT

cdef struct CallInfo:  # NumPy documents this struct with `ufunc._get_strided_loop`. Its capsule's name has a version.
    InnerLoop function
    void* context
    void* data
    cnp.npy_bool needs_gil

cdef enum:
    MOST_UNCUT = 128  # NumPy's pairwise sum cuts any lane of more elements than this in two.

# From version 2.3 on, NumPy cuts a lane of a reduction into buffers only if it must cast it.
cdef bint CUTS_EVERY_LANE = np.lib.NumpyVersion(np.__version__) < "2.3.0"

# These are NumPy's own ufuncs on numbers. `fmax` and `fmin` are left out, because the sign of a zero that they give
# depends on its place in a vector.
UFUNCS = frozenset([
    ufunc for name, ufunc in vars(umath).items()
    if type(ufunc) is np.ufunc and ufunc.signature is None and not name.startswith("_")
    and any([types[0] in "?bBd" for types in ufunc.types]) and name not in ("fmax", "fmin")
])
# These take a few cycles for a vector. Their results on real floats are exact or correctly rounded.
cdef frozenset SIMPLE = frozenset([getattr(umath, name) for name in """
    add subtract multiply square negative positive absolute fabs sign copysign floor ceil trunc rint maximum minimum
    equal not_equal less less_equal greater greater_equal isnan isinf isfinite signbit logical_and logical_or
    logical_xor logical_not bitwise_and bitwise_or bitwise_xor invert left_shift right_shift
""".split()])
# NumPy's loops for these tests misplace their results in a strided `out`.
cdef frozenset FLOAT_TESTS = frozenset([umath.isnan, umath.isinf, umath.isfinite, umath.signbit])
cdef frozenset CORRECTLY_ROUNDED = SIMPLE - FLOAT_TESTS | {umath.divide, umath.sqrt, umath.reciprocal}
cdef frozenset REORDERABLE = frozenset([getattr(umath, name) for name in """
    add multiply maximum minimum logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor
""".split()])
cdef frozenset NUMPYS_UFUNCS = UFUNCS


cdef bint is_computable(array) noexcept:
    """Return whether `array` is exactly an `ndarray` of NumPy's own bools or numbers, and is aligned."""
    if type(array) is not cnp.ndarray or not is_plain(array):
        return False
    return is_loop_dtype(<cnp.dtype>cnp.PyArray_DESCR(array)) and cnp.PyArray_ISALIGNED(array)


cdef inline bint is_loop_dtype(cnp.dtype dtype) noexcept:
    """Return whether a dtype is one of NumPy's bools or numbers, other than a long double."""
    return cnp.PyTypeNum_ISNUMBER(dtype.type_num) and not (
        dtype.type_num == cnp.NPY_LONGDOUBLE or dtype.type_num == cnp.NPY_CLONGDOUBLE
    )


# The loops of ufuncs

@cython.final
cdef class UfuncLoop:
    """The inner loop that NumPy would choose for one call of a ufunc."""


cdef bint is_numpys_ufunc(ufunc) except -1:
    return ufunc in NUMPYS_UFUNCS


cdef UfuncLoop ufunc_loop(ufunc, tuple dtypes, dtype, casting):
    """Return the loop for operands of `dtypes`, where a Python number stands as its type and a new result as `None`.

    `dtype` and `casting` are the call's arguments. Raise `TypeError` if NumPy has no loop, or none that we may call.
    """
    signature = (None,) * ufunc.nin + (None if dtype is None else dtype_class(dtype),) * ufunc.nout
    options = {} if dtype is None else {"signature": signature}
    return loop_in(ufunc, ufunc._resolve_dtypes_and_context(dtypes, casting=casting, **options))


cdef UfuncLoop reducing_loop(ufunc, cnp.dtype source, dtype):
    """Return the loop for `ufunc.reduce` or `ufunc.accumulate`. Raise `TypeError` as `ufunc_loop` does."""
    options = {} if dtype is None else {"signature": (dtype_class(dtype), None, None)}
    resolved = ufunc._resolve_dtypes_and_context((None, source, None), casting="unsafe", reduction=True, **options)
    cdef UfuncLoop loop = loop_in(ufunc, resolved)
    if not loop.dtypes[0] == loop.dtypes[1] == loop.dtypes[2]:
        raise TypeError
    return loop


cdef type dtype_class(dtype):
    """Return the class of a `dtype` argument. NumPy refuses one that has any detail, such as a byte order."""
    parsed = parsed_dtype(dtype)
    if parsed.isbuiltin != 1:
        raise TypeError
    return type(parsed)


cdef UfuncLoop loop_in(ufunc, tuple resolved):
    cdef UfuncLoop loop = UfuncLoop.__new__(UfuncLoop)
    loop.dtypes, loop.capsule = resolved
    for dtype in loop.dtypes:
        if not is_loop_dtype(<cnp.dtype?>dtype):
            raise TypeError
    ufunc._get_strided_loop(loop.capsule)
    cdef CallInfo* info = <CallInfo*>PyCapsule_GetPointer(loop.capsule, "numpy_1.24_ufunc_call_info")
    if info.needs_gil:
        raise TypeError
    loop.given = GivenLoop(info.function, info.context, info.data, 0, False, False)
    return loop


cdef bint is_simple_ufunc(ufunc) except -1:
    """Return whether a ufunc's loops keep up with memory."""
    return ufunc in SIMPLE or ufunc is umath.clip


cdef bint ignores_strides(ufunc, UfuncLoop loop) except -1:
    """Return whether a loop gives the same bits for any strides, so that its operands may be buffered at will."""
    kinds = {dtype.kind for dtype in loop.dtypes}
    if "c" in kinds:
        return ufunc is umath.add or ufunc is umath.subtract
    return "f" not in kinds or ufunc in CORRECTLY_ROUNDED


# The order of reductions

cdef Grouping grouping_of(ufunc, cnp.dtype dtype) except *:
    if ufunc not in REORDERABLE:
        return UNKNOWN_ORDER
    if dtype.kind in b"biu":
        return ANY_ORDER
    if ufunc is umath.add:
        return PAIRWISE
    if dtype.type_num != cnp.NPY_FLOAT and dtype.type_num != cnp.NPY_DOUBLE:
        return UNKNOWN_ORDER
    return IN_SEQUENCE if ufunc is umath.multiply else EXTREME


cdef Py_ssize_t most_reduced_at_once(bint casts) except -1:
    """Return how many elements of a lane NumPy gives to one call of a reduction's loop, at most."""
    return np.getbufsize() if casts or CUTS_EVERY_LANE else PY_SSIZE_T_MAX


cdef Py_ssize_t pairwise_cut(Py_ssize_t count) noexcept:
    """Return how many of `count` real floats go into the first half of NumPy's pairwise sum, or 0 if it is not cut."""
    return count // 2 // LEAST_PAIRWISE * LEAST_PAIRWISE if count > MOST_UNCUT else 0


# The functions of a dtype that work on one lane, as inner loops

cdef GivenLoop sorting_loop(cnp.dtype dtype, bint is_stable, bint gives_indices) noexcept:
    """Return the loop of `sort`, whose one argument is a lane, or that of `argsort`, which adds a lane of indices."""
    cdef PyArray_ArrFuncs* functions = PyDataType_GetArrFuncs(dtype)
    cdef int kind = NPY_STABLESORT if is_stable else <int>cnp.NPY_QUICKSORT
    if gives_indices:
        return GivenLoop(argsort_lane, functions.argsort[kind], NULL, 0, True, False)
    return GivenLoop(sort_lane, functions.sort[kind], NULL, 0, True, False)


cdef GivenLoop finding_loop(cnp.dtype dtype, bint finds_greatest) noexcept:
    """Return the loop of `argmax` or `argmin`. Its arguments are a lane and one index."""
    cdef PyArray_ArrFuncs* functions = PyDataType_GetArrFuncs(dtype)
    cdef void* find = functions.argmax if finds_greatest else functions.argmin
    return GivenLoop(find_in_lane, find, NULL, 0, True, False)


cdef int sort_lane(
    void* function, const address* at, const Py_ssize_t* count, const Py_ssize_t* steps, void* unused
) noexcept nogil:
    return (<Sort>function)(<void*>at[0], count[0], NULL)


cdef int argsort_lane(
    void* function, const address* at, const Py_ssize_t* count, const Py_ssize_t* steps, void* unused
) noexcept nogil:
    cdef cnp.npy_intp* indices = <cnp.npy_intp*>at[1]
    cdef Py_ssize_t length = count[0]
    for index in range(length):
        indices[index] = index
    return (<ArgSort>function)(<void*>at[0], indices, length, NULL)


cdef int find_in_lane(
    void* function, const address* at, const Py_ssize_t* count, const Py_ssize_t* steps, void* unused
) noexcept nogil:
    return (<Find>function)(<void*>at[0], count[0], <cnp.npy_intp*>at[1], NULL)
