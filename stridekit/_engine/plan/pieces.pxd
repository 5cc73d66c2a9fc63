# A join or a cut in which each part has one run of every row of the whole. It takes any number of parts, and needs
# no tables.

from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.loops cimport ceil_div
from stridekit._engine.plan.machine cimport FAR, LANE, LINE, Costs, Distance, Machine, distance_of, may_stream
from stridekit._engine.plan.plans cimport Job


cdef enum:
    FILLER_BYTES = 4096

cdef struct Piece:  # One part's share of each row.
    address start  # 0 for padding.
    Py_ssize_t step, place, width

cdef struct Pieces:  # Places and widths are in the parts' bytes, which a conversion makes differ from the whole's.
    address start
    Py_ssize_t rows, step, width, count
    const Piece* pieces
    address filler  # For the padding of a single row: its value, over FILLER_BYTES and one element more.
    bint joins
    # The plan.
    Py_ssize_t block_rows  # A unit of work is so many rows of all parts; or, for 0, a stretch of the whole.
    Py_ssize_t word  # The size of those in which rows are joined; or 0, where each part is moved by itself.
    Py_ssize_t margin  # The last rows, in which a word could pass an array's end.
    bint streams, prefetches
    double cost


cdef inline bint are_wide(const Pieces* pieces, const Machine* machine) noexcept nogil:
    return pieces.rows == 1 or pieces.width >= pieces.count * machine.wide_piece


cdef inline void plan_pieces(Pieces* pieces, const Job* job, const Machine* machine) noexcept nogil:
    """The job gives only the widths, the footprint and whether to convert."""
    cdef const Costs* costs = &machine.costs
    cdef Distance distance = distance_of(machine, job.footprint)
    cdef Py_ssize_t size = pieces.rows * pieces.width, runs = pieces.rows * pieces.count, calls = runs
    cdef double vector = costs.load + costs.store, work = size * vector / machine.vector, written_line
    pieces.block_rows = pieces.word = 0
    pieces.streams = may_stream(machine, job.footprint, 1 if are_wide(pieces, machine) else pieces.count)
    pieces.prefetches = distance == FAR and not are_wide(pieces, machine)
    if are_wide(pieces, machine) or job.converts and pieces.width > machine.tile_bytes:
        pieces.streams &= pieces.width >= pieces.count * machine.least_streamed
    else:
        pieces.block_rows = max(machine.tile_bytes // pieces.width, 1 if job.converts else LANE)
        pieces.streams &= pieces.joins and pieces.block_rows * pieces.width <= machine.tile_bytes
        pieces.streams &= pieces.step * job.width == pieces.width * job.target_width
        if pieces.streams:  # Short blocks keep the memory busy.
            pieces.block_rows = max(pieces.block_rows // 4, min(pieces.block_rows, 2 * LANE))
        calls = ceil_div(pieces.rows, pieces.block_rows) * pieces.count
        if words := choose_word(pieces, job, machine):
            work, calls = pieces.rows * words * costs.joined_word, ceil_div(calls, 3)
            pieces.prefetches &= pieces.count > machine.foreseen_runs or pieces.streams
        else:
            work += runs * vector
        work += size * vector / machine.vector if pieces.streams else 0
    work += calls * costs.call + (size * costs.converted_byte if job.converts else 0)
    written_line = costs.streamed_line if pieces.streams else costs.written_line[<int>distance]
    memory = size * (costs.read_line[<int>distance] + written_line * job.target_width / job.width) / LINE
    pieces.cost = work + memory - costs.overlap * min(work, memory)


cdef inline Py_ssize_t choose_word(Pieces* pieces, const Job* job, const Machine* machine) noexcept nogil:
    """Returns how many of them make a row, or 0 if rows are not to be joined by words."""
    cdef Py_ssize_t narrow = 0, wide = 0, least = pieces.width
    if not pieces.joins or pieces.step != pieces.width and not job.converts or pieces.rows < 2 * LINE:
        return 0
    for number in range(pieces.count):
        piece = &pieces.pieces[number]
        if piece.step < piece.width < 2 * LANE:  # Nothing is known to follow it in its array.
            return 0
        narrow, wide = narrow + ceil_div(piece.width, LANE), wide + ceil_div(piece.width, 2 * LANE)
        least = min(least, piece.width)
    if wide > 4 * pieces.count:
        return 0
    pieces.word = machine.vector if 4 * wide < 3 * narrow else LANE
    pieces.margin = ceil_div(pieces.word, least)
    return narrow if pieces.word == LANE else wide
