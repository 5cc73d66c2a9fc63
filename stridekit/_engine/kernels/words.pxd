# The types of `words.h`, as Cython sees them. They may be loaded and stored at any address, aligned or not.
#
# A "word" is 1 to 32 bytes that one load and one store can move. Kernels index raw memory through typed memoryviews,
# which `line` and `point_view` make at no cost. A checked build tests every index into such a view against its bounds.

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
    ctypedef unsigned long long two_u64  # In C this is a vector of two u64. Cython treats it as a scalar.
    ctypedef struct u128:
        unsigned char bytes[16]
    ctypedef struct u256:
        unsigned char bytes[32]

    # These four functions keep the bits of a value and change its type.
    u32 bits_of(float value)
    float float_of(u32 bits)
    u64 long_bits_of(double value)
    double double_of(u64 bits)

    void point_view(...)  # The arguments are a view of one or two dims, its start, two extents and two steps.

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
    """Return a memoryview of `count` numbers that lie side by side from `start` on."""
    cdef number[::1] view = None
    point_view(view, start, count, 0, sizeof(number), 0)
    return view
