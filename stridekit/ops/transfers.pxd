from stridekit._view cimport View
from stridekit.backends.table cimport foreign_backend, host_backend, locate, view_of
from stridekit.ops.results cimport converted, server, stand_in

cpdef carried(work, View source, dtype, out, tuple order, name)
