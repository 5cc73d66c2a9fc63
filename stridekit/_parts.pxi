# How `_kernels` runs a join or a cut, without a Python object for each part where their layouts allow.

cdef struct Seam:  # How the whole falls into rows, in which each part has one run of bytes.
    Borrowed whole
    Py_ssize_t dim, rows, outer
    Py_ssize_t slab  # The bytes of one index of `dim`, in the whole.
    Py_ssize_t finest  # The innermost of the `outer` dims that count rows, or -1.
    Py_ssize_t whole_width, part_width


cpdef bint join(Parts parts, Conversion conversion, int source_format, int target_format) except -1:
    """Returns False if the parts are better copied one by one. They have one dtype; a cut has no conversion."""
    cdef Recipe recipe = Recipe(jobs.CAST, source_format, target_format, -1)
    cdef Piece few[jobs.MAX_SOURCES]
    cdef Piece* pieces = few
    cdef Seam seam
    if conversion is not None:
        recipe.rule = RULES[conversion.rule]
    seam.whole, seam.dim, seam.whole_width = borrow(parts.whole), parts.dim, parts.whole.itemsize
    seam.part_width = borrow(parts.items[0]).itemsize
    cdef Call call = new_call(NULL if conversion is None else &recipe, parts.whole.count() * (seam.whole_width + seam.part_width))
    if call.traffic == 0:
        return True
    if len(parts.items) > jobs.MAX_SOURCES:
        pieces = <Piece*>allocated(len(parts.items) * sizeof(Piece))
    try:
        return find_seam(&seam) and join_runs(&call, parts, &seam, pieces) or join_in_step(&call, parts)
    finally:
        if pieces != few:
            PyMem_Free(pieces)


cdef void* allocated(size_t size) except NULL:
    cdef void* block = PyMem_Malloc(size)
    if block == NULL:
        raise MemoryError("there is no memory to plan the parts")
    return block


cdef inline bint is_outer(const Seam* seam, Py_ssize_t dim) noexcept:
    return dim != seam.dim and seam.whole.extents[dim] > 1 and abs(seam.whole.steps[dim]) > seam.slab


cdef inline bint find_seam(Seam* seam) noexcept:
    """Whether the whole is dense from `dim` inwards."""
    cdef Py_ssize_t dense = seam.whole_width, reach = seam.whole_width
    seam.slab, seam.rows, seam.outer, seam.finest = seam.whole.steps[seam.dim], 1, 0, -1
    for dim in range(seam.whole.ndim):
        if is_outer(seam, dim):
            seam.rows *= seam.whole.extents[dim]
            seam.outer += 1
            seam.finest = dim
        elif dim != seam.dim and seam.whole.extents[dim] > 1:
            if seam.whole.steps[dim] <= 0:
                return False
            dense *= seam.whole.extents[dim]
            reach += (seam.whole.extents[dim] - 1) * seam.whole.steps[dim]
    return dense == reach == seam.slab


cdef inline Py_ssize_t step_in(const Borrowed* part, const Seam* seam, Py_ssize_t dim) noexcept:
    """A part's stride along a dim of the whole, other than that of the seam."""
    return part.steps[dim - (part.ndim < seam.whole.ndim and dim > seam.dim)]


cdef inline bint is_like_whole(const Seam* seam, Py_ssize_t step, Py_ssize_t whole_step) noexcept:
    return step * seam.whole_width == whole_step * seam.part_width


cdef inline bint has_even_rows(const Borrowed* part, const Seam* seam) noexcept:
    cdef Py_ssize_t dim, step = 0 if seam.outer == 0 else step_in(part, seam, seam.finest)
    for dim in reversed(range(seam.whole.ndim if seam.outer > 1 else 0)):
        if is_outer(seam, dim):
            if step_in(part, seam, dim) != step:
                return False
            step *= seam.whole.extents[dim]
    return True


cdef bint join_runs(const Call* call, Parts parts, const Seam* seam, Piece* pieces) except -1:
    cdef Joined joined = Joined(<address>seam.whole.data, seam.rows, 0, 0, 0, pieces, parts.joins)
    cdef Py_ssize_t extent, slab = seam.slab if call.recipe == NULL else seam.slab // seam.whole_width * seam.part_width
    cdef bint even = has_even_rows(&seam.whole, seam)
    cdef Borrowed few[jobs.MAX_SOURCES]
    cdef Borrowed part
    for item in parts.items:
        part = borrow(item)
        extent = 1 if part.ndim < seam.whole.ndim else part.extents[seam.dim]
        if extent == 0:
            continue
        if extent > 1 and part.steps[seam.dim] != slab:
            return False
        for dim in range(seam.whole.ndim if seam.slab > seam.whole_width else 0):
            if dim != seam.dim and seam.whole.extents[dim] > 1 and not is_outer(seam, dim):
                if not is_like_whole(seam, step_in(&part, seam, dim), seam.whole.steps[dim]):
                    return False
        even = even and has_even_rows(&part, seam)
        pieces[joined.count] = Piece(
            <address>part.data, step_in(&part, seam, seam.finest) if seam.outer else 0, joined.width, extent * slab
        )
        if joined.count < jobs.MAX_SOURCES:
            few[joined.count] = part
        joined.width += extent * slab
        joined.count += 1
    joined.step = seam.whole.steps[seam.finest] if seam.outer else 0

    cdef bint is_narrow = joined.count <= jobs.MAX_SOURCES and joined.width <= 64 and seam.rows >= 32
    cdef bint weaves = parts.joins and (is_narrow or not even and joined.count <= jobs.MAX_SOURCES and joined.width <= 1024)
    cdef Nest nest
    if weaves:
        nest_rows(&nest, seam, few, joined.count)
    elif not even or is_narrow and call.traffic >= UNLOCKED_FROM and joined.width < 16 * joined.count:
        return False
    cdef PyThreadState* state = unlock(call)
    if weaves:
        engine.weave(call, &nest, pieces)
    else:
        engine.join(call, &joined)
    relock(state)
    return True


cdef void nest_rows(Nest* nest, const Seam* seam, const Borrowed* parts, Py_ssize_t count) noexcept:
    cdef Py_ssize_t dim
    cdef Dim* loop = nest.dims
    nest.ndim, nest.operands, nest.width = seam.outer, jobs.SOURCE + count, seam.part_width
    nest.start[jobs.TARGET] = <address>seam.whole.data
    for number in range(count):
        nest.start[jobs.SOURCE + number] = <address>parts[number].data
    for dim in reversed(range(seam.whole.ndim)):
        if is_outer(seam, dim):
            loop.extent, loop.step[jobs.TARGET] = seam.whole.extents[dim], seam.whole.steps[dim]
            for number in range(count):
                loop.step[jobs.SOURCE + number] = step_in(&parts[number], seam, dim)
            loop += 1


cdef bint join_in_step(const Call* call, Parts parts) except -1:
    """A few narrow parts of any layout."""
    cdef View whole = parts.whole, target, source
    cdef Py_ssize_t count = 0, row = abs(whole.steps[parts.dim]) * whole.extents[parts.dim]
    cdef PyThreadState* state
    if len(parts) > jobs.MAX_SOURCES or row > NARROW_PART * len(parts) or call.traffic < limits.thread_bytes:
        return False
    cdef Nest* nests = <Nest*>allocated(len(parts) * sizeof(Nest))
    try:
        for target, source in parts:
            count += start_nest(&nests[count], target, source)
        state = unlock(call)
        done = engine.copy_in_step(call, nests, count)
        relock(state)
        return done
    finally:
        PyMem_Free(nests)
