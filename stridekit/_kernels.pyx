"""The CPU's primitives. Start here to read the engine.

An op hands its views to a primitive in this file. The primitive asks its router for a route, and then follows that:

    views ──▶ routes/ ──▶ Route ──▶ routes/follow.pxd ──▶ run/ ──▶ kernels/
                 │                         │                │
                 ▼                         ▼                ▼
               plan/               a report for `explain`   runtime/

    routes/     One router for each primitive. It describes the views as a job, and chooses the job's way.
    plan/       Finds the cheapest strategy for a job, and works it out as a plan. It reads no array.
    run/        Runs a plan's kernels on a range of its units, such as tiles.
    kernels/    The loops that touch the data. They are built once for each instruction set.
    runtime/    The thread pool, the memory of results, and the operating system.

Those folders are in `_engine/`. Each router opens with a table of its ways:

    primitive                         router
    move, convert, small_copy         routes/copies.pxd
    copy_into_blocks                  routes/blockings.pxd
    join, small_join                  routes/joins.pxd
    join_padded                       routes/padded.pxd
    gather, check, small_take         routes/gathers.pxd
    scatter                           routes/scatters.pxd
    select, MarkedElements            routes/masks.pxd
    triangle                          routes/triangles.pxd
    code_blocks                       routes/codings.pxd
    traverse, copy_marked             routes/traversals.pxd

`copy_matrix` below is the plainest kernel. All the others do what it does, on more elements at a time.
"""

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_Free

from stridekit._engine.control cimport engine
from stridekit._engine.kernels.words cimport point_view, u32, u64
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.blockings cimport Blocking
from stridekit._engine.plan.codings cimport GIVEN, CodingPlan, Scaling, Scheme, plan_cast
from stridekit._engine.plan.formats cimport Format
from stridekit._engine.plan.inner_loops cimport IN_ARRAY, READ, SIDE_BY_SIDE, WRITTEN
from stridekit._engine.plan.loops cimport MAX_PARTS, ceil_div
from stridekit._engine.plan.machine cimport LINE
from stridekit._engine.plan.masks cimport Compress, Select, stretch_for
from stridekit._engine.plan.pieces cimport Pieces
from stridekit._engine.plan.plans cimport COPY
from stridekit._engine.plan.scatters cimport Scatter
from stridekit._engine.plan.steps cimport Recipe, plan_steps
from stridekit._engine.plan.traversals cimport Traversal
from stridekit._engine.recipes cimport bounds_of, conversion_recipe, format_of, recipe_for
from stridekit._engine.routes.blockings cimport route_blocking
from stridekit._engine.routes.codings cimport route_coding
from stridekit._engine.routes.copies cimport AS_FEW_WORDS, AS_ONE_RUN, describe_small_copy, route_copy, route_small_copy
from stridekit._engine.routes.follow cimport follow
from stridekit._engine.routes.gathers cimport route_check, route_gather, take_small_rows
from stridekit._engine.routes.jobs cimport add_view, describe_pair
from stridekit._engine.routes.joins cimport Join, end_join, join_small_items, route_join, slab_rows, start_join
from stridekit._engine.routes.masks cimport route_compress, route_count, route_listing, route_select
from stridekit._engine.routes.padded cimport route_padded
from stridekit._engine.routes.routes cimport NO_WAY, Route
from stridekit._engine.routes.scatters cimport route_scatter
from stridekit._engine.routes.small cimport (
    DenseShape, is_simple, largest_small_result, set_extents, set_steps, small_target,
)
from stridekit._engine.routes.traversals cimport describe_operand, route_traversal
from stridekit._engine.routes.triangles cimport route_triangle
from stridekit._engine.run.scratch cimport Scratch, calling_scratch
from stridekit._engine.runtime.memory cimport new_result
from stridekit._engine.runtime.pool cimport Sharing, share, thread_limit
from stridekit._primitives cimport stacked
from stridekit._view cimport Borrowed, borrow, bounds_meet

import numpy as np

cnp.import_array()

ctypedef fused plain_word:
    u32
    u64

