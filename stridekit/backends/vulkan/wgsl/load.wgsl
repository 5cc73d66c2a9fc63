// Reads operand $slot. In registers an element of any width is a vec4u, lowest word first.

@group(0) @binding($slot) var<storage, read> operand$slot: array<$cell>;

fn load$slot(address: u32) -> vec4u {
    let cell = operand$slot[address / max(${width}u, 4)];
    var bits = $widened;
    if $width < 4 {
        bits.x = extractBits(bits.x, 8 * (address % 4), 8 * min(${width}u, 4));
    }
    return bits;
}
