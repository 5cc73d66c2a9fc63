// Makes float32 the type in which scale.wgsl does its arithmetic.

alias Real = f32;

fn real(bits: Wide) -> Real {
    return bitcast<f32>(bits.x);
}

fn bits_of(value: Real) -> Wide {
    return Wide(bitcast<u32>(value), 0);
}
