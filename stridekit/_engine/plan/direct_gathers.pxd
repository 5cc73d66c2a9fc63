# The planner of direct gathers. A gather is "direct" if its strides alone say how to do it, so that it needs no search.
# It has one array of indices, converts nothing, and writes each row of picks side by side. There are three methods:
#
#     method       the gather                         what is done with one tile
#     -----------  ---------------------------------  ------------------------------------------------------------------
#     BY_BANDS     result[i, j] = x[i, index[j]]      `kernels/columns.pxd` picks from a band of several rows at once
#     BY_STRIPS    result[i, j] = x[index[i, j], j]   A strip of the table's columns is packed into a buffer that stays
#                                                     in the cache, and PICK reads from there
#     BY_ROWS      any with rows of indices           PICK runs on the arrays themselves, as if they were in no cache
#
# BY_ROWS can also check indices, with CHECK_INDICES in place of PICK. gathers.pxd defines "table" and "pick".
# A tile is a box of two of the job's loops: `inner` runs along a row of picks, and `outer` from row to row.

from stridekit._engine.plan.gathers cimport choose_pick_words, index_lead, picked_bytes, plan_pick_prefetches, reach_of
from stridekit._engine.plan.loops cimport (
    INDICES, MAX_DIMS, SOURCE, TARGET, Span, TileLoop, ceil_div, count_of, has_run, read_loop, span_of, widen,
)
from stridekit._engine.plan.machine cimport DENSE_PICKS, FAR, LANE, LINE, Machine, may_stream
from stridekit._engine.plan.moves cimport choose_words, element_cost
from stridekit._engine.plan.plans cimport (
    BUFFER, BUFFER_BYTES, CHECK, CHECK_INDICES, PICK, PLACES, IndexTerm, Job, Stage, is_read_in_place,
)
from stridekit._engine.plan.small cimport start_small_stage
from stridekit._engine.plan.transposes cimport is_zippable, log2


cdef enum:
    PACKED_BYTES = (PLACES - BUFFER) * BUFFER_BYTES  # A band or a strip may fill all of a thread's buffers together.
    MOST_BAND_PICKS = BUFFER_BYTES // 4  # A buffer has room for this many column numbers.

cdef enum GatherMethod:
    BY_BANDS
    BY_STRIPS
    BY_ROWS

cdef struct Banding:  # These are the arguments of `pick_columns` that are the same for every tile.
    Py_ssize_t width  # An element has this many bytes.
    TileLoop rows  # This loop runs over the rows of a tile.
    Py_ssize_t lengths[2]  # A row of the target and a row of the table have this many elements.
    const int* columns  # Element j of a row of the target comes from column `columns[j]` of the table.
    Py_ssize_t rows_ahead  # The kernel prefetches the band that starts this many rows further on.

cdef struct DirectGather:
    GatherMethod method
    bint is_final  # This says whether the plan also suits a job that repeats, whose data may be in the caches.
    double cost  # The job is estimated to take this many cycles on one thread.
    Py_ssize_t tile_count
    int row_dim  # This is the number of the loop `inner` among the job's loops.
    Stage stage  # This describes one call of PICK or CHECK_INDICES. BY_STRIPS makes several such calls for a tile.
    Span warmed  # These bytes of the table, counted from its start, are prefetched in order before the first tile.
    Banding banding  # Only BY_BANDS sets this.
    # A tile has this extent along each of the job's loops. If the job has no loop over rows, a 1 stands in its place.
    Py_ssize_t tile[MAX_DIMS]


cdef inline bint plan_direct_gather(DirectGather* plan, const Job* job, const Machine* machine) noexcept nogil:
    """Plan a gather or a check of indices by the first method that suits it. Return False if none does."""
    cdef Stage* stage = &plan.stage
    if job.converts or job.loops.operands != INDICES + 1:
        return False
    plan.row_dim = 1 if has_run(&job.loops, job.width) else 0  # A run that each pick moves is one wide element.
    cdef Py_ssize_t width = job.width * (job.loops.dims[0].extent if plan.row_dim else 1)
    start_small_stage(stage, CHECK_INDICES if job.kind == CHECK else PICK, width)
    read_loop(&stage.inner, &job.loops, plan.row_dim)
    read_loop(&stage.outer, &job.loops, plan.row_dim + 1)
    stage.indices.term = job.terms[0]
    plan.warmed = Span(0, 0)
    if stage.inner.step[TARGET] != width or not 0 < width <= machine.tile_bytes:
        return False
    if suits_bands(stage, machine):
        plan_bands(plan, job, machine)
        return True
    if stage.inner.step[INDICES] != stage.indices.term.width or not is_read_in_place(&stage.indices.term):
        return False
    if stage.inner.extent < DENSE_PICKS:  # The kernels take long to start a row.
        return False
    if job.kind == CHECK:
        plan_index_check(plan, job, machine)
        return True
    if suits_strips(stage, machine):
        plan_strips(plan, job, machine)
        return True
    if may_stream(machine, job.footprint, 2):  # Only a searched plan can stream.
        return False
    plan_rows(plan, job, machine)
    return True


# By bands

