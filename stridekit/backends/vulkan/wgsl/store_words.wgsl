// Writes a target of 4-, 8- or 16-byte elements.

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
