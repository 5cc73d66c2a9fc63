# The kernel that looks for "odd" floats: a negative zero, or a NaN other than NumPy's `nan`.
#
# Among other floats, those that compare as equal have the same bits, and so have all NaNs. A minimum or a maximum of
# them therefore has the same bits in whatever order it is taken.

from stridekit._engine.kernels.checks cimport require
from stridekit._engine.kernels.words cimport line, u32, u64
from stridekit._engine.plan.address cimport address


ctypedef fused float_bits:
    u32
    u64


cdef inline bint has_odd_float(address start, Py_ssize_t count, Py_ssize_t width) noexcept nogil:
    """Return whether any of `count` floats that adjoin is odd."""
    require(width == 4 or width == 8, "odd floats are sought among float32 and float64")
    if width == 4:
        return has_odd_bits(<u32*>start, count, <u32>0x7F800000, <u32>0x7FC00000)
    return has_odd_bits(<u64*>start, count, <u64>0x7FF0 << 48, <u64>0x7FF8 << 48)


cdef inline bint has_odd_bits(float_bits* start, Py_ssize_t count, float_bits infinity, float_bits nan) noexcept nogil:
    cdef float_bits[::1] floats = line(start, count)
    cdef float_bits sign = <float_bits>1 << (8 * sizeof(float_bits) - 1)
    cdef float_bits found = 0
    cdef float_bits bits
    for i in range(count):  # This loop has no branch, so the compiler vectorises it.
        bits = floats[i]
        found |= (bits == sign) | ((bits & ~sign) > infinity) & (bits != nan)
    return found != 0
