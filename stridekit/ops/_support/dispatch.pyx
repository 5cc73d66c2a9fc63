"""What every op does around its own work: borrow tensors, find an override, name itself in errors, report faults."""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from cpython.tuple cimport PyTuple_GET_ITEM, PyTuple_GET_SIZE

from stridekit._faults cimport end_watch, report, start_watch
from stridekit._tensors cimport is_compiling, uncompiled
from stridekit._vectorcall cimport FunctionWrapper, PyObject_Vectorcall, PyVectorcall_NARGS
from stridekit.backends.backend cimport Backend
from stridekit.backends.registry import locate
from stridekit.backends.table cimport CPU, foreign_backend, host_backend
from stridekit.ops._support.loans cimport Loans, holds_tensors

import functools

import numpy as np

from stridekit._errors import is_foreign
from stridekit.backends.backend import OPS

cnp.import_array()

# An op puts its name in front of the message of these errors.
ERRORS = (
    ValueError, TypeError, IndexError, np.exceptions.AxisError, MemoryError, NotImplementedError, ImportError,
    OverflowError,
)


@cython.final
cdef class Op(FunctionWrapper):
    """A public op. The decorator `op` makes one, and explains `data`, `each`, `like`, `place` and `unpack`."""

    cdef object function  # This function does the op's own work.
    cdef str name
    cdef tuple parameters  # These are the names of the function's parameters in order, and then of its locals.
    cdef readonly tuple data
    cdef readonly str each, like, place
    cdef bint is_factory  # A factory, such as `empty`, takes no array that could choose its backend.
    cdef object unpack

    def __init__(self, function, tuple data, str each, str like, str place, unpack):
        self.function = function
        self.name = function.__name__
        self.parameters = function.__code__.co_varnames
        self.data = data
        self.each = each
        self.like = like
        self.place = place
        self.unpack = unpack
        self.is_factory = not (data or each or like)
        if unknown := {*data, each, like, place} - {None, *self.parameters}:
            raise TypeError(f"{self.name} has no parameter {unknown.pop()!r}")
        self.wrap(function, <void*>call)
        self.__module__ = "stridekit"
        OPS.add(self.name)

    def __reduce__(self):
        return self.name

    def __repr__(self):
        return f"<function stridekit.{self.name}>"


def op(*data, each=None, like=None, place=None, unpack=None):
    """Return a decorator that makes a function an op, which backends can override.

    Parameters
    ----------
    data
        The names of the parameters that hold data. All data must be on one backend, whereas any other array, such as
        indices, may be NumPy's.
    each
        The name of a parameter that holds a sequence, of which each item is data.
    like
        The name of a parameter that holds an array whose values the op does not read.
    place
        The keyword that names the backend of the result. Such an op may move its data to another backend.
    unpack
        A function for an op whose first argument may be a tuple that stands for several. It gets the arguments of such
        a call, and returns those to use in their place, as a tuple and a dict, or `None`.
    """
    return functools.partial(Op, data=data, each=each, like=like, place=place, unpack=unpack)


def renamed(error, name):
    """Return one of our errors with `name` in front of its message, in place of the name of any inner op."""
    kind = MemoryError if isinstance(error, MemoryError) else type(error)
    if kind is OverflowError:  # NumPy raises it for a string or an object that does not fit an integer dtype.
        kind = ValueError
    if kind not in ERRORS or str(error).startswith(f"{name}("):
        return error
    inner, colon, rest = str(error).partition(": ")
    return kind(f"{name}: {rest if colon and inner in OPS else error}").with_traceback(error.__traceback__)


cdef object call(Op self, PyObject** values, size_t flags, PyObject* names):
    """Run an op, and then report its floating-point faults as `np.errstate` asks."""
    cdef int outer = start_watch()
    result = dispatch(self, values, flags, names)
    if faults := end_watch(outer):
        report(faults)
    return result


cdef inline object dispatch(Op self, PyObject** values, size_t flags, PyObject* names):
    """Run the op's own function or a backend's override, with arrays in place of any tensors."""
    cdef Py_ssize_t count = PyVectorcall_NARGS(flags)
    cdef Backend backend = None
    cdef Loans loans
    cdef bint is_direct = False  # A direct call runs on the host, and has no override to try.
    cdef bint has_tensors = False
    cdef tuple keys = () if names == NULL else <tuple>names
    try:
        if self.unpack is not None and (not count or isinstance(<object>values[0], tuple)):
            if unpacked := PyObject_Vectorcall(self.unpack, values, flags, names):
                return self(*unpacked[0], **unpacked[1])
        backend = choose_backend(self, values, count, keys, &has_tensors)
        is_direct = backend.on_host and (not backend.overrides or self.name not in backend.overrides)
        if is_direct and not has_tensors:
            return PyObject_Vectorcall(self.function, values, flags, names)
        arguments = [<object>values[place] for place in range(count)]
        keywords = {key: <object>values[count + place] for place, key in enumerate(keys)}
        if has_tensors and is_compiling():
            return uncompiled(self)(*arguments, **keywords)
        loans = borrow_tensors(self, backend, arguments, keywords, is_direct) if has_tensors else None
        result = NotImplemented if is_direct else run_override(self, backend, arguments, dict(keywords))
        if result is NotImplemented:
            result = self.function(*arguments, **keywords)
        return result if loans is None else loans.returned(result)
    except ERRORS as error:
        # An error from the program's own code passes unchanged, unless it is an override's or a lack of memory.
        if is_direct and not isinstance(error, MemoryError) and is_foreign(error, backend.primitives.values()):
            raise
        raise renamed(error, self.name) from error.__cause__


