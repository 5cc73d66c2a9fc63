// Copies an element that lies in the triangle, and gives zero for any other. Operand 2 has no memory. Its address says
// how far an element lies inside the triangle, and is negative outside.

fn element(at: vec4u) -> vec4u {
    if bitcast<i32>(at.z) < 0 {
        return vec4u();
    }
    return load1(at.y);
}
