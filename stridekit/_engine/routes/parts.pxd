# Describing the parts of a join or a cut, for the ways that `joins.pxd` chooses among. No part needs a Python object.
#
# Seen from its dim, the whole falls into rows. The dims that lie outside that dim in memory count the rows, and those
# inside it make up a slab, which is one index of the dim. A part takes some of the slabs of every row.

from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.loops cimport LISTED, MAX_PARTS, SCALE, SOURCE, TARGET, Loops, magnitude, normalize
from stridekit._engine.plan.pieces cimport Piece, Pieces
from stridekit._engine.plan.plans cimport COPY, JOIN, Job
from stridekit._primitives cimport Conversion, Parts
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


cdef inline void describe_whole(Whole* whole, Parts parts, Conversion conversion, Py_ssize_t part_width) noexcept:
    whole.array = borrow(parts.whole)
    whole.dim = parts.dim
    whole.part_width = part_width
    whole.factor_count = 0
    if conversion is not None and conversion.scale is not None:
        whole.factor_count = 2
        whole.factors[0] = borrow(conversion.scale)
        whole.factors[1] = borrow(conversion.shift)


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
    job.kind, job.listed, job.lists_arrays = COPY, listed, True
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
    job.kind, job.listed, job.lists_arrays, job.joined.extent = JOIN, NULL, False, 0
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
