// Makes float64 the type in which scale.wgsl does its arithmetic.

alias Real = f64;

fn real(bits: Wide) -> Real {
    return bitcast<f64>((u64(bits.y) << 32) | u64(bits.x));
}

fn bits_of(value: Real) -> Wide {
    let bits = bitcast<u64>(value);
    return Wide(u32(bits), u32(bits >> 32));
}
