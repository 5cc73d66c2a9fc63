# A row of the table in formats.py, as planners and kernels read it.

cdef enum Kind:
    BOOLEAN, INTEGER, FLOATING

cdef enum Storage:  # Formats that one loop reads or writes.
    U8, I8, U16, I16, U32, I32, U64, I64, F32, F64, BOOL, F16, BF16
    FEW_BITS  # An integer in a part of a byte.
    MINIFLOAT  # A float of 8 bits or fewer,
    POWER_OF_TWO  # and one that is all exponent.

cdef struct Format:
    Kind kind
    Storage storage
    unsigned char width, bits, mantissa  # The width is in bytes, and is 0 for a dtype that has no row.
    bint is_signed, is_swapped
    int bias, largest, infinity, nan  # Of floats of 32 bits or fewer.


cdef inline Storage integer_storage(Py_ssize_t width, bint is_signed) noexcept nogil:
    if is_signed:
        return I8 if width == 1 else I16 if width == 2 else I32 if width == 4 else I64
    return U8 if width == 1 else U16 if width == 2 else U32 if width == 4 else U64


cdef inline Format integer_format(Py_ssize_t width, bint is_signed, bint is_swapped) noexcept nogil:
    return Format(INTEGER, integer_storage(width, is_signed), width, 8 * width, 0, is_signed, is_swapped, 0, 0, 0, 0)


cdef inline long long lowest(const Format* integer) noexcept nogil:
    return <long long>(~0ULL << integer.bits - 1) if integer.is_signed else 0


cdef inline unsigned long long highest(const Format* integer) noexcept nogil:
    return ~0ULL >> 64 - integer.bits >> integer.is_signed


cdef inline Format format_from(row, Py_ssize_t width) except *:
    """In this machine's byte order."""
    cdef Format made = integer_format(0, False, False)
    if row is None:
        return made
    made = integer_format(width, row.is_signed, False)
    made.bits, made.mantissa = row.bits, row.mantissa
    if row.kind == "bool":
        made.kind, made.storage = BOOLEAN, BOOL
    elif row.kind == "integer":
        made.storage = FEW_BITS if made.bits < 8 else made.storage
    elif made.width == 8:
        made.kind, made.storage = FLOATING, F64
    else:
        made.kind, made.storage = FLOATING, float_storage(&made)
        made.bias, made.largest, made.infinity, made.nan = row.bias, row.largest, row.infinity, row.nan
    return made


cdef inline Storage float_storage(const Format* format) noexcept nogil:
    if format.width == 1:
        return MINIFLOAT if format.mantissa else POWER_OF_TWO
    return F32 if format.width == 4 else F16 if format.mantissa == 10 else BF16
