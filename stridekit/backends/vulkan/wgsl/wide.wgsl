// Implements unsigned 64-bit integers as pairs of words (low, high), because not every device has them.

alias Wide = vec2u;

const ONE = Wide(1, 0);
const ONES = Wide(0xFFFFFFFF);
const TOP = Wide(0, 0x80000000);

fn less(a: Wide, b: Wide) -> bool {
    return select(a.y < b.y, a.x < b.x, a.y == b.y);
}

fn least(a: Wide, b: Wide) -> Wide {
    return select(b, a, less(a, b));
}

fn plus(a: Wide, b: Wide) -> Wide {
    return a + b + Wide(0, u32(a.x + b.x < a.x));
}

fn negated_if(a: Wide, condition: bool) -> Wide {
    return select(a, plus(~a, ONE), condition);
}

// `left` and `right` shift by any number of places, and give 0 for 64 or more.
fn left(a: Wide, places: u32) -> Wide {
    let n = places % 32;
    let near = Wide(a.x << n, (a.y << n) | ((a.x >> 1) >> (31 - n)));
    return select(select(Wide(), Wide(0, near.x), places < 64), near, places < 32);
}

fn right(a: Wide, places: u32) -> Wide {
    let n = places % 32;
    let near = Wide((a.x >> n) | ((a.y << 1) << (31 - n)), a.y >> n);
    return select(select(Wide(), Wide(near.y, 0), places < 64), near, places < 32);
}

// Shifts right and rounds to the nearest, with ties to even.
fn right_to_even(a: Wide, places: u32) -> Wide {
    let kept = right(a, places);
    let dropped = left(a, 64 - places);
    return plus(kept, Wide(u32(less(TOP, dropped | (kept & ONE))), 0));
}

fn low_bits(count: u32) -> Wide {
    return ~left(ONES, count);
}

fn leading_zeros(a: Wide) -> u32 {
    return select(countLeadingZeros(a.y), 32 + countLeadingZeros(a.x), a.y == 0);
}
