# A conversion as a short list of steps, each a loop over numbers that lie side by side.
#
# Most are one step: any two formats that float32 holds exactly meet in float32, in registers. The wide ones meet in
# a C type in which no value is rounded before its time.

from stridekit._engine.plan.formats cimport (
    BOOL,
    BOOLEAN,
    F32,
    F64,
    FEW_BITS,
    FLOATING,
    I32,
    I64,
    INTEGER,
    U8,
    U16,
    U32,
    U64,
    Format,
    Storage,
    integer_storage,
)


cdef enum Rule:  # Those of `Conversion`.
    CAST, ROUND, QUANTIZE, DEQUANTIZE, PACK, UNPACK, ENCODE

cdef struct Recipe:
    Rule rule
    Format source, target
    Py_ssize_t scale_width  # Of the scales and shifts: 0 for none, 8 for float64, or 4 if both formats fit float32.
    bint replaces_nan
    unsigned long long nan  # What takes its place, as the target holds it.
    unsigned long long bounds  # For ENCODE: the bits of the highest code above those of the lowest, or 0 for any code.

cdef enum:  # Faults: what a conversion has met. The first two have NumPy's values.
    OVERFLOW = 2
    INVALID = 8
    SATURATED = 16  # By a cast, so that `astype` may give another value. It is not reported to users.

cdef enum Action:
    SWAP  # The byte order.
    THROUGH_FLOAT32  # With the scaling, if that is in float32.
    SCALE_FLOAT64
    C_CAST
    SATURATE  # Floats to integers.
    CLAMP  # Integers to the target's range.
    TEST_NONZERO
    EXTEND_BITS  # Few bits to a byte,
    KEEP_BITS  # and back.
    MOVE_NIBBLES
    CONFINE  # Codes to their bounds.
    KEEP_53_BITS  # These two round to odd, so that rounding again gives what rounding once would.
    ROUND_TO_ODD

cdef enum Formula:
    TRUNCATE  # x, and to an integer without its fraction.
    NEAREST  # x
    SCALE_AND_SHIFT  # x * scale + shift
    SHIFT_AND_SCALE  # (x - shift) * scale
    DIVIDE_AND_SHIFT  # x / scale + shift, where the quotient is rounded first on its way to an integer.
    # Under ENCODE, it is so only where the shift is whole.

cdef struct Step:
    Action action
    Storage source, target
    Formula formula

cdef struct Steps:
    int count
    Py_ssize_t source_width, target_width, scale_width
    Rule rule
    Format source, target
    bint replaces_nan
    unsigned long long nan, bounds
    Py_ssize_t ahead  # How many bytes the first step prefetches its source by, if that is wider than a byte.
    Step step[10]


cdef inline void plan_steps(Steps* steps, const Recipe* recipe) noexcept nogil:
    steps.count, steps.rule, steps.source, steps.target = 0, recipe.rule, recipe.source, recipe.target
    steps.source_width, steps.target_width = recipe.source.width, recipe.target.width
    steps.scale_width, steps.replaces_nan, steps.nan = recipe.scale_width, recipe.replaces_nan, recipe.nan
    steps.ahead = 0
    if steps.source.is_swapped:
        add_step(steps, SWAP, steps.source.storage)
    if steps.rule == PACK or steps.rule == UNPACK:
        plan_wrapping(steps, steps.source_width, 2)
        add_step(steps, MOVE_NIBBLES, U16)
        plan_wrapping(steps, 2, steps.target_width)
    elif steps.scale_width or not are_alike(&steps.source, &steps.target):
        plan_values(steps)
    if steps.rule == ENCODE and recipe.bounds:
        steps.bounds = recipe.bounds
        add_step(steps, CONFINE, steps.target.storage)
    if steps.target.is_swapped:
        add_step(steps, SWAP, steps.target.storage)


cdef inline void plan_probe(Steps* probe, const Steps* steps) noexcept nogil:
    """The same conversion but to float32, where it shows which numbers are NaN."""
    cdef Format single = Format(FLOATING, F32, 4, 32, 23, True, False, 127, 0x7F7FFFFF, 0x7F800000, 0x7FC00000)
    cdef Recipe recipe = Recipe(steps.rule, steps.source, single, steps.scale_width, False, 0, 0)
    plan_steps(probe, &recipe)


