# Writes runs of bytes for the plans that have no tiles, which are those of pieces and triangles.
#
# A run takes one of four paths. To stream is to write with non-temporal stores, which bypass the caches.
#
#                     does not stream                 streams
#     copies          source ──▶ target               source ──stream──▶ target
#     converts        source ──convert──▶ target      source ──convert──▶ buffer ──stream──▶ target
#
# The hardware prefetcher falls behind during streaming. So a caller passes `upcoming`, the address that it will read
# next, and the writer prefetches from there between its stores. An `upcoming` of 0 prefetches nothing.

from stridekit._engine.kernels.checks cimport require
from stridekit._engine.kernels.convert cimport Factors
from stridekit._engine.kernels.prefetches cimport LineCursor
from stridekit._engine.kernels.table cimport Kernels
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.loops cimport ceil_div
from stridekit._engine.plan.machine cimport LINE, Machine
from stridekit._engine.plan.plans cimport BUFFER_BYTES
from stridekit._engine.plan.steps cimport Steps, plan_steps
from stridekit._engine.run.scratch cimport Execution, Scratch, add_faults


cdef struct Writer:  # One thread's means of writing runs.
    const Kernels* kernels
    const Machine* machine
    Scratch* scratch  # The writer uses the second buffer of this scratch, and leaves the first to its caller.
    bint streams
    bint converts
    int faults  # The floating-point faults of the conversions so far are collected here.
    Steps steps  # These are the steps of the conversion. They are set only if `converts` is true.


cdef inline void open_writer(Writer* writer, const Execution* execution, bint streams, void* scratch) noexcept nogil:
    writer.kernels = execution.kernels
    writer.machine = execution.machine
    writer.scratch = <Scratch*>scratch
    writer.streams = streams
    writer.converts = execution.job.converts
    writer.faults = 0
    if writer.converts:
        plan_steps(&writer.steps, &execution.job.recipe)


cdef inline void close_writer(Writer* writer, Execution* execution) noexcept nogil:
    """Fence any non-temporal stores, so that other threads see them, and report the floating-point faults."""
    if writer.streams:
        writer.kernels.end_streaming()
    add_faults(execution, writer.faults)


cdef inline void write_run(
    Writer* writer, address target, address source, Py_ssize_t size, address upcoming
) noexcept nogil:
    """Write `size` bytes of the source to the target, and convert them if the job does."""
    if writer.converts:
        convert_run(writer, target, source, size // writer.steps.source_width, upcoming)
    else:
        write_bytes(writer, target, source, size, upcoming)


cdef inline void write_bytes(
    Writer* writer, address target, address source, Py_ssize_t size, address upcoming
) noexcept nogil:
    """Write `size` bytes as they are, even if the job converts."""
    if writer.streams:
        stream_and_prefetch(writer.kernels, target, source, size, upcoming, size)
    else:
        writer.kernels.move_run(target, source, size)


cdef inline void stream_and_prefetch(
    const Kernels* kernels, address target, address source, Py_ssize_t size, address upcoming, Py_ssize_t upcoming_size
) noexcept nogil:
    """Stream `size` bytes, and spread the prefetches of `upcoming_size` bytes evenly between the stores."""
    cdef Py_ssize_t lines = upcoming_size // LINE if upcoming else 0
    cdef LineCursor cursor = LineCursor(0, NULL, 0, upcoming, upcoming + upcoming_size, lines, 1)
    if upcoming_size > size:
        cursor.pace = ceil_div(upcoming_size, size)
    kernels.stream_run(target, source, size, &cursor)


cdef inline void convert_run(
    Writer* writer, address target, address source, Py_ssize_t count, address upcoming
) noexcept nogil:
    """Convert `count` numbers. If the writer streams, they pass through a buffer in short batches."""
    cdef const Steps* steps = &writer.steps
    cdef address buffer = <address>writer.scratch.buffers[1]
    cdef Py_ssize_t done = 0
    cdef Py_ssize_t batch = count
    while done < count:
        if writer.streams:
            batch = min(count - done, writer.machine.stream_batch_bytes // steps.target_width)
            require(0 < batch * steps.target_width <= BUFFER_BYTES, "a streamed batch fits in a buffer")
        batch_target = target + done * steps.target_width
        source_offset = done * steps.source_width
        writer.faults |= writer.kernels.convert(
            steps, buffer if writer.streams else batch_target, source + source_offset, batch, Factors(0, 1),
            Factors(0, 1), &writer.scratch.numbers,
        )
        if writer.streams:
            stream_and_prefetch(
                writer.kernels, batch_target, buffer, batch * steps.target_width,
                upcoming + source_offset if upcoming else 0, batch * steps.source_width,
            )
        done += batch
