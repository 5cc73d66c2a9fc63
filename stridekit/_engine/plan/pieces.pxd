# The plan of a join or a cut "by pieces". The parts are joined into the "whole", or cut from it. Each part has one
# run, its piece, in every row of the whole:
#
#     part 0     part 1        whole
#     [a a]      [b b b]       [a a b b b]
#     [a a]      [b b b]       [a a b b b]
#
# This takes any number of parts, and needs no tables. The pieces are copied in one of three ways:
#
# - Wide pieces are copied in the order of the whole.
# - Narrow pieces are copied part by part within a "block" of rows, which stays in the nearest cache.
# - The narrowest pieces of a join are copied row by row as "words", which are single loads and stores of 16 or 32
#   bytes. A word may be wider than its piece, and the next word then overwrites the excess.

from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.loops cimport ceil_div
from stridekit._engine.plan.machine cimport FAR, LANE, LINE, Costs, Distance, Machine, distance_of, may_stream
from stridekit._engine.plan.plans cimport Job


cdef enum:
    FILLER_BYTES = 4096  # Padding is copied from a run of its value, this many bytes at a time.

cdef struct Piece:  # A piece is one part's share of each row.
    address start  # The part's first row lies at this address. It is 0 for padding.
    Py_ssize_t step  # The part's rows lie this many bytes apart.
    Py_ssize_t place  # The piece starts this many bytes into a row of the whole.
    Py_ssize_t width  # The piece has this many bytes.

cdef struct Pieces:  # Places and widths count bytes in the parts' dtype, even if the whole has another dtype.
    # The router describes the job in these fields.
    address start  # The whole's first row lies at this address.
    Py_ssize_t rows  # The whole has this many rows.
    Py_ssize_t step  # The whole's rows lie this many bytes apart.
    Py_ssize_t width  # The pieces of one row have this many bytes together.
    Py_ssize_t count  # A row has this many pieces.
    const Piece* pieces  # The pieces are listed in the order in which they lie in a row.
    address filler  # If a single row is padded, the value lies here, repeated over FILLER_BYTES and one element more.
    bint joins  # This says whether the parts are copied into the whole. Otherwise the whole is cut into them.

    # `plan_pieces` sets these fields.
    Py_ssize_t block_rows  # A unit of work is this many rows of all parts. If it is 0, a unit is a run of the whole.
    Py_ssize_t word  # Rows are joined by words of this many bytes. If it is 0, each part is moved by itself.
    # The last `margin` rows of each thread's range are not joined by words. A word there could pass the end of an
    # array, or race with the thread that writes the next rows.
    Py_ssize_t margin
    Py_ssize_t source_ahead  # Words prefetch each part this many bytes ahead.
    Py_ssize_t target_ahead  # Words prefetch the whole this many bytes ahead, which is a whole number of rows.
    bint streams  # This says whether the stores are non-temporal.
    bint prefetches  # This says whether the source of later blocks is prefetched.
    double cost  # The job is estimated to take this many cycles on one thread.


cdef inline bint are_wide(const Pieces* pieces, const Machine* machine) noexcept nogil:
    """Return whether the pieces are best copied in the order of the whole, as they are wide or make one row."""
    return pieces.rows == 1 or pieces.width >= pieces.count * machine.wide_piece


cdef inline void plan_pieces(Pieces* pieces, const Job* job, const Machine* machine) noexcept nogil:
    """Choose how the pieces are copied, and estimate the cost.

    Only the job's widths, its footprint and whether it converts are read, so the job needs no loops.
    """
    cdef const Costs* costs = &machine.costs
    cdef Distance distance = distance_of(machine, job.footprint)
    cdef Py_ssize_t size = pieces.rows * pieces.width
    cdef Py_ssize_t runs = pieces.rows * pieces.count
    cdef Py_ssize_t calls = runs
    cdef double vector = costs.load + costs.store
    cdef double work = size * vector / machine.vector
    cdef double written_line
    pieces.block_rows = 0
    pieces.word = 0
    pieces.streams = may_stream(machine, job.footprint, 1 if are_wide(pieces, machine) else pieces.count)
    pieces.prefetches = distance == FAR and not are_wide(pieces, machine)
    if are_wide(pieces, machine) or job.converts and pieces.width > machine.tile_bytes:
        pieces.streams &= pieces.width >= pieces.count * machine.least_streamed
    else:
        pieces.block_rows = max(machine.tile_bytes // pieces.width, 1 if job.converts else machine.least_block_rows)
        pieces.streams &= pieces.joins and pieces.block_rows * pieces.width <= machine.tile_bytes
        pieces.streams &= pieces.step * job.width == pieces.width * job.target_width
        if pieces.streams:  # Short blocks keep the memory busy.
            least_rows = min(pieces.block_rows, machine.least_streamed_rows)
            pieces.block_rows = max(pieces.block_rows // machine.small_tile_divisor, least_rows)
        calls = ceil_div(pieces.rows, pieces.block_rows) * pieces.count
        if words := choose_word(pieces, job, machine):
            work = pieces.rows * words * costs.joined_word
            calls = ceil_div(calls, 3)
            if not pieces.streams:  # A first call finds its data in memory whatever its size.
                pieces.prefetches = job.footprint > machine.small_bytes
        else:
            work += runs * vector
        if pieces.streams:  # A block is joined in a buffer, and then copied once more.
            work += size * vector / machine.vector
    work += calls * costs.call + (size * costs.converted_byte if job.converts else 0)
    written_line = costs.streamed_line if pieces.streams else costs.written_line[<int>distance]
    memory = size * (costs.read_line[<int>distance] + written_line * job.target_width / job.width) / LINE
    pieces.cost = work + memory - costs.overlap * min(work, memory)


cdef inline Py_ssize_t choose_word(Pieces* pieces, const Job* job, const Machine* machine) noexcept nogil:
    """Set `word` and `margin` if the rows should be joined by words. Return the words in a row, or else 0."""
    cdef Py_ssize_t narrow = 0  # A row takes this many words of one lane.
    cdef Py_ssize_t wide = 0  # A row takes this many words of two lanes.
    cdef Py_ssize_t least = pieces.width
    if not pieces.joins or pieces.step != pieces.width and not job.converts:
        return 0
    if pieces.rows < machine.least_worded_rows:
        return 0
    for number in range(pieces.count):
        piece = &pieces.pieces[number]
        if piece.step < piece.width < 2 * LANE:  # The part's rows overlap or descend, so a word could overread.
            return 0
        narrow = narrow + ceil_div(piece.width, LANE)
        wide = wide + ceil_div(piece.width, 2 * LANE)
        least = min(least, piece.width)
    if wide > machine.words_per_piece * pieces.count:
        return 0
    pieces.word = machine.vector if wide < machine.wide_word_share * narrow else LANE
    pieces.source_ahead = machine.piece_ahead_bytes
    pieces.target_ahead = ceil_div(machine.bytes_ahead, pieces.width) * pieces.width
    pieces.margin = ceil_div(pieces.word, least)
    return narrow if pieces.word == LANE else wide
