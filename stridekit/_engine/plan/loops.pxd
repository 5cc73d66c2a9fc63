# Nested loops that step through several operands together, and their normal form.
#
# Each dim has an extent, and a step in bytes for each operand. Dim 0 is the innermost. In normal form the dims are in
# the order in which the target lies in memory, its steps are positive, and neighbours that act as one dim have merged:
#
#     extent  target  source                 extent  target  source
#        3       4      80                      3       4      80
#        4      60      20    normalize -->    20      12       4
#        5      12       4
#
# Jobs that differ only in how their dims are written have the same normal form, and so get the same plan.
#
# A dim is "listed" if one operand's offsets along it come from a list instead of a step. See `LISTED`.

from libc.string cimport memcpy, memset

from stridekit._engine.plan.address cimport address


cdef enum:
    MAX_DIMS = 64  # With more dims of extent 2 or above, the count of elements would not fit 64 bits.
    MAX_PARTS = 16  # One job has at most this many parts of a join, or lookups of a gather.
    MAX_OPERANDS = MAX_PARTS + 2
    TILE_DIMS = 20  # This many dims are enough for a tile, which has under 2**20 elements.
    TILE_OPERANDS = 4  # One stage works on at most this many operands.

cdef enum:  # These number the operands. A join has a source for each part, and a gather's indices follow its source.
    TARGET = 0
    SOURCE = 1
    SCALE = 2
    SHIFT = 3
    INDICES = 2

cdef extern from *:
    # A step with this value means that the offsets along the dim come from a list, as those of a stack's inputs do.
    const Py_ssize_t LISTED "PY_SSIZE_T_MAX"

cdef struct Loop:  # This is one dim of a whole job.
    Py_ssize_t extent  # The loop makes this many steps.
    Py_ssize_t step[MAX_OPERANDS]  # Each step moves an operand by this many bytes.

cdef struct Loops:  # These are the loops of a whole job. No extent is 0.
    int ndim  # This many entries of `dims` are in use.
    int operands  # This many entries of `start` and of each `step` are in use.
    address start[MAX_OPERANDS]  # Each operand's first element lies at this address.
    Loop dims[MAX_DIMS]  # The innermost dim comes first.

cdef struct TileLoop:  # This is a `Loop` with room for only the operands of one stage.
    Py_ssize_t extent
    Py_ssize_t step[TILE_OPERANDS]

cdef struct TileLoops:  # These are the loops within one tile. They are like `Loops`, but small enough to copy freely.
    int ndim
    int operands
    address start[TILE_OPERANDS]  # Each operand's first element lies this many bytes from where the tile begins.
    TileLoop dims[TILE_DIMS]

ctypedef fused any_loop:
    Loop
    TileLoop

ctypedef fused any_loops:
    Loops
    TileLoops

cdef struct Span:  # This is a range of bytes.
    Py_ssize_t low  # The range starts at this offset.
    Py_ssize_t high  # The range ends just before this offset.


