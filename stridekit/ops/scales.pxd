from stridekit._view cimport View
from stridekit.backends.table cimport view_of
from stridekit.ops.results cimport converted, server
