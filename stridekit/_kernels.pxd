from stridekit._primitives cimport Conversion, Lookup, Parts
from stridekit._view cimport View


cpdef View allocate(View layout, bint aligned)
cpdef move(View target, View source)
cpdef convert(View target, View source, Conversion conversion, int source_format, int target_format)
cpdef bint join(Parts parts, Conversion conversion, int source_format, int target_format) except -1
cpdef bint gather(View target, View source, tuple lookups, int source_format, int target_format) except -1
cpdef bint check(Lookup term) except -1
cpdef triangle(View target, View source, Py_ssize_t diagonal, bint upper)
