# The strategies of a join of a few narrow parts that differ in layout. Each tile has a stage for each part.

from stridekit._plan.copies cimport ROUTES, add_ending, find_route, offer_kernels, offer_stages, start_trying
from stridekit._plan.drafts cimport TILINGS, Box, Draft, Layout, Runs
from stridekit._plan.layouts cimport lay_out, lay_out_alike, layout_in
from stridekit._plan.loops cimport BLOCK_DIMS, SOURCE, TARGET, distinct_count
from stridekit._plan.plans cimport ALIKE, FIRST, KEPT, MOVE, PACKED, PLANAR, UNBUFFERED, Job, Strategy, Tiling
from stridekit._plan.stages cimport add_cheapest_stage
from stridekit._plan.tiles cimport leading_operand


cdef inline void plan_join(Draft* draft) noexcept nogil:
    cdef Strategy route
    for number in range(ROUTES):
        if draft.search.is_cut_short and not draft.search.is_decided:
            return
        if not find_route(&route, number):
            continue
        if route.before == PACKED or route.after > ALIKE or route.converting == FIRST:
            continue
        for tiling in range(TILINGS):
            route.tiling = <Tiling>tiling
            if leading_operand(route.tiling) == TARGET:
                try_join(draft, route)


cdef inline void try_join(Draft* draft, Strategy route) noexcept nogil:
    """The parts go to the target, to a buffer like it, or to a buffer in which each has planes of its own."""
    cdef const Job* job = draft.job
    cdef int order[BLOCK_DIMS]
    cdef Layout whole, target
    cdef bint fits = True
    if route.before != PLANAR and route.after != (ALIKE if route.before == ALIKE else UNBUFFERED):
        return
    if not start_trying(draft, route):
        return
    cdef const Box* box = &draft.tiles.box
    layout_in(&target, box, draft.job, TARGET, job.target_width)
    whole = target
    if route.before == ALIKE:
        fits = lay_out_alike(&whole, box, &target, KEPT, job.width)
    elif route.before == PLANAR:
        for dim in range(box.ndim):
            order[dim] = dim
        fits = lay_out(&whole, box, order, box.ndim - 1, KEPT, job.width)
    if not fits:
        return
    add_parts(draft, &whole)
    if route.before == PLANAR:
        offer_kernels(draft, &whole, route)
    elif route.before == UNBUFFERED or add_ending(draft, box, &whole, route.converting):
        route.kernel = MOVE
        offer_stages(draft, route)


cdef inline void add_parts(Draft* draft, const Layout* whole) noexcept nogil:
    cdef const Job* job = draft.job
    cdef Box box = draft.tiles.box
    cdef Layout slot = whole[0], part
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
    draft.tiles.runs[SOURCE] = Runs(parts, size // parts, True, False)