MAX_LOOKUPS = MAX_PARTS
cdef tuple SCHEMES = (None, "absmax", "minmax", "signed", "mx", "extremes")  # These are in the order of `Scheme`.


cdef inline Scratch* start_call() except NULL:
    """Return this thread's scratch, with the engine to use.

    No Python code may run from here until the job is done, since it could start another job in the same scratch.
    """
    cdef Scratch* scratch = calling_scratch()
    scratch.engine = &engine if scratch.explainer.reports == NULL else &scratch.explainer.engine
    return scratch


cpdef View allocate(View layout, bint is_empty):
    """Give a dense layout a new array. `is_empty` says that the array is for `empty`, and may stay untouched."""
    layout.attach(new_result(<cnp.dtype>layout.dtype, layout.ndim, layout.extents, layout.steps, is_empty))
    return layout


cdef bint start_gil_hold(bint is_needed) except -1:
    """If needed, make this thread's jobs keep the GIL. The workers still help. Give the result to `end_gil_hold`."""
    cdef Scratch* scratch = calling_scratch()
    cdef bint was_held = scratch.holds_gil
    scratch.holds_gil = was_held or is_needed
    return was_held


cdef int end_gil_hold(bint was_held) except -1:
    calling_scratch().holds_gil = was_held
    return 0


# Copies

cdef inline void copy_matrix(plain_word[:, ::1] target, const plain_word[:, :] source) noexcept nogil:
    for row in range(target.shape[0]):
        for column in range(target.shape[1]):
            target[row, column] = source[row, column]


cdef inline void copy_few_words(plain_word* target, const Borrowed* source) noexcept:
    """Run `copy_matrix` on a source of one or two dims.

    Kernels make their memoryviews from a pointer and strides, since acquiring a buffer costs more than a tiny call.
    """
    cdef Py_ssize_t rows = source.extents[0] if source.ndim == 2 else 1
    cdef Py_ssize_t columns = source.extents[source.ndim - 1]
    cdef plain_word[:, ::1] into = None
    cdef const plain_word[:, :] words = None
    point_view(into, target, rows, columns, columns * sizeof(plain_word), sizeof(plain_word))
    point_view(words, source.data, rows, columns, source.steps[0], source.steps[source.ndim - 1])
    copy_matrix(into, words)


cpdef small_copy(View source, out):
    """Do all of a small copy into a new array or `out`, and return that. Return None to leave it to the op."""
    cdef Borrowed array = borrow(source)
    cdef DenseShape shape
    if not is_simple(&array):
        return None
    set_extents(&shape, &array, 0)
    if not set_steps(&shape, array.itemsize, largest_small_result(&engine.machine, LINE)):
        return None
    result = small_target(&shape, &array, out)
    if result is None or out is not None and bounds_meet(out, source):
        return None

    cdef char* target = cnp.PyArray_BYTES(<cnp.ndarray>result)
    cdef Scratch* scratch = start_call()
    way = route_small_copy(scratch.engine, &array, shape.size)
    if way == AS_ONE_RUN:
        engine.kernels.move_run(<address>target, <address>array.data, shape.size)
    elif way == AS_FEW_WORDS and array.itemsize == 4:
        copy_few_words(<u32*>target, &array)
    elif way == AS_FEW_WORDS:
        copy_few_words(<u64*>target, &array)
    else:
        describe_small_copy(&scratch.job, target, &shape, &array)
        follow(scratch, route_copy(scratch))
    return result


cpdef move(View target, View source):
    """Copy the bits of each element."""
    if target.itemsize != source.itemsize:
        raise TypeError(f"a copy from {source.dtype} to {target.dtype} needs a conversion")
    if source.itemsize and target.count():
        scratch = start_call()
        describe_pair(&scratch.job, COPY, target, source, NULL)
        follow(scratch, route_copy(scratch))


