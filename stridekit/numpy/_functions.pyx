"""NumPy's functions as attempts on our primitives, with NumPy behind each.

An attempt takes NumPy's arguments. For a call that it does not cover it returns `NotImplemented` or raises, before it
writes to an argument. NumPy then gets the call, so every error that a user sees is NumPy's own. Only an exception
of the program's, such as a signal handler's, passes through.

An attempt gives no warning that NumPy might give another number of times. Where one is due, it raises instead.
"""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject, PyTypeObject
from cpython.ref cimport Py_INCREF

from stridekit._faults cimport end_watch, report, start_watch
from stridekit._kernels cimport end_gil_hold, start_gil_hold
from stridekit._engine.recipes cimport format_of
from stridekit._engine.plan.formats cimport F16, F64, FLOATING, INTEGER, Format
from stridekit._engine.plan.steps cimport OVERFLOW, fits_float32
from stridekit._primitives cimport Conversion, joined_extent, lookup, shared_dtype
from stridekit._vectorcall cimport PyObject_Vectorcall, PyVectorcall_Call, PyVectorcall_NARGS, enable_vectorcall
from stridekit._view cimport PyArray_NewFromDescr, View, borrow, host_view
from stridekit.backends.table cimport host_backend, view_of
from stridekit.numpy._operands cimport (
    are_plain, broadcast, dim_of, has_metadata, integer, integer_view, integers, is_ordinary, is_plain, is_writable,
    with_last_dim, with_rank,
)
from stridekit.numpy._orders cimport agreed_order, fortran_order, in_order, is_only_fortran, lies_in, named_order
from stridekit.ops.casts cimport kept_order
from stridekit.ops.gathers cimport taken
from stridekit.ops.joins cimport viewed, write_join
from stridekit.ops._support.overlap cimport overlaps
from stridekit.ops.patterns cimport padded, repeated, rolled, rolled_flat, tiled
from stridekit.ops._support.results cimport backend_for, checked_out, deliver, destination, driver_for
from stridekit.ops._support.runs cimport flattened
from stridekit.ops.scatters cimport updated
from stridekit.ops._support.values cimport is_best_in_portions, without_repeats

import contextvars
import functools
import pkgutil

import numpy as np

from stridekit._errors import is_foreign, raise_if_foreign
from stridekit.backends.driver import CAST
from stridekit.backends.cpu.primitives import copy_pairs
from stridekit.ops._support.indices import wrapped
from stridekit.ops._support.broadcasts import common_shape
from stridekit.ops.indexing import index as indexed
from stridekit.ops.patterns import MODES
from stridekit.ops._support.records import clear_gaps
from stridekit.ops.selects import where as chosen

cnp.import_array()

cdef extern from *:
    """
    static void hand_over_data(PyArrayObject_fields* owner, PyArrayObject_fields* heir) {
        heir->mem_handler = owner->mem_handler, heir->flags |= NPY_ARRAY_OWNDATA;
        owner->mem_handler = NULL, owner->flags &= ~NPY_ARRAY_OWNDATA;
    }
    """
    void hand_over_data(void* owner, void* heir)
    Py_ssize_t Py_REFCNT(PyObject* value)
    bint __builtin_add_overflow(Py_ssize_t a, Py_ssize_t b, Py_ssize_t* total)

cdef enum:
    MANY_ARRAYS = 16
    SMALL_ARRAY = 4096  # Elements.
    MOST_UNDER_GIL = 500  # NumPy keeps the GIL while it copies an array of no more elements.

cdef object dtype_type = np.dtype

cdef tuple DECLINED = (TypeError, ValueError, IndexError, OverflowError, NotImplementedError, FloatingPointError)

FUNCTIONS = {}


@cython.final
cdef class Function:
    """One of NumPy's functions, with its name, signature and docstring, that tries our kernels first."""

    cdef void* vectorcall
    cdef dict __dict__
    cdef object __weakref__
    cdef readonly object attempt, original
    cdef public Py_ssize_t least_size  # For an attempt to be worth its fixed cost.
    cdef Py_ssize_t measured  # The place of the argument that must have that size.

    def __init__(self, attempt):
        self.attempt, self.original = attempt, getattr(np, attempt.__name__)
        functools.update_wrapper(self, self.original)
        self.vectorcall = <void*>call
        enable_vectorcall(<PyTypeObject*>Function, <char*>&self.vectorcall - <char*><void*>self)

    def __call__(self, *arguments, **keywords):
        return PyVectorcall_Call(self, arguments, keywords)

    def __get__(self, instance, owner):  # Makes `inspect` and `help` take it for a function.
        return self

    def __reduce__(self):
        return pkgutil.resolve_name, (f"stridekit.numpy:{self.__name__}",)

    def __repr__(self):
        return f"<function stridekit.numpy.{self.__name__}>"