cdef inline bint suits_bands(const Stage* stage, const Machine* machine) noexcept nogil:
    """Return whether many rows of narrow elements use the same indices, and these pick enough of each row."""
    cdef const IndexTerm* term = &stage.indices.term
    cdef Py_ssize_t picks = stage.inner.extent
    if stage.outer.step[INDICES] or stage.inner.step[SOURCE] or term.stride != stage.width:
        return False
    if not is_zippable(stage.width) or stage.outer.extent < max(machine.least_banded_rows, LANE // stage.width):
        return False
    if picks > MOST_BAND_PICKS or term.extent > PACKED_BYTES // LANE:
        return False
    cdef Py_ssize_t[2] row_bytes = [picks * stage.width, term.extent * stage.width]
    for operand in range(2):
        if row_bytes[operand] < max(machine.least_banded_bytes, machine.vector):
            return False
        if not 0 < stage.outer.step[operand] <= machine.banded_spacing * row_bytes[operand]:
            return False  # The kernel prefetches the gaps between the rows too, so they must be small.
    return row_bytes[SOURCE] <= min(machine.most_banded_bytes, machine.banded_bytes_per_pick * picks)


cdef inline bint beats_plans_in_cache(const Stage* stage, const Machine* machine) noexcept nogil:
    """Return whether bands are the best way even for data that is in the caches.

    There, shuffles are quicker for short rows, and single moves for wide elements or for a few picks from a long row.
    """
    cdef Py_ssize_t row_bytes = stage.indices.term.extent * stage.width
    if row_bytes < machine.shuffled_row_windows * machine.window:
        return False
    return stage.width < machine.dense_bytes_per_pick and row_bytes <= machine.dense_bytes_per_pick * stage.inner.extent


cdef inline void plan_bands(DirectGather* plan, const Job* job, const Machine* machine) noexcept nogil:
    """Plan BY_BANDS, except for `banding.columns`, which come from the values of the indices."""
    cdef const Stage* stage = &plan.stage
    cdef Banding* banding = &plan.banding
    cdef Py_ssize_t band_rows = LANE // stage.width
    cdef Py_ssize_t band_bytes = band_rows * max(stage.outer.step[TARGET], stage.outer.step[SOURCE])
    cdef Py_ssize_t tile_bands = ceil_div(machine.tile_bytes, band_bytes)
    plan.method = BY_BANDS
    plan.is_final = beats_plans_in_cache(stage, machine)
    banding.width = stage.width
    banding.lengths[TARGET] = stage.inner.extent
    banding.lengths[SOURCE] = stage.indices.term.extent
    banding.rows = stage.outer
    banding.rows.extent = even_extent(stage.outer.extent, tile_bands * band_rows, band_rows)
    banding.rows_ahead = ceil_div(machine.bytes_ahead, band_bytes) * band_rows
    cut_into_tiles(plan, job, stage.inner.extent, banding.rows.extent)

    cdef double vector = machine.costs.load + machine.costs.store + machine.costs.shuffle * (log2(band_rows) + 1)
    cdef double vectors = <double>(banding.lengths[TARGET] + banding.lengths[SOURCE]) * stage.width / machine.vector
    plan.cost = cold_cost(job, machine, plan.tile_count * banding.rows.extent * vectors * vector)


# By strips

cdef inline Py_ssize_t widest_strip(const Stage* stage, const Machine* machine) noexcept nogil:
    """Return the most columns of the table that a strip may have, which is a multiple of DENSE_PICKS."""
    cdef Py_ssize_t columns = PACKED_BYTES // stage.width // stage.indices.term.extent
    return min(columns, machine.most_packed_columns) // DENSE_PICKS * DENSE_PICKS


cdef inline bint suits_strips(const Stage* stage, const Machine* machine) noexcept nogil:
    """Return whether each column of a table is picked from often, and a strip of columns fits the buffers."""
    cdef Py_ssize_t table_rows = stage.indices.term.extent
    if stage.inner.step[SOURCE] != stage.width or stage.outer.step[SOURCE]:
        return False
    if stage.width >= LINE or widest_strip(stage, machine) * stage.width < machine.least_packed_bytes:
        return False
    if stage.outer.extent < machine.packed_share * table_rows:
        return False
    return table_bytes(stage) > machine.nearest_cache


cdef inline Py_ssize_t table_bytes(const Stage* stage) noexcept nogil:
    """Return the bytes of a table that has a column for each pick of a row."""
    return stage.indices.term.extent * stage.inner.extent * stage.width


cdef inline void plan_strips(DirectGather* plan, const Job* job, const Machine* machine) noexcept nogil:
    """Plan BY_STRIPS. The stage picks a few rows from the packed strip."""
    cdef Stage* stage = &plan.stage
    cdef Py_ssize_t columns = even_extent(stage.inner.extent, widest_strip(stage, machine), DENSE_PICKS)
    cdef Py_ssize_t rows = even_extent(stage.outer.extent, machine.strip_picks // columns, 1)
    plan.method = BY_STRIPS
    plan.is_final = table_bytes(stage) > machine.shared_bytes
    cut_into_tiles(plan, job, columns, rows)
    stage.inner.extent = columns
    stage.outer.extent = min(rows, machine.strip_batch_rows)
    stage.indices.term.stride = columns * stage.width
    stage.indices.bytes_ahead = index_lead(stage, machine)
    choose_words(stage, False)
    plan.cost = cold_cost(job, machine, picking_cost(plan, job, machine))


# By rows

cdef inline void cut_into_rows(
    DirectGather* plan, const Job* job, const Machine* machine, Py_ssize_t picks
) noexcept nogil:
    """Begin a plan BY_ROWS, whose stage does a whole tile of at most `picks` picks."""
    cdef Stage* stage = &plan.stage
    plan.method = BY_ROWS
    stage.inner.extent = even_extent(stage.inner.extent, picks, 1)
    stage.outer.extent = even_extent(stage.outer.extent, picks // stage.inner.extent, 1)
    cut_into_tiles(plan, job, stage.inner.extent, stage.outer.extent)
    stage.indices.bytes_ahead = index_lead(stage, machine)


cdef inline void plan_index_check(DirectGather* plan, const Job* job, const Machine* machine) noexcept nogil:
    """Plan a check of indices. Its cost counts the job that follows, so that workers are woken in time for both.

    A check that wakes no worker is one tile. If it were offered to the pool, the next job would seem to be part of a
    loop, and would wake the workers however short it is.
    """
    cdef Py_ssize_t count = count_of(&job.loops)
    plan.cost = cold_cost(job, machine, count * machine.costs.pick) * machine.checked_job_factor
    plan.is_final = plan.cost >= machine.wake_cycles
    cut_into_rows(plan, job, machine, machine.tile_bytes // job.width if plan.is_final else count)


cdef inline void plan_rows(DirectGather* plan, const Job* job, const Machine* machine) noexcept nogil:
    """Plan a gather BY_ROWS."""
    cdef Stage* stage = &plan.stage
    plan.is_final = False
    cut_into_rows(plan, job, machine, machine.tile_bytes // stage.width)
    choose_pick_words(stage, machine)
    cdef Py_ssize_t working_bytes = picked_bytes(job)
    if stage.outer.step[SOURCE] and not stage.inner.step[SOURCE]:  # Each row picks from a table of its own.
        working_bytes = min(working_bytes, reach_of(job))
    plan_pick_prefetches(stage, job, machine, stage.outer.step[SOURCE], working_bytes, FAR)
    if not (stage.pick.ahead or stage.outer.step[SOURCE]):
        plan.warmed = span_to_warm(job, machine)
    plan.cost = cold_cost(job, machine, picking_cost(plan, job, machine))


cdef inline Span span_to_warm(const Job* job, const Machine* machine) noexcept nogil:
    """Return all the bytes of a table if it fits the caches and there is a pick for each line, or else no bytes.

    Such a table arrives from main memory much sooner in order than as the picks miss it.
    """
    cdef Span table = span_of(&job.loops, SOURCE, job.width)
    widen(&table, (job.terms[0].extent - 1) * job.terms[0].stride)
    cdef Py_ssize_t size = table.high - table.low
    return table if size < machine.far_table_bytes and size <= picked_bytes(job) else Span(0, 0)


# What the methods share

cdef inline Py_ssize_t even_extent(Py_ssize_t extent, Py_ssize_t most, Py_ssize_t multiple) noexcept nogil:
    """Return the extent of the fewest equal tiles, of at most `most` elements each, that cover a loop of `extent`.

    `most` must be a multiple of `multiple`. So is the result, unless one tile takes the whole loop.
    """
    cdef Py_ssize_t least = ceil_div(extent, ceil_div(extent, most))
    return min(ceil_div(least, multiple) * multiple, extent)


cdef inline void cut_into_tiles(DirectGather* plan, const Job* job, Py_ssize_t columns, Py_ssize_t rows) noexcept nogil:
    """Set the plan's `tile` and `tile_count`, for tiles that have `rows` rows of `columns` picks."""
    plan.tile_count = 1
    for dim in range(max(job.loops.ndim, plan.row_dim + 2)):  # A job of a single row has no loop over rows.
        extent = job.loops.dims[dim].extent if dim < job.loops.ndim else 1
        if dim < plan.row_dim:
            plan.tile[dim] = extent
        elif dim == plan.row_dim:
            plan.tile[dim] = columns
        else:
            plan.tile[dim] = rows if dim == plan.row_dim + 1 else 1
        plan.tile_count *= ceil_div(extent, plan.tile[dim])


cdef inline double picking_cost(const DirectGather* plan, const Job* job, const Machine* machine) noexcept nogil:
    """Return the cycles that PICK takes over a whole job, if it never waits for memory."""
    cdef double picks = <double>count_of(&job.loops) * job.width / plan.stage.width
    return picks * (element_cost(machine, &plan.stage) + machine.costs.pick)


cdef inline double cold_cost(const Job* job, const Machine* machine, double work) noexcept nogil:
    """Return the cycles of a job whose kernels take `work` cycles, while its data is prefetched from main memory."""
    return max(work, job.footprint * machine.costs.picked_line[<int>FAR] / LINE)
