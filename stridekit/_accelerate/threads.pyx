"""Shares calls of NumPy itself among the pool's threads, for work whose inner loop NumPy does not hand out.

A thread holds the GIL only to start and to end its call, since NumPy releases it for the work in between.
"""

cimport cython

from stridekit._engine.runtime.pool cimport heed_data_loader, thread_limit
from stridekit._faults cimport end_watch, start_watch, thread_faults
from stridekit._kernels cimport share_units
from stridekit.numpy._estimates cimport attempting

import contextvars

import numpy as np


def note_faults(kind, int faults):
    thread_faults()[0] |= faults


# In this context NumPy notes each floating-point fault, so that the faults of all the calls can be reported once.
cdef object noting_context = contextvars.Context()
noting_context.run(np.seterrcall, note_faults)
noting_context.run(np.seterr, all="call")


@cython.final
cdef class SharedCalls:
    cdef list calls
    cdef list results
    cdef list faults  # Each call puts its faults here.
    cdef list errors

    cdef void run(self, Py_ssize_t number) noexcept:
        """Make one call, past the hooks, and keep all that comes of it."""
        cdef bint was_open = attempting().is_open
        cdef int outer = start_watch()
        attempting().is_open = True
        try:
            self.results[number] = noting_context.copy().run(self.calls[number])
        except BaseException as error:
            self.errors.append(error)
        attempting().is_open = was_open
        self.faults[number] = end_watch(outer)


cdef void run_calls(const void* shared, Py_ssize_t first, Py_ssize_t last, void* scratch) noexcept nogil:
    """Make the calls from number `first` up to `last`. This is a `Work` of the pool."""
    with gil:
        for number in range(first, last):
            (<SharedCalls>shared).run(number)


cdef Py_ssize_t call_count() noexcept:
    """Return into how many calls a job is best cut. Each call may have to wait for the GIL, so they are few."""
    heed_data_loader()
    return 2 * thread_limit()


cdef list call_on_threads(list calls):
    """Make calls that take no arguments, and return their results. Their faults are noted for `_faults.pyx`."""
    cdef SharedCalls shared = SharedCalls.__new__(SharedCalls)
    cdef Py_ssize_t count = len(calls)
    shared.calls = calls
    shared.results = [None] * count
    shared.faults = [0] * count
    shared.errors = []
    share_units(run_calls, <void*>shared, count)
    if shared.errors:
        raise shared.errors.pop()
    for faults in shared.faults:
        thread_faults()[0] |= <int>faults
    return shared.results
