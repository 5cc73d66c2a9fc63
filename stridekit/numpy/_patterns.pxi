# Functions that lay out parts of one array, some of them many times.

cdef extern from *:
    bint __builtin_add_overflow(Py_ssize_t a, Py_ssize_t b, Py_ssize_t* total)

cdef enum:
    MOST_CUT_DIMS = 6  # Each one triples the number of pieces.
    INDEX_BLOCK = 1 << 16  # Indices made at a time: enough to share among threads, and few enough to stay in cache.
    SPARE_INDICES = 8
    LONG_RUN = 5
    NARROW_BYTES = 64


@before_numpy
def tile(A, reps):
    if not is_ordinary(A):
        return NotImplemented
    counts = integers(reps)
    if counts.count(1) == len(counts):
        return copy(A) if len(counts) <= cnp.PyArray_NDIM(A) else NotImplemented
    if min(counts) < 1:
        return NotImplemented
    source = with_rank(view_of(A), len(counts))
    counts = [1] * (source.ndim - len(counts)) + counts
    shape = [source.extents[dim] * counts[dim] for dim in range(source.ndim)]
    for dim in reversed(range(source.ndim)):
        if counts[dim] > 1:
            source = source.inserted(dim, counts[dim])
    return unrolled(source, shape)


@before_numpy
def repeat(a, repeats, axis=None):
    if not is_ordinary(a):
        return NotImplemented
    source = view_of(a)
    cdef Py_ssize_t dim = source.ndim - 1 if axis is None else dim_of(axis, source.ndim)
    if type(repeats) is not int:
        counts = integer_view(repeats)
        if counts.ndim > 1:
            return NotImplemented
        if counts.count() > 1:
            return repeated_unevenly(flattened(source) if axis is None else source, 0 if axis is None else dim, counts)
        repeats = counts.array.item()
    if repeats < 1:
        return NotImplemented
    shape = [source.count()] if axis is None else list(source.shape)
    shape[0 if axis is None else dim] *= repeats
    return unrolled(source.inserted(dim + 1, repeats), shape)


@before_numpy
def roll(a, shift, axis=None):
    if not is_ordinary(a):
        return NotImplemented
    source, shifts, axes = view_of(a), integers(shift), [0] if axis is None else integers(axis)
    if not shifts or not axes:
        return NotImplemented
    if axis is None:
        return rolled_flat(source, -sum(shifts) % source.count())
    starts = [0] * source.ndim
    for step, along in zip(shifts * len(axes) if len(shifts) == 1 else shifts,
                           axes * len(shifts) if len(axes) == 1 else axes, strict=True):
        starts[dim_of(along, source.ndim)] -= step
    runs = []
    for dim in range(source.ndim):
        start = starts[dim] % source.extents[dim]
        runs.append([(start, source.extents[dim] - start, 1), (0, start, 1)])
    return assembled(source, runs, None, kept_order(source))


@before_numpy
def pad(array, pad_width, mode="constant", **options):
    if not is_ordinary(array) or type(mode) is not str:
        return NotImplemented
    cdef View source = view_of(array), filler = None
    widths = np.asarray(pad_width)
    if widths.dtype.kind != "i" or widths.ndim > 2:
        return NotImplemented
    pairs = np.empty((source.ndim, 2), INTP)
    pairs[...] = widths
    value = options.pop("constant_values", 0) if mode == "constant" else None
    if mode in ("reflect", "symmetric") and options.pop("reflect_type", "even") != "even" or options:
        return NotImplemented
    runs = [padded_runs(source.extents[dim], pair[0], pair[1], mode) for dim, pair in enumerate(pairs.tolist())]
    if mode == "constant":
        values, cell = np.asarray(value), np.empty(1, source.dtype)
        if value is None or values.size != 1 or values.ndim > 2:
            return NotImplemented
        cell[:] = values.flat[0]
        filler = view_of(cell).selected(0, 0)
    return assembled(source, runs, filler, fortran_order(source.ndim) if is_only_fortran(array) else None)


cdef unrolled(View source, list shape):
    """The elements of `source`, in C order, as a new array of `shape`."""
    target = new_like(source.restrided(shape, None), source.dtype, None)
    server(source).move(target.reshaped(source.shape), source, None)
    return target.array


