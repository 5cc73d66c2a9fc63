cimport cython

from stridekit._primitives cimport Conversion
from stridekit._view cimport View, dtype_of
from stridekit.backends.table cimport view_of
from stridekit.ops._support.arguments cimport checked_dtype
from stridekit.ops._support.blocks cimport checked_blocks, pieces, spread_factor
from stridekit.ops._support.results cimport deliver, destination, driver_for, safe_target
from stridekit.ops._support.scales cimport as_working, check_range, checked_factor, real_numbers
from stridekit.ops._support.sources cimport scaled_source

cpdef tuple checked_parameters(scale, zero_point, codes, working)
cdef _dtype_or_default(dtype, out, str otherwise)

@cython.locals(target=View, factor=View)
cdef View _destination(View like, dtype, out, View source, View scales, View zeros)
cdef _convert(str rule, View target, View source, View scales, View zeros, dict blocks)
