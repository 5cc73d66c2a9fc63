from stridekit._view cimport View
from stridekit.backends.backend cimport Backend

cdef Backend CPU
cdef dict _by_name, _by_type
cdef bint _ever_chosen
cdef object _chosen, _ndarray

cpdef Backend host_backend()
cpdef Backend foreign_backend(kind)
cpdef tuple locate(name)
cpdef View view_of(x, str name=*)
