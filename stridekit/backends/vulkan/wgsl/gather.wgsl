// Gathers an element from the source. Operand 2 holds the byte offsets that resolve.wgsl made of the indices.

fn address(at: vec4u) -> u32 {
    return at.y + load2(at.z).x;
}

// Returns whether the element lies in the part of the source that is bound. A source that is larger than a binding
// takes one dispatch for each part.
fn is_due(at: vec4u) -> bool {
    return address(at) / max(WIDTH, 4) < arrayLength(&operand1);
}

fn element(at: vec4u) -> vec4u {
    return load1(address(at));
}
