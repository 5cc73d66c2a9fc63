# Describing the parts of a join or a cut, for the ways that `joins.pxd` chooses among. No part needs a Python object.
#
# The parts follow each other along one dim of the whole, the joined dim. The dims with larger strides number the rows.
# The other dims make up a "layer", which is one index of the joined dim. A part takes some of the layers of every row.
#
#               part 0          part 1
#     row 0   [ layer  layer  |   layer ]
#     row 1   [ layer  layer  |   layer ]
#
# A part of a stack lacks the joined dim, and takes one layer.

from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.loops cimport LISTED, MAX_PARTS, SCALE, SOURCE, TARGET, Loops, magnitude, normalize
from stridekit._engine.plan.pieces cimport Piece, Pieces
from stridekit._engine.plan.plans cimport COPY, JOIN, Job
from stridekit._primitives cimport Conversion, Parts
from stridekit._view cimport Borrowed, borrow


cdef struct Whole:  # The array that the parts are joined into or cut from.
    Borrowed array
    Py_ssize_t dim  # The parts follow each other along this dim.
    Py_ssize_t part_width  # An element of a part has this many bytes.
    int factor_count  # This is 2 if a conversion has a scale and a shift, and otherwise 0.
    Borrowed factors[2]  # The scale and the shift have the shape of a part.

    # `find_rows` sets the rest.
    Py_ssize_t rows
    Py_ssize_t layer  # A layer has this many bytes in the whole.
    Py_ssize_t part_layer  # A layer has this many bytes in a part, which differs if the job converts.
    Py_ssize_t row_dims  # This many dims number the rows.
    Py_ssize_t last_row_dim  # This is the last of the dims that number the rows, or -1.

cdef struct Cursor:  # A position in the list of parts.
    Py_ssize_t number  # This part is the next to be read.
    Py_ssize_t start  # That part starts at this index of the whole's dim.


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
    """Borrow the part at the cursor, and move the cursor past it. Raise if the part does not fit the whole."""
    part[0] = borrow(parts.items[cursor.number])
    cursor.start = parts.end_of(part, cursor.start, cursor.number, whole.part_width)
    cursor.number += 1
    return 0


cdef inline Py_ssize_t part_extent(const Borrowed* part, const Whole* whole) noexcept:
    """Return how many layers of each row a part takes."""
    return 1 if part.ndim < whole.array.ndim else part.extents[whole.dim]


cdef inline Py_ssize_t part_step(const Borrowed* part, const Whole* whole, Py_ssize_t dim) noexcept:
    """Return a part's stride along a dim of the whole, or 0 if the part's extent there is at most 1."""
    if dim == whole.dim:
        return part.steps[dim] if part_extent(part, whole) > 1 else 0
    if whole.array.extents[dim] <= 1:
        return 0
    if part.ndim < whole.array.ndim and dim > whole.dim:  # A part of a stack lacks the joined dim.
        return part.steps[dim - 1]
    return part.steps[dim]


# Pieces

cdef inline bint counts_rows(const Whole* whole, Py_ssize_t dim) noexcept:
    """Return whether a dim numbers the rows, which means that its stride is larger than a layer."""
    return dim != whole.dim and whole.array.extents[dim] > 1 and magnitude(whole.array.steps[dim]) > whole.layer


cdef inline bint find_rows(Whole* whole) noexcept:
    """Work out the rows and layers. Return whether each row is contiguous, and the rows are evenly spaced."""
    cdef Py_ssize_t width = whole.array.itemsize
    cdef Py_ssize_t filled = width  # The elements of a layer fill this many bytes.
    cdef Py_ssize_t spanned = width  # They span this many bytes, with any gaps between them.
    whole.layer = whole.array.steps[whole.dim]
    whole.rows = 1
    whole.row_dims = 0
    whole.last_row_dim = -1
    for dim in range(whole.array.ndim):
        if counts_rows(whole, dim):
            whole.rows *= whole.array.extents[dim]
            whole.row_dims += 1
            whole.last_row_dim = dim
        elif dim != whole.dim and whole.array.extents[dim] > 1:
            if whole.array.steps[dim] <= 0:
                return False
            filled *= whole.array.extents[dim]
            spanned += (whole.array.extents[dim] - 1) * whole.array.steps[dim]
    whole.part_layer = filled if whole.part_width == width else filled // width * whole.part_width
    return filled == spanned == whole.layer and has_even_rows(&whole.array, whole)


cdef inline Py_ssize_t row_step(const Borrowed* array, const Whole* whole) noexcept:
    """Return the bytes from the first row to the second, in a part or in the whole. It is 0 if there is one row."""
    return part_step(array, whole, whole.last_row_dim) if whole.row_dims else 0


cdef inline bint has_even_rows(const Borrowed* array, const Whole* whole) noexcept:
    """Return whether the rows of a part, or of the whole, are evenly spaced."""
    if whole.row_dims <= 1:
        return True
    cdef Py_ssize_t dim
    cdef Py_ssize_t step = row_step(array, whole)
    for dim in reversed(range(whole.array.ndim)):
        if counts_rows(whole, dim):
            if part_step(array, whole, dim) != step:
                return False
            step *= whole.array.extents[dim]
    return True


