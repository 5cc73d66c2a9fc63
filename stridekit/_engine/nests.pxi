# Loop nests: their normal form, and two ways to walk them.

cdef inline void sort_dims(Nest* nest) noexcept nogil:
    """Into the order in which the target lies in memory."""
    cdef Dim moved
    cdef int place
    for dim in range(nest.ndim):
        if nest.dims[dim].step[TARGET] < 0:
            flip(nest, dim)
        if dim and nest.dims[dim].step[TARGET] < nest.dims[dim - 1].step[TARGET]:
            moved, place = nest.dims[dim], dim
            while place and nest.dims[place - 1].step[TARGET] > moved.step[TARGET]:
                nest.dims[place] = nest.dims[place - 1]
                place -= 1
            nest.dims[place] = moved


cdef void flip(Nest* nest, int dim) noexcept nogil:
    for operand in range(nest.operands):
        nest.start[operand] += (nest.dims[dim].extent - 1) * nest.dims[dim].step[operand]
        nest.dims[dim].step[operand] *= -1


cdef inline void merge_dims(Nest* nest) noexcept nogil:
    cdef int kept = 0
    for dim in range(1, nest.ndim):
        for operand in range(nest.operands):
            if nest.dims[dim].step[operand] != nest.dims[kept].step[operand] * nest.dims[kept].extent:
                kept += 1
                if kept != dim:
                    nest.dims[kept] = nest.dims[dim]
                break
        else:
            nest.dims[kept].extent *= nest.dims[dim].extent
    nest.ndim = min(nest.ndim, kept + 1)


cdef inline void fold_run(Nest* nest) noexcept nogil:
    """Make elements that are adjacent in target and source, with no other operand moving, into one wider element."""
    if nest.ndim and nest.dims[0].step[TARGET] == nest.width == nest.dims[0].step[SOURCE]:
        for operand in range(SOURCE + 1, nest.operands):
            if nest.dims[0].step[operand]:
                return
        nest.width *= nest.dims[0].extent
        drop_dim(nest, 0)


cdef inline void drop_dim(Nest* nest, int dim) noexcept nogil:
    nest.ndim -= 1
    for later in range(dim, nest.ndim):
        nest.dims[later] = nest.dims[later + 1]


cdef inline void take_dim(Nest* nest, int dim, Dim* taken) noexcept nogil:
    """Move a dim out of the nest. Past the last, there are dims of extent 1."""
    if dim < nest.ndim:
        taken[0] = nest.dims[dim]
        drop_dim(nest, dim)
    else:
        memset(taken, 0, sizeof(Dim))
        taken.extent = 1


cdef inline Dim* add_dim(Nest* nest, int dim, Py_ssize_t extent) noexcept nogil:
    for later in range(nest.ndim, dim, -1):
        nest.dims[later] = nest.dims[later - 1]
    nest.ndim += 1
    nest.dims[dim].extent = extent
    return &nest.dims[dim]


cdef inline Py_ssize_t count_of(const Nest* nest) noexcept nogil:
    cdef Py_ssize_t count = 1
    for dim in range(nest.ndim):
        count *= nest.dims[dim].extent
    return count


cdef struct Span:
    address low, high


cdef inline Span span_around(const Nest* nest, int operand, Span around) noexcept nogil:
    """The bytes of an operand whose elements each reach `around` their places."""
    cdef Span span = Span(nest.start[operand] + around.low, nest.start[operand] + around.high)
    for dim in range(nest.ndim):
        widen(&span, (nest.dims[dim].extent - 1) * nest.dims[dim].step[operand])
    return span


cdef inline void widen(Span* span, Py_ssize_t reach) noexcept nogil:
    span.low += min(reach, 0)
    span.high += max(reach, 0)


cdef struct Shift:  # Moves a planned copy, which a gather runs once for each slice.
    Py_ssize_t target, source


cdef struct Walker:  # A place in a nest.
    Py_ssize_t index[MAX_DIMS]
    address at[MAX_OPERANDS]


cdef inline void start_walk(Walker* walker, const Nest* nest, Py_ssize_t position, Shift shift) noexcept nogil:
    for operand in range(nest.operands):
        walker.at[operand] = nest.start[operand]
    walker.at[TARGET] += shift.target
    walker.at[SOURCE] += shift.source
    for dim in range(nest.ndim):
        walker.index[dim] = 0
        if position:
            walker.index[dim] = position % nest.dims[dim].extent
            position //= nest.dims[dim].extent
            for operand in range(nest.operands):
                walker.at[operand] += walker.index[dim] * nest.dims[dim].step[operand]


cdef inline void walk(Walker* walker, const Nest* nest) noexcept nogil:
    cdef Py_ssize_t moves
    for dim in range(nest.ndim):
        moves = 1 if walker.index[dim] + 1 < nest.dims[dim].extent else -walker.index[dim]
        walker.index[dim] += moves
        for operand in range(nest.operands):
            walker.at[operand] += moves * nest.dims[dim].step[operand]
        if moves == 1:
            return


cdef struct Axes:  # One operand's dims, merged as far as its own strides allow. There is always at least one.
    int ndim
    address start
    Py_ssize_t extent[MAX_DIMS]
    Py_ssize_t step[MAX_DIMS]


