# The plan of a "blocking", which copies an array into a blocked layout such as nChw4c, and fills the padding with zeros
# in the same pass.
#
# A "block" is all the inner dims of the target together. A "matrix" is the blocks along the target's next dim, which
# adjoin. With 6 channels a to f and 3 pixels, the target has two matrices of three blocks:
#
#     [a0 b0 c0 d0][a1 b1 c1 d1][a2 b2 c2 d2]   [e0 f0 0 0][e1 f1 0 0][e2 f2 0 0]
#
# A dim of the source is "padded" if its extent is no multiple of its blocks. Each padded dim has one bit. The "edges"
# of a matrix are the bits of the padded dims whose last indices it holds. Only a matrix with edges has padding.
#
# A unit of work is one run of the target: either a "chunk" of a long matrix, or a "batch" of short matrices, each of
# which is a single chunk. A blocking needs no search, so it is quick to start.

from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.loops cimport MAX_DIMS, SOURCE, TARGET, Loops, ceil_div, count_of
from stridekit._engine.plan.machine cimport LANE, LINE, Costs, Distance, Machine, distance_of, may_stream
from stridekit._engine.plan.plans cimport Job


cdef enum:
    MAX_BLOCK = 256  # A block has at most this many elements.
    MAX_PADDED_DIMS = 8  # The bits of the padded dims fit in a byte.
    MAX_CHUNK_BYTES = 16 << 10  # A chunk is planned with at most this many bytes. A last chunk may have twice as many.

cdef enum:  # These number the first two loops of a blocking's job. The job always has both.
    ALONG_MATRIX = 0
    ALONG_BATCH = 1

cdef struct Blocking:
    # The router describes the blocks in these fields. The job's loops lead from block to block.
    Py_ssize_t width  # An element of the source has this many bytes.
    Py_ssize_t count  # A block has this many elements.
    Py_ssize_t offsets[MAX_BLOCK]  # In the source, each element lies this many bytes after the first of its block.
    Py_ssize_t last_offset  # This is the greatest of the offsets.
    unsigned char padded_at[MAX_BLOCK]  # Each element of a block is padding if its matrix has any of these edges.
    unsigned char loop_edges[MAX_DIMS]  # A matrix has these edges if it is the last along the loop of this number.
    unsigned char common_edges  # Every matrix has these edges.
    Py_ssize_t block_step  # The blocks of a matrix start this many bytes apart in the source.
    address source_end  # No byte may be read from this address on.

    # `plan_blocking` sets these fields.
    bint transposes  # This says whether the source is contiguous along a matrix. Otherwise it is so along a block.
    Py_ssize_t last_data_bytes  # If a block is one run of the source, it has this many bytes of data at an edge.
    Py_ssize_t chunk  # A chunk has this many blocks. The last chunk of a matrix also takes those that are left over.
    Py_ssize_t batch  # A batch has this many matrices. The last batch may have fewer.
    bint shares_source  # This says whether the matrices along the batch lie within each other in the source.
    Py_ssize_t chunks  # A matrix has this many chunks.
    Py_ssize_t batches  # The loop ALONG_BATCH has this many batches.
    Py_ssize_t units  # The job has this many units of work.
    Py_ssize_t ahead  # The source is prefetched this many bytes ahead.
    Py_ssize_t target_ahead  # The target is prefetched this many bytes ahead.
    bint streams  # This says whether the stores are non-temporal.
    double cost  # The job is estimated to take this many cycles on one thread.


cdef inline bint plan_blocking(Blocking* plan, const Job* job, const Machine* machine) noexcept nogil:
    """Choose the kernel and the units of work, and estimate the cost. Return False if neither kernel suits the job."""
    cdef Py_ssize_t length = job.loops.dims[ALONG_MATRIX].extent
    cdef Py_ssize_t block_bytes = plan.count * plan.width
    plan.transposes = not find_run(plan)
    if plan.transposes:
        if plan.block_step != plan.width or plan.width not in (1, 2, 4, 8):
            return False
        if block_bytes < machine.vector and (block_bytes not in (4, 8, LANE) or length * plan.width < machine.vector):
            return False
    elif block_bytes not in (LANE, 2 * LANE, LINE):  # Tiles move narrower blocks several at a time.
        return False
    if length < machine.least_matrix_blocks:
        return False
    plan.streams = may_stream(machine, job.footprint, 1)
    choose_units(plan, &job.loops, machine)
    plan.cost = blocking_cost(plan, job, machine)
    return True


