// Declares what a dispatch works on. A vec4u of addresses or strides has one entry, in bytes, for each operand: the
// target, the source and two more. A negative stride is stored modulo 2 ** 32, so that adding it wraps around.

struct Dim {
    strides: vec4u,
    extent: u32,
}

struct Job {
    origin: vec4u,  // Each operand's first element has this address within its binding.
    arguments: array<vec4u, 2>,  // Each `element` function gives these words a meaning of its own.
    count: u32,  // The walk visits this many elements, or this many tiles.
    rank: u32,  // This many of `dims` are in use.
    tile_shift: u32,  // A tile has 2 ** tile_shift cells in dim 1.
    zero: u32,  // This is always 0, but the compiler cannot know that. See `rounded` in scale.wgsl.
    dims: array<Dim, 32>,  // The innermost dim comes first.
}

// A shader reports to the host through this struct.
struct Flag {
    raised: atomic<u32>,  // `raise` sets this to 1. A conversion sets the bits of its faults here instead.
    code: u32,  // This tells which lookup or factor held a bad value.
    value: vec2u,  // These are the bits of the bad value.
}

// The job is in a storage buffer. If it were a uniform, Mesa's software driver would compile the shader again for each
// dispatch, with the values built in.
@group(0) @binding(4) var<storage, read> job: Job;
@group(0) @binding(5) var<storage, read_write> flag: Flag;

const THREADS = 256u;

// Returns each operand's address for element number `index`, counted over the dims from `first` on.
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

// Reports a bad value to the host. If several threads find one, only the first is heard.
fn raise(code: u32, value: vec2u) {
    if atomicExchange(&flag.raised, 1u) == 0 {
        flag.code = code;
        flag.value = value;
    }
}
