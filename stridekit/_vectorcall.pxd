"""Python's vectorcall protocol, which calls a function without building a tuple and a dict.

A vectorcall passes `values`, which holds the positional arguments and then the values of the keywords; `flags`, which
holds the number of positional arguments; and `names`, which is a tuple of the keywords, or NULL.
"""

from cpython.object cimport PyObject


cdef extern from *:
    object PyObject_Vectorcall(object function, PyObject** values, size_t flags, PyObject* names)
    Py_ssize_t PyVectorcall_NARGS(size_t flags)


cdef class FunctionWrapper:
    cdef void* vectorcall  # Python calls this C function, with the wrapper as its first argument.
    cdef dict __dict__
    cdef object __weakref__

    cdef wrap(self, function, void* vectorcall)
