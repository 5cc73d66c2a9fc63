cimport cython

from stridekit._view cimport View
from stridekit.backends.table cimport foreign_backend
from stridekit.ops._support.arguments cimport choice, permutation, result_dtype, torch_name
from stridekit.ops.joins cimport is_stack
from stridekit.ops._support.results cimport converted
from stridekit.ops._support.sources cimport cast_source, outline_if_dataless
from stridekit.ops._support.transfers cimport run_with_transfer

cpdef str format_name(memory_format)
cpdef tuple format_order(View like, memory_format)
cpdef tuple kept_order(View like)
