# Runs a blocking, which copies an array into a blocked layout. `plan/blockings.pxd` defines the terms.
#
# The units are numbered chunk by chunk along a matrix, then batch by batch, and then along the job's other loops. But
# if the matrices share their source, as the blocks of channels do in nhwc, each chunk is finished in all of them first.
# If the job converts or streams, the kernel fills a buffer, and that is then written to the target.

from stridekit._engine.kernels.checks cimport require
from stridekit._engine.kernels.table cimport Matrices
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.blockings cimport ALONG_BATCH, ALONG_MATRIX, Blocking
from stridekit._engine.plan.loops cimport MAX_DIMS, SOURCE, TARGET, Loops
from stridekit._engine.plan.plans cimport BUFFER_BYTES
from stridekit._engine.run.scratch cimport Execution
from stridekit._engine.run.writers cimport Writer, close_writer, open_writer, write_run


cdef inline void run_blocking(const void* shared, Py_ssize_t first, Py_ssize_t last, void* scratch) noexcept nogil:
    """Run the units from `first` up to `last`. This is a `Work` of the pool."""
    cdef Execution* execution = <Execution*>shared
    cdef const Blocking* plan = <const Blocking*>execution.plan
    cdef const Loops* loops = &execution.job.loops
    cdef Py_ssize_t position[MAX_DIMS]  # The present unit has this number along each loop.
    cdef Py_ssize_t rest = first
    cdef Matrices matrices
    cdef Writer writer
    open_writer(&writer, execution, plan.streams, scratch)
    matrices.spare = <address>writer.scratch.copies[0]
    for turn in range(loops.ndim):
        dim = loop_at(plan, turn)
        position[dim] = rest % units_along(plan, loops, dim)
        rest //= units_along(plan, loops, dim)

    for _ in range(first, last):
        describe_unit(&matrices, plan, loops, position)
        if writer.converts or writer.streams:
            fill_through_buffer(plan, &matrices, &writer)
        else:
            writer.kernels.fill_blocks(plan, &matrices)
        for turn in range(loops.ndim):
            dim = loop_at(plan, turn)
            position[dim] += 1
            if position[dim] < units_along(plan, loops, dim):
                break
            position[dim] = 0
    close_writer(&writer, execution)


cdef inline int loop_at(const Blocking* plan, int turn) noexcept nogil:
    """Return the number of the loop that comes at this turn in the order of the units, innermost first."""
    return ALONG_BATCH - turn if plan.shares_source and turn <= ALONG_BATCH else turn


cdef inline Py_ssize_t units_along(const Blocking* plan, const Loops* loops, int dim) noexcept nogil:
    if dim == ALONG_MATRIX:
        return plan.chunks
    return plan.batches if dim == ALONG_BATCH else loops.dims[dim].extent


cdef inline void describe_unit(
    Matrices* matrices, const Blocking* plan, const Loops* loops, const Py_ssize_t* position
) noexcept nogil:
    """Find the addresses, the size and the edges of the unit at `position`."""
    cdef Py_ssize_t first_block = position[ALONG_MATRIX] * plan.chunk
    cdef Py_ssize_t first_matrix = position[ALONG_BATCH] * plan.batch
    cdef Py_ssize_t matrices_left = loops.dims[ALONG_BATCH].extent - first_matrix
    cdef Py_ssize_t index
    matrices.target = loops.start[TARGET]
    matrices.source = loops.start[SOURCE]
    matrices.edges = plan.common_edges
    for dim in range(loops.ndim):
        index = first_block if dim == ALONG_MATRIX else first_matrix if dim == ALONG_BATCH else position[dim]
        matrices.target += index * loops.dims[dim].step[TARGET]
        matrices.source += index * loops.dims[dim].step[SOURCE]
        if dim > ALONG_BATCH and index == loops.dims[dim].extent - 1:
            matrices.edges |= plan.loop_edges[dim]

    matrices.length = plan.chunk
    if position[ALONG_MATRIX] == plan.chunks - 1:
        matrices.length = loops.dims[ALONG_MATRIX].extent - first_block
    matrices.count = min(plan.batch, matrices_left)
    matrices.source_step = loops.dims[ALONG_BATCH].step[SOURCE]
    matrices.last_edges = matrices.edges
    if matrices.count == matrices_left:
        matrices.last_edges |= plan.loop_edges[ALONG_BATCH]

    # Matrices that share their source prefetch it in order, so each one takes its own stretch of the next chunk.
    matrices.upcoming = matrices.source + plan.ahead
    if plan.shares_source:
        matrices.upcoming += first_matrix * matrices.source_step * (matrices.length - 1)


cdef inline void fill_through_buffer(const Blocking* plan, Matrices* matrices, Writer* writer) noexcept nogil:
    """Fill the unit's matrices in a buffer, and then write them to the target."""
    cdef address target = matrices.target
    cdef address buffer = <address>writer.scratch.buffers[0]
    cdef Py_ssize_t size = matrices.length * plan.count * plan.width
    require(matrices.count * size <= BUFFER_BYTES, "a unit of a blocking fits in a buffer")
    matrices.target = buffer
    writer.kernels.fill_blocks(plan, matrices)
    write_run(writer, target, buffer, matrices.count * size, 0)
