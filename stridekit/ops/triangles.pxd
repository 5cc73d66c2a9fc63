cimport cython

from stridekit._view cimport View
from stridekit.backends.table cimport view_of
from stridekit.ops._support.arguments cimport clamped
from stridekit.ops._support.results cimport deliver, destination, driver_for

cdef triangle(x, diagonal, bint upper, out)
