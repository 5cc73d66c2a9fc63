"""Makes NumPy arrays over the memory of other libraries' tensors, through DLPack.

A tensor type may offer DLPack's table of C functions, which gives a tensor's fields for far less than `__dlpack__`
costs. Neither way tells of PyTorch's gradients, lazy signs, traces or missing memory, so this file asks PyTorch.

The error messages here have no subject, because the caller puts the argument's name in front.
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

# DLPack's code for a dtype is its place here, and its width in bits fills the braces.
DTYPE_NAMES = (
    "int{}", "uint{}", "float{}", "opaque{}", "bfloat{}", "complex{}", "bool", "float8_e3m4", "float8_e4m3",
    "float8_e4m3b11fnuz", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu",
)
TRACED_MESSAGE = (
    "cannot be used under a trace, a transform of torch.func or a dispatch mode, which would not see what the op does; "
    "call the op outside, or wrap it with torch.library.custom_op"
)
cdef enum:  # These are the bits of the result of `torch_state`.
    TRACED = 1
    RECORDS_GRADIENTS = 2
    HAS_TANGENTS = 4  # Forward-mode differentiation is on.

cdef enum:
    MOST_DIMS = 64  # NumPy allows an array this many dims.

cdef dict libraries = {}  # This caches the result of `library_of` for each type.
cdef list dtypes = [None] * (1 << 13)  # This caches dtypes, by 8 bits of code and 5 bits of width in bytes.
cdef cnp.ndarray anchor = np.empty(1, np.uint8)  # A lent view has no array, so its offset counts from this one.


@cython.final
cdef class TorchQueries:
    """PyTorch's functions that tell what this thread is doing. They are looked up once, which keeps each call quick."""

    cdef object is_tracing, count_modes, has_transforms, has_key, pre_dispatch, is_grad_enabled, forward_ad, compiler

    def __init__(self, torch):
        self.is_tracing = torch._C._is_tracing
        self.count_modes = torch._C._len_torch_dispatch_stack
        self.has_transforms = torch._C._are_functorch_transforms_active
        self.has_key = torch._C._dispatch_tls_is_dispatch_key_included
        self.pre_dispatch = torch._C.DispatchKey.PreDispatch
        self.is_grad_enabled = torch.is_grad_enabled
        self.forward_ad = torch.autograd.forward_ad
        self.compiler = torch._C._dynamo.eval_frame.get_eval_frame_callback


cdef TorchQueries queries = None


cdef inline bint has_torch() except -1:
    """Return whether the program has imported PyTorch, and fill in `queries` the first time that it has."""
    global queries
    if queries is None and (torch := sys.modules.get("torch")) is not None:
        queries = TorchQueries(torch)
    return queries is not None


cpdef bint is_traced() except -1:
    """Return whether PyTorch records or transforms this thread's operators, and so would miss what an op does."""
    if not has_torch():
        return False
    if queries.is_tracing() or queries.count_modes() or queries.has_transforms():
        return True
    return queries.has_key(queries.pre_dispatch)


cpdef bint is_compiling() except -1:
    """Return whether `torch.compile` would take over any Python function that is called now, ours included."""
    return has_torch() and bool(queries.compiler())


cpdef uncompiled(function):
    """Return a version of `function` that `torch.compile` leaves alone."""
    return sys.modules["torch"].compiler.disable(function)


cpdef int torch_state() except -1:
    """Return the bits of PyTorch's state that `array_of` and `lent_view` need. One answer serves a whole call."""
    if not has_torch():
        return 0
    cdef int state = TRACED if is_traced() else 0
    if queries.is_grad_enabled():
        state |= RECORDS_GRADIENTS
    if queries.forward_ad._current_level >= 0:
        state |= HAS_TANGENTS
    return state


