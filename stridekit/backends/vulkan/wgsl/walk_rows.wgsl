// Walks the target in memory order, so that neighbouring threads write neighbouring words. A thread takes the LANES
// elements that make a word.

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let first = (id.y * groups.x * THREADS + id.x) * LANES;
    var at = vec4u();
    var left_in_row = 0u;
    for (var lane = 0u; lane < LANES && first + lane < job.count; lane++) {
        if left_in_row == 0 {
            at = locate(first + lane, 0);
            left_in_row = job.dims[0].extent - (first + lane) % job.dims[0].extent;
        }
        if is_due(at) {
            store(at.x, narrowed(element(at)));
        }
        at += job.dims[0].strides;
        left_in_row--;
    }
    flush();
}
