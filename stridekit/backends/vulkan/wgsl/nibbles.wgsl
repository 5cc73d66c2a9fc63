// Packs the low halves of two bytes into one byte if PACKS is set, and else unpacks one byte into two.

fn element(at: vec4u) -> vec4u {
    let bits = load1(at.y).x;
    return vec4u((bits & 0x0F) | select((bits << 4) & 0x0F00, (bits >> 4) & 0xF0, PACKS), 0, 0, 0);
}
