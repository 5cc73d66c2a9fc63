# A call's plans lie after the caller's scratch, since they are too large for the stack of a small thread.

cdef struct Plans:
    Copy copy
    Join join
    Gather gather
    Check check
    Triangle triangle
    Nest nests[2]

assert sizeof(Scratch) + sizeof(Plans) <= SCRATCH_BYTES


cdef inline Plans* plans_of(const Call* call) noexcept nogil:
    return <Plans*>(<Scratch*>call.scratch + 1)
