"""Overflow and invalid values. Primitives note those that they meet, and an op reports them once it is done."""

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

OVERFLOW, INVALID = steps.OVERFLOW, steps.INVALID


cdef int* own_faults() noexcept:
    """This thread's notes, to which the workers on its job add theirs."""
    return &noted_faults


def note(int faults):
    own_faults()[0] |= faults


cpdef int start_watch() noexcept:
    """Returns what to give `end_watch`: the notes of a call that this one is a part of."""
    return end_watch(0)


cpdef int end_watch(int outer) noexcept:
    """Returns the faults that were noted since the start."""
    cdef int* noted = own_faults()
    cdef int faults = noted[0]
    noted[0] = outer
    return faults


cpdef int report(int faults) except -1:
    """Warn, raise or call, as `np.errstate` says."""
    faults &= steps.OVERFLOW | steps.INVALID
    return PyUFunc_GiveFloatingpointErrors("cast", faults) if faults else 0
