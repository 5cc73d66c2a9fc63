# The planner of conversions. It turns a recipe into a short list of steps, each a loop over numbers that lie side by
# side. kernels/convert.pxd runs the steps.
#
# A format is "narrow" if float32 holds each of its values exactly. Most conversions between narrow formats take one
# step, which passes through float32 in registers. Any other conversion goes by way of C's types, and chooses them so
# that the intermediate types cause no double rounding:
#
#     uint8   -> float16    THROUGH_FLOAT32
#     int64   -> int8       C_CAST if it wraps, or else CLAMP and C_CAST
#     float64 -> int4       SATURATE, KEEP_BITS
#     int64   -> bfloat16   KEEP_53_BITS, C_CAST to float64, ROUND_TO_ODD to float32, THROUGH_FLOAT32
#
# To "round to odd" is to drop low bits, and to set the last bit that stays if any dropped bit was set. A later rounding
# to the nearest then gives the same result as if no bits had been dropped.
#
# A source or a target in the other byte order adds a SWAP at its end of the list.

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


cdef enum ConversionRule:  # These are the values that the `rule` of a backend's `Conversion` can have.
    CAST, ROUND, QUANTIZE, DEQUANTIZE, PACK, UNPACK, ENCODE

cdef struct Recipe:  # A recipe says what a conversion must do.
    ConversionRule rule
    Format source, target
    # A scale or a shift takes this many bytes: 0 if there are none, 8 for float64, or 4 if both formats are narrow.
    Py_ssize_t scale_width
    bint replaces_nan  # This is true if each NaN must be replaced by `nan`.
    unsigned long long nan  # These bits are stored in the target in the place of a NaN.
    # ENCODE keeps its codes within these bounds, unless they are 0. The low 32 bits hold the lowest code, and the high
    # 32 bits hold the highest.
    unsigned long long bounds

cdef enum:  # A conversion returns the faults that it has met as these flags.
    OVERFLOW = 2  # A finite value has become infinite. NumPy's flag has the same value.
    INVALID = 8  # A NaN has arisen, or a value had no counterpart in the target. NumPy's flag has the same value.
    SATURATED = 16  # A cast has clamped a value, so `astype` may give another result. This flag raises no warning.

cdef enum Action:
    SWAP  # Reverse the bytes of each number.
    THROUGH_FLOAT32  # Convert between narrow formats, and apply any float32 scales and shifts on the way.
    SCALE_FLOAT64  # Apply float64 scales and shifts to float64 numbers.
    C_CAST  # Convert as a cast in C does.
    SATURATE  # Convert floats to integers, and clamp them to the target's range.
    CLAMP  # Clamp integers to the target's range, without changing their type.
    TEST_NONZERO  # Write a byte that is 0 for a zero, and 1 for any other number.
    EXTEND_BITS  # Sign-extend or zero-extend an integer of fewer than 8 bits to a whole byte.
    KEEP_BITS  # Clear the bits of a byte that an integer of fewer than 8 bits does not use.
    MOVE_NIBBLES  # Pack two 4-bit codes into one byte, or unpack them into two.
    CONFINE  # Clamp codes to the recipe's bounds.
    KEEP_53_BITS  # Round 64-bit integers to odd, so that float64 holds them exactly.
    ROUND_TO_ODD  # Round float64 to odd, and store it as float32.

cdef enum Formula:  # A formula says what a step computes from each number x.
    TRUNCATE  # The result is x. An integer target drops the fraction.
    NEAREST  # The result is x. An integer target takes the nearest integer.
    SCALE_AND_SHIFT  # The result is x * scale + shift.
    SHIFT_AND_SCALE  # The result is (x - shift) * scale.
    # The result is x / scale + shift. For an integer target the quotient is rounded before a whole shift is added.
    # Only ENCODE may have a shift with a fraction, and then the sum is rounded instead.
    DIVIDE_AND_SHIFT

cdef enum:
    MAX_STEPS = 10

cdef struct Step:
    Action action
    Storage source, target  # The step reads and writes these storages, which may differ from the conversion's own.
    Formula formula

cdef struct Steps:  # This is the plan of a conversion. A field that `Recipe` also has is a copy of the recipe's.
    int count  # The plan has this many steps. With no steps, the bytes are copied as they are.
    Py_ssize_t source_width, target_width, scale_width
    ConversionRule rule
    Format source, target
    bint replaces_nan
    unsigned long long nan, bounds
    Py_ssize_t ahead  # A first step that goes through float32 prefetches its source this many bytes ahead.
    Step step[MAX_STEPS]


cdef inline void plan_steps(Steps* steps, const Recipe* recipe) noexcept nogil:
    """Fill in `steps` with the plan that carries out a recipe."""
    steps.count = 0
    steps.rule = recipe.rule
    steps.source = recipe.source
    steps.target = recipe.target
    steps.source_width = recipe.source.width
    steps.target_width = recipe.target.width
    steps.scale_width = recipe.scale_width
    steps.replaces_nan = recipe.replaces_nan
    steps.nan = recipe.nan
    steps.ahead = 0
    if steps.source.is_swapped:
        add_step(steps, SWAP, steps.source.storage)
    if steps.rule == PACK or steps.rule == UNPACK:
        add_wrapping(steps, steps.source_width, 2)
        add_step(steps, MOVE_NIBBLES, U16)
        add_wrapping(steps, 2, steps.target_width)
    elif steps.scale_width or not are_alike(&steps.source, &steps.target):
        add_value_steps(steps)
    if steps.rule == ENCODE and recipe.bounds:
        steps.bounds = recipe.bounds
        add_step(steps, CONFINE, steps.target.storage)
    if steps.target.is_swapped:
        add_step(steps, SWAP, steps.target.storage)


