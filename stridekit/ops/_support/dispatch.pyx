"""What every op does around its own work: borrow tensors, find an override, name itself in errors, report faults."""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject, PyTypeObject
from cpython.tuple cimport PyTuple_GET_ITEM, PyTuple_GET_SIZE

from stridekit._faults cimport end_watch, report, start_watch
from stridekit._tensors cimport is_compiling, uncompiled
from stridekit._vectorcall cimport PyObject_Vectorcall, PyVectorcall_Call, PyVectorcall_NARGS, enable_vectorcall
from stridekit.backends.backend cimport Backend
from stridekit.backends.registry import locate
from stridekit.backends.table cimport CPU, foreign_backend, host_backend
from stridekit.ops._support.loans cimport Loans, holds_tensors

import functools

import numpy as np

from stridekit._errors import is_foreign
from stridekit.backends.backend import OPS

cnp.import_array()

ERRORS = (
    ValueError, TypeError, IndexError, np.exceptions.AxisError, MemoryError, NotImplementedError, ImportError,
    OverflowError,
)


@cython.final
cdef class Op:
    cdef void* vectorcall
    cdef dict __dict__
    cdef object __weakref__
    cdef object function
    cdef str name
    cdef tuple parameters
    cdef readonly tuple data
    cdef readonly str each, like, place
    cdef bint is_factory
    cdef object unpack

    def __init__(self, function, tuple data, str each, str like, str place, unpack):
        self.unpack = unpack
        self.function, self.name = function, function.__name__
        self.parameters = function.__code__.co_varnames
        self.data, self.each, self.like, self.place = data, each, like, place
        self.is_factory = not (data or each or like)
        if unknown := {*data, each, like, place} - {None, *self.parameters}:
            raise TypeError(f"{self.name} has no parameter {unknown.pop()!r}")
        self.vectorcall = <void*>call
        functools.update_wrapper(self, function)
        self.__module__ = "stridekit"
        # Python calls through this field without building a tuple and a dict, which would double a tiny call's cost.
        enable_vectorcall(<PyTypeObject*>Op, <char*>&self.vectorcall - <char*><void*>self)
        OPS.add(self.name)

    def __call__(self, *arguments, **keywords):
        return PyVectorcall_Call(self, arguments, keywords)

    def __get__(self, instance, owner):  # Makes `inspect` and `help` take an op for a function.
        return self

    def __reduce__(self):
        return self.name

    def __repr__(self):
        return f"<function stridekit.{self.name}>"


def op(*data, each=None, like=None, place=None, unpack=None):
    """A decorator that makes a function an op that backends can override. Its arguments name the op's parameters.

    Parameters
    ----------
    data
        Those that hold data, which must all be on one backend. Any other array, such as indices, may be NumPy's.
    each
        One that is a sequence, of which each item is data.
    like
        One that holds an array whose values do not count.
    place
        The keyword that names the backend of the result. An op that has one may take its data across.
    unpack
        A function for an op whose first argument may be a tuple that stands for several. It gets the arguments of such
        a call, and returns those to use in their place, as a tuple and a dict, or `None`.
    """
    return functools.partial(Op, data=data, each=each, like=like, place=place, unpack=unpack)


def renamed(error, name):
    """One of our errors, with the name of the call in front, in place of that of an op that the call used."""
    kind = MemoryError if isinstance(error, MemoryError) else type(error)
    if kind is OverflowError:  # NumPy's, for a string or an object that does not fit an integer dtype.
        kind = ValueError
    if kind not in ERRORS or str(error).startswith(f"{name}("):
        return error
    inner, colon, rest = str(error).partition(": ")
    return kind(f"{name}: {rest if colon and inner in OPS else error}").with_traceback(error.__traceback__)


cdef object call(Op self, PyObject** values, size_t flags, PyObject* names):
    cdef int outer = start_watch()
    result = dispatch(self, values, flags, names)
    if faults := end_watch(outer):
        report(faults)
    return result


cdef inline object dispatch(Op self, PyObject** values, size_t flags, PyObject* names):
    cdef Py_ssize_t count = PyVectorcall_NARGS(flags)
    cdef Backend backend = None
    cdef Loans loans
    cdef bint is_direct = False, has_tensors = False
    cdef tuple keys = () if names == NULL else <tuple>names
    try:
        if self.unpack is not None and (not count or isinstance(<object>values[0], tuple)):
            if unpacked := PyObject_Vectorcall(self.unpack, values, flags, names):
                return self(*unpacked[0], **unpacked[1])
        backend = addressee(self, values, count, keys, &has_tensors)
        is_direct = backend.on_host and (not backend.overrides or self.name not in backend.overrides)
        if is_direct and not has_tensors:
            return PyObject_Vectorcall(self.function, values, flags, names)
        arguments = [<object>values[place] for place in range(count)]
        keywords = {key: <object>values[count + place] for place, key in enumerate(keys)}
        if has_tensors and is_compiling():
            return uncompiled(self)(*arguments, **keywords)
        loans = borrow(self, backend, arguments, keywords, is_direct) if has_tensors else None
        result = NotImplemented if is_direct else overridden(self, backend, arguments, dict(keywords))
        if result is NotImplemented:
            result = self.function(*arguments, **keywords)
        return result if loans is None else loans.returned(result)
    except ERRORS as error:
        # An override's errors are the op's too, and so is a lack of memory, whoever meets it.
        if is_direct and not isinstance(error, MemoryError) and is_foreign(error, backend.primitives.values()):
            raise
        raise renamed(error, self.name) from error.__cause__


