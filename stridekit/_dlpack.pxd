# Declares the structs of DLPack 1.x, the standard by which libraries share tensors, as far as we read them.

from cpython.object cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t


cdef enum:
    MAJOR_VERSION = 1

cdef enum:  # These are the bits of `Export.flags`.
    READ_ONLY = 1
    IS_COPIED = 2  # The export is a copy, so a write would not reach the tensor.

cdef enum:  # The CPU can use the memory of these devices.
    CPU_DEVICE = 1
    CUDA_PINNED = 3
    ROCM_PINNED = 11

cdef enum:  # These are values of `Tensor.code`.
    FLOAT = 2
    COMPLEX = 5

cdef struct Tensor:  # This describes a tensor's memory. A capsule named "dltensor" begins with one.
    char* data  # The first element lies `byte_offset` bytes after this address.
    int32_t device_type, device_id, ndim
    uint8_t code  # This tells the kind of number, such as FLOAT.
    uint8_t bits  # Each number has this many bits.
    uint16_t lanes  # Each element has this many numbers.
    int64_t* shape
    int64_t* strides  # The strides count elements, not bytes. NULL stands for C order.
    uint64_t byte_offset

cdef struct Export:  # A capsule named "dltensor_versioned" holds one of these.
    uint32_t major, minor  # The exporter follows this version of DLPack.
    void* manager  # Only the exporter's deleter uses this.
    void* deleter  # The capsule calls this function to free the export.
    uint64_t flags
    Tensor tensor

cdef struct ExchangeTable:  # A tensor type may offer this table of C functions, which are quicker than `__dlpack__`.
    uint32_t major, minor  # The table follows this version of DLPack.
    ExchangeTable* older  # This is the table for an earlier version, or NULL.
    void* owning_functions[3]  # These functions allocate, export and import tensors. We call none of them.
    int (*describe)(PyObject* source, Tensor* tensor) except -1  # This fills in `tensor`, and may be NULL.
