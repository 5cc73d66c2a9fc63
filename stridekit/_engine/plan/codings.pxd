# The planner of block quantization that finds its own scales, or whose codes are packed two to a byte.
#
# A block is the values that share one scale. It has `length` values side by side in each of its rows, and most blocks
# have only one row. If the scale changes from each value to the next, `length` is 1. A unit of work is a batch of
# neighbouring blocks, which is small enough to stay in cache from when it is measured until it is coded.
# To "measure" a block is to find its extreme values. A "code" is a quantized value.
#
# The planner sorts the job's loops by the strides of the values, and gives each loop one of four roles:
#
#               <-length->
#             / [ block 0 ][ block 1 ][ block 2 ] [ block 3 ][ block 4 ] ...   <- the loop `blocks`
#     `rows`  \ [ block 0 ][ block 1 ][ block 2 ] [ block 3 ][ block 4 ] ...
#               <----------- batch 0 -----------> <------ batch 1 ------ ...
#
# The remaining loops, `outer`, repeat this picture. run/codings.pxd runs the plan.

from libc.string cimport memset

from stridekit._engine.plan.formats cimport Format
from stridekit._engine.plan.loops cimport MAX_DIMS, SCALE, SHIFT, Loop, Loops, ceil_div, count_of, drop_dim, normalize
from stridekit._engine.plan.machine cimport CODING_AHEAD_BYTES, LEAST_CODED_ROW, Machine, may_stream
from stridekit._engine.plan.steps cimport CAST, Recipe, Steps, plan_steps


cdef enum:  # The loops have four operands: these two, then SCALE and SHIFT.
    VALUES = 0
    CODES = 1  # If the codes are packed, their start and their steps count nibbles, and not bytes.
    CODING_OPERANDS = 4

cdef enum:  # These limits make a batch fit the scratch's buffers.
    BATCH_VALUES = 2048  # A row of a batch has at most this many values, unless a single block has more.
    BATCH_BLOCKS = 512  # A batch has at most this many blocks, unless their length is 1.
    PACKED_AT_ONCE = 32768  # A buffer holds this many codes before they are packed, or after they are unpacked.
    WIDEST_BLOCK = 32  # Every instruction set converts this many numbers at a time, or a divisor of this many.
    HALF_RUN_MULTIPLE = 16  # The layout of `pairs_halves` is used only if a half is a multiple of this many values.

cdef enum Scheme:  # A scheme says how the scale of a block is found.
    GIVEN  # The caller supplies the scales and the shifts.
    ABSMAX  # The largest magnitude gets the highest code.
    MINMAX  # The range of the values, widened to include 0, is mapped onto the range of the codes.
    SIGNED  # The value of the largest magnitude gets the lowest code, so the scale may be negative.
    MX  # The scale is the power of two that gives the largest magnitude the exponent of the highest code.
    EXTREMES  # No scale is found. The scale gets the block's highest value, and the shift the magnitude of its lowest.

cdef struct Scaling:  # These numbers say how a scale follows from the extremes of its block.
    Scheme scheme
    float lowest, highest  # The values of the codes span this range.
    float least, largest  # The magnitude of a stored scale must lie in this range, unless it is 0.
    float epsilon  # This is the machine epsilon of the dtype of the scales.
    float reach  # A value above `reach * scale` would be clipped by more than half a quantization step.

cdef struct LoopSubset:  # A subset holds those of a job's loops that have one role.
    int count
    int dims[MAX_DIMS]  # These are the positions of its loops among the job's, from the innermost on.
    Py_ssize_t size  # This is the product of the extents of its loops.

cdef struct CodingPlan:
    # The caller of `plan_coding` fills in this group of fields.
    Scaling scaling
    bint has_codes  # This is false if the job only finds scales.
    bint is_packed  # This is true if each byte holds two 4-bit codes.
    bint decodes  # This is true if the job turns codes into values, and false if it turns values into codes.
    Steps steps  # This conversion takes values to codes, or codes to values.
    Steps to_scales  # This conversion takes the float32 scales that were found to the dtype in which they are stored.
    Steps from_scales  # This conversion takes stored scales back to float32.
    Steps to_shifts  # This conversion takes the float32 shifts that were found to the dtype in which they are stored.

    # `plan_coding` fills in the rest.
    bint is_symmetric  # This is true if kernels/symmetric.pxd may make the codes.
    bint streams  # This is true if the codes are written with non-temporal stores.
    Py_ssize_t length  # A block has this many values side by side.
    Py_ssize_t blocks_per_batch
    Py_ssize_t batches  # The loop `blocks` is cut into this many batches.
    Py_ssize_t pair_distance  # The two values whose codes share a byte lie this many values apart.
    Loop blocks  # This loop leads from one block to its neighbour.
    LoopSubset rows  # These loops lead to the other rows of the same blocks.
    LoopSubset outer  # These loops lead to other blocks.
    Py_ssize_t units  # The whole job has this many batches.
    double cost  # The whole job is estimated to take this many cycles.


cdef inline void plan_cast(Steps* steps, Format source, Format target) noexcept nogil:
    """Plan a plain cast between two formats, with no scales."""
    cdef Recipe recipe = Recipe(CAST, source, target, 0, False, 0, 0)
    plan_steps(steps, &recipe)


