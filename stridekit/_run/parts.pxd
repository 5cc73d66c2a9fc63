# From the parts of a join or a cut to jobs, without a Python object for each part. There are three ways:
#
# - pieces, where each part has one run of every row of the whole;
# - a copy with a listed dim, where the parts have one shape and the same strides; only this way takes scales;
# - a stage for each part, for a join of narrow parts that differ.

from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.pyport cimport PY_SSIZE_T_MAX

from stridekit._plan.address cimport address
from stridekit._plan.contests cimport Contest
from stridekit._plan.drafts cimport ILLEGAL, offer, start_search
from stridekit._plan.loops cimport LISTED, MAX_PARTS, SCALE, SOURCE, TARGET, Loops, magnitude, normalize
from stridekit._plan.machine cimport Machine
from stridekit._plan.pieces cimport Piece, Pieces, are_wide, plan_pieces
from stridekit._plan.plans cimport COPY, JOIN, MAX_LISTED, PIECES, Job, Plan, by_pieces
from stridekit._primitives cimport Conversion, Parts
from stridekit._run.calls cimport Engine, find_plan, machine_for, run_plan, run_timed
from stridekit._run.pieces cimport piece_units, run_pieces
from stridekit._run.reports cimport report, report_switches
from stridekit._run.scratch cimport Scratch
from stridekit._view cimport Borrowed, borrow


cdef struct Whole:  # How it falls into rows.
    Borrowed array
    Py_ssize_t dim, rows
    Py_ssize_t slab, part_slab  # The bytes of one index of `dim`, in the whole and in a part.
    Py_ssize_t outer_dims, finest  # How many dims count rows, and the innermost of them.
    Py_ssize_t part_width
    int factor_count  # A scale and a shift in the shape of a part, or neither.
    Borrowed factors[2]

cdef struct Cursor:  # The next part, and where it begins along the whole's dim.
    Py_ssize_t number, start


cdef inline bint run_parts(const Engine* engine, Scratch* scratch, Parts parts, Conversion conversion) except -1:
    """The job in the scratch gives the widths and the conversion. Returns False if they are best copied one by one."""
    cdef Piece few[MAX_PARTS]
    cdef Piece* room = few
    cdef Whole whole
    whole.array, whole.dim, whole.part_width, whole.factor_count = borrow(parts.whole), parts.dim, scratch.job.width, 0
    if conversion is not None and conversion.scale is not None:
        whole.factor_count, whole.factors[0], whole.factors[1] = 2, borrow(conversion.scale), borrow(conversion.shift)
    if len(parts.items) > MAX_PARTS:
        room = <Piece*>PyMem_Malloc(len(parts.items) * sizeof(Piece))
        if room == NULL:
            raise MemoryError("there is no memory to plan the parts")
    try:
        return run_best_way(engine, scratch, parts, &whole, room)
    finally:
        if room != few:
            PyMem_Free(room)


cdef inline bint run_best_way(const Engine* engine, Scratch* scratch, Parts parts, Whole* whole, Piece* room) except -1:
    cdef const Machine* machine = machine_for(engine, scratch)
    cdef Job* job = &scratch.job
    cdef Cursor cursor = Cursor(0, 0)
    cdef const Plan* plan
    cdef Pieces pieces
    cdef bint has_pieces = not whole.factor_count and find_rows(whole) and find_pieces(&pieces, room, parts, whole)
    cdef bint by_plans = True
    cdef double share = 1
    if has_pieces:
        plan_pieces(&pieces, job, machine)
        by_plans = not are_wide(&pieces, machine) and job.footprint > machine.unplanned_bytes
        if engine.forced != NULL:
            by_plans = engine.forced.kernel != PIECES
    scratch.contest = NULL
    if scratch.explanations != NULL:
        start_search(&scratch.draft.search, 0, NULL)
    while by_plans and cursor.number < len(parts.items):
        is_first = cursor.number == 0
        if not describe_group(scratch, parts, whole, &cursor, machine, NULL if has_pieces else <Py_ssize_t*>room):
            break
        share = cursor.start / <double>whole.array.extents[whole.dim]
        job.pieces_cost = pieces.cost * share if is_first and has_pieces else 0  # The first group decides for all.
        plan = find_plan(engine, scratch)
        if plan.cost == ILLEGAL or plan.strategy.kernel == PIECES:
            break
        run_plan(engine, scratch, plan)
        if share == 1:
            return True
        scratch.contest = NULL
    return has_pieces and run_by_pieces(engine, scratch, &pieces, scratch.contest, share)


