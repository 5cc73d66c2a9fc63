from stridekit._primitives cimport Conversion
from stridekit._view cimport View
from stridekit.backends.table cimport view_of
from stridekit.ops.arguments cimport checked_dim, checked_dtype, positive
from stridekit.ops.results cimport apart, beside, deliver, destination, server