@cython.final
cdef class TensorLibrary:
    """What we need to know to read the tensors of one type."""

    def __init__(self, kind):
        torch = sys.modules.get("torch")
        if issubclass(kind, getattr(torch, "Tensor", ())):
            self.torch = torch
            self.requires_grad = torch.Tensor.requires_grad
            self.is_neg = torch.Tensor.is_neg
            self.storage = torch.Tensor.untyped_storage
            self.storage_start = torch.UntypedStorage.data_ptr
            self.storage_size = torch.UntypedStorage.nbytes
        self.suits_numpy = self.torch is None and hasattr(kind, "__array__")
        capsule = getattr(kind, "__dlpack_c_exchange_api__", None)
        # The table does not tell whether a tensor is read-only, so we use it only for PyTorch's, which never are.
        if self.torch is not None and PyCapsule_IsValid(capsule, "dlpack_exchange_api"):
            self.table = <ExchangeTable*>PyCapsule_GetPointer(capsule, "dlpack_exchange_api")
        while self.table != NULL and self.table.major != MAJOR_VERSION:
            self.table = self.table.older
        if self.table != NULL and (self.table.describe == NULL or has_own_dispatch(kind, torch)):
            self.table = NULL


cdef bint has_own_dispatch(kind, torch) except -1:
    """Return whether a subclass of `torch.Tensor` redefines the operators, so that its memory may not be its values."""
    return kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__


cpdef TensorLibrary library_of(kind):
    """Return the `TensorLibrary` of a type of tensors, or None for any other type."""
    try:
        return libraries[kind]
    except KeyError:
        is_tensor = hasattr(kind, "__dlpack__") and not hasattr(kind, "__array_function__")
        return libraries.setdefault(kind, TensorLibrary(kind) if is_tensor else None)


cpdef array_of(tensor, TensorLibrary library, bint lasts, int state):
    """Return an array over a tensor's memory.

    If `lasts` is true, the array keeps that memory alive. Otherwise it is cheaper to make, but is valid only until the
    tensor is given other memory.
    """
    cdef Tensor fields
    if not lasts and describe_by_table(&fields, tensor, library, state):
        return new_array(&fields, tensor, True)
    if library.torch is not None:
        tensor = plain_tensor(tensor, library.torch, state)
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
        is_writable = library.torch is not None
        return new_array(<Tensor*>PyCapsule_GetPointer(capsule, "dltensor"), (capsule, tensor), is_writable)
    export = <Export*>PyCapsule_GetPointer(capsule, "dltensor_versioned")
    if export.major != MAJOR_VERSION:
        raise TypeError(f"is a tensor of DLPack {export.major}, but it must be of version {MAJOR_VERSION}")
    return new_array(&export.tensor, (capsule, tensor), not export.flags & (READ_ONLY | IS_COPIED))


cpdef View lent_view(tensor, TensorLibrary library, backend, int state):
    """Return a view of a tensor, which costs a third of an array, or None if the tensor needs `array_of`."""
    cdef Tensor fields
    if not describe_by_table(&fields, tensor, library, state) or fields.ndim > INLINE_DIMS or fields.lanes != 1:
        return None
    cdef View view = View.__new__(View)
    view.array = anchor
    view.memory = tensor
    view.backend = backend
    view.dtype = dtype_for(&fields)
    view.data = cnp.PyArray_BYTES(anchor)
    view.itemsize = fields.bits // 8
    view.offset = fields.data + fields.byte_offset - view.data
    view.reserve(fields.ndim)
    read_layout(view.extents, view.steps, &fields)
    return view


cpdef bint is_lent(item) noexcept:
    """Return whether `item` is a view that `lent_view` has made."""
    return type(item) is View and (<View>item).array is anchor


cpdef note_write(tensor, array):
    """Tell PyTorch that an op has written to `array`, which `array_of` made from `tensor`.

    If the tensor has a lazy sign or conjugate, the array is a copy, which is written back here.
    """
    torch = library_of(type(tensor)).torch
    if torch is None:
        return
    if type(array.base) is tuple and (tensor.is_conj() or tensor.is_neg()):
        tensor.copy_(array.base[1])
    torch.autograd.graph.increment_version(tensor)


cdef inline bint describe_by_table(Tensor* fields, tensor, TensorLibrary library, int state) except -1:
    """Fill in `fields` through the C table, and return whether they tell all about the tensor.

    After False, the caller goes by `__dlpack__`, and that way has the error messages.
    """
    cdef size_t start
    if library.table == NULL or state & (TRACED | HAS_TANGENTS) or library.is_neg(tensor):
        return False
    try:
        storage = library.storage(tensor)
        start = library.storage_start(storage)
        library.table.describe(<PyObject*>tensor, fields)
    except (RuntimeError, BufferError):
        return False
    if fields.device_type != CPU_DEVICE or fields.data == NULL:
        return False
    if not start or end_of(fields) - start > <size_t>library.storage_size(storage):
        return False
    if fields.code == COMPLEX and tensor.is_conj():
        return False
    if fields.code < FLOAT or not state & RECORDS_GRADIENTS:  # Lower codes are integers, which have no gradient.
        return True
    # This reads ``tensor.requires_grad`` without the cost of looking the attribute up.
    return not Py_TYPE(library.requires_grad).tp_descr_get(library.requires_grad, tensor, None)


