# Quantization that finds its scales or packs its codes. A unit of work is a batch of blocks, which stays in cache from
# when it is measured until it is coded.
#
# The loops are in the order of the values. A block is `length` values side by side in each of its rows, and the blocks
# of a batch follow each other. Where the scale changes from each value to the next, `length` is 1.

from libc.string cimport memset

from stridekit._engine.plan.formats cimport Format
from stridekit._engine.plan.loops cimport MAX_DIMS, SCALE, SHIFT, Loop, Loops, ceil_div, count_of, drop_dim, normalize
from stridekit._engine.plan.machine cimport Machine, may_stream
from stridekit._engine.plan.steps cimport CAST, Recipe, Steps, plan_steps


cdef enum:  # Operands, before the scale and the shift. The steps of packed codes count nibbles.
    VALUES = 0
    CODES = 1

cdef enum:
    BATCH = 2048  # Values in a row of a batch, unless one block has more.
    MOST_BLOCKS = 512  # In a batch, if their length is more than 1.
    PACKED_AT_ONCE = 32768  # Values.
    AHEAD = 16384  # Bytes that prefetches lead by: two batches, so that each is in cache when it is measured.
    LEAST_ROW = 32  # Values. The engine's tiles convert shorter rows sooner.

cdef enum Scheme:
    GIVEN, ABSMAX, MINMAX, SIGNED, MX
    EXTREMES  # In the place of scale and shift, a block's highest value and the size of its lowest.

cdef struct Scaling:  # How a scale follows from a block's extremes.
    Scheme scheme
    float lowest, highest  # Of the codes.
    float least, largest  # The sizes that a scale may have.
    float epsilon  # A stored scale of 1 has its next neighbour this far above it.
    float reach  # A value of more scales than this is clipped by over half a step.

cdef struct Dims:  # Some of the loops.
    int count
    int numbers[MAX_DIMS]
    Py_ssize_t size

cdef struct CodingPlan:
    Scaling scaling
    bint has_codes, is_packed, decodes
    Steps steps  # Between values and codes,
    Steps to_scales, from_scales, to_shifts  # and between float32 and what is found.
    bint is_symmetric  # Whether the kernel of that name makes the codes.
    bint streams
    Py_ssize_t length, batch, batches
    Py_ssize_t apart  # How far apart the two values of a byte are.
    Loop blocks
    Dims rows, outer
    Py_ssize_t units
    double cost


cdef inline void plan_cast(Steps* steps, Format source, Format target) noexcept nogil:
    cdef Recipe recipe = Recipe(CAST, source, target, 0, False, 0, 0)
    plan_steps(steps, &recipe)


cdef inline bint plan_coding(CodingPlan* plan, Loops* loops, const Machine* machine) noexcept nogil:
    """For a plan that has its first three lines of fields. Returns False if the operands do not lie well for it."""
    cdef Py_ssize_t width = plan.steps.target_width if plan.decodes else plan.steps.source_width
    cdef Py_ssize_t code_step = 1 if plan.is_packed else plan.steps.target_width
    cdef int first = 0
    cdef bint is_row
    normalize(loops)
    plan.apart, plan.length = 1, 1
    if plan.is_packed and pairs_halves(loops, width):
        plan.apart = loops.dims[0].extent
        drop_dim(loops, 1)
        loops.dims[0].extent, loops.dims[0].step[CODES] = 2 * plan.apart, 1
    cdef const Loop* run = loops.dims
    if not loops.ndim or run.step[VALUES] != width or plan.has_codes and run.step[CODES] != code_step:
        return False
    if is_within_block(run) and (plan.scaling.scheme != GIVEN or run.extent <= BATCH):
        plan.length, first = run.extent, 1
    memset(&plan.blocks, 0, sizeof(Loop))
    plan.blocks.extent = 1
    if first < loops.ndim and continues_run(plan, &loops.dims[first], width, code_step):
        plan.blocks, first = loops.dims[first], first + 1
    plan.rows.count, plan.rows.size, plan.outer.count, plan.outer.size = 0, 1, 0, 1
    for dim in range(first, loops.ndim):
        is_row = plan.scaling.scheme != GIVEN and is_within_block(&loops.dims[dim])
        add_dim(&plan.rows if is_row else &plan.outer, loops, dim)
    plan.batch = BATCH // (2 if plan.rows.count else 1)
    if plan.length > 1:
        plan.batch = max(min(plan.batch // plan.length, MOST_BLOCKS), 1)
    plan.batch = min(plan.batch, plan.blocks.extent)
    plan.batches = ceil_div(plan.blocks.extent, plan.batch)
    plan.is_symmetric = plan.scaling.scheme in (ABSMAX, SIGNED, MX) and plan.steps.target_width == 1
    plan.is_symmetric &= plan.length % 32 == 0 and (not plan.is_packed or plan.length <= PACKED_AT_ONCE)
    cdef Py_ssize_t row = plan.batch * plan.length
    plan.streams = plan.is_symmetric and plan.has_codes and not plan.is_packed and row >= machine.least_streamed
    plan.streams &= may_stream(machine, count_of(loops) * (width + 1), 2)
    if not plan.decodes:
        plan.steps.ahead = row * width if plan.rows.count else max(2 * row * width, <Py_ssize_t>AHEAD)
    plan.units = plan.batches * plan.outer.size
    plan.cost = count_of(loops) * (0.15 + 2 * machine.costs.conversion / row)
    if plan.has_codes and row < min(LEAST_ROW, count_of(loops) // LEAST_ROW):
        return False
    return plan.scaling.scheme == EXTREMES or row * plan.rows.size * width <= machine.far_bytes // 4


cdef inline bint is_within_block(const Loop* loop) noexcept nogil:
    return loop.step[SCALE] == 0 and loop.step[SHIFT] == 0


cdef inline bint pairs_halves(const Loops* loops, Py_ssize_t width) noexcept nogil:
    """Whether the low nibbles come from the first half of a run and the high ones from the second, as in GGUF."""
    cdef const Loop* half = &loops.dims[0]
    cdef const Loop* pair = &loops.dims[1]
    if loops.ndim < 2 or not (is_within_block(half) and is_within_block(pair)):
        return False
    if half.step[CODES] != 2 or half.extent % 16 or 2 * half.extent > BATCH:
        return False
    return pair.extent == 2 and pair.step[CODES] == 1 and pair.step[VALUES] == half.extent * width


cdef inline bint continues_run(
    const CodingPlan* plan, const Loop* loop, Py_ssize_t width, Py_ssize_t code_step
) noexcept nogil:
    """Packed codes go through a buffer, so theirs may have gaps."""
    if loop.step[VALUES] != plan.length * width or plan.scaling.scheme != GIVEN and is_within_block(loop):
        return False
    return plan.is_packed or not plan.has_codes or loop.step[CODES] == plan.length * code_step


cdef inline void add_dim(Dims* dims, const Loops* loops, int dim) noexcept nogil:
    dims.numbers[dims.count] = dim
    dims.count, dims.size = dims.count + 1, dims.size * loops.dims[dim].extent