cdef inline bint run_by_pieces(
    const Engine* engine, Scratch* scratch, const Pieces* pieces, Contest* contest, double share
) except -1:
    if scratch.explanations == NULL:
        return run_timed(engine, scratch, run_pieces, pieces, piece_units(pieces), pieces.cost, contest, share)
    scratch.job.loops.ndim = 0
    offer(&scratch.draft.search, by_pieces(), pieces.cost * share)
    fields = report(scratch, by_pieces(), pieces.cost, piece_units(pieces), pieces.streams)
    report_switches(fields, contest, pieces.prefetches)
    return True


cdef inline int next_part(Borrowed* part, Parts parts, const Whole* whole, Cursor* cursor) except -1:
    part[0] = borrow(parts.items[cursor.number])
    cursor.start = parts.end_of(part, cursor.start, cursor.number, whole.part_width)
    cursor.number += 1
    return 0


cdef inline Py_ssize_t part_extent(const Borrowed* part, const Whole* whole) noexcept:
    return 1 if part.ndim < whole.array.ndim else part.extents[whole.dim]


cdef inline Py_ssize_t part_step(const Borrowed* part, const Whole* whole, Py_ssize_t dim) noexcept:
    """Along a dim of the whole; 0 where there is no second index."""
    if dim == whole.dim:
        return part.steps[dim] if part_extent(part, whole) > 1 else 0
    return part.steps[dim - (part.ndim < whole.array.ndim and dim > whole.dim)] if whole.array.extents[dim] > 1 else 0


cdef inline bint counts_rows(const Whole* whole, Py_ssize_t dim) noexcept:
    return dim != whole.dim and whole.array.extents[dim] > 1 and magnitude(whole.array.steps[dim]) > whole.slab


cdef inline bint find_rows(Whole* whole) noexcept:
    """Returns whether the whole is dense from its dim inwards, and its rows are evenly spaced."""
    cdef Py_ssize_t width = whole.array.itemsize, dense = width, reach = width
    whole.slab, whole.rows, whole.outer_dims, whole.finest = whole.array.steps[whole.dim], 1, 0, -1
    for dim in range(whole.array.ndim):
        if counts_rows(whole, dim):
            whole.rows *= whole.array.extents[dim]
            whole.outer_dims, whole.finest = whole.outer_dims + 1, dim
        elif dim != whole.dim and whole.array.extents[dim] > 1:
            if whole.array.steps[dim] <= 0:
                return False
            dense *= whole.array.extents[dim]
            reach += (whole.array.extents[dim] - 1) * whole.array.steps[dim]
    whole.part_slab = dense if whole.part_width == width else dense // width * whole.part_width
    return dense == reach == whole.slab and has_even_rows(&whole.array, whole)


cdef inline bint has_even_rows(const Borrowed* part, const Whole* whole) noexcept:
    cdef Py_ssize_t dim, step = part_step(part, whole, whole.finest) if whole.outer_dims else 0
    for dim in reversed(range(whole.array.ndim if whole.outer_dims > 1 else 0)):
        if counts_rows(whole, dim):
            if part_step(part, whole, dim) != step:
                return False
            step *= whole.array.extents[dim]
    return True


cdef inline bint has_runs(const Borrowed* part, const Whole* whole) noexcept:
    """Whether a part's share of each row lies as it does in the whole."""
    for dim in range(whole.array.ndim):
        extent = part_extent(part, whole) if dim == whole.dim else whole.array.extents[dim]
        if extent > 1 and not counts_rows(whole, dim):
            if part_step(part, whole, dim) * whole.array.itemsize != whole.array.steps[dim] * whole.part_width:
                return False
    return True


cdef inline bint find_pieces(Pieces* pieces, Piece* room, Parts parts, const Whole* whole) except -1:
    cdef Cursor cursor = Cursor(0, 0)
    cdef Borrowed part
    pieces.start, pieces.rows, pieces.pieces, pieces.joins = <address>whole.array.data, whole.rows, room, parts.joins
    pieces.step, pieces.width, pieces.count = whole.array.steps[whole.finest] if whole.outer_dims else 0, 0, 0
    for _ in range(len(parts.items)):
        next_part(&part, parts, whole, &cursor)
        if width := part_extent(&part, whole) * whole.part_slab:
            if not (has_runs(&part, whole) and has_even_rows(&part, whole)):
                return False
            step = part_step(&part, whole, whole.finest) if whole.outer_dims else 0
            room[pieces.count] = Piece(<address>part.data, step, pieces.width, width)
            pieces.width, pieces.count = pieces.width + width, pieces.count + 1
    return True


