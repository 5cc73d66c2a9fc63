// Converts every number format to and from one exact form, `Number`. It is all integer arithmetic, so a device's own
// rounding and treatment of subnormals play no part. The formats are constants, so the compiler keeps only the branches
// that apply.

const BOOL = 0u;
const INTEGER = 1u;
const FLOAT = 2u;

// A Format describes one dtype. `format_of` in formats.py writes it.
struct Format {
    kind: u32,  // This is BOOL, INTEGER or FLOAT.
    bits: u32,
    is_signed: bool,
    swapped: bool,  // The bytes are stored in the opposite order to the device's.
    fraction_bits: u32,
    bias: i32,
    largest: Wide,  // These are the bits of the largest finite value.
    infinity: Wide,  // These are the bits of infinity, or 0 if the format has none.
    nan: Wide,  // These are the bits of NaN, or 0 if the format has none.
}

// A Number has the magnitude significand * 2 ** (exponent - 63). The significand's top bit is set unless it is 0.
struct Number {
    significand: Wide,
    exponent: i32,
    negative: bool,
    nan: bool,
}

const BEYOND = 4096;  // No format reaches this exponent. Infinity has it, and zero has its negative.

// Converts from a format's byte order to the device's, or back.
fn native(bits: Wide, format: Format) -> Wide {
    if !format.swapped {
        return bits;
    }
    let pairs = ((bits & Wide(0x00FF00FF)) << Wide(8)) | ((bits >> Wide(8)) & Wide(0x00FF00FF));
    return right(((pairs << Wide(16)) | (pairs >> Wide(16))).yx, 64 - format.bits);
}

fn magnitude_of(bits: Wide, format: Format) -> Wide {
    return bits & low_bits(format.bits - u32(format.is_signed));
}

// In a float, any bit above the magnitude counts as the sign, as in ml_dtypes.
fn is_negative(bits: Wide, format: Format) -> bool {
    let signs = select(1u, 0xFFu, format.kind == FLOAT && format.bits < 8);
    return format.is_signed && (right(bits, format.bits - 1).x & signs) != 0;
}

// Returns an integer or a bool widened to 64 bits.
fn extended(bits: Wide, format: Format) -> Wide {
    if format.kind == BOOL {
        return Wide(min(bits.x, 1), 0);
    }
    return select(bits & low_bits(format.bits), bits | ~low_bits(format.bits), is_negative(bits, format));
}

// Returns whether `bits` are a format's special value `code`. A code of 0 means that the format lacks that value.
fn is_code(bits: Wide, code: Wide) -> bool {
    return all(bits == code) & any(code != Wide());
}

fn is_nan(bits: Wide, format: Format) -> bool {
    let magnitude = magnitude_of(bits, format);
    return (less(format.largest, magnitude) & !is_code(magnitude, format.infinity)) | is_code(bits, format.nan);
}

// Returns the Number whose magnitude is whole * 2 ** exponent.
fn normalized(whole: Wide, exponent: i32, negative: bool, nan: bool) -> Number {
    let zeros = leading_zeros(whole);
    return Number(left(whole, zeros), select(exponent + 63 - i32(zeros), -BEYOND, zeros == 64), negative, nan);
}

// Returns the exact value of bits in a format.
fn decoded(bits: Wide, format: Format) -> Number {
    let negative = is_negative(bits, format);
    if format.kind != FLOAT {
        return normalized(negated_if(extended(bits, format), negative), 0, negative, false);
    }
    let magnitude = magnitude_of(bits, format);
    let field = right(magnitude, format.fraction_bits).x;
    let is_normal = field > 0 || format.fraction_bits == 0;
    let whole = (bits & low_bits(format.fraction_bits)) | left(Wide(u32(is_normal), 0), format.fraction_bits);
    let exponent = select(1, i32(field), is_normal) - format.bias - i32(format.fraction_bits);
    let infinite = is_code(magnitude, format.infinity);
    return normalized(whole, select(exponent, BEYOND, infinite), negative, is_nan(bits, format));
}

// Returns a number's bits in an integer format. It is rounded to even or truncated, and saturates. NaN becomes 0.
fn as_integer(number: Number, format: Format, rounds: bool) -> Wide {
    let places = u32(63 - number.exponent);
    let whole = select(right(number.significand, places), right_to_even(number.significand, places), rounds);
    let highest = low_bits(format.bits - u32(format.is_signed));
    let limit = select(highest, select(Wide(), plus(highest, ONE), format.is_signed), number.negative);
    let magnitude = select(least(whole, limit), limit, number.exponent > 63);
    return select(negated_if(magnitude, number.negative) & low_bits(format.bits), Wide(), number.nan);
}

// Returns a number's bits in a float format, rounded to even. A format with no infinity saturates.
fn as_float(number: Number, format: Format) -> Wide {
    // Normal numbers start at this exponent field. It is 0 in a format with no fraction, which has no subnormals.
    let least_field = i32(format.fraction_bits > 0);
    let field = min(number.exponent + format.bias, 1i << (format.bits - u32(format.is_signed) - format.fraction_bits));
    let whole = right_to_even(number.significand, 63 - format.fraction_bits + u32(max(least_field - field, 0)));
    // The leading 1, and a carry out of the rounding, each add one to the exponent's field.
    var finite = plus(left(Wide(u32(max(field - least_field, 0)), 0), format.fraction_bits), whole);
    if format.fraction_bits == 0 {
        finite.x = max(finite.x, 1) - 1;
    }
    let top = select(format.largest, format.infinity, any(format.infinity != Wide()));
    let magnitude = select(least(finite, top), format.nan, number.nan);
    if !format.is_signed {
        return select(magnitude, Wide(), number.negative & !number.nan);
    }
    // In a format with no NaN, a NaN becomes a zero of the opposite sign, as in ml_dtypes.
    let negative = number.negative != (number.nan & all(format.nan == Wide()));
    let sign = left(ONE, format.bits - 1);
    let lacks_negative_zero = all(format.nan == sign);
    return select(magnitude, magnitude | sign, negative & !(lacks_negative_zero & all(magnitude == Wide())));
}

// Returns a number's bits in any format.
fn encoded(number: Number, format: Format, rounds: bool) -> Wide {
    if format.kind == BOOL {
        return Wide(u32(number.nan | any(number.significand != Wide())), 0);
    }
    if format.kind == FLOAT {
        return as_float(number, format);
    }
    return as_integer(number, format, rounds);
}