cdef Loans borrow(Op self, Backend backend, list arguments, dict keywords, bint is_direct):
    """Put arrays in place of the tensors."""
    cdef Loans loans = Loans(not backend.on_host)
    for place in range(min(len(arguments), len(self.parameters))):
        name = self.parameters[place]
        takes_views = is_direct and backend is CPU and name == self.each
        arguments[place] = loans.lend(arguments[place], name, backend if takes_views else None)
    for name in keywords:
        keywords[name] = loans.lend(keywords[name], name, None)
    return loans


cdef object overridden(Op self, Backend backend, list arguments, dict keywords):
    """What an override makes of the call, or `NotImplemented`."""
    backends = [backend]
    if self.place is None:
        refuse_mixed_data(self, arguments, keywords)
    elif keywords.get(self.place) is None:
        if self.is_factory:
            keywords[self.place] = backend.place_name(locate(None)[1])
    elif not self.is_factory and (other := locate(keywords[self.place])[0]) is not backend:
        # Either end of a transfer may do it, but a new array is the business of its own backend alone.
        backends = [backend, other] if self.data else [other]
    for backend in backends:
        if self.name in backend.overrides:
            result = backend.overrides[self.name](*arguments, **keywords)
            if result is not NotImplemented:
                return result
    return NotImplemented


cdef refuse_mixed_data(Op self, list arguments, dict keywords):
    """Only indices and scales may be NumPy's beside another backend's data."""
    first_name, first = None, None
    for name, value in [*zip(self.parameters, arguments), *keywords.items()]:
        is_data = name in self.data or name == self.each
        for place, item in enumerate(value) if isinstance(value, (list, tuple)) else [(None, value)]:
            backend = foreign_backend(type(item))
            if backend is None and is_data and (isinstance(item, cnp.ndarray) or name == self.each):
                backend = host_backend()
            if backend is None or backend is first or (first is host_backend() and not is_data):
                continue
            label = name if place is None else f"{name}[{place}]"
            if first is not None:
                raise TypeError(
                    f"{label} is on {backend.name!r}, but {first_name} is on {first.name!r}; "
                    "move one with to_copy(backend=...)"
                )
            first_name, first = label, backend


cdef inline Backend addressee(Op self, PyObject** values, Py_ssize_t count, tuple keys, bint* has_tensors):
    """The backend of the first array that is not NumPy's; else the one that is named; else the default."""
    cdef Backend backend = None
    for place in range(count + len(keys)):
        if is_plain(values[place]) or has_plain_items(values[place]):
            continue
        if backend is None:
            backend = owner(<object>values[place])
        has_tensors[0] |= holds_tensors(<object>values[place], None if place < count else keys[place - count])
    if backend is not None:
        return backend
    for place in range(len(keys) if self.place is not None else 0):
        if keys[place] == self.place and <object>values[count + place] is not None:
            return locate(<object>values[count + place])[0]
    return locate(None)[0] if self.is_factory else host_backend()


cdef inline bint is_plain(PyObject* value) noexcept:
    cdef void* kind = value.ob_type
    return kind == <void*>cnp.ndarray or kind == <void*>int or kind == <void*>str or value == <PyObject*>None


cdef inline bint has_plain_items(PyObject* value) noexcept:
    """For a list, or a tuple such as a shape. There it counts no references, which a tiny call would feel."""
    if <void*>value.ob_type == <void*>list:
        for item in <list>value:
            if not is_plain(<PyObject*>item):
                return False
        return True
    if <void*>value.ob_type != <void*>tuple:
        return False
    for place in range(PyTuple_GET_SIZE(<object>value)):
        if not is_plain(PyTuple_GET_ITEM(<object>value, place)):
            return False
    return True


cdef Backend owner(value):
    cdef Backend backend
    if type(value) is not tuple and type(value) is not list:
        backend = foreign_backend(type(value))
        if backend is not None or not isinstance(value, (tuple, list)):
            return backend
    cdef object before = float
    for item in value:
        if type(item) is not before and not is_plain(<PyObject*>item):
            backend, before = foreign_backend(type(item)), type(item)
            if backend is not None:
                return backend
    return None
