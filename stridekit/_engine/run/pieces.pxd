# Running a join or a cut by its pieces, which passes over the whole once.

from stridekit._engine.kernels.table cimport Kernels, prefetch_run
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.loops cimport ceil_div
from stridekit._engine.plan.machine cimport LINE
from stridekit._engine.plan.pieces cimport FILLER_BYTES, Piece, Pieces
from stridekit._engine.plan.plans cimport Job
from stridekit._engine.run.scratch cimport Execution
from stridekit._engine.run.tiles cimport move_spaced
from stridekit._engine.run.writers cimport STREAM_AHEAD, Writer, close_writer, open_writer, write_bytes, write_run


cdef enum:
    STRETCH = 4096  # The bytes in a unit of work.


cdef inline Py_ssize_t piece_units(const Pieces* plan) noexcept nogil:
    return ceil_div(plan.rows, plan.block_rows) if plan.block_rows else ceil_div(plan.rows * plan.width, STRETCH)


cdef inline void run_pieces(const void* shared, Py_ssize_t first, Py_ssize_t last, void* scratch) noexcept nogil:
    cdef Execution* call = <Execution*>shared
    cdef const Pieces* plan = <const Pieces*>call.plan
    cdef Writer writer
    open_writer(&writer, call, plan.streams, scratch)
    if plan.block_rows:
        end = min(last * plan.block_rows, plan.rows)
        for block in range(first, last):
            move_block(plan, call.job, &writer, block * plan.block_rows, end, plan.prefetches and call.may_prefetch)
    else:
        move_stretch(plan, call.job, &writer, first * STRETCH, min(last * STRETCH, plan.rows * plan.width))
    close_writer(&writer, call)


cdef inline void move_block(
    const Pieces* plan, const Job* job, Writer* writer, Py_ssize_t top, Py_ssize_t end, bint prefetches
) noexcept nogil:
    """This thread goes on as far as the row `end`."""
    cdef Py_ssize_t rows = min(plan.block_rows, plan.rows - top), step = plan.step
    cdef Py_ssize_t joined = max(min(rows, end - plan.margin - top), 0) if plan.word else 0
    cdef address target = plan.start + top * plan.step, whole = target
    if writer.converts or writer.streams:
        whole, step = <address>writer.scratch.buffers[0], plan.width
    for number in range(plan.count if prefetches and plan.joins and (writer.converts or not writer.streams) else 0):
        piece = &plan.pieces[number]
        if 0 < piece.step <= piece.width + LINE:
            prefetch_run(piece.start + (top + rows) * piece.step, rows * piece.step)
    if joined:
        writer.kernels.join_rows(plan, whole, top, joined)
    if joined < rows:
        move_each_part(plan, writer.kernels, whole + joined * step, step, top + joined, rows - joined)
    if whole == target:
        return
    if writer.streams and prefetches and not writer.converts:
        stream_block(plan, writer, target, whole, top + rows, rows)
    elif plan.step * job.width == plan.width * job.target_width:
        write_run(writer, target, whole, rows * step, 0)
    else:
        for row in range(rows):
            write_run(writer, target + row * plan.step, whole + row * step, step, 0)


cdef inline void stream_block(
    const Pieces* plan, Writer* writer, address target, address source, Py_ssize_t next_top, Py_ssize_t rows
) noexcept nogil:
    """A stretch for each part, whose next rows are prefetched meanwhile."""
    cdef Py_ssize_t done = 0, end
    for number in range(plan.count):
        piece = &plan.pieces[number]
        end = rows * (piece.place + piece.width)
        end = min(end + (-(target + end) & LINE - 1), rows * plan.width)
        upcoming = piece.start + next_top * piece.step if piece.step == piece.width else 0
        write_run(writer, target + done, source + done, end - done, upcoming)
        done = end


cdef inline void move_each_part(
    const Pieces* plan, const Kernels* kernels, address whole, Py_ssize_t step, Py_ssize_t top, Py_ssize_t rows
) noexcept nogil:
    cdef bint may_spill
    for number in range(plan.count):
        piece = &plan.pieces[number]
        part, slot = piece.start + top * piece.step, whole + piece.place
        if plan.joins:  # What is spilled must fall on the pieces that follow.
            may_spill = piece.step >= piece.width and piece.place + 2 * piece.width <= plan.width
            move_spaced(kernels, slot, step, part, piece.step, rows, piece.width, may_spill)
        else:
            may_spill = piece.step == piece.width and step > 0
            move_spaced(kernels, part, piece.step, slot, step, rows, piece.width, may_spill)


cdef inline void move_stretch(
    const Pieces* plan, const Job* job, Writer* writer, Py_ssize_t first, Py_ssize_t end
) noexcept nogil:
    cdef Py_ssize_t left = end - first, row = 0, place = 0, size
    cdef const Piece* piece = plan.pieces
    if first:
        row, place = first // plan.width, first % plan.width
        piece = piece_at(plan, place)
    while left:
        size = min(left, piece.place + piece.width - place)
        whole = plan.start + row * plan.step + (place // job.width * job.target_width if job.converts else place)
        part = piece.start + row * piece.step + place - piece.place
        if not piece.start:
            write_padding(plan, writer, whole, size // job.width * job.target_width if job.converts else size, job)
        elif plan.joins:
            write_run(writer, whole, part, size, part + STREAM_AHEAD if size > 4 * STREAM_AHEAD else 0)
        else:
            write_run(writer, part, whole, size, whole + STREAM_AHEAD)
        left, place, piece = left - size, place + size, piece + 1
        if place == plan.width:
            row, place, piece = row + 1, 0, plan.pieces


cdef inline void write_padding(
    const Pieces* plan, Writer* writer, address target, Py_ssize_t size, const Job* job
) noexcept nogil:
    """A stretch may begin within an element."""
    cdef Py_ssize_t done = 0
    while done < size:
        filler = plan.filler + (target + done - plan.start) % job.target_width
        write_bytes(writer, target + done, filler, min(size - done, <Py_ssize_t>FILLER_BYTES), 0)
        done += FILLER_BYTES


cdef inline const Piece* piece_at(const Pieces* plan, Py_ssize_t place) noexcept nogil:
    cdef Py_ssize_t low = 0, high = plan.count
    while high - low > 1:
        if plan.pieces[(low + high) // 2].place <= place:
            low = (low + high) // 2
        else:
            high = (low + high) // 2
    return &plan.pieces[low]