cdef inline void plan_probe(Steps* probe, const Steps* steps) noexcept nogil:
    """Plan the same conversion with float32 as its target, which shows where the results are NaN."""
    cdef Format float32 = Format(FLOATING, F32, 4, 32, 23, True, False, 127, 0x7F7FFFFF, 0x7F800000, 0x7FC00000)
    cdef Recipe recipe = Recipe(steps.rule, steps.source, float32, steps.scale_width, False, 0, 0)
    plan_steps(probe, &recipe)


cdef inline bint are_alike(const Format* a, const Format* b) noexcept nogil:
    """Return whether two formats hold each value in the same bits, apart from their byte order."""
    if a.storage != b.storage or a.bits != b.bits or a.is_signed != b.is_signed:
        return False
    return a.mantissa == b.mantissa and a.bias == b.bias and a.largest == b.largest


cdef inline bint fits_float32(const Format* format) noexcept nogil:
    """Return whether float32 holds each value of a format exactly."""
    return format.width <= (4 if format.kind == FLOATING else 2)


cdef inline Storage storage_after(const Steps* steps) noexcept nogil:
    """Return the storage in which the steps so far leave the numbers."""
    return steps.step[steps.count - 1].target if steps.count else steps.source.storage


cdef inline void add_step(Steps* steps, Action action, Storage target) noexcept nogil:
    """Append a step that applies no scales."""
    steps.step[steps.count] = Step(action, storage_after(steps), target, TRUNCATE if steps.rule == CAST else NEAREST)
    steps.count += 1


cdef inline void add_scaling(Steps* steps, Action action, Storage target) noexcept nogil:
    """Append a step that applies the conversion's scales and shifts, if it has any."""
    cdef Step* step = &steps.step[steps.count]
    add_step(steps, action, target)
    if steps.scale_width and (steps.rule == QUANTIZE or steps.rule == ENCODE):
        step.formula = DIVIDE_AND_SHIFT
    elif steps.scale_width:
        step.formula = SHIFT_AND_SCALE if steps.rule == DEQUANTIZE else SCALE_AND_SHIFT


cdef inline void add_value_steps(Steps* steps) noexcept nogil:
    """Append the steps that take values from the source's format to the target's, in this machine's byte order."""
    cdef bint are_integers = steps.source.kind != FLOATING and steps.target.kind != FLOATING and not steps.scale_width
    cdef bint wraps = steps.rule == CAST or steps.target.kind == BOOLEAN
    cdef bint are_narrow = fits_float32(&steps.source) and fits_float32(&steps.target) and steps.scale_width != 8
    cdef Py_ssize_t width
    if are_narrow and not (are_integers and wraps):
        add_scaling(steps, THROUGH_FLOAT32, steps.target.storage)
        return
    add_widening_to_c_type(steps)
    if steps.scale_width:
        add_cast(steps, F64)
        add_scaling(steps, SCALE_FLOAT64, F64)
    if steps.target.kind == BOOLEAN:
        add_step(steps, TEST_NONZERO, BOOL)
    elif steps.target.kind == FLOATING:
        add_rounding_to_float(steps)
    elif not are_integers:
        add_step(steps, SATURATE, integer_storage(steps.target_width, steps.target.is_signed))
    else:
        width = steps.source_width if wraps else add_clamping(steps)
        add_wrapping(steps, width, steps.target_width)
    if steps.target.storage == FEW_BITS:
        add_step(steps, KEEP_BITS, FEW_BITS)


cdef inline void add_widening_to_c_type(Steps* steps) noexcept nogil:
    """Append a step that turns the source into an integer or a float of C, unless it is one already."""
    if steps.source.kind == BOOLEAN:
        add_step(steps, TEST_NONZERO, U8)
    elif steps.source.storage == FEW_BITS:
        add_step(steps, EXTEND_BITS, integer_storage(1, steps.source.is_signed))
    elif steps.source.kind == FLOATING and steps.source_width < 4:
        add_step(steps, THROUGH_FLOAT32, F32)


cdef inline void add_cast(Steps* steps, Storage target) noexcept nogil:
    """Append a cast to one of C's types, unless the numbers have that type already."""
    if storage_after(steps) != target:
        add_step(steps, C_CAST, target)


cdef inline void add_wrapping(Steps* steps, Py_ssize_t source_width, Py_ssize_t target_width) noexcept nogil:
    """Append a cast between integers of two widths. The cast is to unsigned, which gives the same bits."""
    if target_width != source_width:
        add_step(steps, C_CAST, integer_storage(target_width, False))


cdef inline Py_ssize_t add_clamping(Steps* steps) noexcept nogil:
    """Append the steps that clamp integers to the target's range. Return the width in which they leave them."""
    cdef Storage source = storage_after(steps)
    if source != U32 and source != U64 and source != I64:
        add_cast(steps, I32)
    add_step(steps, CLAMP, storage_after(steps))
    return max(steps.source_width, 4)


cdef inline void add_rounding_to_float(Steps* steps) noexcept nogil:
    """Append the steps from one of C's types to a float target, whose result is that of a single rounding."""
    cdef Storage source = storage_after(steps)
    if steps.target_width >= 4:
        add_cast(steps, steps.target.storage)
        return
    if steps.source.kind == INTEGER and (source == U64 or source == I64):
        add_step(steps, KEEP_53_BITS, source)
    add_cast(steps, F64)
    add_step(steps, ROUND_TO_ODD, F32)
    add_step(steps, THROUGH_FLOAT32, steps.target.storage)