@cython.wraparound(False)
cdef repeated_unevenly(View source, Py_ssize_t dim, View repeats):
    """A gather, with its indices made a block at a time."""
    cdef const Py_ssize_t[::1] counts = np.array(repeats.array, INTP)  # Aligned, and safe from other threads.
    cdef Py_ssize_t extent = source.extents[dim], total = 0, done = 0, item, used = 0, size, filled, run, place
    if counts.shape[0] != extent:
        return NotImplemented
    for item in range(extent):
        if counts[item] < 0 or __builtin_add_overflow(total, counts[item], &total):
            return NotImplemented
    # Long runs of narrow items take NumPy less time to write than their indices would take us.
    if total == 0 or total // extent >= LONG_RUN and source.count() // extent * source.itemsize < NARROW_BYTES:
        return NotImplemented
    target = new_like(source.repeated(dim, total), source.dtype, None)
    block = view_of(np.empty(min(total, INDEX_BLOCK) + SPARE_INDICES, INTP))
    cdef Py_ssize_t* indices = <Py_ssize_t*>block.data
    item = 0
    while done < total:
        size, filled = min(total - done, INDEX_BLOCK), 0
        while True:
            run = min(max(counts[item] - used, 0), size - filled)
            for place in range(SPARE_INDICES):  # Too many, which is quicker than a branch on each count.
                indices[filled + place] = item
            for place in range(SPARE_INDICES, run):
                indices[filled + place] = item
            filled += run
            if filled == size:
                break
            item, used = item + 1, 0
        part = target.sliced(dim, done, size)
        term = lookup(block.spread(part, dim), extent, source.steps[dim], "raise", "repeats")
        server(source).gather(part, source.repeated(dim, size), (term,))
        done, used = done + size, used + run
    return target.array


cdef rolled_flat(View source, Py_ssize_t start):
    """The elements in C order from `start` on, then those before it. Each half is a box for each dim."""
    target = new_like(source, source.dtype, None)
    cdef View rest = source.reshaped((source.count(),))
    cdef Py_ssize_t index, inner
    before, after = [], []
    if rest is None:
        rest = source
    while rest.ndim > 1:
        inner = rest.count() // rest.extents[0]
        index, start = start // inner, start % inner
        before.append(rest.sliced(0, 0, index))
        after.insert(0, rest.sliced(0, index + 1, rest.extents[0] - index - 1))
        rest = rest.selected(0, index)
    boxes = [rest.sliced(0, start, rest.extents[0] - start), *after, *before, rest.sliced(0, 0, start)]
    server(source).copy(end_to_end(target.reshaped((target.count(),)), boxes), None)
    return target.array


cdef list padded_runs(Py_ssize_t extent, Py_ssize_t before, Py_ssize_t after, str mode):
    cdef Py_ssize_t skipped = mode == "reflect"
    body = (0, extent, 1)
    if min(before, after) < 0:
        raise ValueError
    if mode == "constant":
        return [(None, before, 0), body, (None, after, 0)]
    if mode == "edge" or extent == 1 and mode in ("wrap", "reflect", "symmetric"):
        return [(0, before, 0), body, (extent - 1, after, 0)]
    if max(before, after) <= extent - skipped:
        if mode == "wrap":
            return [(extent - before, before, 1), body, (0, after, 1)]
        if mode in ("reflect", "symmetric"):
            return [(before - 1 + skipped, before, -1), body, (extent - 1 - skipped, after, -1)]
    raise ValueError


cdef assembled(View source, list runs, View filler, tuple order):
    """A new array in which each dim is a sequence of runs of that dim of `source`.

    A run is (start, count, step). One that starts at `None` holds the 0-d `filler`.
    """
    cdef list shape = [], cuts = []
    for dim in range(source.ndim):
        shape.append(sum([run[1] for run in runs[dim]]))
    for dim in range(source.ndim) if order is None else order:
        kept = [run for run in runs[dim] if run[1]]
        if len(kept) > 1:
            cuts.append((dim, kept))
    if len(cuts) > MOST_CUT_DIMS:
        return NotImplemented
    target = new_like(source.restrided(shape, None), source.dtype, order)
    if cuts:
        fill(target, source, cuts, filler)
    else:
        server(source).move(target, source, None)
    return target.array


cdef fill(View target, View source, list cuts, View filler):
    """Cut along each dim in turn. The innermost cut is a join, which writes narrow pieces in one pass."""
    cdef Py_ssize_t dim = cuts[0][0], done = 0, count, step
    cdef list pieces = []
    for start, count, step in cuts[0][1]:
        slot = target.sliced(dim, done, count)
        piece = filler.spread(slot, 0) if start is None else source.sliced(dim, start, count, step)
        done += count
        if len(cuts) == 1:
            pieces.append(piece)
        elif start is None:
            server(target).move(slot, piece, None)
        else:
            fill(slot, piece, cuts[1:], filler)
    if pieces:
        server(target).copy(parts(target, dim, pieces, True), None)
