# Runs a join, which copies several arrays (the "parts") into one (the "whole"), or a cut, which does the reverse. It
# passes over the whole once, piece by piece. A "piece" is one part's share of a row of the whole.
#
# Wide pieces are copied one after another, in the order of the whole. A unit of work is then a stretch of the whole's
# bytes, which may start and end anywhere:
#
#     [a a a a b b b b b b][a a a a b b b b b b]
#     |   unit 0    |   unit 1    |   unit 2   |
#
# Narrow pieces are too short for a call each. A unit is then a block of rows, which stays in cache while it is filled:
#
#     [a b b c]   unit 0       A block is filled row by row with overlapping words, or else part by part.
#     [a b b c]                If the job converts or streams, the block is put together in a buffer, and is then
#     [a b b c]   unit 1       written to the whole.
#     [a b b c]
#
# A "word" is one load and store of `plan.word` bytes. It may pass the end of its piece, and the words of later pieces
# then overwrite the excess.

from stridekit._engine.kernels.checks cimport require
from stridekit._engine.kernels.prefetches cimport prefetch_run
from stridekit._engine.kernels.table cimport Kernels
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.loops cimport ceil_div
from stridekit._engine.plan.machine cimport LINE, Machine
from stridekit._engine.plan.pieces cimport FILLER_BYTES, Piece, Pieces
from stridekit._engine.plan.plans cimport BUFFER_BYTES, Job
from stridekit._engine.run.scratch cimport Execution
from stridekit._engine.run.tiles cimport move_spaced
from stridekit._engine.run.writers cimport Writer, close_writer, open_writer, write_bytes, write_run


cdef inline Py_ssize_t piece_units(const Pieces* plan, const Machine* machine) noexcept nogil:
    """Return the number of units of work, which are blocks or stretches."""
    if plan.block_rows:
        return ceil_div(plan.rows, plan.block_rows)
    cdef Py_ssize_t size = plan.rows * plan.width
    if 0 < size <= machine.piece_stretch_bytes:  # Skipping the division saves time on tiny arrays.
        return 1
    return ceil_div(size, machine.piece_stretch_bytes)


cdef inline void run_pieces(const void* shared, Py_ssize_t first, Py_ssize_t last, void* scratch) noexcept nogil:
    """Run the units from `first` up to `last`. This is a `Work` of the pool."""
    cdef Execution* execution = <Execution*>shared
    cdef const Pieces* plan = <const Pieces*>execution.plan
    cdef Py_ssize_t stretch = execution.machine.piece_stretch_bytes
    cdef bint prefetches = plan.prefetches and execution.may_prefetch
    cdef Writer writer
    open_writer(&writer, execution, plan.streams, scratch)
    if plan.block_rows:
        end_row = min(last * plan.block_rows, plan.rows)
        for block in range(first, last):
            move_block(plan, execution.job, &writer, block * plan.block_rows, end_row, prefetches)
    else:
        move_stretch(plan, execution.job, &writer, first * stretch, min(last * stretch, plan.rows * plan.width))
    close_writer(&writer, execution)


# Narrow pieces

cdef inline void move_block(
    const Pieces* plan, const Job* job, Writer* writer, Py_ssize_t top, Py_ssize_t end_row, bint prefetches
) noexcept nogil:
    """Move the block that starts at row `top`. The rows from `end_row` on are not this thread's to touch."""
    cdef Py_ssize_t rows = min(plan.block_rows, plan.rows - top)
    cdef address in_whole = plan.start + top * plan.step
    cdef address block = in_whole
    cdef Py_ssize_t step = plan.step
    cdef bint is_buffered = writer.converts or writer.streams
    if is_buffered:
        require(rows * plan.width <= BUFFER_BYTES, "a block of pieces fits in a buffer")
        block = <address>writer.scratch.buffers[0]
        step = plan.width

    # Later rows are prefetched between the stores that stream this block, or else by its words, or else now.
    cdef bint prefetches_between_stores = prefetches and writer.streams and not writer.converts
    cdef bint prefetches_by_words = prefetches and plan.word and not writer.streams
    if prefetches and plan.joins and not (prefetches_between_stores or prefetches_by_words):
        prefetch_block(plan, top + rows, rows)

    # A word may pass the end of its piece. Near the end of this thread's range it could leave an array, or race with
    # the thread that writes the next rows. So the last `margin` rows of the range are moved part by part.
    cdef Py_ssize_t word_rows = max(min(rows, end_row - plan.margin - top), 0) if plan.word else 0
    if word_rows:
        writer.kernels.join_rows(plan, block, top, word_rows, prefetches_by_words)
    if word_rows < rows:
        move_each_part(plan, writer.kernels, block + word_rows * step, step, top + word_rows, rows - word_rows)
    if not is_buffered:
        return

    if prefetches_between_stores:
        stream_block(plan, writer, in_whole, block, top + rows, rows)
    elif plan.step * job.width == plan.width * job.target_width:  # The rows of the whole have no gaps between them.
        write_run(writer, in_whole, block, rows * step, 0)
    else:
        for row in range(rows):
            write_run(writer, in_whole + row * plan.step, block + row * step, step, 0)


