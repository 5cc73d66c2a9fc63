cimport cython

from stridekit._view cimport View


@cython.locals(view=View, rank=Py_ssize_t)
cpdef tuple common_shape(list views)
cpdef bint broadcasts(View view, View like) noexcept
cpdef View broadcast(View view, View like)
