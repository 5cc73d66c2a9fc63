cimport cython

from stridekit._view cimport View
from stridekit.backends.table cimport view_of
from stridekit.ops._support.arguments cimport choice, positive
from stridekit.ops._support.results cimport deliver, destination, driver_for

cdef Py_ssize_t _LARGEST_EXTENT, _LARGEST_FACTOR

cdef View checked_images(x)

@cython.locals(h_dim=Py_ssize_t)
cdef View deep_cells(View deep, Py_ssize_t factor, mode)

@cython.locals(h_dim=Py_ssize_t)
cdef View wide_cells(View wide, Py_ssize_t factor)

@cython.locals(h_dim=Py_ssize_t, channels=Py_ssize_t, height=Py_ssize_t, width=Py_ssize_t)
cdef View widened(View deep, Py_ssize_t r)

@cython.locals(h_dim=Py_ssize_t, channels=Py_ssize_t, height=Py_ssize_t, width=Py_ssize_t)
cdef View deepened(View wide, Py_ssize_t r)
