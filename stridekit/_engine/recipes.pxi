# A conversion as a short list of steps, each over a batch of numbers that stays in the nearest cache.

cdef enum Action:
    SWAP, UNWRAP, DECODE, STICKY, SCALING, NIBBLES, CLAMP, TO_ODD, ENCODE, WRAP_UP

cdef struct Step:
    Action action
    int source, target

cdef struct Steps:
    int count
    Step step[10]
    Rule rule
    int format  # Of the numbers after the steps so far.
    int goal
    Py_ssize_t source_width, target_width, scale_width
    i64 low
    u64 high


cdef inline Py_ssize_t width_of(int format) noexcept nogil:
    format &= ~SWAPPED
    if format <= I64:
        return 1 << format // 2
    return 8 if format == F64 else 4 if format == F32 else 2 if format == F16 or format == BF16 else 1


cdef inline int plain_format(int format) noexcept nogil:
    """The format of C's in which the numbers of another are held on their way in and out."""
    return format if format <= F64 else I8 if format == I4 else U8 if format <= U4 else F32


cdef inline void add_step(Steps* steps, Action action, int target) noexcept nogil:
    steps.step[steps.count] = Step(action, steps.format, target)
    steps.count += 1
    steps.format = target


cdef void plan_steps(Steps* steps, const Recipe* recipe) noexcept nogil:
    cdef int source = recipe.source & ~SWAPPED, goal = recipe.target & ~SWAPPED
    steps.count, steps.rule, steps.format, steps.goal = 0, recipe.rule, source, goal
    steps.source_width, steps.target_width = width_of(source), width_of(goal)
    steps.scale_width = 0 if recipe.working < 0 else width_of(recipe.working)
    if recipe.source & SWAPPED:
        add_step(steps, SWAP, source)
    if source != goal or recipe.working >= 0 or recipe.rule >= PACK:
        if source > F64:
            add_step(steps, UNWRAP, plain_format(source))
        if recipe.rule >= PACK:
            plan_wrapping(steps, U16)
            add_step(steps, NIBBLES, U16)
            plan_wrapping(steps, goal)
        elif recipe.rule == CAST and steps.format <= I64 and plain_format(goal) <= I64 and goal != BOOL:
            plan_wrapping(steps, plain_format(goal))
        else:
            plan_arithmetic(steps, recipe.working)
        if goal > BOOL:
            add_step(steps, WRAP_UP, goal)
    if recipe.target & SWAPPED:
        add_step(steps, SWAP, goal)


cdef inline void plan_wrapping(Steps* steps, int target) noexcept nogil:
    """Between integers, where the sign matters only to a source that is widened."""
    if width_of(target) > width_of(steps.format):
        add_step(steps, DECODE, target | 1)
    elif width_of(target) < width_of(steps.format):
        steps.format |= 1
        add_step(steps, ENCODE, target)


cdef void plan_arithmetic(Steps* steps, int working) noexcept nogil:
    """From one of C's formats to another, through a hub in which no value is rounded before its time."""
    cdef int source = steps.format, target = plain_format(steps.goal), middle = working
    cdef int bits = 4 if steps.goal == U4 or steps.goal == I4 else 8 * width_of(target)
    cdef bint signed_ = target % 2, narrow = steps.goal >= F16
    steps.low, steps.high = -1LL << bits - 1 if signed_ else 0, ~0ULL >> 64 - bits + signed_
    if working >= 0:
        pass
    elif source >= F32:
        middle = source
    elif target >= F32:
        middle = F64 if narrow and source >= U32 else target
    else:
        middle = I32 if source < U32 or source == I32 else I64
    cdef bint clamps = steps.rule == ROUND and middle < F32 and steps.goal != BOOL
    if source == U64 and clamps:
        add_step(steps, CLAMP, U64)
        clamps = False
    if working < 0 and narrow and (source == U64 or source == I64):
        add_step(steps, STICKY, source)
    # Scaling reads or writes short integers itself, so that its arithmetic overlaps the wait for memory.
    cdef bint scales_to_integers = working == F32 and target <= I16 and steps.goal != BOOL
    if source != middle and not (working == F32 and source <= I16 and not scales_to_integers):
        add_step(steps, DECODE, middle)
    if scales_to_integers:
        add_step(steps, SCALING, target)
        return
    if working >= 0:
        add_step(steps, SCALING, middle)
    if clamps:
        add_step(steps, CLAMP, middle)
    if narrow and middle == F64:
        add_step(steps, TO_ODD, F32)
    elif middle != target:
        add_step(steps, ENCODE, BOOL if steps.goal == BOOL else target)