cdef object call(Function self, PyObject** values, size_t flags, PyObject* names):
    measured = <object>values[self.measured] if PyVectorcall_NARGS(flags) > self.measured else None
    if type(measured) is not cnp.ndarray or cnp.PyArray_SIZE(measured) >= self.least_size:
        result = tried(self.attempt, measured, values, flags, names)
        if result is not NotImplemented:
            return result
    result = PyObject_Vectorcall(self.original, values, flags, names)
    if cnp.PyArray_Check(result) and cnp.PyArray_TYPE(result) == cnp.NPY_VOID:
        clear_numpys_gaps(result)
    return result


cdef object tried(attempt, data, PyObject** values, size_t flags, PyObject* names):
    """An attempt's result, or `NotImplemented`. `data` is the argument that holds the array or arrays to work on."""
    cdef bint held = start_gil_hold(holds_byte_strings(data))
    try:
        return PyObject_Vectorcall(attempt, values, flags, names)
    except DECLINED as error:
        if is_foreign(error, host_backend().primitives.values()):
            raise
        return NotImplemented
    finally:
        end_gil_hold(held)


cdef inline bint holds_byte_strings(data) except -1:
    """NumPy keeps the GIL while it copies these."""
    if (type(data) is list or type(data) is tuple) and len(data):
        data = data[0]
    return type(data) is cnp.ndarray and cnp.PyArray_TYPE(data) == cnp.NPY_STRING


cdef object strict_context():
    """A copy of the context in which NumPy raises at any fault. An interrupted `np.errstate` could stay in force."""
    context = contextvars.copy_context()
    context.run(np.seterr, all="raise")
    return context


def unless_it_faults(attempt):
    """For a function in which NumPy warns of some faults, such as a number's overflow, and not of others."""
    @functools.wraps(attempt)
    def strictly(*arguments):
        if not arguments or not is_ordinary(arguments[0]):  # This spares a call on a list the cost of a context.
            return NotImplemented
        return strict_context().run(attempt, *arguments)

    return strictly


cdef int clear_numpys_gaps(result) except -1:
    """Clear the gaps of an array that NumPy has returned, if it is new: the caller alone can reach its memory."""
    cdef PyObject* array = <PyObject*>result
    while array != NULL and Py_REFCNT(array) == 1 and cnp.PyArray_Check(<object>array):
        if not cnp.PyArray_EquivArrTypes(<cnp.ndarray>array, <cnp.ndarray>result):
            break
        if cnp.PyArray_CHKFLAGS(<cnp.ndarray>array, cnp.NPY_ARRAY_OWNDATA | cnp.NPY_ARRAY_WRITEABLE):
            clear_gaps(host_view(<object>array, None))
            break
        array = cnp.PyArray_BASE(<cnp.ndarray>array)
    return 0


def before_numpy(attempt):
    return FUNCTIONS.setdefault(attempt.__name__, Function(attempt))


def unless_tiny(Function function):
    """For a function that NumPy starts in less time than we do."""
    function.least_size = 1024
    return function


cdef unless_small(Function function, Py_ssize_t measured):
    """For one that takes us some microseconds to start."""
    function.least_size, function.measured = 1 << 14, measured


cdef object as_dtype(dtype):
    """Only the forms that NumPy reads without a warning. It deprecates the code "a", also within a record."""
    if type(dtype) is str:
        if dtype.lstrip("<>=|").startswith("a") or "," in dtype or "(" in dtype:
            raise TypeError
    elif not isinstance(dtype, (dtype_type, type)):
        raise TypeError
    return dtype_type(dtype)


cdef inline View new_like(View like, dtype, tuple order):
    return destination(like, dtype, None, like, order)


