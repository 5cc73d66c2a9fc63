# A stage that takes a tile from one layout to another: by a given kernel, by the cheapest, or with a conversion.

from stridekit._engine.plan.drafts cimport (
    ILLEGAL, TileShape, Draft, TileLayout, add_operand, add_rows, add_stage, add_table, block_between, normalize_block,
)
from stridekit._engine.plan.layouts cimport lay_out_alike, layout_in
from stridekit._engine.plan.loops cimport (
    LISTED, SCALE, SOURCE, TARGET, TileLoops, TileLoop, Span, ceil_div, copy_block, count_of, fold_run, listed_span,
    span_of, take_dim, widen,
)
from stridekit._engine.plan.machine cimport LINE, Machine
from stridekit._engine.plan.moves cimport plan_listed_move, plan_move, plan_stream
from stridekit._engine.plan.plans cimport (
    BUFFER, BUFFER_BYTES, CONVERT, INTERLEAVE, JOIN, KEPT, MOVE, MOVE_LISTED, MOVE_TURNED, SHUFFLE, SHUFFLE_WIDE,
    SPLIT, STREAM, TABLE_WORDS, TRANSPOSE_TRIPLES, Job, Kernel, Stage,
)
from stridekit._engine.plan.shuffles cimport plan_shuffle
from stridekit._engine.plan.steps cimport Recipe, Steps, plan_steps
from stridekit._engine.plan.transposes cimport plan_lanes, plan_transpose, plan_triples


cdef inline double plan_stage(
    Draft* draft, Stage* stage, const TileLoops* whole, Py_ssize_t width, Kernel kernel
) noexcept nogil:
    """For a block in normal form. Returns its cost, which it also sets."""
    cdef TileLoops block
    cdef double row
    copy_block(&block, whole)
    stage.kernel, stage.width, stage.overread, stage.spill = kernel, fold_run(&block, width), 0, 0
    if kernel == MOVE or kernel == MOVE_TURNED:
        row = plan_move(draft.machine, stage, &block, kernel == MOVE_TURNED)
    elif kernel == MOVE_LISTED:
        row = plan_listed_move(draft, stage, &block)
    elif kernel == SHUFFLE or kernel == SHUFFLE_WIDE:
        row = plan_shuffle(draft, stage, &block)
    elif kernel == INTERLEAVE or kernel == SPLIT:
        row = plan_lanes(draft, stage, &block, TARGET if kernel == INTERLEAVE else SOURCE)
    elif kernel == TRANSPOSE_TRIPLES:
        row = plan_triples(draft, stage, &block)
    elif kernel == STREAM:
        row = plan_stream(draft, stage)
    else:
        row = plan_transpose(draft, stage, &block)
    stage.cost = ILLEGAL
    if row != ILLEGAL:
        stage.cost = add_rows(draft, stage, &block, row) + guard_ends(draft, stage, whole, width)
    return stage.cost


cdef inline double guard_ends(const Draft* draft, Stage* stage, const TileLoops* block, Py_ssize_t width) noexcept nogil:
    """Note where a kernel that passes the end of its source or target needs a copy. Returns what those cost."""
    cdef const Job* job = draft.job
    cdef double vector = (draft.machine.costs.load + draft.machine.costs.store) / draft.machine.vector, cost = 0
    cdef int place = stage.places[SOURCE]
    cdef Span span, whole
    if stage.spill and job.kind == JOIN and SOURCE <= place < BUFFER:  # It would reach the other parts.
        return ILLEGAL
    if stage.places[TARGET] != TARGET:  # Buffers have room to spare.
        stage.target_bytes = 0
    elif stage.spill:
        stage.target_bytes = count_of(block) * width
        if stage.target_bytes > BUFFER_BYTES or block.start[TARGET]:
            return ILLEGAL
        follows = draft.tiles.runs[TARGET].are_resumed
        cost += stage.target_bytes * vector * (1.0 / min(draft.tiles.count, 8) if follows else 1)
    if place >= BUFFER:
        stage.overread = 0
    elif stage.overread:
        span, whole = span_of(block, SOURCE, width), span_of(&job.loops, place, width)
        span = Span(span.low + block.start[SOURCE], span.high + block.start[SOURCE])
        if job.kind == JOIN:
            widen(&whole, (job.extents[place - SOURCE] - 1) * job.joined.step[place])
        for dim in range(block.ndim):
            if block.dims[dim].step[SOURCE] == LISTED:
                if job.lists_arrays:
                    return ILLEGAL
                listed = listed_span(job.listed, block.dims[dim].extent)
                span, whole.high = Span(span.low + listed.low, span.high + listed.high), whole.high + listed.high
        if span.high - span.low > BUFFER_BYTES:
            return ILLEGAL
        stage.source_span, stage.last_safe = span, whole.high - span.high - stage.overread
        cost += (span.high - span.low) * vector / min(draft.tiles.count, 8)
    return cost