cpdef convert(View target, View source, Conversion conversion):
    """Copy each element, and convert it to the target's dtype."""
    cdef Recipe recipe = conversion_recipe(conversion, source.dtype, target.dtype)
    if target.count():
        scratch = start_call()
        describe_pair(&scratch.job, COPY, target, source, &recipe)
        if recipe.scale_width:
            add_view(&scratch.job.loops, conversion.scale)
            add_view(&scratch.job.loops, conversion.shift)
        follow(scratch, route_copy(scratch))


cpdef bint copy_into_blocks(View target, View source, tuple digits, Conversion conversion) except -1:
    """Copy into a blocked layout, and pad with zeros. `digits` has (source dim, weight) for each dim of the target.

    Return False, having written nothing, if the array is better copied box by box.
    """
    cdef Recipe recipe
    cdef Blocking plan
    if not (source.itemsize and target.count() and target.is_contiguous()):
        return False
    if conversion is not None:
        recipe = conversion_recipe(conversion, source.dtype, target.dtype)
    cdef Scratch* scratch = start_call()
    cdef Route route = route_blocking(&plan, scratch, target, source, digits, NULL if conversion is None else &recipe)
    return route.way != NO_WAY and follow(scratch, route)


cpdef triangle(View target, View source, Py_ssize_t diagonal, bint upper):
    """Copy one triangle of each matrix, and fill the rest with zeros."""
    if not (source.itemsize and target.count()):
        return
    cdef Scratch* scratch = start_call()
    cdef Route route = route_triangle(scratch, target, source, diagonal, upper, False)
    if route.way == NO_WAY:
        move(target, source)
        route = route_triangle(scratch, target, source, diagonal, upper, True)
    follow(scratch, route)


# Joins

cpdef small_join(list items, bint stacks, out):
    """Do all of a small join along dim 0, and return its result. Return None to leave it to the op."""
    return join_small_items(start_call().engine, items, stacks, out)


cpdef Py_ssize_t join(Parts parts, Conversion conversion, bint are_uniform) except -1:
    """Join parts into a whole, or cut a whole into parts. Return 0 once that is done.

    Any other result asks the caller to copy part by part, within slabs of so many indices of dim 0. That is always so
    unless the parts `are_uniform`: they have one dtype, which the kernels can move or convert.
    """
    cdef Recipe recipe
    cdef Join progress
    cdef Route route
    if not are_uniform or len(parts.items) == 1:
        return slab_rows(&engine.machine, parts, conversion)
    if not (parts.whole.itemsize and parts.whole.count()):
        return 0
    if conversion is not None:
        recipe = conversion_recipe(conversion, parts.items[0].dtype, parts.whole.dtype)
    cdef Scratch* scratch = start_call()
    try:
        start_join(&progress, scratch, parts, conversion, NULL if conversion is None else &recipe)
        while not progress.is_done:
            route = route_join(&progress, scratch, parts)
            if route.way == NO_WAY:
                return slab_rows(&engine.machine, parts, conversion)
            follow(scratch, route)
        return 0
    finally:
        end_join(&progress)


cpdef bint join_padded(View whole, list items, View constant, Py_ssize_t lead, Conversion conversion) except -1:
    """Stack items along dim 0, and pad each with `constant`. `lead` halves of the padding come before the item.

    Return False, having written nothing, if the items are better copied one by one.
    """
    cdef Recipe recipe
    cdef Pieces pieces
    cdef Route route
    if not (whole.itemsize and whole.is_contiguous()):
        return False
    if conversion is not None:
        recipe = conversion_recipe(conversion, items[0].dtype, whole.dtype)
    cdef Parts parts = stacked(whole, items, True)
    cdef Scratch* scratch = start_call()
    pieces.filler = 0
    try:
        route = route_padded(&pieces, scratch, parts, constant, lead, NULL if conversion is None else &recipe)
        return route.way != NO_WAY and follow(scratch, route)
    finally:
        PyMem_Free(<void*>pieces.filler)


# Indices

cpdef small_take(table, indices, bint wraps, out):
    """Do all of a small ``table[indices]``, and return its result. Return None to leave it to the op."""
    return take_small_rows(start_call(), table, indices, wraps, out)


