// Every number format, to and from one exact form. It is all integer arithmetic, so no device's rounding or treatment
// of subnormals plays a part. The formats are constants, so the compiler keeps only the branches that apply.

const BOOL = 0u;
const UNSIGNED = 1u;
const SIGNED = 2u;
const FLOAT = 3u;

struct Format {
    kind: u32,
    bits: u32,
    swapped: bool,
    fraction_bits: u32,
    bias: i32,
    overflow: Wide,  // Infinity, or NaN in a format that has none.
    nan: Wide,
}

// significand * 2 ** (exponent - 63), with the significand's top bit set unless it is 0.
struct Number {
    significand: Wide,
    exponent: i32,
    negative: bool,
    nan: bool,
}

const BEYOND = 4096;  // An exponent that no format reaches.

// Between a format's byte order and the device's, either way.
fn native(bits: Wide, format: Format) -> Wide {
    if !format.swapped {
        return bits;
    }
    let pairs = ((bits & Wide(0x00FF00FF)) << Wide(8)) | ((bits >> Wide(8)) & Wide(0x00FF00FF));
    return right(((pairs << Wide(16)) | (pairs >> Wide(16))).yx, 64 - format.bits);
}

fn is_negative(bits: Wide, format: Format) -> bool {
    return format.kind >= SIGNED && (right(bits, format.bits - 1).x & 1) == 1;
}

// An integer or a bool, in 64 bits.
fn extended(bits: Wide, format: Format) -> Wide {
    if format.kind == BOOL {
        return Wide(min(bits.x, 1), 0);
    }
    return select(bits & low_bits(format.bits), bits | ~low_bits(format.bits), is_negative(bits, format));
}

fn is_nan(bits: Wide, format: Format) -> bool {
    let magnitude = bits & low_bits(format.bits - 1);
    return less(format.overflow, magnitude) | all(magnitude == format.nan) | all(bits == format.nan);
}

// whole * 2 ** exponent
fn normalized(whole: Wide, exponent: i32, negative: bool, nan: bool) -> Number {
    let zeros = leading_zeros(whole);
    return Number(left(whole, zeros), select(exponent + 63 - i32(zeros), -BEYOND, zeros == 64), negative, nan);
}

fn decoded(bits: Wide, format: Format) -> Number {
    let negative = is_negative(bits, format);
    if format.kind != FLOAT {
        return normalized(negated_if(extended(bits, format), negative), 0, negative, false);
    }
    let magnitude = bits & low_bits(format.bits - 1);
    let field = right(magnitude, format.fraction_bits).x;
    let whole = (bits & low_bits(format.fraction_bits)) | left(Wide(min(field, 1), 0), format.fraction_bits);
    let exponent = i32(max(field, 1)) - format.bias - i32(format.fraction_bits);
    return normalized(whole, select(exponent, BEYOND, all(magnitude == format.overflow)), negative, is_nan(bits, format));
}

fn as_integer(number: Number, format: Format, rounds: bool) -> Wide {
    let places = u32(63 - number.exponent);
    let whole = select(right(number.significand, places), right_to_even(number.significand, places), rounds);
    let highest = low_bits(format.bits - u32(format.kind == SIGNED));
    let limit = select(highest, select(Wide(), plus(highest, ONE), format.kind == SIGNED), number.negative);
    let magnitude = select(least(whole, limit), limit, number.exponent > 63);
    return select(negated_if(magnitude, number.negative) & low_bits(format.bits), Wide(), number.nan);
}

fn as_float(number: Number, format: Format) -> Wide {
    let field = min(number.exponent + format.bias, 1i << (format.bits - 1 - format.fraction_bits));
    let whole = right_to_even(number.significand, 63 - format.fraction_bits + u32(max(1 - field, 0)));
    // The leading 1, and a carry out of the rounding, each add one to the exponent's field.
    let finite = plus(left(Wide(u32(max(field - 1, 0)), 0), format.fraction_bits), whole);
    let magnitude = select(least(finite, format.overflow), format.nan, number.nan);
    let sign = left(ONE, format.bits - 1);
    let lacks_negative_zero = all(format.nan == sign);
    return select(magnitude, magnitude | sign, number.negative & !(lacks_negative_zero & all(magnitude == Wide())));
}

fn encoded(number: Number, format: Format, rounds: bool) -> Wide {
    if format.kind == BOOL {
        return Wide(u32(number.nan | any(number.significand != Wide())), 0);
    }
    if format.kind == FLOAT {
        return as_float(number, format);
    }
    return as_integer(number, format, rounds);
}