cdef inline void add_cheapest_stage(
    Draft* draft, const TileShape* box, const TileLayout* target, const TileLayout* source
) noexcept nogil:
    cdef Stage* stage = add_stage(draft, target, source)
    cdef Py_ssize_t table_size = draft.plan.table_size
    cdef bint builds = draft.builds
    cdef double least = ILLEGAL
    cdef Kernel best = MOVE
    cdef TileLoops block
    block_between(stage, &block, box, target, source)
    normalize_block(&block)
    draft.builds = False
    for kernel in range(STREAM + 1):
        cost = plan_stage(draft, stage, &block, source.width, <Kernel>kernel)
        if cost != ILLEGAL and (cost < least or kernel == STREAM) and draft.plan.table_size <= TABLE_WORDS:
            best, least = <Kernel>kernel, cost
        draft.plan.table_size = table_size
    draft.builds = builds
    plan_stage(draft, stage, &block, source.width, best)


cdef inline void add_conversion(
    Draft* draft, const TileShape* box, const TileLayout* target, const TileLayout* source, const Recipe* recipe
) noexcept nogil:
    """The two layouts must share runs. Scales whose own would be shorter are first laid out like the target."""
    cdef const Machine* machine = draft.machine
    cdef TileLayout factors[2]
    cdef TileLayout laid_out
    cdef Stage probe
    cdef TileLoops block
    cdef Py_ssize_t run = conversion_run(&probe, &block, box, target, source, NULL)
    cdef const TileLayout* scales = factors if recipe.scale_width else NULL
    cdef bint fits = True
    for which in range(2 if recipe.scale_width else 0):
        layout_in(&factors[which], box, draft.job, SCALE + which, recipe.scale_width)
    if recipe.scale_width and conversion_run(&probe, &block, box, target, source, scales) < min(run, 4 * LINE):
        for which in range(2):
            if moves_within(box, &factors[which]):
                fits &= lay_out_alike(&laid_out, box, target, KEPT + which, recipe.scale_width)
                add_cheapest_stage(draft, box, &laid_out, &factors[which])
                factors[which] = laid_out
    cdef Stage* stage = add_stage(draft, target, source)
    run = conversion_run(stage, &block, box, target, source, scales)
    if not fits or run < min(machine.least_converted, run * count_of(&block)):
        return
    stage.kernel, stage.inner.extent = CONVERT, run
    stage.convert.steps = add_table(draft, ceil_div(sizeof(Steps), sizeof(Py_ssize_t)))
    if draft.builds:
        plan_steps(<Steps*>&draft.plan.tables[stage.convert.steps], recipe)
    size = ceil_div(run * max(source.width, target.width), machine.vector) * machine.vector
    stage.cost = add_rows(draft, stage, &block, size * machine.costs.converted_byte + machine.costs.conversion)


cdef inline bint moves_within(const TileShape* box, const TileLayout* layout) noexcept nogil:
    for dim in range(box.ndim):
        if layout.steps[dim]:
            return True
    return False


cdef inline Py_ssize_t conversion_run(
    Stage* stage, TileLoops* block, const TileShape* box, const TileLayout* target, const TileLayout* source, const TileLayout* factors
) noexcept nogil:
    """Take from the block the numbers that one call can convert, and return how many they are."""
    cdef Py_ssize_t run = 1
    cdef Py_ssize_t repeats[2]
    cdef const TileLoop* loop = &block.dims[0]
    block_between(stage, block, box, target, source)
    for which in range(0 if factors == NULL else 2):
        add_operand(stage, block, box, &factors[which])
    normalize_block(block)
    stage.convert.repeats[0] = stage.convert.repeats[1] = 1
    while block.ndim and loop.step[TARGET] == run * target.width and loop.step[SOURCE] == run * source.width:
        for which in range(0 if factors == NULL else 2):
            step, repeats[which] = loop.step[SCALE + which], stage.convert.repeats[which]
            if step == 0 and repeats[which] == run:
                repeats[which] *= loop.extent
            elif step != run // repeats[which] * factors[which].width:
                return run
        if factors != NULL:
            stage.convert.repeats[0], stage.convert.repeats[1] = repeats[0], repeats[1]
        run *= take_dim(block, 0).extent
    return run
