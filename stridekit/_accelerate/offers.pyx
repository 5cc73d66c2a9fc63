"""What happens to a large call between its hook and NumPy.

    hook ──▶ a first check of the attempt ──▶ attempt ──▶ its result, and a report of its faults
                 on an untested NumPy            │
                                                 └──▶ NotImplemented, so that the hook calls NumPy

While a profile is open, it gets the time of either way.
"""

cimport cython
cimport numpy as cnp
from cpython.ref cimport Py_DECREF, Py_INCREF
from cpython.time cimport perf_counter

from stridekit._faults cimport report_for
from stridekit.backends.table cimport CPU, host_backend
from stridekit.numpy._attempts cimport try_attempt
from stridekit.numpy._estimates cimport Attempting, attempting, declined

from functools import partial

from stridekit import _accelerate
from stridekit._engine.control import is_explaining

cnp.import_array()

cdef extern from *:
    bint PyDict_CheckExact(PyObject* value)
    object PyMethod_New(object function, object first)

cdef list open_profiles = _accelerate.OPEN_PROFILES


@cython.final
cdef class Hook:
    """One of NumPy's callables, with its attempt."""

    def __init__(self, str name, original, attempt, bint is_checked):
        self.name = name
        self.original = original
        self.attempt = attempt
        self.is_checked = is_checked


@cython.final
cdef class Faulty:
    """The result of an attempt that has met floating-point faults.

    The attempt cannot report them itself, since the error that `np.errstate` may ask for would decline the call.
    """


@cython.final
cdef class Tally:
    """The sums for one row of a profile."""

    cdef readonly Py_ssize_t count
    cdef readonly Py_ssize_t bytes
    cdef readonly double seconds
    cdef Py_ssize_t argument_bytes  # The arguments of the latest call have this many bytes.


cdef object with_faults(result, str function, int faults):
    """Return what an attempt is to return for a result whose making has met `faults`."""
    if not faults:
        return result
    cdef Faulty faulty = Faulty.__new__(Faulty)
    faulty.result = result
    faulty.function = function.encode()
    faulty.faults = faults
    return faulty


cdef object offer_to(Hook hook, first, PyObject** rest, Py_ssize_t count, PyObject* keywords, Timing* timing):
    """Return the result of a hook's attempt, or `NotImplemented`. The hook must then call `stop_timing`."""
    cdef Attempting* state = attempting()
    cdef double start = perf_counter() if open_profiles else 0
    state.is_open = True
    state.reason = NULL
    try:
        result = attempted(hook, first, rest, count, keywords)
        if start:
            start_timing(timing, hook, [first, *[<object>rest[place] for place in range(count)]], result, start)
    finally:
        state.is_open = False
        state.must_pay = False
    if type(result) is Faulty:
        report_for((<Faulty>result).function, (<Faulty>result).faults)
        return (<Faulty>result).result
    return result


cdef object attempted(Hook hook, first, PyObject** rest, Py_ssize_t count, PyObject* keywords):
    if host_backend() is not CPU or is_explaining():
        return declined("another backend is in use")
    if not hook.is_checked:
        from stridekit._accelerate.checks import agrees_with_numpy

        hook.is_off = not agrees_with_numpy(hook)
        hook.is_checked = True
        attempting().reason = NULL
    if hook.is_off:
        return declined("it differs from this NumPy, so it is off")
    attempting().must_pay = _accelerate.LEAST_BYTES
    bound = PyMethod_New(hook.attempt, first)
    if keywords != NULL and PyDict_CheckExact(keywords):
        return try_attempt(partial(bound, **<dict>keywords), first, rest, count, NULL)
    return try_attempt(bound, first, rest, count, keywords)


cdef int start_timing(Timing* timing, Hook hook, list arguments, result, double start) except -1:
    """Count a call in each open profile. `result` is that of the attempt, which began at the time `start`."""
    from stridekit._accelerate.profiles import bytes_in, calling_line, reason_for

    cdef double attempt_seconds = perf_counter() - start
    cdef const char* given = attempting().reason
    cdef list tallies = []
    cdef Tally tally
    reason = None
    if result is NotImplemented:
        reason = reason_for(arguments) if given == NULL else given.decode()
    key = (*calling_line(), hook.name, reason)
    for profile in set(open_profiles):
        tally = profile.tallies.setdefault(key, Tally())
        tally.count += 1
        tally.argument_bytes = bytes_in(hook.name, arguments)
        tallies.append(tally)
    Py_INCREF(tallies)
    timing.tallies = <PyObject*>tallies
    timing.start = perf_counter() - attempt_seconds  # This leaves out the time of the lines above.
    return 0


cdef void stop_timing(Timing* timing, PyObject* result) noexcept:
    """Add a call's time and bytes to its tallies. No Python code runs here, since NumPy may have raised an error."""
    cdef list tallies = <list>timing.tallies
    cdef double seconds = perf_counter() - timing.start
    cdef Py_ssize_t result_bytes = 0
    if result != NULL and cnp.PyArray_Check(<object>result):
        result_bytes = cnp.PyArray_NBYTES(<cnp.ndarray>result)
    for tally in tallies:
        (<Tally>tally).seconds += seconds
        (<Tally>tally).bytes += max((<Tally>tally).argument_bytes, result_bytes)
    Py_DECREF(tallies)