cdef inline Py_ssize_t ceil_div(Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    return (a + b - 1) // b


cdef inline Py_ssize_t magnitude(Py_ssize_t a) noexcept nogil:
    return -a if a < 0 else a


cdef inline void normalize(any_loops* loops) noexcept nogil:
    """Bring loops into normal form. The caller must have dropped the dims of extent 1."""
    sort_dims(loops)
    merge_dims(loops)


cdef inline void sort_dims(any_loops* loops) noexcept nogil:
    """Make the target's steps positive, and sort the dims by them. A listed dim keeps its direction."""
    cdef int dim, place
    for dim in range(loops.ndim):
        if loops.dims[dim].step[TARGET] < 0 and loops.dims[dim].step[SOURCE] != LISTED:
            flip(loops, dim)
        place = dim
        while place and magnitude(loops.dims[place].step[TARGET]) < magnitude(loops.dims[place - 1].step[TARGET]):
            loops.dims[place], loops.dims[place - 1] = loops.dims[place - 1], loops.dims[place]
            place -= 1


cdef inline void flip(any_loops* loops, int dim) noexcept nogil:
    """Make a dim run backwards in every operand. It still pairs the same elements."""
    for operand in range(loops.operands):
        loops.start[operand] += (loops.dims[dim].extent - 1) * loops.dims[dim].step[operand]
        loops.dims[dim].step[operand] *= -1


cdef inline void merge_dims(any_loops* loops) noexcept nogil:
    """Merge each dim into the one before it, if `outer.step == inner.step * inner.extent` in every operand."""
    cdef int kept = 0
    for dim in range(1, loops.ndim):
        for operand in range(loops.operands):
            step = loops.dims[kept].step[operand]
            if step == LISTED or loops.dims[dim].step[operand] != step * loops.dims[kept].extent:
                kept += 1
                if kept != dim:
                    loops.dims[kept] = loops.dims[dim]
                break
        else:
            loops.dims[kept].extent *= loops.dims[dim].extent
    loops.ndim = min(loops.ndim, kept + 1)


cdef inline bint has_run(const any_loops* loops, Py_ssize_t width) noexcept nogil:
    """Return whether the innermost dim is one run in both target and source, along which no other operand moves."""
    if not loops.ndim or not loops.dims[0].step[TARGET] == width == loops.dims[0].step[SOURCE]:
        return False
    for operand in range(SOURCE + 1, loops.operands):
        if loops.dims[0].step[operand]:
            return False
    return True


cdef inline Py_ssize_t fold_run(any_loops* loops, Py_ssize_t width) noexcept nogil:
    """If the innermost dim is a run (see `has_run`), make it one wide element. Return the width of an element."""
    if has_run(loops, width):
        width *= loops.dims[0].extent
        drop_dim(loops, 0)
    return width


cdef inline void drop_dim(any_loops* loops, int dim) noexcept nogil:
    loops.ndim -= 1
    for later in range(dim, loops.ndim):
        loops.dims[later] = loops.dims[later + 1]


cdef inline Py_ssize_t count_of(const any_loops* loops) noexcept nogil:
    """Return the number of elements that the loops visit."""
    cdef Py_ssize_t count = 1
    for dim in range(loops.ndim):
        count *= loops.dims[dim].extent
    return count


cdef inline Py_ssize_t distinct_count(const Loops* loops, int operand) noexcept nogil:
    """Return an operand's number of elements, without the dims along which it only repeats."""
    cdef Py_ssize_t count = 1
    for dim in range(loops.ndim):
        count *= loops.dims[dim].extent if loops.dims[dim].step[operand] else 1
    return count


cdef inline bint is_listed(const any_loops* loops, int dim) noexcept nogil:
    """Return whether the target or the source takes its offsets along a dim from the job's list."""
    return loops.dims[dim].step[TARGET] == LISTED or loops.dims[dim].step[SOURCE] == LISTED


cdef inline Span span_of(const any_loops* loops, int operand, Py_ssize_t width) noexcept nogil:
    """Return the bytes that an operand reaches, counted from its start. A listed dim is left out."""
    cdef Span span = Span(0, width)
    for dim in range(loops.ndim):
        if loops.dims[dim].step[operand] != LISTED:
            widen(&span, (loops.dims[dim].extent - 1) * loops.dims[dim].step[operand])
    return span


cdef inline Span listed_span(const Py_ssize_t* listed, Py_ssize_t count) noexcept nogil:
    """Return the least and the greatest of some listed offsets. The width of an element is not added."""
    cdef Span span = Span(listed[0], listed[0])
    for i in range(count):
        span = Span(min(span.low, listed[i]), max(span.high, listed[i]))
    return span


cdef inline void widen(Span* span, Py_ssize_t reach) noexcept nogil:
    """Extend a span by `reach` bytes: downwards if that is negative, and else upwards."""
    span.low += min(reach, 0)
    span.high += max(reach, 0)


cdef inline void start_tile_loops(TileLoops* loops, int operands) noexcept nogil:
    """Make empty loops, in which every operand starts at offset 0."""
    loops.ndim = 0
    loops.operands = operands
    for operand in range(TILE_OPERANDS):
        loops.start[operand] = 0


cdef inline void copy_tile_loops(TileLoops* copy, const TileLoops* loops) noexcept nogil:
    """Copy loops, without the entries of `dims` that are not in use."""
    memcpy(copy, loops, <char*>&loops.dims[loops.ndim] - <char*>loops)


cdef inline TileLoop unit_loop() noexcept nogil:
    """Return a loop of extent 1, which fills the place of a dim that a kernel expects and the job lacks."""
    cdef TileLoop loop
    memset(&loop, 0, sizeof(loop))
    loop.extent = 1
    return loop


cdef inline void read_loop(any_loop* loop, const any_loops* loops, int dim) noexcept nogil:
    """Copy one dim into `loop`. A dim beyond the last reads as a loop of extent 1.

    The fields are copied one by one. The caller may have only just stored them one by one, and a wider load would then
    stall because store forwarding fails.
    """
    cdef int operands = max(loops.operands, SOURCE + 1)
    if any_loop is TileLoop:
        operands = TILE_OPERANDS
    loop.extent = loops.dims[dim].extent if dim < loops.ndim else 1
    for operand in range(operands):
        loop.step[operand] = loops.dims[dim].step[operand] if dim < loops.ndim and operand < loops.operands else 0


cdef inline void take_loop(any_loop* loop, any_loops* loops, int dim) noexcept nogil:
    """Move one dim out of `loops` and into `loop`. A dim beyond the last gives a loop of extent 1."""
    read_loop(loop, loops, dim)
    if dim < loops.ndim:
        drop_dim(loops, dim)


cdef inline void move_dim(TileLoops* into, TileLoops* loops, int dim) noexcept nogil:
    """Take a dim out of `loops`, and make it the outermost dim of `into`."""
    take_loop(&into.dims[into.ndim], loops, dim)
    into.ndim += 1


cdef inline void list_offsets(
    Py_ssize_t* offsets, const TileLoops* loops, int operand, const Py_ssize_t* listed
) noexcept nogil:
    """Write an operand's offset for each element, in the order of the loops. `listed` has a listed dim's offsets."""
    cdef Py_ssize_t count = 1
    cdef Py_ssize_t step
    cdef Py_ssize_t distance
    cdef Py_ssize_t index
    offsets[0] = loops.start[operand]
    for dim in range(loops.ndim):
        step = loops.dims[dim].step[operand]
        for index in reversed(range(loops.dims[dim].extent)):
            distance = listed[index] if step == LISTED else index * step
            for i in range(count):
                offsets[index * count + i] = offsets[i] + distance
        count *= loops.dims[dim].extent