cpdef bint gather(View target, View source, tuple lookups, bint casts) except -1:
    """Fill the target with the elements that the lookups lead to. Return False if an index is bad."""
    cdef Recipe recipe
    if not target.count():
        return True
    if casts:
        recipe = recipe_for("cast", source.dtype, target.dtype)
    cdef Scratch* scratch = start_call()
    return follow(scratch, route_gather(scratch, target, source, lookups, &recipe if casts else NULL))


cpdef bint check(Lookup lookup) except -1:
    """Return whether all the indices of a lookup are good."""
    if not lookup.index.count():
        return True
    if lookup.extent < 1 or lookup.mode == "clip":
        return lookup.extent >= 1
    cdef Scratch* scratch = start_call()
    return follow(scratch, route_check(scratch, lookup))


cpdef bint scatter(View target, View source, tuple lookups) except -1:
    """Write each element of the source to where the lookups lead. Return False if an index is bad."""
    cdef Scatter plan
    cdef Scratch* scratch = start_call()
    return follow(scratch, route_scatter(&plan, scratch, target, source, lookups))


# Masks

cpdef select(View target, View mask, View chosen, View other):
    """Fill the target from `chosen` where the mask is true, and from `other` elsewhere."""
    cdef Select plan
    cdef Scratch* scratch = start_call()
    follow(scratch, route_select(&plan, scratch, target, mask, chosen, other))


cpdef Py_ssize_t widest_marked() noexcept:
    """Return the size of the largest slice for which `MarkedElements` beats a list of indices."""
    return engine.machine.widest_marked


