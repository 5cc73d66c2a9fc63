# Small jobs, which run without a plan because planning would take longer than the job. Such a job is one stage on one
# tile, with no tables.
#
#     the job's loops:   [a run that both sides share]   [one loop]      [another loop]
#     the stage:          one wide element                `inner`         `outer`
#
# Any of the three may be missing. A job that has more loops, or is too large, is left to the planner.

from stridekit._engine.plan.loops cimport (
    INDICES, SCALE, SHIFT, SOURCE, TARGET, Loop, Loops, count_of, has_run, read_loop,
)
from stridekit._engine.plan.machine cimport LINE, Machine
from stridekit._engine.plan.moves cimport choose_words
from stridekit._engine.plan.plans cimport CHECK_INDICES, COPY, GATHER, MOVE, PICK, Job, Kernel, Stage, is_read_in_place


cdef inline void start_small_stage(Stage* stage, Kernel kernel, Py_ssize_t width) noexcept nogil:
    """Set up a stage that has one start and prefetches nothing. The caller sets its two loops.

    The stage must be run with a table of zeros, in which it finds the offset of that start.
    """
    stage.kernel = kernel
    stage.width = width
    stage.starts = 0
    stage.start_count = 1
    stage.indices.bytes_ahead = 0
    stage.pick.ahead = 0
    stage.pick.next_table = 0
    stage.pick.sweep = 0


cdef inline bint plan_small_stage(Stage* stage, const Job* job, const Machine* machine) noexcept nogil:
    """Describe a whole job as one stage. Return False unless the job is small and one stage can do it."""
    cdef const Loops* loops = &job.loops
    cdef bint has_indices = job.kind != COPY
    cdef int run_dims = 1 if has_run(loops, job.width) else 0  # A shared run becomes one wide element.
    cdef Py_ssize_t width = job.width * (loops.dims[0].extent if run_dims else 1)
    cdef Py_ssize_t most_bytes = machine.small_bytes if width < LINE else machine.small_run_bytes
    cdef bint is_dense
    if job.footprint > most_bytes or job.converts or job.listed != NULL or loops.ndim > run_dims + 2:
        return False
    if width >= LINE and 2 * count_of(loops) * job.width > most_bytes:  # The footprint omits repeated reads.
        return False
    if loops.operands != (INDICES + 1 if has_indices else SOURCE + 1):
        return False
    read_loop(&stage.inner, loops, run_dims)
    read_loop(&stage.outer, loops, run_dims + 1)
    if not has_indices and stage.inner.extent < min(stage.outer.extent, machine.small_row):
        read_loop(&stage.inner, loops, run_dims + 1)
        read_loop(&stage.outer, loops, run_dims)
    start_small_stage(stage, MOVE if not has_indices else PICK if job.kind == GATHER else CHECK_INDICES, width)
    choose_words(stage, False)
    if not has_indices:
        return width >= LINE or stage.inner.extent * stage.outer.extent <= machine.small_count
    stage.indices.term = job.terms[0]
    is_dense = stage.inner.step[TARGET] == width and stage.inner.step[INDICES] == stage.indices.term.width
    return (is_dense or stage.inner.extent == 1) and is_read_in_place(&stage.indices.term)


cdef inline bint is_small_conversion(const Job* job, const Machine* machine) noexcept nogil:
    """Return whether a job converts one short run of numbers, which all share any scale and shift."""
    cdef const Loop* run = &job.loops.dims[0]
    if not job.converts or job.kind != COPY or job.footprint > machine.small_bytes or job.loops.ndim != 1:
        return False
    if job.recipe.scale_width and (run.step[SCALE] or run.step[SHIFT]):
        return False
    return run.step[TARGET] == job.target_width and run.step[SOURCE] == job.width