cdef object same_kind_as(a, result):
    """A new array, with the class of `a`. NumPy's copy of a memory map is one too, with no file behind it."""
    if result is NotImplemented or type(result) is type(a):
        return result
    cdef cnp.ndarray owner = <cnp.ndarray?>result
    if not cnp.PyArray_CHKFLAGS(owner, cnp.NPY_ARRAY_OWNDATA):
        return result.view(type(a))
    Py_INCREF(owner.descr)
    heir = PyArray_NewFromDescr(
        type(a), owner.descr, owner.ndim, <Py_ssize_t*>owner.shape, <Py_ssize_t*>owner.strides, owner.data,
        cnp.NPY_ARRAY_WRITEABLE, NULL,
    )
    hand_over_data(<void*>owner, <void*>heir)
    return heir


# The casts for which the kernels give NumPy's values, and how NumPy's warnings about them are kept.

cdef enum:  # What a cast does. Several are joined by `|`.
    SAME = 0
    CONVERTS = 1
    MAY_UNDERFLOW = 2  # Our kernels do not tell of that.
    MAY_SATURATE = 4  # They do tell of this, where NumPy has other values.
    MAY_SIGNAL = 8  # NumPy warns of a signalling NaN, and our kernels do not tell of one.
    UNCOVERED = 16

ctypedef int Cast

cdef Py_ssize_t FEW_TO_WATCH = 4096  # NumPy casts fewer elements in the time that it takes to ask for its error state.


cdef Cast cast_between(cnp.dtype source, cnp.dtype target) except *:
    if source is target or source == target:
        return SAME
    cdef Format given = format_of(source), wanted = format_of(target)
    if not given.width or not wanted.width:
        return UNCOVERED
    if is_extension(source) or is_extension(target):
        if not is_like_ml_dtypes(&given, &wanted) or not np.can_cast(source, target, "unsafe"):
            return UNCOVERED
    if given.kind == FLOATING and given.width > 1 and hides_signals(source, target):
        # The search for such NaNs pays only where NumPy's cast is much slower than a sum.
        return MAY_SIGNAL if source.type_num == cnp.NPY_FLOAT and is_extension(target) else UNCOVERED
    if wanted.kind != FLOATING:
        return MAY_SATURATE if given.kind == FLOATING and wanted.kind == INTEGER else CONVERTS
    if wanted.width == 1:
        return MAY_SATURATE
    narrows = given.storage != wanted.storage and (given.storage == F64 or wanted.storage == F16)
    return MAY_UNDERFLOW if given.kind == FLOATING and narrows else CONVERTS


cdef inline bint is_extension(cnp.dtype dtype) noexcept:
    return cnp.PyTypeNum_ISUSERDEF(dtype.type_num)


cdef bint hides_signals(cnp.dtype source, cnp.dtype target) except -1:
    """Whether NumPy warns of a signalling NaN where the kernels do not: to bool, to bfloat16, or from it to float64."""
    if target.type_num == cnp.NPY_BOOL:
        return True
    if is_extension(target):
        return target.itemsize == 2 and not is_extension(source)
    return is_extension(source) and target.type_num == cnp.NPY_DOUBLE


cdef bint may_signal(View source) except -1:
    """Whether it may hold a signalling NaN that NumPy would report. A sum faults if it meets one."""
    if source.dtype != np.float32 or np.geterr()["invalid"] == "ignore":
        return False
    try:
        strict_context().run(np.add.reduce, source.distinct().numpy(), None)
    except FloatingPointError as error:
        raise_if_foreign(error)
        return True
    return False


cdef inline bint is_like_ml_dtypes(const Format* source, const Format* target) noexcept:
    """It rounds twice from anything wider than float32, and has rules of its own for unsigned floats."""
    if source.is_swapped or target.is_swapped or target.kind == FLOATING and not target.is_signed:
        return False
    return fits_float32(source) or source.kind != FLOATING and target.kind != FLOATING


cdef Cast allowed_cast(source, target, casting) except *:
    cdef Cast cast = cast_between(source, target)
    return cast if cast == SAME and casting == "same_kind" or np.can_cast(source, target, casting) else UNCOVERED


cdef bint covers(Cast cast, View like) except -1:
    if cast & UNCOVERED or cast & MAY_SATURATE and backend_for(like).primitives["copy"] is not copy_pairs:
        return False
    return not cast & MAY_UNDERFLOW or like.count() >= FEW_TO_WATCH and np.geterr()["under"] == "ignore"


