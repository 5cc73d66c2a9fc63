# The router of joins, which copy parts into a whole along one dim, and of cuts, which copy a whole into parts.
#
# The first matching row of this table applies. The parts are "narrow" if their average share of a row of the whole is
# under `wide_piece` bytes, and otherwise "wide". The parts of a whole that has only one row always count as wide. For
# slabs, which are ranges of dim 0, the limit is one cache line. `_kernels.pyx` applies the first two rows itself.
#
#     the join or cut                                 its way
#     ----------------------------------------------  ---------------------------------------------------------------
#     has small contiguous items, along dim 0         `join_small_items` lays the items end to end, without a job
#     has one part, or parts that need different      The backend copies part by part (see the last two rows)
#       conversions
#     has pieces, and is small or has wide parts      BY_PIECES
#     has parts that are alike                        BY_TILES, as one copy with a list of the parts' offsets
#     joins narrow parts that differ                  BY_TILES, with a stage for each part
#     has pieces                                      BY_PIECES
#     has a few narrow parts and a large whole        The backend copies part by part, within one slab at a time
#     is anything else                                The backend copies part by part
#
# A job "has pieces" if each part holds one contiguous run of every row of the whole, and there are no scales:
#
#     part 0     part 1        whole
#     [a a]      [b b b]       [a a b b b]
#     [a a]      [b b b]       [a a b b b]
#
# Parts are "alike" if they have one shape and the same strides. The two ways by tiles take a group of parts at a time,
# so a join of many parts is routed once for each group. If the join also has pieces, the planner compares their cost
# with that of the first group's tiles, and the cheaper takes the whole join.
#
# Two kinds of join go to NumPy instead: those of Python objects, and those that cast to a dtype that is not a number.

cimport numpy as cnp
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.pyport cimport PY_SSIZE_T_MAX

from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.loops cimport MAX_PARTS, magnitude
from stridekit._engine.plan.machine cimport LINE, Machine
from stridekit._engine.plan.pieces cimport Piece, Pieces, are_wide, plan_pieces
from stridekit._engine.plan.plans cimport JOIN, MAX_LISTED, PIECES, Job, start_job
from stridekit._engine.plan.steps cimport Recipe
from stridekit._engine.routes.copies cimport route_by_tiles
from stridekit._engine.routes.parts cimport (
    Cursor, Whole, describe_alike, describe_unlike, describe_whole, find_pieces, find_rows,
)
from stridekit._engine.routes.routes cimport BY_PIECES, NO_WAY, Route, dead_end, new_route
from stridekit._engine.routes.small cimport (
    DenseShape, contiguous_bytes, is_simple, set_extents, set_steps, small_target,
)
from stridekit._engine.run.pieces cimport piece_units
from stridekit._engine.run.scratch cimport Engine, Scratch
from stridekit._primitives cimport Conversion, Parts
from stridekit._tensors cimport is_lent
from stridekit._view cimport Borrowed, View, borrow


cdef struct Join:  # What the router remembers from one group of parts to the next.
    Whole whole
    Cursor cursor  # The first part that has not been routed yet.
    bint is_done  # Whether the routes so far cover all parts.
    bint tries_tiles
    bint has_pieces
    Pieces pieces
    Piece* room  # This array has one entry per part. It holds the pieces, or else a long list of the parts' offsets.
    Piece room_for_few[MAX_PARTS]


cdef inline int start_join(
    Join* join, Scratch* scratch, Parts parts, Conversion conversion, const Recipe* recipe
) except -1:
    """Look at all the parts once. Call `end_join` afterwards, even if this raises."""
    cdef const Engine* engine = scratch.engine
    cdef Job* job = &scratch.job
    join.room = join.room_for_few
    if len(parts.items) > MAX_PARTS:
        join.room = <Piece*>PyMem_Malloc(len(parts.items) * sizeof(Piece))
        if join.room == NULL:
            raise MemoryError("there is no memory to plan the parts")
    start_join_job(job, parts.whole, recipe)
    describe_whole(&join.whole, parts, conversion, job.width)
    join.cursor = Cursor(0, 0)
    join.is_done = False
    join.tries_tiles = True
    join.has_pieces = (
        join.whole.factor_count == 0
        and find_rows(&join.whole)
        and find_pieces(&join.pieces, join.room, parts, &join.whole)
    )
    if join.has_pieces:
        plan_pieces(&join.pieces, job, &engine.machine)
        if engine.forced != NULL:
            join.tries_tiles = engine.forced.kernel != PIECES
        else:
            is_small = job.footprint <= engine.machine.small_bytes
            join.tries_tiles = not is_small and not are_wide(&join.pieces, &engine.machine)
    return 0


