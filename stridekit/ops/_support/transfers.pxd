from stridekit._view cimport View
from stridekit.backends.table cimport foreign_backend, host_backend, view_of
from stridekit.ops._support.results cimport backend_for, converted, driver_for, stand_in

cpdef run_with_transfer(work, View source, dtype, out, tuple order, name)