cdef inline bint describe_group(
    Scratch* scratch, Parts parts, const Whole* whole, Cursor* cursor, const Machine* machine, Py_ssize_t* long_list
) except -1:
    """Make the next parts the job, if there is a way. `long_list` has room for all parts, unless it is NULL."""
    cdef Py_ssize_t row = magnitude(whole.array.steps[whole.dim]) * whole.array.extents[whole.dim]
    cdef bint are_narrow = row < machine.wide_piece * len(parts.items)
    cdef Py_ssize_t* listed = &scratch.listed[0] if are_narrow or long_list == NULL else long_list
    cdef Py_ssize_t most = min(len(parts.items) - cursor.number, MAX_LISTED if listed != long_list else PY_SSIZE_T_MAX)
    cdef Cursor before = cursor[0]
    if describe_alike(&scratch.job, parts, whole, cursor, listed, most):
        return True
    cursor[0] = before
    return are_narrow and parts.joins and not whole.factor_count and describe_unlike(&scratch.job, parts, whole, cursor)


cdef inline bint describe_alike(
    Job* job, Parts parts, const Whole* whole, Cursor* cursor, Py_ssize_t* listed, Py_ssize_t count
) except -1:
    """Returns whether the next `count` parts are alike."""
    cdef int of_whole = TARGET if parts.joins else SOURCE, of_parts = SOURCE if parts.joins else TARGET
    cdef Py_ssize_t step = whole.array.steps[whole.dim]
    cdef Loops* loops = &job.loops
    loops.start[of_whole] = <address>whole.array.data + cursor.start * step
    cdef Borrowed first, part
    next_part(&first, parts, whole, cursor)
    cdef Py_ssize_t extent = part_extent(&first, whole)
    listed[0] = 0
    for number in range(1, count):
        next_part(&part, parts, whole, cursor)
        listed[number] = <address>part.data - <address>first.data
        for dim in range(whole.array.ndim):
            if part_step(&part, whole, dim) != part_step(&first, whole, dim) or part_extent(&part, whole) != extent:
                return False
    job.primitive, job.listed, job.lists_arrays = COPY, listed, True
    loops.ndim, loops.operands, loops.start[of_parts] = 0, SCALE + whole.factor_count, <address>first.data
    for factor in range(whole.factor_count):
        loops.start[SCALE + factor] = <address>whole.factors[factor].data
    for dim in reversed(range(whole.array.ndim + 1)):
        loop = &loops.dims[loops.ndim]
        if dim == whole.array.ndim:
            loop.extent, loop.step[of_whole], loop.step[of_parts] = count, extent * step, LISTED
        else:
            loop.extent = extent if dim == whole.dim else whole.array.extents[dim]
            loop.step[of_whole], loop.step[of_parts] = whole.array.steps[dim], part_step(&first, whole, dim)
        for factor in range(whole.factor_count):
            loop.step[SCALE + factor] = 0 if dim == whole.array.ndim else part_step(&whole.factors[factor], whole, dim)
        loops.ndim += loop.extent > 1
    normalize(loops)
    return extent > 0


cdef inline bint describe_unlike(Job* job, Parts parts, const Whole* whole, Cursor* cursor) except -1:
    """Returns whether any of the next parts has elements."""
    cdef Loops* loops = &job.loops
    cdef Borrowed part = whole.array
    job.primitive, job.listed, job.lists_arrays, job.joined.extent = JOIN, NULL, False, 0
    loops.operands = 0
    add_part(job, &part, whole)
    loops.start[TARGET] += cursor.start * whole.array.steps[whole.dim]
    while cursor.number < len(parts.items) and loops.operands <= MAX_PARTS:
        next_part(&part, parts, whole, cursor)
        if extent := part_extent(&part, whole):
            job.extents[loops.operands - SOURCE], job.joined.extent = extent, job.joined.extent + extent
            add_part(job, &part, whole)
    normalize(loops)
    return job.joined.extent > 0


cdef inline void add_part(Job* job, const Borrowed* part, const Whole* whole) noexcept:
    cdef Loops* loops = &job.loops
    cdef Py_ssize_t dim
    loops.ndim, loops.start[loops.operands] = 0, <address>part.data
    job.joined.step[loops.operands] = part_step(part, whole, whole.dim)
    for dim in reversed(range(whole.array.ndim)):
        if dim != whole.dim and whole.array.extents[dim] > 1:
            loops.dims[loops.ndim].extent = whole.array.extents[dim]
            loops.dims[loops.ndim].step[loops.operands] = part_step(part, whole, dim)
            loops.ndim += 1
    loops.operands += 1