cdef inline bint are_alike(const Format* a, const Format* b) noexcept nogil:
    if a.storage != b.storage or a.bits != b.bits or a.is_signed != b.is_signed:
        return False
    return a.mantissa == b.mantissa and a.bias == b.bias and a.largest == b.largest


cdef inline bint fits_float32(const Format* format) noexcept nogil:
    return format.width <= (4 if format.kind == FLOATING else 2)


cdef inline Storage storage_after(const Steps* steps) noexcept nogil:
    return steps.step[steps.count - 1].target if steps.count else steps.source.storage


cdef inline void add_step(Steps* steps, Action action, Storage target) noexcept nogil:
    steps.step[steps.count] = Step(action, storage_after(steps), target, TRUNCATE if steps.rule == CAST else NEAREST)
    steps.count += 1


cdef inline void add_scaling(Steps* steps, Action action, Storage target) noexcept nogil:
    cdef Step* step = &steps.step[steps.count]
    add_step(steps, action, target)
    if steps.scale_width and (steps.rule == QUANTIZE or steps.rule == ENCODE):
        step.formula = DIVIDE_AND_SHIFT
    elif steps.scale_width:
        step.formula = SHIFT_AND_SCALE if steps.rule == DEQUANTIZE else SCALE_AND_SHIFT


cdef inline void plan_values(Steps* steps) noexcept nogil:
    cdef bint are_whole = steps.source.kind != FLOATING and steps.target.kind != FLOATING and not steps.scale_width
    cdef bint wraps = steps.rule == CAST or steps.target.kind == BOOLEAN
    cdef bint are_narrow = fits_float32(&steps.source) and fits_float32(&steps.target) and steps.scale_width != 8
    if are_narrow and not (are_whole and wraps):
        add_scaling(steps, THROUGH_FLOAT32, steps.target.storage)
        return
    plan_unwrapping(steps)
    if steps.scale_width:
        plan_cast(steps, F64)
        add_scaling(steps, SCALE_FLOAT64, F64)
    if steps.target.kind == BOOLEAN:
        add_step(steps, TEST_NONZERO, BOOL)
    elif steps.target.kind == FLOATING:
        plan_to_float(steps)
    elif not are_whole:
        add_step(steps, SATURATE, integer_storage(steps.target_width, steps.target.is_signed))
    else:
        plan_wrapping(steps, steps.source_width if wraps else plan_clamping(steps), steps.target_width)
    if steps.target.storage == FEW_BITS:
        add_step(steps, KEEP_BITS, FEW_BITS)


cdef inline void plan_unwrapping(Steps* steps) noexcept nogil:
    """To one of C's types."""
    if steps.source.kind == BOOLEAN:
        add_step(steps, TEST_NONZERO, U8)
    elif steps.source.storage == FEW_BITS:
        add_step(steps, EXTEND_BITS, integer_storage(1, steps.source.is_signed))
    elif steps.source.kind == FLOATING and steps.source_width < 4:
        add_step(steps, THROUGH_FLOAT32, F32)


cdef inline void plan_cast(Steps* steps, Storage target) noexcept nogil:
    if storage_after(steps) != target:
        add_step(steps, C_CAST, target)


cdef inline void plan_wrapping(Steps* steps, Py_ssize_t source_width, Py_ssize_t target_width) noexcept nogil:
    """Between integers, where the sign matters only to a source that is widened."""
    if target_width != source_width:
        add_step(steps, C_CAST, integer_storage(target_width, False))


cdef inline Py_ssize_t plan_clamping(Steps* steps) noexcept nogil:
    """Returns the width of the integers that it leaves."""
    cdef Storage source = storage_after(steps)
    if source != U32 and source != U64 and source != I64:
        plan_cast(steps, I32)
    add_step(steps, CLAMP, storage_after(steps))
    return max(steps.source_width, 4)


cdef inline void plan_to_float(Steps* steps) noexcept nogil:
    cdef Storage source = storage_after(steps)
    if steps.target_width >= 4:
        plan_cast(steps, steps.target.storage)
        return
    if steps.source.kind == INTEGER and (source == U64 or source == I64):
        add_step(steps, KEEP_53_BITS, source)
    plan_cast(steps, F64)
    add_step(steps, ROUND_TO_ODD, F32)
    add_step(steps, THROUGH_FLOAT32, steps.target.storage)
