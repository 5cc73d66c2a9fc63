cimport numpy as cnp

from stridekit._primitives cimport Conversion
from stridekit._view cimport View


cdef enum:  # The traits of a cast are these bits. Those of several casts are joined by `|`.
    SAME = 0  # The two dtypes are equal.
    CONVERTS = 1  # The kernels give NumPy's values, and notice each fault that NumPy would report.
    MAY_UNDERFLOW = 2  # NumPy may report an underflow, which the kernels do not notice.
    MAY_SATURATE = 4  # The kernels clamp a value that is out of range, unlike NumPy, but they notice when they do.
    MAY_SIGNAL = 8  # NumPy warns of a signalling NaN, which the kernels do not notice.
    UNCOVERED = 16  # NumPy must do the cast.

ctypedef int CastTraits

cdef object parsed_dtype(dtype)
cdef CastTraits cast_between(cnp.dtype source, cnp.dtype target) except *
cdef bint may_signal(View source) except -1
cdef CastTraits allowed_cast(source, target, casting) except *
cdef bint covers(CastTraits cast, View like) except -1
cdef Conversion conversion_for(CastTraits cast)
cdef cast_into(View target, View source, CastTraits cast, result)
cdef promoted(list dtypes)
cdef bint is_quiet_cast(source, target) except -1
