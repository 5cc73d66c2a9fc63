// Writes a target of 1- or 2-byte elements. A shader can only store words, so a thread collects those of its elements
// that share one. It stores a full word plainly, and changes a word that it shares with other threads atomically.

@group(0) @binding(0) var<storage, read_write> operand0: array<atomic<u32>>;

const ELEMENT_MASK = (1u << (8 * WIDTH)) - 1;

// A thread collects `held_bits` for the word at index `held_word`. `held_mask` marks the bits that it has so far.
var<private> held_word: u32;
var<private> held_bits: u32;
var<private> held_mask: u32;

fn store(address: u32, cell: Cell) {
    if address / 4 != held_word {
        flush();
    }
    held_word = address / 4;
    held_bits |= in_lane(cell, address % 4 / WIDTH);
    held_mask |= in_lane(ELEMENT_MASK, address % 4 / WIDTH);
}

fn flush() {
    if held_mask == 0xFFFFFFFF {
        atomicStore(&operand0[held_word], held_bits);
    } else if held_mask != 0 {
        atomicAnd(&operand0[held_word], ~held_mask);
        atomicOr(&operand0[held_word], held_bits);
    }
    held_bits = 0;
    held_mask = 0;
}

// Returns an element shifted to its place in a word, which holds LANES elements.
fn in_lane(cell: Cell, lane: u32) -> Cell {
    return (cell & ELEMENT_MASK) << (8 * WIDTH * lane);
}

// Returns a word shifted so that the element in `lane` is in its low bits.
fn from_lane(cell: Cell, lane: u32) -> Cell {
    return cell >> (8 * WIDTH * lane);
}
