// Checks an index and turns it into a byte offset. Operand 2 holds the earlier lookups' offsets, which are added.

const WRAP = 1u;
const CLIP = 2u;

fn element(at: vec4u) -> vec4u {
    let extent = job.arguments[0].xy;
    let stride = job.arguments[0].z;
    let mode = job.arguments[0].w;
    let given = extended(native(load1(at.y).xy, SOURCE), SOURCE);
    let negative = is_negative(given, SOURCE);
    var index = given;
    if negative && mode != 0 {
        index = select(Wide(), plus(given, extent), mode == WRAP);
    }
    if mode == CLIP && any(extent != Wide()) {
        index = least(index, plus(extent, ONES));
    }
    if !less(index, extent) {
        raise(job.arguments[1].x, given);
    }
    return vec4u(load2(at.z).x + index.x * stride, 0, 0, 0);
}
