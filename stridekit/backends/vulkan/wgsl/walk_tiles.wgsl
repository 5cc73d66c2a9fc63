// Transposes through workgroup memory. Dim 0 runs along the target's memory and dim 1 along the source's. A workgroup
// reads a tile with its threads side by side in dim 1, and writes it with them side by side in dim 0. A tile is
// 2 ** tile_shift cells in dim 1, so that three colour channels fill one about as well as a large matrix does.

const CELLS = 1024u;

var<workgroup> tile: array<Cell, CELLS + CELLS / 32>;

// Returns a cell's index in `tile`. A spare cell after every 32 spreads rows and columns alike over all memory banks.
fn padded(cell: u32) -> u32 {
    return cell + cell / 32;
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(local_invocation_index) thread: u32,
    @builtin(workgroup_id) id: vec3u,
    @builtin(num_workgroups) groups: vec3u,
) {
    let number = id.y * groups.x + id.x;
    if number >= job.count {
        return;
    }
    let shifts = vec2u(countTrailingZeros(CELLS) - job.tile_shift, job.tile_shift);
    let cells = vec2u(1) << shifts;
    let size = cells * vec2u(LANES, 1);
    let extents = vec2u(job.dims[0].extent, job.dims[1].extent);
    let tiles = (extents + size - 1) / size;
    let corner = vec2u(number % tiles.x, number / tiles.x % tiles.y) * size;
    let inside = extents - corner;
    let along = job.dims[0].strides;
    let across = job.dims[1].strides;
    let base = locate(number / tiles.x / tiles.y, 2) + corner.x * along + corner.y * across;

    for (var turn = 0u; turn < CELLS / THREADS; turn++) {
        let cell = turn * THREADS + thread;
        let place = vec2u((cell >> shifts.y) * LANES, cell & (cells.y - 1));
        var packed = Cell();
        for (var lane = 0u; lane < LANES; lane++) {
            if place.x + lane < inside.x && place.y < inside.y {
                packed |= in_lane(narrowed(element(base + (place.x + lane) * along + place.y * across)), lane);
            }
        }
        tile[padded(cell)] = packed;
    }
    workgroupBarrier();
    for (var turn = 0u; turn < CELLS / THREADS; turn++) {
        let cell = turn * THREADS + thread;
        let place = vec2u(cell & (cells.x - 1), cell >> shifts.x);
        let packed = tile[padded((place.x << shifts.y) + place.y)];
        for (var lane = 0u; lane < LANES; lane++) {
            let column = place.x * LANES + lane;
            if column < inside.x && place.y < inside.y {
                store(base.x + column * along.x + place.y * across.x, from_lane(packed, lane));
            }
        }
        flush();
    }
}
