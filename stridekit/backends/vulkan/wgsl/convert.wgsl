// Converts an element under the rule "cast", or under the rule "round" when there is no scale.

fn element(at: vec4u) -> vec4u {
    var bits = native(load1(at.y).xy, SOURCE);
    if !ROUNDS && SOURCE.kind != FLOAT && TARGET.kind == INTEGER {
        bits = extended(bits, SOURCE) & low_bits(TARGET.bits);
    } else {
        let number = decoded(bits, SOURCE);
        bits = encoded(number, TARGET, ROUNDS);
        note_faults(number, number, bits, ROUNDS);
    }
    return vec4u(native(bits, TARGET), 0, 0);
}
