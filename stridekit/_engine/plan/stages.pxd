# Planning one stage, which takes a tile from one layout to another: by a given kernel, by the cheapest kernel, or with
# a conversion.
#
#     the tile's loops --> fold a shared run --> the kernel's planner takes a row --> `add_rows` --> `guard_ends`
#
# Transposes and shuffles load and store whole vectors, so they may read `overread` bytes past the end of a
# tile's source, and write `spill` bytes past the end of its target. `guard_ends` makes each case safe:
#
#     the kernel passes the end of    the harm would be               so
#     ------------------------------  ------------------------------  --------------------------------------------------
#     a buffer                        none                            Buffers have spare bytes at their ends
#     a tile of the source array      a read outside the array        Tiles beyond `last_safe` are read from a copy
#     a tile of the target array      junk in another tile, or        The tile's end is written to a copy, from which
#                                     outside the array               only the right bytes are moved to the target
#
# Another thread may own the next tile, so a spill into the target would also be a data race.
# The runner skips the target's copy if the same thread's next tile is about to write over the spill. `run/ends.pxd`
# makes the copies. Where a copy cannot help, or would not fit its buffer, the stage is illegal.

from stridekit._engine.plan.drafts cimport (
    ILLEGAL, Draft, TileLayout, TileShape, add_operand, add_rows, add_stage, add_table, loops_between,
    normalize_tile_loops, tiles_in_a_row,
)
from stridekit._engine.plan.layouts cimport lay_out_alike, layout_in
from stridekit._engine.plan.loops cimport (
    LISTED, SCALE, SOURCE, TARGET, Span, TileLoop, TileLoops, ceil_div, copy_tile_loops, count_of, drop_dim, fold_run,
    listed_span, span_of, widen,
)
from stridekit._engine.plan.machine cimport Machine
from stridekit._engine.plan.moves cimport plan_listed_move, plan_move, plan_stream
from stridekit._engine.plan.plans cimport (
    BUFFER, BUFFER_BYTES, CONVERT, INTERLEAVE, JOIN, KEPT, MOVE, MOVE_LISTED, MOVE_TURNED, SHUFFLE, SHUFFLE_WIDE, SPLIT,
    STREAM, TABLE_WORDS, TRANSPOSE_TRIPLES, Job, Kernel, Stage,
)
from stridekit._engine.plan.shuffles cimport plan_shuffle
from stridekit._engine.plan.steps cimport Recipe, Steps, plan_steps
from stridekit._engine.plan.transposes cimport plan_lanes, plan_transpose, plan_triples


cdef inline double plan_stage(
    Draft* draft, Stage* stage, const TileLoops* tile_loops, Py_ssize_t width, Kernel kernel
) noexcept nogil:
    """Plan a stage with one kernel, for loops in normal form. Set its cost, which may be ILLEGAL, and return it."""
    cdef TileLoops loops
    cdef double row
    copy_tile_loops(&loops, tile_loops)
    stage.kernel = kernel
    stage.width = fold_run(&loops, width)
    stage.overread = 0
    stage.spill = 0
    if kernel == MOVE or kernel == MOVE_TURNED:
        row = plan_move(draft.machine, stage, &loops, kernel == MOVE_TURNED)
    elif kernel == MOVE_LISTED:
        row = plan_listed_move(draft, stage, &loops)
    elif kernel == SHUFFLE or kernel == SHUFFLE_WIDE:
        row = plan_shuffle(draft, stage, &loops)
    elif kernel == INTERLEAVE or kernel == SPLIT:
        row = plan_lanes(draft, stage, &loops, TARGET if kernel == INTERLEAVE else SOURCE)
    elif kernel == TRANSPOSE_TRIPLES:
        row = plan_triples(draft, stage, &loops)
    elif kernel == STREAM:
        row = plan_stream(draft, stage)
    else:
        row = plan_transpose(draft, stage, &loops)
    stage.cost = ILLEGAL
    if row != ILLEGAL:
        stage.cost = add_rows(draft, stage, &loops, row) + guard_ends(draft, stage, tile_loops, width)
    return stage.cost


