# Numbers and words at any address, and typed memoryviews of raw memory.

from stridekit._engine.plan.address cimport address


cdef extern from "words.h" nogil:
    ctypedef unsigned char u8
    ctypedef unsigned short u16
    ctypedef unsigned int u32
    ctypedef unsigned long long u64
    ctypedef signed char i8
    ctypedef short i16
    ctypedef int i32
    ctypedef long long i64
    ctypedef float f32
    ctypedef double f64
    ctypedef unsigned long long two_u64  # A vector, which Cython takes for a scalar.
    ctypedef struct u128:
        unsigned char bytes[16]
    ctypedef struct u256:
        unsigned char bytes[32]

    u32 bits_of(float value)
    float float_of(u32 bits)
    u64 long_bits_of(double value)
    double double_of(u64 bits)
    void point_view(...)

ctypedef fused word:
    u8
    u16
    u32
    u64
    u128
    u256

ctypedef fused number:
    u8
    i8
    u16
    i16
    u32
    i32
    u64
    i64
    f32
    f64


cdef inline number[::1] line(number* start, Py_ssize_t count) noexcept nogil:
    cdef number[::1] view = None
    point_view(view, start, count, 0, sizeof(number), 0)
    return view
