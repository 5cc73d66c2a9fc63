fn element(at: vec4u) -> vec4u {
    let bits = load1(at.y).x;
    return vec4u((bits & 0x0F) | select((bits << 4) & 0x0F00, (bits >> 4) & 0xF0, PACKS), 0, 0, 0);
}
