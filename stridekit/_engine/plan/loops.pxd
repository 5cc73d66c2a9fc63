# Loops over several operands, innermost first, and their normal form.

from libc.string cimport memcpy, memset

from stridekit._engine.plan.address cimport address


cdef enum:
    MAX_DIMS = 64  # No more extents above 1 fit 64 bits.
    MAX_PARTS = 16
    MAX_OPERANDS = MAX_PARTS + 2
    TILE_DIMS = 20  # A tile has under 2**20 elements.
    TILE_OPERANDS = 4

cdef enum:  # Operands. A join has a source for each part, and a gather's indices follow its source.
    TARGET = 0
    SOURCE = 1
    SCALE = 2
    SHIFT = 3
    INDICES = 2

cdef extern from *:
    # In place of a step: the offsets along this dim come from a list, as those of a stack's inputs do.
    const Py_ssize_t LISTED "PY_SSIZE_T_MAX"

cdef struct Loop:
    Py_ssize_t extent
    Py_ssize_t step[MAX_OPERANDS]

cdef struct Loops:  # Those of a whole job. No extent is 0.
    int ndim, operands
    address start[MAX_OPERANDS]
    Loop dims[MAX_DIMS]

cdef struct TileLoop:
    Py_ssize_t extent
    Py_ssize_t step[TILE_OPERANDS]

cdef struct TileLoops:  # Those within a tile, which are few enough to be copied freely.
    int ndim, operands
    address start[TILE_OPERANDS]
    TileLoop dims[TILE_DIMS]

ctypedef fused any_loops:
    Loops
    TileLoops

cdef struct Span:  # The lowest byte, and the one after the highest.
    Py_ssize_t low, high


cdef inline Py_ssize_t ceil_div(Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    return (a + b - 1) // b


cdef inline Py_ssize_t magnitude(Py_ssize_t a) noexcept nogil:
    return -a if a < 0 else a


cdef inline void normalize(any_loops* loops) noexcept nogil:
    """The normal form: in the order in which the target lies in memory, and with as few dims as can be."""
    sort_dims(loops)
    merge_dims(loops)


cdef inline void sort_dims(any_loops* loops) noexcept nogil:
    cdef int dim, place
    for dim in range(loops.ndim):
        if loops.dims[dim].step[TARGET] < 0 and loops.dims[dim].step[SOURCE] != LISTED:
            flip(loops, dim)
        place = dim
        while place and magnitude(loops.dims[place].step[TARGET]) < magnitude(loops.dims[place - 1].step[TARGET]):
            loops.dims[place], loops.dims[place - 1] = loops.dims[place - 1], loops.dims[place]
            place -= 1


cdef inline void flip(any_loops* loops, int dim) noexcept nogil:
    for operand in range(loops.operands):
        loops.start[operand] += (loops.dims[dim].extent - 1) * loops.dims[dim].step[operand]
        loops.dims[dim].step[operand] *= -1


cdef inline void merge_dims(any_loops* loops) noexcept nogil:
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
    """Whether the innermost elements are adjacent in target and source, with no other operand moving."""
    if not loops.ndim or not loops.dims[0].step[TARGET] == width == loops.dims[0].step[SOURCE]:
        return False
    for operand in range(SOURCE + 1, loops.operands):
        if loops.dims[0].step[operand]:
            return False
    return True


cdef inline Py_ssize_t fold_run(any_loops* loops, Py_ssize_t width) noexcept nogil:
    """Make such a run into one element. Returns the width that elements then have."""
    if has_run(loops, width):
        width *= loops.dims[0].extent
        drop_dim(loops, 0)
    return width


cdef inline void drop_dim(any_loops* loops, int dim) noexcept nogil:
    loops.ndim -= 1
    for later in range(dim, loops.ndim):
        loops.dims[later] = loops.dims[later + 1]


cdef inline Py_ssize_t count_of(const any_loops* loops) noexcept nogil:
    cdef Py_ssize_t count = 1
    for dim in range(loops.ndim):
        count *= loops.dims[dim].extent
    return count


cdef inline Py_ssize_t distinct_count(const Loops* loops, int operand) noexcept nogil:
    """Without the dims along which an operand repeats."""
    cdef Py_ssize_t count = 1
    for dim in range(loops.ndim):
        count *= loops.dims[dim].extent if loops.dims[dim].step[operand] else 1
    return count


cdef inline bint is_listed(const any_loops* loops, int dim) noexcept nogil:
    return loops.dims[dim].step[TARGET] == LISTED or loops.dims[dim].step[SOURCE] == LISTED


cdef inline Span span_of(const any_loops* loops, int operand, Py_ssize_t width) noexcept nogil:
    """The bytes that an operand reaches, counted from its start. A listed dim is left out."""
    cdef Span span = Span(0, width)
    for dim in range(loops.ndim):
        if loops.dims[dim].step[operand] != LISTED:
            widen(&span, (loops.dims[dim].extent - 1) * loops.dims[dim].step[operand])
    return span


cdef inline Span listed_span(const Py_ssize_t* listed, Py_ssize_t count) noexcept nogil:
    cdef Span span = Span(listed[0], listed[0])
    for i in range(count):
        span = Span(min(span.low, listed[i]), max(span.high, listed[i]))
    return span


cdef inline void widen(Span* span, Py_ssize_t reach) noexcept nogil:
    span.low += min(reach, 0)
    span.high += max(reach, 0)


cdef inline void start_block(TileLoops* block, int operands) noexcept nogil:
    block.ndim, block.operands = 0, operands
    for operand in range(TILE_OPERANDS):
        block.start[operand] = 0


cdef inline void copy_block(TileLoops* copy, const TileLoops* block) noexcept nogil:
    memcpy(copy, block, <char*>&block.dims[block.ndim] - <char*>block)


cdef inline TileLoop lone_loop() noexcept nogil:
    """Of extent 1."""
    cdef TileLoop loop
    memset(&loop, 0, sizeof(loop))
    loop.extent = 1
    return loop


cdef inline TileLoop take_dim(TileLoops* block, int dim) noexcept nogil:
    """Past the last there are dims of extent 1."""
    cdef TileLoop taken = lone_loop()
    if dim < block.ndim:
        taken = block.dims[dim]
        drop_dim(block, dim)
    return taken


cdef inline void move_dim(TileLoops* into, TileLoops* block, int dim) noexcept nogil:
    into.dims[into.ndim] = take_dim(block, dim)
    into.ndim += 1


cdef inline void list_offsets(
    Py_ssize_t* offsets, const TileLoops* block, int operand, const Py_ssize_t* listed
) noexcept nogil:
    """Where each element lies, innermost dim first."""
    cdef Py_ssize_t count = 1, step, distance, index
    offsets[0] = block.start[operand]
    for dim in range(block.ndim):
        step = block.dims[dim].step[operand]
        for index in reversed(range(block.dims[dim].extent)):
            distance = listed[index] if step == LISTED else index * step
            for i in range(count):
                offsets[index * count + i] = offsets[i] + distance
        count *= block.dims[dim].extent