cdef inline bint has_runs(const Borrowed* part, const Whole* whole) noexcept:
    """Return whether a part's share of each row is one run, with its elements in the same order as in the whole."""
    for dim in range(whole.array.ndim):
        extent = part_extent(part, whole) if dim == whole.dim else whole.array.extents[dim]
        if extent > 1 and not counts_rows(whole, dim):
            if part_step(part, whole, dim) * whole.array.itemsize != whole.array.steps[dim] * whole.part_width:
                return False
    return True


cdef inline bint find_pieces(Pieces* pieces, Piece* room, Parts parts, const Whole* whole) except -1:
    """Describe each part that is not empty as a piece in `room`. Return False if some part cannot be one."""
    cdef Cursor cursor = Cursor(0, 0)
    cdef Borrowed part
    pieces.start = <address>whole.array.data
    pieces.rows = whole.rows
    pieces.step = row_step(&whole.array, whole)
    pieces.joins = parts.joins
    pieces.pieces = room
    pieces.width = 0
    pieces.count = 0
    for _ in range(len(parts.items)):
        next_part(&part, parts, whole, &cursor)
        if width := part_extent(&part, whole) * whole.part_layer:
            if not (has_runs(&part, whole) and has_even_rows(&part, whole)):
                return False
            room[pieces.count] = Piece(<address>part.data, row_step(&part, whole), pieces.width, width)
            pieces.width += width
            pieces.count += 1
    return True


# Jobs for tiles

cdef inline bint describe_alike(
    Job* job, Parts parts, const Whole* whole, Cursor* cursor, Py_ssize_t* listed, Py_ssize_t count
) except -1:
    """Describe the next `count` parts as one copy, and fill `listed` with each part's byte offset from the first.

    Return False if the parts are empty, or differ in shape or strides. The cursor moves in either case.
    """
    cdef int whole_operand = TARGET if parts.joins else SOURCE
    cdef int parts_operand = SOURCE if parts.joins else TARGET
    cdef Py_ssize_t layer_step = whole.array.steps[whole.dim]
    cdef Loops* loops = &job.loops
    loops.start[whole_operand] = <address>whole.array.data + cursor.start * layer_step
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

    job.kind = COPY
    job.listed = listed
    job.lists_arrays = True
    loops.ndim = 0
    loops.operands = SCALE + whole.factor_count
    loops.start[parts_operand] = <address>first.data
    for factor in range(whole.factor_count):
        loops.start[SCALE + factor] = <address>whole.factors[factor].data
    # There is a loop for each dim of the whole, and one more that goes from part to part.
    for dim in reversed(range(whole.array.ndim + 1)):
        loop = &loops.dims[loops.ndim]
        if dim == whole.array.ndim:
            loop.extent = count
            loop.step[whole_operand] = extent * layer_step
            loop.step[parts_operand] = LISTED
        else:
            loop.extent = extent if dim == whole.dim else whole.array.extents[dim]
            loop.step[whole_operand] = whole.array.steps[dim]
            loop.step[parts_operand] = part_step(&first, whole, dim)
        for factor in range(whole.factor_count):
            loop.step[SCALE + factor] = 0 if dim == whole.array.ndim else part_step(&whole.factors[factor], whole, dim)
        if loop.extent > 1:
            loops.ndim += 1
    normalize(loops)
    return extent > 0


cdef inline bint describe_unlike(Job* job, Parts parts, const Whole* whole, Cursor* cursor) except -1:
    """Describe up to MAX_PARTS of the next parts as a join, with an operand each. Return False if all are empty."""
    cdef Loops* loops = &job.loops
    cdef Borrowed part
    job.kind = JOIN
    job.listed = NULL
    job.lists_arrays = False
    job.joined.extent = 0
    loops.operands = 0
    add_join_operand(job, &whole.array, whole)
    loops.start[TARGET] += cursor.start * whole.array.steps[whole.dim]
    while cursor.number < len(parts.items) and loops.operands <= MAX_PARTS:
        next_part(&part, parts, whole, cursor)
        if extent := part_extent(&part, whole):
            job.extents[loops.operands - SOURCE] = extent
            job.joined.extent += extent
            add_join_operand(job, &part, whole)
    normalize(loops)
    return job.joined.extent > 0


cdef inline void add_join_operand(Job* job, const Borrowed* array, const Whole* whole) noexcept:
    """Make the whole or a part the job's next operand. Its step along the join's dim is kept apart from the loops."""
    cdef Loops* loops = &job.loops
    cdef Py_ssize_t dim
    loops.ndim = 0
    loops.start[loops.operands] = <address>array.data
    job.joined.step[loops.operands] = part_step(array, whole, whole.dim)
    for dim in reversed(range(whole.array.ndim)):
        if dim != whole.dim and whole.array.extents[dim] > 1:
            loops.dims[loops.ndim].extent = whole.array.extents[dim]
            loops.dims[loops.ndim].step[loops.operands] = part_step(array, whole, dim)
            loops.ndim += 1
    loops.operands += 1