cdef address convert(
    const Steps* steps, address target, address source, Py_ssize_t count, address scale, address shift, Scratch* scratch
) noexcept nogil:
    """At most BATCH numbers. They go to `target` or, for 0, to scratch; returns where they are."""
    cdef address into
    for place in range(steps.count):
        into = target if target and place == steps.count - 1 else <address>scratch.numbers[place % 2]
        run_step(steps, steps.step[place], into, source, count, scale, shift)
        source = into
    if target and not steps.count:
        move_bytes(target, source, count * steps.target_width)
    return source


cdef void run_step(
    const Steps* steps, Step step, address to, address at, Py_ssize_t n, address scale, address shift
) noexcept nogil:
    if step.action == DECODE:
        if step.target == F32:
            decode_from(line(<f32*>to, n), step.source, at)
        elif step.target == F64:
            decode_from(line(<f64*>to, n), step.source, at)
        elif step.target == I32:
            decode_from(line(<i32*>to, n), step.source, at)
        elif step.target == I16:
            decode_from(line(<i16*>to, n), step.source, at)
        else:
            decode_from(line(<i64*>to, n), step.source, at)
    elif step.action == ENCODE:
        if step.source == F32:
            encode_to(step.target, to, line(<f32*>at, n), steps)
        elif step.source == F64:
            encode_to(step.target, to, line(<f64*>at, n), steps)
        elif step.source == I32:
            encode_to(step.target, to, line(<i32*>at, n), steps)
        elif step.source == I16:
            encode(line(<u8*>to, n), line(<i16*>at, n))
        else:
            encode_to(step.target, to, line(<i64*>at, n), steps)
    elif step.action == SCALING:
        scale_step(steps, step, to, at, n, scale, shift)
    elif step.action == UNWRAP:
        unwrap(to, step.source, at, n)
    elif step.action == WRAP_UP:
        wrap_up(step.target, to, at, n)
    elif step.action == SWAP:
        swap(to, at, n, width_of(step.source))
    elif step.action == TO_ODD:
        round_to_odd(line(<f32*>to, n), line(<f64*>at, n))
    elif step.action == NIBBLES:
        move_nibbles(line(<u16*>to, n), line(<u16*>at, n), steps.rule == PACK)
    elif step.action == STICKY and step.source == I64:
        keep_53_bits(line(<i64*>to, n), line(<i64*>at, n))
    elif step.action == STICKY:
        keep_53_bits(line(<u64*>to, n), line(<u64*>at, n))
    elif step.source == I32:
        clamp[i32](line(<i32*>to, n), line(<i32*>at, n), max(steps.low, -1LL << 31), min(steps.high, ~0ULL >> 33))
    elif step.source == I64:
        clamp[i64](line(<i64*>to, n), line(<i64*>at, n), steps.low, min(steps.high, ~0ULL >> 1))
    else:
        clamp[u64](line(<u64*>to, n), line(<u64*>at, n), 0, steps.high)


cdef void scale_step(
    const Steps* steps, Step step, address to, address at, Py_ssize_t n, address scale, address shift
) noexcept nogil:
    if step.source == F64:
        scale_from(line(<f64*>to, n), line(<f64*>at, n), scale, shift, steps.rule)
    elif step.source == U8:
        scale_from(line(<f32*>to, n), line(<u8*>at, n), scale, shift, steps.rule)
    elif step.source == I8:
        scale_from(line(<f32*>to, n), line(<i8*>at, n), scale, shift, steps.rule)
    elif step.source == U16:
        scale_from(line(<f32*>to, n), line(<u16*>at, n), scale, shift, steps.rule)
    elif step.source == I16:
        scale_from(line(<f32*>to, n), line(<i16*>at, n), scale, shift, steps.rule)
    elif step.target == F32:
        scale_from(line(<f32*>to, n), line(<f32*>at, n), scale, shift, steps.rule)
    elif step.target <= I8:
        scale_into(line(<u8*>to, n), line(<f32*>at, n), scale, shift, steps)
    else:
        scale_into(line(<u16*>to, n), line(<f32*>at, n), scale, shift, steps)


cdef inline void scale_from(
    real[::1] target, number[::1] source, address scale, address shift, Rule rule
) noexcept nogil:
    cdef real[::1] scales = line(<real*>scale, target.shape[0]), shifts = line(<real*>shift, target.shape[0])
    if rule == ROUND:
        scale_to_floats(target, source, scales, shifts, ROUND)
    elif rule == DEQUANTIZE:
        scale_to_floats(target, source, scales, shifts, DEQUANTIZE)
    elif real is f64:  # In float32, quantizing goes straight to integers.
        scale_to_floats(target, source, scales, shifts, QUANTIZE)