cdef inline void end_join(Join* join) noexcept:
    if join.room != join.room_for_few:
        PyMem_Free(join.room)


cdef inline void start_join_job(Job* job, View whole, const Recipe* recipe) noexcept:
    """Set the widths, the conversion and the footprint, which all ways of a join share."""
    start_job(job, JOIN, whole.itemsize, whole.itemsize, recipe)
    job.footprint = whole.count() * (job.width + job.target_width)


cdef inline Route route_join(Join* join, Scratch* scratch, Parts parts) except *:
    """Route the next group of parts, or all of them. NO_WAY means that the backend must copy part by part."""
    cdef Route tiles = dead_end(NO_WAY)
    cdef bint is_first_group = join.cursor.number == 0
    cdef Py_ssize_t extent = join.whole.array.extents[join.whole.dim]
    cdef double share = 1  # The fraction of the whole that the groups so far cover.
    if join.tries_tiles and describe_group(join, scratch, parts):
        share = join.cursor.start / <double>extent
        scratch.job.pieces_cost = join.pieces.cost * share if is_first_group and pieces_compete(join, scratch) else 0
        tiles = route_by_tiles(scratch)
        if tiles.way != NO_WAY:
            join.is_done = join.cursor.start == extent
            return tiles
    if not join.has_pieces:
        return tiles

    # If pieces were chosen over the first group's tiles, this run is timed against those tiles in the group's contest.
    cdef Route route = route_pieces(&join.pieces, &scratch.engine.machine)
    route.search = tiles.search
    route.contest = tiles.contest
    route.contest_share = share
    join.is_done = True
    return route


cdef inline bint pieces_compete(const Join* join, const Scratch* scratch) noexcept:
    """Return whether pieces could beat the tiles of the group in the scratch.

    Tiles move many of the narrowest pieces in one vector, if the parts are alike.
    """
    if not join.has_pieces:
        return False
    cdef bint are_alike = scratch.job.lists_arrays
    return not are_alike or join.pieces.width >= join.pieces.count * scratch.engine.machine.least_alike_piece


cdef inline Route route_pieces(const Pieces* pieces, const Machine* machine) noexcept:
    cdef Route route = new_route(BY_PIECES, pieces, piece_units(pieces, machine), pieces.cost)
    route.streams = pieces.streams
    route.prefetches = pieces.prefetches
    return route


cdef inline bint describe_group(Join* join, Scratch* scratch, Parts parts) except -1:
    """Describe the next parts as one job, and move the cursor past them. Return False if tiles cannot take them."""
    cdef const Whole* whole = &join.whole
    cdef Py_ssize_t row_bytes = magnitude(whole.array.steps[whole.dim]) * whole.array.extents[whole.dim]
    cdef bint are_narrow = row_bytes < scratch.engine.machine.wide_piece * len(parts.items)

    # One tile spans many narrow parts, so their group is limited to MAX_LISTED. The same limit applies if the pieces
    # occupy `join.room`. Otherwise each part gets tiles of its own, and one group takes all the remaining parts.
    cdef Py_ssize_t count = len(parts.items) - join.cursor.number
    cdef Py_ssize_t* listed = <Py_ssize_t*>join.room
    if are_narrow or join.has_pieces:
        count = min(count, <Py_ssize_t>MAX_LISTED)
        listed = scratch.listed

    cdef Cursor first = join.cursor
    if describe_alike(&scratch.job, parts, whole, &join.cursor, listed, count):
        return True
    join.cursor = first
    if not are_narrow or not parts.joins or whole.factor_count:
        return False
    return describe_unlike(&scratch.job, parts, whole, &join.cursor)


