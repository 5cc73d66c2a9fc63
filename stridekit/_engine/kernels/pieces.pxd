# The kernel that concatenates narrow arrays, the parts, into contiguous rows. A "piece" is one part's share of a row.
#
# Every piece is moved as "words": single loads and stores of one size, 16 or 32 bytes. A word that is wider than its
# piece leaves junk, x, on the pieces that follow. Those are written later, so they cover the junk:
#
#     the target     a a a b b c c c | a a a ...       the bar is the start of the next row
#     word 0         a a a x         |
#     word 1               b b x x   |
#     word 2                   c c c | x
#
# One pass over the rows moves up to WORDS_PER_PASS words of each. A later pass would leave junk on the start of the
# next row, which the first pass has already written. So the later pass saves that word first, and restores it.
#
# A join reads many arrays by turns, which the CPU's own prefetch follows badly. So each word can prefetch its part and
# the target some rows ahead, which keeps the memory busy while the words are moved.
#
# Words also pass the end of the last row, in the parts and in the target. So the caller holds back the last
# `pieces.margin` rows of each thread's range, and joins them afterwards by another kernel. That margin keeps the words
# within the arrays, and prevents a race with the thread that writes the following rows.

from stridekit._engine.kernels.checks cimport CHECKED, require
from stridekit._engine.kernels.prefetches cimport prefetch
from stridekit._engine.kernels.words cimport u128, u256
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.machine cimport LINE, WORDS_PER_PASS
from stridekit._engine.plan.pieces cimport Pieces


ctypedef fused wide_word:
    u128
    u256

cdef struct Group:  # The words that one pass moves in each row.
    Py_ssize_t count  # The pass has this many words.
    bint prefetches  # Each word prefetches later rows if this is set.
    Py_ssize_t source_ahead  # The sources are prefetched this many bytes ahead.
    Py_ssize_t target_ahead  # The target is prefetched this many bytes ahead.
    address sources[WORDS_PER_PASS]  # Each word is read from this address for the first row.
    Py_ssize_t steps[WORDS_PER_PASS]  # Each word's source moves by this many bytes from row to row.
    Py_ssize_t places[WORDS_PER_PASS]  # Each word is written at this offset in a row of the target.


cdef inline void join_rows(
    const Pieces* pieces, address target, Py_ssize_t top, Py_ssize_t rows, bint prefetches
) noexcept nogil:
    """Join `rows` rows of all the pieces, from the row `top` on, and write them at `target`."""
    if CHECKED:
        check_pieces(pieces, top + rows)
    cdef Py_ssize_t word = pieces.word
    cdef Py_ssize_t number = 0  # The piece with this number has the next word.
    cdef Py_ssize_t done = 0  # Earlier words cover this many bytes of that piece.
    cdef Py_ssize_t offset, most_words
    cdef bint is_first = True
    cdef Group group
    group.prefetches = prefetches
    group.source_ahead = pieces.source_ahead
    group.target_ahead = pieces.target_ahead
    while number < pieces.count:
        group.count = 0
        most_words = WORDS_PER_PASS if is_first else WORDS_PER_PASS - 1  # A later pass may need a word to put back.
        while number < pieces.count and group.count < most_words:
            piece = &pieces.pieces[number]
            offset = max(min(done, piece.width - word), 0)  # The last word of a wide piece overlaps the one before.
            done += word
            add_word(&group, piece.start + top * piece.step + offset, piece.step, piece.place + offset)
            if done >= piece.width:
                number += 1
                done = 0
        if not is_first and group.places[group.count - 1] + word > pieces.width:
            # This word moves the start of the next row onto itself, which undoes the junk.
            add_word(&group, target + pieces.width, pieces.width, pieces.width)
        if word == sizeof(u128):
            move_group(<u128*>NULL, &group, target, pieces.width, rows)
        else:
            move_group(<u256*>NULL, &group, target, pieces.width, rows)
        is_first = False


cdef inline void check_pieces(const Pieces* pieces, Py_ssize_t end) noexcept nogil:
    """Require that the words of the rows before `end` stay within the parts and the target."""
    require(pieces.word == sizeof(u128) or pieces.word == sizeof(u256), "pieces are joined as words of 16 or 32 bytes")
    require(end + pieces.margin <= pieces.rows, "a margin of rows follows those that are joined as words")
    require(pieces.word <= pieces.margin * pieces.width, "the margin holds a word that is written past a row")
    for number in range(pieces.count):
        piece = &pieces.pieces[number]
        if piece.width < pieces.word:
            require(pieces.word - piece.width <= pieces.margin * piece.step, "the margin holds a word that is read")


cdef inline void add_word(Group* group, address source, Py_ssize_t step, Py_ssize_t place) noexcept nogil:
    group.sources[group.count] = source
    group.steps[group.count] = step
    group.places[group.count] = place
    group.count += 1


cdef inline void move_group(
    wide_word* kind, const Group* group, address target, Py_ssize_t step, Py_ssize_t rows
) noexcept nogil:
    """Make the group's number of words a constant. `kind` is a null pointer whose type gives the size of a word."""
    if group.count == 1:
        move_words(kind, group, 1, target, step, rows)
    elif group.count == 2:
        move_words(kind, group, 2, target, step, rows)
    elif group.count == 3:
        move_words(kind, group, 3, target, step, rows)
    elif group.count == 4:
        move_words(kind, group, 4, target, step, rows)
    elif group.count == 5:
        move_words(kind, group, 5, target, step, rows)
    else:
        move_words(kind, group, WORDS_PER_PASS, target, step, rows)


cdef inline void move_words(
    wide_word* kind, const Group* group, Py_ssize_t count, address target, Py_ssize_t step, Py_ssize_t rows
) noexcept nogil:
    """Make it a constant whether the words prefetch."""
    if group.prefetches:
        pass_over_rows(kind, group, count, target, step, rows, True)
    else:
        pass_over_rows(kind, group, count, target, step, rows, False)


cdef inline void pass_over_rows(
    wide_word* kind, const Group* group, Py_ssize_t count, address target, Py_ssize_t step, Py_ssize_t rows,
    bint prefetches,
) noexcept nogil:
    """Move `count` words in each row. The last word is read before any is stored, as it may be the one to put back."""
    cdef address end = target + rows * step
    cdef Py_ssize_t source_ahead = group.source_ahead
    cdef Py_ssize_t target_ahead = group.target_ahead
    cdef address sources[WORDS_PER_PASS]
    for k in range(count):
        sources[k] = group.sources[k]
    while target != end:
        last = (<wide_word*>sources[count - 1])[0]
        for k in range(count):
            (<wide_word*>(target + group.places[k]))[0] = last if k == count - 1 else (<wide_word*>sources[k])[0]
            if prefetches:
                prefetch(<void*>(sources[k] + source_ahead), 0, 3)
            if prefetches and k * sizeof(wide_word) % LINE == 0:
                prefetch(<void*>(target + target_ahead + group.places[k]), 1, 3)
            sources[k] += group.steps[k]
        target += step