cdef Conversion conversion_for(Cast cast):
    return None if cast == SAME else CAST


cdef cast_into(View target, View source, Cast cast, result):
    """`result`, or `NotImplemented` if NumPy must do the cast again."""
    if cast & MAY_SIGNAL and may_signal(source):
        return NotImplemented
    cdef int outer = start_watch()
    cdef bint held = start_gil_hold(target.count() <= MOST_UNDER_GIL)
    try:
        driver_for(target).move(target, source, conversion_for(cast))
    finally:
        end_gil_hold(held)
    cdef int faults = end_watch(outer)
    if faults & ~OVERFLOW:
        return NotImplemented
    if faults and not is_extension(target.dtype):  # `ml_dtypes` does not warn.
        report(faults)
    return result


cdef promoted(list dtypes):
    """NumPy's dtype for a mix of these. Even one alone may change: to native byte order, or a record with no gaps."""
    return dtypes[0] if len(dtypes) == 1 and dtypes[0].isbuiltin else np.result_type(*dtypes)


# Functions that keep the shape.

@unless_tiny
@before_numpy
def array(object, dtype=None, *, copy=True, order="K", subok=False):
    return as_array(object, dtype, order, copy, subok) if type(subok) is bool else NotImplemented


@unless_tiny
@before_numpy
def asarray(a, dtype=None, order=None, *, copy=None):
    return as_array(a, dtype, order, copy, False)


@unless_tiny
@before_numpy
def asanyarray(a, dtype=None, order=None):
    return as_array(a, dtype, order, None, True)


@unless_tiny
@before_numpy
def ascontiguousarray(a, dtype=None):
    return as_array(a, dtype, "C", None, False)


@unless_tiny
@before_numpy
def asfortranarray(a, dtype=None):
    return as_array(a, dtype, "F", None, False)


@unless_tiny
@before_numpy
def copy(a, order="K", subok=False):
    if not is_ordinary(a) or type(subok) is not bool:
        return NotImplemented
    source = view_of(a)
    result = recast(source, None, named_order(source, order))
    return same_kind_as(a, result) if subok else result


@unless_tiny
@before_numpy
def astype(x, dtype, /, *, copy=True):
    if not is_ordinary(x) or dtype is None or copy is not True and (copy is not False or x.dtype == dtype):
        return NotImplemented
    source = view_of(x)
    return same_kind_as(x, recast(source, dtype, kept_order(source)))


@unless_tiny
@before_numpy
def copyto(dst, src, casting="same_kind", where=True):
    if where is not True or not is_plain(src) or not is_writable(dst):
        return NotImplemented
    target = view_of(dst)
    source = broadcast(view_of(src), target)
    cast = allowed_cast(source.dtype, target.dtype, casting)
    if not covers(cast, target) or overlaps(target, source):
        return NotImplemented
    return cast_into(target, source, cast, None)


@before_numpy
def tril(m, k=0):
    return triangle(m, k, False)


@before_numpy
def triu(m, k=0):
    return triangle(m, k, True)


cdef as_array(a, dtype, order, copy, bint keeps_class):
    order = "K" if order is None else order
    if not is_ordinary(a):
        may_stack = are_plain(a) and order in ("K", "C") and (copy is None or copy is True)
        return stacked(a, dtype) if may_stack else NotImplemented
    if copy is None and (dtype is None or a.dtype == dtype) and lies_in(a, order):
        return a if dtype is None and type(a) is cnp.ndarray else NotImplemented
    if copy is not None and copy is not True or order == "A":
        return NotImplemented
    source = view_of(a)
    result = recast(source, dtype, named_order(source, order))
    return same_kind_as(a, result) if keeps_class else result


cdef stacked(arrays, dtype):
    cdef list items = list(arrays)
    shared = shared_dtype(items)
    if shared is None or not shared.isbuiltin or not is_ordinary(items[0]) or joined_extent(items, -1) < 0:
        return NotImplemented
    dtype = shared if dtype is None else as_dtype(dtype)
    cdef View like = with_rank(view_of(items[0]), cnp.PyArray_NDIM(items[0]) + 1).repeated(0, len(items))
    cast = cast_between(shared, dtype)
    if not covers(cast, like) or cast == SAME and dtype is not shared:
        return NotImplemented
    target = new_like(like, dtype, None)
    # One long dim for all, so that no item needs a view of its own.
    whole = target.reshaped((like.extents[0] * like.extents[1], *like.shape[2:]))
    return target.array if is_joined(whole, 0, items, cast) else NotImplemented


