# Finds where a tile lies. Its place comes from the plan's loops, from the job's list of offsets, and from any indices.

from stridekit._engine.kernels.words cimport i64, u8, u64
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.loops cimport INDICES, SOURCE, TARGET
from stridekit._engine.plan.plans cimport PLACES, IndexTerm, Job, Plan, mended_index
from stridekit._engine.run.walks cimport Walker


cdef struct Tile:  # Where one tile lies.
    address at[PLACES]  # The tile starts here in each operand and each buffer.
    Py_ssize_t displacement  # `job.listed` and the per-tile indices have added this many bytes to `at[SOURCE]`.
    Py_ssize_t elements_after  # This many elements follow the tile along the innermost loop.
    address next_target  # This thread's next tile starts here in the target. It is 0 if there is none, or if unknown.


cdef inline bint find_tile(Tile* tile, const Walker* walker, const Plan* plan, const Job* job) noexcept nogil:
    """Fill in where the walker's tile lies in each operand. Return False if a lookup meets a bad index."""
    tile.at[TARGET] = walker.at[TARGET]
    tile.at[SOURCE] = walker.at[SOURCE]
    for operand in range(SOURCE + 1, plan.loops.operands):
        tile.at[operand] = walker.at[operand]
    if plan.listed_loop >= 0:
        tile.at[plan.listed_operand] += job.listed[walker.position[plan.listed_loop]]
    for number in range(plan.lookups):
        index = read_index(walker.at[INDICES + number], &job.terms[number])
        if index < 0:
            return False
        tile.at[SOURCE] += index * job.terms[number].stride
    tile.elements_after = plan.loops.dims[0].extent - plan.tile[0] - walker.position[0] if plan.loops.ndim else 0
    tile.displacement = tile.at[SOURCE] - walker.at[SOURCE]
    return True


cdef inline Py_ssize_t read_index(address place, const IndexTerm* term) noexcept nogil:
    """Read one index of any integer dtype, and apply the lookup's mode. The result is negative if the index is bad."""
    cdef u64 bits = 0
    cdef int unused_bits = 64 - 8 * term.width
    if term.width == 8 and not term.is_swapped:
        bits = (<u64*>place)[0]
    else:
        for byte in range(term.width):
            bits = bits << 8 | (<u8*>place)[byte if term.is_swapped else term.width - 1 - byte]
    # A signed index is sign-extended. An unsigned one saturates at 2**63 - 1, so that it cannot turn negative.
    cdef i64 index = <i64>(bits << unused_bits) >> unused_bits if term.is_signed else <i64>min(bits, ~0ULL >> 1)
    return mended_index(index, term)