cdef inline void start_axes(Axes* axes, address start, Py_ssize_t width) noexcept nogil:
    axes.ndim, axes.start, axes.extent[0], axes.step[0] = 1, start, 1, width


cdef inline void add_axis(Axes* axes, Py_ssize_t extent, Py_ssize_t step) noexcept nogil:
    cdef int last = axes.ndim - 1
    if axes.extent[last] == 1:
        axes.extent[last], axes.step[last] = extent, step
    elif step == axes.step[last] * axes.extent[last]:
        axes.extent[last] *= extent
    else:
        axes.extent[last + 1], axes.step[last + 1] = extent, step
        axes.ndim += 1


cdef inline void take_axes(Axes* axes, const Nest* nest, int operand, Py_ssize_t width) noexcept nogil:
    start_axes(axes, nest.start[operand], width)
    for dim in range(nest.ndim):
        add_axis(axes, nest.dims[dim].extent, nest.dims[dim].step[operand])


cdef inline Patch patch_at(const Axes* axes, Py_ssize_t position, Py_ssize_t limit, bint tall) noexcept nogil:
    """The longest run of at most `limit` elements that begins at a position; if `tall`, with the runs below it."""
    cdef Patch patch = Patch(axes.start, limit, axes.step[0], 1, 0)
    cdef Py_ssize_t index
    for dim in range(axes.ndim):
        index = position
        if position >= axes.extent[dim]:
            index = position % axes.extent[dim]
            position //= axes.extent[dim]
        else:
            position = 0
        patch.at += index * axes.step[dim]
        if dim == 0:
            patch.count = min(limit, axes.extent[0] - index)
        elif tall and dim == 1 and patch.count == axes.extent[0] and limit >= 2 * patch.count:
            patch.rows, patch.row_step = min(limit // patch.count, axes.extent[1] - index), axes.step[1]
    return patch


cdef inline void add_to_offsets(i64[::1] target, const i64[::1] source, Py_ssize_t distance) noexcept nogil:
    for i in range(target.shape[0]):
        target[i] = source[i] + distance


cdef void list_offsets(Py_ssize_t* offsets, const Axes* axes, Py_ssize_t position, Py_ssize_t count) noexcept nogil:
    """Box by box: a run, and then that list doubled along each further dim while the box is whole and fits."""
    cdef Py_ssize_t size, index, rest, times, done, more
    cdef Patch patch
    cdef bint is_whole
    while count:
        patch = patch_at(axes, position, count, False)
        for i in range(patch.count):
            offsets[i] = patch.at + i * patch.step
        size, is_whole, rest = patch.count, patch.count == axes.extent[0], position
        for dim in range(1, axes.ndim):
            if not is_whole or 2 * size > count:
                break
            rest = rest // axes.extent[dim - 1] if rest else 0
            index = rest % axes.extent[dim] if rest else 0
            times = axes.extent[dim] - index
            times, done = times if times * size <= count else count // size, 1
            while done < times:
                more = min(done, times - done) * size
                add_to_offsets(
                    line(<i64*>offsets + done * size, more), line(<i64*>offsets, more), done * axes.step[dim]
                )
                done *= 2
            size, is_whole = size * times, times == axes.extent[dim]
        offsets, position, count = offsets + size, position + size, count - size


cdef inline bint is_ragged(const Axes* axes) noexcept nogil:
    """Whether its patches are so small that a list of offsets is quicker."""
    return axes.ndim > 2 and axes.extent[0] * axes.extent[1] < 128


cdef inline Patch dense_like(Patch patch, address at, Py_ssize_t width) noexcept nogil:
    return Patch(at, patch.count, width, patch.rows, patch.count * width)


cdef address packed(
    address buffer, const Axes* axes, Py_ssize_t position, Py_ssize_t count, Py_ssize_t width, Scratch* scratch
) noexcept nogil:
    """At most BATCH elements side by side: where they are if they already lie so, else in `buffer`."""
    cdef Patch patch
    cdef Py_ssize_t done = 0
    if is_ragged(axes):
        list_offsets(scratch.spare, axes, position, count)
        pick(buffer, width, 0, scratch.spare, count, width)
        return buffer
    while done < count:
        patch = patch_at(axes, position + done, count - done, True)
        if patch.step == width and patch.count == count:
            return patch.at
        if patch.step == 0 and patch.count >= 8:
            repeat(buffer + done * width, patch.at, patch.row_step, patch.rows, patch.count, width)
        else:
            move_patch(dense_like(patch, buffer + done * width, width), patch, width)
        done += patch.rows * patch.count
    return buffer


cdef void scatter(
    const Axes* axes, Py_ssize_t position, address buffer, Py_ssize_t count, Py_ssize_t width, Scratch* scratch
) noexcept nogil:
    """The inverse of `packed`."""
    cdef Patch patch
    cdef Py_ssize_t done = 0
    if is_ragged(axes):
        list_offsets(scratch.spare, axes, position, count)
        drop(0, scratch.spare, buffer, count, width)
        return
    while done < count:
        patch = patch_at(axes, position + done, count - done, True)
        move_patch(patch, dense_like(patch, buffer + done * width, width), width)
        done += patch.rows * patch.count
