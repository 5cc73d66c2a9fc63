"""Other libraries' tensors as NumPy arrays over the same memory, through DLPack.

Its C table, where a type offers one, gives a tensor's fields for far less than `__dlpack__` costs. Neither tells of
PyTorch's gradients and lazy signs, so those are asked for. A message here lacks its subject, which the caller adds.
"""

cimport cython
cimport numpy as cnp
from cpython.object cimport Py_TYPE, PyObject
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid
from cpython.ref cimport Py_INCREF

from stridekit._dlpack cimport (
    COMPLEX, CPU_DEVICE, CUDA_PINNED, FLOAT, IS_COPIED, MAJOR_VERSION, READ_ONLY, ROCM_PINNED, Export, Tensor,
)
from stridekit._view cimport INLINE_DIMS, PyArray_NewFromDescr

import sys

import numpy as np

cnp.import_array()

DTYPE_NAMES = (  # By DLPack's code.
    "int{}", "uint{}", "float{}", "opaque{}", "bfloat{}", "complex{}", "bool", "float8_e3m4", "float8_e4m3",
    "float8_e4m3b11fnuz", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu",
)
cdef dict libraries = {}
cdef list dtypes = [None] * (1 << 13)  # By code and width.
cdef cnp.ndarray anchor = np.empty(1, np.uint8)  # What the offset of a lent view counts from.


@cython.final
cdef class Library:
    """How to read the tensors of one type."""

    def __init__(self, kind):
        torch = sys.modules.get("torch")
        if issubclass(kind, getattr(torch, "Tensor", ())):
            self.torch, self.requires_grad, self.is_neg = torch, torch.Tensor.requires_grad, torch.Tensor.is_neg
        self.suits_numpy = self.torch is None and hasattr(kind, "__array__")
        capsule = getattr(kind, "__dlpack_c_exchange_api__", None)
        # The table does not say what is read-only, and only of PyTorch's tensors do we know.
        if self.torch is not None and PyCapsule_IsValid(capsule, "dlpack_exchange_api"):
            self.table = <ExchangeTable*>PyCapsule_GetPointer(capsule, "dlpack_exchange_api")
        while self.table != NULL and self.table.major != MAJOR_VERSION:
            self.table = self.table.older
        if self.table != NULL and (self.table.describe == NULL or has_own_dispatch(kind, torch)):
            self.table = NULL


cdef bint has_own_dispatch(kind, torch) except -1:
    return kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__


cpdef Library library_of(kind):
    """`None` unless the type is one of tensors."""
    try:
        return libraries[kind]
    except KeyError:
        is_tensor = hasattr(kind, "__dlpack__") and not hasattr(kind, "__array_function__")
        return libraries.setdefault(kind, Library(kind) if is_tensor else None)


cpdef array_of(tensor, Library library, bint lasts):
    """Unless it `lasts`, the array is good only until the tensor is next given other memory."""
    cdef Tensor fields
    if not lasts and describes(&fields, tensor, library):
        return new_array(&fields, tensor, True)
    if library.torch is not None:
        tensor = plain_tensor(tensor, library.torch)
    try:
        try:
            capsule = tensor.__dlpack__(max_version=(MAJOR_VERSION, 3))
        except TypeError:
            capsule = tensor.__dlpack__()
    except (BufferError, RuntimeError) as error:
        reason = str(error).partition("\n")[0]
        raise TypeError(f"is a tensor that cannot share its memory: {reason}") from None
    # The capsule is left unconsumed, so it frees the export when the array lets go of it.
    if not PyCapsule_IsValid(capsule, "dltensor_versioned"):
        return new_array(<Tensor*>PyCapsule_GetPointer(capsule, "dltensor"), capsule, library.torch is not None)
    export = <Export*>PyCapsule_GetPointer(capsule, "dltensor_versioned")
    if export.major != MAJOR_VERSION:
        raise TypeError(f"is a tensor of DLPack {export.major}, but it must be of version {MAJOR_VERSION}")
    return new_array(&export.tensor, (capsule, tensor), not export.flags & (READ_ONLY | IS_COPIED))


cpdef View lent_view(tensor, Library library, backend):
    """For one of many tensors, at a third of the cost of an array; `None` for one that needs `array_of`."""
    cdef Tensor fields
    if not describes(&fields, tensor, library) or fields.ndim > INLINE_DIMS or fields.lanes != 1:
        return None
    cdef View view = View.__new__(View)
    view.array, view.memory, view.backend, view.dtype = anchor, tensor, backend, dtype_for(&fields)
    view.data, view.itemsize = cnp.PyArray_BYTES(anchor), fields.bits // 8
    view.offset = fields.data + fields.byte_offset - view.data
    view.reserve(fields.ndim)
    read_layout(view.extents, view.steps, &fields)
    return view


