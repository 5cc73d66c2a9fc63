# The strategies of a join of a few narrow parts that differ in layout. Each tile has a stage for each part.

from stridekit._engine.plan.copies cimport BUFFER_SCHEMES, add_ending, find_buffer_scheme, offer_kernels, offer_stages, start_trying
from stridekit._engine.plan.drafts cimport TILINGS, TileShape, Draft, TileLayout, TileRuns
from stridekit._engine.plan.layouts cimport lay_out, lay_out_alike, layout_in
from stridekit._engine.plan.loops cimport TILE_DIMS, SOURCE, TARGET, distinct_count
from stridekit._engine.plan.plans cimport ALIKE, FIRST, KEPT, MOVE, PACKED, PLANAR, UNBUFFERED, Job, Strategy, Tiling
from stridekit._engine.plan.stages cimport add_cheapest_stage
from stridekit._engine.plan.tiles cimport leading_operand


cdef inline void plan_join(Draft* draft) noexcept nogil:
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
    """The parts go to the target, to a buffer like it, or to a buffer in which each has planes of its own."""
    cdef const Job* job = draft.job
    cdef int order[TILE_DIMS]
    cdef TileLayout whole, target
    cdef bint fits = True
    if candidate.before != PLANAR and candidate.after != (ALIKE if candidate.before == ALIKE else UNBUFFERED):
        return
    if not start_trying(draft, candidate):
        return
    cdef const TileShape* box = &draft.tiles.box
    layout_in(&target, box, draft.job, TARGET, job.target_width)
    whole = target
    if candidate.before == ALIKE:
        fits = lay_out_alike(&whole, box, &target, KEPT, job.width)
    elif candidate.before == PLANAR:
        for dim in range(box.ndim):
            order[dim] = dim
        fits = lay_out(&whole, box, order, box.ndim - 1, KEPT, job.width)
    if not fits:
        return
    add_parts(draft, &whole)
    if candidate.before == PLANAR:
        offer_kernels(draft, &whole, candidate)
    elif candidate.before == UNBUFFERED or add_ending(draft, box, &whole, candidate.converting):
        candidate.kernel = MOVE
        offer_stages(draft, candidate)


cdef inline void add_parts(Draft* draft, const TileLayout* whole) noexcept nogil:
    cdef const Job* job = draft.job
    cdef TileShape box = draft.tiles.box
    cdef TileLayout slot = whole[0], part
    cdef Py_ssize_t parts = job.loops.operands - SOURCE, size = 0
    cdef int joined = box.ndim - 1
    cdef bint has_room = whole.place == TARGET and whole.steps[joined] == job.width
    slot.room = job.joined.extent * job.width * has_room
    for number in range(parts):
        box.extents[joined] = job.extents[number]
        slot.room -= job.extents[number] * job.width * has_room
        layout_in(&part, &box, draft.job, SOURCE + number, job.width)
        add_cheapest_stage(draft, &box, &slot, &part)
        slot.start += job.extents[number] * slot.steps[joined]
        if distinct_count(&job.loops, SOURCE + number) > 1:
            size += box.count // job.joined.extent * job.extents[number] * job.width
        elif draft.plan.stages[number].is_kept:  # As the zeros that pad a block are.
            draft.plan.stages[number].cost /= min(draft.tiles.count, 8)
    draft.tiles.runs[SOURCE] = TileRuns(parts, size // parts, True, False)
