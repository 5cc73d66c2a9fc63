"""What an attempt is, and the `Function` type that puts one in front of a NumPy function.

An attempt takes NumPy's arguments and does the work on our primitives. For a call that it does not cover, it returns
`NotImplemented` or raises, before it writes to an argument. NumPy then gets the call, so every error that a user sees
is NumPy's own. Only an exception from the program's own code, such as a signal handler, passes through.

An attempt declines any call that would warn, unless it is sure to warn exactly as often as NumPy.
"""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF

from stridekit._kernels cimport end_gil_hold, start_gil_hold
from stridekit._vectorcall cimport FunctionWrapper, PyObject_Vectorcall, PyVectorcall_NARGS
from stridekit._view cimport PyArray_NewFromDescr, View, host_view
from stridekit.backends.table cimport host_backend
from stridekit.numpy._operands cimport is_ordinary
from stridekit.ops._support.results cimport destination

import contextvars
import functools
import pkgutil

import numpy as np

from stridekit._errors import is_foreign
from stridekit.ops._support.records import clear_gaps

cnp.import_array()

cdef extern from *:
    """
    static void hand_over_data(PyArrayObject_fields* owner, PyArrayObject_fields* heir) {
        heir->mem_handler = owner->mem_handler;
        heir->flags |= NPY_ARRAY_OWNDATA;
        owner->mem_handler = NULL;
        owner->flags &= ~NPY_ARRAY_OWNDATA;
    }
    """
    void hand_over_data(void* owner, void* heir)
    Py_ssize_t Py_REFCNT(PyObject* value)

cdef enum:  # An attempt repays its fixed cost from this many elements on.
    LEAST_FOR_QUICK_START = 1 << 10
    LEAST_FOR_SLOW_START = 1 << 14

# An attempt declines a call by raising one of these errors.
cdef tuple DECLINED = (TypeError, ValueError, IndexError, OverflowError, NotImplementedError, FloatingPointError)

FUNCTIONS = {}


@cython.final
cdef class Function(FunctionWrapper):
    """One of NumPy's functions, with its name, signature and docstring, that tries our kernels first."""

    cdef readonly object attempt
    cdef readonly object original  # NumPy's own function gets each call that the attempt does not cover.
    cdef public Py_ssize_t least_size  # An array of fewer elements is not worth the fixed cost of an attempt.
    cdef Py_ssize_t sized_place  # The positional argument at this place is the one that must have `least_size`.

    def __init__(self, attempt):
        self.attempt = attempt
        self.original = getattr(np, attempt.__name__)
        self.wrap(self.original, <void*>call)

    def __reduce__(self):
        return pkgutil.resolve_name, (f"stridekit.numpy:{self.__name__}",)

    def __repr__(self):
        return f"<function stridekit.numpy.{self.__name__}>"


cdef object call(Function self, PyObject** values, size_t flags, PyObject* names):
    """Return the attempt's result if it covers the call, and NumPy's result otherwise."""
    sized_argument = <object>values[self.sized_place] if PyVectorcall_NARGS(flags) > self.sized_place else None
    if type(sized_argument) is not cnp.ndarray or cnp.PyArray_SIZE(sized_argument) >= self.least_size:
        result = try_attempt(self.attempt, sized_argument, values, flags, names)
        if result is not NotImplemented:
            return result
    result = PyObject_Vectorcall(self.original, values, flags, names)
    if cnp.PyArray_Check(result) and cnp.PyArray_TYPE(result) == cnp.NPY_VOID:
        clear_numpys_gaps(result)
    return result


cdef object try_attempt(attempt, data, PyObject** values, size_t flags, PyObject* names):
    """Return an attempt's result, or `NotImplemented`. `data` is the argument that holds the array or arrays."""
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
    """Return whether `data` is, or starts with, an array of byte strings. NumPy keeps the GIL to copy those."""
    if (type(data) is list or type(data) is tuple) and len(data):
        data = data[0]
    return type(data) is cnp.ndarray and cnp.PyArray_TYPE(data) == cnp.NPY_STRING


cdef object strict_context():
    """Return a copy of the current context, in which NumPy raises at any floating-point fault.

    `np.errstate` would not do, because it could stay in force if Ctrl-C interrupted it.
    """
    context = contextvars.copy_context()
    context.run(np.seterr, all="raise")
    return context


def unless_it_faults(attempt):
    """Make an attempt decline at any floating-point fault, for a function in which NumPy warns of only some."""
    @functools.wraps(attempt)
    def strictly(*arguments):
        if not arguments or not is_ordinary(arguments[0]):  # This spares a call on a list the cost of a context.
            return NotImplemented
        return strict_context().run(attempt, *arguments)

    return strictly


cdef int clear_numpys_gaps(result) except -1:
    """Zero the gaps between the fields of NumPy's `result`, if it is new: only the caller can reach its memory."""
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
    """Make an attempt into the `Function` of its name, and list that in `FUNCTIONS`."""
    return FUNCTIONS.setdefault(attempt.__name__, Function(attempt))


def unless_tiny(Function function):
    """Leave tiny arrays to NumPy, for a function that NumPy starts in less time than we do."""
    function.least_size = LEAST_FOR_QUICK_START
    return function


def unless_small(Py_ssize_t sized_place):
    """Return a decorator that leaves small arrays to NumPy, for an attempt that takes microseconds to start."""
    def decorate(Function function):
        function.least_size = LEAST_FOR_SLOW_START
        function.sized_place = sized_place
        return function

    return decorate


cdef View new_like(View like, dtype, tuple order):
    """Return a view of a new array that has the shape of `like`."""
    return destination(like, dtype, None, like, order)


cdef object with_class_of(a, result):
    """Return the new array `result` with the class of `a`, or pass `NotImplemented` on.

    NumPy's copy of a memory map is a `memmap` too, which owns its memory and has no file behind it.
    """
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