cdef inline size_t end_of(const Tensor* fields) noexcept:
    """Return the address after a tensor's last element. None of PyTorch's strides is negative."""
    cdef size_t count = 1
    cdef size_t last = 0
    cdef int dim
    for dim in range(fields.ndim):
        count *= fields.shape[dim]
        if fields.strides != NULL:
            last += (fields.shape[dim] - 1) * fields.strides[dim]
    if count and fields.strides != NULL:
        count = last + 1
    return <size_t>fields.data + fields.byte_offset + count * (fields.bits // 8)


cdef bint has_memory(tensor) except -1:
    """Return whether a tensor's storage holds all its elements. PyTorch itself crashes on some that fail this."""
    if not tensor.numel():
        return True
    try:
        storage = tensor.untyped_storage()
        start = storage.data_ptr()
    except RuntimeError:  # Zero tensors and the wrappers of torch.func have no storage, or one without an address.
        return False
    last = tensor.storage_offset() + sum([(extent - 1) * step for extent, step in zip(tensor.shape, tensor.stride())])
    return start != 0 and (last + 1) * tensor.element_size() <= storage.nbytes()


cdef plain_tensor(tensor, torch, int state):
    """Return a PyTorch tensor with the same values and no lazy sign. Raise if DLPack would lose anything else."""
    if state & TRACED:
        raise TypeError(TRACED_MESSAGE)
    if has_own_dispatch(type(tensor), torch):
        raise TypeError(f"is a {type(tensor).__name__}, which means more than its memory; pass a plain tensor")
    if tensor.device.type != "cpu":
        raise TypeError(f"is a tensor on {tensor.device}, but it must be on the CPU")
    if tensor.requires_grad and state & RECORDS_GRADIENTS:
        raise TypeError("requires a gradient, which would be lost; detach() it, or call under torch.no_grad()")
    if tensor.layout != torch.strided or tensor.is_nested:
        raise TypeError(f"is a {'nested' if tensor.is_nested else tensor.layout} tensor, but it must be a dense one")
    if not has_memory(tensor):
        raise TypeError("is a tensor with no memory behind it, or too little for its shape")
    if state & HAS_TANGENTS and torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None:
        raise TypeError("has a forward-mode gradient, which would be lost; detach() it")
    return tensor.detach().resolve_conj().resolve_neg()


cdef new_array(const Tensor* fields, owner, bint is_writable):
    """Return an array over the memory that `fields` describes, which holds a reference to `owner`."""
    cdef Py_ssize_t extents[MOST_DIMS]
    cdef Py_ssize_t steps[MOST_DIMS]
    if fields.device_type not in (CPU_DEVICE, CUDA_PINNED, ROCM_PINNED):
        raise TypeError(f"is a tensor on DLPack's device {fields.device_type, fields.device_id}, not on the CPU")
    if not 0 <= fields.ndim <= MOST_DIMS:
        raise TypeError(f"is a tensor of {fields.ndim} dims, but an array has {MOST_DIMS} at most")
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
    """Store a tensor's shape in `extents`, and its strides in bytes in `steps`."""
    cdef size_t width = fields.bits // 8
    cdef size_t dense = width
    cdef int dim
    for dim in reversed(range(fields.ndim)):
        extents[dim] = fields.shape[dim]
        steps[dim] = dense if fields.strides == NULL else fields.strides[dim] * width
        dense *= fields.shape[dim]


cdef inline dtype_for(const Tensor* fields):
    if fields.lanes != 1 or fields.bits % 8:
        raise TypeError("is a tensor with several values in each element or byte; view it as uint8")
    cdef Py_ssize_t key = fields.code << 5 | fields.bits >> 3
    if dtypes[key] is None:
        dtypes[key] = named_dtype(fields.code, fields.bits)
    return dtypes[key]


cdef named_dtype(int code, int bits):
    """Return the dtype of NumPy or ml_dtypes that has DLPack's `code` and this many bits."""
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
