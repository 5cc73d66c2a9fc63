# The planner of joins of a few narrow parts that differ in layout. A tile spans all of the joined dim, and has one
# stage for each part. The candidate's `before` says where those stages write:
#
#     UNBUFFERED    parts --> target
#     ALIKE         parts --> a buffer laid out like the target --> target
#     PLANAR        parts --> a buffer with a plane for each index of the joined dim -- main kernel --> ... --> target

from stridekit._engine.plan.copies cimport (
    BUFFER_SCHEMES, add_ending, find_buffer_scheme, offer_kernels, offer_stages, start_trying,
)
from stridekit._engine.plan.drafts cimport TILINGS, Draft, TileLayout, TileRuns, TileShape, tiles_in_a_row
from stridekit._engine.plan.layouts cimport lay_out, lay_out_alike, layout_in
from stridekit._engine.plan.loops cimport SOURCE, TARGET, TILE_DIMS, distinct_count
from stridekit._engine.plan.plans cimport ALIKE, FIRST, KEPT, MOVE, PACKED, PLANAR, UNBUFFERED, Job, Strategy, Tiling
from stridekit._engine.plan.stages cimport add_cheapest_stage
from stridekit._engine.plan.tiles cimport leading_operand


cdef inline void plan_join(Draft* draft) noexcept nogil:
    """Try the candidates for a join. Its tiles always follow the order of the target."""
    cdef Strategy candidate
    for number in range(BUFFER_SCHEMES):
        if draft.search.is_cut_short and not draft.search.is_decided:
            return
        if not find_buffer_scheme(&candidate, number):
            continue
        if candidate.before == PACKED or candidate.after > ALIKE or candidate.converting == FIRST:
            continue
        for tiling in range(TILINGS):
            candidate.tiling = <Tiling>tiling
            if leading_operand(candidate.tiling) == TARGET:
                try_join(draft, candidate)


cdef inline void try_join(Draft* draft, Strategy candidate) noexcept nogil:
    """Add the stages of one candidate for a join, and offer it."""
    cdef const Job* job = draft.job
    cdef int order[TILE_DIMS]
    cdef TileLayout whole, target
    cdef bint fits = True
    if candidate.before != PLANAR and candidate.after != (ALIKE if candidate.before == ALIKE else UNBUFFERED):
        return
    if not start_trying(draft, candidate):
        return
    cdef const TileShape* shape = &draft.tiles.shape
    layout_in(&target, shape, draft.job, TARGET, job.target_width)
    whole = target
    if candidate.before == ALIKE:
        fits = lay_out_alike(&whole, draft.machine, shape, &target, KEPT, job.width)
    elif candidate.before == PLANAR:
        for dim in range(shape.ndim):
            order[dim] = dim
        fits = lay_out(&whole, draft.machine, shape, order, shape.ndim - 1, KEPT, job.width)
    if not fits:
        return
    add_parts(draft, &whole)
    if candidate.before == PLANAR:
        offer_kernels(draft, &whole, candidate)
    elif candidate.before == UNBUFFERED or add_ending(draft, shape, &whole, candidate.converting):
        candidate.kernel = MOVE
        offer_stages(draft, candidate)


cdef inline void add_parts(Draft* draft, const TileLayout* whole) noexcept nogil:
    """Add a stage for each part, which copies it to its slot in `whole`. Set the tile's runs in the source."""
    cdef const Job* job = draft.job
    cdef TileShape shape = draft.tiles.shape
    cdef TileLayout slot = whole[0]
    cdef TileLayout part
    cdef Py_ssize_t parts = job.loops.operands - SOURCE
    cdef Py_ssize_t size = 0
    cdef int joined = shape.ndim - 1
    # If the parts adjoin in the target, a part's stores may overrun into the slots of the parts that are written later.
    cdef bint has_room = whole.place == TARGET and whole.steps[joined] == job.width
    slot.room = job.joined.extent * job.width if has_room else 0
    for number in range(parts):
        shape.extents[joined] = job.extents[number]
        if has_room:
            slot.room -= job.extents[number] * job.width
        layout_in(&part, &shape, draft.job, SOURCE + number, job.width)
        add_cheapest_stage(draft, &shape, &slot, &part)
        slot.start += job.extents[number] * slot.steps[joined]
        if distinct_count(&job.loops, SOURCE + number) > 1:
            size += shape.count // job.joined.extent * job.extents[number] * job.width
        elif draft.plan.stages[number].is_kept:  # A constant part, such as padding, stays in the buffer.
            draft.plan.stages[number].cost /= tiles_in_a_row(draft)
    draft.tiles.runs[SOURCE] = TileRuns(parts, size // parts, True, False)
