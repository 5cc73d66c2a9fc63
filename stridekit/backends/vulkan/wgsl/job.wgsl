// What a dispatch works on. A vec4u of addresses or strides has one entry, in bytes, for each operand: the target,
// the source and two more. Negative strides wrap around.

struct Dim {
    strides: vec4u,
    extent: u32,
}

struct Job {
    origin: vec4u,
    arguments: array<vec4u, 2>,
    count: u32,
    rank: u32,
    tile_shift: u32,
    zero: u32,
    dims: array<Dim, 32>,  // Innermost first.
}

struct Flag {
    raised: atomic<u32>,
    code: u32,
    value: vec2u,
}

// Not a uniform: Mesa's software driver would compile the shader again for each dispatch, with the values built in.
@group(0) @binding(4) var<storage, read> job: Job;
@group(0) @binding(5) var<storage, read_write> flag: Flag;

const THREADS = 256u;

// The addresses of element `index` of the dims from `first` on.
fn locate(index: u32, first: u32) -> vec4u {
    var at = job.origin;
    var rest = index;
    for (var dim = first; dim + 1 < job.rank; dim++) {
        let outer = rest / job.dims[dim].extent;
        at += (rest - outer * job.dims[dim].extent) * job.dims[dim].strides;
        rest = outer;
    }
    return at + rest * job.dims[job.rank - 1].strides;
}

// The first thread to get here tells the host of its bad value.
fn raise(code: u32, value: vec2u) {
    if atomicExchange(&flag.raised, 1u) == 0 {
        flag.code = code;
        flag.value = value;
    }
}
