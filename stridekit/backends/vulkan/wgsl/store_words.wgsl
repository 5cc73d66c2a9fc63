// Writes a target of 4-, 8- or 16-byte elements. Each is stored at once and fills its cell, so `flush`, `in_lane` and
// `from_lane` have nothing to do. They exist because the walks call them for store_bytes.wgsl.

@group(0) @binding(0) var<storage, read_write> operand0: array<Cell>;

fn store(address: u32, cell: Cell) {
    operand0[address / WIDTH] = cell;
}

fn flush() {}

fn in_lane(cell: Cell, lane: u32) -> Cell {
    return cell;
}

fn from_lane(cell: Cell, lane: u32) -> Cell {
    return cell;
}
