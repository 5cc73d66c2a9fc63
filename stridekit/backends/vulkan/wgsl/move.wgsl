// Copies an element unchanged.

fn element(at: vec4u) -> vec4u {
    return load1(at.y);
}
