"""Collecting and reporting faults, which are the overflows and invalid values that conversions meet.

An op calls `start_watch`, runs primitives that note their faults, calls `end_watch`, and passes the result to `report`.
"""

cimport numpy as cnp

from stridekit._engine.plan cimport steps


cdef extern from "numpy/ufuncobject.h":
    """
    static _Thread_local int noted_faults;
    """
    int noted_faults
    int PyUFunc_GiveFloatingpointErrors(const char* name, int faults) except -1

cnp.import_array()
cnp.import_umath()

OVERFLOW = steps.OVERFLOW
INVALID = steps.INVALID


cdef int* thread_faults() noexcept:
    """Return the address of this thread's fault bits. The workers that help with its job add their faults there."""
    return &noted_faults


def note(int faults):
    """Add `OVERFLOW`, `INVALID` or both to this thread's faults."""
    thread_faults()[0] |= faults


cpdef int start_watch() noexcept:
    """Clear this thread's faults. Return the old ones, which belong to an enclosing call, for `end_watch`."""
    return end_watch(0)


cpdef int end_watch(int outer) noexcept:
    """Return the faults that were noted since `start_watch`, and put back those of the enclosing call."""
    cdef int* noted = thread_faults()
    cdef int faults = noted[0]
    noted[0] = outer
    return faults


cpdef int report(int faults) except -1:
    """Warn of the faults, raise an error or call a handler, as `np.errstate` says."""
    return report_for("cast", faults & (steps.OVERFLOW | steps.INVALID))


cdef int report_for(const char* function, int faults) except -1:
    """Do as `report` does, in the name of one of NumPy's functions, and for any of NumPy's four faults."""
    return PyUFunc_GiveFloatingpointErrors(function, faults) if faults else 0
