// Operand 2 has no memory: its address is how far an element lies inside the edge.

fn element(at: vec4u) -> vec4u {
    if bitcast<i32>(at.z) < 0 {
        return vec4u();
    }
    return load1(at.y);
}