@cython.final
cdef class MarkedElements:
    """The slices of `spread` that a contiguous `mask` marks, in C order. Making the object counts them as `total`.

    `spread` has the dims of the mask, and then those of a contiguous slice.
    """

    cdef readonly Py_ssize_t total
    cdef View spread, mask
    cdef Compress plan
    cdef Py_ssize_t stretches  # Threads share the mask by stretches of flags.
    cdef bytearray starts  # This is the memory of `plan.starts`.

    def __init__(self, View spread, View mask):
        cdef Compress* plan = &self.plan
        self.spread = spread
        self.mask = mask
        plan.mask = <address>mask.data + mask.offset
        plan.flags = mask.count()
        plan.stretch = stretch_for(&engine.machine, plan.flags, spread.count() // plan.flags * spread.itemsize)
        self.stretches = ceil_div(plan.flags, plan.stretch)
        self.starts = bytearray((self.stretches + 1) * sizeof(Py_ssize_t))
        plan.starts = <Py_ssize_t*><char*>self.starts

        cdef Scratch* scratch = start_call()
        follow(scratch, route_count(plan, scratch, mask, self.stretches))
        for stretch in range(self.stretches):
            plan.starts[stretch + 1] += plan.starts[stretch]
        self.total = plan.starts[self.stretches]

    def move(self, View packed, bint unpacks):
        """Copy the slices to `packed`, which has one dim in place of the mask's. If it `unpacks`, copy them back."""
        self.plan.packed = <address>packed.data + packed.offset
        self.plan.packed_step = packed.steps[0]
        self.plan.unpacks = unpacks
        cdef Scratch* scratch = start_call()
        follow(scratch, route_compress(&self.plan, scratch, self.spread, self.mask.ndim, self.stretches))

    def list_indices(self, View indices, View whole, Py_ssize_t flags_before):
        """Fill a row of the contiguous matrix `indices` for each true flag, with its indices in the mask `whole`.

        This object's mask is the part of `whole` that follows its first `flags_before` flags, in C order.
        """
        self.plan.packed = <address>indices.data + indices.offset
        self.plan.packed_step = whole.ndim * sizeof(Py_ssize_t)
        self.plan.flags_before = flags_before
        self.plan.ndim = whole.ndim
        self.plan.extents = whole.extents
        cdef Scratch* scratch = start_call()
        follow(scratch, route_listing(&self.plan, scratch, self.mask, self.stretches))


cpdef bint copy_marked(View target, View source, View mask) except -1:
    """Cast the elements of `source` that `mask` marks into `target`, and touch no others. The last dim makes the rows.

    Return False, having written nothing, if the views have too many dims.
    """
    cdef GivenLoop loop = GivenLoop(engine.kernels.copy_marked, <void*>target.itemsize, NULL, 1, False, False)
    flags = (mask, mask.dtype, READ, SIDE_BY_SIDE)
    return traverse(loop, [flags, (source, target.dtype, READ, IN_ARRAY), (target, target.dtype, WRITTEN, IN_ARRAY)], 0)


# Inner loops that others supply

cdef bint traverse(GivenLoop loop, list operands, unsigned long long ordered) except -1:
    """Call an inner loop on every element of some views of one shape, whose last dim makes the rows.

    Each operand is a view, the dtype that the loop needs, its uses and its placement, as in `plan/traversals.pxd`.
    `ordered` has a bit for each ordered dim. The loop's floating-point faults are noted for `_faults.pyx`.

    Return False if the loop fails. Also return False, having written nothing, if the job does not fit the buffers.
    """
    cdef Traversal plan
    plan.loop = loop
    for number in range(len(operands)):
        describe_operand(&plan.operands[number], operands[number])
    cdef Scratch* scratch = start_call()
    cdef Route route = route_traversal(&plan, scratch, operands, ordered)
    return route.way != NO_WAY and follow(scratch, route)


cdef bint has_odd_float(address start, Py_ssize_t count, Py_ssize_t width) noexcept nogil:
    """Run the kernel of `kernels/oddities.pxd`, for an inner loop."""
    return engine.kernels.has_odd_float(start, count, width)


cdef int share_units(Work work, const void* job, Py_ssize_t units) except -1:
    """Share long units of the caller's own work among all the threads, with the GIL released."""
    cdef Sharing sharing = Sharing(thread_limit(), units, thread_limit() - 1, False, engine.machine.spin_microseconds)
    cdef Scratch* scratch = calling_scratch()
    with nogil:
        share(work, job, units, sharing, scratch)
    return 0


cdef bint would_stream(double size) noexcept:
    """Return whether a copy that reads and writes `size` bytes in all would pass the caches by."""
    return engine.machine.streams and size >= engine.machine.stream_bytes


# Quantization

def code_blocks(str rule, View codes, View values, View scale, View shift, coding, tuple ranges):
    """Quantize or dequantize in one pass, with scales that it finds or codes that are packed. It computes in float32.

    `ranges` holds the numbers of `Scaling`. Return False if the views do not lie well for it, or a block has no scale.
    """
    cdef CodingPlan plan
    cdef Scheme scheme = <Scheme><int>SCHEMES.index(coding.scheme)
    plan.scaling = Scaling(scheme, ranges[0], ranges[1], ranges[2], ranges[3], ranges[4], ranges[5])
    plan.decodes = rule == "dequantize"
    plan.has_codes = codes is not None
    plan.is_packed = plan.has_codes and coding.packed

    source_dtype = coding.dtype if plan.decodes else values.dtype
    target_dtype = values.dtype if plan.decodes else coding.dtype
    cdef Recipe recipe = recipe_for(rule, source_dtype, target_dtype)
    recipe.scale_width = sizeof(float)
    recipe.bounds = bounds_of(coding.limits, target_dtype)
    plan_steps(&plan.steps, &recipe)
    cdef Format float32 = format_of(np.dtype(np.float32))
    if scheme != GIVEN:
        plan_cast(&plan.to_scales, float32, format_of(scale.dtype))
        plan_cast(&plan.from_scales, format_of(scale.dtype), float32)
        plan_cast(&plan.to_shifts, float32, format_of(shift.dtype))
    if plan.is_packed:  # The steps of packed codes count nibbles.
        codes = codes.restrided(codes.shape, [*[2 * stride for stride in codes.strides[:codes.ndim - 1]], 1])

    cdef Scratch* scratch = start_call()
    cdef Route route = route_coding(&plan, scratch, values, codes, scale, shift, &recipe)
    return route.way != NO_WAY and follow(scratch, route)
