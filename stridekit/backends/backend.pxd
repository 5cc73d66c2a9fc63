from stridekit.backends.driver cimport Driver


cdef class Backend:
    cdef readonly str name
    cdef readonly object array_type
    cdef readonly dict primitives, overrides
    cdef readonly bint on_host
    cdef public bint holds_data, takes_nan
    cdef readonly Driver driver
    cdef Driver _custom_driver
    cdef dict _custom_driver_primitives