cdef inline void prefetch_block(const Pieces* plan, Py_ssize_t top, Py_ssize_t rows) noexcept nogil:
    """Prefetch a block's rows in each part whose rows lie close together."""
    for number in range(plan.count):
        piece = &plan.pieces[number]
        if 0 < piece.step <= piece.width + LINE:
            prefetch_run(piece.start + top * piece.step, rows * piece.step)


cdef inline void stream_block(
    const Pieces* plan, Writer* writer, address target, address buffer, Py_ssize_t next_top, Py_ssize_t rows
) noexcept nogil:
    """Stream a block from its buffer to the whole, and meanwhile prefetch the block that starts at row `next_top`.

    One call of `write_run` can prefetch from only one part. So the block is written as one run per part, each about as
    long as that part's share of the block.
    """
    cdef Py_ssize_t done = 0
    cdef Py_ssize_t end
    for number in range(plan.count):
        piece = &plan.pieces[number]
        end = rows * (piece.place + piece.width)
        end += -(target + end) & (LINE - 1)  # A run ends at the edge of a cache line, so that whole lines are streamed.
        end = min(end, rows * plan.width)
        upcoming = piece.start + next_top * piece.step if piece.step == piece.width else 0
        write_run(writer, target + done, buffer + done, end - done, upcoming)
        done = end


cdef inline void move_each_part(
    const Pieces* plan, const Kernels* kernels, address block, Py_ssize_t step, Py_ssize_t top, Py_ssize_t rows
) noexcept nogil:
    """Copy some rows of each part in turn. Row `top` of the whole is at `block`, and its rows lie `step` apart."""
    cdef bint may_spill
    for number in range(plan.count):
        piece = &plan.pieces[number]
        in_part = piece.start + top * piece.step
        in_block = block + piece.place
        if plan.joins:  # A store may pass its piece only into later pieces of the row, which are written afterwards.
            may_spill = piece.step >= piece.width and piece.place + 2 * piece.width <= plan.width
            move_spaced(kernels, in_block, step, in_part, piece.step, rows, piece.width, may_spill)
        else:  # A store may pass its piece only into the part's next row, which is written afterwards.
            may_spill = piece.step == piece.width and step >= piece.width
            move_spaced(kernels, in_part, piece.step, in_block, step, rows, piece.width, may_spill)


# Wide pieces

cdef inline void move_stretch(
    const Pieces* plan, const Job* job, Writer* writer, Py_ssize_t first, Py_ssize_t end
) noexcept nogil:
    """Move the bytes from offset `first` up to `end`. An offset is `row * plan.width + place`, before conversion."""
    cdef Py_ssize_t ahead = writer.machine.stream_ahead_bytes
    cdef Py_ssize_t left = end - first
    cdef Py_ssize_t row = 0
    cdef Py_ssize_t place = 0  # This is the offset within the row.
    cdef Py_ssize_t size
    cdef const Piece* piece = plan.pieces
    if first:
        row = first // plan.width
        place = first % plan.width
        piece = piece_at(plan, place)
    while left:
        size = min(left, piece.place + piece.width - place)
        in_whole = plan.start + row * plan.step + converted_bytes(job, place)
        in_part = piece.start + row * piece.step + place - piece.place
        if not piece.start:
            write_padding(plan, job, writer, in_whole, converted_bytes(job, size))
        elif plan.joins:  # A short piece is not prefetched, since too many of the prefetches would fall beyond its end.
            write_run(writer, in_whole, in_part, size, in_part + ahead if size > 4 * ahead else 0)
        else:
            write_run(writer, in_part, in_whole, size, in_whole + ahead)
        left -= size
        place += size
        piece += 1
        if place == plan.width:
            row += 1
            place = 0
            piece = plan.pieces


cdef inline Py_ssize_t converted_bytes(const Job* job, Py_ssize_t size) noexcept nogil:
    """Return how many bytes of the whole correspond to `size` bytes of the parts."""
    return size // job.width * job.target_width if job.converts else size


cdef inline void write_padding(
    const Pieces* plan, const Job* job, Writer* writer, address target, Py_ssize_t size
) noexcept nogil:
    """Fill `size` bytes of the whole with the padding's value."""
    cdef Py_ssize_t done = 0
    while done < size:
        # A stretch may start within an element, so the read of the filler starts equally far into an element.
        filler = plan.filler + (target + done - plan.start) % job.target_width
        write_bytes(writer, target + done, filler, min(size - done, <Py_ssize_t>FILLER_BYTES), 0)
        done += FILLER_BYTES


cdef inline const Piece* piece_at(const Pieces* plan, Py_ssize_t place) noexcept nogil:
    """Find by bisection the piece that holds the byte at offset `place` of a row."""
    cdef Py_ssize_t low = 0
    cdef Py_ssize_t high = plan.count
    while high - low > 1:
        middle = (low + high) // 2
        if plan.pieces[middle].place <= place:
            low = middle
        else:
            high = middle
    return &plan.pieces[low]
