// Raises the flag for a float of the format WORKING that is NaN or outside the given limits.

// Returns an unsigned integer that sorts as the float's value does. Both zeros give the same one.
fn rank(bits: Wide) -> Wide {
    return negated_if(bits & low_bits(WORKING.bits - 1), is_negative(bits, WORKING)) ^ TOP;
}

fn element(at: vec4u) -> vec4u {
    let bits = load1(at.y).xy;
    if less(rank(bits), rank(job.arguments[0].xy)) || less(rank(job.arguments[0].zw), rank(bits)) {
        raise(job.arguments[1].x, bits);
    }
    return vec4u();
}
