"""The base class of stridekit's ops and of the functions of `stridekit.numpy`."""

from cpython.object cimport Py_TYPE, PyTypeObject

import functools


cdef extern from *:
    """
    #define enable_vectorcall(type, offset) \
        ((type)->tp_vectorcall_offset = (offset), (type)->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL)
    """
    void enable_vectorcall(PyTypeObject* kind, Py_ssize_t offset)
    object PyVectorcall_Call(object function, tuple arguments, dict keywords)


cdef class FunctionWrapper:
    """An object that looks like the function that it wraps, and that Python calls by vectorcall.

    An ordinary `__call__` gets a new tuple and a new dict, which would double the cost of a tiny call.
    """

    cdef wrap(self, function, void* vectorcall):
        """Take the name, signature and docstring of `function`, and send each call to the C function `vectorcall`."""
        functools.update_wrapper(self, function)
        self.vectorcall = vectorcall
        enable_vectorcall(Py_TYPE(self), <char*>&self.vectorcall - <char*><void*>self)

    def __call__(self, *arguments, **keywords):
        return PyVectorcall_Call(self, arguments, keywords)

    def __get__(self, instance, owner):
        # `inspect` and `help` take an object for a function if it has this method.
        return self