cdef inline double guard_ends(
    const Draft* draft, Stage* stage, const TileLoops* loops, Py_ssize_t width
) noexcept nogil:
    """Record what the runner needs in order to make a stage's spill and overread safe.

    Return the cycles that the copies add to an average tile, or ILLEGAL if the stage cannot be made safe.
    """
    return guard_spill(draft, stage, loops, width) + guard_overread(draft, stage, loops, width)


cdef inline double guard_spill(
    const Draft* draft, Stage* stage, const TileLoops* loops, Py_ssize_t width
) noexcept nogil:
    """Set `target_bytes`, the size of the copy that absorbs stray stores. Return a tile's cycles, or ILLEGAL."""
    if not stage.spill:
        stage.target_bytes = 0
        return 0
    if draft.job.kind == JOIN and SOURCE <= stage.places[SOURCE] < BUFFER:  # One part would spill into the others.
        return ILLEGAL
    if stage.places[TARGET] != TARGET:  # A buffer has spare bytes at its end.
        stage.target_bytes = 0
        return 0
    stage.target_bytes = count_of(loops) * width
    if stage.target_bytes > BUFFER_BYTES or loops.start[TARGET]:  # The copy must hold the tile, from its first byte on.
        return ILLEGAL
    cdef double copied_share = 1
    if draft.tiles.runs[TARGET].are_resumed:  # Only the last of a thread's neighbouring tiles needs the copy.
        copied_share = 1.0 / tiles_in_a_row(draft)
    return stage.target_bytes * copied_byte_cost(draft.machine) * copied_share


cdef inline double guard_overread(
    const Draft* draft, Stage* stage, const TileLoops* loops, Py_ssize_t width
) noexcept nogil:
    """Set `last_safe` and `source_span`, which say when and what to copy. Return the cycles for a tile, or ILLEGAL."""
    cdef const Job* job = draft.job
    cdef int place = stage.places[SOURCE]
    if place >= BUFFER:  # A buffer has spare bytes at its end.
        stage.overread = 0
    if not stage.overread:
        return 0
    cdef Span tile = span_of(loops, SOURCE, width)
    cdef Span array = span_of(&job.loops, place, width)
    tile.low += loops.start[SOURCE]
    tile.high += loops.start[SOURCE]
    if job.kind == JOIN:
        widen(&array, (job.extents[place - SOURCE] - 1) * job.joined.step[place])
    for dim in range(loops.ndim):
        if loops.dims[dim].step[SOURCE] == LISTED:
            if job.lists_arrays:  # Each listed array has an end of its own, and one copy cannot cover them all.
                return ILLEGAL
            listed = listed_span(job.listed, loops.dims[dim].extent)
            tile.low += listed.low
            tile.high += listed.high
            array.high += listed.high
    if tile.high - tile.low > BUFFER_BYTES:
        return ILLEGAL
    stage.source_span = tile
    stage.last_safe = array.high - tile.high - stage.overread
    return (tile.high - tile.low) * copied_byte_cost(draft.machine) / tiles_in_a_row(draft)


cdef inline double copied_byte_cost(const Machine* machine) noexcept nogil:
    return (machine.costs.load + machine.costs.store) / machine.vector


cdef inline void add_cheapest_stage(
    Draft* draft, const TileShape* shape, const TileLayout* target, const TileLayout* source
) noexcept nogil:
    """Add a stage between two layouts, with whichever kernel is cheapest.

    STREAM wins wherever it is legal, because its gain lies in the cost of memory, which a stage's own cost leaves out.
    """
    cdef Stage* stage = add_stage(draft, target, source)
    cdef Py_ssize_t table_size = draft.plan.table_size
    cdef bint builds = draft.builds
    cdef double least = ILLEGAL
    cdef Kernel best = MOVE
    cdef TileLoops loops
    loops_between(stage, &loops, shape, target, source)
    normalize_tile_loops(&loops)
    draft.builds = False
    for kernel in range(STREAM + 1):
        cost = plan_stage(draft, stage, &loops, source.width, <Kernel>kernel)
        if cost != ILLEGAL and (cost < least or kernel == STREAM) and draft.plan.table_size <= TABLE_WORDS:
            best = <Kernel>kernel
            least = cost
        draft.plan.table_size = table_size
    draft.builds = builds
    plan_stage(draft, stage, &loops, source.width, best)


