# Writing a run of bytes for a plan without tiles: plainly, through a conversion, or past the caches.

from stridekit._engine.kernels.convert cimport Factors
from stridekit._engine.kernels.table cimport Kernels, Prefetcher
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.loops cimport ceil_div
from stridekit._engine.plan.machine cimport LINE
from stridekit._engine.plan.steps cimport Steps, plan_steps
from stridekit._engine.run.scratch cimport Execution, Scratch, add_faults


cdef enum:
    STREAM_AHEAD = 4096  # How far a streamed run is prefetched,
    STREAM_BATCH = 2048  # and how much of it is converted at a time.

cdef struct Writer:
    const Kernels* kernels
    Scratch* scratch
    bint streams, converts
    int faults
    Steps steps


cdef inline void open_writer(Writer* writer, const Execution* call, bint streams, void* scratch) noexcept nogil:
    writer.kernels, writer.scratch, writer.streams, writer.faults = call.kernels, <Scratch*>scratch, streams, 0
    writer.converts = call.job.converts
    if writer.converts:
        plan_steps(&writer.steps, &call.job.recipe)


cdef inline void close_writer(Writer* writer, Execution* call) noexcept nogil:
    if writer.streams:
        writer.kernels.end_streaming()
    add_faults(call, writer.faults)


cdef inline void write_run(
    Writer* writer, address target, address source, Py_ssize_t size, address upcoming
) noexcept nogil:
    """`size` is in the source's bytes. As many from `upcoming` on, unless that is 0, are read soon."""
    if writer.converts:
        convert_run(writer, target, source, size // writer.steps.source_width, upcoming)
    else:
        write_bytes(writer, target, source, size, upcoming)


cdef inline void write_bytes(
    Writer* writer, address target, address source, Py_ssize_t size, address upcoming
) noexcept nogil:
    if writer.streams:
        stream_ahead(writer.kernels, target, source, size, upcoming, size)
    else:
        writer.kernels.move_run(target, source, size)


cdef inline void stream_ahead(
    const Kernels* kernels, address target, address source, Py_ssize_t size, address upcoming, Py_ssize_t upcoming_size
) noexcept nogil:
    cdef Py_ssize_t lines = upcoming_size // LINE if upcoming else 0
    cdef Prefetcher prefetcher = Prefetcher(0, NULL, 0, upcoming, upcoming + upcoming_size, lines, 1)
    if upcoming_size > size:
        prefetcher.pace = ceil_div(upcoming_size, size)
    kernels.stream_run(target, source, size, &prefetcher)


cdef inline void convert_run(
    Writer* writer, address target, address source, Py_ssize_t count, address upcoming
) noexcept nogil:
    cdef const Steps* steps = &writer.steps
    cdef address buffer = <address>writer.scratch.buffers[1]
    cdef Py_ssize_t done = 0, batch
    while done < count:
        batch = min(count - done, STREAM_BATCH // steps.target_width) if writer.streams else count
        into, read = target + done * steps.target_width, done * steps.source_width
        writer.faults |= writer.kernels.convert(
            steps, buffer if writer.streams else into, source + read, batch, Factors(0, 1), Factors(0, 1),
            &writer.scratch.numbers,
        )
        if writer.streams:
            stream_ahead(
                writer.kernels, into, buffer, batch * steps.target_width, upcoming and upcoming + read,
                batch * steps.source_width,
            )
        done += batch