cdef inline bint plan_coding(CodingPlan* plan, Loops* loops, const Machine* machine) noexcept nogil:
    """Complete a plan whose first group of fields is filled in. Return False if the layout does not suit it."""
    cdef Py_ssize_t width = plan.steps.target_width if plan.decodes else plan.steps.source_width
    cdef Py_ssize_t code_step = 1 if plan.is_packed else plan.steps.target_width
    normalize(loops)
    plan.pair_distance = 1
    if plan.is_packed and pairs_halves(loops, width):
        # The two halves become one run again, and the kernel that packs them finds each code's partner.
        plan.pair_distance = loops.dims[0].extent
        drop_dim(loops, 1)
        loops.dims[0].extent = 2 * plan.pair_distance
        loops.dims[0].step[CODES] = 1
    cdef const Loop* run = loops.dims
    if not loops.ndim or run.step[VALUES] != width or (plan.has_codes and run.step[CODES] != code_step):
        return False
    assign_loops(plan, loops, width, code_step)
    cut_into_batches(plan)

    cdef Py_ssize_t row = plan.blocks_per_batch * plan.length  # A row of a batch has this many values.
    plan.is_symmetric = (
        plan.scaling.scheme in (ABSMAX, SIGNED, MX)
        and plan.steps.target_width == 1
        and plan.length % WIDEST_BLOCK == 0
        and (not plan.is_packed or plan.length <= PACKED_AT_ONCE)
    )
    plan.streams = plan.is_symmetric and plan.has_codes and not plan.is_packed and row >= machine.least_streamed
    plan.streams &= may_stream(machine, count_of(loops) * (width + 1), 2)
    if not plan.decodes:
        # While it codes one batch, the conversion prefetches the values that will be measured later.
        plan.steps.ahead = row * width if plan.rows.count else max(2 * row * width, <Py_ssize_t>CODING_AHEAD_BYTES)
    cdef double cycles_per_value = 0.15
    plan.cost = count_of(loops) * (cycles_per_value + 2 * machine.costs.conversion / row)

    if plan.has_codes and row < min(LEAST_CODED_ROW, count_of(loops) // LEAST_CODED_ROW):
        return False
    # A batch that is read twice must stay in cache in between. EXTREMES reads its values only once.
    return plan.scaling.scheme == EXTREMES or row * plan.rows.size * width <= machine.far_bytes // 4


cdef inline void assign_loops(
    CodingPlan* plan, const Loops* loops, Py_ssize_t width, Py_ssize_t code_step
) noexcept nogil:
    """Give each loop its role, and so fill in the plan's `length`, `blocks`, `rows` and `outer`."""
    cdef const Loop* run = loops.dims
    cdef int next_dim = 0  # The loops from this one on have no role yet.
    plan.length = 1
    if is_within_block(run) and (plan.scaling.scheme != GIVEN or run.extent <= BATCH_VALUES):
        plan.length = run.extent
        next_dim += 1

    memset(&plan.blocks, 0, sizeof(Loop))
    plan.blocks.extent = 1
    if next_dim < loops.ndim and continues_run(plan, &loops.dims[next_dim], width, code_step):
        plan.blocks = loops.dims[next_dim]
        next_dim += 1

    plan.rows.count = plan.outer.count = 0
    plan.rows.size = plan.outer.size = 1
    for dim in range(next_dim, loops.ndim):
        if plan.scaling.scheme != GIVEN and is_within_block(&loops.dims[dim]):
            add_dim(&plan.rows, loops, dim)
        else:
            add_dim(&plan.outer, loops, dim)


cdef inline void cut_into_batches(CodingPlan* plan) noexcept nogil:
    """Choose how many blocks make a batch, and count the batches."""
    cdef Py_ssize_t values = BATCH_VALUES // (2 if plan.rows.count else 1)
    cdef Py_ssize_t blocks = values
    if plan.length > 1:
        blocks = max(min(values // plan.length, BATCH_BLOCKS), 1)
    plan.blocks_per_batch = min(blocks, plan.blocks.extent)
    plan.batches = ceil_div(plan.blocks.extent, plan.blocks_per_batch)
    plan.units = plan.batches * plan.outer.size


cdef inline bint is_within_block(const Loop* loop) noexcept nogil:
    """Return whether a loop stays in one block, which it does if it moves neither the scale nor the shift."""
    return loop.step[SCALE] == 0 and loop.step[SHIFT] == 0


cdef inline bint pairs_halves(const Loops* loops, Py_ssize_t width) noexcept nogil:
    """Return whether the low nibbles come from the first half of a run and the high ones from the second.

    GGUF packs its codes in that way.
    """
    cdef const Loop* half = &loops.dims[0]
    cdef const Loop* pair = &loops.dims[1]
    if loops.ndim < 2 or not (is_within_block(half) and is_within_block(pair)):
        return False
    if half.step[CODES] != 2 or half.extent % HALF_RUN_MULTIPLE or 2 * half.extent > BATCH_VALUES:
        return False
    return pair.extent == 2 and pair.step[CODES] == 1 and pair.step[VALUES] == half.extent * width


cdef inline bint continues_run(
    const CodingPlan* plan, const Loop* loop, Py_ssize_t width, Py_ssize_t code_step
) noexcept nogil:
    """Return whether a loop leads from each block to one that lies right after it."""
    if loop.step[VALUES] != plan.length * width or (plan.scaling.scheme != GIVEN and is_within_block(loop)):
        return False
    # Packed codes go through a buffer, so they may have gaps between their blocks.
    return plan.is_packed or not plan.has_codes or loop.step[CODES] == plan.length * code_step


cdef inline void add_dim(LoopSubset* subset, const Loops* loops, int dim) noexcept nogil:
    subset.dims[subset.count] = dim
    subset.count += 1
    subset.size *= loops.dims[dim].extent