cdef inline bint find_run(Blocking* plan) noexcept nogil:
    """Return whether a block is one run of the source, whose padding is at its end. If so, set `last_data_bytes`."""
    cdef unsigned char edges = plan.padded_at[plan.count - 1]
    cdef Py_ssize_t data_count = 0
    if edges & (edges - 1):  # Several dims are padded, so the amount of padding differs from edge to edge.
        return False
    for place in range(plan.count):
        if plan.offsets[place] != place * plan.width:
            return False
        if not plan.padded_at[place]:
            if data_count < place:
                return False
            data_count += 1
    plan.last_data_bytes = data_count * plan.width
    return True


cdef inline void choose_units(Blocking* plan, const Loops* loops, const Machine* machine) noexcept nogil:
    """Choose the chunks and the batches, and how far ahead the source is prefetched."""
    cdef Py_ssize_t length = loops.dims[ALONG_MATRIX].extent
    cdef Py_ssize_t matrices = loops.dims[ALONG_BATCH].extent
    cdef Py_ssize_t block_bytes = plan.count * plan.width
    cdef Py_ssize_t grain = machine.vector // plan.width if plan.transposes else LINE // LANE  # This divides a chunk.
    cdef Py_ssize_t unit_bytes = min(machine.tile_bytes, <Py_ssize_t>MAX_CHUNK_BYTES)
    plan.shares_source = not plan.transposes and 0 < loops.dims[ALONG_BATCH].step[SOURCE] < plan.block_step
    if plan.streams and not plan.shares_source:  # Short units keep the memory busy.
        unit_bytes //= machine.small_tile_divisor
    plan.chunk = unit_bytes // block_bytes
    if plan.shares_source:  # The source of a chunk must stay in cache until all of the matrices have had their turn.
        plan.chunk = min(plan.chunk, max(machine.shared_chunk_bytes // plan.block_step, machine.least_block_rows))
    plan.chunk = max(plan.chunk // grain, 1) * grain
    plan.chunks = max(length // plan.chunk, 1)
    if plan.chunks == 1:
        plan.chunk = length

    cdef Py_ssize_t chunk_bytes = plan.chunk * block_bytes
    plan.batch = 1
    if plan.chunks == 1:
        plan.batch = max(min(unit_bytes // chunk_bytes, matrices), 1)
    plan.batches = ceil_div(matrices, plan.batch)
    plan.units = count_of(loops) // (length * matrices) * plan.chunks * plan.batches

    cdef Py_ssize_t chunks_ahead = ceil_div(machine.bytes_ahead, chunk_bytes)
    if not plan.transposes:
        plan.ahead = max(plan.chunk * plan.block_step, machine.bytes_ahead)
    elif plan.chunks == 1:
        plan.ahead = chunks_ahead * loops.dims[ALONG_BATCH].step[SOURCE]
    else:
        plan.ahead = chunks_ahead * plan.chunk * plan.width
    plan.target_ahead = max(machine.bytes_ahead, chunk_bytes)
    if plan.shares_source and plan.chunks > 1:  # The next unit writes the same chunk of the next matrix.
        plan.target_ahead = loops.dims[ALONG_BATCH].step[TARGET]


cdef inline double blocking_cost(const Blocking* plan, const Job* job, const Machine* machine) noexcept nogil:
    cdef const Costs* costs = &machine.costs
    cdef Distance distance = distance_of(machine, job.footprint)
    cdef Py_ssize_t elements = count_of(&job.loops) * plan.count
    cdef Py_ssize_t size = elements * plan.width
    cdef Py_ssize_t word = LANE if plan.transposes else min(plan.count * plan.width, machine.vector)
    cdef double work = size * (costs.load + costs.store) / word + plan.units * costs.tile
    if job.converts:
        work += size * costs.converted_byte
    cdef double written_line = costs.streamed_line if plan.streams else costs.written_line[<int>distance]
    cdef double memory = (size * costs.read_line[<int>distance] + elements * job.target_width * written_line) / LINE
    return work + memory - costs.overlap * min(work, memory)
