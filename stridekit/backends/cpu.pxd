from stridekit._primitives cimport Conversion, Lookup, Parts
from stridekit._view cimport View, host_view
from stridekit.backends.backend cimport Backend
