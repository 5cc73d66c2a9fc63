cimport cython

from stridekit._view cimport View
from stridekit.backends.table cimport view_of
from stridekit.ops._support.arguments cimport (
    at_least_1d, checked_dim, checked_size, clamped, distinct_dims, integer, integers, permutation,
)
from stridekit.ops._support.results cimport deliver, destination, driver_for, materialize
