from cpython.object cimport PyObject


cdef class Hook:
    cdef readonly str name  # The profile and the checks know the hook by this name.
    cdef readonly object original  # This is NumPy's function or unbound method.
    cdef readonly object attempt
    cdef public bint is_checked  # This says whether the attempt may be used without a check, or has had its check.
    cdef bint is_off  # This is set if the check has failed.

cdef class Faulty:
    cdef readonly object result
    cdef bytes function  # The faults are reported in the name of this function.
    cdef int faults

cdef struct Timing:  # A hook keeps this while NumPy does a call that a profile is to list.
    PyObject* tallies  # This owns a list of the tallies that get the call's time. It is NULL if no profile is open.
    double start

cdef object with_faults(result, str function, int faults)
cdef object offer_to(Hook hook, first, PyObject** rest, Py_ssize_t count, PyObject* keywords, Timing* timing)
cdef void stop_timing(Timing* timing, PyObject* result) noexcept