cdef inline Py_ssize_t slab_rows(const Machine* machine, Parts parts, Conversion conversion) noexcept:
    """For a join that is copied part by part, return how many indices of dim 0 to take at a time.

    Parts that average at most a cache line per row share the whole's lines, so each part would bring all of the whole
    into the caches. A large whole is therefore copied in slabs that stay in cache. PY_SSIZE_T_MAX means no slabs.
    """
    cdef View whole = parts.whole
    cdef Py_ssize_t count = len(parts.items)
    cdef Py_ssize_t row_bytes = magnitude(whole.steps[parts.dim]) * whole.extents[parts.dim]
    cdef bint are_narrow = parts.dim > 0 and 0 < row_bytes <= min(LINE * count, magnitude(whole.steps[0]))
    cdef bint is_large = whole.count() * whole.itemsize > 4 * machine.slab_bytes
    cdef bint has_scales = conversion is not None and conversion.scale is not None
    if are_narrow and is_large and count <= machine.slab_parts and not has_scales:
        return max(machine.slab_bytes // magnitude(whole.steps[0]), 1)
    return PY_SSIZE_T_MAX


cdef inline object join_small_items(const Engine* engine, list items, bint stacks, out):
    """Do all of a small join along dim 0, of contiguous items with one dtype, or return None."""
    if not (engine.takes_small_calls and len(items) and is_host_array(items[0])):
        return None
    cdef Borrowed first = borrow(items[0])
    if not is_simple(&first) or not (first.ndim or stacks):
        return None
    cdef Py_ssize_t most_bytes = engine.machine.small_bytes * (1 + len(items) // engine.machine.small_join_parts)
    cdef DenseShape shape
    set_extents(&shape, &first, stacks)
    if not measure_items(&shape, items, first.dtype, stacks, out, most_bytes):
        return None
    if not set_steps(&shape, first.itemsize, most_bytes):
        return None
    result = small_target(&shape, &first, out)
    if result is None:
        return None

    cdef address target = <address>cnp.PyArray_BYTES(<cnp.ndarray>result)
    cdef Py_ssize_t left = shape.size
    cdef Borrowed part
    for item in items:
        part = borrow(item)
        size = contiguous_bytes(&part)
        if not 0 <= size <= left:  # Another thread has reshaped the item.
            return None
        engine.kernels.move_run(target, <address>part.data, size)
        target += size
        left -= size
    return None if left else result


cdef inline bint measure_items(
    DenseShape* shape, list items, void* dtype, bint stacks, out, Py_ssize_t most_bytes
) noexcept:
    """Set the first extent of `shape`. Return whether all items suit `join_small_items`.

    They must be contiguous, have `dtype` and the other extents, lie outside `out`, and total at most `most_bytes`.
    """
    cdef char* out_start = NULL
    cdef char* out_end = NULL
    if type(out) is cnp.ndarray:
        out_start = cnp.PyArray_BYTES(<cnp.ndarray>out)
        out_end = out_start + cnp.PyArray_NBYTES(<cnp.ndarray>out)
    cdef Py_ssize_t total = 0
    cdef Py_ssize_t extent = 0
    cdef Borrowed part
    for item in items:
        if not is_host_array(item):
            return False
        part = borrow(item)
        if part.dtype != dtype or part.ndim + stacks != shape.ndim:
            return False
        size = contiguous_bytes(&part)
        total += size
        if size < 0 or total > most_bytes or (part.data < out_end and out_start < part.data + size):
            return False
        for dim in range(1, shape.ndim):
            if part.extents[dim - stacks] != shape.extents[dim]:
                return False
        extent += 1 if stacks else part.extents[0]
    shape.extents[0] = extent
    return True


cdef inline bint is_host_array(item) noexcept:
    """Return whether an item is a plain NumPy array, or the View of a tensor that has been lent to the call."""
    return type(item) is cnp.ndarray or is_lent(item)
