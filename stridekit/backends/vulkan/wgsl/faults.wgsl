// Tells the host of overflow and invalid values, by the bits OVERFLOW and INVALID.

fn note_if(met: bool, fault: u32) {
    if met {
        atomicOr(&flag.raised, fault);
    }
}

fn is_finite(number: Number) -> bool {
    return !number.nan & (number.exponent < BEYOND / 2);
}

// Returns whether NumPy would report a cast of this float as invalid. NumPy casts by way of an integer of at least
// 32 bits, and reports only the values that do not fit that integer.
fn is_past_casting(number: Number) -> bool {
    let top = select(31, 63, TARGET.bits == 64);
    if number.negative && number.exponent == top {
        return any(right(number.significand ^ TOP, u32(63 - top)) != Wide());
    }
    return number.exponent >= top + i32(!number.negative && !TARGET.is_signed && TARGET.bits >= 32);
}

// Notes the faults of one conversion. `source` is the input, `value` is the input after any scaling, and `result` holds
// the bits that are stored.
fn note_faults(source: Number, value: Number, result: Wide, rounds: bool) {
    let holds_nan = TARGET.kind == BOOL || any(TARGET.nan != Wide());
    note_if(value.nan & !(source.nan & holds_nan), INVALID);
    note_if(TARGET.kind == INTEGER && !rounds && is_past_casting(value), INVALID);
    note_if(is_finite(source) & is_code(magnitude_of(result, TARGET), TARGET.infinity), OVERFLOW);
}
