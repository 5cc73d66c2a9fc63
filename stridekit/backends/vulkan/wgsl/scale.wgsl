// Converts an element under a rule with a scale and a shift. They are operands 2 and 3, in the format WORKING.

const ROUND = 0;
const QUANTIZE = 1;
const DEQUANTIZE = 2;
const ENCODE = 3;  // This rule clamps its codes between LOWEST and HIGHEST.

fn is_working(format: Format) -> bool {
    return format.kind == FLOAT && format.bits == WORKING.bits;
}

fn source_value(bits: Wide) -> Real {
    if is_working(SOURCE) {
        return real(bits);
    }
    if SOURCE.kind != FLOAT && SOURCE.bits < 32 {
        return Real(bitcast<i32>(extended(bits, SOURCE).x));
    }
    return real(as_float(decoded(bits, SOURCE), WORKING));
}

// Returns its argument. The compiler cannot know that, so it cannot fuse the operations on either side into one.
fn rounded(value: Real) -> Real {
    return real(bits_of(value) ^ Wide(job.zero));
}

// Rounds to the nearest integer, with ties to even. Some devices' own `round` breaks ties otherwise in float64.
fn nearest(value: Real) -> Real {
    let least_whole = Real(1u << (WORKING.fraction_bits / 2)) * Real(1u << ((WORKING.fraction_bits + 1) / 2));
    let size = rounded(abs(value) + least_whole) - least_whole;
    return select(value, select(size, -size, value < 0), abs(value) < least_whole);
}

fn scaled(x: Real, scale: Real, shift: Real) -> Real {
    if RULE == QUANTIZE {
        let steps = x / scale;
        let no_steps = is_nan(bits_of(x), WORKING) | (scale == 0);
        return select(nearest(steps), Real(), no_steps) + shift;
    }
    if RULE == ENCODE {
        let nan = is_nan(bits_of(x), WORKING);
        let steps = select(rounded(x / scale), Real(), nan | (scale == 0));
        let sum = select(steps, nearest(steps), TARGET.kind == INTEGER && nearest(shift) == shift) + shift;
        let clamped = select(select(sum, HIGHEST, sum > HIGHEST), LOWEST, sum < LOWEST);
        return select(clamped, x, nan && TARGET.kind == FLOAT);
    }
    if RULE == DEQUANTIZE {
        return rounded(x - shift) * scale;
    }
    return rounded(x * scale) + shift;
}

fn element(at: vec4u) -> vec4u {
    let x = source_value(native(load1(at.y).xy, SOURCE));
    var bits = bits_of(scaled(x, real(load2(at.z).xy), real(load3(at.w).xy)));
    let source = decoded(bits_of(x), WORKING);
    let value = decoded(bits, WORKING);
    if !is_working(TARGET) {
        bits = encoded(value, TARGET, true);
    }
    note_faults(source, value, bits, true);
    note_if((RULE == QUANTIZE || (RULE == ENCODE && TARGET.kind == INTEGER)) && source.nan, INVALID);
    return vec4u(native(bits, TARGET), 0, 0);
}