cdef inline void scale_into(
    small[::1] target, f32[::1] source, address scale, address shift, const Steps* steps
) noexcept nogil:
    cdef f32[::1] scales = line(<f32*>scale, target.shape[0]), shifts = line(<f32*>shift, target.shape[0])
    if steps.rule == QUANTIZE:
        scale_to_integers(target, source, scales, shifts, QUANTIZE, steps.low, steps.high)
    else:
        scale_to_integers(target, source, scales, shifts, ROUND, steps.low, steps.high)


cdef inline void decode_from(hub[::1] target, int format, address at) noexcept nogil:
    """A hub is never asked for a format that it does not hold, so those loops are not compiled."""
    cdef Py_ssize_t n = target.shape[0]
    if format == U8:
        decode(target, line(<u8*>at, n))
    elif format == I8:
        decode(target, line(<i8*>at, n))
    elif hub is i16:
        pass
    elif format == U16:
        decode(target, line(<u16*>at, n))
    elif format == I16:
        decode(target, line(<i16*>at, n))
    elif hub is i32:
        pass
    elif format == U32:
        decode(target, line(<u32*>at, n))
    elif format == I32:
        decode(target, line(<i32*>at, n))
    elif format == U64:
        decode(target, line(<u64*>at, n))
    elif format == I64:
        decode(target, line(<i64*>at, n))
    elif hub is f64:
        decode(target, line(<f32*>at, n))


cdef inline void encode_to(int format, address to, hub[::1] source, const Steps* steps) noexcept nogil:
    cdef Py_ssize_t n = source.shape[0]
    if format == BOOL:
        test_nonzero(line(<u8*>to, n), source)
    elif format == U8:
        to_integers(line(<u8*>to, n), source, steps)
    elif format == I8:
        to_integers(line(<i8*>to, n), source, steps)
    elif format == U16:
        to_integers(line(<u16*>to, n), source, steps)
    elif format == I16:
        to_integers(line(<i16*>to, n), source, steps)
    elif format == U32:
        to_integers(line(<u32*>to, n), source, steps)
    elif format == I32:
        to_integers(line(<i32*>to, n), source, steps)
    elif format == U64:
        to_integers(line(<u64*>to, n), source, steps)
    elif format == I64:
        to_integers(line(<i64*>to, n), source, steps)
    elif hub is f32:
        encode(line(<f64*>to, n), source)
    elif hub is f64:
        encode(line(<f32*>to, n), source)


cdef inline void to_integers(number[::1] target, hub[::1] source, const Steps* steps) noexcept nogil:
    if hub in real:
        saturate(target, source, steps.low, steps.high, steps.rule == ROUND)
    else:
        encode(target, source)


cdef inline Minifloat minifloat(int format) noexcept nogil:
    if format == F16:
        return Minifloat(10, 15, 0x7C00, 0x7E00)
    return Minifloat(3, 7, 0x7F, 0x7F) if format == E4M3 else Minifloat(2, 15, 0x7C, 0x7E)


cdef void unwrap(address to, int format, address at, Py_ssize_t n) noexcept nogil:
    if format == BF16:
        widen_bfloats(line(<u32*>to, n), line(<u16*>at, n))
    elif format == F16:
        widen_minifloats(line(<u32*>to, n), line(<u16*>at, n), minifloat(F16))
    elif format > F16:
        widen_minifloats(line(<u32*>to, n), line(<u8*>at, n), minifloat(format))
    elif format == BOOL:
        test_nonzero(line(<u8*>to, n), line(<u8*>at, n))
    else:
        keep_nibbles(line(<u8*>to, n), line(<u8*>at, n), 8 if format == I4 else 0)


cdef void wrap_up(int format, address to, address at, Py_ssize_t n) noexcept nogil:
    if format == BF16:
        narrow_bfloats(line(<u16*>to, n), line(<u32*>at, n))
    elif format == F16:
        narrow_minifloats(line(<u16*>to, n), line(<u32*>at, n), minifloat(F16))
    elif format > F16:
        narrow_minifloats(line(<u8*>to, n), line(<u32*>at, n), minifloat(format))
    else:
        keep_nibbles(line(<u8*>to, n), line(<u8*>at, n), 0)


cdef void swap(address to, address at, Py_ssize_t n, Py_ssize_t width) noexcept nogil:
    if width == 2:
        swap_bytes(line(<u16*>to, n), line(<u16*>at, n))
    elif width == 4:
        swap_bytes(line(<u32*>to, n), line(<u32*>at, n))
    else:
        swap_bytes(line(<u64*>to, n), line(<u64*>at, n))
