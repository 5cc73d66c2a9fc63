from stridekit._view cimport View
from stridekit.backends.backend cimport Backend

cdef Backend CPU
cdef dict _by_type
cdef set _ever_chosen
cdef object _get_chosen, _ndarray, _asarray

cpdef Backend host_backend()
cpdef Backend foreign_backend(kind)
cpdef bint is_plain_list(x) except -1
cpdef View view_of(x, str name=*)
