# Jobs that are over before a plan could be found: they are one stage on one tile.

from stridekit._engine.plan.loops cimport (
    TILE_OPERANDS, INDICES, SCALE, SHIFT, SOURCE, TARGET, TileLoop, Loop, Loops, count_of, has_run,
)
from stridekit._engine.plan.machine cimport LINE, Machine
from stridekit._engine.plan.moves cimport choose_words
from stridekit._engine.plan.plans cimport CHECK_INDICES, COPY, GATHER, MOVE, PICK, Job, Kernel, Stage, is_read_in_place


cdef inline void start_lone_stage(Stage* stage, Kernel kernel, Py_ssize_t width) noexcept nogil:
    """All but its loops. Its tables are all zeros."""
    stage.kernel, stage.width, stage.starts, stage.start_count = kernel, width, 0, 1
    stage.pick.ahead = stage.indices.bytes_ahead = stage.pick.next_table = stage.pick.sweep = 0


cdef inline bint plan_lone_stage(Stage* stage, const Job* job, const Machine* machine) noexcept nogil:
    """Returns False unless the job is small and has two loops at most."""
    cdef const Loops* loops = &job.loops
    cdef bint has_indices = job.kind != COPY, folds = has_run(loops, job.width)
    cdef Py_ssize_t width = job.width * (loops.dims[0].extent if folds else 1)
    cdef Py_ssize_t most_bytes = machine.small_bytes if width < LINE else machine.small_run_bytes
    cdef bint is_dense
    if job.footprint > most_bytes or job.converts or job.listed != NULL or loops.ndim > folds + 2:
        return False
    if width >= LINE and 2 * count_of(loops) * job.width > most_bytes:  # The same rows may be read many times.
        return False
    if loops.operands != INDICES + has_indices:
        return False
    take_loop(&stage.inner, loops, folds)
    take_loop(&stage.outer, loops, folds + 1)
    if not has_indices and stage.inner.extent < min(stage.outer.extent, 4):
        take_loop(&stage.inner, loops, folds + 1)
        take_loop(&stage.outer, loops, folds)
    start_lone_stage(stage, MOVE if not has_indices else PICK if job.kind == GATHER else CHECK_INDICES, width)
    choose_words(stage, False)
    if not has_indices:
        return width >= LINE or stage.inner.extent * stage.outer.extent <= machine.small_count
    stage.indices.term = job.terms[0]
    is_dense = stage.inner.step[TARGET] == width and stage.inner.step[INDICES] == stage.indices.term.width
    return (is_dense or stage.inner.extent == 1) and is_read_in_place(&stage.indices.term)


cdef inline void take_loop(TileLoop* loop, const Loops* loops, int dim) noexcept nogil:
    """Past the last there are loops of one. Field by field, since a copy of the whole would wait for their stores."""
    loop.extent = loops.dims[dim].extent if dim < loops.ndim else 1
    for operand in range(TILE_OPERANDS):
        loop.step[operand] = loops.dims[dim].step[operand] if dim < loops.ndim and operand < loops.operands else 0


cdef inline bint is_lone_conversion(const Job* job, const Machine* machine) noexcept nogil:
    """Whether it is one short run, with one scale at most."""
    cdef const Loop* run = &job.loops.dims[0]
    if not job.converts or job.kind != COPY or job.footprint > machine.small_bytes or job.loops.ndim != 1:
        return False
    if job.recipe.scale_width and (run.step[SCALE] or run.step[SHIFT]):
        return False
    return run.step[TARGET] == job.target_width and run.step[SOURCE] == job.width