cdef inline void add_conversion(
    Draft* draft, const TileShape* shape, const TileLayout* target, const TileLayout* source, const Recipe* recipe
) noexcept nogil:
    """Add a stage that converts a tile. It stays ILLEGAL unless the two layouts share runs that are long enough.

    If the scales and shifts would cut those runs short, earlier stages first lay them out like the target.
    """
    cdef const Machine* machine = draft.machine
    cdef TileLayout factors[2]  # These are the layouts of the scales and of the shifts.
    cdef TileLayout laid_out
    cdef Stage probe  # This stage only serves to measure runs, and is not added to the plan.
    cdef TileLoops loops
    cdef Py_ssize_t run = conversion_run(&probe, &loops, shape, target, source, NULL)
    cdef const TileLayout* scales = factors if recipe.scale_width else NULL
    cdef bint fits = True
    if recipe.scale_width:
        for which in range(2):
            layout_in(&factors[which], shape, draft.job, SCALE + which, recipe.scale_width)
        if conversion_run(&probe, &loops, shape, target, source, scales) < min(run, machine.least_scaled_run):
            for which in range(2):
                if moves_within(shape, &factors[which]):
                    fits &= lay_out_alike(&laid_out, machine, shape, target, KEPT + which, recipe.scale_width)
                    add_cheapest_stage(draft, shape, &laid_out, &factors[which])
                    factors[which] = laid_out
    cdef Stage* stage = add_stage(draft, target, source)
    run = conversion_run(stage, &loops, shape, target, source, scales)
    if not fits or run < min(machine.least_converted, run * count_of(&loops)):
        return
    stage.kernel = CONVERT
    stage.inner.extent = run
    stage.convert.steps = add_table(draft, ceil_div(sizeof(Steps), sizeof(Py_ssize_t)))
    if draft.builds:
        plan_steps(<Steps*>&draft.plan.tables[stage.convert.steps], recipe)
    size = ceil_div(run * max(source.width, target.width), machine.vector) * machine.vector
    stage.cost = add_rows(draft, stage, &loops, size * machine.costs.converted_byte + machine.costs.conversion)


cdef inline bint moves_within(const TileShape* shape, const TileLayout* layout) noexcept nogil:
    """Return whether a layout has more than one distinct element within a tile."""
    for dim in range(shape.ndim):
        if layout.steps[dim]:
            return True
    return False


cdef inline Py_ssize_t conversion_run(
    Stage* stage, TileLoops* loops, const TileShape* shape, const TileLayout* target, const TileLayout* source,
    const TileLayout* factors
) noexcept nogil:
    """Make the loops of a conversion, and take out the dims that one call converts.

    Return how many numbers that call converts.

    `factors` has the layouts of the scales and the shifts, or is NULL. Along the run, scales and shifts must be
    dense, though each may serve several consecutive numbers. The stage's `repeats` are set to those counts.
    """
    cdef Py_ssize_t run = 1
    cdef int factor_count = 0 if factors == NULL else 2
    cdef Py_ssize_t repeats[2]
    cdef const TileLoop* loop = &loops.dims[0]
    loops_between(stage, loops, shape, target, source)
    for which in range(factor_count):
        add_operand(stage, loops, shape, &factors[which])
    normalize_tile_loops(loops)
    stage.convert.repeats[0] = stage.convert.repeats[1] = 1
    while loops.ndim and loop.step[TARGET] == run * target.width and loop.step[SOURCE] == run * source.width:
        for which in range(factor_count):
            step = loop.step[SCALE + which]
            repeats[which] = stage.convert.repeats[which]
            if step == 0 and repeats[which] == run:
                repeats[which] *= loop.extent
            elif step != run // repeats[which] * factors[which].width:
                return run
        if factors != NULL:
            stage.convert.repeats[0] = repeats[0]
            stage.convert.repeats[1] = repeats[1]
        run *= loop.extent
        drop_dim(loops, 0)
    return run