cdef object copied(a, tuple order):
    return same_kind_as(a, recast(view_of(a), None, order))


cdef object recast(View source, dtype, tuple order, casting="unsafe"):
    dtype = source.dtype if dtype is None else as_dtype(dtype)
    cast = cast_between(source.dtype, dtype) if casting == "unsafe" else allowed_cast(source.dtype, dtype, casting)
    if not covers(cast, source) or has_metadata(dtype):
        return NotImplemented
    if cast == SAME and (<cnp.dtype>dtype).type_num != (<cnp.dtype>source.dtype).type_num:
        return NotImplemented  # Such as `long` and `long long`: some of NumPy's functions keep the old one.
    target = new_like(source, dtype, order)
    if cast_into(target, source, cast, None) is NotImplemented:
        return NotImplemented
    return deliver(target, None)


cdef triangle(m, k, bint upper):
    if not is_ordinary(m) or cnp.PyArray_NDIM(m) < 2 or not -2**31 < integer(k) < 2**31:
        return NotImplemented
    source = view_of(m)
    if promoted([source.dtype]) != source.dtype:
        return NotImplemented
    cdef Py_ssize_t rows = source.extents[source.ndim - 2], columns = source.extents[source.ndim - 1]
    # NumPy lays out the result after `m` and a C-contiguous mask.
    mask = source.restrided((rows, columns), (columns, 1)).spread(source, source.ndim - 2)
    target = new_like(source, source.dtype, agreed_order([mask, source], True))
    driver_for(source).primitive("triangle")(target, source, min(max(integer(k), -rows), columns), upper)
    return deliver(target, None)


# Functions that give a view where they can.

RESHAPE_TAKES_COPY = np.lib.NumpyVersion(np.__version__) >= "2.1.0"


@unless_tiny
@before_numpy
def reshape(a, shape, /, order="C"):
    return reshaped(a, shape, order, False)


@unless_tiny
@before_numpy
def ravel(a, order="C"):
    if not is_ordinary(a):
        return NotImplemented
    source = view_of(a)
    return NotImplemented if in_order(source, named_order(source, order)).is_contiguous() else flat_copy(a, order)


