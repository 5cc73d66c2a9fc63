# The number formats of formats.py, as C structs that planners and kernels can read without the GIL.
#
#     dtype --format_of--> row of the table --format_from--> Format
#
# A format's `storage` chooses the loop that reads or writes it. Formats that share a storage, such as all the 8-bit
# floats, share that loop, which takes their differences from the other fields.

cdef enum NumberKind:
    BOOLEAN, INTEGER, FLOATING

cdef enum Storage:  # Each storage is a family of formats that one loop can read or write.
    U8, I8, U16, I16, U32, I32, U64, I64, F32, F64, BOOL, F16, BF16
    FEW_BITS  # An integer lies in the low bits of a byte.
    MINIFLOAT  # A float of 8 bits or fewer lies in the low bits of a byte.
    POWER_OF_TWO  # A byte holds only an exponent, with no sign and no mantissa.

cdef struct Format:
    NumberKind kind
    Storage storage
    unsigned char width  # A number takes this many bytes. The width is 0 for a dtype that has no row in the table.
    unsigned char bits  # The number uses this many of the low bits of its bytes.
    unsigned char mantissa  # A float's mantissa has this many bits.
    bint is_signed
    bint is_swapped  # This is true if the bytes are not in this machine's order.
    # Only floats of 32 bits or fewer have the next four fields. They are 0 in every other format.
    int bias  # The stored exponent exceeds the true exponent by this much.
    int largest  # This is the code of the largest finite value.
    int infinity  # This is the code of positive infinity, or 0 if the format has no infinity.
    int nan  # This is the code of the usual NaN, or 0 if the format has no NaN.


cdef inline Storage integer_storage(Py_ssize_t width, bint is_signed) noexcept nogil:
    if is_signed:
        return I8 if width == 1 else I16 if width == 2 else I32 if width == 4 else I64
    return U8 if width == 1 else U16 if width == 2 else U32 if width == 4 else U64


cdef inline Format integer_format(Py_ssize_t width, bint is_signed, bint is_swapped) noexcept nogil:
    return Format(INTEGER, integer_storage(width, is_signed), width, 8 * width, 0, is_signed, is_swapped, 0, 0, 0, 0)


cdef inline long long lowest(const Format* integer) noexcept nogil:
    """Return the lowest value of an integer format."""
    return <long long>(~0ULL << (integer.bits - 1)) if integer.is_signed else 0


cdef inline unsigned long long highest(const Format* integer) noexcept nogil:
    """Return the highest value of an integer format."""
    return ~0ULL >> (64 - integer.bits) >> integer.is_signed


cdef inline Format format_from(row, Py_ssize_t width) except *:
    """Return a row of the table as a Format in this machine's byte order. If `row` is None, the width is 0."""
    if row is None:
        return integer_format(0, False, False)
    cdef Format format = integer_format(width, row.is_signed, False)
    format.bits = row.bits
    format.mantissa = row.mantissa
    if row.kind == "bool":
        format.kind = BOOLEAN
        format.storage = BOOL
    elif row.kind == "integer":
        if format.bits < 8:
            format.storage = FEW_BITS
    elif format.width == 8:
        format.kind = FLOATING
        format.storage = F64
    else:
        format.kind = FLOATING
        format.storage = float_storage(&format)
        format.bias = row.bias
        format.largest = row.largest
        format.infinity = row.infinity
        format.nan = row.nan
    return format


cdef inline Storage float_storage(const Format* format) noexcept nogil:
    """Return the storage of a float of 32 bits or fewer."""
    if format.width == 1:
        return MINIFLOAT if format.mantissa else POWER_OF_TWO
    return F32 if format.width == 4 else F16 if format.mantissa == 10 else BF16