cpdef bint is_lent(item) noexcept:
    return type(item) is View and (<View>item).array is anchor


cpdef note_write(tensor, array):
    """After a write to what `array_of` has given."""
    torch = library_of(type(tensor)).torch
    if torch is None:
        return
    if type(array.base) is tuple and (tensor.is_conj() or tensor.is_neg()):
        tensor.copy_(array.base[1])
    torch.autograd.graph.increment_version(tensor)


cdef inline bint describes(Tensor* fields, tensor, Library library) except -1:
    """Whether the table has given fields that tell all about a tensor. The slow way names what is wrong."""
    if library.table == NULL or library.is_neg(tensor):
        return False
    try:
        library.table.describe(<PyObject*>tensor, fields)
    except (RuntimeError, BufferError):
        return False
    if fields.device_type != CPU_DEVICE or fields.data == NULL:
        return False
    if fields.code == COMPLEX and tensor.is_conj():
        return False
    if fields.code < FLOAT or not Py_TYPE(library.requires_grad).tp_descr_get(library.requires_grad, tensor, None):
        return True
    return not library.torch.is_grad_enabled()


cdef plain_tensor(tensor, torch):
    """One of PyTorch's with the same values, and nothing that DLPack would lose."""
    if has_own_dispatch(type(tensor), torch):
        raise TypeError(f"is a {type(tensor).__name__}, which means more than its memory; pass a plain tensor")
    if tensor.device.type != "cpu":
        raise TypeError(f"is a tensor on {tensor.device}, but it must be on the CPU")
    if tensor.requires_grad and torch.is_grad_enabled():
        raise TypeError("requires a gradient, which would be lost; detach() it, or call under torch.no_grad()")
    if tensor.layout != torch.strided or tensor.is_nested:
        raise TypeError(f"is a {'nested' if tensor.is_nested else tensor.layout} tensor, but it must be a dense one")
    return tensor.detach().resolve_conj().resolve_neg()


cdef new_array(const Tensor* fields, owner, bint is_writable):
    cdef Py_ssize_t extents[64]
    cdef Py_ssize_t steps[64]
    if fields.device_type not in (CPU_DEVICE, CUDA_PINNED, ROCM_PINNED):
        raise TypeError(f"is a tensor on DLPack's device {fields.device_type, fields.device_id}, not on the CPU")
    if not 0 <= fields.ndim <= 64:
        raise TypeError(f"is a tensor of {fields.ndim} dims, but an array has 64 at most")
    dtype = dtype_for(fields)
    read_layout(extents, steps, fields)
    cdef char* data = fields.data + fields.byte_offset
    if fields.data == NULL:
        if cnp.PyArray_MultiplyList(<cnp.npy_intp*>extents, fields.ndim):
            raise TypeError("is a tensor with no memory behind it")
        data = cnp.PyArray_BYTES(anchor)
    Py_INCREF(dtype)
    array = PyArray_NewFromDescr(
        cnp.ndarray, dtype, fields.ndim, extents, steps, data, cnp.NPY_ARRAY_WRITEABLE if is_writable else 0, NULL
    )
    cnp.set_array_base(array, owner)
    return array


cdef inline void read_layout(Py_ssize_t* extents, Py_ssize_t* steps, const Tensor* fields) noexcept:
    cdef size_t width = fields.bits // 8, dense = width
    cdef int dim
    for dim in reversed(range(fields.ndim)):
        extents[dim], steps[dim] = fields.shape[dim], dense if fields.strides == NULL else fields.strides[dim] * width
        dense *= fields.shape[dim]


cdef inline dtype_for(const Tensor* fields):
    if fields.lanes != 1 or fields.bits % 8:
        raise TypeError("is a tensor with several values in each element or byte; view it as uint8")
    cdef Py_ssize_t key = fields.code << 5 | fields.bits >> 3
    if dtypes[key] is None:
        dtypes[key] = named_dtype(fields.code, fields.bits)
    return dtypes[key]


cdef named_dtype(int code, int bits):
    name = DTYPE_NAMES[code].format(bits) if code < len(DTYPE_NAMES) else f"DLPack's code {code}"
    if not hasattr(np, name):
        try:
            import ml_dtypes
        except ImportError:
            raise TypeError(f"is a tensor of {name}, which needs ml_dtypes: pip install ml_dtypes") from None
    scalar = getattr(np if hasattr(np, name) else ml_dtypes, name, None)
    if scalar is None or scalar in (np.longdouble, np.clongdouble) or 8 * np.dtype(scalar).itemsize != bits:
        raise TypeError(f"is a tensor of {name}, for which NumPy has no dtype")
    return np.dtype(scalar)