cdef object reshaped(a, shape, order, bint copies):
    """As in NumPy, the result is a view of a copy in the old shape."""
    if not is_ordinary(a) or order == "K":
        return NotImplemented
    cdef list extents = integers(shape)
    cdef View source = view_of(a)
    cdef tuple dims = named_order(source, order)
    known = 1
    for extent in extents:
        known *= extent
    if extents.count(-1) == 1 and known < 0:
        extents[extents.index(-1)] = source.count() // -known
        known *= -(source.count() // -known)
    if known != source.count() or min(extents) < 1 or len(extents) > cnp.NPY_MAXDIMS:
        return NotImplemented
    if not copies and in_order(source, dims).reshaped(tuple(extents if dims is None else extents[::-1])) is not None:
        return NotImplemented
    return copied(a, dims).reshape(extents, order="C" if dims is None else "F")


cdef object flat_copy(a, order):
    if not is_ordinary(a):
        return NotImplemented
    cdef View source = view_of(a)
    source = in_order(source, agreed_order([source], True) if order == "K" else named_order(source, order))
    target = new_like(source.restrided((source.count(),), None), source.dtype, None)
    driver_for(source).move(target.reshaped(source.shape), source, None)
    return same_kind_as(a, deliver(target, None))


# Functions that join arrays.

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
    items = [with_rank(view_of(array), 1) for array in tup]
    return joined(items, 1 if cnp.PyArray_NDIM(tup[0]) > 1 else 0, None, dtype, casting)


@before_numpy
def vstack(tup, *, dtype=None, casting="same_kind"):
    if not can_join(tup):
        return NotImplemented
    return joined([with_rank(view_of(array), 2) for array in tup], 0, None, dtype, casting)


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


cdef bint can_join(arrays) except -1:
    if not are_plain(arrays):
        return False
    return len(arrays) < MANY_ARRAYS or shared_dtype(list(arrays)) is not None or not are_many_and_small(list(arrays))


cdef bint are_many_and_small(list arrays) except -1:
    """A join of mixed dtypes, or in C order, takes a step for each input, and NumPy's steps are shorter."""
    return len(arrays) >= MANY_ARRAYS and total_size(arrays) < SMALL_ARRAY * len(arrays)


cdef joined(list items, axis, out, dtype, casting):
    """`concatenate`, of plain arrays or their Views."""
    cdef View like = viewed(items[0]), target
    cdef Py_ssize_t dim = 0 if axis is None else dim_of(axis, like.ndim), extent
    cdef Cast cast = SAME
    if axis is None:
        like = like.restrided((total_size(items),), None)
    elif (extent := joined_extent(items, dim)) >= 0:
        like = like.repeated(dim, extent)
    else:
        return NotImplemented
    if like.count() == 0 or out is not None and (dtype is not None or not can_join_into(out, items)):
        return NotImplemented

    dtypes = dtypes_of(items)
    dtype = out.dtype if out is not None else promoted(dtypes) if dtype is None else as_dtype(dtype)
    for kind in dtypes:
        cast |= allowed_cast(kind, dtype, casting)
    if not covers(cast, like):
        return NotImplemented

    if out is None:
        target = new_like(like, dtype, None if axis is None else agreed_order(items, False))
    else:
        target = checked_out(out, like, dtype)
    return deliver(target, out) if is_joined(target, -1 if axis is None else dim, items, cast) else NotImplemented


cdef bint is_joined(View target, Py_ssize_t dim, list items, Cast cast) except -1:
    """False after a fault, since NumPy reports for each input in turn."""
    if cast & MAY_SIGNAL and (are_copied_under_gil(items) or any([may_signal(viewed(item)) for item in items])):
        return False  # NumPy casts small inputs sooner than we could search them.
    cdef int outer = start_watch()
    cdef bint held = start_gil_hold(are_copied_under_gil(items))
    try:
        write_join(target, dim, items, conversion_for(cast))
    finally:
        end_gil_hold(held)
    return not end_watch(outer)


cdef bint are_copied_under_gil(list items) except -1:
    """Whether NumPy keeps the GIL for all of a join, since each input is small."""
    for item in items:
        if ((<View>item).count() if type(item) is View else cnp.PyArray_SIZE(item)) > MOST_UNDER_GIL:
            return False
    return True


cdef bint can_join_into(out, list items) except -1:
    """NumPy copies the inputs in turn, so one that `out` overlaps is read as those before have left it."""
    if not is_writable(out):
        return False
    target = view_of(out)
    for item in items:
        if overlaps(target, viewed(item)):
            return False
    return True


cdef Py_ssize_t total_size(list items) except -1:
    cdef Py_ssize_t total = 0
    for item in items:
        if __builtin_add_overflow(total, cnp.PyArray_SIZE(item), &total):
            raise ValueError
    return total


cdef list dtypes_of(list items):
    """Each of the first few dtype objects once, which is nearly always one alone."""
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


# Functions that pick by indices.

# Before 2.3 NumPy wants an axis. `...` is none, so the call is then passed on.
cdef object LAST_AXIS = -1 if np.lib.NumpyVersion(np.__version__) >= "2.3.0" else ...


@before_numpy
def take(a, indices, axis=None, out=None, mode="raise"):
    if not is_ordinary(a) or mode not in ("raise", "wrap", "clip") or out is not None and not is_writable(out):
        return NotImplemented
    cdef View data = view_of(a), index = integer_view(indices)
    cdef Py_ssize_t dim = 0 if axis is None else dim_of(axis, data.ndim)
    if index.ndim == 0 and (axis is None or data.ndim == 1):
        return NotImplemented  # The result is a scalar.
    if axis is None:
        data = flattened(data)
    try:
        result = taken(data, dim, index, "clip" if mode == "clip" else "wrap", "indices", data.dtype, out)
    except IndexError as error:
        if mode != "wrap" or is_foreign(error, host_backend().primitives.values()):
            raise
        index = view_of(wrapped(index.array, data.extents[dim]))  # A lookup wraps only once, from below.
        result = taken(data, dim, index, "raise", "indices", data.dtype, out)
    return same_kind_as(a, result) if out is None else result


@before_numpy
def take_along_axis(arr, indices, axis=LAST_AXIS):
    if not is_ordinary(arr) or not is_ordinary(indices) or not cnp.PyArray_ISINTEGER(indices):
        return NotImplemented
    cdef View data = view_of(arr), index = view_of(indices), like = index
    if index.ndim != (1 if axis is None else data.ndim):
        return NotImplemented
    if axis is None:
        if type(arr) is not cnp.ndarray:  # The class of the result then depends on NumPy's version.
            return NotImplemented
        data, axis = flattened(data), 0
    cdef Py_ssize_t dim = dim_of(axis, data.ndim)
    for other in range(data.ndim):
        if other != dim and index.extents[other] == 1:
            like = like.repeated(other, data.extents[other])
    source = broadcast(data.repeated(dim, 1), like)
    target = new_like(like, data.dtype, agreed_order([index], True))  # NumPy lays it out after the indices.
    driver_for(data).gather(target, source, (lookup(like, data.extents[dim], data.steps[dim], "wrap", "indices"),))
    return deliver(target, None)


@before_numpy
def put_along_axis(arr, indices, values, axis):
    if not is_writable(arr) or not is_ordinary(indices) or not cnp.PyArray_ISINTEGER(indices):
        return NotImplemented
    cdef View target = view_of(arr), index = view_of(indices)
    cdef Py_ssize_t dim = dim_of(axis, target.ndim)
    if index.ndim != target.ndim or overlaps(target, index):
        return NotImplemented
    if index.steps[dim] <= 0 and index.extents[dim] > 1:
        return NotImplemented  # Where an index repeats, NumPy may keep the value that comes last in memory.
    like = target.repeated(dim, index.extents[dim])
    source = broadcast(view_of(written(values, target)), like)
    cdef int outer = start_watch()
    updated(target, dim, broadcast(index, like), 0, source, arr)
    return NotImplemented if end_watch(outer) else None  # After a fault, NumPy writes again and reports it.


cdef object written(value, View target):
    """Return an array or a number as an array to write to `target`. Raise `TypeError` if NumPy must see to it.

    A small array is cast here. The write casts a large one in portions, so the caller must watch for faults.
    """
    if is_number(value):
        value = strict_context().run(np.array, value, None if isinstance(value, np.generic) else target.dtype)
    if not is_plain(value) or overlaps(target, view_of(value)):
        raise TypeError
    if value.dtype == target.dtype:
        return value
    cdef View source = view_of(value)
    cast = cast_between(source.dtype, target.dtype)
    if not covers(cast, source):
        raise TypeError
    if is_best_in_portions(source, target.dtype):
        if cast & MAY_SIGNAL and may_signal(source):
            raise TypeError
        return value
    source = without_repeats(source, source.ndim)
    cdef View result = new_like(source, target.dtype, None)
    if not is_joined(result.inserted(0, 1), 0, [source.inserted(0, 1)], cast):
        raise TypeError
    return broadcast(result, view_of(value)).numpy()


cdef inline bint is_number(value) except -1:
    return type(value) in (bool, int, float) or isinstance(value, (np.number, np.bool_))


# Functions that pick by a mask.

@before_numpy
def compress(condition, a, axis=None, out=None):
    if not is_ordinary(a) or not is_ordinary(condition) or not cnp.PyArray_ISBOOL(condition) or out is not None:
        return NotImplemented
    cdef View data = view_of(a)
    if cnp.PyArray_NDIM(condition) != 1:
        return NotImplemented
    if axis is None:
        result = indexed(a, condition.reshape(data.shape))
    else:
        result = indexed(a, (slice(None),) * dim_of(axis, data.ndim) + (condition,))
    return same_kind_as(a, result) if cnp.PyArray_SIZE(result) else NotImplemented


@before_numpy
@unless_it_faults
def where(condition, x, y, /):
    if not is_ordinary(condition) or not cnp.PyArray_ISBOOL(condition):
        return NotImplemented
    # NumPy's own call on one element of each finds the dtype, and what becomes of a number.
    ends = np.where([True, False], specimen(x), specimen(y))
    x, y = x if is_ordinary(x) else ends[:1].reshape(()), y if is_ordinary(y) else ends[1:].reshape(())
    if not is_plain(ends) or (cast_between(x.dtype, ends.dtype) | cast_between(y.dtype, ends.dtype)) & ~CONVERTS:
        return NotImplemented
    cdef list views = [view_of(condition), view_of(x), view_of(y)]
    like = (<View>views[0]).restrided(common_shape(views), None)
    target = new_like(like, ends.dtype, agreed_order([broadcast(view, like) for view in views], True))
    deliver(target, None)  # This clears a record's gaps, which an `out` keeps.
    return chosen(condition, x, y, out=target.array)


cdef specimen(value):
    if is_ordinary(value):
        return np.zeros(1, value.dtype)
    if not is_number(value) and not (is_plain(value) and cnp.PyArray_NDIM(value) == 0):
        raise TypeError
    return value


unless_small(put_along_axis, 1)
unless_small(compress, 1)
unless_small(where, 0)


# Functions that lay out parts of one array, some of them many times.

@before_numpy
def tile(A, reps):
    if not is_ordinary(A):
        return NotImplemented
    counts = integers(reps)
    if counts.count(1) == len(counts):
        return copy(A, subok=True) if len(counts) <= cnp.PyArray_NDIM(A) else NotImplemented
    if min(counts) < 1:
        return NotImplemented
    cdef bint held = start_gil_hold(True)  # NumPy tiles with `repeat`.
    try:
        return same_kind_as(A, tiled(view_of(A), tuple(counts), None))
    finally:
        end_gil_hold(held)


@before_numpy
def repeat(a, repeats, axis=None):
    if not is_ordinary(a):
        return NotImplemented
    source = view_of(a)
    counts = repeats if type(repeats) is int else integer_view(repeats).array
    cdef bint held = start_gil_hold(True)  # NumPy never releases it here.
    try:
        result = repeated(source, counts, -1 if axis is None else dim_of(axis, source.ndim), None)
    finally:
        end_gil_hold(held)
    return same_kind_as(a, result) if cnp.PyArray_SIZE(result) else NotImplemented


@before_numpy
def roll(a, shift, axis=None):
    if not is_ordinary(a):
        return NotImplemented
    source, shifts, axes = view_of(a), integers(shift), [0] if axis is None else integers(axis)
    if not shifts or not axes:
        return NotImplemented
    if axis is None:
        return same_kind_as(a, rolled_flat(source, sum(shifts), None))
    if len(shifts) == 1:
        shifts *= len(axes)
    elif len(axes) == 1:
        axes *= len(shifts)
    if len(shifts) != len(axes):
        return NotImplemented
    return same_kind_as(a, rolled(source, shifts, axes, None, kept_order(source)))


@before_numpy
def pad(array, pad_width, mode="constant", **options):
    if not is_ordinary(array) or type(mode) is not str or mode not in MODES:
        return NotImplemented
    cdef View source = view_of(array), constant = None
    widths = np.asarray(pad_width)
    if widths.dtype.kind != "i" or widths.ndim > 2:
        return NotImplemented
    pairs = np.empty((source.ndim, 2), np.intp)
    pairs[...] = widths
    cdef list margins = pairs.tolist()
    for pair in margins:
        if pair[0] < 0 or pair[1] < 0:
            return NotImplemented
    value = options.pop("constant_values", 0) if mode == "constant" else None
    if mode in ("reflect", "symmetric") and options.pop("reflect_type", "even") != "even" or options:
        return NotImplemented
    if mode == "constant":
        constant = constant_of(value, source.dtype)
    return padded(source, margins, mode, constant, None, fortran_order(source.ndim) if is_only_fortran(array) else None)


cdef View constant_of(value, dtype):
    """The one value for all margins. NumPy converts it once for each side, and so warns as many times."""
    values = np.asarray(value)
    if value is None or values.size != 1 or values.ndim > 2:
        raise TypeError
    if values.dtype.kind not in "biuf" and not np.can_cast(values.dtype, dtype, "same_kind"):
        raise TypeError  # A complex number or a text may warn whatever the error state is.
    cell = np.empty(1, dtype)
    strict_context().run(cell.__setitem__, slice(None), values.flat[0])
    return view_of(cell).selected(0, 0)


FUNCTIONS["concat"] = FUNCTIONS["concatenate"]