cdef Loans borrow_tensors(Op self, Backend backend, list arguments, dict keywords, bint is_direct):
    """Replace each tensor in `arguments` and `keywords` with an array, and return the record of these loans."""
    cdef Loans loans = Loans(not backend.on_host)
    for place in range(min(len(arguments), len(self.parameters))):
        name = self.parameters[place]
        takes_views = is_direct and backend is CPU and name == self.each
        arguments[place] = loans.lend(arguments[place], name, backend if takes_views else None)
    for name in keywords:
        keywords[name] = loans.lend(keywords[name], name, None)
    return loans


cdef object run_override(Op self, Backend backend, list arguments, dict keywords):
    """Return the result of a backend's override of the op, or `NotImplemented` if no override takes the call."""
    backends = [backend]
    if self.place is None:
        refuse_mixed_data(self, arguments, keywords)
    elif keywords.get(self.place) is None:
        if self.is_factory:
            keywords[self.place] = backend.place_name(locate(None)[1])
    elif not self.is_factory and (other := locate(keywords[self.place])[0]) is not backend:
        # Either backend may override a transfer. An op that reads no data goes only to the backend of its result.
        backends = [backend, other] if self.data else [other]
    for backend in backends:
        if self.name in backend.overrides:
            result = backend.overrides[self.name](*arguments, **keywords)
            if result is not NotImplemented:
                return result
    return NotImplemented


cdef refuse_mixed_data(Op self, list arguments, dict keywords):
    """Raise if the arguments are on several backends. Arrays that are not data may always be NumPy's."""
    first_name = None
    first = None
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
            first_name = label
            first = backend


cdef inline Backend choose_backend(Op self, PyObject** values, Py_ssize_t count, tuple keys, bint* has_tensors):
    """Return the backend of a call, and set `has_tensors` if any argument holds a tensor.

    The first array that is not NumPy's decides. Without one, the backend that the call names decides, or the default.
    """
    cdef Backend backend = None
    for place in range(count + len(keys)):
        if is_common(values[place]) or has_common_items(values[place]):
            continue
        if backend is None:
            backend = foreign_backend_of(<object>values[place])
        has_tensors[0] |= holds_tensors(<object>values[place], None if place < count else keys[place - count])
    if backend is not None:
        return backend
    if self.place is not None:
        for place in range(len(keys)):
            if keys[place] == self.place and <object>values[count + place] is not None:
                return locate(<object>values[count + place])[0]
    return locate(None)[0] if self.is_factory else host_backend()


cdef inline bint is_common(PyObject* value) noexcept:
    """Return whether a value has one of the commonest types, which are neither tensors nor another backend's arrays."""
    cdef void* kind = value.ob_type
    return kind == <void*>cnp.ndarray or kind == <void*>int or kind == <void*>str or value == <PyObject*>None


cdef inline bint has_common_items(PyObject* value) noexcept:
    """Return whether a value is a list or a tuple in which each item `is_common`."""
    if <void*>value.ob_type == <void*>list:
        for item in <list>value:
            if not is_common(<PyObject*>item):
                return False
        return True
    if <void*>value.ob_type != <void*>tuple:
        return False
    # This loop counts no references, whose cost would show in a tiny call that takes a shape.
    for place in range(PyTuple_GET_SIZE(<object>value)):
        if not is_common(PyTuple_GET_ITEM(<object>value, place)):
            return False
    return True


cdef Backend foreign_backend_of(value):
    """Return the backend of an array that is not NumPy's, or of the first such item of a sequence, or None."""
    cdef Backend backend
    if type(value) is not tuple and type(value) is not list:
        backend = foreign_backend(type(value))
        if backend is not None or not isinstance(value, (tuple, list)):
            return backend
    cdef object previous_type = float  # A run of items of one type is looked up once, and a run of floats never.
    for item in value:
        if type(item) is not previous_type and not is_common(<PyObject*>item):
            previous_type = type(item)
            backend = foreign_backend(previous_type)
            if backend is not None:
                return backend
    return None
