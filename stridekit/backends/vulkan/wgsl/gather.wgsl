// Operand 2 holds the byte offsets that resolve.wgsl made of the indices.

fn address(at: vec4u) -> u32 {
    return at.y + load2(at.z).x;
}

// A source larger than a binding takes one dispatch for each window onto it.
fn is_due(at: vec4u) -> bool {
    return address(at) / max(WIDTH, 4) < arrayLength(&operand1);
}

fn element(at: vec4u) -> vec4u {
    return load1(address(at));
}
